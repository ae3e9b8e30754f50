"""From an [[experiment]] to the class that its agents follow, their mechanism, and how their runs start."""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from netsim.agents import projection as weights
from netsim.agents import rounding, steps
from netsim.agents.agent import PROTOCOLS, Agent
from netsim.agents.combination import bias, combination_weights
from netsim.agents.definition import Definition, define
from netsim.agents.linearity import Linearity, linearity
from netsim.agents.noise import Mechanism
from netsim.agents.patches import SparseNeighbourhood, build_projection, neighbourhood
from netsim.agents.projection import Projection
from netsim.bus.state import Settings
from netsim.core.errors import InputError, listing, suggest
from netsim.core.kernel import Array
from netsim.core.registry import is_built_in
from netsim.model import constraints
from netsim.model.base import Model
from netsim.scenario.experiments import Experiment
from netsim.scenario.explain import show

_WEIGHTS = {
    "uniform": weights.UNIFORM,
    "exponential": weights.EXPONENTIAL,
    "inverse_variance": weights.INVERSE_VARIANCE,
}
# Keys that mean something only to the protocols that list them.
_OPTIONAL = (
    "privacy",
    "weights",
    "relaxation",
    "obfuscation",
    "matrix",
    "combination",
    "epsilon",
    "level",
    "estimator",
)
_GOES_WITH = {"combination": "matrix", "epsilon": "privacy"}  # who heeds the second heeds the first


class InitialState(NamedTuple):
    """How some runs start. Each array has shape (coordinates, runs)."""

    tasks: Array
    masks: Array | None  # what a dealer has given the agents: ω
    first: Array  # the agents' first state
    goals: Array  # where their estimates should end up


