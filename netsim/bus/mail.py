"""Sending and collecting messages.

Arrivals are not events. Each link lists its messages, newest first, and its receiver holds the first one in the list
whose time has come. What no link needs any more is swept up when the store runs short.
"""

from typing import Any

import numpy as np

from netsim.bus import meters, queues
from netsim.bus.fate import draw_ahead, fate, layers
from netsim.bus.state import ARRIVAL, LISTED, MISSING, NOTHING, POWER, RESERVED, SENDS, UNMARKED, UNSENT, Bus, Inbox
from netsim.bus.time import NEVER
from netsim.core import draws
from netsim.core.kernel import Array, Record, aligned, count, entry, kernel, outer_kernel, signed
from netsim.core.pinning import fetch, start_of
from netsim.core.vectors import where

ALL, NOBODY = -1, -2  # in place of a link
_CACHED_LINKS = 8000  # with more, a sweep asks early for the flights that it will need


@kernel
def make_room(bus: Bus, k: int, now: int) -> bool:
    """See that the store can take one more message from agent k on all its links. Return False if it must grow."""
    header, degree = bus.header[0], bus.clocks[k].end - bus.clocks[k].first
    slots, flights = 1 + degree * (bus.settings.noisy + bus.settings.by_link), 1 + degree
    if header.spare_slots >= slots and header.spare_flights >= flights:
        return True
    sweep(bus, now)
    # Sweeping takes a pass over all links, so it has to free a good part of the store to be worth it.
    return header.spare_slots >= slots + len(bus.slots) // 4 and header.spare_flights >= flights + len(bus.flights) // 4


@kernel
def _open_slot(bus: Bus) -> int:
    """Take a spare slot. It is safe until the next call of `make_room`, and from then on while a link lists it."""
    bus.header[0].spare_slots -= 1
    return bus.slots[bus.header[0].spare_slots].spare


@kernel
def open_message(bus: Bus, k: int) -> int:
    """Put in `outgoing` the slots for agent k to write its next message in, and return how many they are."""
    slots = signed(bus.clocks[k].end - bus.clocks[k].first) if bus.settings.by_link else 1
    for n in range(slots):
        bus.outgoing[n] = _open_slot(bus)
    return slots


@kernel
def choose_partner(bus: Bus, k: int, take_turns: bool, now: int) -> int:
    """Return the link on which agent k calls a neighbour at this tick, or NOBODY.

    Agents that all tick together take turns at random, so that each tick is one exchange.
    """
    clock = bus.clocks[k]
    place = draws.address(bus.settings.seed, draws.PARTNER, 0 if take_turns else k, now)
    bits = draws.word(place, 0, bus.header[0].schedule)
    if clock.first == clock.end or (take_turns and k != int(draws.high_uniform(bits) * len(bus.clocks))):
        return NOBODY
    return bus.links[clock.first + int(draws.uniform(bits) * (clock.end - clock.first))].reverse


@kernel
def incoming(bus: Bus, k: int, link: int) -> tuple[int, int]:
    """Return the range of the links into agent k whose reverses are `link`, or ALL its links."""
    first, end = signed(bus.clocks[k].first), signed(bus.clocks[k].end)
    return (first, end) if link == ALL else (signed(bus.links[link].reverse), signed(bus.links[link].reverse) + 1)


@kernel
def outgoing_on(bus: Bus, e: int) -> int:
    """Return the slot of the message that is being sent on link e."""
    link = bus.links[e]
    return bus.outgoing[link.reverse - bus.clocks[link.sender].first if bus.settings.by_link else np.uint64(0)]


