"""Progress, tables and verdicts in a terminal. Users' names are never read as markup."""

import json
from typing import Any, Self

import xarray as xr
from rich import progress
from rich.console import Console

from netsim.study.runner import Progress
from netsim.study.summary import summarise


def tell(message: str) -> None:
    """Print a message beside the output, so that it never spoils JSON."""
    Console(stderr=True, markup=False, highlight=False, emoji=False).print(message, soft_wrap=True)


class Bar(Progress):
    """A progress bar, which leaves no trace."""

    def __enter__(self) -> Self:
        console = Console(stderr=True)
        columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
        self._bar = progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("", total=1)
        self._bar.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._bar.stop()

    def advance(self, share: float) -> None:
        self._bar.advance(self._task, share)

    def say(self, message: str) -> None:
        tell(message)


def show(result: xr.Dataset, as_json: bool) -> None:
    """Print a result's summary."""
    print(json.dumps(summarise(result), indent=1))