@dataclass(eq=False)
class Protocol:
    """One experiment's rules."""

    model: Model
    experiment: Experiment
    agent: type[Agent]
    mechanism: Mechanism
    _made: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def definition(self) -> Definition:
        return define(self)

    @cached_property
    def linearity(self) -> Linearity:
        """Whether, with its mechanism, it is linear with Gaussian noise, and if not, why."""
        return linearity(self)

    @property
    def notes(self) -> list[str]:
        """What the user should know about it."""
        obstacle = self.definition.obstacle if self.is_plugin else ""
        slower = [f"{self.agent.__name__} runs on SimPy, which is slower: {obstacle}"] * bool(obstacle)
        biased = bias(self.model, self.experiment) if "matrix" in self.agent.keys else []
        return [*self.mechanism.notes, *self.agent.doubts(self.model), *biased, *slower]

    @cached_property
    def _helpers(self) -> dict[int, type[Agent]]:
        return self.agent.helpers(self.model) | self.rogues

    @cached_property
    def rogues(self) -> dict[int, type[Agent]]:
        """The class of each agent, by number, that follows another protocol."""
        key, network = f"experiment.{self.experiment.name}.rogue", self.model.network
        named = self.experiment.rogue.items()
        return {network.agent(own, key): _agent_class(self.model, name, f"{key}.{own}") for own, name in named}

    @cached_property
    def honest(self) -> Array:
        """Marks the agents that are no rogues."""
        return ~np.isin(np.arange(self.model.network.size), list(self.rogues))

    @property
    def learners(self) -> int:
        """How many agents the MSD is a mean over."""
        return self.model.learners - len(self.rogues)

    @cached_property
    def scored(self) -> Model:
        """The model, whose own figures of accuracy are over the honest agents."""
        if not self.rogues:
            return self.model
        model = copy.copy(self.model)
        model.honest = self.honest
        return model

    @property
    def rounds(self) -> bool:
        """Whether messages are rounded."""
        return self.experiment.bits < 64 and self.agent.talks

    @cached_property
    def reach(self) -> Array:
        """Half of each agent's default range, to which messages are rounded."""
        return rounding.reach(self)

    @property
    def sends_power(self) -> bool:
        """Whether σ² must travel: it follows the sender's data, so nobody can work it out, and a neighbour uses it."""
        weighs = False in self.definition.projections and self.weights != "uniform"
        return self.mechanism.by_run and (weighs or self.is_plugin)

    @cached_property
    def roles(self) -> list[type[Agent]]:
        """The classes of its agents."""
        return list(dict.fromkeys([self.agent, *self._helpers.values()]))

    @cached_property
    def role_of(self) -> Array:
        """The place of each agent's class in `roles`."""
        places = np.zeros(self.model.network.size, np.int8)
        places[list(self._helpers)] = [self.roles.index(role) for role in self._helpers.values()]
        return places

    @property
    def is_plugin(self) -> bool:
        return not all(
            map(is_built_in, [*self.roles, type(self.mechanism), type(self.model), type(self.model.scenario.task)])
        )

    @property
    def unread(self) -> str:
        """A clause on what a user's agents send that attacks, sampled or exact, make too little of; or empty."""
        if self.is_plugin and self.linearity.raw:
            return "attackers hear measurements, which the attacks do not multiply by their regressors"
        if self.mechanism.by_run and not is_built_in(type(self.mechanism)):
            return "attackers hear noise powers that follow the data, which the attacks use only as weights"
        return ""

    @property
    def reacts(self) -> bool:
        """Whether agents act on each message as it arrives."""
        return steps.reacts(self.agent)

    @property
    def privacy(self) -> float:
        return self.mechanism.privacy

    @property
    def weights(self) -> str:
        """How its agents trust a neighbour less for its noise."""
        task, noisy = self.model.scenario.task, self.mechanism.in_messages and "weights" in self.agent.keys
        return self.experiment.weights or (noisy and task.noisy_weights) or task.weights

    @cached_property
    def longest(self) -> int:
        """The greatest dimension of an agent."""
        return int(self.model.sizes.max())

    @cached_property
    def masked(self) -> bool:
        """Whether a dealer gives the agents anything."""
        return self.mechanism.masks(np.arange(1)) is not None

    @cached_property
    def combination(self) -> Array:
        """The weight that each directed link's receiver gives it."""
        return combination_weights(self.model.network, self.experiment)

    def neighbourhood(self, k: int) -> SparseNeighbourhood:
        """Return agent k's constraints."""
        if k not in self._made:
            self._made[k] = neighbourhood(self.model, k)
        return self._made[k]

    def projection(self, separately: bool | None) -> Projection:
        """Return the tables with which agents project on their constraints; for None, on none."""
        if (key := ("projection", separately)) not in self._made:
            model, own = self.model, self.model.constraints
            kind = _WEIGHTS[self.weights] if separately is False else weights.FIXED
            own = constraints.unrelated(own.first_unit, own.copies) if separately is None else own
            self._made[key] = build_projection(model, own, kind, self.experiment.relaxation * model.coupling)
        return self._made[key]

    def bus_settings(self, common: Settings) -> Settings:
        """Return the settings of a bus that carries this protocol's messages."""
        form = self.definition.message
        return common._replace(
            dummy=self.experiment.dummy,
            withhold=self.experiment.withhold,
            rows=form.rows,
            by_link=form.by_link,
            partial=form.partial,
            powers_by_run=self.mechanism.by_run,
            waking=self.reacts,
            bits=self.experiment.bits,
            overhead=common.header_bits + self.experiment.bits * self.sends_power,
        )

    def twin(self) -> "Protocol":
        """Return the same rules and noise on the model's twin, on which leakage is measured."""
        if (model := self.model.twin()) is self.model:
            return self
        return Protocol(model, self.experiment, self.agent, self.mechanism.on(model))

    def initial_state(self, runs: Array) -> InitialState:
        """Draw the tasks and the masks of these runs."""
        tasks, masks = self.model.tasks(runs), self.mechanism.masks(runs)
        return InitialState(tasks, masks, self.model.first_state(tasks, masks), self.model.goals(tasks))


