"""Noise ω that is added once to the values of an average (Braca et al., section III)."""

from typing import ClassVar

import numpy as np

from netsim.agents.agent import Agent
from netsim.agents.noise import Mechanism, Noise, mechanism
from netsim.core import draws
from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.model.base import Model
from netsim.model.own import Own
from netsim.scenario.experiments import Experiment


class Obfuscated(Noise):
    """The agents' mean keeps their noise, so nobody takes ω off. One who knows the prior shrinks towards it (eq. 5)."""

    def __init__(self, agent: Agent, shrink: float) -> None:
        super().__init__(agent)
        self.shrink = shrink

    def estimate(self, w: Array) -> Array:
        return w if self.shrink == 1 else self.shrink * w + (1 - self.shrink) * self.agent.prior_mean


class Obfuscation(Mechanism):
    """Hides the values of an average, with noise of the experiment's `variance`."""

    key = "obfuscation"
    needs = "value"
    shrinks: ClassVar[bool] = False  # whether agents who know the `prior` gain by shrinking towards it
    strategy: ClassVar[str] = ""  # the paper's, if its closed forms hold. A subclass must say so again

    def __init__(self, model: Model, experiment: Experiment) -> None:
        super().__init__(model, experiment)
        if experiment.prior and not self.shrinks:
            raise InputError(f'experiment.{experiment.name}.prior is true, which needs obfuscation = "perturbing".')

    @property
    def spread(self) -> float:
        return self.experiment.variance or 0.0


@mechanism("perturbing")
class Perturbing(Obfuscation):
    """Each agent's ω is N(0, σ²), independently."""

    shrinks = True
    strategy = "perturbing"

    def masks(self, runs: Array) -> Array:
        return self.spread**0.5 * draws.normals(self.model.seed, draws.MASK, self.model.network.size, runs)

    def mask_root(self, root: Array) -> Array:
        return self.spread**0.5 * np.eye(len(root))

    def equip(self, agent: Agent, own: Own) -> Noise:
        variance = float(self.model.prior.traces[0])
        return Obfuscated(agent, variance / (variance + self.spread) if self.experiment.prior else 1.0)


@mechanism("preserving")
class Preserving(Perturbing):
    """The same ω less its mean, so that the average is kept."""

    shrinks = False
    strategy = "preserving"

    def masks(self, runs: Array) -> Array:
        independent = super().masks(runs)
        return independent - independent.mean(axis=0)

    def mask_root(self, root: Array) -> Array:
        return self.spread**0.5 * (np.eye(len(root)) - 1 / len(root))
