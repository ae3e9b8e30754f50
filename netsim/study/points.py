"""The points of a sweep, and one dataset for all of them."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from netsim.agents.protocols import Protocol
from netsim.bus.timing import Timing, build_timing
from netsim.core.errors import InputError, within
from netsim.engine.plan import prepare
from netsim.model.base import Model
from netsim.model.kinds import build_model
from netsim.model.network import Network
from netsim.scenario import limits
from netsim.scenario.explain import show
from netsim.scenario.files import change, dumps
from netsim.scenario.schema import Scenario
from netsim.study.outcome import Outcome
from netsim.study.stack import stack

FORMAT_VERSION = 1
_LIBRARIES = ("netsim", "numpy", "scipy", "numba", "networkx", "simpy", "xarray")


@dataclass(eq=False)
class Point:
    """One combination of a sweep's values, or the scenario itself, checked and ready."""

    changes: dict[str, Any]
    model: Model
    timing: Timing
    protocols: list[Protocol]


def _title(changes: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {show(value)}" for key, value in changes.items())


@contextmanager
def blame(scenario: Scenario, changes: dict[str, Any]) -> Iterator[None]:
    """Name the file, and the point of the sweep, in any InputError."""
    with within(scenario.file), within(f"at {_title(changes)}" if changes else None):
        yield


def points(scenario: Scenario) -> Iterator[Point]:
    """Yield every point. They have one seed, so their draws are paired."""
    with within(scenario.file):
        limits.refuse_above(limits.SWEEP_POINTS, math.prod(map(len, scenario.sweep.values())), "points of the sweep")
        for key, values in scenario.sweep.items():
            if len(set(map(_label, values))) < len(values):
                raise InputError(f'sweep."{key}" has a value twice; keep one.')
    for combination in product(*scenario.sweep.values()):
        changes = dict(zip(scenario.sweep, combination, strict=True))
        changed = change(scenario, changes | {"sweep": None}) if changes else scenario
        with blame(scenario, changes):
            model = build_model(changed)
            timing = build_timing(model)
            point = Point(changes, model, timing, [prepare(model, timing, entry) for entry in changed.experiment])
        yield point


def _label(value: Any) -> float | str:
    return value if isinstance(value, int | float | str) and not isinstance(value, bool) else json.dumps(value)


def gather(scenario: Scenario, results: list[tuple[Point, list[Outcome]]], **facts: Any) -> xr.Dataset:
    """Return the result of a study: its figures, its network, and the recipe that made it."""
    parts, warnings = [], []
    for point, outcomes in results:
        network, names = point.model.network, [protocol.experiment.name for protocol in point.protocols]
        part = stack(dict(zip(names, (outcome.figures for outcome in outcomes), strict=True)), "experiment")
        parts.append(
            part.assign_coords(agent=network.ids).assign({f"network_{k}": v for k, v in network.summary().items()})
        )
        notes = _merged({name: outcome.notes for name, outcome in zip(names, outcomes, strict=True)})
        warnings.append(network.notes + point.model.notes + notes)
    for key, values in reversed(scenario.sweep.items()):
        labels = [_label(value) for value in values]
        labels = labels if len({isinstance(label, str) for label in labels}) == 1 else list(map(str, labels))
        groups = (parts[first : first + len(values)] for first in range(0, len(parts), len(values)))
        parts = [stack(dict(zip(labels, group, strict=True)), key) for group in groups]
    networks = [point.model.network for point, _ in results]
    same = all(n.ids == networks[0].ids and np.array_equal(n.pairs, networks[0].pairs) for n in networks[1:])
    return (
        parts[0]
        .assign(_drawing(networks[0]) if same else {})
        .assign_attrs(
            format_version=FORMAT_VERSION,
            title=scenario.file.stem if scenario.file else "scenario",
            scenario=dumps(scenario),
            seed=str(scenario.seed),
            runs=scenario.sweep.get("runs", scenario.runs),
            sweep=json.dumps(scenario.sweep),
            versions=json.dumps({name: _version(name) for name in _LIBRARIES}),
            warnings=json.dumps(
                _merged({_title(point.changes): own for (point, _), own in zip(results, warnings, strict=True)})
            ),
            **facts,
        )
    )


def _merged(notes: dict[str, list[str]]) -> list[str]:
    """Return each note once, with whom it concerns in front unless it concerns all."""
    owners: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in dict.fromkeys(own):
            owners.setdefault(note, []).append(name)
    general = {note for note, names in owners.items() if len(names) == len(notes) and not note.startswith("diverged")}
    return [note if note in general else f"{'; '.join(names)}: {note}" for note, names in owners.items()]


def _drawing(network: Network) -> dict[str, Any]:
    found: dict[str, Any] = {"link_ends": (("edge", "end"), network.pairs)}
    if network.positions:
        found["position"] = (
            ("agent", "axis"),
            [network.positions.get(k, (np.nan, np.nan)) for k in range(network.size)],
        )
    if network.names:
        found["agent_name"] = ("agent", [network.names.get(k, "") for k in range(network.size)])
    return found


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:  # netsim itself, run from its source folder
        return "unknown"
