"""The compiled engine: the agents' traced steps, in the order in which SimPy would take them. It knows no protocol."""

from collections.abc import Callable

import numpy as np

from netsim.agents import projection
from netsim.agents.frame import DEADLINE, PROJECT, RECEIVE, REPORT, SCALE, START, STARTED, TICK, Agents
from netsim.bus import mail, meters, queues
from netsim.bus.clocks import drift_time, next_tick
from netsim.bus.mail import ALL, NOBODY
from netsim.bus.port import DELIVERY, PROJECTION
from netsim.bus.state import NOTHING, Bus
from netsim.bus.time import NEVER
from netsim.core import draws
from netsim.core.kernel import Array, aligned, compiled, count, kernel, signed
from netsim.core.pinning import address_of, call, pin, pointer, start_of
from netsim.eavesdropper.taps import Taps
from netsim.engine import queue
from netsim.engine.prefetch import AHEAD, WORTHWHILE, prefetch
from netsim.engine.queue import RANK, SLOT, TIME
from netsim.engine.record import Recorder
from netsim.engine.state import BatchState
from netsim.tracing import machine
from netsim.tracing.sorting import sort_rows

DONE, FULL, DIVERGED = range(3)
_WINDOW = 1 << 22  # ticks × runs between looks at the progress bar and at Ctrl-C


