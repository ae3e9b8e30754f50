"""Learning alone, the yardstick of every conclusion. Where no experiment does it, it is worked out here."""

import copy
from collections.abc import Callable

import numpy as np
import xarray as xr

from netsim.bus.timing import build_timing
from netsim.eavesdropper.lmmse import GROUPS
from netsim.engine.batch import batches, run_batch
from netsim.engine.plan import Plan, build_plan
from netsim.engine.preparing import prepare
from netsim.engine.tally import Tally
from netsim.model.base import build_model
from netsim.results.stack import arrange
from netsim.results.variables import measured
from netsim.scenario.experiments import Experiment
from netsim.scenario.schema import Scenario
from netsim.study.outcome import add_learning_error, outcome
from netsim.study.points import Point, axes_of, combinations

_FEWEST, _MOST = 16, 256  # runs; between them, an eighth of an experiment's
_IRRELEVANT = ("experiment", "eavesdropper", "link")  # to agents that send nothing


def add_alone(
    result: xr.Dataset, scenario: Scenario, figures_of: Callable[[Plan], xr.Dataset], built: Point | None
) -> xr.Dataset:
    """Put NAME_alone beside each measure of error. A scenario with no sweep may have its one point `built` already."""
    parts, known = [], dict[str, xr.Dataset]()
    for changes, changed in combinations(scenario):
        if any(experiment.protocol == changed.task.alone for experiment in changed.experiment):
            parts.append(xr.Dataset())
            continue
        key = repr([value for key, value in changes.items() if key.partition(".")[0] not in _IRRELEVANT])
        if key not in known:
            known[key] = _errors(_figures(changed, figures_of, None if changes else built))
        parts.append(known[key])
    found = arrange(parts, axes_of(scenario)) if scenario.sweep else parts[0]
    return result.assign(found.data_vars).assign_attrs(alone=scenario.task.alone or "")


def sampled(engine: str, plan: Plan) -> xr.Dataset:
    """Return a plan's figures from a few of its runs. They are paired with the experiments' own."""
    runs = np.arange(np.clip(plan.runs // 8, _FEWEST, _MOST))
    if GROUPS < plan.schedules < plan.runs:  # runs that share a schedule are cheap, so take few schedules
        runs = runs // GROUPS * plan.schedules + runs % GROUPS
    tally = Tally()
    for batch in batches(plan, engine, runs[runs < plan.runs]):
        tally.add(run_batch(plan, batch))
    return outcome(plan, tally, plan, tally, engine).figures


def _figures(scenario: Scenario, figures_of: Callable[[Plan], xr.Dataset], built: Point | None) -> xr.Dataset:
    model = built.model if built else build_model(scenario)
    timing = built.timing if built else build_timing(model)
    if protocol := scenario.task.alone:
        model = copy.copy(model)
        model.scenario = model.scenario.model_copy(update={"eavesdropper": []})
        experiment = Experiment(name=protocol, protocol=protocol, weights=scenario.task.weights)
        return figures_of(build_plan(prepare(model, timing, experiment), timing, attacks=False))
    error = model.own_value_error()
    found = xr.Dataset({"msd": ("time", np.full(len(timing.times), error))}, {"time": timing.times})
    return add_learning_error(found.assign({} if timing.steady is None else {"steady_msd": error}), model)


def _errors(figures: xr.Dataset) -> xr.Dataset:
    names = [form.format(own.name) for own in measured(figures) if own.measures_error for form in ("{}", "steady_{}")]
    renamed = {f"{name}{end}": f"{name}_alone{end}" for name in names for end in ("", "_se")}
    return xr.Dataset({new: figures[old] for old, new in renamed.items() if old in figures})
