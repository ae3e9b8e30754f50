"""Agents as SimPy processes. Subclass one, override `adapt`, `share` or `project`, and name it with `@protocol`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
from simpy.events import ProcessGenerator

from netsim.agents import averaging, rules
from netsim.agents.noise import POWER
from netsim.agents.patches import Neighbourhood
from netsim.bus.port import Port
from netsim.core import draws
from netsim.core.errors import InputError
from netsim.core.kernel import Array, Pinned, compiled_step
from netsim.model.data import readings

PROTOCOLS: dict[str, type["Agent"]] = {}
AgentClass = TypeVar("AgentClass", bound=type["Agent"])


@dataclass(frozen=True)
class Kit:
    """What one agent is dealt at the start."""

    id: str
    neighbours: dict[str, int]  # the dimension of each, by id
    neighbourhood: Callable[[], Neighbourhood]
    options: dict[str, Any]
    report: Callable[[Array], Array]  # from the state to the estimate, by taking off the mask
    mechanism: Any = None  # of a private mean


class Agent:
    """One agent, in all the runs that go side by side. Its arrays have shape (dimension, runs)."""

    family: ClassVar[str]  # the built-in protocol whose rules it starts from

    def __init__(self, kit: Kit, port: Port, everyone: rules.Agents, pinned: Pinned) -> None:
        self.id, self.options, self.port = kit.id, kit.options, port
        self._kit, self._k, self._everyone, self._pinned = kit, port.k, everyone, pinned
        self.w = everyone.w[rules.own(everyone, port.k)]
        self.psi = everyone.psi[rules.own(everyone, port.k)]
        self.step_size = float(everyone.data.sources["step"][port.k])
        self._steps, self._draws = everyone.members["steps"], (0, 0)
        self._message = np.zeros((rules.message_rows(everyone, port.k) + 1, len(everyone.runs)))
        self._values = self._message[:-1]

    def run(self) -> ProcessGenerator:
        port = self.port
        while True:
            yield port.tick()
            if port.crashed:
                continue
            self.psi[:] = psi = self._checked(self.adapt(), self.w, "adapt")
            self._broadcast(self.share(psi))
            self._steps[self._k] += 1
            yield port.wait()
            if not port.crashed:
                self.w[:] = self._checked(self.project(self.psi), self.w, "project")
                port.updated()

    def adapt(self) -> Array:
        """Return ψ: the state after learning from this tick's data."""
        psi = np.empty(self.w.shape)
        _adapt(self._pinned, self._k, psi)
        return psi

    def share(self, psi: Array) -> Any:
        """Return what to tell the neighbours: ψ with privacy noise. A subclass may also return which runs send."""
        _share(self._pinned, self.port.exchange.pinned, self._k, self._checked(psi, self.w, "share"), self._message)
        return self._values.copy()

    def project(self, psi: Array) -> Array:
        """Return the new state, from ψ and the neighbours' newest messages."""
        exchange, w = self.port.exchange, np.empty(self.w.shape)
        _project(self._pinned, exchange.pinned, self._k, exchange.now, self._checked(psi, w, "project"), w)
        return w

    def measure(self, reading: int = 0) -> tuple[Array, Array]:
        """Return this tick's regressor u and measurement d. An agent with several meters has several readings."""
        if not 0 <= reading < readings(self._everyone.data, self._k):
            raise InputError(f"measure() got the reading {reading}, which agent {self.id} does not have.")
        _observe(self._pinned, self._k, reading)
        u = self._everyone.scratch[: len(self.w)].copy()
        return u, self._everyone.scratch[len(u)] + (u * self.w).sum(axis=0)

    def normal(self, shape: int | tuple[int, ...]) -> Array:
        """Return standard normals whose last axis is the runs. Each run gets the same ones in any batch."""
        *rows, lanes = np.atleast_1d(shape)
        if lanes != self.w.shape[1]:
            raise InputError(f"normal() got the shape {shape}; its last axis must be the runs, as in psi.shape.")
        step = int(self._steps[self._k])
        self._draws = step, self._draws[1] + 1 if self._draws[0] == step else 1
        occasion, everyone = (step << 20) + self._draws[1], self._everyone
        return draws.normals(everyone.seed, draws.PLUGIN, math.prod(rows), everyone.runs, self._k, occasion).reshape(
            shape
        )

    @property
    def estimate(self) -> Array:
        """What the agent believes."""
        return self._kit.report(self.w)

    @property
    def inbox(self) -> dict[str, Array]:
        """The newest message of each neighbour that is present, by id."""
        messages = zip(self._kit.neighbours.items(), map(self.port.newest, self.port.incoming), strict=True)
        return {name: message[:size] for (name, size), message in messages if message is not None}

    @property
    def constraints(self) -> Neighbourhood:
        """𝒟_k and b_k, and the agents that the columns of 𝒟_k belong to."""
        return self._kit.neighbourhood()

    @property
    def noise_power(self) -> Array:
        """σ² of the newest message, in each run."""
        noise = self._everyone.noise
        if noise.adaptive:
            return noise.estimators[self._k, POWER].copy()
        return np.full(self.w.shape[1], self._message[-1, 0])

    def _broadcast(self, shared: Any) -> None:
        values, sends = shared if isinstance(shared, tuple) else (shared, None)
        self._values[:] = self._checked(values, self._values, "share")
        if sends is not None:
            sends = self._checked(sends, self._message[-1], "the choice of runs in share").astype(bool)
        self.port.broadcast(self._message, sends, self._everyone.noise.adaptive)

    def _checked(self, given: Any, like: Array, step: str) -> Array:
        array = np.ascontiguousarray(given, float)
        if array.shape != like.shape or given is None:
            found = "None" if given is None else f"an array of shape {array.shape}"
            raise InputError(f"{type(self).__name__}: {step} has {found}; expected an array of shape {like.shape}.")
        return array