class CompiledEngine:
    """Runs a batch, a window of time after another.

    Ticks depend on nothing else, so those of a window are drawn and sorted first. Each is one number: the time since
    the window's start, and the agent in its low bits. All other events wait in a queue.
    """

    traced = True

    def __init__(self, state: BatchState) -> None:
        self.state, plan, agents = state, state.plan, state.plan.model.network.size
        self._bits, self._now = agents.bit_length(), 0
        self._expected = max(agents, _WINDOW // (len(state.arrays.bus.runs.numbers) + 64))
        self._window = int(min(self._expected / (1 / plan.timing.strides).sum(), 1 << 62 - self._bits)) + 1
        self._ticks = np.empty(2 * self._expected, np.int64)
        self._deadlines = np.array(sorted(plan.deadlines), np.int64).reshape(-1, 3) + np.array([0, PROJECTION, 0])
        self._others = np.zeros((agents + len(self._deadlines) + len(state.arrays.bus.outgoing) + 2, 3), np.int64)
        self._link()

    def _link(self) -> None:
        """Compile the steps, and tell them through the frame where all else is."""
        definition, (agents, bus, _, _) = self.state.plan.protocol.definition, self.state.arrays
        code, width = definition.code, len(bus.runs.numbers)
        assert code is not None
        addresses = np.array([machine.address(text, agents.lanes) for text in code.functions.texts])
        numbers = pointer(code.functions.numbers) + 8 * code.functions.firsts
        for column, values in enumerate((addresses[code.functions.which], numbers)):
            agents.functions[..., column] = np.where(code.programs >= 0, values[code.programs], 0)
        arrays = {"scratch": aligned(code.scratch[0]), "wide_scratch": aligned(code.scratch[1], width)}
        arrays |= {"constants": code.constants, "recorded": agents.recorded, "run_numbers": bus.runs.numbers}
        arrays |= {name: getattr(agents.inbox, name) for name in ("messages", "present", "arrived")}
        arrays["outgoing"] = agents.outgoing
        runs, inbox, tables = pin(bus.runs), pin(agents.inbox), pin(agents.projection)
        self._kept = arrays, runs, inbox, tables  # the frame has only their addresses
        fields = {name: pointer(array) for name, array in arrays.items()}
        fields |= {"runs": runs.address, "inbox": inbox.address, "projection": tables.address}
        fields["draw"] = address_of(draws.draw, runs, *[0] * 5)
        fields["gather"] = address_of(mail.gather, self.state.pinned.bus, inbox, 0, 0)
        if definition.projections:
            fields["project"] = address_of(projection.kernel_for(agents.projection), tables, inbox, *[0] * 4)
        if code.sorts:
            fields["sort"] = address_of(sort_rows, *[0] * 6)
        for name, value in fields.items():
            agents.frame[name] = value

    def run(self, report: Callable[[float], None], until: int = NEVER) -> None:
        """Run from time 0 to the end, or until an agent diverges."""
        timing, end = self.state.plan.timing, min(until, self.state.plan.timing.settings.end)
        self._now = 0
        _begin(self.state.pinned.agents, self.state.pinned.bus, self._others, self._deadlines)
        for event in timing.script:
            if event.time <= end:
                if not self.advance(event.time - 1, report):
                    return
                self.state.apply(event)
        self.advance(end, report)

    def advance(self, until: int, report: Callable[[float], None]) -> bool:
        """Do all that is due up to and including `until`. Return False if an agent has diverged."""
        state = self.state
        while self._now < until:
            start, self._now = self._now, min(self._now + self._window, until)
            drawn = _draw_ticks(state.pinned.bus, self._ticks, start, self._now, self._bits)
            while drawn == len(self._ticks):
                self._ticks = np.resize(self._ticks, 2 * drawn)
                drawn += _draw_ticks(state.pinned.bus, self._ticks[drawn:], start, self._now, self._bits)
            ticks = self._ticks[:drawn]
            ticks.sort()
            while (stop := _advance(*state.pinned, ticks, start, self._bits, self._others, self._now))[0] == FULL:
                if self._others[0, 0] + len(state.arrays.bus.outgoing) + 2 > len(self._others):
                    self._others = np.resize(self._others, (2 * len(self._others), 3))
                else:
                    state.use(mail.enlarged(state.arrays.bus))
                ticks = ticks[stop[1] :]
            if stop[0] == DIVERGED:
                return False
            if self._now < until:
                report(self._now / state.plan.timing.settings.end)
        return True


@compiled
def _draw_ticks(bus: Bus, ticks: Array, start: int, end: int, bits: int) -> int:
    drawn = 0
    for k in range(len(bus.clocks)):
        time = next_tick(bus, k, start)
        while time <= end and drawn < len(ticks):
            ticks[drawn] = (time - start) << bits | k
            drawn += 1
            time = next_tick(bus, k, time + bus.settings.wait)
    return drawn


@kernel
def _act(agents: Agents, bus: Bus, step: int, k: int, now: int, argument: int) -> int:
    """Let agent k take a step. If it has written a message, return 1 + how many numbers that holds."""
    member, frame, lanes = agents.members[np.uint64(k)], agents.frame[0], count(agents.lanes)
    function, rows = agents.functions[member.kind, np.uint64(step)], 8 * lanes * signed(member.first)
    if not function[0]:
        return 0
    frame.w, frame.psi, frame.truth = (
        start_of(agents.w) + rows,
        start_of(agents.psi) + rows,
        start_of(agents.truth) + rows,
    )
    frame.mask, frame.estimate = start_of(agents.masks) + rows, start_of(agents.estimates) + rows
    frame.state = start_of(agents.state) + 8 * lanes * signed(member.state)
    frame.scalars = start_of(agents.scalars) + 8 * signed(member.scalars)
    frame.own = start_of(agents.own) + 8 * signed(member.own)
    frame.ahead = start_of(agents.ahead) + 8 * agents.ahead.shape[1] * k
    frame.k, frame.now, frame.projected, frame.argument, frame.bus = k, now, member.projected, argument, start_of(bus)
    frame.ticks = member.steps - (step == PROJECT)
    frame.occasion = member.calls if step >= RECEIVE else frame.ticks
    return call(function[0], (start_of(agents.frame), function[1], lanes))


@compiled
def _begin(agents: Agents, bus: Bus, others: Array, deadlines: Array) -> None:
    """Start every agent, hand over what they then send, and put their deadlines in the heap."""
    frame, block = agents.frame[0], 8 * agents.greetings.shape[1] * agents.greetings.shape[2]
    for step in START, STARTED:
        for k in range(len(agents.members)):
            first = block * signed(bus.clocks[k].first)
            frame.greeting, frame.greeted = start_of(agents.greetings) + first, start_of(agents.greeted) + first
            written = _act(agents, bus, step, k, 0, 0)
            if written:
                meters.greet(bus, k, written - 1)
        for e in range(len(agents.greeted) if step == START else 0):
            for i in range(agents.greeted.shape[1]):
                for r in range(agents.greeted.shape[2]):
                    agents.greeted[e, i, r] = agents.greetings[bus.links[e].reverse, i, r]
    others[0, 0], others[0, 1] = len(deadlines), 0
    for n in range(len(deadlines)):  # sorted, they make a heap
        others[1 + n, TIME], others[1 + n, RANK], others[1 + n, SLOT] = (
            deadlines[n, 0],
            deadlines[n, 1],
            deadlines[n, 2],
        )


@compiled
def _advance(
    agents: Agents,
    bus: Bus,
    taps: Taps,
    recorder: Recorder,
    ticks: Array,
    start: int,
    bits: int,
    others: Array,
    until: int,
) -> tuple[int, int]:
    """Return why it stopped, and how many of the ticks are done."""
    cursor, kernels, done, mask, waking = (
        recorder.cursor[0],
        recorder.kernels[0],
        0,
        (1 << bits) - 1,
        bus.settings.waking,
    )
    drift = drift_time(bus.settings, cursor.period)
    while True:
        tick = start + (ticks[done] >> bits) if done < len(ticks) else NEVER
        other = others[queue.first(others)]
        now = min(drift, tick, other[TIME] if others[0, 0] else NEVER)
        if cursor.next < len(recorder.times) and recorder.times[cursor.next] <= min(now - 1, until):
            for k in range(len(agents.members) if agents.functions[0, REPORT, 0] else 0):
                _act(agents, bus, REPORT, k, recorder.times[cursor.next], 0)
            if not call(kernels.record, (recorder, agents, bus, taps)):
                return DIVERGED, done
            continue
        if now > until:
            return DONE, done
        if now == drift:
            places = start_of(agents.truth), start_of(agents.masks), start_of(agents.frame) + SCALE
            call(kernels.drift, (agents.drift, bus.runs, *places, cursor.period))
            cursor.period += 1
            drift = drift_time(bus.settings, cursor.period)
            continue

        # Find out what is next: the step, its agent and argument, and the link for any message.
        rank, argument, link = ticks[done] & mask if tick == now else other[RANK], other[SLOT], ALL
        if rank < DELIVERY:
            step, k = TICK, rank
        elif rank < PROJECTION:
            step, link = RECEIVE, signed(bus.links[(rank - DELIVERY) >> 1].reverse)
            k = signed(bus.links[link].sender)
        else:
            step, k = DEADLINE if waking else PROJECT, rank - PROJECTION
        if step != PROJECT and (others[0, 0] + len(bus.outgoing) + 2 > len(others) or not mail.make_room(bus, k, now)):
            return FULL, done
        if step == TICK:
            done += 1
            if len(bus.clocks) > WORTHWHILE and done + AHEAD < len(ticks):
                prefetch(agents, bus, taps, ticks[done:], mask, now)
        elif waking:
            queue.pop(others)
        else:
            queue.leave(others)
        if step == RECEIVE:
            if argument == NOTHING:  # no arrival, but the turn of a message in a queue
                _await_on(bus, others, (rank - DELIVERY) >> 1, queues.launch(bus, (rank - DELIVERY) >> 1))
                continue
            mail.deliver(bus, (rank - DELIVERY) >> 1, argument, now)
            agents.frame[0].incoming, argument = start_of(bus.payloads[argument]), rank & 1
            link = link if agents.pairwise else ALL
        if bus.clocks[k].crashed:
            continue

        member = agents.members[k]
        if step == TICK and agents.pairwise:
            link = mail.choose_partner(bus, k, agents.take_turns, now)
        if link != NOBODY:
            for n in range(mail.open_message(bus, k) if step != PROJECT and agents.talks else 0):
                agents.outgoing[n] = start_of(bus.payloads[bus.outgoing[n]])
            written = _act(agents, bus, step, k, now, argument)
            if written:
                meters.weigh(bus, k, written - 1, step == RECEIVE)
                mail.post(bus, k, link, now)
                if taps.first_stream[k] < taps.first_stream[k + 1]:
                    call(kernels.hear_sending, (taps, agents, bus, k, link, now))
                if waking:
                    _await(bus, others, k, link, step == RECEIVE)
        if step == TICK:
            member.steps += 1
            if not waking:
                queue.join(others, now + bus.settings.wait, PROJECTION + k)
        else:
            member.calls, member.projected = member.calls + 1, now
            if kernels.hear_inside:
                call(kernels.hear_inside, (taps, agents, bus, k, now))


@kernel
def _await(bus: Bus, others: Array, k: int, link: int, is_reply: bool) -> None:
    """Put in the heap the arrivals of the message that agent k has just sent."""
    first, end = mail.incoming(bus, k, link)
    for back in range(first, end):
        _await_on(bus, others, signed(bus.links[back].reverse), is_reply)


@kernel
def _await_on(bus: Bus, others: Array, e: int, is_reply: bool) -> None:
    """Put in the heap the arrival of the message that link e has just begun to send, and the turn of the next."""
    if bus.links[e].due >= 0:
        queue.push(others, bus.links[e].due, DELIVERY + 2 * e + is_reply, bus.links[e].held)
    turn = queues.alarm(bus, e) if len(bus.queues) else -1
    if turn >= 0:
        queue.push(others, turn, DELIVERY + 2 * e, NOTHING)
