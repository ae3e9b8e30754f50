"""The events of one schedule, in blocks of about a period. This is all that theory holds of a whole run."""

from functools import cached_property
from typing import Any

import numpy as np

from netsim.agents.frame import REPORT, START, STARTED, TICK
from netsim.bus.timing import Timing
from netsim.core.kernel import Array
from netsim.theory.rules import Rules


class History:
    """Plays a schedule, by its number. Where a mechanism designs them, `powers` has the σ² of each event."""

    def __init__(self, rules: Rules, timing: Timing, number: int) -> None:
        self.rules, self.timing, self.protocol = rules, timing, rules.protocol
        self.network, mechanism = rules.protocol.model.network, rules.protocol.mechanism
        _, self.events, self._values = rules.player(rules.protocol, timing, number, rules.groups, rules.noted)
        self.agents, self.steps, self.times = self.events["k"], self.events["step"], np.array(self.events["now"])
        self.started = int(np.isin(self.steps, (START, STARTED)).sum())  # how many events come before time 0
        self.records = np.flatnonzero(self.steps == REPORT)[self.network.size - 1 :: self.network.size]  # last events
        self.powers = None
        if mechanism.designed:
            ticks = self.events["occasion"].clip(0, len(mechanism.powers) - 1) * (self.steps == TICK)
            self.powers = mechanism.powers[ticks, self.agents]

    def noted(self, events: Array, places: Any) -> Array:
        """Return some of the values of each event. See `Schedule`."""
        return self._values[self.events["first"][events] + places]

    @cached_property
    def blocks(self) -> Array:
        """The first event of each block after the start. One ends at each recorded time, and after a tick an agent."""
        ticks = np.flatnonzero(self.steps == TICK)[:: self.network.size]
        return np.unique(np.concatenate([[self.started], ticks, self.records[:-1] + 1]))

    @cached_property
    def last_read(self) -> Array:
        """For each event, the last one that reads its message, or −1."""
        last, groups = np.full(len(self.events) + 1, -1), self.rules.groups[self.agents]
        for (group, step), ways in self.rules.ways.items():
            events, cells = np.flatnonzero((groups == group) & (self.steps == step)), (way.random for way in ways)
            for base, link in {cell[:2] for own in cells for cell in own if cell.base in ("messages", "incoming")}:
                sent = self.noted(events, link).astype(int) if base == "messages" else self.events["incoming"][events]
                np.maximum.at(last, sent, events)
        return last[:-1]

    def under_way(self) -> Array:
        """Return how many messages have been sent and are yet to be read, at the start of each block."""
        sent = np.flatnonzero(self.last_read >= 0)
        return np.searchsorted(sent, self.blocks) - np.searchsorted(np.sort(self.last_read[sent]), self.blocks)
