"""The tables of a scenario file, with every key, default and range."""

import glob
import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import networkx as nx
from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    StrictInt,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from netsim.core.errors import InputError
from netsim.scenario import limits
from netsim.scenario.explain import explain
from netsim.scenario.fields import (
    BY_SHAPE,
    LIST,
    ONE,
    TABLE,
    WHOLE,
    Id,
    Matrix,
    Name,
    NonNegative,
    NumberOrMatrix,
    NumberOrVector,
    Pair,
    PerAgent,
    Positive,
    Section,
    Share,
)
from netsim.scenario.tasks import Regression, Task

BelowOne = Annotated[Share, Field(lt=1)]
Ids = Annotated[list[Id], Field(min_length=1)]


def _one_of(section: Section, *keys: str, optional: bool = False) -> None:
    given = [key for key in keys if getattr(section, key) is not None]
    if len(given) > 1:
        raise InputError(f"has both {given[0]} and {given[1]}; keep one")
    if not given and not optional:
        raise InputError(f"needs one of {', '.join(keys)}")


def _together(section: Section, first: str, second: str, hint: str = "") -> None:
    for given, missing in (first, second), (second, first):
        if getattr(section, given) is not None and getattr(section, missing) is None:
            raise InputError(f"has {given} but no {missing}; give both{hint}")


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
    """A GraphML, GML, node-link JSON, edge list or EPANET file."""
    edges: list[Pair] | None = None
    """Links, as pairs of ids."""
    agents: list[Id] = []
    """Agents beside those in `edges`, who have no link."""
    coordinates: str | None = None
    """A table of id, x, y. Agents within `radius` of each other are linked."""
    radius: Positive | None = None
    """Radio range, in the units of the coordinates."""
    generator: str | None = None
    """One of networkx's graph generators, seeded from the scenario. Its nodes are numbered from 0."""
    arguments: dict[str, Any] = {}
    """Arguments of the generator."""
    graph: SkipJsonSchema[Any] = Field(None, exclude=True, repr=False)  # a networkx graph, from Python
    dynamics: Dynamics | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "file", "edges", "coordinates", "generator", "graph", optional=True)
        _together(self, "coordinates", "radius")
        if self.graph is not None and not isinstance(self.graph, nx.Graph):
            raise InputError("has a graph that is not a networkx graph; in a file, use edges, file or generator")
        if self.arguments and self.generator is None:
            raise InputError("has arguments but no generator; give both")
        if self.agents and self.edges is None:
            raise InputError("has agents but no edges; give both")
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
    wait: NonNegative = 0.0
    """Time from an agent's tick to its projection. Ticks inside the wait are skipped."""
    timeout: NonNegative | None = None
    """A neighbour that has been silent for longer is absent. Default: 10 of the slowest periods, and at least one
    more than the wait."""

    @property
    def shortest(self) -> float:
        """The shortest period."""
        periods = list(self.period.values()) if isinstance(self.period, dict) else self.period
        return min(periods, default=1.0) if isinstance(periods, list) else periods

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.jitter and self.kind == "poisson":
            raise InputError(f'has jitter = {self.jitter:g}, but only a "periodic" clock can jitter; remove it')
        if self.jitter > self.shortest / 2:
            raise InputError(f"has jitter = {self.jitter:g}; expected at most half the period, {self.shortest / 2:g}")
        return self


