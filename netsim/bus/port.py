"""The bus as SimPy processes meet it: each agent has a port, through which it waits, sends and receives."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import simpy

from netsim.bus import mail
from netsim.bus.clocks import next_tick
from netsim.bus.state import NOTHING, UNMARKED, Bus
from netsim.bus.time import NEVER
from netsim.core.kernel import Array, Pinned, compiled_step, kernel, pin

# The order of what happens within one instant. The number of the agent or link is added, to break ties.
SCRIPT, TICK, DELIVERY, PROJECTION, RECORD = (phase << 40 for phase in range(1, 6))
ALL = -1  # in place of a link
FULL = -2


class Moment(simpy.Event):
    """A timeout with a place in the order of its instant. SimPy's own timeouts all have one priority."""

    def __init__(self, env: simpy.Environment, delay: int, rank: Any, value: Any = None) -> None:
        self.env, self.callbacks, self._ok, self._value = env, [], True, value
        env.schedule(self, rank, delay)


class Calendar(simpy.Environment):
    """SimPy's clock, with a look at what comes next."""

    now: int

    def upcoming(self) -> tuple[Any, int, Any]:
        """Return the time, the rank and the value of the next event."""
        if not self._queue:
            return NEVER, RECORD, None
        time, rank, _, event = self._queue[0]
        return time, rank, event.value


class Exchange:
    """What the ports share: SimPy's clock, in units, the bus, and whoever watches."""

    def __init__(self, bus: Bus, runs: Array) -> None:
        self.env, self.runs = Calendar(), runs
        self.ports: list[Port] = []
        self.on_send: list[Callable[[int, Array, int], None]] = []  # the sender, the message, its link or ALL
        self.on_update: list[Callable[[int], None]] = []  # the agent that has just used its messages
        self.unsent = np.zeros((3, len(runs)), np.int64)  # of those sent, lost and late: in runs that kept silent
        self.use(bus)

    @property
    def now(self) -> int:
        return self.env.now

    def use(self, bus: Bus) -> None:
        self.bus, self.pinned = bus, pin(bus)

    def enlarge(self) -> None:
        self.use(mail.enlarged(self.bus))


