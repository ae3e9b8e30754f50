"""What every kind of task boils down to."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from netsim.core import draws
from netsim.core.errors import InputError
from netsim.core.kernel import Array, spans
from netsim.model.constraints import Constraints
from netsim.model.data import Data
from netsim.model.network import Network
from netsim.model.own import Own
from netsim.model.prior import Prior
from netsim.model.sensors import Sensor, sensor
from netsim.scenario.schema import Scenario


@dataclass(eq=False)
class Model:
    """A scenario's network, tasks and data as arrays. All agents' coordinates are stacked in agent order."""

    secret: ClassVar[str] = "task"  # what eavesdroppers want, unless they say otherwise
    neighbours_figure: ClassVar[str] = "privacy_error"  # the name of what a curious neighbour learns, if any
    holds_task: ClassVar[bool] = False  # whether agents know their tasks from the start, and need not learn them
    # For verdicts: what a task and its sum are called, and sentences on what they assume and what no promise covers.
    secret_names: ClassVar[dict[str, str]] = {"task": "task", "sum": "sum of the task"}
    assumes: ClassVar[str] = ""
    exposes: ClassVar[str] = ""  # with this, no verdict is better than "exposed"
    linear: ClassVar[bool] = True  # whether d = uᵀw° + v as `data` says, with a squared loss: proofs need that
    conserves_average: ClassVar[bool] = False  # whether the mean of the agents' states should stay as it starts
    plain_average: ClassVar[bool] = False  # whether all want the mean of independent values of one variance

    scenario: Scenario
    network: Network
    constraints: Constraints
    prior: Prior
    data: Data
    truth: Array | None = None  # the tasks, where the user's own numbers fix them for all runs
    notes: list[str] = field(default_factory=list)
    start: Array | None = None  # the agents' first estimates, if not zero
    power_unit: float = 1.0  # the σ² at which an exponential weight has fallen by e
    coupling: float = 1.0  # a factor on every experiment's relaxation, where tasks are only similar
    honest: Any = field(default_factory=lambda: slice(None))  # picks the agents whose accuracy counts in `scores`

    @cached_property
    def seed(self) -> draws.Word:
        return draws.root(self.scenario.seed)

    @cached_property
    def starts(self) -> Array:
        """Each agent's first coordinate, and the end of the last."""
        return self.constraints.first_unit.astype(np.int64) * self.constraints.copies

    @cached_property
    def sizes(self) -> Array:
        """Each agent's dimension."""
        return np.diff(self.starts)

    @property
    def learners(self) -> int:
        """How many agents the MSD is a mean over. The others have nothing to learn, and no error."""
        return self.network.size

    @property
    def drift(self) -> float:
        """q: at each multiple of the shortest period, before any tick, w° − mean ← √(1 − q)(w° − mean) + √q ξ.

        ξ is drawn from the prior, so the prior and the constraints hold at all times. A dealer's mask moves likewise.
        """
        return getattr(self.scenario.task, "drift", 0.0)

    @property
    def distinct_runs(self) -> int:
        """How many of the runs differ in their tasks or their data."""
        return self.scenario.runs

    @property
    def multiples_of_msd(self) -> dict[str, float]:
        """Figures that are the MSD times a factor, by name."""
        return {}

    def coordinates(self, agents: Array | list[int]) -> Array:
        """Return the coordinates of these agents, joined."""
        return spans(self.starts[agents], self.sizes[agents])

    def tasks(self, runs: Array) -> Array:
        """Return w° in these runs, with shape (coordinates, runs)."""
        if self.truth is not None:
            return np.repeat(self.truth[:, None], len(runs), axis=1)
        return self.prior.mean[:, None] + self.prior.deviations(self.seed, draws.TASK, runs)

    def first_state(self, tasks: Array, masks: Array | None) -> Array:
        """Return the agents' first w, for these tasks and a dealer's masks."""
        return np.zeros_like(tasks) + (0 if self.start is None else self.start[:, None])

    def goals(self, tasks: Array) -> Array:
        """Return what the agents' estimates should be."""
        return tasks

    def sensor(self, own: Own) -> Sensor:
        """Return the source of one agent's data."""
        return sensor(self.data, own.fact(self.sizes), own)

    def twin(self) -> Self:
        """Return the model on which leakage is measured. An attack needs tasks that vary, so these follow the prior."""
        return self if self.truth is None else replace(self, truth=None)

    def own_value_error(self) -> float:
        """Return the MSD of agents that keep their own values, for a kind of task that no protocol learns alone."""
        raise NotImplementedError

    def scores(self, estimates: Array, tasks: Array, runs: Array) -> dict[str, Array]:
        """Return this kind of task's own figures for the final estimates, with the runs on their last axis."""
        return {}

    def details(self, estimate: Array) -> dict[str, Any]:
        """Return this kind of task's results that are not means over runs, given the final estimate of the first."""
        return {}

    def axes(self, score: str) -> dict[str, list[str]]:
        """Return the names and labels of the other axes of one of those figures or results."""
        return {}


def build_model(scenario: Scenario) -> Model:
    """Return the model of a scenario, as its kind of task builds it."""
    if scenario.constraint and not scenario.task.takes_constraints:
        raise InputError(
            f'task.kind is "{scenario.task.kind}", which makes its own constraints; remove the listed ones.'
        )
    return scenario.task.build(scenario)
