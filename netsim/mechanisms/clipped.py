"""Differential privacy for records: clip each row's gradient, and add Gaussian noise to each batch of them."""

from typing import Any

import numpy as np

from netsim.agents.agent import Agent
from netsim.agents.noise import Mechanism, Noise, mechanism
from netsim.core import draws
from netsim.core.kernel import Array
from netsim.mechanisms.audit import TRIALS, gaussian_test
from netsim.mechanisms.gaussian import mu_of
from netsim.model.own import Own
from netsim.scenario.experiments import Experiment

CLIP = 1.0  # by default, on scaled columns
BATCHES = 100  # in a run, at least. A larger batch has less noise for each row
WANDER = 0.7  # how far all of a run's noise may move a coefficient, on scaled columns


def clipped(gradient: Array, clip: float) -> Array:
    """Return gradients, of shape (dimension, runs), cut down to the length `clip`."""
    return gradient * (clip / np.maximum(np.linalg.norm(gradient, axis=0), clip))


class ClippedNoise(Noise):
    """An agent adds up the clipped gradients of a batch of ticks, and uses none until the sum has its noise.

    Once its budget of ticks is spent, as can happen with a random clock, it leaves its rows alone.
    """

    def __init__(self, agent: Agent, clip: float, deviation: float, gain: float, batch: int, budget: int) -> None:
        super().__init__(agent)
        self.clip, self.deviation, self.gain, self.batch, self.budget = clip, deviation, gain, batch, budget

    def start(self) -> None:
        self.total = np.zeros_like(self.agent.w)

    def gradient(self, gradient: Array) -> Array:
        ticks, self.total = self.agent.ticks + 1, self.total + clipped(gradient, self.clip)
        if ticks % self.batch != 0 or ticks > self.budget:
            return np.zeros_like(gradient)
        total, self.total = self.total, np.zeros_like(gradient)
        return self.gain * (total + self.deviation * self.normal(len(gradient)))


@mechanism("clipped")
class Clipped(Mechanism):
    """Another row in the place of one moves the sum of each of its n batches by at most 2C, so μ² = n(2C/σ)²."""

    key = "epsilon"
    needs = "records"
    neighbours = (
        "Neighbouring records differ in one training row of one agent. The numbers of rows count as public, and so "
        "does what was fitted before the run: the scaling, and the prior that sizes any other noise or rounding."
    )

    def __init__(self, model: Any, experiment: Experiment) -> None:
        super().__init__(model, experiment)
        assert experiment.epsilon
        self.epsilon, self.clip = experiment.epsilon, experiment.clip or CLIP
        rows, steps = model.data.sources["rows"], model.data.sources["step"]
        self.uses = np.ceil(model.ticks / rows).clip(1)
        self.budgets, self.batches = self.uses * rows, (model.ticks // BATCHES).clip(1, rows)  # no row is in one twice
        self.deviations = 2 * self.clip * np.sqrt(self.uses) / mu_of(self.epsilon, model.scenario.delta)
        # At the full step the noise would drown what was learnt. The factor follows from public numbers alone.
        self.gains = np.minimum(1, WANDER / (steps * self.deviations * np.sqrt(self.budgets / self.batches)))

    @property
    def label(self) -> str:
        return "clipped"

    def equip(self, agent: Agent, own: Own) -> Noise:
        return ClippedNoise(
            agent, self.clip, *map(own.value, (self.deviations, self.gains, self.batches, self.budgets))
        )

    def figures(self) -> dict[str, float]:
        """Test, from the mean of all its uses, between two rows whose gradients are huge and opposite."""
        k, rng = self.uses.argmin(), draws.generator(self.model.scenario.seed, draws.PRIVACY)
        noises = self.deviations[k] / np.sqrt(self.uses[k]) * rng.standard_normal((2, TRIALS))
        means = clipped(np.array([[-1e6, 1e6]]) * self.clip, self.clip).T + noises
        low, high = means / (2 * self.clip) + 0.5
        return gaussian_test(low, high, self.epsilon, self.model.scenario.delta)