@kernel
def post(bus: Bus, k: int, link: int, now: int) -> None:
    """Send agent k's `outgoing` message on one link or on ALL. Where arrivals are events, they must `deliver` it."""
    settings, header, (first, end) = bus.settings, bus.header[0], incoming(bus, k, link)
    bus.clocks[k].sendings = sending = bus.clocks[k].sendings + 1
    if len(bus.delays) and (sending == 1 or sending % draws.AHEAD == 0):
        draw_ahead(bus, k)
    place = np.uint64(0) if len(bus.delays) else draws.address(settings.seed, draws.FATE, k, sending)
    if settings.careful:
        _post_with_care(bus, first, end, place, sending, now)
        return
    backs, slot, spare, late = range(np.uint64(first), np.uint64(end)), bus.outgoing[0], signed(header.spare_flights), 0
    if len(bus.delays):
        for back in backs:
            e = bus.links[back].reverse
            bus.links[e].due = due = fate(bus, e, place, sending, now)
            spare, late = _prepend(bus, e, slot, due, spare), late + (due > settings.end)
    else:
        for back in backs:  # in a loop of their own, the processor overlaps the draws
            e = bus.links[back].reverse
            bus.links[e].due = fate(bus, e, place, sending, now)
        for back in backs:
            e = bus.links[back].reverse
            spare, late = _prepend(bus, e, slot, bus.links[e].due, spare), late + (bus.links[e].due > settings.end)
    header.sent, header.late = header.sent + end - first, header.late + late
    header.lost, header.spare_flights = header.lost + end - first - (header.spare_flights - spare), spare


