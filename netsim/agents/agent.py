"""The agent. A protocol is a subclass in plain NumPy, which SimPy runs as it is and the compiled engine traces."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from netsim.agents.links import Constraints, Links
from netsim.agents.local import Local
from netsim.agents.noise import Mechanism, Noise, named_mechanism
from netsim.core import draws
from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.core.registry import Registry
from netsim.model.sensors import Reading

if TYPE_CHECKING:
    from netsim.agents.experiment import Protocol
    from netsim.bus.timing import Timing
    from netsim.model.base import Model
    from netsim.scenario.experiments import Experiment


class Agent:
    """One agent, in all the runs that go side by side. An array is (rows, runs), or (links, rows, runs).

    At each tick it adapts and shares, and `clock.wait` later it projects. Its state is whatever it keeps on `self`. It
    holds its own data, constraints and noise, and has no path to the truth, to the bus or to another agent.
    """

    needs: ClassVar[str] = "gradient"  # what the task must offer
    keys: ClassVar[tuple[str, ...]] = ("privacy", "weights", "relaxation", "matrix", "obfuscation")  # that it heeds
    offers: ClassVar[tuple[str, ...]] = ()  # to mechanisms, which say what `suits` them
    talks: ClassVar[bool] = True  # whether what `share` returns is sent
    pairwise: ClassVar[bool] = False  # whether it is sent to one neighbour, drawn at random, and not to all
    two_way: ClassVar[bool] = False  # whether it needs every link to carry messages both ways
    can_round: ClassVar[bool] = True  # whether its messages can be rounded to a range
    sends_once: ClassVar[bool] = False  # whether taps should expect one message in a run, and not one a tick
    deadlines: ClassVar[tuple[float, ...]] = ()  # shares of the duration at which `deadline` is called
    recovers: ClassVar[bool] = False  # whether the agents' mean may leave the average and come back: that is no drift
    pools: ClassVar[bool] = True  # whether `task.pooling` scales its `relaxation`

    noise: Noise

    def __init_subclass__(cls) -> None:
        for name in _TAKEN & vars(cls).keys():
            _check_name(cls, name, vars(cls)[name])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _TAKEN:
            _check_name(type(self), name, value)
        object.__setattr__(self, name, value)

    def __init__(self, local: Local, w: Array, step_size: float, relaxation: float, options: dict[str, Any]) -> None:
        self.w, self.psi = w, w.copy()
        self.step_size, self.relaxation, self.options = step_size, relaxation, options
        self._local, self._recorded = local, dict[str, tuple[Array, float]]()

    def start(self) -> Any:
        """Set up state, once, before time 0. A message that this returns reaches `started` whatever the links do."""

    def started(self, received: Any) -> None:
        """Read what the neighbours' `start` returned, in the form of `links.received`."""

    def adapt(self) -> Array:
        """Return ψ = w − μ∇: the state after learning from this tick's data (Wang et al., eq. 9)."""
        return self.w - self.step_size * self.gradient(self.w)

    def share(self, psi: Array) -> Any:
        """Return the message: by default ψ′ = ψ + n, with the experiment's privacy noise (eq. 10).

        It is an array for all neighbours, an array by link, or a dict of either; perhaps in a pair with which runs
        send; or None to send nothing.
        """
        return self.noise.sanitise(psi)

    def project(self, psi: Array) -> Array:
        """Return the new state, from the own clean ψ and the neighbours' newest messages."""
        return psi

    def receive(self, message: Any, is_reply: bool) -> Any:
        """Override this to act on each message as it arrives, in place of projecting. Return a reply, or None.

        A `pairwise` agent's reply goes to the sender, and any other's to all neighbours.
        """

    def deadline(self, number: int) -> Any:
        """Act at one of the `deadlines`, counted from 0. Return a message for all neighbours, or None."""

    @property
    def estimate(self) -> Array:
        """What the agent believes, by which it is scored: its state, less any mask."""
        return self.noise.estimate(self.w)

    def gradient(self, at: Array) -> Array:
        """Return the gradient of its loss at a point, on this tick's data. A mask ω shifts the task to w° + ω."""
        data, unmasked = self._local.data, at if self.noise.mask is None else at - self.noise.mask
        if type(self).measure is Agent.measure:
            return self.noise.gradient(data.gradient(unmasked))
        total = np.zeros_like(at)
        for n, own in enumerate(data.readings):
            u, d = self.measure(n) if n else self.measure()
            total = total + own._replace(u=u, d=d).gradient(at if isinstance(own, Reading) else unmasked)
        return self.noise.gradient(total)

    def pull(self, own: Array, received: Array) -> Array:
        """Return `relaxation` × Σ_ℓ a_ℓk (received_ℓ − own), for the estimates that the neighbours have sent."""
        if shifts := self.noise.shifts():
            own, received = own - shifts[0], received - shifts[1]
        return self.relaxation * (self.links.weights * (received - own)).sum(axis=0)

    def measure(self, reading: int = 0) -> tuple[Array, Array]:
        """Return this tick's regressor u and measurement d. An agent with several meters has several readings."""
        if not 0 <= reading < len(readings := self._local.data.readings):
            raise InputError(f"measure() got the reading {reading}, which agent {self.id} does not have.")
        own = readings[reading]
        if self.noise.mask is None or not isinstance(own, Reading):  # only a linear measurement can carry a mask
            return own.u.copy(), own.d.copy()
        return own.u.copy(), own.d + (own.u * self.noise.mask).sum(axis=0)

    def normal(self, shape: Any) -> Array:
        """Return standard normals whose last axis is the runs. Each run gets the same ones in any batch."""
        return self._draw(draws.NORMAL, shape)

    def uniform(self, shape: Any) -> Array:
        """Return numbers between 0 and 1, as `normal` does."""
        return self._draw(draws.UNIFORM, shape)

    def laplace(self, shape: Any) -> Array:
        """Return draws of Laplace's law of scale 1, as `normal` does."""
        return self._draw(draws.LAPLACE, shape)

    def record(self, name: str, values: Any) -> None:
        """Make a result variable over time: the mean over agents and runs of the newest values, and over their rows."""
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise InputError(f"record() got the name {name!r}; use letters, digits and _.")
        values = values * np.ones_like(self.w[0])
        self._recorded[name] = values.mean(axis=tuple(range(values.ndim - 1))), 1.0

    @property
    def id(self) -> str:
        return self._local.id

    @property
    def ticks(self) -> int:
        """How many ticks it has done before this one."""
        return self._local.ticks

    @property
    def degree(self) -> int:
        """How many links it has."""
        return self._local.degree

    @property
    def out_degree(self) -> int:
        """On how many of them it can send. Only in a directed network is that fewer."""
        return self._local.out_degree

    @property
    def prior_mean(self) -> Array:
        """What everyone expects its task to be, of shape (dimension, 1)."""
        return self._local.prior_mean

    @property
    def links(self) -> Links:
        """What it holds and knows by link."""
        return Links(self._local)

    @property
    def constraints(self) -> Constraints:
        """𝒟_k and b_k, and the projection on them."""
        return Constraints(self._local, self.noise)

    @property
    def inbox(self) -> Mapping[str, Any]:
        """The newest message of each neighbour that is present, by id. It cannot be written to."""
        return MappingProxyType(self._local.inbox())

    @property
    def noise_power(self) -> Array:
        """σ² of the newest message, in each run."""
        return self.noise.power * np.ones_like(self.w[0])

    @classmethod
    def mechanism_for(cls, model: "Model", experiment: "Experiment") -> Mechanism:
        """Return how an experiment of such agents keeps its secrets."""
        return named_mechanism(model, experiment)

    @classmethod
    def check(cls, model: "Model", experiment: "Experiment") -> None:
        """Raise InputError if such agents cannot run this experiment."""

    @classmethod
    def doubts(cls, model: "Model") -> list[str]:
        """Return warnings about using such agents on this model."""
        return []

    @classmethod
    def helpers(cls, model: "Model") -> dict[int, type["Agent"]]:
        """Return the agents, by number, that play another part than this class, such as a server."""
        return {}

    @classmethod
    def final_errors(cls, protocol: "Protocol", timing: "Timing") -> Array | None:
        """Return each agent's mean squared error at the end, if `predict` is to use a formula. May raise NoTheory."""

    def _draw(self, law: int, shape: Any) -> Array:
        *rows, runs = np.atleast_1d(shape).tolist()
        if runs != self.w.shape[-1]:
            raise InputError(f"a draw got the shape {shape}; its last axis must be the runs, as in psi.shape.")
        return self._local.own_draws(law, draws.AGENT, math.prod(rows)).reshape(*rows, runs).copy()


_TAKEN = frozenset("noise gradient pull record uniform laplace ticks degree out_degree links prior_mean".split())  # noqa: SIM905


def _check_name(agent: type, name: str, value: Any) -> None:
    if not (callable(value) or isinstance(value, property | Noise)):
        raise InputError(f"{agent.__name__} sets self.{name}, which netsim provides; give your own another name.")


PROTOCOLS = Registry("protocol", "netsim.protocols", Agent)
protocol = PROTOCOLS.register
