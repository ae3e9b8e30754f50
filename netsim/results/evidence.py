"""The strongest evidence that a result holds on each attacker: exact values first, and then sampled ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from netsim.core.kernel import Array

SURE = 3.0  # standard errors by which an estimate must differ from the promise to tell
ROUNDING = 1e-6  # of a share
_ATTACKS = {"one_message": "one message", "with_memory": "an attacker with memory", "all_links": "a tap on all links"}


@dataclass(frozen=True)
class Evidence:
    """What one attacker leaves of its worst target in the end. Shares are of the prior variance; NaN is unmeasured."""

    against: str
    attacker: str  # as a sentence names it
    secret: str = "task"
    agent: str = ""
    left: float = math.nan
    error: float = 0.0
    exact: bool = False
    floor: float = 1.0  # the share that an insider's own task leaves
    margin: float = math.nan  # the least over all targets of left − promised × floor
    margin_error: float = 0.0
    broken_at: float = math.nan  # the first recorded time at which less was left than was promised then
    bare: tuple[str, ...] = ()  # the targets whose floor is zero
    heard: bool = True
    sample: str = ""  # which agents were attacked, if not all
    by: str = ""  # the sampled attack that was the strongest

    @property
    def nonlinear_attack(self) -> str:
        """The name of the strongest attack, unless that is the linear one."""
        return "" if self.by == "linear" else self.by

    @property
    def broken_in_the_end(self) -> bool:
        return falls_short(self.margin, self.margin_error)

    @property
    def broken(self) -> bool:
        return self.broken_in_the_end or not math.isnan(self.broken_at)


def falls_short(margin: float, error: float = 0.0) -> bool:
    """Return whether a margin is below zero by more than chance and rounding explain."""
    return margin < -SURE * error - ROUNDING


def text(figures: xr.Dataset, name: str) -> str:
    """Return a variable that holds text, or nothing if the result lacks it."""
    return str(figures.variables[name].to_numpy()) if name in figures else ""


def built_in(final: xr.Dataset) -> list[Evidence]:
    """Return the evidence on the attackers that every experiment meets. Each hears all that the one before does."""
    found: list[Evidence] = []
    for place, name in enumerate(final.indexes["attack"]):
        own = _built_in(final.isel(attack=place), name)
        inherits = bool(found) and found[-1].broken and not own.broken
        found.append(replace(found[-1], against=own.against, attacker=own.attacker) if inherits else own)
    return found


def _built_in(own: xr.Dataset, attack: str) -> Evidence:
    promised, error = float(own["promised"]), float(_get(own, "privacy_left_se", 0.0))
    sampled, exact = (float(_get(own, name)) for name in ("privacy_left", "privacy_left_exact"))
    by_theory = bool(exact_decides(exact, sampled, error))
    left, error = (exact, 0.0) if by_theory else (sampled, error)
    by_agent = _get(own, "agent_left_exact" if by_theory and "agent_left_exact" in own else "agent_left")
    return Evidence(
        attack,
        _ATTACKS[attack],
        text(own, "secret") or "task",
        "" if np.isnan(by_agent).all() else own.indexes["agent"][np.nanargmin(by_agent.round(9))],
        left,
        error,
        by_theory,
        margin=left - promised,
        margin_error=error,
        broken_at=_first(own, "privacy_broken_at"),
        sample=text(own, "tap_sample" if attack == "all_links" else "sample"),
        by="" if by_theory else text(own, "privacy_left_by"),
    )


def declared(name: str, own: xr.Dataset) -> Evidence:
    """Return the evidence on an eavesdropper that is after agents' secrets, from its own figures."""
    floors, targets = _get(own, "floor"), own.indexes.get("target")
    if targets is None or np.isnan(floors).all():
        return Evidence(name, name, floor=math.nan)
    k, margin, spread = worst_target(own), float(own["margin"]), float(_get(own, "margin_se", 0.0))
    by_theory = bool(exact_decides(exact := _exact_margin(own), margin, spread))
    return Evidence(
        name,
        name,
        text(own, "target_secret") or "secret",
        targets[k],
        float(_get(own, "left_exact" if by_theory else "left")[k]),
        0.0 if by_theory or "left_se" not in own else float(_get(own, "left_se")[k]),
        by_theory,
        float(floors[k]),
        *((exact, 0.0) if by_theory else (margin, spread)),
        broken_at=_first(own, "broken_at"),
        bare=tuple(targets[floors < 1e-9]),
        heard=text(own, "heard") != "nothing",
        sample=text(own, "target_sample"),
        by="" if by_theory or "left_by" not in own else str(own["left_by"].to_numpy()[k]),
    )


def each_eavesdropper(final: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield the name and the figures of each eavesdropper that is after agents' secrets."""
    for place, name in enumerate(final.indexes["eavesdropper"] if "floor" in final else []):
        own = final.isel(eavesdropper=place)
        if not np.isnan(own["floor"].to_numpy()).all():
            yield name, own


def worst_target(own: xr.Dataset) -> int:
    """Return the target of which least is left or, if the promise is broken, the one that lies furthest below it.

    They can differ for an insider, whose promise is a share of each target's floor.
    """
    sampled, exact, floors = (_get(own, name) for name in ("left", "left_exact", "floor"))
    if falls_short(float(own["margin"]), float(_get(own, "margin_se", 0.0))):
        ranks = sampled - float(own["promised"]) * floors
    elif falls_short(_exact_margin(own)):
        ranks = exact - float(own["promised"]) * floors
    else:  # an insider that knows its own task leaves no more than the floor, whatever was measured
        ranks = np.fmin(np.where(np.isnan(exact), sampled, exact), floors)
    return int(np.nan_to_num(ranks, nan=np.inf).round(9).argmin())


def exact_decides(exact: Any, sampled: Any, error: Any) -> Any:
    """Return where theory's share counts: it is the best linear attack's, so unless a sampled one is surely lower."""
    return ~np.isnan(exact) & np.logical_not(falls_short(sampled - exact, error))


def _exact_margin(own: xr.Dataset) -> float:
    if "margin_exact" in own or text(own.isel(target=0), "worst_insider"):  # each insider has floors of its own
        return float(_get(own, "margin_exact"))
    return float(np.fmin.reduce(_get(own, "left_exact") - float(own["promised"]) * _get(own, "floor")))


def _first(figures: xr.Dataset, name: str) -> float:
    return float(np.fmin(_get(figures, name), _get(figures, f"{name}_exact")))


def _get(figures: xr.Dataset, name: str, default: float = math.nan) -> Array:
    return figures.variables[name].to_numpy() if name in figures else np.array(default)
