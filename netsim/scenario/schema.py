"""A whole scenario: its top-level keys, and the checks that span its tables."""

import glob
import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import networkx as nx
from pydantic import BeforeValidator, Discriminator, Field, PrivateAttr, StrictInt, ValidationError, model_validator

from netsim.core.errors import InputError
from netsim.scenario import limits
from netsim.scenario.environment import Clock, Constraint, Energy, Event, Link, Network
from netsim.scenario.experiments import Eavesdropper, Experiment
from netsim.scenario.explain import explain
from netsim.scenario.fields import LIST, TABLE, WHOLE, Name, NonNegative, Positive, Section
from netsim.scenario.goal import Goal
from netsim.scenario.tasks import AnyTask

_LISTS = ("constraint", "experiment", "eavesdropper", "event")
_TABLES = ("network", "task", "clock", "link", "energy", "goal", *_LISTS)
Swept = Annotated[
    Annotated[list[Any], Field(min_length=1), LIST] | Annotated[dict[Name, Any], Field(min_length=1), TABLE],
    Discriminator(lambda values: "<table>" if isinstance(values, dict) else "<list>"),
]


def _accept_graph(network: Any) -> Any:
    return {"graph": network} if isinstance(network, nx.Graph) else network


def _plain_sweep(sweep: Any) -> Any:
    """Turn NumPy's arrays and numbers into Python's, so that the values can be written down, and name graphs."""
    if not isinstance(sweep, dict):
        return sweep
    for key, values in sweep.items():
        if isinstance(values, dict) and (inner := _unquoted(key, values)):
            raise InputError(f'has the table {key}; put each whole key in quotes, as in "{key}.{inner}"')
        listed = list(values.values()) if isinstance(values, dict) else values
        if isinstance(listed, list | tuple) and any(value is None for value in listed):
            raise InputError(f"has None for {key}, which a scenario file cannot hold; give the value that is meant")
    return {key: _name_graphs(_plain(values)) for key, values in sweep.items()}


def _unquoted(key: str, values: dict[str, Any]) -> str | None:
    """Return the next part of a key such as link.loss that TOML has made a table of, unless this names values."""
    for name, value in values.items():
        nested = isinstance(value, dict) and name in Network.model_fields | Link.model_fields
        if key in _TABLES and (nested or key in _LISTS or not isinstance(value, dict | nx.Graph)):
            return name
    return None


