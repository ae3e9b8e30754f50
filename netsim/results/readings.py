"""One number for a case: a figure where it is worst, privacy against the strongest attacker, and learning alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from netsim.core.kernel import Array
from netsim.results.cases import Case
from netsim.results.evidence import each_eavesdropper, exact_decides, text
from netsim.results.wording import attacker

PRIVACY = "privacy_left"
_TIE = 2.0  # standard errors within which two cases tie


@dataclass(frozen=True)
class Reading:
    """A value with its standard error. NaN is not measured."""

    value: float = math.nan
    error: float = 0.0
    attacker: str = ""  # who leaves that share
    unmeasured: str = ""  # an attacker who may leave less
    unavoidable: bool = False  # an insider's own task gives that much away

    def ties(self, other: "Reading") -> bool:
        """Return whether the two differ by no more than their standard errors explain."""
        gap = abs(self.value - other.value)
        return gap <= _TIE * math.hypot(self.error, other.error) + 1e-9 * abs(self.value)


def reading(final: xr.Dataset, name: str, sign: int = 1) -> Reading:
    """Return a figure in the end. Of one by agent or eavesdropper take the highest or, if `sign` is −1, the lowest."""
    if name == PRIVACY:
        return strongest(final)
    values, errors = _values(final, name), np.nan_to_num(_values(final, f"{name}_se", name))
    if np.isnan(values).all():
        return Reading()
    worst = np.nanargmax(sign * values)
    missing = "attack" in final.variables[name].dims and np.isnan(values).any()
    return Reading(float(values[worst]), float(errors[worst]), unmeasured=attacker("with_memory") * bool(missing))


def alone(case: Case, every: list[Case], name: str, sign: int = 1) -> Reading:
    """Return a figure for agents that learn alone at this case's point: an experiment's, or else the one worked out."""
    for other in every:
        if other.is_alone and all(other.place[key] == case.place[key] for key in other.changes):
            return reading(other.final, name, sign)
    return reading(case.final, f"{name}_alone", sign)


def strongest(final: xr.Dataset, insiders: bool = True) -> Reading:
    """Return the least that any attacker leaves of any secret: the built-in wiretaps, and the eavesdroppers."""
    every = [one for one, is_insider in _attackers(final) if insiders or not is_insider]
    least = min((one for one in every if not math.isnan(one.value)), key=lambda one: one.value, default=Reading())
    return replace(least, unmeasured=next((one.unmeasured for one in every if one.unmeasured), ""))


def _attackers(final: xr.Dataset) -> Iterator[tuple[Reading, bool]]:
    if PRIVACY not in final or not math.isnan(final["diverged_at"]):
        return
    for place, attack in reversed(list(enumerate(final.indexes["attack"]))):
        found, promised = (
            _least(final.isel(attack=place), PRIVACY, np.ones(1), attacker(attack)),
            float(final["promised"]),
        )
        # Of a large network that tap hears only a part, and the rest may take away all that was not promised.
        if attack == "all_links" and text(final, "sample") and 0 < promised < found.value:
            found = replace(found, value=promised, error=0.0)
        yield found, False
    for name, own in each_eavesdropper(final):
        yield _least(own, "left", floors := _values(own, "floor"), name), bool((floors < 1).any())


def _least(own: xr.Dataset, name: str, floors: Array, who: str) -> Reading:
    """Take theory's share of each target, unless the sampled attack surely does better. A proof stands in for both."""
    sampled, exact = _values(own, name), _values(own, f"{name}_exact", name)
    errors = np.nan_to_num(_values(own, f"{name}_se", name))
    by_theory = exact_decides(exact, sampled, errors)
    lefts = np.where(by_theory, exact, sampled)
    if "messages" in own and not own["messages"].sel(fate="sent"):
        lefts = np.fmin(lefts, floors)
    elif own["proven"].item() == "everything" and (promised := float(own["promised"])):
        lefts = np.where(np.isnan(lefts), promised * floors, lefts)
    unmeasured = who * bool((np.isnan(lefts) & ~np.isnan(floors)).any())
    lefts = np.fmin(lefts, np.where(floors < 1, floors, np.nan))
    if np.isnan(lefts).all():
        return Reading(unmeasured=unmeasured)
    k = np.nanargmin(lefts)
    unavoidable = floors[k] < 1 and floors[k] - lefts[k] < 0.005
    return Reading(float(lefts[k]), 0.0 if by_theory[k] else float(errors[k]), who, unmeasured, bool(unavoidable))


def _values(figures: xr.Dataset, name: str, like: str = "") -> Array:
    """Return a variable as a vector. One that is missing is NaN, and as long as the one that it is `like`."""
    if name in figures:
        return figures.variables[name].to_numpy().astype(float).ravel()
    return np.full(figures.variables[like].size if like in figures else 1, np.nan)
