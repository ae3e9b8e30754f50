"""Choose the features of a regression when an attacker holds more than the runs can fit.

It keeps what it hears nearest to the target. All other messages enter as one sum, weighted as the prior suggests.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from netsim.core.kernel import Array
from netsim.eavesdropper.features import Features
from netsim.eavesdropper.listeners import Listener
from netsim.eavesdropper.sources import MASK, MESSAGES, OTHERS, STREAMS, Source

MERGES = 1, 2, 3, 64  # buckets that are averaged into one, from the finest to the coarsest
_COORDINATES, _ROWS = 1536, 20_000  # of the agents in a sum, and of their features
_SUMMANDS = 32_768  # sources, in the sums of all of an attacker's targets
_FAINT = 0.01  # a smaller weight, as a share of the greatest, is dropped


class Choice(NamedTuple):
    """The sources that enter a regression one by one, how their buckets are merged, and those that are summed."""

    sources: tuple[Source, ...]
    merge: int
    summed: tuple[Source, ...] = ()


class Chooser:
    """Chooses for one listener, within a budget of features."""

    def __init__(self, listener: Listener, features: Features, budget: int) -> None:
        self.listener, self.features, self.budget, self.model = listener, features, budget, listener.model
        self._by_agent: dict[int, list[Source]] = {}
        for source in sorted(listener.holdings, key=lambda source: source.kind in STREAMS):
            self._by_agent.setdefault(source.agent, []).append(source)
        self._gains: dict[float, Array] = {}

    def choices(self, target: int, fine: bool, coarse: bool) -> list[Choice]:
        """Return the choice with the `fine`st buckets that fit, and the one so `coarse` that all neighbours fit.

        The first is the better against fresh noise, and the second against noise that cancels between messages.
        """
        ordered = self._ordered(target)
        near = {target, *self.model.network.neighbours(target).tolist(), *self._lone_insider}
        first = next((source for source in ordered if source.kind in MESSAGES), ordered[0])
        wanted = [[first]] * fine + [[source for source in ordered if source.agent in near] or [first]] * coarse
        merges = {next((m for m in MERGES if self._size(own, target, m) <= self.budget), MERGES[-1]) for own in wanted}
        found = (self._fill(ordered, first, target, merge) for merge in sorted(merges))
        return [choice for choice in found if first in choice.sources]

    def rows(self, choice: Choice, target: int) -> list[int]:
        """Return the rows of a choice's features."""
        rows = [row for source in choice.sources for row in self.features.heard(source, choice.merge)]
        return rows + list(self._sums(choice, target)) if choice.summed else rows

    @property
    def _lone_insider(self) -> tuple[int, ...]:
        """Its own ψ and mask always count: what it hears tells most beside them."""
        return self.listener.insiders if len(self.listener.insiders) == 1 else ()

    def _ordered(self, target: int) -> list[Source]:
        """Return the sources from the nearest on, until they are many more than fit."""
        found, size, agents = list[Source](), 0, set[int]()
        for k in chain(self._lone_insider, self.model.network.nearest([target])):
            if k in self._by_agent and k not in agents:
                agents.add(k)
                found += self._by_agent[k]
                size += sum(self.features.size(source, MERGES[-1]) for source in self._by_agent[k])
            if len(agents) == len(self._by_agent) or (size > 2 * self.budget and len(agents) > 1):
                break
        dealt = [source for source in self.listener.holdings if MASK <= source.kind <= OTHERS]
        few = sum(map(self.features.size, dealt)) <= self.budget // 4  # they are small, and tell much from afar
        return list(dict.fromkeys([*dealt, *found])) if few else found

    def _fill(self, ordered: list[Source], first: Source, target: int, merge: int) -> Choice:
        """Take sources while they fit. The sum is left out if it would crowd out the first message."""
        for reserved, order in (self._size([], target, merge), ordered), (0, dict.fromkeys([first, *ordered])):
            room, chosen = self.budget - reserved, []
            for source in order:
                if (size := self.features.size(source, merge)) <= room:
                    chosen.append(source)
                    room -= size
            if first in chosen:
                break
        rest = tuple(source for source in self._summable if source not in chosen) if reserved else ()
        return Choice(tuple(chosen), merge, rest)

    def _size(self, sources: list[Source], target: int, merge: int) -> int:
        """Return how many features these sources and the sum give."""
        size, width = self.features.size, self.features.width
        blocks = self._longest and len(self._summable) > 1 and size(self._longest, merge) // width(self._longest)
        summed = (blocks or 0) * len(self._fields) * int(self.model.sizes[target])
        return summed + sum(size(source, merge) for source in sources)

    @cached_property
    def _longest(self) -> Source | None:
        return max(self._summable, key=lambda one: self.features.size(one) // self.features.width(one), default=None)

    @cached_property
    def _fields(self) -> list[int]:
        """The first row of each field of a message that has the shape of a task."""
        protocol = self.features.protocol
        return [first for first, end in protocol.definition.message.spans().values() if end - first == protocol.longest]

    @cached_property
    def _summable(self) -> list[Source]:
        """The streams of messages nearest to the targets, as many as can be summed."""
        found, coordinates, rows, sizes = list[Source](), 0, 0, self.model.sizes
        waiting = set(self._by_agent) if self._fields else set()
        for k in self.model.network.nearest(self.listener.targets):
            if not waiting:
                break
            waiting.discard(k)
            own = [one for one in self._by_agent.get(k, ()) if one.kind in MESSAGES and not one.draw]
            own = [one for one in own if self.features.protocol.definition.rows[k] >= self._fields[-1] + sizes[k]]
            coordinates, rows = coordinates + sizes[k] * bool(own), rows + sum(map(self.features.size, own))
            if coordinates > _COORDINATES or rows > _ROWS:
                break
            found += own
        return found

    @cached_property
    def _starts(self) -> dict[int, int]:
        """Where each agent that is summed, and then each target, starts among the coordinates of them all."""
        agents = list(dict.fromkeys([*(source.agent for source in self._summable), *self.listener.targets]))
        return dict(zip(agents, np.cumsum([0, *self.model.sizes[agents]]).tolist(), strict=False))

    @cached_property
    def _covariance(self) -> Array:
        return self.model.prior.covariance(self.model.coordinates(list(self._starts)))

    def _gain(self, averaged: float) -> Array:
        """Return W(W + N)⁻¹: the LMMSE weights on tasks that are heard through the mean of so many noises."""
        if averaged not in self._gains:
            agents, sizes = list(dict.fromkeys(source.agent for source in self._summable)), self.model.sizes
            blur = 0.01 * self.model.prior.traces[agents].mean() / sizes[agents].mean() or 1.0  # of learning itself
            noise = (self.features.protocol.mechanism.powers[-1, agents] / averaged + blur).repeat(sizes[agents])
            W = self._covariance[: len(noise)]
            self._gains[averaged] = np.linalg.solve(W[:, : len(noise)] + np.diag(noise), W).T
        return self._gains[averaged]

    def _sums(self, choice: Choice, target: int) -> Iterator[int]:
        """Yield the rows of the weighted sums: one for each bucket, field and coordinate of the target."""
        sizes, starts, features = self.model.sizes, self._starts, self.features
        wanted = slice(starts[target], starts[target] + sizes[target])
        strengths = abs(self._gain(64.0)[wanted]).max(axis=0)
        strength = {one: strengths[starts[one.agent] :][: sizes[one.agent]].max() for one in choice.summed}
        least = max(_FAINT * max(strength.values()), 1e-9 * strengths.max())
        summed = sorted((one for one in strength if strength[one] > least), key=lambda one: -round(strength[one], 9))
        if not (summed := summed[: max(32, _SUMMANDS // len(self.listener.targets))]):
            return
        agents = np.array([source.agent for source in summed])
        shares = 1 / np.bincount(agents)[agents].repeat(sizes[agents])  # an agent's links share its weight
        within = np.concatenate([np.arange(size) for size in sizes[agents]])
        columns = np.repeat([starts[k] for k in agents.tolist()], sizes[agents]) + within
        firsts = [features.heard(source, choice.merge)[:: features.width(source)] for source in summed]
        for block in range(max(map(len, firsts))):
            rows = np.repeat([own[min(block, len(own) - 1)] for own in firsts], sizes[agents]) + within
            weights = self._gain(8.0 ** min((max(block - 1, 0) * choice.merge + 1) // 3, 2))[wanted, columns] * shares
            largest = abs(weights).max()
            weights = np.where(abs(weights) > _FAINT * largest / 4, weights / (largest or 1), 0)
            for first in self._fields:
                yield from features.mix(weights, rows + first)
