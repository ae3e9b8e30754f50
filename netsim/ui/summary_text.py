"""All that is said of a result in words, for the terminal, the report and notebooks alike."""

import json
import math
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from netsim.core.text import printable
from netsim.results.cases import Case, cases
from netsim.results.conclusion import conclusion
from netsim.results.evidence import text
from netsim.results.goal import describe, standings
from netsim.results.names import with_names
from netsim.results.readings import PRIVACY, strongest
from netsim.results.verdicts import WORDS, Verdict, percent
from netsim.results.wording import attacker
from netsim.ui import breakdowns
from netsim.ui.tables import Table, main_table

_MEANINGS = {
    "broken": "an attack leaves less than was promised",
    "exposed": "no promise is broken, yet much leaks that none covers",
    "unknown": "nothing is shown either way",
    "held": "these attacks failed, which proves nothing",
    "safe": "theory proves the promise",
}


@dataclass(frozen=True)
class SummaryText:
    headline: str
    conclusion: str
    glance: list[tuple[str, str, str]]  # for each experiment: its worst verdict's word, its name, and a few words
    tables: list[Table]
    key: str  # how to read the main table
    verdicts: list[tuple[str, str]]  # the verdict's word, and its sentences
    warnings: list[str]

    @property
    def words(self) -> list[tuple[str, str]]:
        """The verdicts' words that occur, each with its meaning."""
        return [(word, _MEANINGS[word]) for word in WORDS if any(word == own for own, _ in self.verdicts)]


def summary_text(result: xr.Dataset, brief: bool = False) -> SummaryText:
    """Return what there is to say of a result. `brief` is for the terminal: fewer details, but the user's own data."""
    result = with_names(result)
    every = cases(result)
    ranked, by_name = standings(result, every), dict[str, list[Case]]()
    for case in every:
        by_name.setdefault(case.name, []).append(case)
    tables = [
        *([breakdowns.goal_table(ranked)] if ranked and ranked.entries else []),
        breakdowns.leakers(every),
        *breakdowns.rankings(every),
        *breakdowns.by_label(every, brief),
    ]
    key = ["Privacy is measured on a synthetic twin."] * ("leakage_measured_on" in result)
    key += ["± is one standard error, unless too small to show."] * (result.attrs["engine"] != "theory")
    return SummaryText(
        _headline(result),
        printable(conclusion(result, every, ranked)),
        [_glance(own) for own in by_name.values()],
        [main_table(every, brief), *(table for table in tables if table.rows)],
        " ".join(key),
        _verdicts(every),
        [printable(warning) for warning in json.loads(result.attrs["warnings"])],
    )


def _count(values: ArrayLike, noun: str) -> str:
    """Return "3 links", or a range where a sweep changes the number."""
    least, most = int(np.min(values)), int(np.max(values))
    return (f"{least:,} to " if least < most else "") + f"{most:,} {noun}{'s' * (most != 1)}"


def _headline(result: xr.Dataset) -> str:
    parts = [_count(result[f"network_{noun}s"].to_numpy(), noun) for noun in ("agent", "link", "component")]
    network = ", ".join(parts[:-1] if parts[-1] == "1 component" else parts)
    ends, engine = result["final_time"].to_numpy(), result.attrs["engine"]
    end = f"time {np.nanmax(ends):g}" if np.nanmin(ends) == np.nanmax(ends) else "the final time"
    runs = _count(result.attrs["runs"], "run") if "runs" in result.attrs else "Runs"
    how = f"Exact theory at {end}" if engine == "theory" else f"{runs} to {end}, {engine}"
    return f"{printable(result.attrs['title'])}: {network}. {how}, {result.attrs['seconds']:.1f} s."


def _badness(case: Case, verdict: Verdict) -> tuple[int, float, float]:
    """Order verdicts from the worst: by their word, by the share that is left, and by the power of a test."""
    power = float(case.final.get("tap_power", 0.0))
    return WORDS.index(verdict.word), math.inf if math.isnan(verdict.left) else verdict.left, -np.nan_to_num(power)


def _verdicts(every: list[Case]) -> list[tuple[str, str]]:
    """Return the verdicts, the worst news first. The points of a sweep that agree share that of the worst of them."""
    groups: dict[tuple[str, str, str], list[tuple[Case, Verdict]]] = {}
    for case in every:
        for verdict in case.verdicts:
            groups.setdefault((case.name, verdict.against, verdict.word), []).append((case, verdict))
    found = []
    for (_, _, word), members in sorted(groups.items(), key=lambda group: WORDS.index(group[0][2])):
        case, verdict = min(members, key=lambda member: _badness(*member))
        among = f" (the worst of {len(members):,} points)" if len(members) > 1 else ""
        found.append((word, printable(f"{case.title}{among}, {verdict.text.removeprefix(word).lstrip()}")))
    return found


def _glance(own: list[Case]) -> tuple[str, str, str]:
    """Sum up one experiment by its worst case."""
    if diverged := [case for case in own if case.diverged]:
        case, more = diverged[0], f", and at {_count(len(diverged) - 1, 'more point')}" * (len(diverged) > 1)
        return "diverged", printable(case.title), f"by time {float(case.final['diverged_at']):g}{more}."
    judged = [
        (case, verdict) for case in own for verdict in case.verdicts if case.promises or verdict.word == "exposed"
    ]
    if own[0].is_alone:
        return "alone", printable(own[0].name), "learns alone, and sends nothing."
    if not judged:
        case = min(own, key=lambda case: np.nan_to_num(strongest(case.final).value, nan=2))
        left = strongest(case.final)
        leak = describe(PRIVACY, left, case.final) if left.attacker else "has a leak that was not measured"
        return "no promise", printable(case.title), printable(f"{leak}.")
    case, worst = min(judged, key=lambda member: _badness(*member))
    alike = [attacker(one.against) for one in case.verdicts if one.word == worst.word]
    words = f"against {' and '.join(alike) if len(alike) < 3 else f'{len(alike)} attackers'}"
    if not math.isnan(worst.left):
        promised = float(case.final["promised"])
        words += f": {percent(worst.left)} is left" + (f", of a promised {percent(promised)}" if promised else "")
    if not case.promises:
        if (left := strongest(case.final)).value < worst.left - 0.01:  # the wiretaps give no verdict without a promise
            words = describe(PRIVACY, left, case.final)
        words += ", and nothing is promised"
    better = [one.word for one in case.verdicts if one.word in ("held", "safe") and one.word != worst.word]
    rest = [f" {word.capitalize()} against {better.count(word)} more." for word in dict.fromkeys(better)]
    if not case.final["promised"] and (bound := text(case.final, "bound")):  # an ε covers some attackers only
        rest.append(f" {bound}")
    if worst.word in ("held", "safe") and (assumes := text(case.final, "assumes")):
        rest.append(f" {assumes}")
    return worst.word, printable(case.title), printable(f"{words}.{''.join(rest)}")
