"""What the commands share: their common options, and reading a scenario with them."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netsim.ui.plugins import load_plugin

if TYPE_CHECKING:
    from netsim.scenario.schema import Scenario

PICTURES = ("pdf", "png", "svg")  # the formats in which figures are written

ScenarioFile = Annotated[Path, typer.Argument(metavar="SCENARIO", help="A scenario file.", show_default=False)]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Replace a value, as in link.loss=0.1.")
]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="Load your own protocols or attacks.")
]
Experiment = Annotated[str | None, typer.Option(metavar="NAME", help="The experiment to step. Default: the first.")]
Companions = Annotated[int | None, typer.Option(help="Runs from which eavesdroppers learn. Default: ample for a tap.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector from going through libraries again and again: a quarter of a small run's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(30_000)  # for what is imported or drawn later
        gc.enable()


def read_scenario(file: Path, changes: list[str] | None, plugins: list[Path] | None) -> "Scenario":
    """Load the plugins, and return the scenario with its changes."""
    with importing():
        from netsim.scenario.files import load, parse_change

        for plugin in plugins or []:
            load_plugin(plugin)
    return load(file, dict(map(parse_change, changes or [])))
