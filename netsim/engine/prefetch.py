"""Ask early for the memory that coming ticks will need.

Under random clocks each tick lands somewhere else in a large network, and would spend most of its time waiting for
memory. The ticks are known in advance, so each link of the chain agent → links → flights → messages is asked for a few
ticks before the next. None of this changes any value.
"""

from netsim.agents.frame import Agents
from netsim.bus import mail
from netsim.bus.state import SENT, Bus
from netsim.core.kernel import Array, kernel
from netsim.core.pinning import fetch
from netsim.eavesdropper.taps import Taps

WORTHWHILE = 2000  # agents
AHEAD = 10  # ticks
_LINKS = 16  # of a hub, beyond which the processor's own look-ahead does as well


@kernel
def prefetch(agents: Agents, bus: Bus, taps: Taps, ticks: Array, mask: int, now: int) -> None:
    """`ticks` are the next AHEAD + 1, whose agents are in the bits of `mask`."""
    projection = agents.projection
    k = ticks[AHEAD] & mask
    fetch(bus.clocks, k)
    fetch(agents.members, k)
    fetch(projection.patches, k)
    fetch(projection.first_term, k)
    fetch(taps.first_stream, k)
    fetch(bus.meters[SENT], k)

    k = ticks[8] & mask
    first, links = agents.members[k].first, bus.clocks[k].first
    terms = projection.first_term[projection.patches[k].unit] if len(projection.patches) else 0
    fetch(projection.floors, links)
    fetch(agents.own, agents.members[k].own)
    fetch(agents.state, agents.members[k].state)
    for row in range(first, first + min(agents.members[k].rows, 4), 2):
        fetch(agents.w, row)
        fetch(agents.psi, row)
        fetch(agents.truth, row)
        fetch(projection.biases, row)
    for n in range(0, min(bus.clocks[k].end - links, _LINKS) + 1, 2):
        fetch(bus.links, links + n)
        fetch(projection.powers, links + n)
        fetch(projection.terms, terms + n)
        fetch(projection.gains, terms + n)

    if agents.pairwise:  # it will use just one of its links
        return
    clock = bus.clocks[ticks[6] & mask]
    for e in range(clock.first, min(clock.end, clock.first + _LINKS)):
        fetch(bus.links, bus.links[e].reverse)
        fetch(bus.flights, bus.links[e].newest)

    clock = bus.clocks[ticks[4] & mask]
    for e in range(clock.first, min(clock.end, clock.first + _LINKS)):
        fetch(bus.flights, bus.flights[bus.links[e].newest].older)

    clock = bus.clocks[ticks[2] & mask]
    for e in range(clock.first, min(clock.end, clock.first + _LINKS)):
        fetch(bus.payloads, mail.collect(bus, e, now).slot)
