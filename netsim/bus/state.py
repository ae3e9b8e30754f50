"""The arrays that hold the bus: clocks, links, and the store of messages."""

from typing import NamedTuple

from netsim.core.draws import Word
from netsim.core.kernel import Array, layout

NOTHING = 0  # the slot that holds no message, and the flight that ends every list
LOST, UNSENT = -1, -2  # in place of the time at which a link's last message is due
CUT, DEAF = 1, 2  # why a link is blocked: it was cut, or its receiver has crashed
UNMARKED, LISTED, RESERVED = range(3)  # a sweep spares what a link lists, and what an event will deliver

# Indices are unsigned throughout, which spares compiled code the test for counting from the end.
# A period is `whole` + `fraction` units. The links into the agent are `first` to `end`.
CLOCK = layout(first="u4", end="u4", sendings="i4", crashed="?", time="i8", whole="i8", fraction="f8", ticks="i8")

# `newest` starts the link's list of flights. `held` is the slot that its receiver last projected with.
LINK = layout(due="i8", sender="u4", reverse="u4", newest="u4", held="u4", quality="u4", blocked="u1", history="u1")

# A delay is `least` + `spread` × a draw. `loss` is by the link's history: none, last one passed, last one lost.
QUALITY = layout(least="i8", spread="f8", loss="3f8", noise="f8", exponential="?", random="?")

# Layers as bits. `seen` collects those on which an observer has seen a message pass.
LAYERS = layout(up="u8", seen="u8", epoch="i8", block="i8")

FLIGHT = layout(due="i8", slot="u4", older="u4")
# Entry n has the state of slot or flight n, and the n-th entry of the stack of spare ones.
POOL = layout(spare="u4", state="u1")
HEADER = layout(schedule="i8", sent="i8", lost="i8", late="i8", spare_slots="u4", spare_flights="u4")


class Settings(NamedTuple):
    """What holds for the whole bus. Times are in units."""

    seed: Word
    poisson: bool
    jitter: float
    wait: int
    timeout: int
    end: int
    noisy: bool  # whether any link adds noise
    epoch: int  # the period of the network's dynamics, or 0
    dummy: float = 0.0
    withhold: float = 0.0


class Bus(NamedTuple):
    """One schedule's timing, and the messages of the runs that share it.

    A message is stored once, in a slot, however many links carry it. `payloads[slot]` has a column for each run; its
    last row is the sender's σ².
    """

    settings: Settings
    header: Array  # one row: the counts of messages, and of spare slots and flights
    clocks: Array
    links: Array
    qualities: Array
    layers: Array  # for each link, if the network has dynamics
    chances: Array  # (pair of groups, layer, 2): to appear and to vanish
    slots: Array
    payloads: Array
    spare_flights: Array
    flights: Array
    normals: Array
