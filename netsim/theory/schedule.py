"""One schedule as the engine has played it: who took which step when, holding which messages."""

from collections.abc import Callable
from typing import Any, NamedTuple

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.kernel import Array, layout

EVENT = layout(step="i8", k="i8", now="i8", occasion="i8", incoming="i8", first="i8")


class Cell(NamedTuple):
    """One number of an agent's memory. For a draw, `base` is its purpose and its salt."""

    base: Any
    link: int  # among the agent's own, or −1
    row: int


class Schedule(NamedTuple):
    """From an event's `first` on, `values` has three lists.

    For each link, the event that sent what the agent holds, or −1; for each link, when the message that it has now
    sent is due, or LOST, or UNSENT; and the public cells that were asked for. `incoming` sent what it now receives.
    """

    timing: Timing
    events: Array
    values: Array


# Plays a schedule, given protocol, timing, its number, each agent's group, and the cells to note by (group, step).
Player = Callable[[Protocol, Timing, int, Array, dict[tuple[int, int], list[Cell]]], Schedule]
