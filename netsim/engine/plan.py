"""All that one experiment needs in order to run, worked out once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.agents.loads import contended
from netsim.bus.timing import Timing
from netsim.core.kernel import Array
from netsim.eavesdropper.attack_plan import AttackPlan, plan_attacks, runs_wanted
from netsim.eavesdropper.listeners import Listener, listeners
from netsim.eavesdropper.lmmse import GROUPS
from netsim.model.base import Model


@dataclass(frozen=True, eq=False)
class Plan:
    """One experiment's rules, timing and attacks. It never changes, so threads share it, and it can be pickled."""

    protocol: Protocol
    timing: Timing
    attacks: AttackPlan
    own_runs: int = 0  # if not 0, it serves only the attacks: with so many runs, and one schedule for each group

    @property
    def model(self) -> Model:
        return self.protocol.model

    @cached_property
    def contended(self) -> bool:
        """Whether what waits in the queues depends on each run's values."""
        return contended(self.protocol, self.timing)

    @cached_property
    def schedules(self) -> int:
        """How many schedules the runs have between them."""
        scenario = self.model.scenario
        if self.contended:
            return scenario.runs
        if self.own_runs:
            return GROUPS
        if self.timing.random or self.protocol.agent.pairwise:
            return min(scenario.schedules or scenario.runs, scenario.runs)
        return 1

    @property
    def fits_apart(self) -> bool:
        """Whether each group of runs has one schedule of its own, which attacks can therefore know."""
        return 1 < self.schedules <= GROUPS

    @property
    def runs(self) -> int:
        """How many runs differ. When agents read the user's records and nothing is drawn, only their starts do."""
        protocol, timing = self.protocol, self.timing
        drawn = (
            protocol.privacy
            or protocol.rounds
            or protocol.mechanism.inner
            or protocol.is_plugin
            or timing.random
            or timing.qualities["noise"].any()
        )
        return self.own_runs or (self.model.scenario.runs if drawn else self.model.distinct_runs)

    @cached_property
    def deadlines(self) -> list[tuple[int, int, int]]:
        """The instant, the agent and the number of each deadline."""
        protocol, end = self.protocol, self.timing.settings.end
        return [
            (int(share * end) if share < 1 else end, k, number)
            for place, role in enumerate(protocol.roles)
            for number, share in enumerate(role.deadlines if protocol.reacts else ())
            for k in np.flatnonzero(protocol.role_of == place).tolist()
        ]

    def schedule_of(self, runs: Any) -> Any:
        return runs % self.schedules

    def group_of(self, runs: Array) -> Array:
        """Return the runs' groups, which are independent: a schedule is never split, unless it is the only one."""
        return (runs if self.schedules == 1 else self.schedule_of(runs)) % GROUPS

    @cached_property
    def error_limit(self) -> float:
        """A squared error that no stable run reaches: a million times, in length, all that goes into it."""
        model, added = self.model, self.protocol.mechanism.spread
        tasks = (model.prior.mean if model.truth is None else model.truth) ** 2
        spread = model.prior.traces.max() * max(self.timing.scales().max(), 1)
        sources = model.data.sources
        noises = (sources["step"] * sources["noise"] ** 2).max(), self.timing.qualities["noise"].max() ** 2
        return 1e12 * float(tasks.max() + spread + added + sum(noises))


def build_plan(
    protocol: Protocol,
    timing: Timing,
    *,
    attacks: bool = True,
    own_runs: bool = False,
    keeps: Callable[[Listener], bool] = lambda listener: False,
) -> Plan:
    """Return the plan of an experiment, with its attacks or without. `keeps` is as for `plan_attacks`.

    An attacker knows the timing, so a fit needs many runs of one schedule. If the scenario has more schedules than
    groups, the attacks may get their `own_runs`. Those go side by side, and so cost little.
    """
    for separately in protocol.definition.projections:  # once, and not in each thread or worker
        protocol.projection(separately)
    bare, scenario = Plan(protocol, timing, plan_attacks([], protocol, timing, 0)), protocol.model.scenario
    if not attacks:
        return bare
    found, notes = listeners(protocol, timing)
    runs = scenario.runs // bare.schedules if bare.fits_apart else scenario.runs
    own_runs = own_runs and bare.schedules > GROUPS and not bare.contended
    if own_runs:
        least = scenario.runs // (GROUPS if scenario.schedules else GROUPS // 2)
        most = max(scenario.runs // 2, min(scenario.runs, 128))
        runs = min(max(runs_wanted(found, bare.attacks.features), least), most)
    planned = plan_attacks(found, protocol, timing, runs, keeps)
    if bare.contended and planned.regressions:
        planned.centred = planned.centred[:0]  # a reference run would change the queues
        notes.append("No two runs share their timing here, so the attacks do not know it, and more may leak.")
    planned.notes[:0] = notes
    return Plan(protocol, timing, planned, GROUPS * runs * bool(own_runs and planned.regressions))
