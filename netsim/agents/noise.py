"""How secrets are kept: a Mechanism for the whole network, and the Noise that it gives each agent."""

import copy
import math
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from netsim.bus.timing import Timing
from netsim.core import draws
from netsim.core.errors import InputError, suggest
from netsim.core.kernel import Array
from netsim.core.registry import Registry
from netsim.model.base import Model
from netsim.model.own import Own
from netsim.scenario.experiments import Experiment

if TYPE_CHECKING:
    from netsim.agents.agent import Agent


class Noise:
    """One agent's part of a mechanism, in NumPy that is traced with the agent's. This one adds nothing."""

    power: Any = 0.0  # σ² of the newest message, which travels with it
    mask: Array | None = None  # ω: the agent learns w° + ω in place of w°
    inner: "Noise | None" = None  # its part of the mechanism's `inner` one

    def __init__(self, agent: "Agent") -> None:
        self.agent = agent

    def start(self) -> dict[str, Array] | None:
        """Set up state before the agent does. Fields that this returns reach the neighbours' `started`."""

    def started(self, received: Any) -> None:
        """Read those fields, by link."""

    def sanitise(self, psi: Array) -> Array:
        """Return what may be told of ψ: an array for all neighbours, or one by link."""
        return psi.copy()

    def gradient(self, gradient: Array) -> Array:
        """Return what the agent may use of the gradient on this tick's data."""
        return gradient if self.inner is None else self.inner.gradient(gradient)

    def shifts(self) -> tuple[Any, Any] | None:
        """Return what to take off the own ψ, and off each link's message, before the agent projects or combines them.

        The first is added back afterwards.
        """

    def first_duals(self) -> tuple[Any, Any] | None:
        """Return noise for the first dual variables by link, in the units of a gradient: its own, and the others'."""

    def heeded(self, value: Any) -> Any:
        """Return the value of `shifts` or `first_duals`, and note for a trace that the agent has asked for it."""
        getattr(self.agent._local, "reads", set[str]()).add("noise")
        return value

    def estimate(self, w: Array) -> Array:
        """Return what an agent in this state believes."""
        return w if self.mask is None else w - self.mask

    def normal(self, rows: int) -> Array:
        """Return standard normals of shape (rows, runs) that no other draw of the agent's disturbs."""
        return self.agent._local.own_draws(draws.NORMAL, draws.PRIVACY, rows)

    @property
    def prior_scale(self) -> float:
        """The factor by which `scale_prior` has multiplied the prior's covariance so far. It is public."""
        return self.agent._local.prior_scale

    def perturbed(self, psi: Array) -> Array:
        """Return ψ′ = ψ + n, with n ~ N(0, σ²I) (Wang et al., eq. 10)."""
        return psi + np.sqrt(self.power) * self.normal(len(psi))


class Mechanism:
    """What is drawn and dealt for one experiment, and what that proves. This one does nothing, and proves nothing."""

    key: ClassVar[str] = "noise"  # the experiment's key that names it
    needs: ClassVar[str] = "data"  # what the task must offer
    suits: ClassVar[str] = ""  # what a built-in protocol must offer, if anything
    in_messages: ClassVar[bool] = False  # whether messages carry noise of a `power`
    by_run: ClassVar[bool] = False  # whether σ² depends on each run's data
    designed: ClassVar[bool] = False  # whether theory must fill in `powers`, through `design`
    recovers: ClassVar[bool] = False  # whether it moves the agents' mean only for a time, which is no drift
    takes_epsilon: ClassVar[bool] = False  # whether the experiment may give `epsilon` in place of `privacy`
    epsilon = math.inf  # of the differential privacy that it gives, where what it `proves` holds
    neighbours = ""  # a sentence on the inputs that this ε, at the scenario's δ, keeps from being told apart
    proves = ""  # against what theory bounds the leak: "one_message", "release" or "everything"
    bound = ""  # a sentence on whom that bound covers
    mask_variance = 0.0  # s, where a mask is drawn from N(0, s𝒲)
    drifts: ClassVar[bool] = False  # whether the dealer moves that mask as the tasks drift; if not, drift ends a proof
    how_to_heed = ""  # what an agent must call, if its Noise works only once it is `heeded`
    inner: "Mechanism | None" = None  # one that acts on the gradients first

    def __init__(self, model: Model, experiment: Experiment) -> None:
        self.model, self.experiment, self.privacy = model, experiment, experiment.privacy or 0.0
        self.powers = np.zeros((1, model.network.size))  # σ² by (tick, agent); the last row holds from then on
        self.notes: list[str] = []

    @property
    def label(self) -> str:
        """Its name in a result."""
        return "" if type(self) is Mechanism else getattr(self.experiment, self.key)

    @property
    def spread(self) -> float:
        """About the most variance that it adds to a message."""
        return float(self.powers.max() + self.mask_variance * self.model.prior.traces.max())

    def spreads(self, variances: Array) -> Array:
        """Return about the most that it adds to one number of each agent's, given their greatest prior variances."""
        added = self.mask_variance * variances + self.powers.max(axis=0)
        return added if added.any() else added + self.spread

    def on(self, twin: Model) -> Self:
        """Return the same mechanism for a twin of its model."""
        other = copy.copy(self)
        other.model = twin
        return other

    def masks(self, runs: Array) -> Array | None:
        """Return what a dealer gives the agents, of shape (coordinates, runs); None if nothing."""

    def mask_root(self, root: Array) -> Array:
        """Return F such that `masks` are N(0, FFᵀ), given such a root of the prior's 𝒲. Theory needs it beside them."""
        raise NotImplementedError

    def equip(self, agent: "Agent", own: Own) -> Noise:
        """Return an agent's own part. What the dealer gave it becomes that part's `mask`."""
        return Noise(agent)

    def powers_at(self, tick: int, scale: float) -> Array:
        """Return each agent's σ² at a tick, once the prior's covariance has been multiplied by `scale`."""
        return self.powers[min(tick, len(self.powers) - 1)]

    def design(self, U: Array, X: Array, room: Array) -> Array:
        """Return each agent's σ², from U = Cov(w°, ψ), X = Cov(ψ) (eq. 55 and 56) and Tr(W) − δ, by agent."""
        raise NotImplementedError

    def check_scale(self, lowest: float) -> None:
        """Raise if the promise cannot be kept once the prior's covariance has been multiplied by `lowest`."""

    def doubts(self, timing: Timing) -> list[str]:
        """Return warnings about using it under this timing."""
        return []

    def figures(self) -> dict[str, float]:
        """Return the figures with which it audits its ε."""
        return {}


