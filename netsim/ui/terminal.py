"""Progress, tables and verdicts in a terminal. Users' names are never read as markup."""

import json
import textwrap
from dataclasses import replace
from typing import Any, Self

import rich.table
import xarray as xr
from rich import box, progress
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from netsim.results.readings import PRIVACY
from netsim.results.summary import summarise
from netsim.results.variables import accuracy, variable
from netsim.study.runner import Progress
from netsim.ui.summary_text import summary_text
from netsim.ui.tables import Table

_ROWS = 60
_STYLES = {"broken": "bold red", "exposed": "bold magenta", "safe": "bold blue", "warning": "bold yellow"}


def plain_console(stderr: bool = False) -> Console:
    """Return a console that takes no text for markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def tell(message: str) -> None:
    """Print a message beside the output, so that it never spoils JSON."""
    plain_console(stderr=True).print(message, soft_wrap=True)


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
    """Print a result's tables, verdicts and warnings, or else only its summary as JSON."""
    if as_json:
        print(json.dumps(summarise(result), indent=1))
        return
    summary, console = summary_text(result, brief=True), plain_console()
    console.print(summary.headline)
    for table in summary.tables:
        console.print(f"\n{table.title}" if table.title else "", style="bold")
        for number, block in enumerate(replace(table, rows=table.rows[:_ROWS]).blocks(console.width)):
            if number:
                console.print()
            console.print(_drawn(block, console.width))
        if len(table.rows) > _ROWS:
            console.print(f"{len(table.rows) - _ROWS:,} more rows are in the report, and in what --json prints.")
        if table is summary.tables[0]:
            key = [accuracy(result).explanation(), variable(PRIVACY).explanation(), summary.key]
            console.print(textwrap.fill(" ".join(key), console.width), style="dim")
    for lines in summary.verdicts, [("warning", warning) for warning in summary.warnings]:
        if lines:
            console.print()
        for word, sentence in lines:
            _remark(console, word, sentence)
    console.print("\nConclusion", style="bold")
    console.print(summary.conclusion, soft_wrap=not console.is_terminal)


def _remark(console: Console, word: str, sentence: str) -> None:
    """Print a sentence beside its word. A file or a pipe gets it on one line, where it can be searched for."""
    lines = textwrap.wrap(sentence, max(console.width - 9, 20)) if console.is_terminal else [sentence]
    label = Text(f"{word:9}", style=_STYLES.get(word, ""))
    console.print(Text.assemble(label, f"\n{'':9}".join(lines)), soft_wrap=True)


def _drawn(table: Table, width: int) -> rich.table.Table:
    """Return a table in which headings and long names are broken into lines if it would be too wide."""
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    whole = [max(map(cell_len, cells)) for cells in zip(table.header, *table.rows, strict=True)]
    roomy, spare = sum(whole) + 2 * len(whole) - 2 <= width, width + 2
    spare -= sum(table.width(column) + 2 for column in range(len(whole)))
    for column, heading in enumerate(table.header):
        wanted = max(cell_len(row[column]) for row in table.rows) - table.width(column)
        spare -= (more := max(min(wanted, spare), 0))
        drawn.add_column(
            heading,
            justify="left" if column < table.keys else "right",
            overflow="fold",
            max_width=None if roomy else table.width(column) + more,
        )
    for row in table.rows:
        drawn.add_row(*row)
    return drawn