def protocol(name: str) -> Callable[[AgentClass], AgentClass]:
    """Let scenarios use a subclass of a built-in agent as `protocol = name`."""

    def register(agent: AgentClass) -> AgentClass:
        if not (isinstance(agent, type) and issubclass(agent, Agent) and hasattr(agent, "family")):
            raise InputError(f'protocol "{name}" needs a subclass of a built-in agent, such as netsim.ATPAgent.')
        if name in PROTOCOLS and PROTOCOLS[name].family == name:
            raise InputError(f'protocol "{name}" is built in; give yours another name.')
        PROTOCOLS[name] = agent
        return agent

    return register


@protocol("atp")
class ATPAgent(Agent):
    """Adapt, then project on all its constraints at once, with weights (Wang et al., eq. 9 to 12)."""

    family = "atp"


@protocol("mda")
class MDAAgent(Agent):
    """Adapt, project on each constraint separately, and average."""

    family = "mda"


@protocol("diffusion")
class DiffusionAgent(Agent):
    """Adapt, then combine with Metropolis weights. An absent neighbour's weight goes to the agent itself."""

    family = "diffusion"


@protocol("nocoop")
class LoneAgent(Agent):
    """Plain LMS (eq. 24). It sends nothing."""

    family = "nocoop"

    def _broadcast(self, shared: Any) -> None:
        pass


@protocol("consensus")
class ConsensusAgent(Agent):
    """Replace the value by a weighted mean of the neighbours' (Braca et al., eq. 1)."""

    family = "consensus"


@protocol("push_sum")
class PushSumAgent(Agent):
    """Pass on shares of a value and of a weight, and estimate their ratio."""

    family = "push_sum"


@protocol("gossip")
class GossipAgent(Agent):
    """Pick a neighbour at random, swap values, and meet halfway."""

    family = "gossip"

    def run(self) -> ProcessGenerator:
        self.port.receive = self.receive
        while True:
            yield self.port.tick()
            if not self.port.crashed:
                self._steps[self._k] += 1
                link = _choose_partner(
                    self.port.exchange.pinned, self._k, self._everyone.take_turns, self.port.exchange.now
                )
                if link != averaging.NOBODY:
                    self._send(link, is_reply=False)

    def receive(self, back: int, message: Array, is_reply: bool) -> None:
        if not is_reply:
            self._send(back, is_reply=True)
        _meet_halfway(self._pinned, self._k, message)
        self.port.updated()

    def _send(self, link: int, is_reply: bool) -> None:
        if isinstance(shared := self.share(self.w.copy()), tuple):
            raise InputError(f"{type(self).__name__}: in gossip every run sends, so share must return just the values.")
        self._values[:] = self._checked(shared, self.w, "share")
        self.port.send(link, self._message, is_reply)


@compiled_step
def _adapt(agents: Pinned, k: int, psi: Array) -> None:
    rules.adapt(agents.value, k, psi)


@compiled_step
def _observe(agents: Pinned, k: int, reading: int) -> None:
    rules.observe(agents.value, k, reading)


@compiled_step
def _share(agents: Pinned, bus: Pinned, k: int, psi: Array, message: Array) -> None:
    rules.share(agents.value, bus.value, k, psi, message)


@compiled_step
def _project(agents: Pinned, bus: Pinned, k: int, now: int, psi: Array, out: Array) -> None:
    rules.project(agents.value, bus.value, k, now, psi, out)


@compiled_step
def _choose_partner(bus: Pinned, k: int, take_turns: bool, now: int) -> int:
    return averaging.choose_partner(bus.value, k, take_turns, now)


@compiled_step
def _meet_halfway(agents: Pinned, k: int, message: Array) -> None:
    rules.meet_halfway(agents.value, k, message)
