"""Sending and collecting messages.

Arrivals are not events. Each link lists its messages, newest first, and its receiver holds the first one in the list
whose time has come. What no link needs any more is swept up when the store runs short.
"""

from typing import Any

import numpy as np

from netsim.bus.fate import fate
from netsim.bus.state import LISTED, NOTHING, RESERVED, UNMARKED, UNSENT, Bus
from netsim.bus.time import NEVER
from netsim.core import draws
from netsim.core.kernel import Array, Record, aligned, kernel, outer_kernel


@kernel
def make_room(bus: Bus, k: int, now: int) -> bool:
    """See that the store can take one more message from agent k on all its links. Return False if it must grow."""
    header, degree = bus.header[0], bus.clocks[k].end - bus.clocks[k].first
    slots, flights = 1 + degree * bus.settings.noisy, 1 + degree
    if header.spare_slots >= slots and header.spare_flights >= flights:
        return True
    sweep(bus, now)
    # Sweeping takes a pass over all links, so it has to free a good part of the store to be worth it.
    return header.spare_slots >= slots + len(bus.slots) // 4 and header.spare_flights >= flights + len(bus.flights) // 4


@kernel
def open_slot(bus: Bus) -> int:
    """Take a spare slot. It is safe until the next call of `make_room`, and from then on while a link lists it."""
    bus.header[0].spare_slots -= 1
    return bus.slots[bus.header[0].spare_slots].spare


@kernel
def fates(bus: Bus, k: int) -> draws.Word:
    """Return the address at which the fates of agent k's latest sending are drawn."""
    return draws.address(bus.settings.seed, draws.FATE, k, bus.clocks[k].sendings)


@kernel
def broadcast(bus: Bus, k: int, slot: int, rows: int, now: int, runs: Array, lanes: int) -> None:
    """Send the message in `slot`, of so many rows, to all neighbours of agent k."""
    bus.clocks[k].sendings += 1
    place, first, end = fates(bus, k), bus.clocks[k].first, bus.clocks[k].end
    for incoming in range(first, end):  # in a loop of their own, the processor overlaps the draws
        e = bus.links[incoming].reverse
        bus.links[e].due = fate(bus, e, place, now)
    for incoming in range(first, end):
        e = bus.links[incoming].reverse
        append(bus, e, _distorted(bus, e, slot, rows, runs, lanes) if bus.settings.noisy else slot, bus.links[e].due)


@kernel
def send(bus: Bus, e: int, slot: int, rows: int, now: int, runs: Array, lanes: int) -> int:
    """Send on one link a message whose arrival will be an event. Return the slot to `deliver` then, or NOTHING."""
    link = bus.links[e]
    link.due = fate(bus, e, fates(bus, link.sender), now)
    if link.due < 0:
        return NOTHING
    arriving = _distorted(bus, e, slot, rows, runs, lanes)
    bus.slots[arriving].state = RESERVED
    return arriving


@kernel
def deliver(bus: Bus, e: int, slot: int, now: int) -> None:
    """Hand over a message that `send` has sent."""
    bus.slots[slot].state = UNMARKED
    append(bus, e, slot, now)


@kernel
def append(bus: Bus, e: int, slot: int, due: int) -> None:
    """Put a message at the head of link e's list, unless it is lost. Losses are random, so nothing branches."""
    header, link, arrives = bus.header[0], bus.links[e], due >= 0
    taken = bus.spare_flights[header.spare_flights - 1].spare
    flight = bus.flights[taken]
    flight.due, flight.slot, flight.older = due, slot, link.newest
    link.newest += arrives * (np.int64(taken) - link.newest)
    header.spare_flights -= arrives


