"""Run a scenario: every experiment at every point, in batches, on all cores."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import xarray as xr
from numba.core import event
from threadpoolctl import threadpool_limits

from netsim.agents.protocols import Protocol
from netsim.core.errors import InputError, suggest
from netsim.eavesdropper import lmmse
from netsim.engine.batch import Batch, batches, run_batch
from netsim.engine.plan import Plan, build_plan, prepare
from netsim.engine.tally import Tally
from netsim.scenario.schema import Scenario
from netsim.study.outcome import outcome
from netsim.study.points import Point, blame, gather, points
from netsim.study.predict import add_exact

ENGINES = ("auto", "simpy", "compiled")


class Progress:
    """Is told how a study is going. This one tells nobody."""

    def advance(self, share: float) -> None:
        """So much more of the whole study is done."""

    def say(self, message: str) -> None:
        """The user should know this now."""


@dataclass(eq=False)
class Job:
    """One plan, its batches, and the sums of those that are done."""

    plan: Plan
    batches: list[Batch]
    tally: Tally = field(default_factory=Tally)


def run(
    scenario: Scenario, *, engine: str = "auto", workers: int | None = None, progress: Progress | None = None
) -> xr.Dataset:
    """Simulate a scenario and attack it. Return every figure, by experiment and time, with its standard error.

    `engine` is "compiled", "simpy", or "auto" for the compiled one unless the agents are your own. `workers` is the
    number of threads: by default, one for each core. The result depends on neither.
    """
    if engine not in ENGINES:
        raise InputError(f'the engine is "{engine}". {suggest(engine, ENGINES)}')
    if workers is not None and workers < 1:
        raise InputError(f"the number of workers is {workers}; expected at least 1.")
    progress = progress or Progress()
    # BLAS's own threads would only spin beside ours.
    with threadpool_limits(1, "blas"), event.install_listener("numba:compile", _Announcer(progress)):
        study = [
            (point, [_jobs(scenario, point, protocol, engine) for protocol in point.protocols])
            for point in points(scenario)
        ]
        experiments = [jobs for _, own in study for jobs in own]
        every_batch = [batch for jobs in experiments for job in jobs for batch in job.batches]
        for kind in {(batch.engine, len(batch.cuts) > len(batch.runs)) for batch in every_batch}:
            _warm_up(*kind)
        engines, start = sorted({batch.engine for batch in every_batch}), time.perf_counter()
        # SimPy holds the GIL, so a second thread would gain nothing.
        finished = _execute(experiments, 1 if engines == ["simpy"] else workers or _cores(), progress)
        outcomes = iter([outcome(jobs[0].plan, jobs[0].tally, jobs[-1].plan, jobs[-1].tally) for jobs in finished])
        results = [(point, [next(outcomes) for _ in own]) for point, own in study]
        seconds = time.perf_counter() - start
        add_exact(results)
    return gather(scenario, results, engine=" and ".join(engines), seconds=seconds)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _jobs(scenario: Scenario, point: Point, protocol: Protocol, engine: str) -> list[Job]:
    """Return an experiment's job and, if the user's numbers fix the tasks, a second one for the attacks on its twin."""
    with blame(scenario, point.changes):
        experiment, twin = protocol.experiment, point.model.twin()
        if protocol.is_plugin and engine == "compiled":
            raise InputError(
                f'experiment.{experiment.name}.protocol is a plugin, which needs the engine "simpy" or "auto".'
            )
        plans = [build_plan(protocol, point.timing, attacks=twin is point.model)]
        if twin is not point.model:
            plans.append(build_plan(prepare(twin, point.timing, experiment), point.timing))
    engine, runs = "simpy" if protocol.is_plugin or engine == "simpy" else "compiled", np.arange(twin.scenario.runs)
    return [Job(plan, list(batches(plan, engine, runs[:1] if plan.is_certain else runs))) for plan in plans]


def _execute(experiments: list[list[Job]], workers: int, progress: Progress) -> Iterator[list[Job]]:
    """Yield each experiment's jobs once they are done. Their sums are dropped when the next is asked for."""
    work = [(job, batch) for jobs in experiments for job in jobs for batch in job.batches]
    total, stopped = sum(len(batch.runs) for _, batch in work), threading.Event()

    def do(job: Job, batch: Batch) -> Tally:
        done = 0.0

        def report(runs: float) -> None:
            nonlocal done
            if stopped.is_set():
                raise CancelledError
            if runs - done > total / 1000 or runs == len(batch.runs):
                progress.advance((runs - done) / total)
                done = runs

        return run_batch(job.plan, batch, report)

    with ThreadPoolExecutor(workers) as pool:
        try:
            tallies = _in_order(pool, (partial(do, job, batch) for job, batch in work), 2 * workers + 1)
            for jobs in experiments:
                for job in jobs:
                    for _ in job.batches:
                        job.tally.add(next(tallies))
                yield jobs
                for job in jobs:
                    job.tally = Tally()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def _in_order(pool: Executor, calls: Iterable[Callable[[], Tally]], ahead: int) -> Iterator[Tally]:
    """Yield results in the order of the calls, so that rounding is the same on any number of workers."""
    waiting: deque[Future[Tally]] = deque()
    for call in calls:
        waiting.append(pool.submit(call))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


class _Announcer(event.Listener):
    def __init__(self, progress: Progress) -> None:
        self.progress: Progress | None = progress

    def on_start(self, event: event.Event) -> None:
        if self.progress:
            self.progress.say("Compiling netsim's rules for this machine. That takes up to a minute, and happens once.")
        self.progress = None

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _warm_up(engine: str, one_at_a_time: bool) -> None:
    """Compile or load what a run will call, so that its time is not counted."""
    clock = {"kind": "poisson" if one_at_a_time else "periodic"}
    (point,) = points(Scenario(runs=40, duration=1, network={"edges": [[0, 1]]}, task={"dimension": 1}, clock=clock))
    plan = build_plan(point.protocols[0], point.timing)
    tally = Tally()
    for batch in batches(plan, engine, np.arange(4)):
        tally.add(run_batch(plan, batch))
    lmmse.errors(plan.survey, tally.column("products"), tally.runs, plan.timing.scales())
