"""The tables that all experiments share: the network, constraints, clocks, links and events."""

from typing import Annotated, Any, Literal, Self

import networkx as nx
from pydantic import Field, SerializerFunctionWrapHandler, StrictInt, model_serializer, model_validator
from pydantic.json_schema import SkipJsonSchema

from netsim.core.errors import InputError
from netsim.scenario.fields import (
    BY_SHAPE,
    ONE,
    TABLE,
    WHOLE,
    Id,
    Ids,
    NonNegative,
    NumberOrMatrix,
    NumberOrVector,
    Pair,
    PerAgent,
    Positive,
    Section,
    Share,
)

Count = Annotated[StrictInt, Field(ge=0, le=10**9), WHOLE]


class Dynamics(Section):
    """Links that come and go: a link works while any of its layers is up."""

    model: Literal["ar1_msbm"] = "ar1_msbm"
    """The AR(1) multilayer block model."""
    sizes: Annotated[list[Annotated[StrictInt, Field(ge=1), WHOLE]], Field(min_length=1)]
    """How many agents each group has, in agent order."""
    appear: list[list[list[Share]]]
    """Chance that a layer that is down comes up in one period, as layer × group × group."""
    vanish: list[list[list[Share]]]
    """Chance that a layer that is up goes down in one period, as layer × group × group."""
    period: Positive = 1.0
    """Time between changes."""


class Network(Section):
    """Who can talk to whom. Without it, the members of each listed constraint are linked."""

    file: str | None = None
    """A GraphML, GML, JSON, GEXF, Pajek or EPANET file, or an edge list as text or in a workbook."""
    edges: list[Pair] | None = None
    """Links, as pairs of ids."""
    agents: list[Id] = []
    """Agents beside those in `edges`, who have no link."""
    coordinates: str | None = None
    """A table of id, x, y. Agents within `radius` of each other are linked."""
    radius: Positive | None = None
    """Radio range, in the units of the coordinates."""
    sheet: Id | None = None
    """The sheet of `file` or `coordinates`, if that is a workbook with several tables."""
    generator: str | None = None
    """One of networkx's graph generators, seeded from the scenario. Its nodes are numbered from 0."""
    arguments: dict[str, Any] = {}
    """Arguments of the generator."""
    directed: bool = False
    """Keep the directions of a file's or a graph's edges. In a list of edges, each goes from its first id."""
    graph: SkipJsonSchema[Any] = Field(None, exclude=True, repr=False)  # a networkx graph, from Python
    dynamics: Dynamics | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._one_of("file", "edges", "coordinates", "generator", "graph", optional=True)
        self._together("coordinates", "radius")
        if self.graph is not None and not isinstance(self.graph, nx.Graph):
            raise InputError("has a graph that is not a networkx graph; in a file, use edges, file or generator")
        if self.arguments and self.generator is None:
            raise InputError("has arguments but no generator; give both")
        if self.agents and self.edges is None:
            raise InputError("has agents but no edges; give both")
        if self.directed and all(getattr(self, key) is None for key in ("file", "edges", "generator", "graph")):
            raise InputError("has directed = true, which needs edges, a file or a generator; give one, or remove it")
        return self


class Constraint(Section):
    """Σ coefficient · w + offset = 0, over agents that are all linked to each other."""

    agents: Ids
    """The members."""
    coefficients: list[NumberOrMatrix]
    """A number or a matrix for each member."""
    offset: NumberOrVector = 0.0
    """One number for all rows, or one for each."""


