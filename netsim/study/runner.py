"""Run a scenario: every experiment at every point, in batches, on all cores or on a cluster."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numba.core import event
from threadpoolctl import threadpool_limits

from netsim.core.errors import InputError, listing
from netsim.engine.batch import Batch, batches, run_batch
from netsim.engine.plan import build_plan
from netsim.engine.tally import Tally
from netsim.scenario.schema import Scenario
from netsim.study.alone import add_alone, sampled
from netsim.study.checkpoints import Checkpoints
from netsim.study.cluster import Cluster
from netsim.study.forecast import forecast
from netsim.study.jobs import CaseJobs, Job, case_jobs, check_engine
from netsim.study.lock import locked
from netsim.study.outcome import Outcome, outcome
from netsim.study.points import Point, points, title
from netsim.study.predict import add_exact
from netsim.study.provenance import provenance
from netsim.study.result import gather
from netsim.study.workers import Advance, Threads, Workers, cores


class Progress:
    """Is told how a study is going. This one shows no progress, and logs what it has to say."""

    def advance(self, share: float) -> None:
        """So much more of the whole study is done."""

    def say(self, message: str) -> None:
        """The user should know this now."""
        logging.getLogger("netsim").warning(message)


def run(
    scenario: Scenario,
    *,
    engine: str = "auto",
    workers: int | None = None,
    client: Any = None,
    checkpoints: str | Path | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Simulate a scenario and attack it. Return every figure, by experiment and time, with its standard error.

    `engine` is "compiled", "simpy", or "auto" for the compiled one wherever the agents can be traced. `workers` is the
    number of threads: by default, one for each core. With a Dask `client`, its cluster does the work instead. Finished
    batches are saved in the folder `checkpoints`, and those that are there already are not run again. The result
    depends on none of these.
    """
    check_engine(engine)
    if workers is not None and workers < 1:
        raise InputError(f"the number of workers is {workers}; expected at least 1.")
    progress = progress or Progress()
    # BLAS's own threads would only spin beside ours.
    with (
        threadpool_limits(1, "blas"),
        announcing(progress),
        ExitStack() as stack,
    ):
        study = _study(scenario, engine)
        total, kinds = _size_up(study())  # this checks every point before any runs
        store = None
        if checkpoints is not None:
            stack.enter_context(locked(Path(checkpoints)))
            store = Checkpoints(Path(checkpoints), provenance(scenario))
        for kind in kinds:
            _warm_up(*kind)
        if any(name == "simpy" for name, _ in kinds):
            for warning in forecast(study()):
                progress.say(warning)
        engines, start = sorted({name for name, _ in kinds}), time.perf_counter()

        def advance(runs: float) -> None:
            progress.advance(runs / total)

        # SimPy holds the GIL, so a second thread would gain nothing.
        threads = 1 if engines == ["simpy"] else workers or cores()
        pool: Workers = Threads(threads, advance) if client is None else Cluster(client, advance, progress.say)
        execution = _Execution(
            stack.enter_context(closing(pool)), store, advance, math.prod(map(len, scenario.sweep.values()))
        )
        result = gather(scenario, execution.results(study()), engine=" and ".join(engines))
        if store:
            store.complete()
        built = None if scenario.sweep else next(iter(study())).point
        result = add_alone(result, scenario, partial(sampled, engines[0]), built)
    for why, names in execution.redone.items():
        progress.say(f"Ran {listing(names, 4)} again from the start: {why}.")
    return result.assign_attrs(seconds=execution.ended - start)


def _study(scenario: Scenario, engine: str) -> Callable[[], Iterable[CaseJobs]]:
    """Return a function that gives every case. A sweep's are built anew each time, rather than all held in memory."""
    return partial(case_jobs, scenario, engine) if scenario.sweep else list(case_jobs(scenario, engine)).copy


def _size_up(study: Iterable[CaseJobs]) -> tuple[int, set[tuple[str, bool]]]:
    """Return the runs of all jobs, and the loops that they need: by engine, and whether runs go one at a time."""
    total, kinds = 0, set()
    for job in (job for case in study for job in case.jobs):
        total += job.runs
        kinds |= {(batch.engine, len(batch.cuts) > len(batch.runs)) for batch in job.remaining()}
    return total, kinds