class _TabledNoise(Noise):
    def __init__(self, agent: "Agent", powers: Array) -> None:
        super().__init__(agent)
        self.powers = powers

    def sanitise(self, psi: Array) -> Array:
        self.power = self.powers[np.minimum(self.agent.ticks, len(self.powers) - 1)]
        return self.perturbed(psi)


class FreshNoise(Mechanism):
    """Adds new Gaussian noise to every message, of the power that `powers` has for the agent and its tick."""

    in_messages = True

    def equip(self, agent: "Agent", own: Own) -> Noise:
        return _TabledNoise(agent, own.value(self.powers.T))

    def check_scale(self, lowest: float) -> None:
        if lowest <= self.privacy:
            raise InputError(
                f"experiment.{self.experiment.name}.privacy is {self.privacy:g}, but scale_prior leaves only "
                f"{lowest:g} of the prior variance, which no noise can make up for; lower the one or raise the other."
            )


MECHANISMS = Registry("mechanism", "netsim.mechanisms", Mechanism)
mechanism = MECHANISMS.register


def named_mechanism(model: Model, experiment: Experiment) -> Mechanism:
    """Return the mechanism that an experiment names. ATP(0) adds no noise, whichever is named."""
    task, found = model.scenario.task, []
    for key in "noise", "obfuscation":
        if (name := getattr(experiment, key)) is None:
            continue
        known = {name: own for name, own in MECHANISMS.classes.items() if own.key == key}
        where = f'experiment.{experiment.name}.{key} is "{name}"'
        if name not in known:
            raise InputError(f"{where}. {suggest(name, known)}")
        if known[name].needs not in task.offers:
            raise InputError(f'{where}, which does not suit task.kind "{task.kind}"; remove it.')
        found += [known[name]] * (key != "noise" or experiment.privacy != 0)
    kind, key = found[0] if found else Mechanism, f"experiment.{experiment.name}"
    inner = next(
        (own for own in MECHANISMS.classes.values() if own.key == "epsilon" and own.needs in task.offers), None
    )
    if experiment.clip and not (inner and experiment.epsilon):
        raise InputError(f'{key} has clip, which goes with epsilon and task.kind "data"; remove it.')
    if inner and experiment.noise and experiment.privacy is None:
        raise InputError(f"{key} has noise but no privacy; give both. For records, epsilon hides the rows alone.")
    if experiment.epsilon and not inner and not (kind.takes_epsilon and experiment.privacy is None):
        fitting = (name for name, own in MECHANISMS.classes.items() if own.takes_epsilon and own.needs in task.offers)
        names = " or ".join(f'"{name}"' for name in fitting)
        cure = f"give it in place of privacy, with noise = {names}" if names else "remove it"
        raise InputError(f"{key}.epsilon is {experiment.epsilon:g}, which nothing here can keep; {cure}.")
    made = kind(model, experiment)
    if inner and experiment.epsilon:
        made.inner = inner(model, experiment)
        made.notes += made.inner.notes
    return made