class Clock(Section):
    """When agents act."""

    kind: Literal["periodic", "poisson"] = "periodic"
    """`periodic` ticks at 1, 2, … periods. `poisson` leaves exponential gaps with the period as their mean."""
    period: PerAgent[Positive] = 1.0
    """Time between ticks."""
    jitter: NonNegative = 0.0
    """Each periodic tick comes early or late by up to this time, uniformly. At most half the period."""
    wait: NonNegative | None = None
    """Time from an agent's tick to its projection. Ticks inside the wait are skipped. Default: 0, or 0.99 periods if
    a link has a bitrate and all agents tick together."""
    timeout: NonNegative | None = None
    """A neighbour that has been silent for longer is absent. Default: 10 of the slowest periods, and at least one
    more than the wait."""

    @property
    def periods(self) -> list[float]:
        """The periods that are given. An empty list or table is refused later, against the network."""
        given = list(self.period.values()) if isinstance(self.period, dict) else self.period
        return (given or [1.0]) if isinstance(given, list) else [given]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.jitter and self.kind == "poisson":
            raise InputError(f'has jitter = {self.jitter:g}, but only a "periodic" clock can jitter; remove it')
        if self.jitter > (most := min(self.periods) / 2):
            raise InputError(f"has jitter = {self.jitter:g}; expected at most half the period, {most:g}")
        return self


class RandomDelay(Section):
    """A delay that is drawn for each message."""

    exponential: NonNegative | None = None
    """The mean of an exponential delay."""
    uniform: Annotated[list[NonNegative], Field(min_length=2, max_length=2)] | None = None
    """The least and the greatest delay."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._one_of("exponential", "uniform")
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise InputError(f"has uniform = {self.uniform}; put the smaller number first")
        return self


class Quality(Section):
    delay: Annotated[Annotated[NonNegative, ONE] | Annotated[RandomDelay, TABLE], BY_SHAPE] = 0.0
    """Time that a message takes: a number, `{ exponential = mean }` or `{ uniform = [least, greatest] }`."""
    loss: Share = 0.0
    """Share of messages that are lost."""
    burst: Annotated[Positive, Field(ge=1)] | None = None
    """Mean number of messages that are lost in a row. Default: losses are independent."""
    noise_variance: NonNegative = 0.0
    """Variance of the Gaussian noise that the link adds to each number."""
    bitrate: Annotated[Positive, Field(ge=1e-30)] | None = None
    """Bits per unit of time, in each direction. A message waits its turn and takes its time. Default: no limit."""
    queue: Count | None = None
    """Messages that may wait behind the one that is being sent; the oldest is dropped. Default: no limit."""


class SingleLink(Quality):
    """Values for one link, in both directions. Keys that are left out keep the value of [link]."""

    between: Pair
    """The two agents."""

    @model_serializer(mode="wrap")
    def _only_what_was_given(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in self.model_fields_set}


class Link(Quality):
    """What links do to messages."""

    header_bits: Count = 0
    """Bits that every message carries beside its numbers."""
    broadcast: bool = False
    """Whether one transmission reaches all neighbours, so that its sender pays once. Default: a copy for each link."""
    single: list[SingleLink] = []

    @property
    def has_bitrate(self) -> bool:
        return any(quality.bitrate for quality in (self, *self.single))

    @model_validator(mode="after")
    def _check(self) -> Self:
        stranded = any(one.queue is not None and not (one.bitrate or self.bitrate) for one in self.single)
        if stranded or (self.queue is not None and not self.has_bitrate):
            raise InputError("has a queue but no bitrate, so nothing would wait; give both")
        if self.broadcast and any({"bitrate", "queue"} & one.model_fields_set for one in self.single):
            raise InputError("has broadcast = true, so an agent's links share one bitrate and queue; give them once")
        return self


class Energy(Section):
    """What the radio spends. With this table, or with a bitrate, results have joules."""

    send: NonNegative = 2e-7
    """Joules for each bit that is sent. The default is 50 mW at 250 kbit/s."""
    receive: NonNegative = 2e-7
    """Joules for each bit that is delivered."""


class Event(Section):
    """Something that happens at a set time, before the ticks of that instant."""

    at: NonNegative
    """When."""
    crash: Id | None = None
    """This agent stops, and messages to it are lost."""
    recover: Id | None = None
    """This agent goes on from the state in which it crashed."""
    cut: Pair | None = None
    """This link loses every message from now on."""
    restore: Pair | None = None
    """This link works again."""
    scale_prior: Positive | None = None
    """Tasks move away from their mean, so that their covariance is multiplied by this. δ keeps its first value."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._one_of("crash", "recover", "cut", "restore", "scale_prior")
        return self
