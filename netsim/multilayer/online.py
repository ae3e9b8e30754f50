"""Raise an alarm when the edge probabilities of a live stream change (Wang, Li, Madrid Padilla, Yu and Rinaldo)."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import InputError
from netsim.multilayer.checks import Seed, as_edges, as_stream, as_tensor, check_level, check_same_shape
from netsim.multilayer.estimators import Ranks, estimate
from netsim.multilayer.models import ar1_network
from netsim.multilayer.privacy import NO_FLIPS, Flips
from netsim.multilayer.tensors import is_undirected, lacks_loops


class Alarm(NamedTuple):
    """Raised after `time` live snapshots, of which the first `split` seem to precede the change."""

    time: int
    split: int


class ChangeMonitor:
    """Compares TH-PCA fits before and after the splits t − 1, t − 2, t − 4, … of the snapshots seen so far.

    `calibrate` makes one with a threshold. It keeps two tensors for each snapshot.
    """

    def __init__(
        self, ranks: Ranks, threshold: float, *, level: float = 0.05, flips: Flips = NO_FLIPS, loops: bool = True
    ) -> None:
        check_level(level)
        self.ranks, self.threshold, self.level, self.flips, self.loops = ranks, threshold, level, flips, loops
        self.scores: list[float] = []  # the largest statistic after each snapshot
        self._sums: list[np.ndarray] = []
        self._fits: list[np.ndarray] = []

    def update(self, snapshot: ArrayLike) -> Alarm | None:
        """Take the next snapshot, and return an alarm if the statistic now exceeds the threshold."""
        y = self.flips.debias(as_tensor(snapshot, "snapshot"))
        check_same_shape(y, self._sums[-1] if self._sums else None)
        self._sums.append(self._sums[-1] + y if self._sums else y)
        t = len(self._sums)
        self._fits.append(self._fit(self._sums[-1] / t))
        splits = [t - 2**k for k in range((t - 1).bit_length())]
        score, split = max(((self._statistic(s, t), s) for s in splits), default=(0.0, 0))
        self.scores.append(score)
        return Alarm(t, split) if score > self.threshold else None

    def watch(self, snapshots: Iterable[ArrayLike]) -> Alarm | None:
        """Take snapshots until the first alarm."""
        return next(filter(None, map(self.update, snapshots)), None)

    def _fit(self, mean: np.ndarray) -> np.ndarray:
        return estimate(mean, self.ranks, loops=self.loops).probabilities

    def _statistic(self, s: int, t: int) -> float:
        gap = self._fits[s - 1] - self._fit((self._sums[t - 1] - self._sums[s - 1]) / (t - s))
        return float(np.linalg.norm(gap) / ((s**-0.5 + (t - s) ** -0.5) * math.log(max(t, 10) / self.level) ** 0.5))


def calibrate(
    training: ArrayLike,
    ranks: Ranks,
    horizon: int,
    *,
    level: float = 0.05,
    flips: Flips = NO_FLIPS,
    simulations: int = 99,
    seed: Seed = 0,
    progress: Callable[[range], Iterable[int]] = iter,
) -> ChangeMonitor:
    """Return a monitor whose chance of a false alarm within `horizon` snapshots is about `level`.

    `training` is a binary stream (time, n1, n2, layer) with no change. The threshold comes from simulated streams
    with low-rank fits of its edge probabilities and lag-1 covariances. Shuffling it instead would reuse the same
    snapshots and forget their order, and both make the threshold too low.
    """
    order = threshold_order(level, simulations)
    if horizon < 2:
        raise InputError(f"horizon is {horizon}; expected 2 or more snapshots to watch.")
    Z, rng = as_edges(as_stream(training, "training", 2), "training"), np.random.default_rng(seed)
    directed, loops = not all(map(is_undirected, Z)), not all(map(lacks_loops, Z))

    def smooth(mean: np.ndarray) -> np.ndarray:
        fit = estimate(mean, ranks, loops=loops).probabilities
        return fit if directed else (fit + fit.swapaxes(0, 1)) / 2

    P = smooth(flips.debias(Z.mean(axis=0)))
    # Fresh flips add nothing to this covariance. One figure a layer would hide the slowest groups' long memory.
    residuals = (flips.debias(snapshot) - P for snapshot in Z)
    covariance = smooth(sum((a * b for a, b in pairwise(residuals)), np.zeros_like(P)) / (len(Z) - 1))
    renewal = 1 - (covariance / np.maximum(P * (1 - P), 1e-12)).clip(0, 0.999)

    peaks = []
    for _ in progress(range(simulations)):
        monitor = ChangeMonitor(ranks, math.inf, level=level, flips=flips, loops=loops)
        for A in ar1_network(renewal * P, renewal * (1 - P), horizon, directed=directed, loops=loops, seed=rng):
            monitor.update(A if flips == NO_FLIPS else flips.apply(A, directed=directed, loops=loops, seed=rng))
        peaks.append(max(monitor.scores))
    return ChangeMonitor(ranks, sorted(peaks)[order], level=level, flips=flips, loops=loops)


def threshold_order(level: float, simulations: int) -> int:
    """Return the index, among sorted simulated peaks, that one more peak exceeds with chance at most `level`."""
    check_level(level)
    order = math.ceil(round((simulations + 1) * (1 - level), 9)) - 1
    if not 0 <= order < simulations:
        raise InputError(f"level {level:g} needs simulations of {math.ceil(1 / level) - 1} or more, not {simulations}.")
    return order
