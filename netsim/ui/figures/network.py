"""A map of the network, coloured by what each agent leaks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox
from scipy import sparse
from scipy.sparse import csgraph

from netsim.ui.figures.lettering import LINE, font, legible, width, wrapped
from netsim.ui.figures.series import Line, leaks_more_to_all_links, left_out, lines
from netsim.ui.figures.sheet import Chart, Legend, Panel
from netsim.ui.layout import positions

_PANELS, _NAMED, _SOME = 12, 30, 10  # maps; agents up to which all are named, and how many are named of more
_AGENTS, _LINKS = 5_000, 10_000  # that are drawn
_COLOURS = colormaps["YlOrRd"]  # darker with every step, so that hue is not needed
_SIZE, _WIDEST = 8, 4.6  # points of a name, and inches of a map, at which names are still legible on a phone
_SIDES = (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)
_LEADER = {"arrowstyle": "-", "linewidth": 0.4, "color": "0.15", "shrinkA": 0, "shrinkB": 1}
_BACKING = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.4}


def leak_map(result: xr.Dataset) -> Chart | None:
    """Return a map for each experiment. A result has no links to draw if its sweep changes the network."""
    if "link_ends" not in result or "agent_left" not in result:
        return None
    every = lines(result, most=_PANELS)
    left = result.variables["agent_left"].isel(attack=result.indexes["attack"].get_loc("with_memory"))
    leaks = np.array([1 - left.isel(line.place).to_numpy() for line in every]).clip(0, 1)
    agents, pairs, note = _drawable(result["link_ends"].to_numpy(), np.fmax.reduce(leaks))
    places = positions(len(agents), pairs, result["position"].to_numpy()[agents] if "position" in result else None)
    if len(pairs) > _LINKS:
        note += f" A sample of {_LINKS:,} links is drawn."
        pairs = np.random.default_rng(0).choice(pairs, _LINKS, replace=False)
    ids, small = result.get_index("agent")[agents].astype(str), len(agents) <= _NAMED
    targets = np.flatnonzero(ids.isin(result.indexes.get("target", [])))
    targets = targets if len(targets) <= _SOME // 2 else targets[:0]
    panels: list[Panel] = [
        partial(_map, _title(result, line, own), places, pairs, own[agents], ids, targets)
        for line, own in zip(every, leaks, strict=True)
    ]
    columns, cell = _arrangement(len(panels), places, list(ids) if small else [])
    caption = "The share of each agent's task that leaks to someone who hears all that the agent sends. Less is better."
    caption += (
        " Agents are named where there is room."
        if small
        else " Eavesdroppers' targets and those that leak most are named."
    )
    caption += note + left_out(result, most=_PANELS)
    return Chart("network", caption, panels, columns, cell, (0.12, 0.05, 0.12, 0.3))


def _arrangement(panels: int, places: Any, ids: list[str]) -> tuple[int, tuple[float, float]]:
    """Return the columns, and the size of a panel, that draw a network of this shape largest."""
    across, down = np.ptp(places, axis=0)
    shape = float(np.clip(down / (across or 1), 0.15, 1.5))
    page = 3.8 if ids and sum(map(len, ids)) < 100 else 7.0  # inches down: a few short names need little room
    page *= max(1, panels / 6)

    def drawn(columns: int) -> float:
        return min(7 / columns - 0.3, _WIDEST - 0.3, (min(page / -(-panels // columns), 4.5) - 0.4) / shape)

    choices = range(1, 3 if panels == 4 or sum(map(len, ids)) > 80 else 4)[:panels]
    columns = max(choices, key=lambda columns: drawn(columns) * columns**0.2)  # in a near tie, fewer rows
    across = min(7 / columns, _WIDEST)
    return columns, (across, 0.4 + max(shape * min(drawn(columns), across - 0.3), 1.0))


def _title(result: xr.Dataset, line: Line, leaks: Any) -> str:
    if result.variables["diverged_at"].isel(line.place).count():
        return f"{line.label} (diverged)"
    if np.isnan(leaks).all():
        return f"{line.label} (not measured)"
    return line.label + " (more leaks to a tap on all links)" * leaks_more_to_all_links(result, line)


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


def _map(
    title: str, places: Any, pairs: Any, leaks: Any, ids: Any, targets: Any, ax: Axes, legend: Legend
) -> Callable[[], None]:
    # One broken line is much quicker to draw than a line for each link.
    wires = np.concatenate([places[pairs], np.full((len(pairs), 1, 2), np.nan)], axis=1).reshape(-1, 2)
    few, small = len(pairs) < 500, len(places) <= _NAMED
    ax.plot(*wires.T, color="0.7" if few else "0.82", linewidth=0.6 if few else 0.3, zorder=1)
    area, known = np.clip(2500 / len(places), 18, 130), np.flatnonzero(~np.isnan(leaks))
    if len(unknown := places[np.isnan(leaks)]):
        size = area**0.5 if small else min(2.0, 50 / len(places) ** 0.5)
        ax.plot(*unknown.T, "s", color="0.6", markersize=size, markeredgewidth=0, zorder=1.5)
        legend["not measured "] = {"color": "0.6", "marker": "s", "linestyle": "none"}
    known = known[np.argsort(leaks[known])]  # the worst lie on top
    x, y = places[known].T
    ax.scatter(x, y, s=area, c=_COLOURS(leaks[known]), edgecolors="0.25", linewidths=0.4, zorder=2)
    for share in (0.0, 0.5, 1.0) if len(known) else []:
        style = {"marker": "o", "markersize": 8, "markeredgecolor": "0.25", "markeredgewidth": 0.4, "linestyle": "none"}
        legend["100% leaks" if share == 1 else f"{share:.0%}"] = style | {"color": _COLOURS(share)}
    ax.set_title(legible(title), loc="left", **font(title))
    ax.margins(0.06 if not small else 0.1 if max(map(len, ids)) <= 2 else 0.13)
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()
    named = (
        np.argsort(-leaks) if small else list(dict.fromkeys([*targets, *known[::-1][leaks[known[::-1]] > 0]]))[:_SOME]
    )
    return partial(_name_agents, ax, places, [(k, ids[k], leaks[k]) for k in named], area**0.5 / 2)


def _name_agents(ax: Axes, places: Any, named: list[tuple[int, str, float]], radius: float) -> None:
    """Write each name on the first side of its agent where it covers no other name, and if possible no agent."""
    ax.apply_aspect()
    points = 72 / ax.figure.dpi
    spots, frame = ax.transData.transform(places) * points, Bbox(ax.bbox.get_points() * points)
    inside, taken = radius > 4.4 and all(len(name) <= 2 and name.isascii() for _, name, _ in named), list[Bbox]()
    crowded = len(places) > _NAMED  # then a name stands further off, and a line leads to its agent
    gaps = radius + np.array([5, 14, 26] if crowded else [1])
    for k, name, leak in named:
        text = wrapped(name, 1.15, _SIZE)
        half = 36 * np.array([width(text, _SIZE), (text.count("\n") + 1) * _SIZE * LINE])
        shifts = [np.zeros(2)] if inside else [np.multiply(side, half + gap) for gap in gaps for side in _SIDES]
        boxes = [(shift, Bbox([spots[k] + shift - half, spots[k] + shift + half])) for shift in shifts]
        free = [
            own for own in boxes if frame.count_contains(own[1].get_points()) == 2 and not own[1].count_overlaps(taken)
        ]
        if free:
            shift, box = min(free, key=lambda own: own[1].padded(radius).count_contains(spots))
            taken.append(box.padded(1))
            look: dict[str, Any] = {"color": "white" if leak > 0.6 else "black"} if inside else {"bbox": _BACKING}
            look |= font(text) | {"ha": "center", "va": "center", "fontsize": _SIZE}
            look |= {"arrowprops": _LEADER} if crowded else {}
            ax.annotate(text, places[k], (shift[0], shift[1]), textcoords="offset points", **look)
