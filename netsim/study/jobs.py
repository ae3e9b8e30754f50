"""The work of a study: for each experiment at each point, one or two plans, and the batches that they still need."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.attacks.strongest import attacking_plan
from netsim.bus.timing import Timing
from netsim.core.errors import InputError, suggest
from netsim.core.kernel import Array
from netsim.engine.batch import Batch, batches
from netsim.engine.plan import Plan, build_plan
from netsim.engine.tally import Tally
from netsim.engine.trial import vet
from netsim.scenario.schema import Scenario
from netsim.study.points import Point, blame, points

ENGINES = ("auto", "simpy", "compiled")
_SLAB = 1 << 17  # runs that are cut into batches at a time


@dataclass(eq=False)
class Job:
    """One plan, which of its runs are done, and their sums. `name` is its place in the study."""

    name: str
    plan: Plan
    engine: str
    tally: Tally = field(default_factory=Tally)
    done: Array = field(init=False)
    saved: list[int] = field(default_factory=list)  # groups whose sums are on disk, and not yet in the tally

    def __post_init__(self) -> None:
        self.done = np.zeros(self.plan.runs, bool)

    @property
    def runs(self) -> int:
        return len(self.done)

    @cached_property
    def groups(self) -> Array:
        """The group of each run. More runs leave the schedules and groups of the earlier ones as they are."""
        return self.plan.group_of(np.arange(self.runs, dtype=np.int32)).astype(np.uint8)

    @cached_property
    def layout(self) -> str:
        """A digest of what the attacks' sums mean, which changes when more runs allow other attacks."""
        attacks = self.plan.attacks
        probes = [probe[1:] for probe in attacks.features.probes]
        meaning = attacks.regressions, probes, attacks.moments.tolist(), attacks.kept.tolist(), self.plan.own_runs > 0
        return hashlib.sha256(repr(meaning).encode()).hexdigest()

    def remaining(self) -> Iterator[Batch]:
        """Yield what is left of the batches of a fresh start, so that a resumed study even rounds as that would."""
        slab = max(_SLAB, 512 * self.plan.schedules * (self.plan.schedules < self.runs))
        for first in range(0, self.runs, slab):
            for batch in batches(self.plan, self.engine, np.arange(first, min(first + slab, self.runs))):
                left = batch.runs[~self.done[batch.runs]]
                if len(left) == len(batch.runs):
                    yield batch
                elif len(left):
                    yield from batches(self.plan, self.engine, left)

    def add(self, batch: Batch, tally: Tally) -> None:
        self.tally.add(tally)
        self.done[batch.runs] = True


@dataclass(eq=False)
class CaseJobs:
    """The jobs of one experiment at one point. Under random timing, or on fixed tasks, a second makes the attacks."""

    name: str
    point: Point
    jobs: list[Job]


def case_jobs(scenario: Scenario, engine: str) -> Iterator[CaseJobs]:
    """Yield every experiment at every point, each built and checked when it is asked for."""
    for number, point in enumerate(points(scenario), 1):
        for place, protocol in enumerate(point.protocols, 1):
            with blame(scenario, point.changes):
                both = list(dict.fromkeys([protocol, protocol.twin()]))
                own, name = engine_for(both, point.timing, engine), f"{number}-{place}"
                plans = [attacking_plan(both[-1], point.timing)]
                if len(both) > 1 or plans[0].own_runs:
                    plans.insert(0, build_plan(protocol, point.timing, attacks=False))
            yield CaseJobs(name, point, [Job(name + "ab"[n], plan, own) for n, plan in enumerate(plans)])


def check_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise InputError(f'the engine is "{engine}". {suggest(engine, ENGINES)}')


def engine_for(protocols: list[Protocol], timing: Timing, wanted: str) -> str:
    """Return the engine for an experiment and its twin."""
    for protocol in protocols if wanted != "simpy" else ():
        vet(protocol, timing)
        if protocol.definition.code is None and wanted == "compiled":
            raise InputError(
                f"experiment.{protocol.experiment.name}.protocol cannot be compiled: {protocol.definition.obstacle} "
                'Or use the engine "simpy" or "auto".'
            )
    return "compiled" if wanted != "simpy" and all(protocol.definition.code for protocol in protocols) else "simpy"
