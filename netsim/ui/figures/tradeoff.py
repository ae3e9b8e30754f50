"""Accuracy against privacy: the picture on the report's first screen."""

import math
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from netsim.results.cases import Case, cases, swept
from netsim.results.goal import standings
from netsim.results.readings import PRIVACY, Reading, reading, strongest
from netsim.results.variables import accuracy, variable
from netsim.results.wording import short_key
from netsim.ui.figures.panels import PROMISE, finish, mark_alone
from netsim.ui.figures.series import in_shown_units, marker_size, style_of
from netsim.ui.figures.sheet import Chart, Legend

_BARS = 200  # cases, past which bars and second markers would only hide the picture
_HOLLOW: dict[str, Any] = {"markerfacecolor": "w", "linestyle": "none", "zorder": 1.9}
_RING: dict[str, Any] = {"marker": "o", "markersize": 15, "markerfacecolor": "none", "color": "k", "linestyle": "none"}


def tradeoff(result: xr.Dataset, x: str) -> Chart | None:
    """Each case's final accuracy against what the strongest attacker leaves, with learning alone as a level."""
    if x != "time" or PRIVACY not in result:
        return None
    measure, keys = accuracy(result), list(swept(result))
    corner = "upper" if measure.better == "higher" else "lower"
    caption = f"The best lies {corner} right. {measure.explanation()} {variable(PRIVACY).explanation()}"
    caption += f" Markers grow along {short_key(keys[0], keys)}." if keys else ""
    return Chart("tradeoff", caption, [partial(_panel, result, measure.name)], cell=(4.6, 2.6))


def _panel(result: xr.Dataset, name: str, ax: Axes, legend: Legend) -> None:
    every, extras = cases(result), Legend()
    for number, experiment in enumerate(result.indexes["experiment"]):
        own, style = [case for case in every if case.name == experiment], style_of(number) | {"linestyle": "none"}
        gaps = {_draw(ax, case, name, style, extras if len(every) <= _BARS else None) for case in own} - {""}
        some = " at some points" * (len(own) > 1)
        legend[f"{experiment} ({', '.join(sorted(gaps))}{some})" if gaps else experiment] = style
    mark_alone(ax, every, name, extras)
    if ranked := standings(result, every):
        if (bound := ranked.goal.at_least.get(PRIVACY)) is not None:
            ax.axvline(100 * bound, **extras.setdefault("goal", PROMISE))
        if ranked.best:
            level = in_shown_units(name, reading(ranked.best.case.final, name).value)
            ax.plot(100 * strongest(ranked.best.case.final).value, level, **_RING)
            extras["best"] = _RING | {"markersize": 9}
    ax.set(xlim=(-4, 104), xlabel="Left to the strongest attacker (%): more private →")
    ax.margins(y=0.12)
    finish(ax, result, name, "Accuracy against privacy", legend, extras)


def _draw(ax: Axes, case: Case, name: str, style: dict[str, Any], extras: Legend | None) -> str:
    """Draw one case, and return what is missing of it."""
    score, left = reading(case.final, name), strongest(case.final)
    if case.diverged or math.isnan(score.value):
        return "diverged" if case.diverged else "not measured"
    low = max(score.value - 2 * score.error, score.value / 10)
    low, y, high = in_shown_units(name, np.array([low, score.value, score.value + 2 * score.error]))
    if math.isnan(left.value):
        ax.plot([0, 100], [y, y], color=style["color"], linewidth=0.8)
        return "privacy not measured"
    size = marker_size(case)
    ax.plot(100 * left.value, y, markersize=size, **style)
    if extras is not None:
        ax.plot(100 * (left.value + 2 * left.error * np.array([-1, 1])), [y, y], color=style["color"], linewidth=0.8)
        ax.plot([100 * left.value] * 2, [low, high], color=style["color"], linewidth=0.8)
        words, weaker = _weaker(case)
        if weaker.value > left.value + 0.08:
            ax.plot([100 * left.value, 100 * weaker.value], [y, y], color=style["color"], linewidth=0.6, linestyle=":")
            ax.plot(100 * weaker.value, y, markersize=size, **style | _HOLLOW)
            extras[words] = {"color": "0.35", "marker": "o"} | _HOLLOW
    return "an attack not measured" if left.unmeasured else ""


def _weaker(case: Case) -> tuple[str, Reading]:
    """Return what is left to weaker attackers: to outsiders if there are insiders, or else from one message."""
    if "floor" in case.final and (case.final["floor"] < 1).any():
        return "without insiders", strongest(case.final, insiders=False)
    return "against one message", Reading(float(case.final[PRIVACY].sel(attack="one_message")))
