"""Agents that learn from the user's own records: what they read, their twin, and how they are scored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from netsim.core.kernel import Array, compiled
from netsim.model import data, logistic, sensors
from netsim.model.base import Model
from netsim.model.own import Own
from netsim.model.scaling import Scaling

_BY_AGENT = ("test_error_by_agent", "accuracy_by_agent", "gain", "alone_error", "least_squares_error", "rows_skipped")


@dataclass(eq=False, kw_only=True)
class OnRecords(Model):
    """`truth` holds each agent's fit to its own training rows. In the twin there is none, and tasks are drawn."""

    secret_names: ClassVar = {"task": "synthetic task", "sum": "sum of the synthetic task"}
    assumes = "The synthetic task's prior is fitted to the secrets, so a real agent may keep far less."
    exposes = (
        "The rows are exposed: each step points along its row, so a tap reads the rows from messages without fresh "
        "noise, and no promise covers them."
    )

    features: list[str]
    target: str  # its name, or what a label of 1 stands for
    scaling: Scaling
    levels: Array  # what each agent adds to uᵀw; 0 unless its features lie far from the others'
    gains: Array | None  # (agents, dimension, dimension): what multiplies each agent's gradient, if any needs that
    held_out: list[Array]  # each agent's rows [u | d]
    skipped: Array
    pooling: float

    @property
    def distinct_runs(self) -> int:
        return self.scenario.runs if self.truth is None else min(self.scenario.runs, self.data.starts)

    @cached_property
    def ticks(self) -> Array:
        """How many periods of each agent's clock a run lasts."""
        periods = self.network.numbers(self.scenario.clock.period, "clock.period")
        return np.floor(self.scenario.duration / periods * (1 + 1e-12))

    def coefficients(self, estimates: Array) -> Array:
        """Return the estimates in the columns' own units, by (agent, feature, run)."""
        w = estimates.reshape(self.network.size, self.sizes[0], -1).copy()
        w[:, 0] += self.levels[:, None]
        return self.scaling.coefficients(w)

    def details(self, estimate: Array) -> dict[str, Any]:
        return {"rows_skipped": self.skipped, "pooling": self.pooling, "leakage_measured_on": "synthetic twin"}

    def axes(self, score: str) -> dict[str, list[str]]:
        if score == "coefficients":
            return {"agent": self.network.ids, "feature": ["(constant)", *self.features]}
        return {"agent": self.network.ids} if score in _BY_AGENT else {}

    def _gain(self, own: Own) -> Array | None:
        if self.gains is None or not own.fact((self.gains != np.eye(self.sizes[0])).any(axis=(1, 2))):
            return None
        return own.value(self.gains)


