"""Noise in the first dual variables (Li, Heusdens and Christensen, "Privacy-Preserving Distributed Optimization via
Subspace Perturbation: A General Framework")."""

from typing import Any

import numpy as np

from netsim.agents.agent import Agent
from netsim.agents.noise import Noise, mechanism
from netsim.mechanisms.obfuscation import Obfuscation
from netsim.model.own import Own


class SubspaceNoise(Noise):
    """The two ends of a link draw both its first duals from their key.

    The duals' sum dies away. Their difference lies in the subspace that never converges, and leaves the answer alone.
    """

    def __init__(self, agent: Agent, variance: float) -> None:
        super().__init__(agent)
        self.deviation = (variance / 2) ** 0.5

    def start(self) -> None:
        agent, links = self.agent, self.agent.links
        common, opposed = links.shared_normal(len(agent.w)), links.sign * links.shared_normal(len(agent.w))
        self.duals = self.deviation * (common + opposed), self.deviation * (common - opposed)
        agent.w = np.zeros_like(agent.w) + agent.prior_mean  # to start from the value would give it away

    def first_duals(self) -> tuple[Any, Any]:
        return self.heeded(self.duals)


@mechanism("subspace")
class Subspace(Obfuscation):
    """Each first dual is N(0, σ²), independently."""

    suits = "duals"
    how_to_heed = "self.noise.first_duals"

    def equip(self, agent: Agent, own: Own) -> Noise:
        return SubspaceNoise(agent, self.spread)
