"""What attackers keep of the messages, and how that becomes the features of an attack.

Of each stream they keep the newest message, and the sums of messages 1, 2–3, 4–7, 8–15, …, called buckets: averages
over every length of time, which keep the early and nearly clean messages apart.
"""

from typing import NamedTuple

import numpy as np

from netsim.agents.frame import Agents
from netsim.bus import mail
from netsim.bus.mail import ALL
from netsim.bus.state import NOTHING, POWER, QUEUED, SENDS, UNSENT, Bus
from netsim.core import draws
from netsim.core.kernel import Array, Record, count, entry, kernel, layout, outer_kernel, signed
from netsim.core.pinning import array_at, start_of
from netsim.core.vectors import Block, Values, across, cast, filled, where
from netsim.eavesdropper.sources import DELIVERED, GREETING, HELD, MASK, OWN, PSI, RECEIVED, SENT, SENT_ON, STATE

NEWEST, EARLIER, CONSTANT, TASK, MIX = range(20, 25)  # kinds of probe, beside HELD, PSI, GREETING and MASK

# A stream has 1 + `buckets` blocks in Taps.heard from `row` on, each `size` rows of values and one of weights, of which
# only the first run's is kept unless σ² differs by run. Its first `singles` messages get a bucket each, and the last
# bucket takes all that are left. One with no buckets goes to the transcript instead.
# `last` is when its newest message arrived. One with a `request` holds that draw.
STREAM = layout(
    **dict.fromkeys(("start", "stop", "last", "count", "request", "salt"), "i8"),
    variance="f8",
    **dict.fromkeys(("kind", "link", "buckets", "bucket", "singles"), "i4"),
    row="u4",
    size="u4",
)
# A probe writes rows of the features from `row` on. `index` is a stream, a link, a coordinate, a constant's row or the
# first term of a mix. `span` is how many buckets it merges into one, or how many terms it mixes.
PROBE = layout(variance="f8", kind="i4", index="i4", row="u4", size="u4", span="i4")
# A mix adds `weight` times the earlier feature `source` to its own `row`.
TERM = layout(weight="f8", row="u4", source="u4")
# A message in the transcript: when it was sent, when it arrives (negative if never), on which link, and at which tick.
ENTRY = layout(sent="i8", due="i8", link="i8", tick="i8")


class Taps(NamedTuple):
    """The streams that someone listens to, in the runs that go side by side."""

    first_stream: Array  # of those that pass through each agent, and the end of the last
    streams: Array
    heard: Array
    probes: Array
    terms: Array
    constants: Array  # what attackers know from the start
    centres: Array  # what everyone expects of each feature
    owners: Array  # of each stream's draw
    drawn: Array  # room for one draw
    length: Array  # one number: the messages of the transcript, with those for which it had no room
    entries: Array
    transcript: Array  # (message, row of a slot, run)


@entry
def hear_sending(taps: Taps, agents: Agents, bus: Bus, k: int, link: int, now: int) -> int:
    """Let the taps hear what agent k has just sent on one link or on ALL, even if it will be lost."""
    settings, lanes = bus.settings, count(agents.lanes)
    for s in range(taps.first_stream[k], taps.first_stream[k + 1]):
        stream, slot, when = taps.streams[s], signed(bus.outgoing[0]), now
        if stream.kind != SENT:
            if (stream.kind != SENT_ON and stream.kind != DELIVERED) or (link != ALL and link != stream.link):
                continue
            own, slot = bus.links[stream.link], signed(mail.outgoing_on(bus, stream.link))
            arriving = stream.kind == DELIVERED and own.due != QUEUED  # what has to wait is heard at once, as by a tap
            if own.due == UNSENT or (arriving and not 0 <= own.due <= settings.end):
                continue
            if arriving:  # with the link's noise
                slot, when = signed(own.held if settings.waking else bus.flights[own.newest].slot), own.due
        if not stream.start <= when <= stream.stop:
            continue
        if stream.request:
            _hear_draw(taps, s, bus.runs, agents.members[k].steps)
        elif stream.buckets:
            _hear(taps, stream, bus.payloads[slot], settings.powers_by_run, settings.partial, lanes)
        else:
            _transcribe(
                taps, bus.payloads[slot], stream.link, now, bus.links[stream.link].due, agents.members[k].steps, lanes
            )
    return 0