def build_protocol(model: Model, experiment: Experiment) -> Protocol:
    """Return an experiment's rules. The powers of a mechanism that is `designed` are left for theory to fill in."""
    key = f"experiment.{experiment.name}"
    agent = _agent_class(model, experiment.protocol, f"{key}.protocol")
    plain = Experiment(weights=experiment.weights if experiment.weights == model.scenario.task.weights else None)
    promise = experiment.privacy is not None and experiment.noise is None
    if promise and is_built_in(agent) and "privacy" in agent.keys:
        raise InputError(f'{key} has privacy but no noise; give both (noise is "limit" or "mask", for example).')
    for name in _OPTIONAL:
        heeded = _GOES_WITH.get(name) in agent.keys or name in agent.keys
        heeded |= name == "privacy" and promise and not is_built_in(agent)
        if not heeded and getattr(experiment, name) != getattr(plain, name):
            given = show(getattr(experiment, name))
            raise InputError(f'{key}.{name} is {given}, which "{experiment.protocol}" cannot use; remove it.')
    if (experiment.dummy or experiment.withhold) and not model.scenario.network.dynamics:
        raise InputError(f"{key} has dummy or withhold, which need [network.dynamics]; add that, or remove them.")
    protocol = Protocol(model, experiment, agent, agent.mechanism_for(model, experiment))
    agent.check(model, experiment)
    _check_links(protocol, key)
    _check_rogues(protocol, key)
    _check_suits(protocol)
    if experiment.matrix is not None:
        _ = protocol.combination
    return protocol


def _check_suits(protocol: Protocol) -> None:
    mechanism, experiment = protocol.mechanism, protocol.experiment
    if mechanism.suits and is_built_in(protocol.agent) and mechanism.suits not in protocol.agent.offers:
        offers = protocol.model.scenario.task.offers
        fitting = [
            name for name, own in PROTOCOLS.classes.items() if mechanism.suits in own.offers and own.needs in offers
        ]
        raise InputError(
            f'experiment.{experiment.name}.{mechanism.key} is "{getattr(experiment, mechanism.key)}", which does not '
            f'suit the protocol "{experiment.protocol}"; it suits {listing(fitting)}.'
        )
    if mechanism.how_to_heed and not is_built_in(protocol.agent):
        reads = set[str]().union(*protocol.definition.reads.values())
        needs = f'"{mechanism.label}" works only if {protocol.agent.__name__} calls {mechanism.how_to_heed}'
        if protocol.definition.code is None:
            mechanism.notes.append(f"{needs}, which cannot be checked without a trace.")
        elif "noise" not in reads and ("links" in reads or protocol.reacts):
            raise InputError(f"experiment.{experiment.name}: {needs} on what it receives; do so, or use other noise.")


def _check_links(protocol: Protocol, key: str) -> None:
    experiment, agent, offers = protocol.experiment, protocol.agent, protocol.model.scenario.task.offers
    if protocol.rounds and not agent.can_round:
        raise InputError(
            f'{key}.bits is {experiment.bits}, but no range holds what "{experiment.protocol}" sends; remove it.'
        )
    if (agent.two_way or agent.pairwise) and not protocol.model.network.carries.all():
        fitting = [
            name
            for name, own in PROTOCOLS.classes.items()
            if own.needs in offers and own.talks and not (own.two_way or own.pairwise)
        ]
        cure = f"use {listing(fitting)}, or remove" if fitting else "remove"
        raise InputError(
            f'{key}.protocol is "{experiment.protocol}", which needs two-way links; {cure} network.directed.'
        )


def _check_rogues(protocol: Protocol, key: str) -> None:
    agent = protocol.agent
    if protocol.rogues and (protocol.learners < 1 or not agent.talks):
        why = "leaves no honest agent that learns" if agent.talks else "means nothing to agents that do not listen"
        raise InputError(f"{key}.rogue {why}; remove it.")
    for (name, given), rogue in zip(protocol.experiment.rogue.items(), protocol.rogues.values(), strict=True):
        if (rogue.pairwise, steps.reacts(rogue)) != (agent.pairwise, protocol.reacts):
            raise InputError(
                f'{key}.rogue.{name} is "{given}", which does not call and answer as "{protocol.experiment.protocol}" '
                f"does; make it a subclass of {agent.__name__}."
            )


def _agent_class(model: Model, name: str, key: str) -> type[Agent]:
    task, known = model.scenario.task, PROTOCOLS.classes
    fitting = [own for own, agent in known.items() if agent.needs in task.offers]
    if name not in fitting:
        why = f'does not suit task.kind "{task.kind}"' if name in known else "is not built in, nor loaded by --plugin"
        raise InputError(f'{key} is "{name}", which {why}. {suggest(name, fitting)}')
    return known[name]
