"""Sending and collecting messages.

Arrivals are not events. A message waits in its link's list, and the receiver collects it when it next looks.
"""

import numpy as np

from netsim.bus.fate import fate
from netsim.bus.state import NOTHING, UNSENT, Bus
from netsim.core import draws
from netsim.core.kernel import Array, aligned, compiled, kernel


@kernel
def has_room(bus: Bus, k: int) -> bool:
    """Return whether the store can take one more message from agent k on all its links."""
    header, degree = bus.header[0], bus.clocks[k].end - bus.clocks[k].first
    return header.spare_slots > degree * bus.settings.noisy and header.spare_flights >= degree


@kernel
def open_slot(bus: Bus) -> int:
    """Take a spare slot, with one user: the caller."""
    header = bus.header[0]
    slot = header.slot
    header.slot, bus.slots[slot].users = bus.slots[slot].next, 1
    header.spare_slots -= 1
    return slot


@kernel
def release(bus: Bus, slot: int) -> None:
    """Stop using a slot. The last user to go makes it spare."""
    header, entry = bus.header[0], bus.slots[slot]
    entry.users -= 1
    if not entry.users:
        entry.next, header.slot = header.slot, slot
        header.spare_slots += 1


@kernel
def fates(bus: Bus, k: int) -> draws.Word:
    """Return the address at which the fates of agent k's latest sending are drawn."""
    return draws.address(bus.settings.seed, draws.FATE, k, bus.clocks[k].sendings)


@kernel
def transmit(bus: Bus, e: int, slot: int, rows: int, place: draws.Word, now: int, runs: Array, lanes: int) -> int:
    """Put the message in `slot` on link e, and note when it is due. Return the slot that will arrive, if any."""
    link = bus.links[e]
    link.due = fate(bus, e, place, now)
    if link.due < 0:
        return NOTHING
    noise = bus.qualities[link.quality].noise
    if not noise:
        bus.slots[slot].users += 1
        return slot
    copy = open_slot(bus)
    clean, noisy = bus.payloads[slot], bus.payloads[copy]
    place = draws.address(bus.settings.seed, draws.LINK_NOISE, e, bus.clocks[link.sender].sendings)
    draws.fill_normals(noisy, rows, place, runs, lanes)
    for r in range(lanes):
        for i in range(rows):
            noisy[i, r] = clean[i, r] + noise * noisy[i, r]
        noisy[-1, r] = clean[-1, r]
    return copy


@kernel
def broadcast(bus: Bus, k: int, slot: int, rows: int, now: int, runs: Array, lanes: int) -> None:
    """Send the message in `slot` to all neighbours of agent k."""
    bus.clocks[k].sendings += 1
    header, place = bus.header[0], fates(bus, k)
    for incoming in range(bus.clocks[k].first, bus.clocks[k].end):
        e = bus.links[incoming].reverse
        link, arriving = bus.links[e], transmit(bus, e, slot, rows, place, now, runs, lanes)
        if arriving == NOTHING:
            continue
        if link.due == now and link.pending == NOTHING:
            hold(bus, e, arriving, now)
        else:
            taken = header.flight
            flight = bus.flights[taken]
            header.flight = flight.next
            header.spare_flights -= 1
            flight.due, flight.slot, flight.next, link.pending = link.due, arriving, link.pending, taken


@kernel
def hold(bus: Bus, e: int, slot: int, time: int) -> None:
    """Make a message that arrived at `time` the one that link e's receiver has. The link takes over the caller's use."""
    link = bus.links[e]
    if link.held != NOTHING:
        release(bus, link.held)
    link.held, link.heard = slot, time


@kernel
def collect(bus: Bus, e: int, now: int) -> None:
    """Let link e's receiver take the newest message, by sending order, that has arrived. Older ones no longer matter."""
    link, newer, arrived = bus.links[e], NOTHING, bus.links[e].pending
    while arrived != NOTHING and bus.flights[arrived].due > now:
        newer, arrived = arrived, bus.flights[arrived].next
    if arrived == NOTHING:
        return
    flight = bus.flights[arrived]
    bus.slots[flight.slot].users += 1
    hold(bus, e, flight.slot, flight.due)
    if newer == NOTHING:
        link.pending = NOTHING
    else:
        bus.flights[newer].next = NOTHING
    discard(bus, arrived)


@kernel
def discard(bus: Bus, first: int) -> None:
    """Make a list of flights spare."""
    header = bus.header[0]
    while first != NOTHING:
        flight = bus.flights[first]
        release(bus, flight.slot)
        first, flight.next, header.flight = flight.next, header.flight, first
        header.spare_flights += 1


@kernel
def is_present(bus: Bus, e: int, now: int) -> bool:
    """Return whether link e's sender has been heard from, and recently enough to count."""
    link = bus.links[e]
    return (link.held != NOTHING) & (now - link.heard <= bus.settings.timeout)


@kernel
def clear(bus: Bus, schedule: int) -> None:
    """Put the bus at time 0 of a schedule."""
    header = bus.header[0]
    header.schedule, header.sent, header.lost, header.late = schedule, 0, 0, 0
    header.slot, header.spare_slots, header.flight, header.spare_flights = 0, len(bus.slots), 0, len(bus.flights)
    for n in range(len(bus.slots)):
        bus.slots[n].next = n + 1
    for n in range(len(bus.flights)):
        bus.flights[n].next = n + 1
    for k in range(len(bus.clocks)):
        clock = bus.clocks[k]
        clock.time, clock.ticks, clock.sendings, clock.crashed = 0, 0, 0, False
    for e in range(len(bus.links)):
        link = bus.links[e]
        link.due, link.heard, link.held, link.pending, link.blocked, link.history = UNSENT, -1, NOTHING, NOTHING, 0, 0
    for e in range(len(bus.layers)):
        bus.layers[e].up, bus.layers[e].seen, bus.layers[e].epoch = 0, 0, -1


@compiled
def collect_all(bus: Bus, now: int) -> None:
    """Let every agent take what has arrived. It changes nothing that an agent will do."""
    for e in range(len(bus.links)):
        collect(bus, e, now)


def enlarged(bus: Bus, now: int) -> Bus:
    """Return a bus with the same messages and room for more. Nothing that is still needed is ever overwritten."""
    collect_all(bus, now)
    degree = int((bus.clocks["end"] - bus.clocks["first"]).max())
    slots = _extended(bus.slots, bus.header, "slot", 1 + degree * bus.settings.noisy)
    flights, payloads = _extended(bus.flights, bus.header, "flight", degree), bus.payloads
    if len(slots) > len(payloads):
        payloads = aligned(len(slots), *payloads.shape[1:])
        payloads[: len(bus.payloads)] = bus.payloads
    return bus._replace(slots=slots, payloads=payloads, flights=flights)


def _extended(entries: Array, header: Array, name: str, needed: int) -> Array:
    """Return the entries, with half as many again at the head of the spare list if few are spare."""
    if header[f"spare_{name}s"][0] >= needed + len(entries) // 8:
        return entries
    added = np.zeros(needed + len(entries) // 2, entries.dtype)
    added["next"] = np.append(np.arange(1, len(added)) + len(entries), header[name])
    header[name] = len(entries)
    header[f"spare_{name}s"] += len(added)
    return np.concatenate([entries, added], dtype=entries.dtype)
