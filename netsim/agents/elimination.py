"""Solve an agent's small weighted system, for one run or a block of them.

A weight Θ is held as m × 2^n. Only differences of n are ever raised to, so a σ² of 10⁶ is as exact as one of 1, and an
absent neighbour is simply one of huge n. `system` has the rows of [𝒟_k | b_k], and below them m and n of each column.
"""

import numpy as np

from netsim.core.kernel import Array, kernel
from netsim.core.vectors import Block, Values, cast, filled, fma, maximum, minimum, view, where

M, N = range(2)
ABSENT = 1e12
_WHOLE = 1.5 * 2.0**52  # added to a double, it rounds that to a whole number, which then stands in the low bits


@kernel
def rounded(x: Values) -> Values:
    return x + _WHOLE - _WHOLE


@kernel
def rough_log2(x: Values) -> Values:
    """Return 1023 + log₂|x|, to within 0.09, from its bits."""
    return cast(view(abs(x), np.int64), np.float64) * 2.0**-52


@kernel
def two_to(n: Values) -> Values:
    """Return 2^n for a whole n, kept from overflowing."""
    return view(view(minimum(where(n > -865.0, n, -1023.0), 865.0) + (_WHOLE + 1023), np.int64) << 52, np.float64)


@kernel
def reduce(r: Block, system: Array, weighted: Array, rows: int, columns: int, width: int) -> None:
    """Row-reduce [𝒟_k | b_k] to E, and put EΘ in `weighted`, each row divided by the 2^n of its pivot.

    Each pivot is its row's largest entry once weighted. The elimination itself is unweighted, so that what should
    cancel does so exactly. A redundant row becomes zero.
    """
    mantissas, exponents = system[rows + np.uint64(M)], system[rows + np.uint64(N)]
    for q in range(rows):
        best = place = filled(r, -np.inf)
        for c in range(columns):
            size = fma(rough_log2(system[q, c][r]), 2.0, exponents[c][r])
            larger = (size > best) & (system[q, c][r] != 0.0)
            best, place = where(larger, size, best), where(larger, float(c), place)
        pivot = _picked(r, system[q], place, columns)
        weighted[q, columns][r], factor = _picked(r, exponents, place, columns), where(pivot == 0.0, 0.0, 1.0 / pivot)
        for c in range(width):
            system[q, c][r] = system[q, c][r] * factor
        for p in range(rows):
            if p != q:
                factor = _picked(r, system[p], place, columns)
                for c in range(width):
                    before = system[p, c][r]
                    left = before - factor * system[q, c][r]
                    system[p, c][r] = where(abs(left) > 1e-11 * abs(before), left, 0.0)
    for q in range(rows):
        top = weighted[q, columns][r]
        for c in range(columns):
            weighted[q, c][r] = system[q, c][r] * mantissas[c][r] * two_to(exponents[c][r] - top)


@kernel
def _picked(r: Block, row: Array, place: Values, columns: int) -> Values:
    """Return each run's entry in its own column, or 0 if it has none."""
    found = filled(r, 0.0)
    for c in range(columns):
        found = where(place == float(c), row[c][r], found)
    return found


@kernel
def solve(r: Block, system: Array, weighted: Array, gram: Array, rows: int, columns: int, units: int) -> None:
    """Replace the own columns of EΘ by those of (EΘEᵀ)⁻¹EΘ. The scaling of the rows cancels."""
    for q in range(rows):
        for p in range(rows):
            total = filled(r, 0.0)
            for c in range(columns):
                total = fma(weighted[q, c][r], system[p, c][r], total)
            gram[q, p][r] = total
    for q in range(rows):
        inverse = where(gram[q, q][r] == 0.0, 0.0, 1.0 / gram[q, q][r])
        for c in range(q + np.uint64(1), rows):
            gram[q, c][r] = gram[q, c][r] * inverse
        for i in range(units):
            weighted[q, i][r] = weighted[q, i][r] * inverse
        for p in range(rows):
            if p != q:
                factor = -gram[p, q][r]
                for c in range(q + np.uint64(1), rows):
                    gram[p, c][r] = fma(factor, gram[q, c][r], gram[p, c][r])
                for i in range(units):
                    weighted[p, i][r] = fma(factor, weighted[q, i][r], weighted[p, i][r])


@kernel
def separately(r: Block, system: Array, multipliers: Array, rows: int, columns: int, units: int) -> None:
    """MDA. Each constraint's rows are orthogonal and scaled for the average. Skip one while any member is absent."""
    for q in range(rows):
        greatest = filled(r, 0.0)
        for c in range(columns):
            greatest = maximum(greatest, where(system[q, c][r] == 0.0, 0.0, system[rows + np.uint64(N), c][r]))
        for i in range(units):
            multipliers[q, i][r] = where(greatest < ABSENT, system[q, i][r], 0.0)
