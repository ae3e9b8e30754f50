"""The arrays that hold the bus: clocks, links, and the store of messages. Kernels compile these in."""

from typing import NamedTuple

import numpy as np

from netsim.core.draws import Runs, Word
from netsim.core.kernel import Array, layout

NOTHING = 0  # the slot that holds no message, and the flight that ends every list
LOST, UNSENT, QUEUED = -1, -2, -3  # in place of the time at which a link's last message is due
CUT, DEAF, MISSING = (
    1,
    2,
    4,
)  # why a link is blocked: it was cut, its receiver has crashed, or it goes the other way only
SENT, RECEIVED = range(2)  # the meters of an agent
UNMARKED, LISTED, RESERVED = range(3)  # a sweep spares what a link lists; each event that will deliver it adds RESERVED
# The last rows of a message. Only where some runs can keep silent are there all three.
SENDS, ARRIVAL, POWER = -3, -2, -1

# Indices are unsigned throughout, which spares compiled code the test for counting from the end.
# A period is `whole` + `fraction` units. The links into the agent are `first` to `end`.
# `numbers` counts those in all its messages. `line` fills up a cache line.
CLOCK = layout(
    first="u4",
    end="u4",
    sendings="i4",
    crashed="?",
    time="i8",
    whole="i8",
    fraction="f8",
    ticks="i8",
    numbers="i8",
    line="8u1",
)

# `newest` starts the link's list of flights. `held` is the slot that its last message will arrive in, where arrivals
# are events; and the number of the newest that has arrived, where some runs can keep silent.
LINK = layout(due="i8", sender="u4", reverse="u4", newest="u4", held="u4", quality="u4", blocked="u1", history="u1")

# A delay is `least` + `spread` × a draw. `loss` is by the link's history: none, last one passed, last one lost.
# A bit takes `bit_time`, and there is `room` for so many messages to wait.
QUALITY = layout(least="i8", spread="f8", loss="3f8", noise="f8", exponential="?", random="?", bit_time="f8", room="f8")

# A link is busy until it is `free`. The others but `alarm` and `length` are flights: the ends of its queue, the one
# that it has last launched, and the one that its last message has pushed out.
QUEUE = layout(free="i8", alarm="i8", length="i8", first="u4", last="u4", launched="u4", dropped="u4")
# What goes with a flight that waits. `pays` is false for further copies of a broadcast.
TICKET = layout(since="i8", bits="f8", lost="?", pays="?", is_reply="?")

# Layers as bits. `seen` collects those on which an observer has seen a message pass.
LAYERS = layout(up="u8", seen="u8", epoch="i8", block="i8")

FLIGHT = layout(due="i8", slot="u4", older="u4")
# Entry n has the state of slot or flight n, and the n-th entry of the stack of spare ones.
POOL = layout(spare="u4", state="u4")
# `numbers` and `is_reply` describe the message that is being sent. Those that were `launched` have `waited` in queues.
HEADER = layout(
    **dict.fromkeys(("schedule", "sent", "lost", "late", "numbers"), "i8"),
    spare_slots="u4",
    spare_flights="u4",
    is_reply="?",
    dropped="i8",
    launched="i8",
    waited="f8",
)


class Settings(NamedTuple):
    """What holds for the whole bus. Times are in units."""

    seed: Word
    poisson: bool
    jitter: float
    wait: int
    timeout: int
    end: int
    noisy: bool  # whether any link adds noise
    drift_whole: int  # the period with which tasks drift, or NEVER,
    drift_fraction: float  # and its part of a unit
    epoch: int  # the period of the network's dynamics, or 0
    dummy: float = 0.0
    withhold: float = 0.0
    rows: int = 0  # how many numbers the longest message holds
    by_link: bool = False  # whether each link gets a message of its own
    partial: bool = False  # whether some runs can keep silent
    powers_by_run: bool = False  # whether σ² differs by run. If not, only the first run's is written
    waking: bool = False  # whether arrivals are events, at which the receiver acts
    header_bits: int = 0
    overhead: int = 0  # bits of a message beside its numbers: the header, and σ² if that travels
    bits: int = 64  # of a number
    broadcast: bool = False  # whether a message for all neighbours is paid for once
    contended: bool = False  # whether a message that no run sends stays out of the queues
    careful: bool = False  # whether sending is more than putting one copy on every link

    @property
    def slot_rows(self) -> int:
        return self.rows + (3 if self.partial else 1)


class Bus(NamedTuple):
    """One schedule's timing, and the messages of the runs that share it.

    A message is stored once, in a slot, however many links carry it. `payloads[slot]` has a column for each run; its
    last row is the sender's σ². Where some runs can keep silent, slot 1 + e holds the newest of each run on link e.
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
    runs: Runs
    delays: Array  # (link, sending): of its next few messages, where they are drawn ahead
    gaps: Array  # (agent, tick): likewise, before its next few ticks; or their jitter
    outgoing: Array  # the slots of the message that is being sent: one, or one for each of the sender's links
    unsent: Array  # (sent | lost | late, run): messages that are in the counts, though this run kept silent
    queues: Array  # for each link, if any has a bitrate
    tickets: Array  # for each flight, likewise
    meters: Array  # (SENT | RECEIVED, agent, run): bits. Unless some runs can keep silent, one stands for all
    history: Array  # (SENT | RECEIVED, recorded time, run): those of all agents, if energy is counted


class Inbox(NamedTuple):
    """What one agent holds on each of its links."""

    lanes: int | None
    rows: int  # of a slot
    messages: Array  # the address of the newest
    present: Array  # 1 or 0
    arrived: Array  # when; negative before the first
    copies: Array  # (links, rows, runs), for an agent that keeps its own; else empty


def new_inbox(links: int, rows: int, lanes: int | None, own: bool) -> Inbox:
    """Return an inbox for so many links, in which nothing has arrived."""
    copies = np.zeros((links * own, rows, lanes or 1))
    messages = copies.ctypes.data + own * copies.strides[0] * np.arange(max(links, 1))
    return Inbox(lanes, rows, messages, np.zeros(links, np.int64), np.full(links, -1), copies)