class _Execution:
    """Keeps the workers busy, and takes their sums in a fixed order, so that rounding is the same on any number."""

    def __init__(self, pool: Workers, store: Checkpoints | None, advance: Advance, points: int) -> None:
        self.pool, self.store, self.advance, self.points = pool, store, advance, points
        self.ended = 0.0  # when the newest point had its sampled figures
        self.redone: dict[str, list[str]] = {}  # the experiments whose checkpoints did not serve, by the reason
        self._outcomes: list[Outcome] = []

    def results(self, study: Iterable[CaseJobs]) -> Iterator[tuple[Point, list[Outcome]]]:
        """Yield each point once its experiments are done."""
        waiting: deque[Callable[[], tuple[Point, list[Outcome]] | None]] = deque()
        for step in self._steps(study):
            waiting.append(step)
            while len(waiting) > 2 * self.pool.size + 1:
                if finished := waiting.popleft()():
                    yield finished
        yield from filter(None, (step() for step in waiting))

    def _steps(self, study: Iterable[CaseJobs]) -> Iterator[Callable[[], Any]]:
        """Start one batch after another, and yield what is to be done when its turn comes."""
        for case in study:
            if self.store and (why := self.store.find_done(case)):
                name, place = case.jobs[0].plan.protocol.experiment.name, title(case.point.changes)
                self.redone.setdefault(why, []).append(f"{name} at {place}" if place else name)
            for job in case.jobs:
                self.advance(int(job.done.sum()))
                for batch in job.remaining():
                    yield partial(self._take, job, batch, self.pool.submit(job.plan, batch))
            yield partial(self._finish, case)

    def _take(self, job: Job, batch: Batch, wait: Callable[[], Tally]) -> None:
        if self.store:
            self.store.restore(job)
        job.add(batch, tally := wait())
        if self.store:
            self.store.save(job, tally.groups)

    def _finish(self, case: CaseJobs) -> tuple[Point, list[Outcome]] | None:
        self._outcomes.append((self.store and self.store.outcome(case)) or self._conclude(case))
        if len(self._outcomes) < len(case.point.protocols):
            return None
        outcomes, self._outcomes = self._outcomes, []
        self.ended = time.perf_counter()
        add_exact(case.point, outcomes, self.points)
        return case.point, outcomes

    def _conclude(self, case: CaseJobs) -> Outcome:
        """Turn an experiment's sums into its figures, and let go of the sums."""
        if self.store:
            for job in case.jobs:
                self.store.restore(job)
        first, last = case.jobs[0], case.jobs[-1]
        found = outcome(first.plan, first.tally, last.plan, last.tally, first.engine)
        first.tally = last.tally = Tally()
        if self.store:
            self.store.finish(case, found)
        return found


def announcing(progress: Progress) -> AbstractContextManager[None]:
    """Tell the user if the rules have to be compiled."""
    return event.install_listener("numba:compile", _Announcer(progress))


class _Announcer(event.Listener):
    def __init__(self, progress: Progress) -> None:
        self.progress: Progress | None = progress

    def on_start(self, event: event.Event) -> None:
        if self.progress and str(event.data["dispatcher"].py_func.__module__).startswith("netsim."):
            self.progress.say("Compiling netsim's rules for this machine. That takes up to a minute, and happens once.")
            self.progress = None

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _warm_up(engine: str, one_at_a_time: bool) -> None:
    """Compile or import what a run will call, so that its time is not counted."""
    clock = {"kind": "poisson" if one_at_a_time else "periodic"}
    (point,) = points(Scenario(runs=40, duration=1, network={"edges": [[0, 1]]}, task={"dimension": 1}, clock=clock))
    plan = build_plan(point.protocols[0], point.timing, attacks=not one_at_a_time)
    tally = Tally()
    for batch in batches(plan, engine, np.arange(4)):
        tally.add(run_batch(plan, batch))
    outcome(plan, tally, plan, tally, engine)
