"""The kinds of panel: a figure against time or a swept key, and a figure by label."""

from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullLocator

from netsim.core.errors import listing
from netsim.results.cases import Case, swept
from netsim.results.readings import alone
from netsim.results.variables import SHARE, variable
from netsim.results.wording import unit
from netsim.ui.figures.lettering import font, legible, wrapped
from netsim.ui.figures.series import Line, at_end, in_shown_units, lines, scaled
from netsim.ui.figures.sheet import Legend, Panel

LABELS = 16
_POINTS = 600  # of a curve: more than a panel has pixels
_EXACT: dict[str, Any] = {"color": "black", "linewidth": 0.6}
PROMISE: dict[str, Any] = {"color": "0.35", "linewidth": 1.0, "linestyle": (0, (1, 1.5)), "zorder": 1.5}
_ALONE: dict[str, Any] = {"color": "0.45", "linewidth": 1.0, "linestyle": (0, (5, 2)), "zorder": 1.6}
_LOOSE: dict[str, Any] = {"linestyle": "none"}
_FLOOR: dict[str, Any] = {"color": "0.7", "linewidth": 2.5, "solid_capstyle": "butt", "zorder": 1.4}
# What is drawn beside a value, by its role in `pick`.
_MARKS = {
    "exact": ("theory", _EXACT),
    "alone": ("learning alone", _ALONE),
    "floor": ("floor", _FLOOR),
    "promise": ("promised", PROMISE),
}


