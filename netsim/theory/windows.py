"""Follow a run on one short tape after another, so that its terms are never all in memory."""

from collections.abc import Callable

import numpy as np

from netsim.core.kernel import Array
from netsim.theory.history import History
from netsim.theory.recursion import Moments, Recursion
from netsim.theory.tape import Tape
from netsim.theory.truth import Truth

TERMS = 200_000  # of one tape, about
BLOCKS = 8  # and its blocks, at least

# Finishes a tape on which the truth has been written. Returns `wanted` and `heard`, as `Recursion` takes them.
Finish = Callable[[Tape], tuple[Array, Array]]


class Windows:
    """Has the `moments` after a `block` of the present `recursion`. A new tape may begin at the events `cuts`."""

    def __init__(self, history: History, cuts: Array, finish: Finish, beliefs: int = 1) -> None:
        self.history, self._truth, self._finish, self._beliefs = history, Truth(history), finish, beliefs
        self._cuts, model = np.append(cuts[cuts > history.started], len(history.events)), history.protocol.model
        size, messages = model.starts[-1], len(history.network.senders) * history.protocol.definition.message.rows
        self._density = (8 * size + messages + bool(model.drift) * size**2) / (2 * history.network.size)  # of terms
        self._begin(Tape(history, 0, self._end(0)), np.zeros(0, bool))
        self.moments, self.block = self.recursion.update(Moments(np.ones((1, 1, 1)), np.zeros((1, 0, 0))), -1, 0), 0

    def turn_to(self, t: int, white: float = 1.0, rounding: float = 0.0) -> int:
        """Go on to the tape that has a recorded time, and return the time's number on that tape."""
        while self.history.records[t] >= self.recursion.tape.end:
            self._turn(self.recursion.update(self.moments, self.block, self.recursion.count - 1, white, rounding))
        return int(np.searchsorted(self.recursion.tape.records, self.history.records[t]))

    def reach(self, t: int, white: float = 1.0, rounding: float = 0.0) -> int:
        """Take the moments to a recorded time, and return its number on the present tape."""
        t = self.turn_to(t, white, rounding)
        after, self.block = self.block, int(self.recursion.records[t])
        self.moments = self.recursion.update(self.moments, after, self.block, white, rounding)
        return t

    def _end(self, first: int) -> int:
        least = np.searchsorted(self._cuts, first, "right") + BLOCKS - 1
        place = max(np.searchsorted(self._cuts, first + TERMS / self._density), least)
        return int(self._cuts[place if place + BLOCKS < len(self._cuts) else -1])

    def _begin(self, tape: Tape, noisy: Array) -> None:
        self._truth.write(tape)
        wanted, heard = self._finish(tape)
        if tape.end < len(self.history.events):
            tape.keep_cells()
        else:
            tape.keeps.clear()
        self._density = (1 + tape.size + wanted.size + heard.size) / (tape.end - tape.first)
        self.recursion = Recursion(tape, wanted, heard, self._beliefs, noisy)

    def _turn(self, moments: Moments) -> None:
        """Begin the next tape, given the moments at the end of this one."""
        alive, first = self.recursion.alive(self.recursion.count - 1), self.recursion.tape.end
        rows = np.argsort(alive)  # the n-th of these becomes variable n, so ONE and ZERO stay as they are
        given = {
            name: (np.searchsorted(alive[rows], self.recursion.same[variables]), *facts)
            for name, (variables, *facts) in self.recursion.tape.keeps.items()
        }
        sizes = self.recursion.sizes[alive[rows]]
        del self.recursion
        self._begin(Tape(self.history, first, self._end(first), given, len(rows)), rows < moments.noise.shape[1])
        self.recursion.sizes[: len(sizes)] = sizes
        rows = rows[self.recursion.alive(0)]
        noisy = rows[: self.recursion.noisy(0)]
        self.moments, self.block = Moments(moments.loadings[:, rows], moments.noise[:, noisy[:, None], noisy]), 0
