"""Where to draw each agent."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse import csgraph

Places = NDArray[np.float64]
_SMALL = 300  # agents up to which all distances are fitted
_PIVOTS = 12


def positions(size: int, pairs: ArrayLike, known: Mapping[int, tuple[float, float]] | Places | None = None) -> Places:
    """Return (size, 2) places for agents joined by `pairs` of numbers. The same graph always gets the same places.

    `known` has places by agent's number, or is an array with NaN where there is none. These are kept as they are.
    """
    pairs, places = np.asarray(pairs, np.int32).reshape(-1, 2), np.full((size, 2), np.nan)
    if isinstance(known, Mapping):
        places[list(known)] = np.reshape(list(known.values()), (-1, 2))
    elif known is not None:
        places[:] = known
    given = np.isfinite(places).all(axis=1)
    if given.all():
        return places
    graph = _graph(size, pairs)
    return _filled(graph, places, given) if given.any() and np.ptp(places[given], axis=0).any() else _laid_out(graph)


def _graph(size: int, pairs: NDArray[np.int32]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(pairs.size), (pairs.ravel(), pairs[:, ::-1].ravel())), shape=(size, size))


def _filled(graph: sparse.csr_array, places: Places, given: NDArray[np.bool_]) -> Places:
    """Put the others among their neighbours, and those that no path ties to a known place below the map."""
    low, extent = places[given].min(axis=0), np.ptp(places[given], axis=0).max()
    nearest = csgraph.dijkstra(graph, indices=np.flatnonzero(given), min_only=True, return_predecessors=True)[2]
    tied, apart = np.flatnonzero(~given & (nearest >= 0)), np.flatnonzero(nearest < 0)
    places[tied] = places[nearest[tied]]
    # Without a nudge, an agent with one neighbour would hide behind it.
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, len(tied))
    nudge = 0.2 * extent / np.sqrt(len(places) + 25) * np.column_stack([np.cos(angles), np.sin(angles)])
    rows = graph[tied]
    for _ in range(30):
        places[tied] = rows @ places / rows.sum(axis=1)[:, None] + nudge
    if len(apart):
        own = _laid_out(graph[apart][:, apart])
        own *= extent * np.sqrt(len(apart) / len(places)) / max(np.ptp(own, axis=0).max(), 1)
        places[apart] = own - [own[:, 0].min(), own[:, 1].max()] + low - [0, 0.08 * extent]
    return places


def _laid_out(graph: sparse.csr_array) -> Places:
    """Return places whose distances follow the hops between agents, with the long side lying flat."""
    size, rng = graph.shape[0], np.random.default_rng(0)
    if size < 3:
        return np.column_stack([np.arange(size, dtype=float), np.zeros(size)])
    graph = _joined(graph)
    hops = csgraph.dijkstra(graph) if size <= _SMALL else _from_pivots(graph)
    # Brandes and Pich, "Eigensolver methods for progressive multidimensional scaling of large data".
    centred = hops**2 - (hops**2).mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    places = centred.T @ vectors[:, :-3:-1] / np.maximum(values[:-3:-1], 1e-9 * values[-1]) ** 0.25
    places *= hops.max() / np.ptp(places, axis=0).max()
    places += rng.uniform(-0.3, 0.3, places.shape)  # agents at equal distances from all pivots would coincide
    return _relaxed(places, hops) if size <= _SMALL else places


def _joined(graph: sparse.csr_array) -> sparse.csr_array:
    """Tie the components together in a grid, by long links that are never drawn."""
    count, labels = csgraph.connected_components(graph, directed=False)
    heads, side = np.unique(labels, return_index=True)[1], int(np.ceil(np.sqrt(count)))
    across = np.column_stack([heads[:-1], heads[1:]])[np.arange(1, count) % side > 0]
    ties = np.concatenate([across, np.column_stack([heads[:-side], heads[side:]])]).astype(np.int32)
    return graph + 2 * _graph(len(labels), ties)


def _from_pivots(graph: sparse.csr_array) -> Places:
    """Return the hops (pivot, agent) from a few agents, each as far as can be from those before it."""
    hops, nearest = np.empty((_PIVOTS, graph.shape[0])), np.full(graph.shape[0], np.inf)
    for row in hops:
        row[:] = csgraph.dijkstra(graph, indices=nearest.argmax())
        nearest = np.minimum(nearest, row)
    return hops


def _relaxed(places: Places, hops: Places) -> Places:
    """Lower Σ (distance / hops − 1)² by majorisation (Gansner, Koren and North)."""
    inverse = np.divide(1, hops, out=np.zeros_like(hops), where=hops > 0)
    solve = np.linalg.inv(np.diag((inverse**2).sum(axis=1)) - inverse**2 + 1 / len(hops))
    for _ in range(40):
        x, y = places.T
        pull = inverse / np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + 1e-12)
        places = solve @ (pull.sum(axis=1)[:, None] * places - pull @ places)
    return places
