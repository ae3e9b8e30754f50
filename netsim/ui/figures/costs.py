"""Accuracy against what it costs: the bits that are sent, and the joules."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FormatStrFormatter, MaxNLocator, NullFormatter

from netsim.results.cases import cases, swept
from netsim.results.readings import reading
from netsim.results.variables import DECIBELS, accuracy, variable
from netsim.results.wording import short_key
from netsim.ui.figures.panels import finish, mark_alone
from netsim.ui.figures.series import in_shown_units, marker_size, style_of
from netsim.ui.figures.sheet import Chart, Legend

_SO_FAR = {"bits_sent": "bits_so_far", "energy": "energy_so_far"}


def against_costs(result: xr.Dataset) -> Chart | None:
    """Each case's final accuracy against its costs, unless only bits are counted and all that talk send alike."""
    if "bits_sent" not in result:
        return None
    bits, measure, keys = result["bits_sent"].to_numpy(), accuracy(result), list(swept(result))
    if "energy" not in result and not np.nanmax(bits, initial=0) > 1.01 * bits[bits > 0].min(initial=np.inf):
        return None
    costs = [name for name in ("bits_sent", "energy", "worst_energy") if name in result]
    caption = f"What a run costs, and the accuracy that it buys. {measure.explanation()}"
    caption += f" Markers grow along {short_key(keys[0], keys)}." if keys else ""
    return Chart("costs", caption, [partial(_panel, result, measure.name, cost) for cost in costs])


def _panel(result: xr.Dataset, name: str, cost: str, ax: Axes, legend: Legend) -> None:
    """Without a sweep, a line shows the way to each final value, where both are known over time."""
    every, extras, keys = cases(result), Legend(), swept(result)
    so_far = _SO_FAR.get(cost)
    for number, experiment in enumerate(result.indexes["experiment"]):
        style, legend[experiment] = style_of(number), style_of(number) | {"linestyle": "none"}
        style["marker"] = ""
        if not keys and so_far in result and "time" in result[name].dims:
            own = result.isel(experiment=number)
            ax.plot(own[so_far], in_shown_units(name, own[name].to_numpy()), **style)
        for case in (case for case in every if case.name == experiment and not case.diverged):
            level = in_shown_units(name, reading(case.final, name).value)
            ax.plot(float(case.final[cost]), level, markersize=marker_size(case), clip_on=False, **legend[experiment])
    mark_alone(ax, every, name, extras)
    own_cost = variable(cost)
    ax.margins(y=0.1)
    ax.set(
        xlim=(0, 1.08 * max(ax.dataLim.x1, 0) or 1),
        xlabel=own_cost.title + (f" ({own_cost.unit})" if own_cost.unit else ""),
    )
    ax.xaxis.set(major_locator=MaxNLocator(4, steps=[1, 2, 5, 10]), major_formatter=EngFormatter(sep=""))
    finish(ax, result, name, "", legend, extras)
    low, high = ax.dataLim.intervaly
    if variable(name).unit != DECIBELS and 0 < 20 * low < high:  # or one bad case would flatten all the others
        ax.set_yscale("log")
        ax.yaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
