"""What can be said about a scenario before it is run: that it is valid, whether it is stable, and what it needs."""

from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from netsim.agents.experiment import Protocol
from netsim.agents.loads import load_notes
from netsim.core.errors import NoTheory, listing
from netsim.eavesdropper.lmmse import GROUPS
from netsim.engine.batch import bytes_per_run
from netsim.engine.plan import Plan
from netsim.model.network import Network
from netsim.scenario.schema import Scenario
from netsim.study.cure import find_cure, judge
from netsim.study.jobs import case_jobs
from netsim.study.points import Point, title
from netsim.study.result import merged, point_notes
from netsim.theory.assumptions import assumptions
from netsim.theory.loop import Loop, why_unsettled
from netsim.theory.stability import Growth

_KEYS = "stable", "reason", "certainty", "mean_radius", "mean_square_radius", "growth", "unlearnt", "cure"


def check(scenario: Scenario) -> dict[str, Any]:
    """Validate a scenario as `run` would, and return a report of plain data, as `netsim check --json` prints it.

    Each experiment's `stable` is True, False, or None where theory cannot tell, `reason` says why, and `certainty`
    how sure that is. The `cure` of an unstable one lists values for `--set` under which theory finds it stable, and
    the others no worse.
    """
    with threadpool_limits(1):
        return _checked(scenario)


def _checked(scenario: Scenario) -> dict[str, Any]:
    entries, warnings = [], []
    for point, its_trials in groupby(case_jobs(scenario, "auto"), lambda case: case.point):
        every = ([job.plan for job in case.jobs] for case in its_trials)
        plans = {own[0].protocol.experiment.name: own for own in every}
        found = {name: _experiment(point, own) for name, own in plans.items()}
        if unstable := [name for name, own in found.items() if own["stable"] is False]:
            cure = find_cure(point, {name: own["stable"] for name, own in found.items()})
            for name in unstable:
                found[name]["cure"] = cure
        entries.append({"set": point.changes, "network": _network(point.model.network), "experiments": found})
        notes = merged(
            [
                (name, own[0].protocol.notes + load_notes(own[0].protocol, point.timing) + own[-1].attacks.notes)
                for name, own in plans.items()
            ]
        )
        warnings.append((title(point.changes), point_notes(point) + notes))
    report = {"network": entries[0]["network"], "warnings": merged(warnings)}
    return report | ({"points": entries} if scenario.sweep else {"experiments": entries[0]["experiments"]})


def _network(network: Network) -> dict[str, Any]:
    degrees = network.degrees
    return network.summary() | {
        "isolated": int((degrees == 0).sum()),
        "degree": {"least": int(degrees.min()), "mean": float(degrees.mean()), "most": int(degrees.max())},
    }


def _experiment(point: Point, plans: list[Plan]) -> dict[str, Any]:
    protocol, learns = plans[0].protocol, "data" in point.model.scenario.task.offers
    found: dict[str, Any] = dict.fromkeys(_KEYS)
    try:
        if protocol.agent.sends_once and not protocol.is_plugin:
            found |= {"stable": True, "reason": "each agent sends once", "certainty": "proved"}
        elif (evidence := judge(protocol, point.timing)) is None:
            certainty = "one sampled schedule" if plans[0].schedules > 1 else "proved"
            found |= {"stable": True, "reason": "no step enlarges a bound on the errors", "certainty": certainty}
        else:
            found |= _radii(protocol, evidence, learns) if isinstance(evidence, Loop) else _growth(evidence)
    except NoTheory as reason:
        found["reason"] = str(reason)
    return found | {
        "assumptions": [asdict(one) for one in assumptions(protocol, point.timing)] if learns else [],
        "memory": {
            "bytes_per_run": max(map(bytes_per_run, plans)),
            "attack_bytes": 8 * GROUPS * plans[-1].attacks.size,
        },
    }


def _growth(found: Growth) -> dict[str, Any]:
    """Put in words what became of a disturbance."""
    rate = np.log2(found.factor)
    fate = f"errors neither grow nor die away within {found.periods:,} periods"
    if found.stable is None:
        fate = f"errors have not plainly grown or died away within {found.periods:,} periods"
    elif not found.stable:
        fate = f"the mean squared error doubles about every {1 / rate:,.1f} periods" if rate > 0 else "errors overflow"
    elif rate * found.periods < -1:
        fate = f"a disturbance halves about every {-1 / rate:,.1f} periods"
    sampled = f"it grew in {found.grown} of {found.schedules} sampled schedules of {found.periods:,} periods"
    return {
        "stable": found.stable,
        "reason": fate,
        "certainty": sampled if found.schedules > 1 else f"the one schedule was followed for {found.periods:,} periods",
        "growth": {"factor": found.factor, "se": found.error, "periods": found.periods, "schedules": found.schedules},
    }


def _radii(protocol: Protocol, loop: Loop, learns: bool) -> dict[str, Any]:
    """The radii are at least 1 if a direction is never learnt. Sums that agents conserve on purpose do not count."""
    network, recursion, tape = protocol.model.network, loop.recursion, loop.recursion.tape
    keeps_more = "state" in tape.written and protocol.agent.needs != "data"
    unlearnt = loop.unlearnt * (learns and not keeps_more)
    own = tape.read("w", np.arange(network.size)[:, None], np.arange(protocol.longest), tape.records[1] + 1)
    reached = loop.variables[loop.core[abs(loop.still).max(axis=1, initial=0) > 1e-8]]
    agents = [network.ids[k] for k in np.flatnonzero(np.isin(recursion.same[own], reached).any(axis=1)) if unlearnt]
    never = f"{unlearnt} direction{'s' * (unlearnt > 1)} never learnt, at agents {listing(agents)}"
    reasons, least, square = [why_unsettled(loop), never if unlearnt else None], float(unlearnt > 0), loop.square_radius
    return {
        "stable": loop.stable,
        "reason": "; ".join(filter(None, reasons)) or "both spectral radii are below 1",
        "certainty": "proved",
        "mean_radius": max(loop.radius, least),
        "mean_square_radius": None if square is None or not np.isfinite(square) else max(square, least),
        "unlearnt": {"directions": unlearnt, "agents": agents, "drifts": loop.drifts},
    }
