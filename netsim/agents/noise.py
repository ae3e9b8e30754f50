"""How much privacy noise an agent adds to its messages (Wang et al., section IV)."""

import math
from typing import NamedTuple

import numpy as np

from netsim.core.kernel import Array, kernel
from netsim.model.prior import Prior

BETA, GAMMA, POWER = range(3)


class Noise(NamedTuple):
    """σ² from a table that was dealt at the start or, if `adaptive`, from each agent's own estimator."""

    added: bool
    adaptive: bool
    forgetting: float  # α
    powers: Array  # (tick, agent); the last row holds from then on
    thresholds: Array  # δ of each agent
    means: Array  # Ew° of each coordinate
    estimators: Array  # (agent, BETA | GAMMA | POWER, run)


def limit_powers(prior: Prior, privacy: float, scale: float = 1.0) -> Array:
    """Return Tr(W²) / (Tr(W) − δ) for each agent (eq. 68), once the prior has been scaled and δ has not."""
    room = (scale - privacy) * prior.traces
    return np.divide(scale**2 * prior.square_traces, room, out=np.zeros_like(room), where=room > 0)


@kernel
def estimate_power(
    estimator: Array, psi: Array, mean: Array, delta: float, alpha: float, x2: Array, lanes: int
) -> None:
    """Update β, γ and σ² by eq. 69. R_ψ has rank one, so its traces are x² and x⁴ with x = ‖ψ − Ew°‖."""
    for r in range(lanes):
        x2[r] = 0.0
    for i in range(len(psi)):
        for r in range(lanes):
            x2[r] += (psi[i, r] - mean[i]) ** 2
    for r in range(lanes):
        beta = alpha * estimator[BETA, r] + (1 - alpha) * x2[r] ** 2
        gamma = alpha * estimator[GAMMA, r] + (1 - alpha) * x2[r]
        power = alpha * estimator[POWER, r] + (1 - alpha) * beta / (gamma - delta)
        estimator[BETA, r], estimator[GAMMA, r] = beta, gamma
        estimator[POWER, r] = power if gamma > delta else estimator[POWER, r]


@kernel
def sanitise(noise: Noise, k: int, first: int, step: int, psi: Array, z: Array, message: Array, lanes: int) -> None:
    """Write ψ′ = ψ + σz (eq. 10) into `message`, and σ² into its last row: for each run if adaptive, or else once."""
    powers = message[len(message) - 1]
    if noise.adaptive:
        estimator = noise.estimators[k]
        if noise.thresholds[k]:
            estimate_power(estimator, psi, noise.means[first:], noise.thresholds[k], noise.forgetting, powers, lanes)
        for r in range(lanes):
            powers[r] = math.sqrt(estimator[POWER, r])
        for i in range(len(psi)):
            for r in range(lanes):
                message[i, r] = psi[i, r] + powers[r] * z[i, r]
        for r in range(lanes):
            powers[r] = estimator[POWER, r]
    else:
        powers[0] = noise.powers[min(step, len(noise.powers) - 1), k]
        deviation = math.sqrt(powers[0])
        for i in range(len(psi)):
            for r in range(lanes):
                message[i, r] = psi[i, r] + deviation * z[i, r]
