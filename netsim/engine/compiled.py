"""The compiled engine: the rules of the built-in protocols, in the order in which SimPy would call them."""

from collections.abc import Callable

import numpy as np

from netsim.agents import averaging, rules
from netsim.agents.averaging import NOBODY
from netsim.bus import mail
from netsim.bus.clocks import next_tick
from netsim.bus.port import ALL, DELIVERY, PROJECTION
from netsim.bus.state import NOTHING, Bus
from netsim.bus.time import NEVER
from netsim.core.kernel import Array, Pinned, compiled, count, kernel
from netsim.eavesdropper.taps import hear_inside, hear_sending
from netsim.engine import queue
from netsim.engine.prefetch import AHEAD, WORTHWHILE, prefetch
from netsim.engine.queue import RANK, SLOT, TIME
from netsim.engine.record import record
from netsim.engine.world import State, World

DONE, FULL, DIVERGED = range(3)
_WINDOW = 1 << 22  # ticks × runs between looks at the progress bar and at Ctrl-C


class CompiledEngine:
    """Runs a world, a window of time after another.

    Ticks depend on nothing else, so those of a window are drawn and sorted first. Each is one number: the time since
    the window's start, and the agent in its low bits. Projections and gossip's deliveries wait in a heap.
    """

    def __init__(self, world: World) -> None:
        self.world, agents = world, world.plan.model.network.size
        self._bits, self._now = agents.bit_length(), 0
        self._expected = max(agents, _WINDOW // (len(world.state.agents.runs) + 64))
        self._window = int(min(self._expected / (1 / world.plan.timing.strides).sum(), 1 << 62 - self._bits)) + 1
        self._others = np.zeros((agents + len(world.state.bus.slots) + 2, 3), np.int64)

    def run(self, report: Callable[[float], None]) -> Array | int:
        """Run to the end, or until an agent diverges. Return the messages that were counted but not sent: none."""
        timing = self.world.plan.timing
        self._now = self._others[0, 0] = 0
        for event in timing.script:
            if not self.advance(event.time - 1, report):
                return 0
            self.world.apply(event)
        self.advance(timing.settings.end, report)
        return 0

    def advance(self, until: int, report: Callable[[float], None]) -> bool:
        """Do all that is due up to and including `until`. Return False if an agent has diverged."""
        world = self.world
        while self._now < until:
            start, self._now = self._now, min(self._now + self._window, until)
            ticks = _ticks(world.pinned, start, self._now, self._bits, self._expected)
            ticks.sort()
            while (stop := _advance(world.pinned, ticks, start, self._bits, self._others, self._now))[0] == FULL:
                world.use(mail.enlarged(world.state.bus))
                self._others = np.resize(
                    self._others, (len(world.state.bus.clocks) + len(world.state.bus.slots) + 2, 3)
                )
                ticks = ticks[stop[1] :]
            if stop[0] == DIVERGED:
                return False
            if self._now < until:
                report(self._now / world.plan.timing.settings.end)
        return True


@compiled
def _ticks(state: Pinned, start: int, end: int, bits: int, expected: int) -> Array:
    bus, ticks = state.value.bus, np.empty(2 * expected, np.int64)
    drawn = _draw_ticks(bus, ticks, start, end, bits)
    while drawn == len(ticks):
        ticks = np.concatenate((ticks, ticks))
        drawn += _draw_ticks(bus, ticks[drawn:], start, end, bits)
    return ticks[:drawn]


@kernel
def _draw_ticks(bus: Bus, ticks: Array, start: int, end: int, bits: int) -> int:
    drawn = 0
    for k in range(len(bus.clocks)):
        time = next_tick(bus, k, start)
        while time <= end and drawn < len(ticks):
            ticks[drawn] = (time - start) << bits | k
            drawn += 1
            time = next_tick(bus, k, time + bus.settings.wait)
    return drawn


@compiled
def _advance(state: Pinned, ticks: Array, start: int, bits: int, others: Array, until: int) -> tuple[int, int]:
    return _loop(state.value, ticks, start, bits, others, until)


@kernel
def _loop(state: State, ticks: Array, start: int, bits: int, others: Array, until: int) -> tuple[int, int]:
    """Return why it stopped, and how many of the ticks are done."""
    agents, bus, taps, recorder = state
    cursor, done, mask = recorder.cursor[0], 0, (1 << bits) - 1
    while True:
        tick = start + (ticks[done] >> bits) if done < len(ticks) else NEVER
        now = min(tick, others[1, TIME] if others[0, 0] else NEVER)
        if cursor.next < len(recorder.times) and recorder.times[cursor.next] <= min(now - 1, until):
            if not record(recorder, agents, bus, taps):
                return DIVERGED, done
            continue
        if now > until:
            return DONE, done
        rank, slot, link, is_reply = ticks[done] & mask if tick == now else others[1, RANK], others[1, SLOT], ALL, False
        if rank >= PROJECTION:
            queue.pop(others)
            _project(state, rank - PROJECTION, now)
            continue
        k = rank if rank < DELIVERY else bus.links[bus.links[(rank - DELIVERY) >> 1].reverse].sender
        if not mail.make_room(bus, k, now):
            return FULL, done
        if rank < DELIVERY:
            done += 1
            if len(bus.clocks) > WORTHWHILE and done + AHEAD < len(ticks):
                prefetch(state, ticks[done:], mask, now)
        else:
            queue.pop(others)
            link, is_reply = (rank - DELIVERY) >> 1, rank & 1 == 1
            mail.deliver(bus, link, slot, now)
        if bus.clocks[k].crashed:
            continue
        if agents.rule == rules.GOSSIP:
            _gossip(state, others, k, link, is_reply, now)
        else:
            _tick(state, k, now)
            queue.push(others, now + bus.settings.wait, PROJECTION + k, 0)


@kernel
def _tick(state: State, k: int, now: int) -> None:
    agents, bus, taps, _ = state
    psi = agents.psi[rules.own(agents, k)]
    rules.adapt(agents, k, psi)
    if agents.rule != rules.ALONE:
        slot = mail.open_slot(bus)
        rules.share(agents, bus, k, psi, bus.payloads[slot])
        mail.broadcast(bus, k, slot, rules.message_rows(agents, k), now, agents.runs, count(agents.lanes))
        hear_sending(taps, agents, bus, k, bus.payloads[slot], ALL, now)
    agents.members[k].steps += 1


@kernel
def _project(state: State, k: int, now: int) -> None:
    agents, bus, taps, _ = state
    if not bus.clocks[k].crashed:
        rules.project(agents, bus, k, now, agents.psi[rules.own(agents, k)], agents.w[rules.own(agents, k)])
        hear_inside(taps, agents, bus, k, now)


@kernel
def _gossip(state: State, others: Array, k: int, incoming: int, is_reply: bool, now: int) -> None:
    """Start an exchange at a tick, when `incoming` is ALL; or else answer the message on that link, and use it."""
    agents, bus, taps, _ = state
    if incoming == ALL:
        agents.members[k].steps += 1
        link = averaging.choose_partner(bus, k, agents.take_turns, now)
    else:
        link = NOBODY if is_reply else bus.links[incoming].reverse
    if link != NOBODY:
        slot, lanes = mail.open_slot(bus), count(agents.lanes)
        for r in range(lanes):
            bus.payloads[slot, 0, r] = agents.w[k, r]
        bus.clocks[k].sendings += 1
        arriving = mail.send(bus, link, slot, 1, now, agents.runs, lanes)
        hear_sending(taps, agents, bus, k, bus.payloads[slot], link, now)
        if arriving != NOTHING:
            queue.push(others, bus.links[link].due, DELIVERY + 2 * link + (incoming != ALL), arriving)
    if incoming != ALL:
        rules.meet_halfway(agents, k, bus.payloads[mail.collect(bus, incoming, now).slot])
        hear_inside(taps, agents, bus, k, now)
