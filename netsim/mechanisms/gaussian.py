"""Gaussian differential privacy in reviewers' units.

A Gaussian transcript whose mean moves by μ standard deviations between two neighbouring inputs is μ-GDP, and that is
(ε, δ)-differential privacy for every ε and δ on one curve. The μ² of several such transcripts add up.
"""

import math
from bisect import bisect_left
from collections.abc import Callable

from scipy import special

_STEPS = 1 << 60


def delta_of(mu: float, epsilon: float) -> float:
    """Return δ = Φ(μ/2 − ε/μ) − e^ε Φ(−μ/2 − ε/μ)."""
    z = epsilon / mu - mu / 2  # in this form e^ε cannot overflow
    return float(special.ndtr(-z) - special.erfcx((z + mu) / 2**0.5) * math.exp(-z * z / 2) / 2)


def epsilon_of(mu: float, delta: float) -> float:
    """Return the least ε at which μ-GDP gives this δ: 0 for μ = 0, and infinite for an infinite μ."""
    most = mu * (mu / 2 - float(special.ndtri(delta)))  # here the first term alone is δ
    if mu > 1e7:
        return most
    if mu == 0 or delta_of(mu, 0.0) <= delta:
        return 0.0
    return _least(lambda epsilon: delta_of(mu, epsilon) <= delta, 0, most + mu)


def mu_of(epsilon: float, delta: float) -> float:
    """Return the greatest μ that gives (ε, δ)."""
    z = -float(special.ndtri(delta))
    low = high = 2 * epsilon / (z + math.sqrt(z * z + 2 * epsilon))  # at which the first term alone is δ
    if low > 1e7:
        return low
    while delta_of(high, epsilon) < delta:
        high *= 2
    return _least(lambda mu: delta_of(mu, epsilon) >= delta, low / 2, high)


def _least(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Return from where on something holds. Importing SciPy's solvers would add a tenth of a second to every run."""
    step = (high - low) / _STEPS
    return low + step * bisect_left(range(_STEPS), True, key=lambda n: holds(low + step * n))
