"""The arrays of the runs that go side by side, and what is done to them between events. Both engines use it."""

from typing import NamedTuple

import numpy as np

from netsim.agents.frame import FRAME, MEMBER, Agents
from netsim.agents.patches import NO_PROJECTION, with_room
from netsim.bus import mail
from netsim.bus.script import Scripted
from netsim.bus.state import Bus, new_inbox
from netsim.core.draws import Runs
from netsim.core.kernel import Array, aligned, compiled, offsets, table
from netsim.core.pages import paged
from netsim.core.pinning import address_of, pin, pointer
from netsim.eavesdropper import taps
from netsim.eavesdropper.lmmse import GROUPS
from netsim.eavesdropper.taps import Taps
from netsim.engine import record
from netsim.engine.plan import Plan
from netsim.engine.record import CURSOR, KERNELS, SEGMENT, Recorder
from netsim.model import drift


class Arrays(NamedTuple):
    agents: Agents
    bus: Bus
    taps: Taps
    recorder: Recorder


class BatchState:
    """Room for `lanes` of these runs at a time; None is for one run, in loops that are compiled for just one."""

    arrays: Arrays
    pinned: Arrays

    def __init__(self, plan: Plan, runs: Array, lanes: int | None, traced: bool) -> None:
        protocol, timing, attacks, width = plan.protocol, plan.timing, plan.attacks, lanes or 1
        self.plan, self.columns, self.scale = plan, slice(0, 0), 1.0
        sums = self._draw(runs)
        recorder = Recorder(
            kernels=table(KERNELS, 1),
            limit=plan.error_limit,
            honest=protocol.honest,
            cursor=table(CURSOR, 1),
            times=timing.records,
            curves=paged(len(timing.records), record.RECORDED + 2 * len(protocol.definition.recorded), width),
            errors=aligned(width),
            moments=attacks.moments,
            tiles=attacks.tiles,
            features=aligned(attacks.features.rows, width),
            centred=attacks.centred,
            segments=table(SEGMENT, GROUPS * bool(attacks.regressions)),
            sums=sums,
        )
        side_by_side = Runs(plan.model.seed, lanes, aligned(width, dtype=np.int64))
        bus = timing.new_bus(protocol.bus_settings(timing.settings)._replace(contended=plan.contended), side_by_side)
        agents = self._new_agents(lanes, bus, traced)
        self.arrays = Arrays(agents, bus, attacks.features.new_taps(width), recorder)
        self.use(bus)

    def reuse(self, runs: Array) -> None:
        """Go on to another batch of the same plan, which gets sums of its own."""
        recorder = self.arrays.recorder._replace(sums=self._draw(runs))
        self.arrays, self.pinned = self.arrays._replace(recorder=recorder), self.pinned._replace(recorder=pin(recorder))

    def _draw(self, runs: Array) -> Array:
        """Draw how these runs start, and return room for the sums of their groups."""
        plan, attacks = self.plan, self.plan.attacks
        # Where features are centred, the last lane has the first run of the chunk's schedule.
        self._references = np.unique(plan.schedule_of(runs)) if len(attacks.centred) else runs[:0]
        every = np.append(runs, self._references)
        self.runs, self.initial = runs, plan.protocol.initial_state(every)
        self.groups, self._rows = np.unique(plan.group_of(runs), return_inverse=True)
        first, (tasks, masks, _, goals) = self.initial.first, self.initial
        self._starts = pin(
            _Starts(
                np.ascontiguousarray(every, np.int64),
                *map(np.ascontiguousarray, (first, tasks, tasks[:0] if masks is None else masks)),
                *map(
                    np.ascontiguousarray,
                    (goals[:0] if goals is tasks else goals, attacks.features.constants(self.initial, every)),
                ),
            )
        )
        return paged(len(self.groups), attacks.size)

    def _new_agents(self, lanes: int | None, bus: Bus, traced: bool) -> Agents:
        """Return room for all agents. Unless they are `traced`, they keep their state themselves."""
        protocol, model, width = self.plan.protocol, self.plan.model, lanes or 1
        definition, network, coordinates = protocol.definition, model.network, model.starts[-1]
        code = definition.code if traced else None
        members = table(MEMBER, network.size, first=model.starts[:-1], rows=model.sizes)
        ends = {"state": 0, "scalars": 0}
        if code:
            members["kind"] = code.kinds
            for name, sizes in zip(("state", "scalars", "own"), code.sizes.T, strict=True):
                bounds = offsets(sizes[code.kinds])
                members[name], ends[name] = bounds[:-1], bounds[-1]
        elif any(definition.state):  # insiders show theirs here
            bounds = offsets([definition.state_rows(k) for k in range(network.size)])
            members["state"], ends["state"] = bounds[:-1], bounds[-1]
        truth, w = aligned(coordinates, width), aligned(coordinates, width)
        greetings = len(network.senders) * bool(definition.greeting.rows), definition.greeting.rows, width
        tables = protocol.projection(*definition.projections) if code and definition.projections else NO_PROJECTION
        return Agents(
            lanes=lanes,
            talks=protocol.agent.talks,
            pairwise=protocol.agent.pairwise,
            take_turns=bool(self.plan.timing.together),
            members=members,
            truth=truth,
            goals=truth if self.initial.goals is self.initial.tasks else aligned(coordinates, width),
            masks=aligned(coordinates * protocol.masked, width),
            drift=drift.new_drift(model, protocol.mechanism.mask_variance * protocol.mechanism.drifts, width),
            w=w,
            psi=aligned(coordinates, width),
            estimates=w if code and not code.reports else aligned(coordinates, width),
            recorded=aligned(2 * len(definition.recorded), width),
            greetings=aligned(*greetings),
            greeted=aligned(*greetings),
            state=aligned(ends["state"], width),
            scalars=aligned(ends["scalars"]),
            own=code.own if code else np.zeros(0),
            ahead=aligned(network.size, code.ahead if code and lanes is None else 0),
            functions=np.zeros((*(code.programs.shape if code else (0, 0)), 2), np.int64),
            frame=table(FRAME, 1, prior_scale=1.0),
            outgoing=np.zeros(len(bus.outgoing), np.int64),
            inbox=new_inbox(len(bus.outgoing), bus.settings.slot_rows, lanes, own=False),
            projection=tables
            if tables is NO_PROJECTION
            else with_room(tables, width if protocol.mechanism.by_run else 1),
        )

    def use(self, bus: Bus) -> None:
        """Go on with an enlarged bus."""
        self.arrays = self.arrays._replace(bus=bus)
        self.pinned = Arrays(*map(pin, self.arrays))
        (agents, bus, heard, recorder), features = self.pinned, self.plan.attacks.features
        self.arrays.recorder.kernels[0] = (
            address_of(taps.look, heard, agents, bus, 0, 0, 0, 0) if features.probes else 0,
            address_of(record.add_products, recorder, 0) if features.probes else 0,
            address_of(record.record, recorder, agents, bus, heard),
            address_of(taps.hear_sending, heard, agents, bus, 0, 0, 0) if features.has_streams else 0,
            address_of(taps.hear_inside, heard, agents, bus, 0, 0) if features.has_insiders else 0,
            address_of(drift.move, pin(self.arrays.agents.drift), pin(self.arrays.bus.runs), 0, 0, 0, 0)
            if self.plan.model.drift
            else 0,
        )

    def start(self, first: int, end: int) -> None:
        """Go to time 0 of some runs, given by their places, that share a schedule. Spare lanes repeat a run."""
        self.columns, segments, self.scale = slice(first, end), self.arrays.recorder.segments, 1.0
        if len(segments):
            rows, starts, sizes = np.unique(self._rows[first:end], return_index=True, return_counts=True)
            segments[:] = [*zip(starts, starts + sizes, rows, strict=True), *[(0, 0, 0)] * (GROUPS - len(rows))]
        schedule = int(self.plan.schedule_of(self.runs[first]))
        spare = len(self.runs) + int(self._references.searchsorted(schedule)) if len(self._references) else end - 1
        _start(*self.pinned, self._starts, first, end, spare, schedule)

    def kept(self) -> Array:
        """Return the numbers of the chunk's runs, and below them the features that are kept, as they are now."""
        features, attacks, (agents, bus, heard, _) = self.arrays.recorder.features, self.plan.attacks, self.pinned
        place = pointer(features), len(features), int(self.plan.timing.records[-1])
        taps.look(heard, agents, bus, len(attacks.features.probes), *place)
        runs = self.runs[self.columns]
        return np.vstack([runs, features[attacks.kept, : len(runs)]])[:, runs < attacks.kept_runs]

    def places_of(self, row: int) -> slice:
        """Return the places of the runs that belong to a row of the sums. A batch is sorted by group."""
        return slice(*np.searchsorted(self._rows, [row, row + 1]))

    def apply(self, event: Scripted) -> None:
        """Let a scripted event happen."""
        if event.is_fault:
            event.apply(self.arrays.bus)
            return
        self.scale *= event.scale
        agents, mean = self.arrays.agents, self.plan.model.prior.mean[:, None]
        agents.frame["prior_scale"] = self.scale
        agents.truth[:] = mean + event.scale**0.5 * (agents.truth - mean)


