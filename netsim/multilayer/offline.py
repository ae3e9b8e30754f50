"""Find the change points of a recorded stream by binary segmentation, with a threshold from shuffles.

Shuffling is valid only for things that are exchangeable when nothing changes. Independent snapshots are. AR(1)
snapshots are not, but their transitions nearly are, so each kind of stream has its own statistic.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from netsim.core.errors import InputError
from netsim.multilayer.checks import Seed, as_stream
from netsim.multilayer.learning import Learner
from netsim.multilayer.online import threshold_order
from netsim.multilayer.privacy import NO_FLIPS, Flips
from netsim.multilayer.transitions import block_table, deviance, overdispersion, step_counts

MOST_SNAPSHOTS = 10_000

# Given the indices of a stretch, returns the splits that it allows (as offsets into it) and their scores.
Scan = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Changes(NamedTuple):
    """The index of the first snapshot after each change, and the scan of the whole stream: `scores` at `splits`."""

    times: list[int]
    threshold: float
    splits: np.ndarray
    scores: np.ndarray
    dependent: bool


def find_changes(
    stream: ArrayLike,
    *,
    level: float = 0.05,
    dependent: bool | None = None,
    communities: int | None = None,
    flips: Flips = NO_FLIPS,
    simulations: int = 99,
    seed: Seed = 0,
) -> Changes:
    """Segment a stream (time, n1, n2, layer). With no change, the chance of reporting any is about `level`.

    `dependent` says whether edges remember their last state; by default this is tested. Dependent edges are pooled
    over `communities` groups, by default 4. More groups than there really are cost little.
    """
    order, rng = threshold_order(level, simulations), np.random.default_rng(seed)
    Z = as_stream(stream, "the stream", 8)
    if len(Z) > MOST_SNAPSHOTS:
        raise InputError(f"the stream has {len(Z):,} snapshots; the limit is {MOST_SNAPSHOTS:,}. Use wider bins.")
    binary = all(((A == 0) | (A == 1)).all() for A in Z)
    if dependent is None:
        dependent = _remembers(Z, binary)
    if dependent and not binary:
        raise InputError(
            "the snapshots depend on each other, and the test for such streams needs entries of 0 or 1. Give the "
            "snapshots before any debiasing, or keep only those far enough apart to be independent."
        )
    if dependent:
        N = _block_tables(Z, min(4, Z.shape[1]) if communities is None else communities)
        # A shuffle also destroys the longer memory that flips give, so only the real order is corrected for it.
        scan, shuffled = _likelihood_scan(N, overdispersion(N.sum(axis=0), flips, len(N))), _likelihood_scan(N, 1)
    else:
        scan = shuffled = _cusum_scan(Z, flips)
    length = len(Z) - dependent  # transition k leads into snapshot k + 1
    peaks = sorted(shuffled(rng.permutation(length))[1].max() for _ in range(simulations))
    threshold = max(peaks[order], 0) + 1e-6  # rounding must not pass for a change in a stream that never moves

    times, stretches = [], [np.arange(length)]
    while stretches:
        stretch = stretches.pop()
        splits, scores = scan(stretch)
        if len(scores) and scores.max() > threshold:
            best = splits[scores.argmax()]
            times.append(int(stretch[best]) + dependent)
            stretches += [stretch[:best], stretch[best:]]
    splits, scores = scan(np.arange(length))
    return Changes(sorted(times), float(threshold), splits + dependent, scores, dependent)


def _remembers(Z: np.ndarray, binary: bool) -> bool:
    """Test whether centred snapshots are more alike one step apart than three steps apart.

    A change upsets only a few of the differences, so their median is tested. Memory that is missed makes false alarms,
    while memory that is wrongly assumed only costs power, so the test is lenient. It is strict where the snapshots are
    not `binary`, as those are then refused.
    """
    mean = Z.mean(axis=0, dtype=float)

    def product(s: int, t: int) -> float:
        return float(np.vdot(Z[s] - mean, Z[t] - mean))

    gaps = np.array([product(t + 1, t + 2) - product(t, t + 3) for t in range(len(Z) - 3)])
    median = np.median(gaps)
    # For m normal values, the median has a standard error of 1.86 MAD / √m, with about m / 3 degrees of freedom.
    error = 1.86 * np.median(abs(gaps - median)) / np.sqrt(len(gaps))
    return bool(median > error * (2.33 if binary else stdtrit(len(gaps) / 3, 1 - 1e-5)))


def _cusum_scan(Z: np.ndarray, flips: Flips) -> Scan:
    """Score by the inner product of the CUSUMs of the even and the odd snapshots (Wang, Yu and Rinaldo).

    The two halves have independent noise, so the product lacks the bias that a squared norm would have.
    """
    flat = Z.reshape(len(Z), -1)
    G = np.zeros((len(Z), len(Z)))
    for start in range(0, flat.shape[1], 4096):  # floats for a few entries at a time
        y = flips.debias(flat[:, start : start + 4096])
        y -= y.mean(axis=0)
        G += y @ y.T

    def scan(stretch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        m = len(stretch) // 2
        S = G[np.ix_(stretch[0 : 2 * m : 2], stretch[1 : 2 * m : 2])].cumsum(axis=0).cumsum(axis=1)
        t = np.arange(2, m - 1)
        share = t / m
        product = S[t - 1, t - 1] - share * (S[t - 1, -1] + S[-1, t - 1]) + share**2 * S[-1, -1]
        return 2 * t, product * m / (t * (m - t))

    return scan


def _block_tables(Z: np.ndarray, communities: int) -> np.ndarray:
    """Return the table of each transition, pooled over groups that are learnt from the whole stream."""

    def graph(A: np.ndarray) -> np.ndarray:
        if A.shape[0] == A.shape[1]:
            return A != 0
        A = np.pad(A != 0, ((0, A.shape[1]), (A.shape[0], 0), (0, 0)))  # a bipartite network's rows, then its columns
        return A | A.swapaxes(0, 1)

    labels = Learner(communities).extend(map(graph, Z)).labels()
    return np.stack([block_table(step_counts(*pair), 1, labels, communities) for pair in pairwise(map(graph, Z))])


def _likelihood_scan(N: np.ndarray, inflation: np.ndarray | float) -> Scan:
    """Score by the likelihood ratio of two sets of block rates against one."""

    def scan(stretch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        totals = N[stretch].cumsum(axis=0)
        t = np.arange(2, len(stretch) - 1)
        before, whole = totals[t - 1], totals[-1]
        return t, ((deviance(before, whole) + deviance(whole - before, whole)) / inflation).sum(axis=(1, 2, 3))

    return scan
