"""The points of a sweep, and one dataset for all of them."""

import json
import math
from collections.abc import Iterable, Iterator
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
from netsim.study.stack import arrange, stack

FORMAT_VERSION = 1
_LIBRARIES = ("netsim", "numpy", "scipy", "numba", "networkx", "simpy", "xarray")


@dataclass(eq=False)
class Point:
    """One combination of a sweep's values, or the scenario itself, checked and ready."""

    changes: dict[str, Any]
    model: Model
    timing: Timing
    protocols: list[Protocol]


def title(changes: dict[str, Any]) -> str:
    """Return the name of a point."""
    return ", ".join(f"{key} = {show(value)}" for key, value in changes.items())


@contextmanager
def blame(scenario: Scenario, changes: dict[str, Any]) -> Iterator[None]:
    """Name the file, and the point of the sweep, in any InputError."""
    try:
        yield
    except InputError as error:
        with within(scenario.file), within(f"at {title(changes)}" if changes else None):
            raise InputError(str(error).removeprefix(f"{scenario.file}: ")) from None


def combinations(scenario: Scenario) -> Iterator[tuple[dict[str, Any], Scenario]]:
    """Yield what each point sets, and its scenario. They have one seed, so their draws are paired."""
    with within(scenario.file):
        limits.refuse_above(limits.SWEEP_POINTS, math.prod(map(len, scenario.sweep.values())), "points of the sweep")
        for key, values in scenario.sweep.items():
            _check_key(key, values, list(scenario.sweep))
    for combination in product(*scenario.sweep.values()):
        changes = dict(zip(scenario.sweep, combination, strict=True))
        with blame(scenario, changes):
            changed = change(scenario, changes | {"sweep": None}) if changes else scenario
        yield changes, changed


def points(scenario: Scenario) -> Iterator[Point]:
    """Yield every point, each built when it is asked for."""
    for changes, changed in combinations(scenario):
        with blame(scenario, changes):
            model = build_model(changed)
            timing = build_timing(model)
            point = Point(changes, model, timing, [prepare(model, timing, entry) for entry in changed.experiment])
        yield point


def _check_key(key: str, values: list[Any], keys: list[str]) -> None:
    if key in ("experiment", "eavesdropper"):
        raise InputError(f'sweep."{key}" is a dimension of the result already; sweep its keys, as in "{key}.*.KEY".')
    if key.partition(".")[0] == "sweep":
        raise InputError(f'sweep."{key}" would change the sweep itself; remove it.')
    if len(set(labels := _labels(values))) < len(labels):
        raise InputError(f'sweep."{key}" has a value twice; keep one.')
    for outer in keys[keys.index(key) + 1 :]:
        if key.startswith(f"{outer}."):
            raise InputError(f'sweep."{key}" would be overwritten by sweep."{outer}"; list "{outer}" first.')


def _labels(values: list[Any]) -> list[Any]:
    """Return a key's coordinate: its values if all are numbers, or else text, with JSON for lists and tables."""
    if all(isinstance(value, float) or (type(value) is int and abs(value) < 2**53) for value in values):
        return values
    return [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str) for value in values]


def gather(scenario: Scenario, results: Iterable[tuple[Point, list[Outcome]]], **facts: Any) -> xr.Dataset:
    """Return the result of a study: its figures, its network, and the recipe that made it. No point is kept."""
    parts: list[xr.Dataset] = []
    warnings, common = [], None
    for point, outcomes in results:
        network = point.model.network
        named = {protocol.experiment.name: own for protocol, own in zip(point.protocols, outcomes, strict=True)}
        part = stack({name: outcome.figures for name, outcome in named.items()}, "experiment")
        part.update({"agent": network.ids} | {f"network_{key}": size for key, size in network.summary().items()})
        common = network if not parts or (common and _same(network, common)) else None
        parts.append(part)
        notes = merged([(name, outcome.notes) for name, outcome in named.items()])
        warnings.append((title(point.changes), network.notes + point.model.notes + notes))
    axes = {key: _labels(values) for key, values in scenario.sweep.items()}
    return (
        (arrange(parts, axes) if axes else parts[0])
        .assign(_drawing(common) if common else {})
        .assign_attrs(
            format_version=FORMAT_VERSION,
            title=scenario.file.stem if scenario.file else "scenario",
            scenario=dumps(scenario),
            seed=str(scenario.seed),
            runs=scenario.sweep.get("runs", scenario.runs),
            sweep=json.dumps(scenario.sweep, default=str),
            versions=json.dumps({name: _version(name) for name in _LIBRARIES}),
            warnings=json.dumps(merged(warnings)),
            **facts,
        )
    )


def _same(one: Network, other: Network) -> bool:
    return one.ids == other.ids and np.array_equal(one.pairs, other.pairs)


def merged(notes: list[tuple[str, list[str]]]) -> list[str]:
    """Return each note once, with whom it concerns in front unless it concerns all."""
    owners: dict[str, list[str]] = {}
    for name, own in notes:
        for note in dict.fromkeys(own):
            owners.setdefault(note, []).append(name)
    general = {note for note, names in owners.items() if len(names) == len(notes) and not note.startswith("diverged")}
    return [note if note in general else f"{_some(names)}: {note}" for note, names in owners.items()]


def _some(names: list[str]) -> str:
    return "; ".join(names[:6]) + (f"; and {len(names) - 6:,} more" if len(names) > 6 else "")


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
