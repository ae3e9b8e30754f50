"""What listeners keep of the messages, and how that becomes the features of an attack.

Of each stream they keep the newest message, and the sums of messages 1, 2–3, 4–7, 8–15, …: averages over every length
of time, which keep the early and nearly clean messages apart.
"""

import math
from typing import NamedTuple

from netsim.agents import rules
from netsim.agents.rules import Agents
from netsim.bus import mail
from netsim.bus.port import ALL
from netsim.bus.state import NOTHING, UNSENT, Bus
from netsim.core.kernel import Array, Record, count, kernel, layout
from netsim.eavesdropper.listeners import HELD, OWN, PSI, RECEIVED, SENT, SENT_ON

NEWEST, EARLIER, CONSTANT, SECRET = range(10, 14)  # kinds of probe, beside HELD and PSI

# A stream has 1 + `buckets` blocks in Taps.heard from `row` on, each `size` rows of values and one of weights,
# of which only the first run's is kept unless σ² differs by run.
# `last` is when its newest message arrived, and `rate` is how many to expect in a unit of time.
STREAM = layout(
    start="i8",
    stop="i8",
    last="i8",
    rate="f8",
    variance="f8",
    count="i8",
    kind="i4",
    link="i4",
    row="u4",
    size="u4",
    buckets="i4",
    bucket="i4",
)
# A probe writes rows of the view from `row` on. `index` is a stream, a link or a constant's row, and `first` is the
# first coordinate of the agent that it is about.
PROBE = layout(variance="f8", first="i8", kind="i4", index="i4", row="u4", size="u4")


class Taps(NamedTuple):
    """The streams that someone listens to, in the runs that go side by side."""

    first_stream: Array  # of those that pass through each agent, and the end of the last
    streams: Array
    heard: Array
    probes: Array
    constants: Array  # what listeners were dealt, and the secrets against which they are scored
    spread: Array  # one number: how far the secrets have moved from their mean, as a factor


@kernel
def hear_sending(taps: Taps, agents: Agents, bus: Bus, k: int, message: Array, link: int, now: int) -> None:
    """Let the taps hear a message that agent k has just sent on one link or on ALL, even if it will be lost."""
    for s in range(taps.first_stream[k], taps.first_stream[k + 1]):
        stream = taps.streams[s]
        tapped = stream.link if link == ALL else link
        if stream.kind == SENT or (
            stream.kind == SENT_ON and tapped == stream.link and bus.links[tapped].due != UNSENT
        ):
            _hear(taps, stream, message, agents.noise.adaptive, now, count(agents.lanes))


@kernel
def hear_inside(taps: Taps, agents: Agents, bus: Bus, k: int, now: int) -> None:
    """Let an insider keep its ψ, and the messages that it has just used, if they are new."""
    for s in range(taps.first_stream[k], taps.first_stream[k + 1]):
        stream = taps.streams[s]
        if stream.kind == OWN:
            _hear(taps, stream, agents.psi[rules.own(agents, k)], False, now, count(agents.lanes))
        elif stream.kind == RECEIVED:
            flight = mail.collect(bus, stream.link, now)
            if flight.due > stream.last:
                stream.last = flight.due
                _hear(taps, stream, bus.payloads[flight.slot], agents.noise.adaptive, now, count(agents.lanes))


@kernel
def _precision(power: float, variance: float) -> float:
    """Return how much a message with this σ² is worth, if the prior is worth 1. None is worth more than 100."""
    return variance / (power + variance / 100) if variance else 0.0


@kernel
def _hear(taps: Taps, stream: Record, message: Array, weighted: bool, now: int, lanes: int) -> None:
    if not stream.start <= now <= stream.stop:
        return
    stream.count += 1
    stream.bucket += stream.bucket < stream.buckets and stream.count >> stream.bucket > 0
    size, bucket = stream.size, stream.bucket
    newest, sums = taps.heard[stream.row :], taps.heard[stream.row + bucket * (size + 1) :]
    for r in range(lanes if weighted else 1):
        weight = _precision(message[-1, r], stream.variance) if weighted else 1.0
        newest[size, r], sums[size, r] = weight, sums[size, r] + weight
    for i in range(size):
        for r in range(lanes):
            newest[i, r] = message[i, r]
        for r in range(lanes if weighted else 0):
            newest[i, r] *= newest[size, r]
        for r in range(lanes):
            sums[i, r] += newest[i, r]


