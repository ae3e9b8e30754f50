"""The arrays of the runs that go side by side, and what is done to them between events. Both engines use it."""

from typing import NamedTuple

import numpy as np

from netsim.agents import rules
from netsim.agents.noise import limit_powers
from netsim.agents.rules import Agents
from netsim.bus import mail
from netsim.bus.script import Scripted
from netsim.bus.state import Bus
from netsim.core.kernel import Array, Pinned, aligned, compiled, pin, table
from netsim.eavesdropper.lmmse import GROUPS
from netsim.eavesdropper.taps import Taps, forget
from netsim.engine.plan import Plan
from netsim.engine.record import CURSOR, SEGMENT, Recorder

_SHELF_BYTES = 32e6


class State(NamedTuple):
    agents: Agents
    bus: Bus
    taps: Taps
    recorder: Recorder


class World:
    """Room for `lanes` of these runs at a time; None is for one run, in loops that are compiled for just one."""

    def __init__(self, plan: Plan, runs: Array, lanes: int | None) -> None:
        protocol, timing, survey, width = plan.protocol, plan.timing, plan.survey, lanes or 1
        self.plan, self.runs, self.deal = plan, runs, protocol.deal(runs)
        self.groups, self._rows = np.unique(plan.group_of(runs), return_inverse=True)
        self._starts = tuple(
            map(np.ascontiguousarray, (self.deal.first, self.deal.target, survey.view.constants(self.deal)))
        )
        self.columns, self.scale = slice(0, 0), 1.0
        times, rows = len(timing.records), survey.view.rows
        shelf = (
            (times, int(np.clip(_SHELF_BYTES / (8 * times * rows), 1, min(32, len(runs))))) if lanes is None else (1, 1)
        )
        recorder = Recorder(
            shrink=protocol.shrink,
            limit=plan.error_limit,
            cursor=table(CURSOR, 1),
            times=timing.records,
            curves=aligned(times, 4, width),
            errors=aligned(width),
            moments=survey.moments,
            tiles=survey.tiles,
            views=aligned(*shelf, rows, width),
            segments=table(SEGMENT, 0 if lanes is None else GROUPS),
            sums=np.zeros((len(self.groups), survey.size)),
        )
        bus = timing.new_bus(protocol.experiment, protocol.rows, width)
        self.state = State(protocol.new_agents(lanes, timing.together), bus, survey.view.new_taps(width), recorder)
        self.use(bus)

    def use(self, bus: Bus) -> None:
        """Go on with an enlarged bus."""
        self.state = self.state._replace(bus=bus)
        self.pinned = pin(self.state)

    def start(self, first: int, end: int) -> None:
        """Go to time 0 of some runs, given by their places, that share a schedule. Spare lanes repeat the last."""
        self.columns, segments = slice(first, end), self.state.recorder.segments
        if self.scale != 1:
            self._rescale(1.0)
        if len(segments):
            rows, starts, sizes = np.unique(self._rows[first:end], return_index=True, return_counts=True)
            segments[:] = [*zip(starts, starts + sizes, rows, strict=True), *[(0, 0, 0)] * (GROUPS - len(rows))]
        _start(self.pinned, self.runs, first, end, self.plan.schedule_of(self.runs[first]), *self._starts)

    def row_of(self, place: int) -> int:
        """Return the row of the sums to which a run belongs."""
        return self._rows[place]

    def places_of(self, row: int) -> slice:
        """Return the places of the runs that belong to a row of the sums. A batch is sorted by group."""
        return slice(*np.searchsorted(self._rows, [row, row + 1]))

    def tasks(self) -> Array:
        """Return w° of the current runs, as it is now."""
        tasks, mean = self.deal.tasks[:, self.columns], self.plan.model.prior.mean[:, None]
        return tasks if self.scale == 1 else mean + self.scale**0.5 * (tasks - mean)

    def apply(self, event: Scripted) -> None:
        """Let a scripted event happen."""
        if event.is_fault:
            event.apply(self.state.bus)
            return
        self._rescale(self.scale * event.scale)
        target = self.tasks() + self.deal.mask[:, self.columns]
        self.state.agents.target[:, : target.shape[1]] = target
        self.state.agents.target[:, target.shape[1] :] = target[:, -1:]

    def _rescale(self, scale: float) -> None:
        protocol, self.scale = self.plan.protocol, scale
        self.state.taps.spread[0] = scale**0.5
        if protocol.noise == "limit":
            self.state.agents.noise.powers[0] = limit_powers(protocol.model.prior, protocol.privacy, scale)


@compiled
def _start(
    pinned: Pinned, runs: Array, first: int, end: int, schedule: int, w: Array, target: Array, constants: Array
) -> None:
    agents, bus, taps, recorder = pinned.value
    for r in range(len(agents.runs)):
        agents.runs[r] = runs[min(first + r, end - 1)]
    for rows, source in (agents.w, w), (agents.target, target), (taps.constants, constants):
        for i in range(len(rows)):
            for r in range(len(agents.runs)):
                rows[i, r] = source[i, min(first + r, end - 1)]
    rules.restart(agents)
    mail.clear(bus, schedule)
    forget(taps)
    recorder.cursor[0].next, recorder.cursor[0].culprit = 0, -1
