"""Noise that the network's mean does not see (Vlaski and Sayed, "Graph-Homomorphic Perturbations for Private
Decentralized Learning")."""

from typing import Any

import numpy as np

from netsim.agents.agent import Agent
from netsim.agents.noise import Noise, mechanism
from netsim.core.kernel import Array
from netsim.mechanisms.limit import Limit, LimitNoise
from netsim.model.own import Own


class HomomorphicNoise(LimitNoise):
    """An agent sends ψ + v, and takes off its own state as much of v as its neighbours add to theirs: (1 − a_kk)v."""

    def start(self) -> None:
        self.v = np.zeros_like(self.agent.w)

    def sanitise(self, psi: Array) -> Array:
        self.v = self.perturbed(np.zeros_like(psi))
        return psi + self.v

    def shifts(self) -> tuple[Any, Any]:
        return self.heeded((0.0, self.v))


@mechanism("homomorphic")
class Homomorphic(Limit):
    """v is Gaussian, with the power that keeps `privacy` for one message. It cancels if the weights are symmetric."""

    suits = "combining"
    how_to_heed = "self.pull"

    def equip(self, agent: Agent, own: Own) -> Noise:
        return HomomorphicNoise(agent, own.value(self.ratios), self.privacy)