class RandomDelay(Section):
    """A delay that is drawn for each message."""

    exponential: NonNegative | None = None
    """The mean of an exponential delay."""
    uniform: Annotated[list[NonNegative], Field(min_length=2, max_length=2)] | None = None
    """The least and the greatest delay."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "exponential", "uniform")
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


class SingleLink(Quality):
    """Values for one link, in both directions. Keys that are left out keep the value of [link]."""

    between: Pair
    """The two agents."""

    @model_serializer(mode="wrap")
    def _only_what_was_given(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in self.model_fields_set}


class Link(Quality):
    """What links do to messages."""

    single: list[SingleLink] = []


class Experiment(Section):
    """One way to run the network. All experiments see the same tasks, data and timing."""

    name: Name = ""
    """Default: the protocol's name."""
    protocol: Name = ""
    """`atp` (the default), `nocoop`, `mda` or `diffusion`; for averages `consensus` (the default), `gossip` or
    `push_sum`; for private means `local` (the default), `federated` or `central`; or a plugin's name."""
    privacy: BelowOne | None = None
    """ρ: the share of each task's prior variance that is promised to remain. Leave out for no noise."""
    noise: Literal["optimal", "transient", "limit", "adaptive", "mask"] | None = None
    """How `privacy` is kept."""
    weights: Literal["exponential", "uniform", "inverse_variance"] = "exponential"
    """How ATP trusts a neighbour less for its noise. For flows the default is `uniform`."""
    relaxation: Annotated[Share, Field(gt=0)] = 1.0
    """Share of the projection's correction that is applied."""
    forgetting: Annotated[BelowOne, Field(gt=0)] = 0.95
    """α of `adaptive` noise."""
    obfuscation: Literal["perturbing", "preserving"] | None = None
    """For averages: noise that is added to the values once, independently or so that it sums to zero."""
    variance: NonNegative | None = None
    """σ² of the obfuscation."""
    prior: bool = False
    """With `perturbing`: agents know the prior, and shrink their estimate by 1/(1 + σ²)."""
    matrix: Matrix | None = None
    """For `consensus`: your own doubly stochastic weights, in agent order. Default: Metropolis weights."""
    epsilon: Annotated[Positive, Field(ge=1e-6)] | None = None
    """For private means: ε of differential privacy. Leave out for no noise."""
    level: Literal["item", "user"] | None = None
    """What ε hides: one record, or all of one user's. Default: `user`, and `item` for `federated`."""
    estimator: Literal["simple", "two_stage"] | None = None
    """At the level `user`. Default: `two_stage` where there are enough users and records for it to be better."""
    dummy: BelowOne = 0.0
    """With network dynamics: chance that a layer is made to look up for one period."""
    withhold: BelowOne = 0.0
    """With network dynamics: chance that a layer is kept silent for one period."""
    options: dict[str, Any] = {}
    """For a plugin."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _together(self, "privacy", "noise", ' (noise is "limit", "mask", "adaptive", "transient" or "optimal")')
        _together(self, "obfuscation", "variance")
        if self.prior and self.obfuscation != "perturbing":
            raise InputError('has prior = true, which needs obfuscation = "perturbing"')
        if self.dummy + self.withhold >= 1:
            raise InputError(f"has dummy + withhold = {self.dummy + self.withhold:g}; keep the sum below 1")
        return self


class Eavesdropper(Section):
    """Someone who taps links, has insiders, or both, and estimates other agents' secrets."""

    name: Name = "eve"
    """Its name in the results."""
    links: Annotated[Annotated[Literal["all"], ONE] | Annotated[list[Pair], LIST], BY_SHAPE] = []
    """Links that it taps, or `"all"`."""
    agents: Annotated[Annotated[Literal["each"], ONE] | Annotated[list[Id], LIST], BY_SHAPE] = []
    """Its insiders, or `"each"` to try every agent alone and rank them."""
    targets: Ids | None = None
    """Whose secrets it wants. Default: every agent that is not an insider."""
    memory: bool = True
    """Whether it uses all that it has heard, or only the newest messages."""
    start: NonNegative = 0.0
    """When it starts to listen."""
    stop: NonNegative | None = None
    """When it stops. It keeps what it has heard."""
    secret: Annotated[Annotated[Literal["task", "sum"], ONE] | Annotated[Matrix, LIST], BY_SHAPE] | None = None
    """What it wants of a task: `"task"` (the default), `"sum"` (the default for flows), or a matrix to apply."""
    infer: Literal["secrets", "communities"] = "secrets"
    """With `communities` it sees only who talks to whom, when, and on which layer."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.infer == "secrets" and not self.links and not self.agents:
            raise InputError('hears nothing; give it links (or "all"), or agents (or "each")')
        if self.stop is not None and self.stop < self.start:
            raise InputError(f"has stop = {self.stop:g} before start = {self.start:g}; swap them")
        return self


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
        _one_of(self, "crash", "recover", "cut", "restore", "scale_prior")
        return self


def _accept_graph(network: Any) -> Any:
    return {"graph": network} if isinstance(network, nx.Graph) else network


def _plain_sweep(sweep: Any) -> Any:
    """Turn NumPy's arrays and numbers into Python's, so that the values can be written down."""
    if not isinstance(sweep, dict):
        return sweep
    for key, values in sweep.items():
        if isinstance(values, dict) and values:
            raise InputError(f'has the table {key}; put each whole key in quotes, as in "{key}.{next(iter(values))}"')
        if isinstance(values, list | tuple) and any(value is None for value in values):
            raise InputError(f"has None for {key}, which a scenario file cannot hold; give the value that is meant")
    return {key: _plain(values) for key, values in sweep.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(entry) for entry in value]
    return value.tolist() if hasattr(value, "tolist") else value


class Scenario(Section):
    """Everything that defines a study. In Python, pass tables as dicts, and a networkx graph as `network`."""

    seed: Annotated[StrictInt, Field(ge=0), WHOLE] = 0
    """The same seed gives the same runs."""
    runs: Annotated[StrictInt, Field(ge=1, le=limits.RUNS), WHOLE] = 1000
    """How many independent runs are averaged."""
    duration: Positive = 500.0
    """Length of a run, in the clock's units. Tables, flows and records have defaults of their own."""
    record_every: Positive | None = None
    """Time between recorded points. Default: about 200 points."""
    schedules: Annotated[StrictInt, Field(ge=1, le=limits.RUNS), WHOLE] | None = None
    """Under random timing, let the runs share this many schedules, which is much faster. Default: one each."""
    steady_from: NonNegative | None = None
    """Also report averages over the recorded times from here on."""
    network: Annotated[Network, BeforeValidator(_accept_graph)] = Field(default_factory=lambda: Network(graph=None))
    task: Task = Field(default_factory=Regression)
    constraint: list[Constraint] = []
    clock: Clock = Field(default_factory=Clock)
    link: Link = Field(default_factory=Link)
    experiment: Annotated[list[Experiment], Field(min_length=1)] = Field(default_factory=lambda: [Experiment()])
    eavesdropper: list[Eavesdropper] = []
    event: list[Event] = []
    sweep: Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], BeforeValidator(_plain_sweep)] = {}
    """Keys, each with a list of values. Every combination is run."""

    _file: Path | None = PrivateAttr(None)

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise InputError(explain(error, Scenario, keys)) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.experiment = [experiment.model_copy() for experiment in self.experiment]
        for experiment in self.experiment:
            experiment.protocol = experiment.protocol or self.task.protocols[0]
            experiment.name = experiment.name or experiment.protocol
            if "weights" not in experiment.model_fields_set and experiment.weights != self.task.weights:
                experiment.weights = self.task.weights
        for key in "experiment", "eavesdropper":
            names = [entry.name for entry in getattr(self, key)]
            if repeated := next((name for name in names if names.count(name) > 1), None):
                raise InputError(f'{key}.name is "{repeated}" twice; give each {key} its own name')
        shortest = self.clock.shortest
        limits.refuse_above(
            limits.TICKS, self.duration / shortest, "ticks of an agent", "Lower duration, or raise clock.period"
        )
        limits.refuse_above(
            limits.RECORDS, self.duration / (self.record_every or math.inf), "recorded times", "Raise record_every"
        )
        if shortest + self.clock.wait > self.duration:
            raise InputError(
                f"duration is {self.duration:g}, which ends before any agent has learnt anything; expected at least "
                f"clock.period + clock.wait, {shortest + self.clock.wait:g}"
            )
        if self.steady_from is not None and self.steady_from > self.duration and not self.duration_is_open:
            raise InputError(f"steady_from is {self.steady_from:g}; expected at most the duration, {self.duration:g}")
        return self

    @property
    def duration_is_open(self) -> bool:
        """Whether the duration is left to the task, whose model then holds a scenario with the right one."""
        return self.task.sets_duration and "duration" not in self.model_fields_set

    @property
    def file(self) -> Path | None:
        """The file that this scenario was read from."""
        return self._file

    def path(self, name: str) -> Path:
        """Return where a file that the scenario names lies."""
        return (self._file.parent if self._file else Path()) / name

    def matches(self, pattern: str) -> list[str]:
        """Return the files that a name, or else a pattern with `*`, stands for."""
        if self.path(pattern).is_file():
            return [pattern]
        names = glob.glob(pattern, root_dir=self.path(""))  # noqa: PTH207 (Path.glob refuses an absolute pattern)
        return sorted(name for name in names if self.path(name).is_file())
