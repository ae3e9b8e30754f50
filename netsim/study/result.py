"""One dataset for all experiments at all points, with its provenance."""

import json
from collections.abc import Iterable
from importlib import metadata
from typing import Any

import numpy as np
import xarray as xr

from netsim.model.network import Network
from netsim.results.stack import arrange, stack
from netsim.scenario.files import dumps
from netsim.scenario.schema import Scenario
from netsim.study.outcome import Outcome
from netsim.study.points import Point, axes_of, title

FORMAT_VERSION = 1
_LIBRARIES = ("netsim", "numpy", "scipy", "numba", "networkx", "simpy", "xarray")


def gather(scenario: Scenario, results: Iterable[tuple[Point, list[Outcome]]], **facts: Any) -> xr.Dataset:
    """Return the result of a study: its figures, its network, and its provenance. No point is kept."""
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
        warnings.append((title(point.changes), point_notes(point) + notes))
    axes, runs = axes_of(scenario), scenario.sweep.get("runs", scenario.runs)
    facts |= {"goal": scenario.goal.model_dump_json()} if scenario.goal else {}
    return (
        (arrange(parts, axes) if axes else parts[0])
        .assign(_drawing(common) if common else {})
        .assign_attrs(
            format_version=FORMAT_VERSION,
            title=scenario.file.stem if scenario.file else "scenario",
            scenario=dumps(scenario),
            seed=str(scenario.seed),
            runs=list(runs.values()) if isinstance(runs, dict) else runs,
            sweep=json.dumps({key: list(values) for key, values in scenario.sweep.items()}, default=str),
            versions=json.dumps({name: _version(name) for name in _LIBRARIES}),
            warnings=json.dumps(merged(warnings)),
            **facts,
        )
    )


def point_notes(point: Point) -> list[str]:
    """Return what concerns all experiments at a point: notes on the network and task, and what comes after the end."""
    model, scenario = point.model, point.model.scenario
    times = {f"event.{number}.at": event.at for number, event in enumerate(scenario.event, 1)}
    times |= {f"eavesdropper.{one.name}.start": one.start for one in scenario.eavesdropper}
    late = [
        f"{key} is {time:g}, after the end at {scenario.duration:g}, so it never happens. Lower it, or raise duration."
        for key, time in times.items()
        if time > scenario.duration
    ]
    return model.network.notes + model.notes + late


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
