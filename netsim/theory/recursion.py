"""The one recursion: the moments of all variables that are still needed, from one block of events to the next.

They are x = L(1, θ) + n, where θ is all that was drawn before time 0, standard normal, and n has the covariance N.
Belief 0 has heard nothing. Each other is a Kalman filter, which keeps θ in square-root form.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from netsim.core.errors import NoTheory
from netsim.core.kernel import Array, offsets, spans
from netsim.theory import kernels
from netsim.theory.tape import DEFINED, ONE, ZERO, Tape

STATE = 5_000  # variables that are needed at one time


def check_state(size: float) -> None:
    if size > STATE:
        raise NoTheory(f"its state of {size:,.0f} numbers, messages included, is past theory's limit of {STATE:,}")


class Moments(NamedTuple):
    """L by (belief, variable, 1 + source), and N by (belief, variable, variable) for the first few, the noisy ones."""

    loadings: Array
    noise: Array


class Recursion:
    """Follows one tape. Block 0 is the start, or else what comes from the tape before, of which some is `noisy`."""

    def __init__(self, tape: Tape, wanted: Array, heard: Array, beliefs: int, noisy: Array) -> None:
        """`wanted` has variables by recorded time. The rows of `heard` are beliefs, events and the variables heard."""
        self.tape, self.beliefs, opens = tape, beliefs, tape.history.blocks
        opens = opens[slice(*np.searchsorted(opens, [tape.first, tape.end]))]
        self.records, self.count = np.searchsorted(opens, tape.records, "right"), len(opens) + 1
        born, kinds = np.concatenate(tape.born), np.concatenate(tape.kinds).astype(np.int64)
        blocks, order = np.searchsorted(opens, born, "right"), np.argsort(born, kind="stable")
        kinds[tape.copies] = DEFINED
        rows, columns, values = map(np.concatenate, zip(*tape.entries, strict=True))
        tape.entries.clear()
        self._entries, starts = np.argsort(rows, kind="stable"), offsets(np.bincount(rows, minlength=tape.count))
        self._values, columns = values[self._entries], columns[self._entries]
        self.same = kernels.originals(order, kinds, starts, columns, self._values)
        self.wanted, told, when = self.same[wanted], self.same[heard[2]], np.searchsorted(opens, heard[1], "right")

        deaths = np.full(tape.count, -1)  # the last block that needs each variable
        np.maximum.at(deaths, told, when + 1)
        np.maximum.at(deaths, self.wanted, self.records[:, None] + 1)
        for variables in np.array([ONE, ZERO]), *(own[0] for own in tape.keeps.values()):
            deaths[self.same[variables]] = self.count
        kernels.find_deaths(order, kinds, starts, columns, self._values, blocks, deaths)
        order = order[deaths[order] >= 0]
        made, ended = (np.bincount(own[order], minlength=self.count + 1) for own in (blocks, deaths))
        # After the last block comes all that the next tape may need, which is more than it will.
        check_state(np.cumsum(made - ended)[: self.count - bool(tape.keeps)].max())

        has_noise = (blocks > 0) & ((kinds[order] * blocks[order]).any() or noisy.any())
        has_noise[: len(noisy)] = noisy
        lives = deaths[order] - blocks[order]
        keys = 2 * spans(blocks[order], lives) + ~has_noise[order].repeat(lives)
        self._alive = order.repeat(lives)[np.argsort(keys, kind="stable")]
        self._bounds = offsets(np.bincount(keys, minlength=2 * self.count))
        hearing, self.places = np.lexsort((heard[0], when)), np.zeros(tape.count, np.int64)
        listening = heard[0, hearing], told[hearing], offsets(np.bincount(when, minlength=self.count))
        terms, lifetimes = (kinds, starts, columns, self._values), (order, offsets(made), self._alive, self._bounds)
        self.sizes = np.zeros(tape.count)  # of the terms whose rounding each variable has
        self._program = *terms, *lifetimes, *listening, self.places, self.sizes
        self._spare = (np.zeros((0, 0, 0)),) * 2

    def alive(self, block: int) -> Array:
        """Return the variables that are needed after a block, in the order of the moments' rows."""
        return self._alive[self._bounds[2 * block] : self._bounds[2 * block + 2]]

    def noisy(self, block: int) -> int:
        """Return how many of them have noise."""
        return int(self._bounds[2 * block + 1] - self._bounds[2 * block])

    def advance(self, moments: Moments, after: int, until: int, white: float = 1.0) -> Moments:
        """Return the moments at the end of a block, given those at the end of an earlier one."""
        return self.update(Moments(*(np.array(own, float, order="C") for own in moments)), after, until, white)

    def update(self, moments: Moments, after: int, until: int, white: float = 1.0, rounding: float = 0.0) -> Moments:
        """The same, but the given moments are used up. Block −1 precedes the start. See `kernels.advance`."""
        before = self.alive(after) if after >= 0 else np.array([ONE])
        self.places[before] = np.arange(len(before))
        L, N = map(np.ascontiguousarray, moments)
        found = kernels.advance(self._program, L, N, self._spare, after + 1, until + 1, self.beliefs, white, rounding)
        self._spare = found[2:]
        return Moments(*found[:2])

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
        self._values[self._terms[places]] = values

    @cached_property
    def _terms(self) -> Array:
        """Where each term of the tape has come to lie."""
        return np.argsort(self._entries)
