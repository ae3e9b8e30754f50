"""The two ways of averaging that are not a projection: push-sum and pairwise gossip."""

from netsim.bus import mail
from netsim.bus.state import Bus
from netsim.core import draws
from netsim.core.kernel import Array, kernel

# Push-sum keeps each of these for the value and for the weight: (agent, 3, 2, run).
KEPT, PUSHED, PULLED = range(3)
NOBODY = -1


@kernel
def push(sums: Array, degree: int, message: Array, lanes: int) -> None:
    """Split value and weight evenly among oneself and the neighbours.

    The message is the running sum of all shares so far, so the next one to arrive makes up for any that were lost.
    """
    for i in range(2):
        for r in range(lanes):
            sums[KEPT, i, r] /= degree + 1
            sums[PUSHED, i, r] += sums[KEPT, i, r]
            message[i, r] = sums[PUSHED, i, r]
    message[-1, 0] = 0.0


@kernel
def pull(sums: Array, bus: Bus, k: int, now: int, psi: Array, out: Array, scratch: Array, lanes: int) -> None:
    """Add what the neighbours' running sums have gained since last time, and put value / weight in `out`."""
    for i in range(2):
        for r in range(lanes):
            scratch[i, r] = 0.0
    for e in range(bus.clocks[k].first, bus.clocks[k].end):
        slot = mail.collect(bus, e, now).slot  # before any message it holds zeros
        for i in range(2):
            for r in range(lanes):
                scratch[i, r] += bus.payloads[slot, i, r]
    for i in range(2):
        for r in range(lanes):
            sums[KEPT, i, r] += scratch[i, r] - sums[PULLED, i, r]
            sums[PULLED, i, r] = scratch[i, r]
    for r in range(lanes):
        # Cut off for long, an agent's weight sinks below the rounding of the running sums; it then keeps its estimate.
        sound = sums[KEPT, 1, r] > 1e-6 * sums[PULLED, 1, r] + 1e-200
        out[0, r] = sums[KEPT, 0, r] / sums[KEPT, 1, r] if sound else psi[0, r]


@kernel
def choose_partner(bus: Bus, k: int, take_turns: bool, now: int) -> int:
    """Return the link on which agent k starts an exchange at this tick, or NOBODY.

    Agents that all tick together take turns at random, so that each tick is one exchange.
    """
    clock = bus.clocks[k]
    place = draws.address(bus.settings.seed, draws.PARTNER, 0 if take_turns else k, now)
    bits = draws.word(place, 0, bus.header[0].schedule)
    if clock.first == clock.end or (take_turns and k != int(draws.high_uniform(bits) * len(bus.clocks))):
        return NOBODY
    return bus.links[clock.first + int(draws.uniform(bits) * (clock.end - clock.first))].reverse
