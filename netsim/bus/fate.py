"""What becomes of a message: whether it is sent at all, whether it is lost, and when it arrives."""

from numpy import float64, int64, uint64

from netsim.bus.state import LOST, Bus
from netsim.bus.time import NEVER
from netsim.core import draws
from netsim.core.draws import AHEAD
from netsim.core.kernel import Record, kernel, outer_kernel, signed
from netsim.core.vectors import Values, block, cast, minimum, where


@kernel
def _delay(quality: Record, history: int, bits: draws.Word) -> Values:
    """Return how long a message with these random bits takes, or LOST."""
    draw = cast(draws.exponential(bits >> uint64(32)), float64) if quality.exponential else draws.high_uniform(bits)
    delay = quality.least + cast(minimum(quality.spread * draw, float(NEVER)), int64)
    return where(draws.uniform(bits) < quality.loss[history], LOST, delay)


@outer_kernel
def draw_ahead(bus: Bus, k: int) -> None:
    """Draw the delays of agent k's next few sendings side by side."""
    clock, sendings = bus.clocks[k], block(0, AHEAD)
    place = draws.address(bus.settings.seed, draws.FATE, k, clock.sendings & -AHEAD)
    for back in range(clock.first, clock.end):
        e = bus.links[back].reverse
        bits = draws.word(place + draws.OCCASIONS[sendings], e, bus.header[0].schedule)
        bus.delays[e][sendings] = _delay(bus.qualities[bus.links[e].quality], 0, bits)


@kernel
def fate(bus: Bus, e: int, place: draws.Word, sending: int, now: int) -> int:
    """Return when the message of a sender's n-th sending is due on link e, or LOST. All is decided at sending."""
    link = bus.links[e]
    quality = bus.qualities[link.quality]
    if len(bus.delays):
        delay = bus.delays[e, uint64(sending & AHEAD - 1)]
    elif quality.random:
        delay = _delay(quality, link.history, draws.word(place, e, bus.header[0].schedule))
        link.history = 1 + (delay < 0)
    else:
        delay = LOST if quality.loss[0] == 1 else quality.least
    return now + delay | -signed((delay < 0) | (link.blocked != 0))  # LOST has all its bits set, and nothing branches


@outer_kernel
def layers(bus: Bus, e: int, epoch: int) -> tuple[draws.Word, draws.Word]:
    """Return the layers of link e that carry a message in this epoch, and those on which it is no dummy."""
    state, settings, schedule = bus.layers[e], bus.settings, bus.header[0].schedule
    pair = min(e, bus.links[e].reverse)  # both directions draw at one address, and so agree
    chances = bus.chances[state.block]
    while state.epoch < epoch:
        state.epoch += 1
        place = draws.address(settings.seed, draws.LAYER, pair, state.epoch)
        for layer in range(len(chances)):
            bit, appear, vanish = uint64(1) << uint64(layer), chances[layer, 0], chances[layer, 1]
            change = vanish if state.up & bit else appear if state.epoch else appear / (appear + vanish)
            if draws.uniform(draws.word(place, layer, schedule)) < change:
                state.up ^= bit
    shown = state.up
    if settings.dummy or settings.withhold:
        place = draws.address(settings.seed, draws.JITTER, pair, epoch)
        for layer in range(len(chances)):
            bit, draw = uint64(1) << uint64(layer), draws.uniform(draws.word(place, layer, schedule))
            shown = shown | bit if draw < settings.dummy else shown & ~bit if 1 - draw < settings.withhold else shown
    return shown, shown & state.up
