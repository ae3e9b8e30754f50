"""How busy an experiment keeps the links that have a bitrate, before anything runs."""

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.kernel import Array


def airtimes(protocol: Protocol, timing: Timing) -> Array:
    """Return how long each directed link takes to send its sender's longest message, in the bus's units."""
    settings, network = protocol.bus_settings(timing.settings), protocol.model.network
    bits = settings.overhead + settings.bits * protocol.definition.rows[network.senders]
    return bits * timing.qualities["bit_time"][timing.links["quality"]] * network.carries * protocol.agent.talks


def loads(protocol: Protocol, timing: Timing) -> Array:
    """Return the share of its time that each directed link needs if agents send at every tick. Above 1 it lags."""
    network, rates = protocol.model.network, 1 / timing.strides
    if protocol.agent.pairwise:  # a link carries its sender's calls, and the replies to its receiver's
        calls = rates / network.degrees.clip(1) / (network.size if timing.together else 1)
        return airtimes(protocol, timing) * (calls[network.senders] + calls[network.receivers])
    return airtimes(protocol, timing) * rates[network.senders] * (not protocol.agent.sends_once)


def contended(protocol: Protocol, timing: Timing) -> bool:
    """Return whether agents keep silent in some runs while messages can meet in a queue. Runs then differ in timing."""
    if not (timing.queued and protocol.definition.message.partial):
        return False
    gaps = timing.clocks["whole"][timing.links["sender"]] - 2 * timing.settings.jitter
    return bool((airtimes(protocol, timing) > (0 if timing.settings.poisson else gaps - 2)).any())


def load_notes(protocol: Protocol, timing: Timing) -> list[str]:
    """Warn of links that cannot keep up, and of messages that miss their round for want of a short wait."""
    if not timing.queued or not (times := airtimes(protocol, timing)).any():
        return []
    network, busy, notes = protocol.model.network, loads(protocol, timing), []
    worst, full = int(busy.argmax()), busy > (1 - 1e-9 if timing.settings.poisson else 1 + 1e-9)
    if full.any():
        quality = timing.qualities[timing.links["quality"][worst]]
        bitrate = 1 / (quality["bit_time"] * timing.base.time(1))
        ends = f"{network.ids[network.senders[worst]]} to {network.ids[network.receivers[worst]]}"
        others = f" (one of {full.sum():,} such directions)" * bool(full.sum() > 1)
        when = " if it sends at every tick" * protocol.definition.message.partial
        fate = "its queue grows without end" if np.isinf(quality["room"]) else "it drops messages from its queue"
        notes.append(
            f"The link from {ends}{others} cannot keep up{when}: it needs {busy[worst] * bitrate:,.6g} bits per unit "
            f"of time and has a bitrate of {bitrate:,.6g}, so {fate}. "
            "Raise link.bitrate or clock.period, or lower bits."
        )
    elif timing.together and not protocol.reacts and not timing.settings.wait and times.max() < timing.strides[0] / 2:
        notes.append(
            f"A message takes up to {timing.base.time(int(times.max()) + 1):.3g} to send and clock.wait is 0, so "
            "agents use each one a tick late. Remove clock.wait to use it in its own round."
        )
    if contended(protocol, timing):
        notes.append("Agents that keep silent in some runs leave other queues there, so each run goes alone: slower.")
    return notes