class Port:
    """Agent k's end of the bus. A message is an array with a column for each run, and σ² in its last row."""

    def __init__(self, exchange: Exchange, k: int) -> None:
        self.exchange, self.k, self._env = exchange, k, exchange.env
        self.incoming = range(exchange.bus.clocks["first"][k], exchange.bus.clocks["end"][k])
        self.receive: Callable[[int, Array, bool], None]  # for messages that were sent to this agent alone
        self._crashed, self._wait, self._busy_until = exchange.bus.clocks["crashed"], exchange.bus.settings.wait, 0
        self.sends: Array | None = None  # the runs in which the last message was sent, or None for all
        self._said: Array | None = None  # the last value in each run, once only some runs have sent
        self._in_part = False
        self._stamps: dict[int, Array] = {}  # by link: when the message that each run holds was sent
        exchange.ports.append(self)

    @property
    def crashed(self) -> bool:
        return self._crashed[self.k]

    def tick(self) -> Moment:
        """Return the next tick that does not fall inside the last one's wait."""
        time = _next_tick(self.exchange.pinned, self.k, self._busy_until)
        self._busy_until = time + self._wait
        return Moment(self._env, time - self._env.now, TICK + self.k)

    def wait(self) -> Moment:
        """Return the moment at which to project."""
        return Moment(self._env, self._wait, PROJECTION + self.k)

    def broadcast(self, message: Array, sends: Array | None = None, power_by_run: bool = False) -> None:
        """Send to all neighbours. In runs that `sends` does not mark, receivers and taps keep the old value.

        They keep the old σ² only if it differs by run. If all runs share one, no run's silence may hold it back.
        """
        exchange, self.sends = self.exchange, sends
        if sends is None and not self._in_part:
            while not _broadcast(exchange.pinned, self.k, message, self._env.now, exchange.runs):
                exchange.enlarge()
            self._said = message.copy()
        else:
            sends = np.ones(len(exchange.runs), bool) if sends is None else sends
            message = self._broadcast_in_part(message, sends, slice(None if power_by_run else -1))
        for watch in exchange.on_send:
            watch(self.k, message, ALL)

    def send(self, link: int, message: Array, is_reply: bool) -> None:
        """Send on one link. The receiver is woken when the message arrives."""
        exchange = self.exchange
        slot = self._transmit(link, message, fresh=True)
        for watch in exchange.on_send:
            watch(self.k, message, link)
        if slot != NOTHING:
            self._on_arrival(link, 2 * link + is_reply, lambda: self._deliver(link, slot, len(message) - 1, is_reply))

    def updated(self) -> None:
        """Say that the agent has used its messages."""
        for watch in self.exchange.on_update:
            watch(self.k)

    def newest(self, link: int) -> Array | None:
        """Return the newest message on an incoming link, padded to the longest; None if its sender is absent."""
        slot, is_present = _newest(self.exchange.pinned, link, self.exchange.now)
        return self.exchange.bus.payloads[slot].copy() if is_present else None

    def _transmit(self, link: int, message: Array, fresh: bool) -> int:
        exchange = self.exchange
        while (slot := _transmit(exchange.pinned, link, message, fresh, exchange.now, exchange.runs)) == FULL:
            exchange.enlarge()
        return slot

    def _hand_over(self, link: int, slot: int) -> None:
        while not _deliver(self.exchange.pinned, link, slot, self.exchange.now):
            self.exchange.enlarge()

    def _on_arrival(self, link: int, rank: int, action: Callable[[], None]) -> None:
        delay = int(self.exchange.bus.links["due"][link]) - self.exchange.now
        Moment(self._env, delay, DELIVERY + rank).callbacks.append(lambda _: action())

    def _deliver(self, link: int, slot: int, rows: int, is_reply: bool) -> None:
        exchange, back = self.exchange, int(self.exchange.bus.links["reverse"][link])
        receiver, message = (
            exchange.ports[exchange.bus.links["sender"][back]],
            exchange.bus.payloads[slot, :rows].copy(),
        )
        self._hand_over(link, slot)
        if not receiver.crashed:
            receiver.receive(back, message, is_reply)

    def _broadcast_in_part(self, message: Array, sends: Array, rows: slice) -> Array:
        """Runs now differ in which message is their newest, so each arrival is an event that merges them run by run."""
        exchange, before, stamps = self.exchange, self._counts(), np.append(sends, True) * self.exchange.now
        for position, link in enumerate(exchange.bus.links["reverse"][self.incoming].tolist()):
            if (slot := self._transmit(link, message, fresh=not position)) != NOTHING:
                self._on_arrival(link, 2 * link, partial(self._merge, link, slot, stamps, rows))
        exchange.unsent += np.outer(np.subtract(self._counts(), before), ~sends)
        old, self._said = _unheard(message) if self._said is None else self._said, message.copy()
        np.copyto(self._said[rows], old[rows], where=~sends)
        self._in_part = True
        return self._said

    def _counts(self) -> tuple[int, int, int]:
        header = self.exchange.bus.header[0]
        return header["sent"], header["lost"], header["late"]

    def _merge(self, link: int, slot: int, stamps: Array, rows: slice) -> None:
        """Let a message arrive. `stamps` has when it was sent in each run, or 0, and last when it was sent at all."""
        exchange, payloads = self.exchange, self.exchange.bus.payloads
        held, _ = _newest(exchange.pinned, link, exchange.now)
        known = self._stamps.get(link, 0)
        newer, self._stamps[link] = stamps > known, np.maximum(stamps, known)
        if newer[-1]:
            old = _unheard(payloads[slot]) if held == NOTHING else payloads[held]
            np.copyto(payloads[slot, rows], old[rows], where=~newer[:-1])
            self._hand_over(link, slot)
        else:  # overtaken: it is news only in runs that have kept silent since, and no sign of life
            np.copyto(payloads[held, rows], payloads[slot, rows], where=newer[:-1])
            exchange.bus.slots["state"][slot] = UNMARKED


def _unheard(message: Array) -> Array:
    """Return the old value before any message: the estimate 0 from which all start, with this message's σ²."""
    return np.vstack([np.zeros_like(message[:-1]), message[-1:]])


@kernel
def _store(bus: Bus, message: Array) -> int:
    # Copy now: the sender goes on changing its arrays while the message is in flight.
    slot = mail.open_slot(bus)
    for i in range(len(message)):
        row = bus.payloads[slot, i if i < len(message) - 1 else -1]
        for r in range(len(row)):
            row[r] = message[i, r]
    return slot


@compiled_step
def _next_tick(pinned: Pinned, k: int, after: int) -> int:
    return next_tick(pinned.value, k, after)


@compiled_step
def _broadcast(pinned: Pinned, k: int, message: Array, now: int, runs: Array) -> bool:
    bus = pinned.value
    if not mail.make_room(bus, k, now):
        return False
    mail.broadcast(bus, k, _store(bus, message), len(message) - 1, now, runs, len(runs))
    return True


@compiled_step
def _transmit(pinned: Pinned, e: int, message: Array, fresh: bool, now: int, runs: Array) -> int:
    bus = pinned.value
    k = bus.links[e].sender
    if not mail.make_room(bus, k, now):
        return FULL
    bus.clocks[k].sendings += fresh
    return mail.send(bus, e, _store(bus, message), len(message) - 1, now, runs, len(runs))


@compiled_step
def _deliver(pinned: Pinned, e: int, slot: int, now: int) -> bool:
    bus = pinned.value
    if not mail.make_room(bus, bus.links[e].sender, now):
        return False
    mail.deliver(bus, e, slot, now)
    return True


@compiled_step
def _newest(pinned: Pinned, e: int, now: int) -> tuple[int, bool]:
    flight = mail.collect(pinned.value, e, now)
    return flight.slot, mail.is_recent(pinned.value, flight, now)
