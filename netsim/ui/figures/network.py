"""A map of the network, coloured by what each agent leaks."""

import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from scipy import sparse
from scipy.sparse import csgraph

from netsim.core.text import printable
from netsim.ui.figures.series import Line, left_out, lines
from netsim.ui.figures.sheet import Chart, Legend, Panel
from netsim.ui.layout import positions

_PANELS, _NAMED = 6, 30
_AGENTS, _LINKS = 5_000, 10_000  # that are drawn
_COLOURS = colormaps["YlOrRd"]  # darker with every step, so that hue is not needed
_LABEL: dict[str, Any] = {"ha": "center", "va": "center_baseline", "fontsize": 6.5, "annotation_clip": False}


def leak_map(result: xr.Dataset) -> Chart | None:
    """Return a map for each experiment. A result has no links to draw if its sweep changes the network."""
    if "link_ends" not in result or "agent_left" not in result:
        return None
    every = lines(result, most=_PANELS)[-_PANELS:]
    left = result.variables["agent_left"].isel(attack=result.indexes["attack"].get_loc("with_memory"))
    leaks = np.array([1 - left.isel(line.place).to_numpy() for line in every]).clip(0, 1)
    agents, pairs, note = _drawable(result["link_ends"].to_numpy(), np.fmax.reduce(leaks))
    places = positions(len(agents), pairs, result["position"].to_numpy()[agents] if "position" in result else None)
    if len(pairs) > _LINKS:
        note += f" A sample of {_LINKS:,} links is drawn."
        pairs = np.random.default_rng(0).choice(pairs, _LINKS, replace=False)
    ids = _names(result) if result.sizes["agent"] <= _NAMED else []
    panels = [_map(line, places, pairs, own[agents], ids) for line, own in zip(every, leaks, strict=True)]
    columns, cell = _arrangement(len(panels), places, ids)
    caption = "The share of each agent's task that leaks to someone who hears all that the agent sends."
    caption += note + left_out(result, most=_PANELS)
    return Chart("network", caption, panels, columns, cell, (0.15, 0.05, 0.15, 0.35))


def _arrangement(panels: int, places: Any, ids: list[str]) -> tuple[int, tuple[float, float]]:
    """Return the columns, and the size of a panel, that draw a network of this shape largest."""
    across, down = np.ptp(places, axis=0)
    shape = float(np.clip(down / (across or 1), 0.15, 1.5))
    page = 3.8 if ids and sum(map(len, ids)) < 100 else 7.0  # inches down: a few short names need little room

    def drawn(columns: int) -> float:
        return min(7 / columns - 0.3, (min(page / -(-panels // columns), 4.5) - 0.4) / shape)

    choices = range(1, 3 if panels == 4 else min(panels, 3) + 1)
    columns = max(choices, key=lambda columns: drawn(columns) * columns**0.2)  # in a near tie, fewer rows
    return columns, (7 / columns, 0.4 + max(shape * drawn(columns), 1.0))


def _names(result: xr.Dataset) -> list[str]:
    """Return each agent's id, with the name that the network's file gives it."""
    ids = result.indexes["agent"]
    names = result["agent_name"].to_numpy() if "agent_name" in result else ids
    return [printable(own if name in ("", own) else f"{own} {name}", 16) for own, name in zip(ids, names, strict=True)]


def _drawable(pairs: Any, leaks: Any) -> tuple[Any, Any, str]:
    """Return all agents and links or, of a large network, the part around the agent that leaks most."""
    size = len(leaks)
    if size <= _AGENTS:
        return np.arange(size), pairs, ""
    graph = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(size, size))
    centre = np.nan_to_num(leaks, nan=-1).argmax()
    agents = np.sort(csgraph.breadth_first_order(graph, centre, False, False)[: _AGENTS // 5])
    note = f" Of {size:,} agents, the {len(agents):,} nearest to the one that leaks most are drawn."
    return agents, np.column_stack(graph[agents][:, agents].nonzero()), note


def _map(line: Line, places: Any, pairs: Any, leaks: Any, ids: list[str]) -> Panel:
    def panel(ax: Axes, legend: Legend) -> None:
        # One broken line is much quicker to draw than a line for each link.
        wires = np.concatenate([places[pairs], np.full((len(pairs), 1, 2), np.nan)], axis=1).reshape(-1, 2)
        ax.plot(
            *wires.T, color="0.7" if len(pairs) < 500 else "0.82", linewidth=0.6 if len(pairs) < 500 else 0.3, zorder=1
        )
        area, known = np.clip(2500 / len(places), 18, 130), np.flatnonzero(~np.isnan(leaks))
        if len(unknown := places[np.isnan(leaks)]):
            size = area**0.5 if ids else min(2.0, 50 / len(places) ** 0.5)
            ax.plot(*unknown.T, "s", color="0.6", markersize=size, markeredgewidth=0, zorder=1.5)
            legend["not measured"] = {"color": "0.6", "marker": "s", "linestyle": "none"}
        known = known[np.argsort(leaks[known])]  # the worst lie on top
        x, y = places[known].T
        ax.scatter(x, y, s=area, c=_COLOURS(leaks[known]), edgecolors="0.25", linewidths=0.4, zorder=2)
        inside = max(map(len, ids), default=0) <= 2
        for name, place, leak in zip(ids, places, leaks, strict=False):
            colour = "white" if inside and leak > 0.6 else "black"
            ax.annotate(name, place, (0, 0 if inside else 9), textcoords="offset points", color=colour, **_LABEL)
        for share in (0.0, 0.25, 0.5, 0.75, 1.0) if len(known) else []:
            style = {"marker": "o", "markersize": 8, "markeredgecolor": "0.25", "markeredgewidth": 0.4}
            legend["100% leaks" if share == 1 else f"{share:.0%}"] = style | {
                "color": _COLOURS(share),
                "linestyle": "none",
            }
        heading = "\n".join(textwrap.wrap(printable(line.label, 70), 38))
        ax.set_title(heading, fontsize=9 if len(heading) < 28 else 7, pad=5)
        ax.margins(0.1 if ids else 0.04)
        ax.set_aspect("equal", "datalim")
        ax.set_axis_off()

    return panel
