"""A round that repeats: its spectral radii, and its fixed point (Wang et al., Proposition 1 and Theorem 3)."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import linalg

from netsim.bus.timing import Timing
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.theory.recursion import Moments, Recursion
from netsim.theory.rules import Rules

SIZE = 1_000  # of the matrix whose eigenvalues are found: the agents' states, and the messages under way
_SQUARE_SIZE = 200  # up to which the mean-square radius is found too, and not just compared with 1
_EDGE = 1e-9  # a radius this close to 1 is 1


def margin(timing: Timing) -> int:
    """Return after how many of the longest strides all links have delivered, or have been given up."""
    stride, delays = timing.strides.max(), timing.qualities["least"] + 3 * timing.qualities["spread"]
    faults = any(event.is_fault for event in timing.script)
    return 4 + int(min(delays.max() / stride, SIZE) + faults * min(timing.settings.timeout / stride, SIZE))


def with_rounds(rules: Rules, timing: Timing) -> Timing:
    """Return the timing with four more recorded times. The first three are a round apart, once all has settled."""
    if not timing.together or timing.random or rules.protocol.agent.pairwise:
        raise NoTheory("its rounds differ, as the timing is random or the clocks do not tick together")
    rounds = margin(timing) * np.array([1, 1, 1, 2]) + [0, 1, 2, 2]
    more = timing.settings.end + 2 + np.rint(rounds * timing.strides[0]).astype(np.int64)  # ticks are rounded too
    return replace(
        timing, records=np.append(timing.records, more), settings=timing.settings._replace(end=int(more[-1]))
    )


class Loop:
    """The round from the recorded time t to the next: y ← Fy + B × what stays fixed + noise.

    For ATP without delays F is 𝒫(I − ℳℛ_u). Its eigenvalues of exactly 1 belong to directions that are never learnt,
    or to sums that the agents conserve. `still` projects on those, and `matrix` is F without them.
    """

    def __init__(self, recursion: Recursion, moments: Moments, t: int) -> None:
        self.recursion, self.moments, self._blocks = recursion, moments, recursion.records[t : t + 3]
        before, after, later = map(recursion.alive, self._blocks)
        self.variables, self._noisy = before, len(moments.noise[0])
        units = Moments(np.eye(len(before))[None], 0 * moments.noise)
        repeats = len(before) == len(after) == len(later)
        found = [recursion.advance(units, *self._blocks[n : n + 2]) for n in (0, 1) if repeats]
        if not repeats or not all(
            a.shape == b.shape and np.allclose(a, b, 1e-9, 1e-14) for a, b in zip(*found, strict=True)
        ):
            raise NoTheory("its steps change from one round to the next")
        whole, self._fixed = found[0].loadings[0], before == after
        self.core = np.flatnonzero(~self._fixed & whole.any(axis=0))
        if (size := len(self.core)) > SIZE:
            raise NoTheory(f"its state of {size:,} numbers, with the messages under way, is past the limit of {SIZE:,}")
        self.matrix, self.inputs = whole[np.ix_(self.core, self.core)], whole[np.ix_(self.core, self._fixed)]
        self.still, self.unlearnt, values = np.zeros((size, size)), 0, np.linalg.eigvals(self.matrix)
        if (abs(values - 1) < 1e-6).any():
            left, singular, right = np.linalg.svd(self.matrix - np.eye(size))
            left, right = left[:, singular < 1e-11], right[singular < 1e-11].T
            self.still, self.unlearnt = right @ np.linalg.pinv(left.T @ right) @ left.T, right.shape[1]
            self.matrix = self.matrix - self.still
            values = np.linalg.eigvals(self.matrix)
        self.radius = float(abs(values).max(initial=0))  # of the directions that are learnt
        self._random = bool(self._noisy and self.excess(np.eye(size)).any())

    @cached_property
    def stable(self) -> bool | None:
        """Whether the mean square is stable. None is for a radius of 1 in a direction that swings for ever."""
        if self.radius > 1 - _EDGE:
            return False if self.radius > 1 + _EDGE else None
        # The noise that errors cause comes back as errors. The mean square is stable if that echo dies away.
        echo, size, growth = np.eye(len(self.core)), 1.0, 0.0
        for _ in range(100 * self._random):
            echo = self.accumulate(self.excess(echo))
            before, growth = growth, np.linalg.eigvalsh(echo).max()
            if (size := size * growth) < 1 or abs(growth - before) < 0.01 * abs(growth - 1):
                break
            echo /= growth
        return bool(size < 1 or growth < 1)

    @cached_property
    def square_radius(self) -> float | None:
        """The spectral radius of the map of second moments, found without forming it. None if that would be slow."""
        if not self._random:
            return self.radius**2
        if (size := len(self.matrix)) > _SQUARE_SIZE:
            return None

        def advance(flat: Array) -> Array:
            second = (flat.reshape(size, size) + flat.reshape(size, size).T) / 2
            return (self.matrix @ second @ self.matrix.T + self._learnt(self.excess(second))).ravel()

        if size == 1:
            return float(advance(np.ones(1))[0])
        try:  # the map keeps matrices positive, so its radius is its rightmost eigenvalue
            operator, start = linalg.LinearOperator((size**2,) * 2, advance, dtype=float), np.eye(size).ravel()
            return float(
                linalg.eigs(operator, 1, which="LR", v0=start, ncv=min(40, size**2), tol=1e-8, maxiter=100)[0][0].real
            )
        except linalg.ArpackError:
            return None

    @cached_property
    def drifts(self) -> bool:
        """Whether noise or bias reaches a direction that is never learnt, and so piles up there without end."""
        fixed = self.moments.loadings[0, self._fixed]
        noise, pushes = self._added(self.moments, 1.0), abs(self.inputs) @ abs(fixed)
        parts = (noise, 1e-10 * noise), (self.inputs @ fixed, 1e-7 * pushes)
        return any(abs(self.still @ part).max(initial=0) > abs(least).max(initial=0) for part, least in parts)

    def limit(self) -> Moments:
        """Return the moments at the end of a round in the steady state, or raise NoTheory if there is none."""
        if reason := why_unsettled(self):
            raise NoTheory(reason)
        size, noisy, kept = len(self.core), self._noisy, np.diag(1.0 * self._fixed)
        forced = self.inputs - self.still @ self.inputs
        kept[np.ix_(self.core, self._fixed)] = np.linalg.solve(np.eye(size) - self.matrix, forced)
        kept[np.ix_(self.core, self.core)] = self.still
        used = kept[:noisy, :noisy].any(axis=0)
        carried = kept[:noisy, :noisy][:, used]
        moments = Moments(
            (kept @ self.moments.loadings[0])[None],
            (carried @ self.moments.noise[0][np.ix_(used, used)] @ carried.T)[None],
        )
        if noisy:
            total = first = self.accumulate(self._added(moments, 1.0))
            if self._random:  # random regressors add noise in proportion to the errors, so X = X₀ + the echo of X
                echo = linalg.LinearOperator(
                    (size**2,) * 2,
                    lambda x: x - self.accumulate(self.excess(x.reshape(size, size))).ravel(),
                    dtype=float,
                )
                total = linalg.gmres(echo, first.ravel(), rtol=1e-9, restart=40, maxiter=15)[0].reshape(size, size)
            moments.noise[0][np.ix_(self.core, self.core)] += (total + total.T) / 2
        return self.recursion.advance(moments, *self._blocks[:2])

    def excess(self, second: Array) -> Array:
        """Return the covariance that random regressors add to y in a round, for this second moment of y."""
        noise = np.zeros((1, self._noisy, self._noisy))
        noise[0][np.ix_(self.core, self.core)] = second
        return self._added(Moments(np.zeros((1, len(self.variables), 1)), noise), 0.0)

    def _added(self, moments: Moments, white: float) -> Array:
        """Return the covariance that a round adds to y: all that a second belief has, which starts from nothing."""
        both = Moments(*(np.concatenate([own, 0 * own]) for own in moments))
        added = self.recursion.advance(both, self._blocks[0], self._blocks[1], white).noise[1]
        return added[np.ix_(self.core, self.core)] if self._noisy else 0 * self.matrix

    def accumulate(self, noise: Array) -> Array:
        """Return Σ FʲN(Fʲ)ᵀ over all j, in the directions that are learnt, by doubling."""
        total = self._learnt(noise)
        for power in self._powers:
            total = total + power @ total @ power.T
        return total

    def _learnt(self, noise: Array) -> Array:
        if not self.unlearnt:
            return noise
        half = noise - self.still @ noise
        return half - half @ self.still.T

    @cached_property
    def _powers(self) -> list[Array]:
        powers = [self.matrix]
        while np.linalg.norm(square := powers[-1] @ powers[-1]) > 1e-6 and len(powers) < 50:
            powers.append(square)
        return powers


def why_unsettled(loop: Loop) -> str | None:
    """Return why the errors have no steady state, as a clause, or None if they have one."""
    if loop.stable is None:
        return "it is on the edge of stability, with a spectral radius of 1"
    if loop.radius > 1:
        return f"it is unstable in the mean, with a spectral radius of {loop.radius:.5g}"
    if not loop.stable:
        radius = f", with a spectral radius of {loop.square_radius:.5g}" if loop.square_radius else ""
        return f"it is unstable in the mean square{radius}"
    return "errors pile up slowly in directions that are never learnt" if loop.drifts else None
