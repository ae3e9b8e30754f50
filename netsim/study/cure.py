"""Look for a change to a scenario under which its unstable experiments are stable."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.errors import InputError, NoTheory
from netsim.engine.schedule import play
from netsim.scenario.files import change
from netsim.study.points import Point, points
from netsim.theory.loop import Loop
from netsim.theory.rules import Rules
from netsim.theory.stability import Growth, growth, loop_of, surely_stable

Changes = dict[str, Any]
_EFFORT, _TRIAL = 2e10, 1.5e9  # the work of the whole search, and of following the growth under one change


def judge(protocol: Protocol, timing: Timing, **budget: float) -> Loop | Growth | None:
    """Return the round that repeats, or else how errors grow, or None if a bound shows that they cannot."""
    rules = Rules(protocol, play)
    with suppress(NoTheory):
        return loop_of(rules, timing)
    try:
        return growth(rules, timing, **budget)
    except NoTheory:
        if surely_stable(rules, timing):
            return None
        raise


def find_cure(point: Point, stable: dict[str, bool | None]) -> list[str] | None:
    """Return values for `--set` under which all experiments are stable whose stability is known, or None.

    A change that only just works would leave the errors huge, so the next one in the same direction is preferred.
    """
    known, effort = [name for name, verdict in stable.items() if verdict is not None], 0.0

    def works(changes: Changes) -> bool:
        nonlocal effort
        try:
            (changed,) = points(change(point.model.scenario, changes))
            for protocol in sorted(changed.protocols, key=lambda protocol: bool(stable[protocol.experiment.name])):
                name = protocol.experiment.name
                untouched = stable[name] and all(key.startswith("experiment.") for key in changes)
                if name in known and not untouched:
                    found = judge(protocol, changed.timing, budget=_TRIAL)
                    effort += 2 * len(found.core) ** 3 if isinstance(found, Loop) else _TRIAL / 2
                    if found and not found.stable:
                        return False
        except (InputError, NoTheory):
            return False
        return True

    for ladder in _ladders(point, [name for name in known if not stable[name]]):
        for rung, changes in enumerate(ladder):
            if effort > _EFFORT:
                return None
            if works(changes):
                best = next(filter(works, ladder[rung + 1 : rung + 2]), changes)
                return [f"{key}={json.dumps(value)}" for key, value in best.items()]
    return None


def _relaxes(protocol: Protocol) -> bool:
    return protocol.agent.talks and "relaxation" in protocol.agent.keys


def _ladders(point: Point, unstable: list[str]) -> Iterator[list[Changes]]:
    """Yield series of ever stronger changes, the least intrusive series first."""
    timing, model = point.timing, point.model
    steps, delay = (
        model.data.sources["step"],
        timing.base.time(int((timing.qualities["least"] + timing.qualities["spread"]).max())),
    )
    lag = delay / timing.base.time(int(timing.clocks["whole"][0]))
    cooperating = [p.experiment for p in point.protocols if p.experiment.name in unstable and _relaxes(p)]

    def stepped(factor: float) -> Changes:
        values = [float(f"{step:.2g}") for step in factor * steps]
        return {"task.step_size": values[0] if len(set(values)) == 1 else values}

    def relaxed(share: float) -> Changes:
        return {f"experiment.{one.name}.relaxation": float(f"{share * one.relaxation:.2g}") for one in cooperating}

    # No step above 2 / Tr(R) is stable with random regressors, so the search stays below that.
    traces = np.array([np.trace(model.data.moments(k, size)[0]) or 1 for k, size in enumerate(model.sizes)])
    load = float((steps * traces).max())
    smaller = [stepped(2 / max(load, 4) / 2**n) for n in range(6)]
    larger = [stepped(2**n) for n in range(1, 16) if 2**n * load < 2]
    waits = [{"clock.wait": delay}] if delay > model.scenario.wait and timing.together else []
    softer = [relaxed(min(1 / (1 + lag), 0.5) / 2**n) for n in range(8)] if cooperating else []
    softer, larger = (softer[::2], larger[1::2]) if timing.random else (softer, larger)  # each trial is then dear
    yield from (smaller, waits, softer) if load > 0.5 else (waits, softer, larger, smaller)
    for other in islice([*waits, *softer[::2]], 5):
        yield [other | step for step in smaller]
