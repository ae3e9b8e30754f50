"""The one recursion: the moments of all variables that are still needed, from one block of events to the next.

They are x = L(1, θ) + n, where θ is all that was drawn before time 0, standard normal, and n has the covariance N.
Belief 0 has heard nothing. Each other is a Kalman filter, which keeps θ in square-root form.
"""

from typing import NamedTuple

import numpy as np

from netsim.agents.frame import TICK
from netsim.core.kernel import Array, offsets, spans
from netsim.theory import kernels
from netsim.theory.schedule import NoTheory
from netsim.theory.tape import DEFINED, ONE, ZERO, Tape

STATE = 5_000  # variables that are needed at one time


class Moments(NamedTuple):
    """L by (belief, variable, 1 + source), and N by (belief, variable, variable) for the first few, the noisy ones."""

    loadings: Array
    noise: Array


class Recursion:
    """Block 0 is the start. Later ones end at the recorded times, and after as many ticks as there are agents."""

    def __init__(self, tape: Tape, wanted: Array, heard: tuple[Array, ...] = (np.zeros(0, int),) * 3) -> None:
        """`wanted` has variables by recorded time. `heard` lists beliefs, and the events and variables they hear."""
        ticks, self.tape = tape.steps == TICK, tape
        opens = ticks & (np.cumsum(ticks) % tape.network.size == 1 % tape.network.size)
        opens[[tape.started, *tape.records[:-1] + 1]] = True
        self.block_of = np.cumsum(opens)
        self.records, self.count = self.block_of[tape.records], int(self.block_of[-1]) + 1
        born, kinds = np.concatenate(tape.born), np.concatenate(tape.kinds).astype(np.int64)
        blocks, order, kinds[tape.copies] = (
            np.append(self.block_of, self.count)[born],
            np.argsort(born, kind="stable"),
            DEFINED,
        )
        rows, columns, values = map(np.concatenate, zip(*tape.entries, strict=True))
        entries, self._starts = np.argsort(rows, kind="stable"), offsets(np.bincount(rows, minlength=tape.count))
        self._entries, self._values, columns = (
            np.argsort(entries) if tape.powers is not None else entries,
            values[entries],
            columns[entries],
        )
        self.same = kernels.originals(order, kinds, self._starts, columns, self._values)
        self.wanted, (beliefs, events, told) = self.same[wanted], heard
        told, when = self.same[told], self.block_of[events]

        deaths = np.full(tape.count, -1)  # the last block that needs each variable
        np.maximum.at(deaths, told, when + 1)
        np.maximum.at(deaths, self.wanted, self.records[:, None] + 1)
        deaths[[ONE, ZERO]] = self.count
        kernels.find_deaths(order, kinds, self._starts, columns, self._values, blocks, deaths)
        order = order[deaths[order] >= 0]
        lives = deaths[order] - blocks[order]
        if (
            most := np.cumsum(
                np.bincount(blocks[order], minlength=self.count + 1)
                - np.bincount(deaths[order], minlength=self.count + 1)
            ).max()
        ) > STATE:
            raise NoTheory(
                f"its state of {most:,} numbers, with the messages under way, is past theory's limit of {STATE:,}"
            )
        quiet = (blocks == 0) | (not (kinds[order] * blocks[order]).any())
        keys = 2 * spans(blocks[order], lives) + quiet[order].repeat(lives)
        alive, bounds = (
            order.repeat(lives)[np.argsort(keys, kind="stable")],
            offsets(np.bincount(keys, minlength=2 * self.count)),
        )
        hearing, self.places = np.lexsort((beliefs, when)), np.zeros(tape.count, np.int64)
        made = order, offsets(np.bincount(blocks[order], minlength=self.count))
        listening = beliefs[hearing], told[hearing], offsets(np.bincount(when, minlength=self.count))
        self._program = kinds, self._starts, columns, self._values, *made, alive, bounds, *listening, self.places
        self._alive, self._bounds, self.beliefs = alive, bounds, 1 + int(beliefs.max(initial=0))
        self.work = float((np.diff(bounds[::2]) ** 2.0).sum())  # of belief 0, in passes over one number

    def alive(self, block: int) -> Array:
        """Return the variables that are needed after a block, in the order of the moments' rows."""
        return self._alive[self._bounds[2 * block] : self._bounds[2 * block + 2]]

    def noisy(self, block: int) -> int:
        """Return how many of them have noise."""
        return int(self._bounds[2 * block + 1] - self._bounds[2 * block])

    def advance(self, moments: Moments | None, after: int, until: int, white: float = 1.0, rounding: float = 0.0) -> Moments:
        """Go on from the end of one block, or from −1, to that of another. `white` is the variance of white noise."""
        moments = moments or Moments(np.ones((1, 1, 1)), np.zeros((1, 0, 0)))
        before = self.alive(after) if after >= 0 else np.array([ONE])
        self.places[before] = np.arange(len(before))
        L, N = (np.ascontiguousarray(own, float) for own in moments)
        return Moments(*kernels.advance(self._program, L, N, after + 1, until + 1, self.beliefs, white, rounding))

    def second(self, moments: Moments, plus: Array, minus: Array) -> Array:
        """Return E[(a − b)²] for some variables of the block that was reached last."""
        (a, b), loadings, noise = self.places[[plus, minus]], moments.loadings[0], moments.noise[0]
        found = ((loadings[a] - loadings[b]) ** 2).sum(axis=1)
        for i, j, factor in (a, a, 1), (b, b, 1), (a, b, -2):
            noisy = np.maximum(i, j) < len(noise)
            found[noisy] += factor * noise[i[noisy], j[noisy]]
        return np.nan_to_num(found, nan=np.inf, posinf=np.inf).clip(0)

    def deal(self, first: int, end: int, powers: Array) -> None:
        """Let the events of a span send other σ²."""
        places, values = self.tape.deal(first, end, powers)
        self._values[self._entries[places]] = values