def _name_graphs(values: Any) -> Any:
    """Return a list that holds graphs as a table by name: a graph has no other text that tells it from its like."""
    if not isinstance(values, list):
        return values
    graphs = [value.get("graph") if isinstance(value, dict) else value for value in values]
    if not any(isinstance(graph, nx.Graph) for graph in graphs):
        return values
    names = [str(getattr(graph, "name", "")) or f"network {place}" for place, graph in enumerate(graphs, 1)]
    names = [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
    return dict(zip(names, values, strict=True))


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
    """Length of a run, in the clock's units. Tables, flows, records and private means have defaults of their own."""
    record_every: Positive | None = None
    """Time between recorded points. Default: about 200 points."""
    schedules: Annotated[StrictInt, Field(ge=1, le=limits.RUNS), WHOLE] | None = None
    """Under random timing, let the runs share this many schedules, which is much faster. Default: one each."""
    attacks: Literal["auto", "linear", "none"] = "auto"
    """Which [attacks](eavesdroppers.md) are sampled: the strongest that apply, only the linear one, or none."""
    steady_from: NonNegative | None = None
    """Also report averages over the recorded times from here on."""
    delta: Annotated[Positive, Field(ge=1e-100, lt=0.5)] = 1e-5
    """δ of differential privacy, for every ε that is given or reported. Private means have δ = 0."""
    network: Annotated[Network, BeforeValidator(_accept_graph)] = Field(default_factory=lambda: Network(graph=None))
    task: AnyTask = Field(default_factory=dict, validate_default=True)
    constraint: list[Constraint] = []
    clock: Clock = Field(default_factory=Clock)
    link: Link = Field(default_factory=Link)
    energy: Energy | None = None
    experiment: Annotated[list[Experiment], Field(min_length=1)] = Field(default_factory=lambda: [Experiment()])
    eavesdropper: list[Eavesdropper] = []
    event: list[Event] = []
    sweep: Annotated[dict[str, Swept], BeforeValidator(_plain_sweep)] = {}
    """Keys, each with a list of values, or a table of them by name. Every combination is run."""
    goal: Goal | None = None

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
            experiment.protocol = experiment.protocol or self.task.protocol
            experiment.name = experiment.name or experiment.protocol
        for key in "experiment", "eavesdropper":
            names = [entry.name for entry in getattr(self, key)]
            if repeated := next((name for name in names if names.count(name) > 1), None):
                raise InputError(f'{key}.name is "{repeated}" twice; give each {key} its own name')
        if self.link.broadcast and self.link.bitrate and self.network.dynamics:
            raise InputError("link.broadcast with a bitrate needs links that stay; remove it, or network.dynamics")
        if not self.duration_is_open:  # an open one is checked when the task has set it
            self._check_duration()
        return self

    def _check_duration(self) -> None:
        shortest = min(self.clock.periods)
        limits.refuse_above(
            limits.TICKS, self.duration / shortest, "ticks of an agent", "Lower duration, or raise clock.period"
        )
        limits.refuse_above(
            limits.RECORDS, self.duration / (self.record_every or math.inf), "recorded times", "Raise record_every"
        )
        if shortest + self.wait > self.duration:
            raise InputError(
                f"duration is {self.duration:g}, which ends before any agent has learnt anything; expected at least "
                f"clock.period + clock.wait, {shortest + self.wait:g}"
            )
        if self.steady_from is not None and self.steady_from > self.duration:
            raise InputError(f"steady_from is {self.steady_from:g}; expected at most the duration, {self.duration:g}")

    @property
    def duration_is_open(self) -> bool:
        """Whether the duration is left to the task, whose model then holds a scenario with the right one."""
        return self.task.sets_duration and "duration" not in self.model_fields_set

    @property
    def wait(self) -> float:
        """The time from a tick to its projection. Where sending takes time, rounds leave nearly a period for it.

        That does not depend on the length of a message, so all experiments have the same timing.
        """
        clock = self.clock
        if clock.wait is not None:
            return clock.wait
        together = clock.kind == "periodic" and not clock.jitter and len(set(clock.periods)) == 1
        return 0.99 * clock.periods[0] if together and self.link.has_bitrate else 0.0

    @property
    def prices(self) -> Energy | None:
        """The joules per bit, if energy is counted."""
        return self.energy or (Energy() if self.link.has_bitrate else None)

    @property
    def file(self) -> Path | None:
        """The file that this scenario was read from."""
        return self._file

    def named_files(self) -> dict[str, str | list[str]]:
        """Return the names or patterns of the data files, by their keys."""
        keys = ("network", "file"), ("network", "coordinates"), ("task", "file"), ("task", "files")
        return {f"{table}.{key}": name for table, key in keys if (name := getattr(getattr(self, table), key, None))}

    def path(self, name: str) -> Path:
        """Return where a file that the scenario names lies."""
        return (self._file.parent if self._file else Path()) / name

    def matches(self, pattern: str) -> list[str]:
        """Return the files that a name, or else a pattern with `*`, stands for."""
        if self.path(pattern).is_file():
            return [pattern]
        find = partial(glob.glob, root_dir=self.path(""))  # Path.glob refuses an absolute pattern
        names = find(pattern.replace("[", "[[]")) or find(pattern)  # brackets are first taken as part of a name
        # While a workbook is open, Excel keeps a file ~$NAME beside it.
        return sorted(name for name in names if self.path(name).is_file() and not Path(name).name.startswith("~$"))
