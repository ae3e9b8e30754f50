"""The least noise that keeps the promise for one message at every tick (Wang et al., eq. 61)."""

import numpy as np

from netsim.agents.noise import mechanism
from netsim.core.kernel import Array
from netsim.mechanisms.transient import Transient


@mechanism("optimal")
class Optimal(Transient):
    """Proves what `transient` does, whose σ² is an upper bound on this one."""

    def design(self, U: Array, X: Array, room: Array) -> Array:
        """Return the least σ² with Tr(U(X + σ²I)⁻¹Uᵀ) ≤ Tr(W) − δ.

        The reciprocal of that trace is concave in σ², so Newton's method climbs to the root without passing it.
        """
        values, vectors = np.linalg.eigh(X)
        kept = (values > 1e-13 * values[:, -1:]) & (values > 0) & (room[:, None] > 0)
        weights, values = kept * ((U @ vectors) ** 2).sum(axis=1), np.where(kept, values, 1)
        powers = np.zeros(len(room))
        for _ in range(100):
            parts = weights / (values + powers[:, None])
            leak, slope = parts.sum(axis=1), (parts / (values + powers[:, None])).sum(axis=1)
            if not (leaks := leak > room * (1 + 1e-13)).any():
                break
            powers[leaks] += (leak * (leak - room))[leaks] / (room * slope)[leaks]
        return powers
