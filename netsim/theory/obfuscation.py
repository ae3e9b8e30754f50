"""What obfuscation costs in learning and buys in privacy (Braca et al., eq. 8 to 15).

`lag` is NΦ_ℓℓ(τ): the learning error after τ steps without obfuscation. `noise` is σ² over the values' variance.
"""

import math
from typing import Any

import numpy as np

from netsim.agents.noise import Mechanism
from netsim.core.kernel import Array

STRATEGIES = WITH_PRIOR, PERTURBING, PRESERVING = "perturbing_with_prior", "perturbing", "preserving"


def strategy_of(mechanism: Mechanism) -> str:
    """Return the `strategy` that a mechanism's own class declares, if any. Doing nothing preserves, with σ² = 0."""
    own = PRESERVING if type(mechanism) is Mechanism else vars(type(mechanism)).get("strategy", "")
    return WITH_PRIOR if own and mechanism.experiment.prior else own


def learning_error(strategy: str, noise: float, lag: Array) -> Array:
    """Return ℰ of eq. 8, 11 or 14."""
    if strategy == WITH_PRIOR:
        return (lag + noise) / (1 + noise)
    return (1 + noise) * lag + noise * (strategy == PERTURBING)


def privacy_index(strategy: str, noise: Any, agents: int) -> Any:
    """Return 𝒫 of eq. 8, 11 or 14. Noise that sums to zero gives away the sum of the others' values."""
    return noise / (1 + noise) * (1 - (strategy == PRESERVING) / (agents - 1))


def trade_off(strategy: str, error: Any, lag: float, agents: int) -> Array:
    """Return 𝒫*(ℰ) of eq. 10, 12 or 15: the privacy that a learning error allows. It is NaN outside eq. 9."""
    error = np.where((lag <= error) & (error > 0) & (error <= 1) & (lag < 1), error, np.nan)
    if strategy == PRESERVING:
        return (1 - 1 / (agents - 1)) * (error - lag) / error
    return (error - lag) / (1 - lag if strategy == WITH_PRIOR else 1 + error)


def crossing(lag: float, agents: int) -> float:
    """Return the error below which preserving beats perturbing with the prior, or NaN if it never does.

    Eq. 10 and 15 meet there, and that lies within eq. 9 only if lag < (N − 2)/(2N − 3).
    """
    error = (1 - lag) * (1 - 1 / (agents - 1))
    return error if error > lag else math.nan


def winner(error: float, lag: float, agents: int) -> str:
    """Return the strategy that leaves most privacy at this learning error, or "none" outside eq. 9."""
    privacies = np.array([trade_off(strategy, error, lag, agents) for strategy in STRATEGIES])
    return STRATEGIES[privacies.argmax()] if privacies.max() > 1e-12 else "none"


def least_steps(eigenvalue: float, agents: int) -> float:
    """Return τ_min = −ln N / ln λ, after which the bound Φ_ℓℓ(τ) ≤ λ^τ promises a learning error below 1."""
    if eigenvalue > 1 - 1e-12:
        return math.inf
    return -math.log(agents) / math.log(eigenvalue) if eigenvalue else 0.0
