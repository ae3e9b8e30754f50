"""The points of a sweep."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing, build_timing
from netsim.core.errors import InputError, within
from netsim.core.registry import is_built_in
from netsim.engine.preparing import prepare
from netsim.model.base import Model, build_model
from netsim.results.goal import check_goal
from netsim.results.variables import is_taken, may_score, variable
from netsim.scenario import limits
from netsim.scenario.explain import show
from netsim.scenario.files import change
from netsim.scenario.schema import Scenario

_SUMS = ("runs", "products", "counts")  # that a batch keeps beside its figures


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
    """Yield what each point sets, and its scenario. A named value goes by its name. All points' draws are paired."""
    with within(scenario.file):
        limits.refuse_above(limits.SWEEP_POINTS, math.prod(map(len, scenario.sweep.values())), "points of the sweep")
        for key, values in scenario.sweep.items():
            _check_key(key, list(values), list(scenario.sweep))
    for combination in product(*scenario.sweep.values()):
        changes = dict(zip(scenario.sweep, combination, strict=True))
        named = {key: values[changes[key]] for key, values in scenario.sweep.items() if isinstance(values, dict)}
        with blame(scenario, changes):
            changed = change(scenario, changes | named | {"sweep": None}) if changes else scenario
        yield changes, changed


def points(scenario: Scenario) -> Iterator[Point]:
    """Yield every point, each built when it is asked for."""
    for changes, changed in combinations(scenario):
        with blame(scenario, changes):
            model = build_model(changed)
            timing = build_timing(model)
            point = Point(changes, model, timing, [prepare(model, timing, entry) for entry in changed.experiment])
            _check_scores(model)
            for protocol in point.protocols:
                _check_recorded(protocol)
            if changed.goal:
                for key, name in changed.goal.figures():
                    if variable(name).unit == "J" and not changed.prices:
                        raise InputError(f"goal.{key} names {name}, which is not counted; add a table [energy].")
                check_goal(changed.goal, any_name=any(protocol.is_plugin for protocol in point.protocols))
        yield point


def _check_scores(model: Model) -> None:
    """Try a user's score before anything runs."""
    if is_built_in(type(model.scenario.task)):
        return
    tasks = model.tasks(runs := np.arange(2))
    with np.errstate(all="ignore"):
        names = model.scores(model.first_state(tasks, None), tasks, runs)
    for name in (name for name in names if name in _SUMS or not (model.axes(name) or may_score(name))):
        raise InputError(f'task.kind scores "{name}", which the results have already; call it "my_{name}".')


def _check_recorded(protocol: Protocol) -> None:
    for name in filter(is_taken, protocol.definition.recorded):
        raise InputError(
            f'experiment.{protocol.experiment.name} records "{name}", which the results have already; give it '
            f'another name, such as "my_{name}".'
        )


def _check_key(key: str, values: list[Any], keys: list[str]) -> None:
    if key in ("experiment", "eavesdropper"):
        raise InputError(f'sweep."{key}" is a dimension of the result already; sweep its keys, as in "{key}.*.KEY".')
    if key.partition(".")[0] == "goal":
        raise InputError(f'sweep."{key}" would change the goal, which chooses among the points; remove it.')
    if key.partition(".")[0] == "sweep":
        raise InputError(f'sweep."{key}" would change the sweep itself; remove it.')
    if len(set(labels := labels_of(values))) < len(labels):
        raise InputError(f'sweep."{key}" has a value twice; keep one.')
    for outer in keys[keys.index(key) + 1 :]:
        if key.startswith(f"{outer}."):
            raise InputError(f'sweep."{key}" would be overwritten by sweep."{outer}"; list "{outer}" first.')


def axes_of(scenario: Scenario) -> dict[str, list[Any]]:
    """Return the coordinate of each swept key."""
    return {key: labels_of(list(values)) for key, values in scenario.sweep.items()}


def labels_of(values: list[Any]) -> list[Any]:
    """Return a key's coordinate: its values if all are numbers, or else text, with JSON for lists and tables."""
    if all(isinstance(value, float) or (type(value) is int and abs(value) < 2**53) for value in values):
        return values
    return [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str) for value in values]
