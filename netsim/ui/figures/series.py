"""Cut a result into the lines of a figure."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from netsim.results.cases import Case, keys_for, swept
from netsim.results.variables import DECIBELS, RATIO, SHARE, variable
from netsim.results.wording import setting
from netsim.ui.palette import COLOURS

_MARKERS = "os^DvPX<>p"  # they say what the colours do
_DASHES = ["-", "--", "-.", ":"]
_FILLS = ["auto", "white", "0.7", "black"]  # of markers: they say what the dashes do
LINES = 12


@dataclass(frozen=True)
class Line:
    """One experiment, at one value of each swept key that is not on the axis."""

    label: str
    place: dict[str, int]
    style: dict[str, Any]
    legend: dict[str, dict[str, Any]]  # the entries that explain the style


def lines(result: xr.Dataset, x: str = "time", most: int = LINES) -> list[Line]:
    """Return the lines of a figure against `x`. Where they would be too many, keys show fewer of their values."""
    sweep, names = {key: values for key, values in swept(result).items() if key != x}, result.indexes["experiment"]
    counts = {key: len(values) for key, values in sweep.items()}
    applying = [[key for key in keys_for(result, number) if key != x] for number in range(len(names))]
    while _count(applying, counts) > most and max(counts.values(), default=1) > 1:
        counts[max(reversed(counts), key=counts.__getitem__)] -= 1
    shown = [np.linspace(len(sweep[key]) - 1, 0, count).round().astype(int)[::-1] for key, count in counts.items()]
    points = [dict(zip(sweep, places, strict=True)) for places in product(*shown)]
    # With a few points, the dashes tell them apart, and the legend need not list every combination.
    crossed, found = 1 < len(names) <= len(COLOURS) and 1 < len(points) <= len(_DASHES), list[Line]()
    for number, name in enumerate(names):
        keys, seen = applying[number], set[str]()
        for variant, point in enumerate(points):
            if (where := setting({key: sweep[key][point[key]] for key in keys}, swept(result))) in seen:
                continue
            seen.add(where)
            label = f"{name}, {where}" if where and len(names) > 1 else where or name
            style = style_of(len(found))
            legend = {label: style}
            if crossed:
                dashes, whole = (
                    {"linestyle": _DASHES[variant], "markerfacecolor": _FILLS[variant]},
                    len(keys) == len(sweep),
                )
                style = style_of(number) | dashes
                legend = (
                    {name: style_of(number), f"{where} ": dashes | {"color": "0.4", "marker": "o"}}
                    if whole
                    else {label: style}
                )
            found.append(Line(label, point | {"experiment": number}, style, legend))
    return found


def style_of(number: int) -> dict[str, Any]:
    """Return the colour, marker and dashes of a line."""
    turn, colour = divmod(number, len(COLOURS))
    marker, dashes = _MARKERS[number % len(_MARKERS)], _DASHES[turn % len(_DASHES)]
    return {"color": COLOURS[colour], "marker": marker, "linestyle": dashes}


def marker_size(case: Case) -> float:
    """Return a size that grows along the first swept key."""
    key = next(iter(case.place), "")
    return 4 + 5 * case.place[key] / max(len(swept(case.final)[key]) - 1, 1) if key in case.changes else 6.5


def _count(applying: list[list[str]], counts: dict[str, int]) -> int:
    """Return how many lines there are with so many values of each key, given the keys of each experiment."""
    return sum(math.prod(counts.get(key, 1) for key in keys) for keys in applying)


def left_out(result: xr.Dataset, x: str = "time", most: int = LINES) -> str:
    """Return a sentence for a caption if `lines` leaves out points of the sweep."""
    applying = [keys_for(result, number) for number in range(result.sizes["experiment"])]
    every = _count(applying, {key: len(values) for key, values in swept(result).items() if key != x})
    shown = len(lines(result, x, most))
    return f" Shown are {shown} of {every:,} combinations of experiment and swept values." if shown < every else ""


def pick(result: xr.Dataset, name: str, **labels: str) -> xr.Dataset:
    """Return a variable as `value`, with whichever of `error`, `exact`, `alone`, `floor` and `promise` it has."""
    roles = {"value": name, "error": f"{name}_se", "exact": f"{name}_exact", "alone": f"{name}_alone"}
    found = {role: result.variables[own] for role, own in roles.items() if own in result}
    if (plain := name.removeprefix("steady_")) == "left":
        found["floor"] = result.variables["floor"]
    if plain in ("left", "privacy_left", "agent_left"):
        promise = result.variables["promised"] * found.get("floor", 1)
        found["promise"] = promise.copy(data=np.where(promise.data > 0, promise.data, np.nan))
    return xr.Dataset(found).isel({dim: result.indexes[dim].get_loc(label) for dim, label in labels.items()})


def at_end(data: xr.Dataset, result: xr.Dataset) -> xr.Dataset:
    """Return the values at each experiment's final time."""
    ends, times = result.variables["final_time"], result.indexes["time"]
    places = ends.copy(data=np.searchsorted(times, np.nan_to_num(ends.data)))
    return data.isel(time=places, missing_dims="ignore")


def leaks_more_to_all_links(result: xr.Dataset, line: Line) -> bool:
    """Return whether a tap on all links ends up with far more than one on an agent, which is what figures draw."""
    final = at_end(pick(result, "privacy_left")[["value"]], result).isel(line.place).variables["value"]
    memory = final.isel(attack=result.indexes["attack"].get_loc("with_memory"))
    return bool((final.isel(attack=-1) < memory - 0.1).any())  # older results end with `with_memory`


def of_worst_target(data: xr.Dataset, result: xr.Dataset, eavesdropper: str) -> xr.Dataset:
    """Return the values for the target of which least is left in the end."""
    left = at_end(pick(result, "left", eavesdropper=eavesdropper)[["value"]], result).variables["value"]
    return data.isel(target=left.copy(data=np.nan_to_num(left.data, nan=np.inf)).argmin("target"))


def scaled(data: xr.Dataset, name: str, dim: str, size: int) -> dict[str, Any]:
    """Return one line's arrays along `dim` in the units shown, with `low` and `high` at two standard errors."""
    found = {str(role): values.set_dims({dim: size}).to_numpy() for role, values in data.variables.items()}
    error = np.nan_to_num(found.pop("error", 0.0))
    found |= {"low": found["value"] - 2 * error, "high": found["value"] + 2 * error}
    if variable(name).unit == DECIBELS:
        found["low"] = np.maximum(found["low"], found["value"] / 10)  # a band that reaches zero has no end in dB
    return {role: in_shown_units(name, values) for role, values in found.items()}


def in_shown_units(name: str, values: Any) -> Any:
    """Return a variable's values in dB, in percent, or as they are."""
    if (unit := variable(name).unit) == DECIBELS:
        return 10 * np.log10(np.where(values > 0, values, np.nan))
    return values * (100.0 if unit in (SHARE, RATIO) else 1.0)
