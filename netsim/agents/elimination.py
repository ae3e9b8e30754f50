"""Solve an agent's small weighted system, for one run or a block of them.

A weight Θ is held as m × 2^n. Only differences of n are ever raised to, so a σ² of 10⁶ is as exact as one of 1, and an
absent neighbour is simply one of huge n. `system` has the rows of [𝒟_k | b_k], and column c has its m and n in
`spreads[slots[c]]`. Row q, and those above it, need only the first `ends[q]` columns of 𝒟_k.
"""

import numpy as np

from netsim.core.kernel import Array, kernel, unsigned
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
def reduce(
    r: Block, system: Array, spreads: Array, slots: Array, ends: Array, tops: Array, sizes: Array, width: int
) -> None:
    """Bring [𝒟_k | b_k] to an echelon form E, and note in `tops` about the greatest log₂(E²Θ) of each row.

    Each pivot is its row's largest entry once weighted. The elimination itself is unweighted, so that what should
    cancel does so exactly. A redundant row becomes zero.
    """
    rows, columns = unsigned(len(system)), unsigned(len(slots))
    for q in range(rows):
        best, end = filled(r, -np.inf), unsigned(ends[q])
        for c in range(end):
            entry = system[q, c][r]
            size = where(entry != 0.0, fma(rough_log2(entry), 2.0, spreads[slots[c], N][r]), -np.inf)
            best, sizes[c][r] = maximum(size, best), size
        tops[q][r] = rounded(best - 2046.0)
        for p in range(q + unsigned(1), rows):
            pivot = below = filled(r, 0.0)
            for c in range(end):
                is_pivot = sizes[c][r] == best
                pivot, below = where(is_pivot, system[q, c][r], pivot), where(is_pivot, system[p, c][r], below)
            factor = where(pivot == 0.0, 0.0, -below / pivot)
            for n in range(end + width - columns):
                c = n if n < end else n - end + columns
                before = system[p, c][r]
                left = fma(factor, system[q, c][r], before)
                system[p, c][r] = where(abs(left) > abs(1e-11 * before), left, 0.0)


@kernel
def solve(
    r: Block, system: Array, spreads: Array, slots: Array, ends: Array, tops: Array, work: Array, units: int
) -> None:
    """Put in work[0] the own columns of (EΘEᵀ)⁻¹EΘ. Each row of EΘ is divided by 2^top, which cancels."""
    rows, weighted, gram = unsigned(len(system)), work[0], work[1]
    for q in range(rows):
        top = tops[q][r]
        for c in range(unsigned(ends[q])):
            weighted[q, c][r] = system[q, c][r] * spreads[slots[c], M][r] * two_to(spreads[slots[c], N][r] - top)
        for p in range(rows):
            total = filled(r, 0.0)
            for c in range(unsigned(ends[min(p, q)])):
                total = fma(weighted[q, c][r], system[p, c][r], total)
            gram[q, p][r] = total
    for q in range(rows):
        inverse = where(gram[q, q][r] == 0.0, 0.0, 1.0 / gram[q, q][r])
        for c in range(q + unsigned(1), rows):
            gram[q, c][r] = gram[q, c][r] * inverse
        for i in range(units):
            weighted[q, i][r] = weighted[q, i][r] * inverse
        for p in range(rows):
            if p != q:
                factor = -gram[p, q][r]
                for c in range(q + unsigned(1), rows):
                    gram[p, c][r] = fma(factor, gram[q, c][r], gram[p, c][r])
                for i in range(units):
                    weighted[p, i][r] = fma(factor, weighted[q, i][r], weighted[p, i][r])


@kernel
def separately(r: Block, system: Array, spreads: Array, slots: Array, multipliers: Array, units: int) -> None:
    """MDA. Each constraint's rows are orthogonal and scaled for the average. Skip one while any member is absent."""
    for q in range(len(system)):
        greatest = filled(r, 0.0)
        for c in range(len(slots)):
            greatest = maximum(greatest, where(system[q, c][r] == 0.0, 0.0, spreads[slots[c], N][r]))
        for i in range(units):
            multipliers[q, i][r] = where(greatest < ABSENT, system[q, i][r], 0.0)
