"""The weighted projection (Wang et al., eq. 12 to 18), as gains on the messages that an agent holds.

Weights enter as costs L = −log θ, with the agent's own cost 0. Only differences of costs are ever exponentiated, so a
σ² of 10⁶ is as exact as one of 1, and an absent neighbour is simply one of huge cost.
"""

import math
from typing import NamedTuple

import numpy as np

from netsim.core.kernel import Array, kernel, layout, outer_kernel, polynomial

FIXED, UNIFORM, EXPONENTIAL, INVERSE_VARIANCE = range(4)
ABSENT = 1e12
_EXP = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
OWN = 2**32 - 1  # in place of a link

# A term is one unit that an agent's new value depends on: its own, or that in the message on `link`, from `row` on.
# In a tie, slope × the message + shift says what the own unit should be, and `share` is its FIXED weight.
TERM = layout(slope="f8", share="f8", link="u4", row="u4")

# An agent with `rows` has the dense matrix [𝒟_k | b_k] from `first` on, and each of its units a term for each column.
# The others have only ties, and each of their units has its own term first.
PATCH = layout(first="i8", unit="u4", units="u4", rows="i4", weighed="?")


class Projection(NamedTuple):
    """New units = Σ gain × term + bias. The last axis holds the runs if σ² differs by run, or has length 1."""

    weights: int
    steepness: float  # of EXPONENTIAL weights
    relaxation: float
    copies: int
    floors: Array  # each agent's own error e = μσ²_v/2, for INVERSE_VARIANCE
    patches: Array
    first_term: Array  # of each unit, and the end of the last
    terms: Array
    shifts: Array  # (terms, copies)
    matrices: Array
    costs: Array  # (links, runs): those for which the gains were worked out
    gains: Array  # (terms, runs)
    biases: Array  # (coordinates, runs)
    work: Array  # (3, rows + 3, columns + copies, runs)


@kernel
def cost(projection: Projection, sender: int, k: int, power: float) -> float:
    """Return −log θ, at agent k, of a message with noise of this power (eq. 104, or one of its rivals)."""
    if projection.weights == INVERSE_VARIANCE:
        return math.log((projection.floors[sender] + power) / projection.floors[k])
    return min(power * projection.steepness, ABSENT / 10) if projection.weights == EXPONENTIAL else 0.0


@outer_kernel
def weigh(projection: Projection, k: int, n: int) -> None:
    """Work out agent k's gains and biases from the costs of its links, in `n` runs."""
    patch = projection.patches[k]
    if not patch.rows:
        for unit in range(patch.unit, patch.unit + patch.units):
            _weigh_ties(projection, unit, n)
        return
    first = projection.first_term[patch.unit]
    terms = projection.terms[first : projection.first_term[patch.unit + 1]]
    width = len(terms) + projection.copies
    system, multipliers = projection.work[0], projection.work[1]
    for q in range(patch.rows):
        for c in range(width):
            for r in range(n):
                system[q, c, r] = projection.matrices[patch.first + q * width + c]
    costs = system[patch.rows]
    for c in range(len(terms)):
        for r in range(n):
            costs[c, r] = 0.0 if terms[c].link == OWN else projection.costs[terms[c].link, r]
    if projection.weights == FIXED:
        _project_separately(system, multipliers, patch.rows, len(terms), patch.units, n)
    else:
        _reduce(system, multipliers, patch.rows, len(terms), width, n)
        _solve(system, multipliers, projection.work[2], patch.rows, len(terms), patch.units, n)
    # The correction of own unit i is −Σ_q multiplier[q, i] × (the residual of row q).
    for i in range(patch.units):
        for c in range(width):
            bias = (patch.unit + i) * projection.copies + c - len(terms)
            out = projection.gains[first + i * len(terms) + c] if c < len(terms) else projection.biases[bias]
            for r in range(n):
                out[r] = c == i
            for q in range(patch.rows):
                for r in range(n):
                    out[r] -= projection.relaxation * multipliers[q, i, r] * system[q, c, r]


@kernel
def _weigh_ties(projection: Projection, unit: int, n: int) -> None:
    """With ties alone the projection is a weighted mean of what each says, and takes time linear in the degree."""
    own, end, gains = projection.first_term[unit], projection.first_term[unit + 1], projection.gains
    total, biases = projection.work[0, 0, 0], projection.biases[unit * projection.copies :]
    for r in range(n):
        total[r] = gains[own, r] = 1.0
        for c in range(projection.copies):
            biases[c, r] = 0.0
    for t in range(own + 1, end):
        term = projection.terms[t]
        costs, share, precision = projection.costs[term.link], term.share, 1 / term.slope**2
        if projection.weights == FIXED:
            for r in range(n):
                gains[t, r] = share * (costs[r] < ABSENT)
        else:
            for r in range(n):
                gains[t, r] = precision * _exp(-costs[r])
                total[r] += gains[t, r]
    for r in range(n):
        total[r] = projection.relaxation / total[r]
    for t in range(own + 1, end):
        for c in range(projection.copies):
            shift = projection.shifts[t, c]
            for r in range(n):
                biases[c, r] += gains[t, r] * total[r] * shift
        slope = projection.terms[t].slope
        for r in range(n):
            gains[own, r] -= gains[t, r] * total[r]
            gains[t, r] *= total[r] * slope


