"""The closed form for gossip, over all schedules at once: Φ(τ) = E[A(τ)A(τ)ᵀ] − 11ᵀ/N (Braca et al., eq. 7)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array

AGENTS = 2000
_WORK = 1e10  # in passes over one number, as every budget of theory: under a minute
_CALL = 1e4  # what one step costs beside them
_SETTLED = 1e-30  # of the first disagreement: all that is left is rounding


@dataclass(frozen=True, eq=False)
class Pairs:
    """Every step draws a directed link, and W = I − αddᵀ, where d is 1 at one end of it and −1 at the other."""

    D: sparse.csr_array  # the d of each link, as rows
    chances: Array
    alpha: float

    def _laplacian(self) -> sparse.csr_array:
        return self.D.T @ (self.D * self.chances[:, None]).tocsr()

    def expected_square(self) -> Array:
        """Return E[WWᵀ]."""
        return np.eye(self.D.shape[1]) - 2 * self.alpha * (1 - self.alpha) * self._laplacian().toarray()

    def disagreement(self, F: Array, steps: Array, poisson: bool, budget: float) -> Array:
        """Return E[(s_ℓ − x̄)²] by (time, agent) after so many steps, or a Poisson number of that mean.

        x − x̄ has the second moment S = FFᵀ, and E[WSWᵀ] = S − α(LS + SL) + α² E[(dᵀSd) ddᵀ], where L = E[ddᵀ].
        """
        (links, size), most = self.D.shape, int(steps[-1] + poisson * (8 * steps[-1] ** 0.5 + 20))
        affordable = (min(budget, _WORK) - size**3 / 20) / (size * (links / 8 + 2 * size) + 10 * links + _CALL)
        S, L, (i, j) = F @ F.T, self.alpha * self._laplacian(), self.D.indices.reshape(-1, 2).T
        diagonals = [S.diagonal().copy()]
        while len(diagonals) <= most and diagonals[-1].sum() > _SETTLED * diagonals[0].sum():
            if len(diagonals) > affordable:
                raise NoTheory(f"{most:,} steps of {size:,} agents are too many to follow exactly")
            gaps, pulled = self.alpha**2 * self.chances * (S[i, i] + S[j, j] - 2 * S[i, j]), L @ S
            S -= pulled + pulled.T + S.mean()  # the mean is rounding, which would never die away
            for rows, columns, sign in (i, i, 1), (j, j, 1), (i, j, -1), (j, i, -1):
                np.add.at(S, (rows, columns), sign * gaps)
            diagonals.append(S.diagonal().copy())
        found, tau = np.clip(diagonals, 0, None), np.arange(len(diagonals))  # what has settled keeps its last value
        if not poisson:
            return found[np.minimum(steps, tau[-1]).astype(int)]
        logs = (special.xlogy(tau, mean) - mean - special.gammaln(tau + 1) for mean in steps)
        return np.array([np.exp(log) @ found for log in logs]) + np.outer(special.pdtrc(tau[-1], steps), found[-1])


def whole_steps(protocol: Protocol, timing: Timing) -> Array | None:
    """Return how many steps of eq. 1 are done by each recorded time, on average; None if they are not such steps."""
    settings, pairwise, delay = timing.settings, protocol.agent.pairwise, timing.qualities["least"]
    on_time = ((delay <= settings.wait) & (settings.wait - delay <= settings.timeout)).all()
    flawless = timing.flawless or (
        not pairwise and on_time and replace(timing, qualities=_at_once(timing.qualities)).flawless
    )
    if (
        protocol.is_plugin
        or protocol.rounds
        or protocol.rogues
        or protocol.agent.needs != "value"
        or not flawless
        or protocol.model.network.size > AGENTS
    ):
        return None
    if timing.together:
        first = timing.clocks["whole"][0] + timing.clocks["fraction"][0] + settings.wait * (not pairwise)
        return np.floor((timing.records - first) / timing.strides[0] + 1e-8).clip(-1) + 1
    return timing.records * (1 / timing.strides).sum() if pairwise and settings.poisson and not settings.wait else None


def _at_once(qualities: Array) -> Array:
    changed = qualities.copy()
    changed["least"] = 0
    return changed


def pairs(protocol: Protocol, timing: Timing) -> Pairs:
    """Return the steps of agents that meet halfway."""
    network, rates, everyone = (
        protocol.model.network,
        1 / timing.strides,
        sparse.eye_array(len(timing.strides), format="csr"),
    )
    chances = rates[network.receivers] / rates.sum() / network.degrees[network.receivers]
    return Pairs(everyone[network.receivers] - everyone[network.senders], chances, protocol.experiment.relaxation / 2)
