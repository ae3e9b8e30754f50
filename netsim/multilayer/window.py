"""Track block rates that change, over the longest recent window that looks stationary (after Huang and Wang)."""

from collections import deque

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from netsim.core.errors import InputError
from netsim.multilayer.checks import as_labels, as_snapshot, check_level
from netsim.multilayer.privacy import NO_FLIPS, Flips
from netsim.multilayer.tensors import is_undirected
from netsim.multilayer.transitions import Rates, block_table, deviance, overdispersion, rates, step_counts


class AdaptiveWindow:
    """Chooses `window`, a number of transitions up to `longest`, anew at each undirected snapshot.

    `level` is the chance, at each step, of shortening the window when nothing has changed. At 0 it is fixed.
    """

    def __init__(
        self, labels: ArrayLike, *, level: float = 0.01, flips: Flips = NO_FLIPS, longest: int = 10_000
    ) -> None:
        if level:
            check_level(level)
        if longest < 1:
            raise InputError(f"longest is {longest}; expected 1 or more transitions.")
        self.labels, self.level, self.flips, self.longest = np.asarray(labels), level, flips, longest
        self._totals: deque[np.ndarray] = deque()  # running block tables, so that a window is one subtraction
        self._last: np.ndarray | None = None

    @property
    def window(self) -> int:
        """The number of recent transitions in use."""
        return max(len(self._totals) - 1, 0)

    def update(self, snapshot: ArrayLike) -> None:
        """Take the next binary snapshot, shape (n, n, layer)."""
        A = as_snapshot(snapshot, self._last)
        if not is_undirected(A):
            raise InputError("the adaptive window needs an undirected network, and a snapshot is not symmetric.")
        K = as_labels(self.labels, len(A)).max() + 1
        if self._last is None:
            self._totals.append(np.zeros((A.shape[2], K, K, 2, 2)))
        else:
            self._totals.append(self._totals[-1] + block_table(step_counts(self._last, A), 1, self.labels, K))
            for _ in range(self.window - self._choose(min(self.window, self.longest))):
                self._totals.popleft()
        self._last = A

    def rates(self) -> Rates:
        """Return the block rates (layer, K, K) over the window."""
        if not self._totals:
            raise InputError("the window has seen no snapshot yet. Call update first.")
        return rates(self._totals[-1] - self._totals[0], self.flips)

    def _choose(self, most: int) -> int:
        """Return the last candidate before the first whose rates a shorter one rejects."""
        if not self.level:
            return most
        candidates = [2**k for k in range((most - 1).bit_length())] + [most]
        m = len(candidates)
        N = np.stack([self._totals[-1] - self._totals[-1 - w] for w in candidates])
        L, K = N.shape[1:3]
        # Each pair counts once: keep the upper triangle of blocks, and halve those on the diagonal.
        rows, columns = np.triu_indices(K)
        N = N[:, :, rows, columns] / np.where(rows == columns, 2, 1)[:, None, None]
        for i in range(1, m):
            ratios = (deviance(N[:i], N[i]) / overdispersion(N[i], self.flips, candidates[i])).sum(axis=(1, 2))
            if ratios.max() > chdtri(L * K * (K + 1), self.level / (m * (m - 1) / 2)):
                return candidates[i - 1]
        return most
