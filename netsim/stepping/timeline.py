"""Keep one run and its companions at the same instant. To go back, both start again and meet the same faults."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Generic, Protocol, TypeVar

import numpy as np

from netsim.bus.script import Scripted
from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.engine.plan import Plan
from netsim.stepping.actions import Action
from netsim.stepping.stepper import Diverged, Shown, Stepper

_SOON = 1000  # units: about a millionth of a period


class _Listening(Protocol):
    def attach(self, stepper: Stepper) -> None: ...
    def detach(self) -> None: ...
    def record(self) -> None: ...


A = TypeVar("A", bound=_Listening)


class Timeline(Generic[A]):
    """Run 0, which is `shown`, and the companions: other runs on its schedule, from which the `attackers` learn."""

    def __init__(self, plan: Plan, companion_plan: Plan) -> None:
        self._plan, self.model, self.network, self.timing = plan, plan.model, plan.model.network, plan.timing
        self.companion_plan, self.companions = companion_plan, companion_plan.model.scenario.runs
        self.duration = self.model.scenario.duration
        self.attackers: dict[str, A] = {}  # by name, with those that were removed
        self._faults: dict[Action, Scripted] = {}
        self._companions: Stepper | None = None

    @property
    def now(self) -> float:
        return self.timing.base.time(self._instant)

    @property
    def soon(self) -> float:
        """When an action takes effect: just after now, as a file can hold it exactly. At 0 no agent has acted yet."""
        return self.timing.base.time((self._instant // _SOON + 1) * _SOON) if self._instant else 0.0

    @property
    def errors(self) -> Array:
        """Each agent's squared error, in agent order."""
        return self.shown.errors()

    @property
    def crashed(self) -> list[str]:
        """The agents that are down, or have just been told to crash."""
        return [self.network.ids[fault.agent] for fault in self._broken() if fault.agent is not None]

    @property
    def cuts(self) -> list[tuple[str, ...]]:
        """The links that are cut."""
        ends = (sorted(self.network.senders[list(fault.links)]) for fault in self._broken() if fault.links)
        return [tuple(self.network.ids[k] for k in pair) for pair in ends]

    @property
    def companions_now(self) -> float:
        """The time that the companions have reached."""
        return self.timing.base.time(self._companions.position[0]) if self._companions else 0.0

    def caught_up(self, until: float = math.inf) -> Stepper:
        """Return the companions, at the same event as the shown run, or `until` a time on their way to it.

        They move only when an eavesdropper needs them.
        """
        if self._companions is None:
            self._companions = Stepper(self.companion_plan, np.arange(1, self.companions + 1), self._script())
            for attacker in self.attackers.values():
                attacker.attach(self._companions)
        try:
            self._companions.go_to(self.shown.position if until >= self.now else (self._units(until), None))
        except BaseException:  # an interrupt ends an agent's process, so they must start again
            self._companions = None
            raise
        return self._companions

    @property
    def _instant(self) -> int:
        return self.shown.position[0]

    @property
    def _recorded(self) -> int:
        return int(self.shown.state.arrays.recorder.cursor[0]["next"])

    def _units(self, time: object) -> int:
        if not isinstance(time, Real) or not 0 <= float(time) < math.inf:
            raise InputError(f"the time is {time!r}; expected a number from 0 to {self.duration:g}.")
        # Under Poisson clocks `now` has more digits than `units` keeps.
        return self._instant if time == self.now else self.timing.base.units(float(time))

    def _steppers(self) -> list[Stepper]:
        return [self.shown] if self._companions is None else [self.shown, self._companions]

    def _script(self) -> list[Scripted]:
        return list(self._faults.values())

    def _broken(self) -> list[Scripted]:
        past = [fault for fault in self.timing.script if fault.time <= self._instant]
        past += [fault for action, fault in self._faults.items() if action.instant <= self._instant]
        last = {(fault.agent, frozenset(fault.links)): fault for fault in sorted(past, key=lambda fault: fault.time)}
        return [fault for fault in last.values() if fault.broken]

    def _replay(self, instant: int) -> None:
        """Start again and run to an instant, because a SimPy environment cannot be copied."""
        self.shown = Shown(self._plan, self._script())
        self._companions = None
        for attacker in self.attackers.values():
            attacker.detach()
            attacker.attach(self.shown)
        self.shown.traffic.go_fast(instant)
        self._advance(instant)

    def _advance(self, until: int) -> None:
        """Do and record all that is due up to and including an instant."""
        records, shown = self.timing.records, self.shown
        while self._recorded < len(records) and (instant := int(records[self._recorded])) <= until:
            shown.go_to((instant, None))
            if not shown.processes.record():
                culprit = self.network.ids[shown.state.arrays.recorder.cursor[0]["culprit"]]
                raise Diverged(
                    f"Agent {culprit} has diverged by time {self.now:g}. `netsim check` looks for the cause."
                )
            for attacker in self.attackers.values():
                attacker.record()
        shown.go_to((until, None))

    @contextmanager
    def _moving(self) -> Iterator[None]:
        """After an interrupt, a plugin's error or a divergence, go back to the last recorded time, which was sound."""
        try:
            yield
        except BaseException:
            self._replay(int(self.timing.records[self._recorded - 1]) if self._recorded else 0)
            raise
