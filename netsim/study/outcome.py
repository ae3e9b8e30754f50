"""From one experiment's sums to its figures."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from netsim.agents.loads import load_notes
from netsim.agents.noise import Mechanism
from netsim.attacks.attack import Sample
from netsim.attacks.strongest import own_figures, strongest
from netsim.eavesdropper.attack_plan import promise_ends
from netsim.eavesdropper.lmmse import GROUPS
from netsim.engine.plan import Plan
from netsim.engine.tally import Divergence, Tally
from netsim.model.base import Model
from netsim.results.leakage import Leakage
from netsim.results.released import released_notes
from netsim.results.variables import variable
from netsim.results.verdicts import percent
from netsim.study.averages import drift_notes
from netsim.study.trends import runaway, unsteady_notes

FATES = ["sent", "delivered", "lost", "in_flight", "dropped"]


class Outcome(NamedTuple):
    """One experiment's figures, and what the user should know about them."""

    figures: xr.Dataset
    notes: list[str]


def describe(plan: Plan) -> xr.Dataset:
    """Return the coordinates of an experiment's figures, and what it promises. Theory starts here too."""
    protocol, timing, model = plan.protocol, plan.timing, plan.model
    private = _differentially_private(plan)
    facts = {
        "protocol": protocol.experiment.protocol,
        "mechanism": " and ".join(
            own.label for own in (protocol.mechanism, protocol.mechanism.inner) if own and own.label
        ),
        "promised": protocol.privacy / timing.scales()[-1],
        **_proof(plan),
        "secret": model.secret_names["task"],
        "assumes": model.assumes,
        "exposes": "" if protocol.mechanism.inner and private else model.exposes,
        **({"epsilon": private.epsilon, "neighbours": private.neighbours} if private else {}),
        "final_time": timing.times[-1],
        "diverged_at": np.nan,
        "diverged_agent": "",
    }
    return xr.Dataset(facts, {"time": timing.times})


def _proof(plan: Plan) -> dict[str, str]:
    """Return against whom the mechanism's bound holds in this scenario, and a sentence on what it covers."""
    protocol = plan.protocol
    proven, bound = protocol.mechanism.proves, protocol.mechanism.bound
    # A task that moves under a fixed mask shows the move, even if it is back by the next recorded time.
    moves = any(event.scale != 1 for event in plan.timing.script) or (
        plan.model.drift and not protocol.mechanism.drifts
    )
    if protocol.is_plugin or plan.model.exposes or moves or not plan.model.linear:
        proven, bound = "", ""
    # Rounding and rogues change what agents learn from each other. Only a bound on all that they send survives that.
    if (protocol.rounds and proven != "everything") or protocol.experiment.rogue:
        proven, bound = "", ""
    return {"proven": proven, "bound": bound}


def _differentially_private(plan: Plan) -> Mechanism | None:
    """Return the mechanism whose ε holds in this scenario, if any."""
    mechanism = plan.protocol.mechanism
    # A path of tasks has more to tell apart than one set of them.
    if plan.protocol.is_plugin or plan.protocol.rogues or plan.model.drift:
        return None
    return mechanism.inner or (mechanism if mechanism.epsilon < np.inf and _proof(plan)["proven"] else None)


def add_learning_error(figures: xr.Dataset, model: Model) -> xr.Dataset:
    """Add the task's own multiples of the MSD, such as the learning error of an average."""
    names = [name for name in ("msd", "msd_se", "steady_msd", "steady_msd_se") if name in figures]
    for own, factor in model.multiples_of_msd.items():
        figures = figures.assign({name.replace("msd", own): factor * figures[name] for name in names})
    return figures


def outcome(plan: Plan, tally: Tally, attacked: Plan, heard: Tally, engine: str) -> Outcome:
    """Return the figures of a finished experiment. Its attacks may have been made on a twin, with its own tally."""
    model, runs = plan.model, int(tally.runs.sum())
    independent = plan.schedules in (1, runs)
    notes = plan.protocol.notes + attacked.attacks.notes + _sampling_notes(plan, model.scenario.runs)
    notes += load_notes(plan.protocol, plan.timing)
    tests, observed = own_figures(plan, engine)
    found: dict[str, Any] = {str(name): values for own in tests for name, values in own.items()}
    with np.errstate(all="ignore"):  # what follows a divergence is blanked below
        for name in tally.figures:
            axes = model.axes(name)
            dims = ("time",) if name in plan.protocol.definition.recorded else tuple(axes) or variable(name).dims
            mean, error = tally.mean(name, independent)
            error = 0 * mean if runs == 1 < model.scenario.runs else error
            if name == "drift":  # given as a root mean square
                mean, error = np.sqrt(mean), np.where(mean > 0, error / (2 * np.sqrt(mean)), 0)
            found |= {key: xr.DataArray(values, axes, dims) for key, values in ((name, mean), (f"{name}_se", error))}
        for name, values in (model.details(tally.estimate) if tally.estimate is not None else {}).items():
            found[name] = xr.DataArray(values, model.axes(name), tuple(model.axes(name)))
        leakage, doubts = _leakage(Sample(attacked, heard, engine), observed)
        notes += doubts
    if not model.neighbours_figure:
        leakage = leakage.drop_vars([name for name in leakage if "privacy_error" in str(name)])
    found |= private.figures() if (private := _differentially_private(plan)) else {}
    figures, notes = conclude(plan, leakage.assign(found), notes, [tally.divergence, heard.divergence])
    sent, lost, late, dropped, steps = np.sum(tally.column("counts"), axis=0)
    counts = {
        "messages": xr.DataArray([sent, sent - lost - late, lost, late, dropped], {"fate": FATES}),
        "agent_steps": steps,
    }
    return Outcome(figures.assign(counts), notes)