@kernel
def look(taps: Taps, agents: Agents, bus: Bus, probes: int, view: Array, now: int) -> None:
    """Fill the view with what the first few probes see, less the prior mean. What has not been heard is zero."""
    lanes, adaptive = count(agents.lanes), agents.noise.adaptive
    for r in range(lanes):
        view[0, r] = 1.0
    for p in range(probes):
        probe = taps.probes[p]
        out, mean = view[probe.row : probe.row + probe.size], agents.noise.means[probe.first :]
        if probe.kind == HELD:
            _look_at_message(out, bus, mail.collect(bus, probe.index, now).slot, mean, probe.variance, adaptive, lanes)
        elif probe.kind in (NEWEST, EARLIER):
            stream = taps.streams[probe.index]
            weighted = adaptive and stream.kind != OWN
            if probe.kind == NEWEST:
                _average(out, taps.heard[stream.row :], 0, 1, mean, weighted, lanes)
            else:
                _look_back(view[probe.row :], taps.heard[stream.row :], stream, mean, weighted, now, lanes)
        else:
            source = agents.psi[probe.first :] if probe.kind == PSI else taps.constants[probe.index :]
            factor = taps.spread[0] if probe.kind == SECRET else 1.0
            for i in range(probe.size):
                centre = mean[i] if probe.kind == PSI else 0.0
                for r in range(lanes):
                    out[i, r] = factor * source[i, r] - centre


@kernel
def _look_at_message(out: Array, bus: Bus, slot: int, mean: Array, variance: float, weighted: bool, lanes: int) -> None:
    message = bus.payloads[slot]
    for i in range(len(out)):
        for r in range(lanes):
            out[i, r] = 0.0 if slot == NOTHING else message[i, r] - mean[i]
        for r in range(lanes * weighted * (slot != NOTHING)):
            out[i, r] *= 1 - 1 / (1 + _precision(message[-1, r], variance))


@kernel
def _look_back(out: Array, blocks: Array, stream: Record, mean: Array, weighted: bool, now: int, lanes: int) -> None:
    """Write the mean of each bucket.

    Runs on different schedules have heard different numbers of messages. A feature that only a few runs have would be
    fitted wildly, so the bucket that a typical run has reached takes in all later ones. An empty one repeats the
    newest message.
    """
    typical = max((min(now, stream.stop) - stream.start) * stream.rate, 1.0)
    last = min(int(math.log2(typical) + 1e-9) + 1, stream.buckets)
    for bucket in range(1, stream.buckets + 1):
        first = bucket if bucket <= last and stream.count >> (bucket - 1) else 0
        end = stream.buckets + 1 if first == last else first + 1
        _average(out[(bucket - 1) * stream.size : bucket * stream.size], blocks, first, end, mean, weighted, lanes)


@kernel
def _average(out: Array, blocks: Array, first: int, end: int, mean: Array, weighted: bool, lanes: int) -> None:
    """Write the mean of the messages in some blocks. Weighted by their σ², they are also shrunk towards the prior."""
    size = len(out)
    for i in range(size):
        centre, values = mean[i], out[i]
        for r in range(lanes):
            values[r] = blocks[first * (size + 1) + i, r]
        for block in range(first + 1, end):
            for r in range(lanes):
                values[r] += blocks[block * (size + 1) + i, r]
        if weighted:
            for r in range(lanes):
                weight = _weight(blocks, first, end, size, r)
                values[r] = (values[r] - weight * centre) / (weight + 1)
        else:
            heard = _weight(blocks, first, end, size, 0)
            for r in range(lanes if heard else 0):
                values[r] = values[r] * (1 / heard) - centre


@kernel
def _weight(blocks: Array, first: int, end: int, size: int, r: int) -> float:
    total = 0.0
    for block in range(first, end):
        total += blocks[block * (size + 1) + size, r]
    return total


@kernel
def forget(taps: Taps) -> None:
    """Start again with nothing heard."""
    taps.spread[0] = 1.0
    for s in range(len(taps.streams)):
        taps.streams[s].count, taps.streams[s].bucket, taps.streams[s].last = 0, 0, -1
    for i in range(taps.heard.shape[0]):
        for r in range(taps.heard.shape[1]):
            taps.heard[i, r] = 0.0
