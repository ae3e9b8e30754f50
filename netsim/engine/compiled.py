"""The compiled engine: the rules of the built-in protocols, in the order in which SimPy would call them."""

from collections.abc import Callable

import numpy as np

from netsim.agents import averaging, rules
from netsim.agents.averaging import NOBODY
from netsim.bus import mail
from netsim.bus.clocks import next_tick
from netsim.bus.port import ALL, DELIVERY, PROJECTION
from netsim.bus.state import NOTHING
from netsim.bus.time import NEVER
from netsim.core.kernel import Array, Pinned, compiled, count, kernel
from netsim.eavesdropper.taps import hear_inside, hear_sending
from netsim.engine import queue
from netsim.engine.queue import RANK, SLOT, TIME
from netsim.engine.record import record
from netsim.engine.world import State, World

DONE, PAUSED, FULL, DIVERGED = range(4)
_BURST = 1 << 22  # events × runs between looks at the progress bar and at Ctrl-C


class CompiledEngine:
    """Runs a world. Ticks have one heap; projections and gossip's deliveries have another, which is mostly tiny."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.ticks = np.zeros((world.plan.model.network.size + 1, 3), np.int64)
        self.others = np.zeros((len(self.ticks) + len(world.state.bus.slots), 3), np.int64)

    def run(self, report: Callable[[float], None]) -> Array | int:
        """Run to the end, or until an agent diverges. Return the messages that were counted but not sent: none."""
        timing = self.world.plan.timing
        self.ticks[0, 0] = self.others[0, 0] = 0
        for event in timing.script:
            if not self.advance(event.time - 1, report):
                return 0
            self.world.apply(event)
        self.advance(timing.settings.end, report)
        return 0

    def advance(self, until: int, report: Callable[[float], None]) -> bool:
        """Do all that is due up to and including `until`. Return False if an agent has diverged."""
        world = self.world
        while True:
            status, now = _advance(world.pinned, self.ticks, self.others, until)
            if status == FULL:
                world.use(mail.enlarged(world.state.bus))
                self.others = np.resize(self.others, (len(self.ticks) + len(world.state.bus.slots), 3))
            elif status == PAUSED:
                report(now / world.plan.timing.settings.end)
            else:
                return status == DONE


@compiled
def _advance(state: Pinned, ticks: Array, others: Array, until: int) -> tuple[int, int]:
    return _loop(state.value, ticks, others, until)


@kernel
def _loop(state: State, ticks: Array, others: Array, until: int) -> tuple[int, int]:
    agents, bus, taps, recorder = state
    cursor, now = recorder.cursor[0], 0
    for k in range(ticks[0, 0], len(bus.clocks)):  # only at the start of a run
        queue.push(ticks, next_tick(bus, k, 0), k, 0)
    for _ in range(_BURST // count(agents.lanes) + 1):
        tick, other = ticks[1, TIME], others[1, TIME] if others[0, 0] else NEVER
        now = min(tick, other)
        if cursor.next < len(recorder.times) and recorder.times[cursor.next] <= min(now - 1, until):
            now = recorder.times[cursor.next]
            if not record(recorder, agents, bus, taps):
                return DIVERGED, now
            continue
        if now > until:
            return DONE, until
        rank, slot, link, is_reply = ticks[1, RANK] if tick <= other else others[1, RANK], others[1, SLOT], ALL, False
        if rank >= PROJECTION:
            queue.pop(others)
            _project(state, rank - PROJECTION, now)
            continue
        k = rank if rank < DELIVERY else bus.links[bus.links[(rank - DELIVERY) >> 1].reverse].sender
        if not mail.make_room(bus, k, now):
            return FULL, now
        if rank < DELIVERY:
            queue.replace_first(ticks, next_tick(bus, k, now + bus.settings.wait), k, 0)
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
    return PAUSED, now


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