@outer_kernel
def _post_with_care(bus: Bus, first: int, end: int, place: draws.Word, sending: int, now: int) -> None:
    settings, pays = bus.settings, True
    for back in range(np.uint64(first), np.uint64(end)):
        e, shown, real = signed(bus.links[back].reverse), np.uint64(1), np.uint64(1)
        link, slot = bus.links[e], signed(outgoing_on(bus, e))
        if settings.epoch and not link.blocked & MISSING:
            shown, real = layers(bus, e, now // settings.epoch)
        if link.blocked & MISSING or not shown:
            link.due = UNSENT
            continue
        due, quality = fate(bus, e, place, sending, now), bus.qualities[link.quality]
        link.due, lost, late = due if real else UNSENT, signed(due < 0), signed(due > settings.end)
        # An observer watches one run at a time.
        if settings.epoch and not lost and not (settings.partial and _is_silent(bus, slot)):
            bus.layers[e].seen |= shown
        if settings.partial:
            bus.payloads[slot, ARRIVAL, 0] = sending
        if settings.noisy and quality.noise:
            slot = _distorted(bus, e, slot)
        if quality.bit_time and not (settings.contended and _is_silent(bus, slot)):
            meters.count_as(bus, slot, 1, 0, 1)
            queues.join(bus, e, slot, now, lost, pays)
        else:
            meters.count_as(bus, slot, 1, lost, late)
            meters.charge(bus, e, slot, meters.size(bus), pays, lost + late == 0)
            if not settings.waking:
                append(bus, e, slot, link.due)
            elif link.due >= 0:
                link.held = slot
                bus.slots[slot].state += RESERVED
        pays = settings.by_link or not settings.broadcast


@kernel
def _is_silent(bus: Bus, slot: int) -> bool:
    silent = True
    for r in range(count(bus.runs.lanes)):
        silent &= bus.payloads[slot, SENDS, r] == 0
    return silent


@kernel
def deliver(bus: Bus, e: int, slot: int, now: int) -> None:
    """Hand over a message whose arrival is an event."""
    bus.slots[slot].state -= RESERVED
    append(bus, e, slot, now)


@kernel
def append(bus: Bus, e: int, slot: int, due: int) -> None:
    """Put a message at the head of link e's list, unless it is lost."""
    bus.header[0].spare_flights = _prepend(bus, e, slot, due, signed(bus.header[0].spare_flights))


@kernel
def _prepend(bus: Bus, e: int, slot: int, due: int, spare: int) -> int:
    """Do that with so many spare flights, and return how many are left. Losses are random, so nothing branches."""
    link, taken = bus.links[e], bus.spare_flights[np.uint64(spare - 1)].spare
    flight, older = bus.flights[taken], link.newest
    flight.due, flight.slot, flight.older, link.newest = due, slot, older, where(due >= 0, taken, older)
    return spare - (due >= 0)


@kernel
def _distorted(bus: Bus, e: int, slot: int) -> int:
    """Return the slot of a message once link e has added its noise."""
    link, rows, lanes = bus.links[e], bus.settings.rows, count(bus.runs.lanes)
    noise, copy = bus.qualities[link.quality].noise, _open_slot(bus)
    place = draws.address(bus.settings.seed, draws.LINK_NOISE, e, bus.clocks[link.sender].sendings)
    draws.fill_normals(bus.normals, rows, place, bus.runs.numbers, bus.runs.lanes)
    for i in range(bus.payloads.shape[1]):
        for r in range(lanes):
            bus.payloads[copy, i, r] = bus.payloads[slot, i, r] + (noise * bus.normals[i, r] if i < rows else 0.0)
    return signed(copy)


@outer_kernel
def _merge(bus: Bus, e: int, now: int) -> None:
    """Take what has arrived on link e into its own slot, in the runs where it was sent and is the newest so far.

    There SENDS has the number of each run's message, and ARRIVAL its time. When this is done does not matter.
    """
    link, held, lanes = bus.links[e], bus.payloads[1 + e], count(bus.runs.lanes)
    n, last = link.newest, np.uint32(NOTHING)
    while n != NOTHING:
        flight = bus.flights[n]
        last = np.uint32(NOTHING) if flight.due > now else n if last == NOTHING else last
        if flight.due <= now and flight.slot != 1 + e:
            message = bus.payloads[flight.slot]
            number = message[ARRIVAL, 0]
            for i in range(bus.settings.rows):
                for r in range(lanes):
                    held[i, r] = message[i, r] if number * message[SENDS, r] > held[SENDS, r] else held[i, r]
            for r in range(lanes):
                news = number * message[SENDS, r] > held[SENDS, r]
                if (news and bus.settings.powers_by_run) or (
                    number > link.held and not (bus.settings.powers_by_run and held[SENDS, r])
                ):
                    held[POWER, r] = message[POWER, r]
                if news:
                    held[SENDS, r], held[ARRIVAL, r] = number, flight.due
            link.held, flight.slot = max(link.held, np.uint32(number)), 1 + e
        n = flight.older
    bus.flights[last].older = NOTHING  # all before it has arrived too


@kernel
def collect(bus: Bus, e: int, now: int) -> Record:
    """Return the flight of the newest message on link e, by sending order, that has arrived, or NOTHING's."""
    if len(bus.queues):
        queues.serve(bus, signed(e), now)
    if bus.settings.partial:
        _merge(bus, signed(e), now)
    return _newest(bus, e, now)


@kernel
def _newest(bus: Bus, e: int, now: int) -> Record:
    n = bus.links[e].newest
    for _ in range(2):  # nearly always enough, and without a branch to mispredict
        n = where(bus.flights[n].due > now, bus.flights[n].older, n)
    while bus.flights[n].due > now:
        n = bus.flights[n].older
    return bus.flights[n]


@entry
def gather(bus: Bus, inbox: Inbox, k: int, now: int) -> int:
    """Fill an inbox with what agent k holds now. A neighbour is present if its message came recently enough."""
    clock, recently = bus.clocks[np.uint64(k)], now - bus.settings.timeout
    first, links = clock.first, np.uint64(clock.end - clock.first)
    if len(bus.queues):
        for n in range(links):
            queues.serve(bus, signed(first + n), now)
    if bus.settings.partial:
        for n in range(links):
            _merge(bus, signed(first + n), now)
    slot_bytes = 8 * inbox.rows * count(inbox.lanes)
    for n in range(links):
        flight = _newest(bus, first + n, now)
        inbox.present[n], inbox.arrived[n] = flight.due >= recently, flight.due
        inbox.messages[n] = start_of(bus.payloads) + slot_bytes * flight.slot
    return 0


@outer_kernel
def sweep(bus: Bus, now: int) -> None:
    """Make spare every flight and slot that is older than what its link's receiver holds."""
    last = len(bus.links) - 1
    for e in range(last + 1):
        if last > _CACHED_LINKS:
            fetch(bus.flights, bus.links[min(e + 32, last)].newest)
            fetch(bus.flights, bus.flights[bus.links[min(e + 16, last)].newest].older)
        held = collect(bus, e, now)
        if not bus.settings.partial:  # where a message that was overtaken may still be news in some runs
            held.older = NOTHING
        n = bus.links[e].newest
        while n != NOTHING:
            bus.spare_flights[n].state = LISTED
            slot = bus.slots[bus.flights[n].slot]
            if bus.settings.waking or bus.settings.partial:
                slot.state |= LISTED
            else:  # none is reserved, and a write need not wait for memory as a read must
                slot.state = LISTED
            n = bus.flights[n].older
        if len(bus.queues):
            queues.mark(bus, e)
    bus.header[0].spare_slots, bus.header[0].spare_flights = _stack(bus.slots), _stack(bus.spare_flights)


@kernel
def _stack(pool: Array) -> int:
    """Stack the entries that are not marked, take the marks off the others, and return how many were stacked."""
    spare = np.uint64(0)
    for n in range(len(pool) - 1, NOTHING, -1):
        place = pool[np.uint64(n)]
        pool[spare].spare = n
        spare += np.uint64(place.state == UNMARKED)
        place.state &= ~LISTED
    return int(spare)


@kernel
def clear(bus: Bus, schedule: int) -> None:
    """Put the bus at time 0 of a schedule."""
    header = bus.header[0]
    header.schedule, header.sent, header.lost, header.late = schedule, 0, 0, 0
    header.spare_slots = header.spare_flights = 0  # the first sweep will find them all
    meters.reset(bus)
    queues.empty(bus)
    bus.flights[NOTHING].due = -2 * NEVER
    for n in range(len(bus.slots)):
        bus.slots[n].state = UNMARKED
    for n in range(1, 1 + len(bus.links) * bus.settings.partial):
        bus.slots[n].state = RESERVED
        for i in range(bus.payloads.shape[1]):
            for r in range(count(bus.runs.lanes)):
                bus.payloads[n, i, r] = 0.0
    for n in range(3):
        for r in range(count(bus.runs.lanes)):
            bus.unsent[n, r] = 0
    for k in range(len(bus.clocks)):
        clock = bus.clocks[k]
        clock.time, clock.ticks, clock.sendings, clock.crashed = 0, 0, 0, False
    for e in range(len(bus.links)):
        link = bus.links[e]
        link.due, link.newest, link.held, link.history = UNSENT, NOTHING, 0, 0
        link.blocked &= MISSING
    for e in range(len(bus.layers)):
        bus.layers[e].up, bus.layers[e].seen, bus.layers[e].epoch = 0, 0, -1


def enlarged(bus: Bus) -> Bus:
    """Return a bus with the same messages, and more room of whichever kind the last sweep left short."""
    degree = 1 + int((bus.clocks["end"] - bus.clocks["first"]).max())
    grown: dict[str, Any] = {}
    for spare, needed, names in (
        ("spare_slots", 1 + degree * (bus.settings.noisy + bus.settings.by_link), ("slots", "payloads")),
        ("spare_flights", degree, ("spare_flights", "flights", *["tickets"] * bool(len(bus.queues)))),
    ):
        size = len(getattr(bus, names[0]))
        for name in names if bus.header[spare][0] < needed + size // 4 else ():
            old = getattr(bus, name)
            grown[name] = aligned(2 * needed + size * 3 // 2, *old.shape[1:], dtype=old.dtype)
            grown[name][:size] = old
        bus.header[spare] = 0  # so that the next message starts with a sweep
    return bus._replace(**grown)