def _leakage(sample: Sample, observed: dict[str, xr.Dataset]) -> tuple[xr.Dataset, list[str]]:
    """Return the figures of privacy, and notes on them. Times at which no attack is scored take no room meanwhile."""
    plan, tally = sample.plan, sample.tally
    scored, times = plan.attacks.moments["pairs"] > 0, plan.timing.times
    certain = any(not listener.holdings for listener in plan.attacks.listeners)  # such a one has figures at all times
    if thinned := bool(plan.attacks.regressions) and not (certain or observed or scored.all()):
        attacks, timing = copy.copy(plan.attacks), plan.timing
        attacks.moments, steady = attacks.moments[scored], None if timing.steady is None else timing.steady[scored]
        plan = replace(plan, attacks=attacks, timing=replace(timing, records=timing.records[scored], steady=steady))
    findings, deaf = strongest(sample._replace(plan=plan)), plan.attacks.deaf(tally.column("products"))
    found = Leakage(plan, tally.runs, findings).dataset(plan.attacks.listeners, findings.errors, observed, deaf)
    if thinned:
        found = found.assign_coords(time=times[scored]).reindex(time=times).drop_vars("time")
    return found, findings.notes


def conclude(plan: Plan, figures: xr.Dataset, notes: list[str], seen: list[Divergence | None]) -> Outcome:
    """Join sampled or exact figures to their description, and blank them from the first divergence on."""
    figures = add_learning_error(figures, plan.model)
    facts = describe(plan)
    if silent := _noiseless_share(plan, figures):
        bare = f"In {percent(silent)} of the runs an agent adds no noise at all, and its messages give its secret away."
        facts["exposes"] = f"{bare} {plan.model.exposes}".rstrip()
    if divergence := min(filter(None, (*seen, runaway(plan, figures))), default=None):
        time, agent = plan.timing.times[divergence.record], plan.model.network.ids[divergence.agent]
        before = xr.DataArray(plan.timing.times < time, dims="time")
        numbers = {name: values for name, values in figures.items() if values.dtype.kind == "f"}
        figures = figures.assign(
            {name: values.where(before if "time" in values.dims else False) for name, values in numbers.items()}
        )
        facts = facts.assign(diverged_at=time, diverged_agent=agent)
        notes.insert(0, f"diverged at agent {agent} by time {time:g}. `netsim check` looks for the cause and a cure.")
    # From plain variables: `assign` would align each one, which takes longer than a small experiment runs.
    joined = xr.Dataset({**facts.variables, **figures.variables})
    return Outcome(
        joined,
        notes
        + drift_notes(plan, figures)
        + unsteady_notes(plan, figures)
        + released_notes(figures)
        + _clipping_notes(figures),
    )


def _noiseless_share(plan: Plan, figures: xr.Dataset) -> float:
    """Return the share of runs in which an agent that has a secret, and sets its own noise, ends up adding none.

    A later change of the prior may set the noise off, but that is too late for what was sent before.
    """
    if "silent_share" not in figures or not (secretive := np.mean(plan.model.prior.traces > 0)):
        return 0.0
    share = 1 - (1 - figures["silent_share"].to_numpy()[promise_ends(plan.timing)].max()) / secretive
    return share if share > 1e-9 else 0.0


def _clipping_notes(figures: xr.Dataset) -> list[str]:
    if "clipped" not in figures or not (share := float(figures["clipped"].fillna(0).max())) > 0.005:
        return []
    return [f"up to {percent(share)} of the numbers sent lay outside the range of bits, and were clipped. Set range."]


def _sampling_notes(plan: Plan, runs: int) -> list[str]:
    if runs == 1:
        return ["One run has no standard errors; raise runs."]
    if plan.model.scenario.schedules and plan.schedules < min(GROUPS, runs) and plan.timing.random:
        return [f"With {plan.schedules} schedules the standard errors say little about timing; use {GROUPS} or more."]
    return []
