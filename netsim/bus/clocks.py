"""When an agent ticks, and when tasks drift."""

import numpy as np

from netsim.bus.state import Bus, Settings
from netsim.bus.time import NEVER
from netsim.core import draws
from netsim.core.draws import AHEAD
from netsim.core.kernel import kernel, outer_kernel
from netsim.core.vectors import Block, Values, block, cast, minimum


@kernel
def next_tick(bus: Bus, k: int, after: int) -> int:
    """Move agent k's clock on to its first tick later than `after`, and return that time."""
    clock, settings = bus.clocks[np.uint64(k)], bus.settings
    time, tick = clock.time, clock.ticks
    while time <= after:
        tick += 1
        if len(bus.gaps) and (tick == 1 or tick % AHEAD == 0):
            _draw_ahead(bus, k, tick & -AHEAD)
        if len(bus.gaps):
            draw = bus.gaps[np.uint64(k), np.uint64(tick & AHEAD - 1)]
        else:
            draw = _draw(bus, k, tick, np.uint64(0)) if settings.poisson or settings.jitter else 0.0
        time = time + int(draw) if settings.poisson else tick * clock.whole + round(tick * clock.fraction + draw)
    clock.time, clock.ticks = time, tick
    return time


@kernel
def _draw(bus: Bus, k: int, first: int, later: Block) -> Values:
    """Return the gap before a tick of a Poisson clock, or the jitter of another's. It is so much later than `first`."""
    place = draws.address(bus.settings.seed, draws.CLOCK, k, first) + draws.OCCASIONS[later]
    bits = draws.word(place, 0, bus.header[0].schedule)
    if bus.settings.poisson:
        return minimum(cast(draws.exponential(bits), np.float64) * float(bus.clocks[k].whole), float(NEVER))
    return bus.settings.jitter * (2 * draws.uniform(bits) - 1)


@outer_kernel
def _draw_ahead(bus: Bus, k: int, first: int) -> None:
    bus.gaps[k][block(0, AHEAD)] = _draw(bus, k, first, block(0, AHEAD))


@kernel
def drift_time(settings: Settings, period: int) -> int:
    """Return when tasks drift at the end of a period, counted from 1: just when the fastest periodic clock ticks."""
    return period * settings.drift_whole + round(period * settings.drift_fraction)
