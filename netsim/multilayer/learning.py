"""Learn an AR(1) multilayer block model from a stream, in memory that does not grow with time."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import InputError
from netsim.multilayer.checks import as_labels, as_snapshot, check_count
from netsim.multilayer.communities import cluster, find_communities
from netsim.multilayer.estimators import estimate
from netsim.multilayer.privacy import NO_FLIPS, Flips
from netsim.multilayer.tensors import fill_diagonal, gram, hpca, top_eigenpairs
from netsim.multilayer.transitions import Rates, block_table, rates, step_counts, table


class SmoothedFit(NamedTuple):
    """Each node's group, and low-rank rates for each edge, shape (n, n, layer)."""

    labels: np.ndarray
    appear: np.ndarray
    vanish: np.ndarray


class Learner:
    """Keeps the last snapshot and three counts an edge. Ask it for labels or rates at any time.

    `flips` says how the snapshots were jittered, or thinned by loss, and the rates are corrected for it.
    """

    def __init__(self, communities: int, *, flips: Flips = NO_FLIPS, seed: int = 0) -> None:
        self.communities, self.flips, self.seed = communities, flips, seed
        self.steps = 0
        self.counts: np.ndarray = np.empty(0)  # N01, N10 and N11, shape (3, n, n, layer)
        self._last: np.ndarray | None = None

    def update(self, snapshot: ArrayLike) -> None:
        """Take the next binary snapshot, shape (n, n, layer) or (n, n)."""
        A = as_snapshot(snapshot, self._last)
        if self._last is None:
            check_count(self.communities, "communities", len(A), "nodes")
            self.counts = np.zeros((3, *A.shape), dtype=np.int32)
        else:
            self.counts += step_counts(self._last, A)
            self.steps += 1
        self._last = A

    def extend(self, snapshots: Iterable[ArrayLike]) -> Self:
        """Take snapshots in order."""
        for snapshot in snapshots:
            self.update(snapshot)
        return self

    def labels(self) -> np.ndarray:
        """Return each node's group, from H-PCA of the three counts side by side.

        Counts have no bias, where each edge's own ratio has one of order 1/t that no projection removes.
        """
        last = self._seen()
        if not self.steps:
            return find_communities(last, self.communities, seed=self.seed)
        G = np.sum([gram(fill_diagonal(count), 0) for count in self.counts], axis=0)
        return cluster(hpca(G, self.communities), self.communities, seed=self.seed)

    def rates(self, labels: ArrayLike) -> Rates:
        """Return block rates (layer, K, K): the maximum-likelihood ones given `labels`, and 0.5 where unknown."""
        z = as_labels(labels, len(self._seen()))
        return rates(block_table(self.counts, self.steps, z, max(self.communities, z.max() + 1)), self.flips)

    def edge_rates(self) -> Rates:
        """Return each edge's own rates (n, n, layer), and 0 where unknown. This is step S1 of Wang and Yu."""
        self._seen()
        N01, N10, N11 = self.counts
        return rates(table(N01, N10, N11, self.steps), self.flips, unknown=0)

    def smoothed(self, layer_rank: int | None = None) -> SmoothedFit:
        """Refine `edge_rates` by TH-PCA (step S2), and cluster the result (step S3)."""
        K, own = self.communities, self.edge_rates()
        r = min(own.appear.shape[2], K * (K + 1) // 2) if layer_rank is None else layer_rank
        Theta, Delta = (estimate(rate, (K, K, r), loops=False).probabilities for rate in (own.appear, own.vanish))
        U = top_eigenpairs(gram(Theta, 0) + gram(Delta, 0), K)[1]
        return SmoothedFit(cluster(U, K, seed=self.seed), Theta, Delta)

    def _seen(self) -> np.ndarray:
        if self._last is None:
            raise InputError("the learner has seen no snapshot yet. Call update first.")
        return self._last