class _Starts(NamedTuple):
    """Each has a column for each run of the batch."""

    runs: Array
    w: Array
    truth: Array
    masks: Array
    goals: Array
    constants: Array


@compiled
def _start(
    agents: Agents,
    bus: Bus,
    heard: Taps,
    recorder: Recorder,
    starts: _Starts,
    first: int,
    end: int,
    spare: int,
    schedule: int,
) -> None:
    lanes = len(bus.runs.numbers)
    for r in range(lanes):
        bus.runs.numbers[r] = starts.runs[first + r if first + r < end else spare]
    for rows, source in (
        (agents.w, starts.w),
        (agents.psi, starts.w),
        (agents.truth, starts.truth),
        (agents.masks, starts.masks),
        (agents.goals, starts.goals),
        (heard.constants, starts.constants),
    ):
        for i in range(len(source)):
            for r in range(lanes):
                rows[i, r] = source[i, first + r if first + r < end else spare]
    for k in range(len(agents.members)):
        agents.members[k].steps = agents.members[k].calls = agents.members[k].projected = 0
    agents.frame[0].prior_scale = 1.0
    mail.clear(bus, schedule)
    taps.forget(heard)
    recorder.cursor[0].next, recorder.cursor[0].period, recorder.cursor[0].culprit = 0, 1, -1