def curves(result: xr.Dataset, data: xr.Dataset, name: str, x: str, heading: str = "") -> Panel:
    """Draw the variable `name`, as `pick` gave it, against time or a swept key. Names on that axis are categories."""
    values = np.array(result.indexes[x].tolist())
    if values.dtype.kind not in "fi":
        return dots(result, data, name, x, values.tolist(), heading)

    def panel(ax: Axes, legend: Legend) -> None:
        every, extras, levels, empty = lines(result, x), Legend(), set(), []
        order, final = np.argsort(values), data if x == "time" else at_end(data, result)
        _x_axis(ax, values, x)
        for number, line in enumerate(every):
            own = scaled(final.isel(line.place), name, x, len(values))
            if not len(known := _known(own["value"], order)):
                empty.append(line)
                continue
            # Markers take turns, so that curves which coincide can still be told apart.
            step = max(1, len(known) // 6) if len(known) > 12 else 1
            ax.plot(values[known], own["value"][known], markevery=(number * step // len(every), step), **line.style)
            if (own["high"] > own["low"]).any():
                band = own["low"][known], own["high"][known]
                ax.fill_between(values[known], *band, color=line.style["color"], alpha=0.22, linewidth=0)
            legend.update(line.legend)
            if "exact" in own and len(known := _known(own["exact"], order)):
                ax.plot(values[known], own["exact"][known], zorder=3, **extras.setdefault("theory", _EXACT))
            for role in "alone", "promise":
                if role in own and len(known := _known(own[role], order)):
                    levels.add((role, tuple(values[known]), tuple(own[role][known])))
        for role, across, up in sorted(levels):
            ax.plot(across, up, **extras.setdefault(*_MARKS[role]))
        finish(ax, result, name, heading + _gaps(result, name, every, empty), legend, extras)

    return panel


def dots(result: xr.Dataset, data: xr.Dataset, name: str, dim: str, labels: Any, heading: str = "") -> Panel:
    """Draw final values in a row for each label. Of many labels, those are shown that come off worst."""

    def panel(ax: Axes, legend: Legend) -> None:
        final, every, extras, empty = at_end(data, result), lines(result, dim), Legend(), []
        values = final.variables["value"].transpose(dim, ...).to_numpy().reshape(len(labels), -1)
        badness = np.fmax.reduce(-values if variable(name).better == "higher" else values, axis=1)
        known = np.arange(len(labels)) if dim in swept(result) else np.flatnonzero(~np.isnan(badness))
        shown = np.sort(known[np.argsort(-badness[known], kind="stable")[:LABELS]])
        final = final.isel({dim: shown})
        for number, line in enumerate(every):
            own = scaled(final.isel(line.place), name, dim, len(shown))
            if np.isnan(own["value"]).all():
                empty.append(line)
                continue
            # With one value for each line, the lines themselves are the rows.
            places = np.arange(len(shown)) + 0.7 * (number + 0.5) / len(every) - 0.35 if dim else np.array([number])
            ax.hlines(places, own["low"], own["high"], color=line.style["color"], linewidth=0.8)
            ax.plot(own["value"], places, **line.style | _LOOSE)
            legend.update(
                {label: style | _LOOSE for label, style in line.legend.items() if dim and label not in legend}
            )
            for role, (word, look) in _MARKS.items():
                marks = own.get(role, np.nan * places)
                marks = np.where(marks < 100, marks, np.nan) if role == "floor" else marks
                if not np.isnan(marks).all():  # a short upright stroke at each place
                    ends = places[:, None] + np.array([-0.4, 0.4, np.nan]) / (len(every) if dim else 1)
                    ax.plot(marks.repeat(3), ends.ravel(), **extras.setdefault(word, look))
        name_rows(ax, [labels[k] for k in shown] if dim else [line.label for line in every])
        part = f" (worst {LABELS} of {len(known):,})" if len(known) > LABELS else ""
        finish(ax, result, name, (heading + part).lstrip() + _gaps(result, name, every, empty), legend, extras, "x")

    return panel


def mark_alone(ax: Axes, every: list[Case], name: str, extras: Legend) -> None:
    """Draw the level of learning alone or, where a sweep changes it, its best and its worst."""
    lone = [case for case in every if case.is_alone]
    levels = in_shown_units(name, np.array([alone(case, lone, name).value for case in every]))
    if len(levels := levels[np.isfinite(levels)]):
        for level in {levels.min(), levels.max()}:
            ax.axhline(level, **extras.setdefault("learning alone" + ", best and worst" * bool(np.ptp(levels)), _ALONE))


def name_rows(ax: Axes, labels: Any) -> None:
    """Name the places 0, 1, … from the top down, in full."""
    words = [wrapped(label, 1.35, 8) for label in labels]
    ax.set_yticks(range(len(words)), words, **font(*words))
    ax.set_ylim(max(len(words), 1) - 0.5, -0.5)
    ax.tick_params("y", length=0)
    for row in range(1, len(words), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.965", linewidth=0, zorder=0)


def _gaps(result: xr.Dataset, name: str, every: list[Line], empty: list[Line]) -> str:
    """Return lines for a title that say which experiments diverged, and which lack a figure that all should have."""
    ends = result.variables["diverged_at"]
    diverged = [line for line in every if ends.isel(line.place).count()]
    missing = [line for line in empty if line not in diverged and variable(name).figure and len(empty) < len(every)]
    notes = {"Diverged": diverged, "Not measured": missing}
    return "".join(f"\n{word}: {listing([line.label for line in own], 4)}" for word, own in notes.items() if own)


def _known(values: Any, order: Any) -> Any:
    """Return the places that have a value, in order, and thinned to what a panel can show."""
    known = order[np.isfinite(values[order])]
    return known if len(known) <= _POINTS else known[np.linspace(0, len(known) - 1, _POINTS).astype(int)]


def _x_axis(ax: Axes, values: Any, x: str) -> None:
    ax.set_xlabel(legible(x), **font(x))
    if x != "time" and len(values) > 2 and 0 < 50 * values.min() <= values.max() > 3 * np.median(values):
        ax.set_xscale("log")
        ax.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_locator=NullLocator())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=values.dtype.kind == "i"))


def finish(
    ax: Axes,
    result: xr.Dataset,
    name: str,
    heading: str,
    legend: Legend,
    extras: Legend,
    along: Literal["x", "y"] = "y",
) -> None:
    """Give a panel its title, and the axis `along` which the variable runs its label, range and grid."""
    own, axis = variable(name), ax.yaxis if along == "y" else ax.xaxis
    steady = ", steady" if name.startswith("steady_") and name.removeprefix("steady_") in result else ""
    label = legible(own.title + steady + (f" ({measure})" if (measure := unit(name, result)) else ""))
    title = "\n".join(map(legible, heading.strip("\n").split("\n")))
    axis.set_label_text(label, **font(label))
    ax.set_title(title, loc="left", **font(title))
    axis.set_major_locator(MaxNLocator(6 if along == "y" else 3, steps=[1, 2, 5, 10]))
    ax.grid(axis=along)
    if own.unit == SHARE:
        ax.set(**{f"{along}lim": (-4, 104)})
    if not ax.lines:
        ax.text(0.5, 0.5, "not measured", color="0.4", ha="center", transform=ax.transAxes)
    legend.update({f"{word}  ": style for word, style in extras.items()})
