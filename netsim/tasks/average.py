"""Averaging: each agent holds a value θ_k, and all want the mean (Braca et al.)."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse

from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.model import constraints, data, prior
from netsim.model.base import Model
from netsim.model.network import network_of
from netsim.scenario.fields import (
    Number,
    PerAgent,
    Positive,
    Share,
)
from netsim.scenario.schema import Scenario
from netsim.scenario.tasks import Kind, task


class Averaging(Model):
    """The tasks are the values: independent, and standard normal unless the user gives them."""

    neighbours_figure = "privacy_index"
    holds_task = True
    secret_names: ClassVar = {"task": "value", "sum": "value"}
    conserves_average = plain_average = True

    @property
    def assumes(self) -> str:  # type: ignore[override]
        drawn = "The shares are for Gaussian values. Knowing more of yours, say that each is 0 or 1, uncovers more."
        return "" if self.truth is None else drawn

    @property
    def multiples_of_msd(self) -> dict[str, float]:
        """The MSD over the prior variance of the mean (Braca et al., eq. 2)."""
        return {"learning_error": self.network.size / self.prior.traces[0]}

    def own_value_error(self) -> float:
        if self.truth is not None:
            return float(self.truth.var())
        return float(self.prior.traces[0]) * (1 - 1 / self.network.size)

    def first_state(self, tasks: Array, masks: Array | None) -> Array:
        return tasks if masks is None else tasks + masks

    def goals(self, tasks: Array) -> Array:
        return np.zeros_like(tasks) + tasks.mean(axis=0)


@task("average")
class Average(Kind):
    """Each agent holds one value, and all want the mean of the values."""

    alone: ClassVar = None
    secrets: ClassVar = ("values",)

    protocol: ClassVar = "consensus"
    offers: ClassVar = ("gradient", "value")

    values: PerAgent[Number] | None = None
    """Your own values. Default: each run draws independent normals from the prior."""
    prior_mean: Number | None = None
    """The mean that everyone expects of a value. Default: 0, or that of your own values."""
    prior_variance: Positive | None = None
    """The variance that everyone expects of a value. Default: 1, or that of your own values."""
    step_size: PerAgent[Positive] = 0.1
    """μ, for protocols that follow the gradient w − value."""
    target_error: Annotated[Share, Field(gt=0)] | None = None
    """The learning error at which `predict` names the best strategy. Default: each experiment's own."""

    def build(self, scenario: Scenario) -> Averaging:
        """The prior of given values has their mean and variance."""
        network = network_of(scenario)
        agents = np.arange(network.size)
        values = None if self.values is None else network.numbers(self.values, "task.values").astype(float)
        mean, spread = (0.0, 1.0) if values is None else (values.mean(), values.std())
        if network.size < 2:
            raise InputError("the network has one agent, so there is nothing to average; give it two or more.")
        if values is not None and not np.ptp(values):
            raise InputError(
                "task.values are all the same, so there is nothing to average; give a value for each agent."
            )
        shrinking = [experiment.name for experiment in scenario.experiment if experiment.prior]
        if values is not None and self.prior_mean is None and shrinking:
            raise InputError(
                f"experiment.{shrinking[0]}.prior is true, but the mean of task.values is what the agents are to "
                "find out; give task.prior_mean, the mean that they expect beforehand."
            )
        mean = mean if self.prior_mean is None else self.prior_mean
        spread = spread if self.prior_variance is None else self.prior_variance**0.5
        belief = prior.from_factor(np.full(network.size, mean), spread * sparse.eye_array(network.size), agents)
        unrelated = constraints.unrelated(np.arange(network.size + 1), 1)
        nothing = data.assemble(data.NONE, network.numbers(self.step_size, "task.step_size"), np.zeros(network.size))
        return Averaging(scenario, network, unrelated, belief, nothing, values)
