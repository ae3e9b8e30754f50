"""Cut an experiment's runs into batches, and run one batch on either engine."""

import gc
import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from netsim.core.kernel import Array
from netsim.eavesdropper.lmmse import GROUPS
from netsim.engine import record
from netsim.engine.compiled import CompiledEngine
from netsim.engine.costs import Bill
from netsim.engine.plan import Plan
from netsim.engine.processes import SimPyEngine
from netsim.engine.state import BatchState
from netsim.engine.tally import Divergence, Tally
from netsim.model.drift import drift_rows

_LANES = 256  # runs side by side: fewer pay more for each event, and more fall out of the processor's cache
_TINY = 32  # coordinates of a network, of which twice as many runs stay there
_MEMORY_BYTES = 200e6  # that they must fit in
_IDLE_BYTES = 20e6
_WORK = 4e7  # of a batch, in agent-steps of runs side by side: about a fifth of a second
_POINTS = 640_000  # recorded times × runs, in one batch
_OVERHEAD = 64  # of an event, in the same measure


class Batch(NamedTuple):
    """Runs, and where to cut them into chunks. The runs of a chunk share a schedule, and go side by side."""

    engine: str
    runs: Array
    cuts: Array


def bytes_per_run(plan: Plan) -> int:
    """Return about how much memory each run of a chunk takes."""
    model, protocol, definition = plan.model, plan.protocol, plan.protocol.definition
    settings = protocol.bus_settings(plan.timing.settings)
    rows = 9 * model.starts[-1] + plan.timing.capacity(settings)[0] * (settings.slot_rows + 1)
    rows += (4 + 4 * len(definition.recorded)) * 2 * len(plan.timing.records)
    rows += 2 * len(model.network.senders) * definition.greeting.rows + _state_rows(plan) + 2 * drift_rows(model)
    for separately in definition.projections if protocol.mechanism.by_run else ():  # runs have gains of their own
        projection = protocol.projection(separately)
        rows += len(projection.terms) + math.prod(projection.work.shape[:-1])
    return 8 * int(rows)


def _state_rows(plan: Plan) -> int:
    """Return how many numbers of one run the agents keep beside w and ψ, and work on."""
    code = plan.protocol.definition.code
    return int(code.sizes[code.kinds, 0].sum()) + code.scratch[1] if code else 0