@outer_kernel
def _distorted(bus: Bus, e: int, slot: int, rows: int, runs: Array, lanes: int) -> int:
    """Return the slot of a message once link e has added its noise."""
    link = bus.links[e]
    noise = bus.qualities[link.quality].noise
    if not noise:
        return int(slot)
    copy = open_slot(bus)
    place = draws.address(bus.settings.seed, draws.LINK_NOISE, e, bus.clocks[link.sender].sendings)
    draws.fill_normals(bus.normals, rows, place, runs, lanes)
    for i in range(bus.payloads.shape[1]):
        for r in range(lanes):
            bus.payloads[copy, i, r] = bus.payloads[slot, i, r] + (noise * bus.normals[i, r] if i < rows else 0.0)
    return int(copy)


@kernel
def collect(bus: Bus, e: int, now: int) -> Record:
    """Return the flight of the newest message on link e, by sending order, that has arrived, or NOTHING's."""
    n = bus.links[e].newest
    for _ in range(2):  # nearly always enough, and without a branch to mispredict
        n = np.uint32(n ^ (n ^ bus.flights[n].older) & np.uint32(-np.int64(bus.flights[n].due > now)))
    while bus.flights[n].due > now:
        n = bus.flights[n].older
    return bus.flights[n]


@kernel
def is_recent(bus: Bus, flight: Record, now: int) -> bool:
    """Return whether a message came recently enough for its sender to count as present."""
    return flight.due >= now - bus.settings.timeout


@outer_kernel
def sweep(bus: Bus, now: int) -> None:
    """Make spare every flight and slot that is older than what its link's receiver holds."""
    for e in range(len(bus.links)):
        collect(bus, e, now).older = NOTHING
        n = bus.links[e].newest
        while n != NOTHING:
            bus.spare_flights[n].state = LISTED
            bus.slots[bus.flights[n].slot].state = LISTED
            n = bus.flights[n].older
    bus.header[0].spare_slots, bus.header[0].spare_flights = _stack(bus.slots), _stack(bus.spare_flights)


@kernel
def _stack(pool: Array) -> int:
    """Stack the entries that are not marked, take the marks off the others, and return how many were stacked."""
    spare = np.uint64(0)
    for n in range(len(pool) - 1, NOTHING, -1):
        entry = pool[np.uint64(n)]
        pool[spare].spare = n
        spare += np.uint64(entry.state == UNMARKED)
        entry.state &= RESERVED
    return int(spare)


@kernel
def clear(bus: Bus, schedule: int) -> None:
    """Put the bus at time 0 of a schedule."""
    header = bus.header[0]
    header.schedule, header.sent, header.lost, header.late = schedule, 0, 0, 0
    header.spare_slots = header.spare_flights = 0  # the first sweep will find them all
    bus.flights[NOTHING].due = -2 * NEVER
    for n in range(len(bus.slots)):
        bus.slots[n].state = UNMARKED
    for k in range(len(bus.clocks)):
        clock = bus.clocks[k]
        clock.time, clock.ticks, clock.sendings, clock.crashed = 0, 0, 0, False
    for e in range(len(bus.links)):
        link = bus.links[e]
        link.due, link.newest, link.blocked, link.history = UNSENT, NOTHING, 0, 0
    for e in range(len(bus.layers)):
        bus.layers[e].up, bus.layers[e].seen, bus.layers[e].epoch = 0, 0, -1


def enlarged(bus: Bus) -> Bus:
    """Return a bus with the same messages, and more room of whichever kind the last sweep left short."""
    degree = 1 + int((bus.clocks["end"] - bus.clocks["first"]).max())
    grown: dict[str, Any] = {}
    for spare, needed, names in (
        ("spare_slots", degree if bus.settings.noisy else 1, ("slots", "payloads")),
        ("spare_flights", degree, ("spare_flights", "flights")),
    ):
        size = len(getattr(bus, names[0]))
        for name in names if bus.header[spare][0] < needed + size // 4 else ():
            old = getattr(bus, name)
            grown[name] = aligned(2 * needed + size * 3 // 2, *old.shape[1:], dtype=old.dtype)
            grown[name][:size] = old
        bus.header[spare] = 0  # so that the next message starts with a sweep
    return bus._replace(**grown)
