"""A mask with no dealer: each agent draws its own ω, and neighbours work out how far that moves their constraints."""

from typing import Any

import numpy as np

from netsim.agents.agent import Agent
from netsim.agents.noise import Noise, mechanism
from netsim.core import draws
from netsim.core.kernel import Array
from netsim.mechanisms.covering import covering_variances
from netsim.mechanisms.masking import Masking
from netsim.mechanisms.padded_sums import LEAK, PaddedSum, PaddedSums
from netsim.model.base import Model
from netsim.model.own import Own
from netsim.scenario.experiments import Experiment


class OwnMaskNoise(Noise):
    """The shifted tasks y = w° + ω obey 𝒟y + b = r, where r = 𝒟ω. So with 𝒟_k c = r, y − c obeys the constraints."""

    def __init__(self, agent: Agent, deviations: Array, sums: PaddedSum | None) -> None:
        super().__init__(agent)
        self.deviations, self.sums = deviations, sums

    def start(self) -> dict[str, Array] | None:
        self.mask = self.deviations[:, None] * self.normal(len(self.deviations))
        return {"terms": self.sums.send(self.mask)} if self.sums else None

    def started(self, received: Any) -> None:
        if self.sums:
            self.c = self.sums.shifts(received["terms"])

    def shifts(self) -> tuple[Any, Any] | None:
        return self.heeded(self.c) if self.sums else None


@mechanism("own_mask")
class OwnMask(Masking):
    """ω ~ N(0, V), with V diagonal and V ⪰ s𝒲. Every message but the padded terms follows from y, and so does r."""

    bound = "The bound covers any attacker, given a Gaussian prior and keys that only the two ends of a link know."

    def __init__(self, model: Model, experiment: Experiment) -> None:
        super().__init__(model, experiment)
        prior, constraints = model.prior, model.constraints
        self.variances = self.ratio * (1 + LEAK) * covering_variances(prior).repeat(prior.copies)  # by coordinate
        # Where tasks are only similar, r would not follow from y, and would give their differences away.
        tied = len(constraints.numbers) and _obeyed(model)
        self.sums = PaddedSums(model, self.variances.reshape(-1, constraints.copies).max(axis=1)) if tied else None
        self.how_to_heed = "self.pull or self.constraints.project" if tied else ""

    @property
    def spread(self) -> float:
        return float(self.variances.max() * self.model.sizes.max())

    def spreads(self, variances: Array) -> Array:
        return np.maximum.reduceat(self.variances, self.model.starts[:-1])

    def equip(self, agent: Agent, own: Own) -> Noise:
        places = np.arange(own.fact(self.model.sizes))
        deviations = own.value(lambda agents: np.sqrt(self.variances[self.model.starts[agents, None] + places]))
        return OwnMaskNoise(agent, deviations, self.sums.equip(agent, own) if self.sums else None)

    def sample(self, runs: Array) -> Array:
        return np.sqrt(self.variances)[:, None] * draws.normals(self.model.seed, draws.MASK, len(self.variances), runs)

    def best_weights(self, difference: Array, coordinate: int) -> Array:
        return np.divide(difference, self.variances, out=np.zeros_like(difference), where=self.variances > 0)


def _obeyed(model: Model) -> bool:
    """Return whether tasks that are drawn from the prior obey the constraints."""
    matrix = model.constraints.matrix
    tasks = model.prior.deviations(model.seed, draws.TASK, np.arange(2)).reshape(matrix.shape[1], -1)
    return bool(abs(matrix @ tasks).max() <= 1e-6 * abs(matrix).max() * abs(tasks).max())
