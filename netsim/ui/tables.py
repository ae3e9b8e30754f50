"""A result's figures at the final time, as tables of text. The terminal and the report show the same ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from rich.cells import cell_len

from netsim.core.text import printable
from netsim.results.cases import Case
from netsim.results.evidence import each_eavesdropper, worst_target
from netsim.results.leakage import ATTACKS
from netsim.results.variables import COMPANIONS, is_private_mean, shown, variable
from netsim.results.wording import in_sentence, number, short_key, unit, value_text

_KEY, _CELL = 40, 26  # characters, past which a name is broken into lines


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. The first `keys` columns say what a row is about, and `terms` explain the rest."""

    title: str
    header: list[str]
    rows: list[list[str]]
    keys: int = 1
    terms: Sequence[str] = ()

    def width(self, column: int) -> int:
        """Return how many characters a column needs, if its heading is broken between words."""
        most = max(map(cell_len, [*self.header[column].split(), *(row[column] for row in self.rows)]), default=0)
        return min(most, max(_KEY // self.keys, 18) if column < self.keys else _CELL)

    def blocks(self, width: int) -> list["Table"]:
        """Split a wide table into tables that fit so many characters. Each starts with the key columns."""
        keys, widths = list(range(self.keys)), [self.width(column) + 2 for column in range(len(self.header))]
        blocks = [keys.copy()]
        for column in range(self.keys, len(self.header)):
            if blocks[-1] != keys and sum(widths[own] for own in [*blocks[-1], column]) - 2 > width:
                blocks.append(keys.copy())
            blocks[-1].append(column)
        return [
            replace(self, header=[self.header[k] for k in own], rows=[[row[k] for k in own] for row in self.rows])
            for own in blocks
        ]


class Cell(NamedTuple):
    """One value of a variable, with its standard error."""

    name: str
    value: float
    error: float = 0.0

    def __str__(self) -> str:
        return number(*self)


Entries = dict[tuple[str, str], Cell | str]  # by the figure's heading, and a detail such as "exact"


def labels(case: Case) -> list[str]:
    """Return what a row says to name its case. A swept key that does not apply to the experiment has a dash."""
    return [printable(case.name), *(printable(value_text(case.changes.get(key, "-"))) for key in case.place)]


def headings(case: Case) -> list[str]:
    """Return the headings of those labels."""
    return ["Experiment", *(printable(short_key(key, case.place)) for key in case.place)]


def heading(name: str, figures: xr.Dataset) -> str:
    """Return a variable's title, with its unit unless each value shows that."""
    return ", ".join(filter(None, [printable(variable(name).title), unit(name, figures).strip("%")]))


def cell(figures: xr.Dataset, name: str, place: int = 0) -> Cell:
    """Return one value of a variable."""
    error = figures.variables[f"{name}_se"].data.flat[place] if f"{name}_se" in figures else 0.0
    return Cell(name, float(figures.variables[name].data.flat[place]), float(error))


def main_table(cases: list[Case], brief: bool) -> Table:
    """Return the experiments side by side or, for a sweep, a row for each case. `brief` leaves out its details."""
    entries = main_entries(cases)
    keys, texts = list(entries[0]), [{key: str(own) or "-" for key, own in each.items()} for each in entries]
    names = dict.fromkeys(own.name for each in entries for own in each.values() if isinstance(own, Cell))
    terms = list(dict.fromkeys(filter(None, (variable(name).explanation() for name in names))))
    if cases[0].place:
        keys = [key for key in keys if not (brief and key[1]) or key[0] == keys[0][0]]
        header = [key[1] if brief and key[1] else ": ".join(filter(None, key)) for key in keys]
        rows = [[*labels(case), *(own[key] for key in keys)] for case, own in zip(cases, texts, strict=True)]
        return Table("", [*headings(cases[0]), *header], rows, len(headings(cases[0])), terms)
    rows = [[f"  {key[1]}" if key[1] else key[0], *(own[key] for own in texts)] for key in keys]
    return Table("", ["", *(labels(case)[0] for case in cases)], rows, terms=terms)


def main_entries(cases: list[Case]) -> list[Entries]:
    """Return all that is worth saying of each case, under the same keys. A detail always follows its figure."""
    entries = [dict(_entries(case.final)) | sent for case, sent in zip(cases, _sent(cases), strict=True)]
    every = list(dict.fromkeys(key for own in entries for key in own))
    columns = {key: [own.get(key, "") for own in entries] for key in every}
    kept = {key for key in every if _is_worth_showing(*key, columns[key])}
    order = list(dict.fromkeys(figure for figure, _ in every))
    kept |= {(figure, "") for figure, _ in kept} | {every[0]}
    if one_message_says_nothing([case.final for case in cases]):
        kept = {key for key in kept if key[0] != "Left, one message"}
    keys = sorted((key for key in every if key in kept), key=lambda key: order.index(key[0]))
    return [{key: own.get(key, "") for key in keys} for own in entries]


def _is_worth_showing(figure: str, detail: str, cells: list[Cell | str]) -> bool:
    if figure.startswith("Left") and not detail:
        return True  # an attack that could not be made must be seen to be missing
    rounding = any(isinstance(own, Cell) and variable(own.name).zero_below for own in cells)
    return bool(set(map(str, cells)) - {"", "100%" * detail.endswith("exact"), "0" * rounding})


def one_message_says_nothing(finals: list[xr.Dataset]) -> bool:
    """Return whether no share is promised, and the last message holds only an average, or is all there is."""
    if "privacy_left" not in finals[0] or any(final["promised"].fillna(0).any() for final in finals):
        return False
    one, every = (np.array([own["privacy_left"].sel(attack=attack) for own in finals]) for attack in ATTACKS[:2])
    return "privacy_index" in finals[0] or np.allclose(one, every, rtol=1e-6, atol=1e-9)


def _versions(figures: xr.Dataset, title: str, name: str, place: int = 0) -> Iterator[tuple[tuple[str, str], Cell]]:
    """Yield a figure, and its exact value, steady average and other companions if there are any."""
    for form, word in ({"{}": ""} | COMPANIONS).items():
        if form.format(name) in figures:
            yield (title, word), cell(figures, form.format(name), place)


def _entries(final: xr.Dataset) -> Iterator[tuple[tuple[str, str], Cell | str]]:
    every = {own.name: final.variables[own.name].dims for own in shown(final)}
    for name, dims in every.items():
        if name == "promised":
            yield (heading(name, final), ""), cell(final, name) if float(final[name]) else ""
        elif dims in ((), ("attack",), ("eavesdropper",)):
            for place, label in enumerate(final.indexes[dims[0]] if dims else [""]):
                word = label.replace("_", " ") if dims == ("attack",) else printable(label)
                yield from _versions(final, heading(name, final) + (f", {word}" if word else ""), name, place)
    if "best_strategy" in final:
        yield ("Best strategy at that error", ""), final["best_strategy"].item().replace("_", " ")
    if is_private_mean(final):  # the default estimator depends on the numbers of users and records
        yield ("Mechanism", ""), final["mechanism"].item().replace(" level", "").replace("_", " ")
    for eavesdropper, own in each_eavesdropper(final):
        title, worst = f"Left by {printable(eavesdropper)}", own.isel(target=worst_target(own))
        yield from _versions(worst, title, "left")
        if not math.isnan(worst["left"]):
            yield (title, "worst target"), printable(worst["target"].item())
            yield (title, "by insider"), printable(worst["worst_insider"].item()) if "worst_insider" in worst else ""
            for name in (name for name, dims in every.items() if "target" in dims and name != "left"):
                if not worst[name].ndim and not (name == "floor" and worst[name] == 1):
                    detail = ", ".join(filter(None, [in_sentence(name), unit(name, final).strip("%")]))
                    yield (title, printable(detail)), cell(worst, name)
    if "messages" in final:
        counts = dict(zip(final.indexes["fate"], final["messages"].to_numpy(), strict=True))
        yield ("Messages lost", ""), Cell("messages_lost", counts["lost"] / counts["sent"]) if counts["lost"] else ""
    if not math.isnan(final["diverged_at"]):
        yield ("Diverged by time", ""), cell(final, "diverged_at")


def _sent(cases: list[Case]) -> list[Entries]:
    """Return each case's entry for the messages sent, if experiments that send at all differ in them at some point.

    Totals would not do: an experiment that diverges, or that has nothing random in it, takes fewer steps.
    """
    if "messages" not in cases[0].final:
        return [{}] * len(cases)
    rates = [float(case.final["messages"].sel(fate="sent")) / max(int(case.final["agent_steps"]), 1) for case in cases]
    rates = [float(f"{rate:.3g}") for rate in rates]
    sending = {(str(case.place), rate) for case, rate in zip(cases, rates, strict=True) if rate}
    differ = len(sending) > len(dict(sending))
    return [{("Messages sent per tick", ""): Cell("sent_per_tick", rate)} if differ else {} for rate in rates]
