"""The command line. Each command imports what it needs when it is called."""

import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from netsim.core.errors import InputError, RunError, import_extra
from netsim.core.text import printable_lines
from netsim.ui import multilayer
from netsim.ui.options import Changes, Companions, Experiment, Json, Plugins, ScenarioFile, importing, read_scenario
from netsim.ui.plugins import plugin_traceback

app = typer.Typer(
    help="Simulate agents that learn together over a noisy network, and measure what they leak.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(multilayer.app, name="multilayer")


@app.command()
def run(
    file: ScenarioFile,
    changes: Changes = None,
    plugins: Plugins = None,
    as_json: Json = False,
    out: Annotated[Path | None, typer.Option(help="The results folder. Default: a new one under results/.")] = None,
    engine: Annotated[str, typer.Option(help="auto, simpy or compiled.")] = "auto",
    workers: Annotated[int | None, typer.Option(help="Threads, or local processes. Default: one a core.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS|local", help="Run on this Dask scheduler, or on a new local one.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish or extend the study in --out, or this scenario's newest.")
    ] = False,
) -> None:
    """Simulate a scenario, attack it, and save the results."""
    scenario = read_scenario(file, changes, plugins)

    with importing():
        from netsim.study import folder, runner
        from netsim.ui import terminal
        from netsim.ui.studies import cluster_client, study_folder

    with study_folder(out, file.stem, resume) as place:
        with cluster_client(cluster, workers) as client, terminal.Bar() as progress:
            saved = place / folder.CHECKPOINTS
            result = runner.run(
                scenario, engine=engine, workers=workers, client=client, checkpoints=saved, progress=progress
            )
        folder.save(result, place)
        terminal.show(result, as_json)
        with importing():  # only now, so that Matplotlib takes the memory that the run has freed
            from netsim.ui import report
        report.write_report(result, place)
    terminal.tell(f"Results are in {place}. Open report.html there, or see overview.png.")
    if result["diverged_at"].notnull().any():
        raise typer.Exit(1)


@app.command()
def predict(file: ScenarioFile, changes: Changes = None, plugins: Plugins = None, as_json: Json = False) -> None:
    """Give the figures of `run` from theory, with no sampling, and the steady state."""
    scenario = read_scenario(file, changes, plugins)

    from netsim.study.predict import predict
    from netsim.ui import terminal

    result = predict(scenario)
    terminal.show(result, as_json)
    if result["diverged_at"].notnull().any():
        raise typer.Exit(1)


@app.command()
def trace(
    file: ScenarioFile,
    out: Annotated[Path, typer.Option(metavar="FILE.nc", help="The netCDF file to write.", show_default=False)],
    experiment: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several.")] = None,
    eavesdropper: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several.")] = None,
    changes: Changes = None,
    plugins: Plugins = None,
) -> None:
    """Save every message that an eavesdropper hears in every run, with the secrets."""
    scenario = read_scenario(file, changes, plugins)

    from netsim.study.trace import check_free, save_trace, trace
    from netsim.ui import terminal

    check_free(out)
    save_trace(heard := trace(scenario, experiment=experiment, eavesdropper=eavesdropper), out)
    terminal.tell(f"Saved {heard.sizes['run']:,} runs of up to {heard.sizes['message']:,} messages in {out}.")


@app.command()
def plot(
    results: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.", show_default=False)],
    x: Annotated[str | None, typer.Option("--x", metavar="KEY", help="time, or a swept key. Default: each.")] = None,
    y: Annotated[
        str | None, typer.Option("--y", metavar="FIGURE", help="Such as overview or msd. Default: all.")
    ] = None,
    format: Annotated[str, typer.Option(help="pdf, png or svg.")] = "pdf",
) -> None:
    """Draw saved results again, into their folder."""
    from netsim.study.folder import load_result
    from netsim.ui import report

    print(*report.plot(load_result(results), results if results.is_dir() else results.parent, x, y, format), sep="\n")


@app.command()
def new(example: Annotated[str | None, typer.Argument(help="Leave out to see them all.")] = None) -> None:
    """List the bundled scenarios, or write one and its own files here."""
    from netsim.ui import examples

    print(examples.describe() if example is None else examples.copy(example, Path()))


@app.command()
def check(file: ScenarioFile, changes: Changes = None, plugins: Plugins = None, as_json: Json = False) -> None:
    """Validate a scenario, and report its network, its stability and the memory that a run needs."""
    scenario = read_scenario(file, changes, plugins)

    from netsim.study.check import check
    from netsim.ui.check import show_check

    show_check(check(scenario), as_json)


@app.command()
def step(
    file: ScenarioFile,
    changes: Changes = None,
    plugins: Plugins = None,
    experiment: Experiment = None,
    companions: Companions = None,
) -> None:
    """Step through one run at a prompt: look into it, tap it, break it and rewind it."""
    scenario = read_scenario(file, changes, plugins)

    from netsim.ui import prompt, stepping

    raise typer.Exit(not prompt.Prompt(stepping.start(scenario, experiment, companions)).serve())


@app.command()
def view(
    file: ScenarioFile,
    changes: Changes = None,
    plugins: Plugins = None,
    experiment: Experiment = None,
    companions: Companions = None,
    port: Annotated[int, typer.Option(min=0, max=65535, show_default=False, help="Default: any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open the page.")] = True,
) -> None:
    """Step through one run in the browser."""
    scenario = read_scenario(file, changes, plugins)
    import_extra("nicegui", "view")

    from netsim.ui import stepping
    from netsim.ui.view import server

    raise typer.Exit(not server.serve(stepping.start(scenario, experiment, companions), port, browser))


def main() -> None:
    """Run the command line. Bad input ends in one message and status 2; a failed run or plugin in status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows is Windows-1252, which has no ε or σ
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="netsim")
    except InputError as error:
        print(printable_lines(error), file=sys.stderr)
        sys.exit(2)
    except RunError as error:
        sys.exit(printable_lines(error))
    except Exception as error:
        if text := plugin_traceback(error):
            sys.exit(text)
        raise
    finally:
        gc.freeze()  # so that Python does not go through every object before it exits