class Regressions(OnRecords):
    """A row is [u | residual | 0], so agents read the real target. In the twin it is [u | 0 | noise]."""

    def sensor(self, own: Own) -> sensors.Sensor:
        measure, gain = super().sensor(own), self._gain(own)
        return lambda task, chance: measure(task, chance)._replace(gain=gain)

    def twin(self) -> Self:
        if self.truth is None:
            return self
        rows = self.data.numbers.reshape(-1, self.sizes[0] + 2).copy()
        rows[:, -2], rows[:, -1] = 0, self.data.sources["noise"].repeat(self.data.sources["rows"])
        return replace(self, truth=None, data=self.data._replace(numbers=rows.ravel(), starts=1))

    @cached_property
    def _tests(self) -> Array:
        """R by agent, such that ‖R[w; −1]‖ is the root-mean-square error on its held-out rows."""
        tests = np.zeros((self.network.size, self.sizes[0] + 1, self.sizes[0] + 1))
        for own, held, level in zip(tests, self.held_out, self.levels, strict=True):
            own[: len(held)] = np.linalg.qr(held - level * np.eye(len(own))[-1], mode="r") / len(held) ** 0.5
        return tests

    def errors(self, estimates: Array) -> Array:
        """Return the root-mean-square errors on the held-out rows, by (agent, run), in the target's units."""
        w = estimates.reshape(self.network.size, self.sizes[0], -1)
        return self.scaling.target_scale * np.linalg.norm(self._tests[..., :-1] @ w - self._tests[..., -1:], axis=1)

    @cached_property
    def alone(self) -> Array:
        """The errors after LMS on each agent's own rows at every tick of its clock, by (agent, start)."""
        size, runs, found = int(self.sizes[0]), np.arange(min(self.data.starts, self.scenario.runs)), []
        for k, (source, fit) in enumerate(
            zip(self.data.sources, self.tasks(np.arange(1)).reshape(-1, size), strict=True)
        ):
            u, residuals = (np.ascontiguousarray(self.data.rows(k, size)[:, part]) for part in (slice(size), size))
            steps = source["step"] * (u if self.gains is None else u @ self.gains[k])
            firsts = data.row_read(0, runs, self.data.starts, len(u))
            found.append(_lms(u, u @ fit + residuals, steps, firsts, int(self.ticks[k])).T)
        return self.errors(np.array(found))

    def scores(self, estimates: Array, tasks: Array, runs: Array) -> dict[str, Array]:
        if self.truth is None:
            return {}
        errors = self.errors(estimates)
        gains = 1 - errors / self.alone[:, runs % self.data.starts]
        return {
            "test_error": np.sqrt((errors[self.honest] ** 2).mean(axis=0)),
            "test_error_by_agent": errors,
            "gain": gains.round(9) + 0.0,  # so that rounding is not taken for a gain or a loss
            "coefficients": self.coefficients(estimates),
        }

    def details(self, estimate: Array) -> dict[str, Any]:
        own = {
            "alone_error": self.alone.mean(axis=1),
            "least_squares_error": self.errors(self.tasks(np.arange(1)))[:, 0],
        }
        return {"unit": self.target} | own | super().details(estimate)


@compiled
def _lms(u: Array, d: Array, steps: Array, firsts: Array, ticks: int) -> Array:
    """Return w by (run, coordinate) after w ← w + step × (d − uᵀw), row after row from each run's first."""
    w, rows = np.zeros((len(firsts), u.shape[1])), firsts.copy()
    for _ in range(ticks):
        for run, row in enumerate(rows):
            miss = d[row]
            for i in range(u.shape[1]):
                miss -= u[row, i] * w[run, i]
            for i in range(u.shape[1]):
                w[run, i] += steps[row, i] * miss
            rows[run] = row + 1 if row + 1 < len(u) else 0
    return w


class Classifiers(OnRecords):
    """A row is [u | label | 0]. The twin draws its own labels."""

    linear = False

    def sensor(self, own: Own) -> sensors.Sensor:
        size, gain, level = own.fact(self.sizes), self._gain(own), own.value(self.levels)
        read = sensors.next_record(self.data, size, own)

        def measure(task: Array, chance: sensors.Chance) -> logistic.Labelled:
            row = read(chance) * np.ones_like(task[0])
            if self.truth is None:
                return logistic.labelled(row[:size], task, chance, level)._replace(gain=gain)
            return logistic.Labelled(row[:size], row[size], gain, level)

        return measure

    def twin(self) -> Self:
        return self if self.truth is None else replace(self, truth=None, data=self.data._replace(starts=1))

    def scores(self, estimates: Array, tasks: Array, runs: Array) -> dict[str, Array]:
        if self.truth is None:
            return {}
        each = zip(self.held_out, np.split(estimates, self.network.size), self.levels, strict=True)
        hits = np.array([((held[:, :-1] @ w + level > 0) == held[:, -1:]).sum(axis=0) for held, w, level in each])
        counts = np.array([len(held) for held in self.held_out])
        return {
            "accuracy": hits[self.honest].sum(axis=0) / counts[self.honest].sum(),
            "accuracy_by_agent": hits / counts[:, None],
            "coefficients": self.coefficients(estimates),
        }

    def details(self, estimate: Array) -> dict[str, Any]:
        return {"predicts": self.target} | super().details(estimate)
