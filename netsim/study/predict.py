"""The figures of a run from theory, with no sampling."""

import time
from contextlib import suppress

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.errors import InputError, NoTheory, within
from netsim.core.kernel import Array
from netsim.engine.plan import Plan, build_plan
from netsim.results.leakage import Leakage
from netsim.scenario.schema import Scenario
from netsim.study.alone import add_alone
from netsim.study.averages import closed_forms
from netsim.study.exact import accuracy, followed
from netsim.study.outcome import Outcome, conclude, describe
from netsim.study.points import Point, blame, points
from netsim.study.result import gather

_FOR_FIGURES = ("steps", "second_eigenvalue")  # of averages
_BESIDE = (
    "msd",
    "learning_error",
    "privacy_error",
    "privacy_index",
    "privacy_left",
    "left",
    "left_epsilon",
    *_FOR_FIGURES,
)
_FOR_VERDICTS = ("agent_left", "margin", "privacy_broken_at", "broken_at")
# The work that theory may add to a run: about half a second in all, and a tenth of the time of each coordinate's step.
_FREE_WORK, _WORK_PER_STEP = 1.2e8, 0.04


def predict(scenario: Scenario) -> xr.Dataset:
    """Return the exact values of what `run` samples: the same variables, over the same `time`.

    Under random timing they are means over sampled schedules, with those standard errors. An experiment for which
    theory has no answer gets NaN, and a warning that says why.
    """
    with threadpool_limits(1):  # the products are small, and many
        return _predicted(scenario)


def _predicted(scenario: Scenario) -> xr.Dataset:
    start, results, reasons = time.perf_counter(), [], []
    for point in points(scenario):
        outcomes = []
        for protocol in point.protocols:
            with blame(scenario, point.changes):
                try:
                    outcomes.append(exact(protocol, point.timing))
                except NoTheory as reason:
                    reasons.append(str(reason))
                    outcomes.append(_unknown(build_plan(protocol, point.timing, attacks=False), reason))
        results.append((point, outcomes))
    if len(reasons) == sum(len(outcomes) for _, outcomes in results):
        with within(scenario.file):
            raise InputError(f"nothing can be predicted, as {'; and '.join(dict.fromkeys(reasons))}. Use `netsim run`.")
    result = gather(scenario, results, engine="theory", seconds=time.perf_counter() - start)
    return add_alone(result, scenario, _exact_alone, results[0][0])


def _exact_alone(plan: Plan) -> xr.Dataset:
    try:
        return exact(plan.protocol, plan.timing, 100 * _FREE_WORK, attacks=False).figures
    except NoTheory:
        return xr.Dataset()


def add_exact(point: Point, outcomes: list[Outcome], among: int) -> None:
    """Put NAME_exact beside the figures of a point `among` so many, where theory has them at little cost."""
    model, timing, free = point.model, point.timing, _FREE_WORK / among / len(outcomes)
    steps = model.scenario.runs * (model.sizes * (timing.settings.end / timing.strides)).sum()
    for protocol, sampled in zip(point.protocols, outcomes, strict=True):
        with suppress(NoTheory):
            # A few runs on random schedules take less time than the schedules that theory would have to follow.
            share = min(model.scenario.runs / 1000, 1) if timing.random else 1
            found = exact(protocol, timing, share * free + _WORK_PER_STEP * steps).figures
            names = (*_BESIDE, *_FOR_VERDICTS, *(f"steady_{name}" for name in _BESIDE))
            known = (name for name in names if name in found and found[name].notnull().any())
            sampled.figures.update({f"{name}_exact": found[name] for name in known})
            errors = (f"{name}_se" for name in names if f"{name}_exact" in sampled.figures and f"{name}_se" in found)
            sampled.figures.update({f"{name[:-3]}_exact_se": found[name] for name in errors if found[name].max() > 0})


def exact(protocol: Protocol, timing: Timing, budget: float = np.inf, attacks: bool = True) -> Outcome:
    """Return one experiment's exact figures, or raise NoTheory. What needs more work than `budget` is left out."""
    plan = build_plan(protocol, timing, attacks=False)
    if (final := protocol.agent.final_errors(protocol, timing)) is not None:
        return _by_formula(plan, final)
    errors, known = closed_forms(plan, budget)
    try:
        figures, notes, past = followed(plan, budget, attacks)
    except NoTheory as reason:
        if errors is None:
            raise
        figures, notes, past = xr.Dataset(), [f"the attacks are not predicted, as {reason}. Use `netsim run`."], []
    figures = figures.assign(known).assign({} if errors is None else accuracy(plan, errors[None]))
    notes = [note for note in notes if not ("steady_state_msd" in known and note.startswith("no steady state"))]
    return conclude(plan, figures, plan.protocol.notes + notes, [*past])


def _by_formula(plan: Plan, final: Array) -> Outcome:
    """Return the figures of errors that are known only at the final time."""
    errors = np.full((1, len(plan.timing.records), plan.model.network.size), np.nan)
    errors[0, -1] = final
    return conclude(plan, accuracy(plan, errors), plan.protocol.notes, [])


def _unknown(plan: Plan, reason: NoTheory) -> Outcome:
    nothing = np.full((len(plan.timing.records), plan.model.network.size), np.nan)
    figures = Leakage(plan, None).dataset([], []).assign(accuracy(plan, nothing[None]))
    return Outcome(describe(plan).assign(figures.data_vars), [f"not predicted, as {reason}. Use `netsim run`."])
