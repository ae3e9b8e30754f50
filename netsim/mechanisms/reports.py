"""What users report of their means, and what the server releases, under differential privacy. Records lie in [0, 1]."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from netsim.core.kernel import Array

Interval = tuple[Any, Any]
WHOLE = 0.0, 1.0
_TRIES = 6  # of a rejection that accepts over 95%


class Draws(Protocol):
    """Each gives so many rows, with a column for each run."""

    def normal(self, rows: int) -> Array: ...
    def uniform(self, rows: int) -> Array: ...
    def laplace(self, rows: int) -> Array: ...


@dataclass(frozen=True)
class Rules:
    """One setting of privacy, as everyone knows it. Arrays have the runs on their last axis."""

    setting: str  # central, federated or local
    epsilon: float  # infinite for no privacy
    level: str  # item or user
    bins: int  # J of the two-stage estimator, or 0 for the simple one
    least_records: int  # of a user

    @property
    def has_vote(self) -> bool:
        """Whether every second user votes on the interval, in place of reporting."""
        return self.setting == "local" and self.bins > 0

    def reach(self, records: Any) -> Any:
        """Return how far a neighbouring input can move the mean of a user who has so many records."""
        return 1 / records if self.level == "item" else 1.0

    def bin_of(self, means: Array) -> Array:
        """Return each mean's bin. One on an edge is in the upper bin, however the bounds have rounded it."""
        return (means * self.bins + 1e-9).astype(int).clip(0, self.bins - 1)

    def around(self, winner: Any) -> Interval:
        """Return I: a bin and its two neighbours."""
        return ((winner - 1) / self.bins).clip(0), ((winner + 2) / self.bins).clip(max=1)

    def vote(self, mean: Array, draw: Draws) -> Array:
        """Return a one-hot vector for the mean's bin, with each bit flipped with probability 1/(1 + e^(ε/2))."""
        flips = draw.uniform(self.bins) < special.expit(-self.epsilon / 2)
        return ((np.arange(self.bins)[:, None] == self.bin_of(mean)) ^ flips).astype(float)

    def winner(self, totals: Array, draw: Draws) -> Array:
        """Return the bin with most votes or, under Lap(4/ε), with most users. A little noise breaks the votes' ties."""
        scale = 1e-6 if self.has_vote else 4 / self.epsilon
        return (totals + scale * draw.laplace(len(totals))).argmax(axis=0)

    def report(self, mean: Array, records: int, interval: Interval, draw: Draws) -> Array:
        """Return what a user tells the server. At the local item level it is the mean of records with noise on each."""
        if self.setting == "central":
            return mean
        each_record = (self.setting, self.level) == ("local", "item")
        noise = laplace_sum(draw, records) if each_record else draw.laplace(1)[0]
        return mean.clip(*interval) + (interval[1] - interval[0]) * self.reach(records) / self.epsilon * noise

    def release(self, reports: Array, arrived: Array, draw: Draws, interval: Interval | None = None) -> Array:
        """Return the estimate from reports by (user, run), of which some have `arrived`. Two stages spend ε/2 each."""
        if self.setting != "central":
            return reports.mean(axis=0, where=arrived)
        if interval is None and self.bins:
            users = (arrived & (np.arange(self.bins)[:, None, None] == self.bin_of(reports))).sum(axis=1)
            interval = self.around(self.winner(users, draw))
        low, high = interval or WHOLE
        scale = (2 if self.bins else 1) * (high - low) * self.reach(self.least_records) / arrived.sum(axis=0)
        return reports.clip(low, high).mean(axis=0, where=arrived) + scale / self.epsilon * draw.laplace(1)[0]


def laplace_sum(draw: Draws, n: int) -> Array:
    """Return the sum of n draws of Lap(1), as √(2G) Z with G ~ Gamma(n), by Marsaglia and Tsang's rejection."""
    d, (z, *tries), chances = n - 1 / 3, draw.normal(1 + _TRIES), draw.uniform(_TRIES)
    gamma: Any = d
    for x, chance in zip(tries, chances, strict=True):
        v = (1 + x / np.sqrt(9 * d)).clip(1e-30) ** 3
        gamma = np.where(np.log(chance) < x * x / 2 + d * (1 - v + np.log(v)), d * v, gamma)
    return np.sqrt(2 * gamma) * z
