"""Random multilayer networks. Snapshots are boolean (n1, n2, layer); weights and block rates are (layer, K, K)."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import InputError
from netsim.multilayer.checks import Seed, as_edges, as_numbers, as_probabilities, as_tensor, refuse_entries
from netsim.multilayer.tensors import diagonal, is_undirected, multiply


def group_labels(sizes: Sequence[int]) -> np.ndarray:
    """Return the group of each node, for groups of these sizes in order."""
    if not len(sizes) or not all(isinstance(size, int | np.integer) and size >= 1 for size in sizes):
        raise InputError(f"sizes is {list(sizes)}; expected a whole number of nodes, 1 or more, for each group.")
    return np.repeat(np.arange(len(sizes)), sizes)


def planted(communities: int, within: ArrayLike, between: ArrayLike) -> np.ndarray:
    """Return block rates (layer, K, K). `within` and `between` are each a number, or one for each layer."""
    return np.where(np.eye(communities), np.reshape(within, (-1, 1, 1)), np.reshape(between, (-1, 1, 1)))


def block_tensor(labels: ArrayLike, rates: ArrayLike) -> np.ndarray:
    """Return the tensor whose entry [i, j, l] is rates[l, labels[i], labels[j]]."""
    z, W = np.asarray(labels), as_numbers(rates, "rates")
    if W.ndim != 3 or W.shape[1] != W.shape[2] or z.max() >= W.shape[1]:
        raise InputError(f"rates have shape {W.shape}; expected (layer, K, K) for K = {z.max() + 1} groups.")
    return W.transpose(1, 2, 0).take(z, axis=1).take(z, axis=0)


def dot_product_tensor(positions: ArrayLike, weights: ArrayLike, columns: ArrayLike | None = None) -> np.ndarray:
    """Return P[i, j, l] = X_iᵀ W_l Y_j, the edge probabilities of a multilayer random dot product graph.

    X is `positions` (n1, d) and W is `weights` (layer, d, d). Y is `columns` (n2, d), by default X.
    """
    X, W = as_numbers(positions, "positions").astype(float), as_numbers(weights, "weights")
    Y = X if columns is None else as_numbers(columns, "columns")
    if X.ndim != 2 or Y.ndim != 2 or W.shape[1:] != (X.shape[1], Y.shape[1]):
        raise InputError(f"weights have shape {W.shape}; expected (layer, d, d) for positions of shape {X.shape}.")
    return as_probabilities(multiply(multiply(W.transpose(1, 2, 0), X, 0), Y, 1), "P")


def sticky_positions(
    draw: Callable[[np.random.Generator], np.ndarray], stickiness: float, snapshots: int, *, seed: Seed = None
) -> Iterator[np.ndarray]:
    """Yield positions (n, d). Each node keeps its row with probability `stickiness`, or takes it from a new `draw`."""
    rho, rng = as_probabilities(stickiness, "stickiness"), np.random.default_rng(seed)
    X = draw(rng)
    for _ in range(snapshots):
        yield X
        X = np.where(rng.random((len(X), 1)) < rho, X, draw(rng))


def draw_edges(
    probabilities: ArrayLike, *, directed: bool = False, loops: bool = False, seed: Seed = None
) -> np.ndarray:
    """Draw independent edges. An undirected pair is drawn once; a bipartite network is directed, with loops."""
    P = _edge_probabilities(probabilities, "probabilities", directed)
    return toss(P, directed, loops, np.random.default_rng(seed))


def toss(P: np.ndarray, directed: bool, loops: bool, rng: np.random.Generator) -> np.ndarray:
    """Do the work of `draw_edges` on a tensor that is known to be valid."""
    A = rng.random(P.shape) < P
    if not directed:
        A &= np.tri(len(A), dtype=bool)[:, :, None]
        A = A | A.swapaxes(0, 1)
    if not loops and A.shape[0] == A.shape[1]:
        diagonal(A)[:] = False
    return A


def ar1_network(
    appear: ArrayLike,
    vanish: ArrayLike,
    snapshots: int,
    *,
    start: ArrayLike | None = None,
    directed: bool = False,
    loops: bool = False,
    seed: Seed = None,
) -> Iterator[np.ndarray]:
    """Yield snapshots in which an absent edge appears with probability Θ, and a present one vanishes with Δ.

    Θ and Δ are tensors (n1, n2, layer). The first snapshot is `start`, or else stationary: Θ / (Θ + Δ).
    """
    rates = _edge_probabilities(appear, "appear", directed), _edge_probabilities(vanish, "vanish", directed)
    _check_rates(*rates)
    return _chain(itertools.repeat(rates, snapshots), start, directed, loops, np.random.default_rng(seed))


def ar1_msbm(
    labels: ArrayLike,
    appear: ArrayLike,
    vanish: ArrayLike,
    snapshots: int,
    *,
    start: ArrayLike | None = None,
    seed: Seed = None,
) -> Iterator[np.ndarray]:
    """Yield undirected snapshots, without loops, of the AR(1) multilayer stochastic block model.

    The rates are (layer, K, K), or (snapshots, layer, K, K) if they change: entry t leads into snapshot t.
    """
    paths = []
    for name, rates in (("appear", appear), ("vanish", vanish)):
        W = as_probabilities(rates, name)
        if W.ndim < 3 or W.shape[:-3] not in ((), (snapshots,)) or not is_undirected(W.T):
            raise InputError(f"{name} has shape {W.shape}; expected a symmetric K × K matrix for each layer.")
        paths.append(np.broadcast_to(W, (snapshots, *W.shape[-3:])))
    _check_rates(*paths)
    tensors = ((block_tensor(labels, W), block_tensor(labels, M)) for W, M in zip(*paths, strict=True))
    return _chain(tensors, start, False, False, np.random.default_rng(seed))


def changing(before: ArrayLike, after: ArrayLike, snapshots: int, *, at: int, over: int = 1) -> np.ndarray:
    """Return rates for each snapshot that leave `before` at snapshot `at`, and reach `after` in `over` even steps."""
    if not 0 < at < snapshots or over < 1:
        raise InputError(f"the change is at {at}, over {over}; expected at 1 to {snapshots - 1}, over 1 or more.")
    first, last = as_numbers(before, "before"), as_numbers(after, "after")
    if first.shape != last.shape:
        raise InputError(f"the rates have shape {first.shape} before the change and {last.shape} after it.")
    share = ((np.arange(snapshots) - at + 1) / over).clip(0, 1)
    return first + np.multiply.outer(share, last - first)


def _edge_probabilities(values: ArrayLike, name: str, directed: bool) -> np.ndarray:
    P = as_probabilities(as_tensor(values, name), name)
    if not directed and not is_undirected(P):
        raise InputError(f"{name} is not symmetric in its first two axes. Pass directed=True if that is meant.")
    return P


def _check_rates(Theta: np.ndarray, Delta: np.ndarray) -> None:
    if Theta.shape != Delta.shape:
        raise InputError(f"appear has shape {Theta.shape} and vanish {Delta.shape}; expected the same.")
    total = Theta + Delta
    refuse_entries(total > 1 + 1e-12, total, "(appear + vanish)", "at most 1")


def _chain(
    rates: Iterable[tuple[np.ndarray, np.ndarray]],
    start: ArrayLike | None,
    directed: bool,
    loops: bool,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    for t, (Theta, Delta) in enumerate(rates):
        if t == 0 and start is not None:
            A = as_edges(as_tensor(start, "start"), "start")
            if A.shape != Theta.shape:
                raise InputError(f"start has shape {A.shape}; expected {Theta.shape}.")
        elif t == 0:
            total = Theta + Delta
            frozen = total == 0
            if not loops and Theta.shape[0] == Theta.shape[1]:
                diagonal(frozen)[:] = False
            refuse_entries(frozen, total, "(appear + vanish)", "more than 0, or else a first snapshot as start")
            A = toss(Theta / np.where(total > 0, total, 1), directed, loops, rng)
        else:
            A = toss(np.where(A, 1 - Delta, Theta), directed, loops, rng)
        yield A.copy()  # the caller may write to it
