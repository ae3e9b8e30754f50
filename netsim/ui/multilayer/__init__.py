"""`netsim multilayer`. Commands import NumPy and the toolkit only when they run, so that --help is quick."""

import typer

from netsim.ui.multilayer import analyse, detect, generate

app = typer.Typer(help="Simulate, estimate and privatize dynamic multilayer networks.", no_args_is_help=True)
for command in (generate.simulate, analyse.estimate, analyse.fit, detect.changes, generate.privatize):
    app.command()(command)