def batches(plan: Plan, engine: str, runs: Array) -> Iterator[Batch]:
    """Cut runs into batches. The cuts depend on neither the workers nor the attacks, and so rounding does not."""
    model, size = plan.model, bytes_per_run(plan)
    lanes = 1024 if engine == "simpy" else min(_LANES * (1 + (model.starts[-1] <= _TINY)), -(-len(runs) // 2))
    plotted = max(64, _POINTS // len(plan.timing.records))  # runs whose curves a batch may hold
    fitting = _MEMORY_BYTES // size
    if engine != "simpy":  # once the runs outweigh an event's overhead, more gain too little to deserve all the room
        lanes = min(lanes, plotted, max(_OVERHEAD, int(fitting // 2)))
    lanes = int(max(1, min(lanes, fitting)))
    runs = runs[np.lexsort((plan.schedule_of(runs), plan.group_of(runs)))]
    if plan.schedules == (plan.own_runs or model.scenario.runs):
        cuts = np.arange(len(runs) + 1)
    else:
        bounds = [0, *np.flatnonzero(np.diff(plan.schedule_of(runs))) + 1, len(runs)]
        parts = [np.linspace(a, b, _chunks(b - a, lanes), endpoint=False).astype(int) for a, b in pairwise(bounds)]
        cuts = np.concatenate([*parts, [len(runs)]])
    chunks, widest = len(cuts) - 1, int(np.diff(cuts).max())
    work = (plan.timing.settings.end / plan.timing.strides).sum() * (
        widest + _OVERHEAD * (50 if engine == "simpy" else 1)
    )
    step = int(max(1, min(_WORK / work, -(-chunks // GROUPS), _MEMORY_BYTES / size / widest, plotted / widest)))
    for first in range(0, chunks, step):
        own = cuts[first : first + step + 1]
        yield Batch(engine, runs[own[0] : own[-1]], own - own[0])


def new_state(plan: Plan, batch: Batch) -> BatchState:
    """Return room for a batch's widest chunk."""
    return BatchState(plan, batch.runs, _lanes(plan, batch), traced=batch.engine != "simpy")


def _lanes(plan: Plan, batch: Batch) -> int | None:
    lanes = int(np.diff(batch.cuts).max()) + bool(len(plan.attacks.centred))
    return lanes if batch.engine == "simpy" else None if lanes == 1 else _padded(lanes)


def _engine(plan: Plan, batch: Batch, idle: list[CompiledEngine]) -> CompiledEngine | SimPyEngine:
    last = idle.pop() if idle else None
    if last and last.state.plan is plan and last.state.arrays.agents.lanes == _lanes(plan, batch):
        last.state.reuse(batch.runs)
        return last
    if batch.engine == "simpy" and bytes_per_run(plan) * np.diff(batch.cuts).max() > _MEMORY_BYTES / 10:
        gc.collect()  # SimPy's processes refer to each other, so the last batch's arrays are still there
    return (SimPyEngine if batch.engine == "simpy" else CompiledEngine)(new_state(plan, batch))


def _padded(lanes: int) -> int:
    """Return so many lanes, and spare ones up to a whole vector or block if that is quicker."""
    vector = 1 if lanes < 6 else 8 if lanes < 48 else 16 if lanes % 64 <= 16 else 64
    return -(-lanes // vector) * vector


def _chunks(runs: int, lanes: int) -> int:
    """Return into how many equal chunks, of at most so many lanes, to cut some runs, so that few lanes are spare."""
    least = -(-runs // lanes)
    return min(range(least, least + 3), key=lambda chunks: chunks * (_padded(-(-runs // chunks)) + _OVERHEAD))


class _Ends(NamedTuple):
    """What each run of a batch has left, with the runs on the last axis."""

    curves: Array
    estimates: Array
    tasks: Array
    goals: Array


def run_batch(
    plan: Plan, batch: Batch, report: Callable[[float], None] = lambda runs: None, idle: list[Any] | None = None
) -> Tally:
    """Run a batch. `report` is told now and then how many of its runs are done, and may raise to stop it.

    A small engine waits in `idle` for the next batch that is given the same list, and spares that its setting up.
    """
    engine = _engine(plan, batch, idle or [])
    state, runs = engine.state, len(batch.runs)
    agents, _, _, recorder = state.arrays
    sources = recorder.curves, agents.estimates, agents.truth, agents.goals
    alone = len(batch.cuts) == 2  # one chunk needs no copy, and its curves can be large
    ends = _Ends(*(own[..., :runs] if alone else np.empty((*own.shape[:-1], runs)) for own in sources))
    tally, bill, cursor, ticks = Tally(), Bill(plan, runs), recorder.cursor[0], agents.members["steps"]
    features = list[Array]()
    for first, end in pairwise(batch.cuts.tolist()):
        state.start(first, end)
        engine.run(lambda share, first=first, end=end: report(first + share * (end - first)))  # type: ignore[misc]
        for kept, source in () if alone else zip(ends, sources, strict=True):
            kept[..., first:end] = source[..., : end - first]
        bill.take(state.pinned.bus, ticks.sum(), first, end)
        if cursor["culprit"] >= 0:
            tally.add(Tally(divergence=Divergence(int(cursor["next"]), int(cursor["culprit"]))))
        if batch.runs[first:end].min() < plan.attacks.kept_runs:
            features.append(state.kept())
        report(end)
    with np.errstate(all="ignore"):  # after a divergence anything may be there; those figures are never shown
        _add_up(tally, state, _figures(state, ends) | bill.figures() | {"counts": bill.counts})
    if len(plan.attacks.kept):
        columns = np.hstack([np.zeros((1 + len(plan.attacks.kept), 0)), *features])
        for group, sums in tally.groups.items():
            sums["kept"] = columns[:, plan.group_of(columns[0].astype(int)) == group]
    tally.estimate = ends.estimates[:, 0].copy() if batch.runs[0] == 0 else None
    if idle is not None and engine.traced and bytes_per_run(plan) * len(recorder.errors) < _IDLE_BYTES:
        idle.append(engine)
    return tally


def _add_up(tally: Tally, state: BatchState, figures: dict[str, Array]) -> None:
    for row, group in enumerate(state.groups.tolist()):
        own = state.places_of(row)
        sums = tally.groups[group] = {
            "runs": np.array(own.stop - own.start),
            "products": state.arrays.recorder.sums[row],
        }
        for name, values in figures.items():
            part = values[..., own]
            sums[name], sums[f"{name} squares"] = part.sum(axis=-1), np.einsum("...r,...r", part, part, dtype=float)


def _figures(state: BatchState, ends: _Ends) -> dict[str, Array]:
    """Return every figure that is a mean over runs, for each run."""
    plan, model, protocol, curves = state.plan, state.plan.model, state.plan.protocol, ends.curves
    errors = np.add.reduceat((ends.goals - ends.estimates) ** 2, model.starts[:-1])
    curves[:, record.MSD] *= model.network.size / protocol.learners
    figures = {"msd": curves[:, record.MSD], "agent_msd": errors}
    errors[~protocol.honest] = np.nan
    if plan.timing.steady is not None:
        figures["steady_msd"] = figures["msd"][plan.timing.steady].mean(axis=0)
    for n, name in enumerate(protocol.definition.recorded):
        figures[name] = curves[:, record.RECORDED + 2 * n] / curves[:, record.RECORDED + 2 * n + 1]
    if model.conserves_average and not (protocol.agent.recovers or protocol.mechanism.recovers):
        figures["drift"] = (curves[:, record.MEAN] - state.initial.first[:, : len(state.runs)].mean(axis=0)) ** 2
    return figures | protocol.scored.scores(ends.estimates, ends.tasks, state.runs)