@entry
def hear_inside(taps: Taps, agents: Agents, bus: Bus, k: int, now: int) -> int:
    """Let an insider keep its ψ, its other state, and the messages that it has just used, if they are new."""
    for s in range(taps.first_stream[k], taps.first_stream[k + 1]):
        stream, member = taps.streams[s], agents.members[k]
        heard = agents.state[member.state :] if stream.kind == STATE else agents.psi[member.first :]
        weighted, is_new = False, stream.kind == OWN or stream.kind == STATE
        if stream.kind == RECEIVED:
            flight = mail.collect(bus, stream.link, now)
            heard, weighted, is_new = bus.payloads[flight.slot], bus.settings.powers_by_run, flight.due > stream.last
            stream.last = max(stream.last, flight.due)
        if is_new and stream.start <= now <= stream.stop:
            if stream.buckets:
                _hear(taps, stream, heard, weighted, False, count(agents.lanes))
            else:  # its sender's tick is not known here
                _transcribe(taps, heard, stream.link, now, stream.last, -1, count(agents.lanes))
        for i in range(stream.row, stream.row + stream.size * (stream.kind == STATE)):
            for r in range(count(agents.lanes)):  # a user's state may well be infinite, as a threshold at first
                taps.heard[i, r] = taps.heard[i, r] if abs(taps.heard[i, r]) < np.inf else 0.0
    return 0


@outer_kernel
def _hear_draw(taps: Taps, s: int, runs: draws.Runs, ticks: int) -> None:
    stream, out, owner = taps.streams[s], start_of(taps.drawn), start_of(taps.owners[s:])
    draws.draw(runs, out, stream.request, owner, stream.salt + ticks, signed(0))
    _hear(taps, stream, taps.drawn, False, False, count(runs.lanes))


@kernel
def _transcribe(taps: Taps, message: Array, link: int, now: int, due: int, tick: int, lanes: int) -> None:
    n = taps.length[0]
    taps.length[0] += 1
    if n < len(taps.entries):
        own = taps.entries[n]
        own.sent, own.due, own.link, own.tick = now, due, link, tick
        for i in range(len(message)):
            for r in range(lanes):
                taps.transcript[n, i, r] = message[i, r]


@kernel
def _precision(power: Values, variance: float) -> Values:
    """Return how much a message with this σ² is worth, if the prior is worth 1. None is worth more than 100."""
    return where(variance != 0, variance / (power + variance / 100), 0.0)


@kernel
def _hear(taps: Taps, stream: Record, message: Array, weighted: bool, partial: bool, lanes: int) -> None:
    """Add a message to a stream. It is `partial` where some runs can keep silent."""
    stream.count += 1
    later = stream.count - stream.singles + 1  # from the last single one on; a new bucket starts at each power of 2
    stream.bucket += stream.bucket < stream.buckets and (later < 2 or later & (later - 1) == 0)
    size, bucket = signed(stream.size), stream.bucket
    newest, sums = taps.heard[stream.row :], taps.heard[stream.row + bucket * (size + 1) :]
    if partial:
        _add_partly(newest, sums, message, size, weighted, stream.variance, lanes)
        return
    if not weighted:
        newest[size, 0], sums[size, 0] = 1.0, sums[size, 0] + 1.0
    else:
        across(_add_weight, lanes, newest[size], sums[size], message[POWER], stream.variance)
    for i in range(np.uint64(size)):
        across(_add, lanes, newest[i], sums[i], message[i], newest[size], weighted)


@kernel
def _add_weight(r: Block, newest: Array, sums: Array, powers: Array, variance: float) -> None:
    newest[r] = weight = _precision(cast(powers[r], np.float64), variance)
    sums[r] = sums[r] + weight


@kernel
def _add(r: Block, newest: Array, sums: Array, message: Array, weights: Array, weighted: bool) -> None:
    value = cast(message[r], np.float64)
    newest[r] = value = value * weights[r] if weighted else value
    sums[r] = sums[r] + value