@kernel
def _project_separately(system: Array, multipliers: Array, rows: int, columns: int, units: int, n: int) -> None:
    """MDA. Each constraint's rows are orthogonal and scaled for the average; one that needs an absent agent rests."""
    for q in range(rows):
        for r in range(n):
            usable = True
            for c in range(columns):
                usable &= system[q, c, r] == 0 or system[rows, c, r] < ABSENT
            for i in range(units):
                multipliers[q, i, r] = usable * system[q, i, r]


@kernel
def _reduce(system: Array, weighted: Array, rows: int, columns: int, width: int, n: int) -> None:
    """Row-reduce [𝒟_k | b_k] to E, and put EΘ in `weighted`, each row divided by the Θ of its pivot.

    Each pivot is its row's largest entry once weighted. The elimination itself is unweighted, so that what should
    cancel does so exactly. A redundant row becomes zero.
    """
    costs, best, pivots, factors = system[rows], weighted[rows, 0], weighted[rows + 1, 0], weighted[rows + 2, 0]
    for q in range(rows):
        sizes = weighted[q]
        for r in range(n):
            best[r], pivots[r] = -np.inf, 0.0
        for c in range(columns):
            for r in range(n):
                sizes[c, r] = costs[c, r] + 2 * _rough_log(system[q, c, r]) - 2 * ABSENT * (system[q, c, r] == 0)
            for r in range(n):
                pivots[r] += (c - pivots[r]) * (sizes[c, r] > best[r])
            for r in range(n):
                best[r] = max(best[r], sizes[c, r])
        for r in range(n):
            pivot = system[q, int(pivots[r]), r]
            factors[r], weighted[q, columns, r] = 1 / pivot if pivot else 0.0, costs[int(pivots[r]), r]
        for c in range(width):
            for r in range(n):
                system[q, c, r] *= factors[r]
        for p in range(rows):
            if p == q:
                continue
            for r in range(n):
                factors[r] = system[p, int(pivots[r]), r]
            for c in range(width):
                for r in range(n):
                    left = system[p, c, r] - factors[r] * system[q, c, r]
                    system[p, c, r] = left if abs(left) > 1e-11 * abs(system[p, c, r]) else 0.0
    for q in range(rows):
        for c in range(columns):
            for r in range(n):
                weighted[q, c, r] = system[q, c, r] * _exp(costs[c, r] - weighted[q, columns, r])


@kernel
def _solve(system: Array, weighted: Array, gram: Array, rows: int, columns: int, units: int, n: int) -> None:
    """Replace the own columns of EΘ by those of (EΘEᵀ)⁻¹EΘ. The scaling of the rows cancels."""
    for q in range(rows):
        for p in range(rows):
            for r in range(n):
                gram[q, p, r] = 0.0
            for c in range(columns):
                for r in range(n):
                    gram[q, p, r] += weighted[q, c, r] * system[p, c, r]
    for q in range(rows):
        for r in range(n):
            gram[q, q, r] = 1 / gram[q, q, r] if gram[q, q, r] else 0.0
        for c in range(q + 1, rows):
            for r in range(n):
                gram[q, c, r] *= gram[q, q, r]
        for i in range(units):
            for r in range(n):
                weighted[q, i, r] *= gram[q, q, r]
        for p in range(rows):
            for c in range(q + 1, rows * (p != q)):
                for r in range(n):
                    gram[p, c, r] -= gram[p, q, r] * gram[q, c, r]
            for i in range(units * (p != q)):
                for r in range(n):
                    weighted[p, i, r] -= gram[p, q, r] * weighted[q, i, r]


@kernel
def _rough_log(x: float) -> float:
    """Return log|x| plus a constant, to within 0.06, from its bits."""
    return np.float64(abs(x)).view(np.int64) * (math.log(2) * 2.0**-52)


@kernel
def _exp(x: float) -> float:
    """Return e^x, kept from overflowing. The library's exp would keep loops over runs from vectorising."""
    bounded = min(max(x, -600.0), 600.0)
    power = np.rint(bounded * (1 / math.log(2)))
    rest = bounded - power * 0.693145751953125 - power * 1.4286068203094173e-06  # log 2, in two exact parts
    return polynomial(rest, _EXP) * np.int64((int(power) + 1023) << 52).view(np.float64) if x > -600 else 0.0