@kernel
def _add_partly(
    newest: Array, sums: Array, message: Array, size: int, weighted: bool, variance: float, lanes: int
) -> None:
    """A block then has three parts: the newest message that was sent, which counts again if this run keeps silent;
    this message, or zero; and whether it was sent. A bucket's mean of the last is a count of messages.
    """
    for r in range(lanes):
        if not (weighted and message[SENDS, r] == 0):
            newest[size, r] = _precision(message[POWER, r], variance) if weighted else 1.0
    for i in range(size // 2):
        for r in range(lanes):
            newest[i, r] = message[i, r] * newest[size, r] if message[SENDS, r] else newest[i, r]
        for r in range(lanes):
            newest[size // 2 + i, r] = newest[i, r] if message[SENDS, r] else 0.0
    for r in range(lanes):
        newest[size - 1, r] = newest[size, r] if message[SENDS, r] else 0.0
    for i in range(size + 1):
        for r in range(lanes):
            sums[i, r] += newest[i, r]


@entry
def look(taps: Taps, agents: Agents, bus: Bus, probes: int, first: int, rows: int, now: int) -> int:
    """Fill the (rows, runs) at `first` with what the first few probes see, less what everyone expects of it.

    What has not been heard is zero.
    """
    lanes, weighted = count(agents.lanes), bus.settings.powers_by_run
    features = array_at(first, (rows, lanes), np.float64)
    for r in range(lanes):
        features[0, r] = 1.0
    for p in range(probes):
        probe = taps.probes[p]
        out, mean = features[probe.row : probe.row + probe.size], taps.centres[probe.row :]
        if probe.kind == HELD:
            _look_at_message(out, bus, mail.collect(bus, probe.index, now).slot, mean, probe.variance, weighted, lanes)
        elif probe.kind == NEWEST or probe.kind == EARLIER:
            stream = taps.streams[probe.index]
            of_messages = stream.kind != OWN and stream.kind != STATE and not stream.request
            _look_back(out, taps.heard[stream.row :], stream, probe.span, mean, weighted and of_messages, lanes)
        elif probe.kind == MIX:
            _mix(out, features, taps.terms[probe.index : probe.index + probe.span], lanes)
        else:
            source = agents.psi[probe.index :] if probe.kind == PSI else taps.constants[probe.index :]
            source = agents.truth[probe.index :] if probe.kind == TASK else source
            source = agents.masks[probe.index :] if probe.kind == MASK else source
            source = agents.greetings[probe.index] if probe.kind == GREETING else source
            for i in range(probe.size):
                centre = mean[i]
                for r in range(lanes):
                    out[i, r] = source[i, r] - centre
    return 0


@kernel
def _mix(out: Array, features: Array, terms: Array, lanes: int) -> None:
    for i in range(len(out)):
        for r in range(lanes):
            out[i, r] = 0.0
    for n in range(len(terms)):
        weight, row, source = terms[n].weight, out[terms[n].row], features[terms[n].source]
        for r in range(lanes):
            row[r] += weight * source[r]


@kernel
def _look_at_message(out: Array, bus: Bus, slot: int, mean: Array, variance: float, weighted: bool, lanes: int) -> None:
    message = bus.payloads[slot]
    for i in range(len(out)):
        for r in range(lanes):
            out[i, r] = 0.0 if slot == NOTHING else message[i, r] - mean[i]
        for r in range(lanes * weighted * (slot != NOTHING)):
            out[i, r] *= 1 - 1 / (1 + _precision(message[POWER, r], variance))


@kernel
def _look_back(out: Array, blocks: Array, stream: Record, merge: int, mean: Array, weighted: bool, lanes: int) -> None:
    """Write the newest message if `merge` is 0. Else write the first, and then the mean of each `merge` buckets."""
    size, first = signed(stream.size), signed(merge > 0)
    for row in range(0, len(out), size):
        end = min(first + merge, stream.buckets + 1) if row else first + 1
        across(_average, lanes, out[row : row + size], blocks, first, end, mean, weighted)
        first = end


@kernel
def _average(r: Block, out: Array, blocks: Array, first: int, end: int, mean: Array, weighted: bool) -> None:
    """Write the mean of the messages in some blocks. Weighted by their σ², they are also shrunk towards the prior."""
    size = len(out)
    if weighted:
        weight = filled(r, 0.0)
        for n in range(first, end):
            weight += blocks[n * (size + 1) + size][r]
        scale = 1.0 / (weight + 1.0)
        share = weight * scale
    else:
        heard = 0.0
        for n in range(first, end):
            heard += blocks[n * (size + 1) + size, 0]
        scale, share = filled(r, 1 / heard if heard else 0.0), filled(r, 1.0 * (heard > 0))
    for i in range(size):
        total = filled(r, 0.0)
        for n in range(first, end):
            total += blocks[n * (size + 1) + i][r]
        out[i][r] = total * scale - share * mean[i]


@kernel
def forget(taps: Taps) -> None:
    """Start again with nothing heard."""
    taps.length[0] = 0
    for s in range(len(taps.streams)):
        taps.streams[s].count, taps.streams[s].bucket, taps.streams[s].last = 0, 0, -1
    for i in range(taps.heard.shape[0]):
        for r in range(taps.heard.shape[1]):
            taps.heard[i, r] = 0.0
