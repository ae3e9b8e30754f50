"""The weighted projection (Wang et al., eq. 12 to 18), as gains on the messages that an agent holds.

Agent k stacks its own ψ and its neighbours' messages ψ′ in x, and moves to the nearest point, in the norm that the
weights θ give, at which its constraints hold:

    w_k = [x − Θ𝒟_kᵀ(𝒟_kΘ𝒟_kᵀ)⁻¹(𝒟_k x + b_k)]_k,   Θ = diag(1/θ)   (eq. 12, 17 and 18)

That is linear in x, so `weigh` works out gains once for given weights, and `project` applies them.
Each entry of Θ is held as m × 2^n, with the agent's own 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from netsim.agents import elimination
from netsim.agents.elimination import ABSENT, M, N, rough_log2, rounded, two_to
from netsim.bus.state import Inbox
from netsim.core.kernel import Array, Record, compiled, count, entry, kernel, layout, signed, unsigned
from netsim.core.pinning import array_at, call, start_of
from netsim.core.vectors import Block, Values, across, at_start, block, filled, fma, minimum, polynomial, where

FIXED, UNIFORM, EXPONENTIAL, INVERSE_VARIANCE = range(4)
_COSH, _SINH = (tuple(1 / math.factorial(n) for n in range(top, -1, -2)) for top in (12, 11))  # in x², the second ÷ x
OWN = 0  # the slot of an agent's own ψ

# A term is one unit that an agent's new value depends on: its own, or that in the message on its link `slot` − 1, from
# `row` on.
# In a tie, slope × the message + shift says what the own unit should be, and `share` is its FIXED weight.
TERM = layout(slope="f8", share="f8", slot="u4", row="u4")

# An agent with `rows` has the dense matrix [𝒟_k | b_k] from `first` on, and each of its units a term for each column.
# The others have only ties, and each of their units has its own term first. Its incoming links start at `link`,
# and `floor` is its own error e = μσ²_v/2.
PATCH = layout(floor="f8", first="u4", unit="u4", link="u4", links="u4", units="i2", rows="i2", weighed="?")


class Projection(NamedTuple):
    """New units = Σ gain × term + bias. The last axis has room for a block of runs if σ² differs by run, or for one."""

    weights: int
    steepness: float  # of EXPONENTIAL weights
    relaxation: float
    copies: int
    longest: int  # the greatest dimension of an agent
    floors: Array  # of each link's sender
    patches: Array
    first_term: Array  # of each unit, and the end of the last
    terms: Array
    shifts: Array  # (terms, copies)
    matrices: Array
    powers: Array  # of each link: the σ² for which gains that all runs share were worked out; ∞ for an absent neighbour
    spreads: Array  # (slot, M | N, runs): Θ of the agent that is being weighed
    gains: Array  # (terms, runs)
    biases: Array  # (coordinates, runs)
    work: Array  # (3, rows + 1, columns + copies, runs)
    sources: Array  # the address of each term of the agent that is projecting
    ends: Array  # how many columns each row of its system needs
    weigher: int = 0  # the address of `weigh`


def kernel_for(projection: Projection) -> Any:
    """Return the function with which to project."""
    return project if projection.gains.shape[1] == 1 else project_by_run


@entry
def project(projection: Projection, inbox: Inbox, k: int, psi: int, out: int, others: int) -> int:
    """Write agent k's new state at `out`, from its own clean ψ and the `others`. All runs share the gains.

    The others are the (links, longest, runs) at that address or, if it is negative, the messages from row ~others on.
    """
    patch, first = projection.patches[unsigned(k)], unsigned(0)
    changed = not patch.weighed
    for link in range(unsigned(patch.links)):
        power = where(inbox.present[link], _power(first, inbox, link), np.inf)
        changed |= power != projection.powers[patch.link + link]
        projection.powers[patch.link + link] = power
    if changed:
        call(projection.weigher, (projection, k))
    _locate(projection, inbox, patch, psi, others)
    _combine(inbox.lanes, projection, patch, out, k % 2 == 1)
    return 0


@entry
def project_by_run(projection: Projection, inbox: Inbox, k: int, psi: int, out: int, others: int) -> int:
    """The same where each run has its own σ², and so its own gains."""
    patch = projection.patches[unsigned(k)]
    _locate(projection, inbox, patch, psi, others)
    across(_weigh_and_combine, inbox.lanes, projection, inbox, patch, out)
    return 0


@kernel
def _weigh_and_combine(r: Block, projection: Projection, inbox: Inbox, patch: Record, out: int) -> None:
    for link in range(unsigned(patch.links)):
        _spread(at_start(r), projection, patch, link, inbox.present[link] != 0, _power(r, inbox, link))
    _weigh(at_start(r), projection, patch)
    for i in range(unsigned(patch.units)):
        for c in range(unsigned(projection.copies)):
            _combine_copy(r, at_start(r), projection, patch, i, c, count(inbox.lanes), out)


@kernel
def _power(r: Block, inbox: Inbox, link: int) -> Values:
    """Return the σ² of the message on a link."""
    message = array_at(inbox.messages[link], (inbox.rows, count(inbox.lanes)), np.float64)
    return message[unsigned(inbox.rows - 1)][r]


@kernel
def _locate(projection: Projection, inbox: Inbox, patch: Record, psi: int, others: int) -> None:
    """Note where each of an agent's terms lies."""
    row, first = 8 * count(inbox.lanes), projection.first_term[patch.unit]
    for n in range(unsigned(projection.first_term[unsigned(patch.unit + patch.units)] - first)):
        term = projection.terms[first + n]
        link = unsigned(term.slot - (term.slot != OWN))
        other = others + signed(link) * projection.longest * row if others > 0 else inbox.messages[link] + ~others * row
        projection.sources[n] = where(term.slot == OWN, psi, other) + term.row * row


@kernel
def _combine(lanes: int | None, projection: Projection, patch: Record, out: int, backwards: bool) -> None:
    """Apply the gains that all runs share."""
    copies, first = unsigned(projection.copies), unsigned(0)
    for i in range(unsigned(patch.units)):
        if lanes is None:  # the copies of a unit then lie side by side, and four of them fill a vector
            w, room = (
                array_at(out, (patch.units, copies), np.float64),
                array_at(start_of(projection.work), (4,), np.float64),
            )
            for c in range(first, copies, unsigned(4)):
                biases = projection.biases[(patch.unit + i) * copies + c][block(0, 4)]
                room[block(0, 4)] = _add_terms(biases, block(0, 4), first, projection, patch, i, 8 * signed(c))
                for n in range(unsigned(4)):
                    if c + n < copies:
                        w[i, c + n] = room[n]
        else:
            for n in range(copies):  # every other agent goes backwards, and finds its neighbour's last rows in cache
                c = copies - unsigned(1) - n if backwards else n
                across(_combine_copy, lanes, first, projection, patch, i, c, lanes, out)


@kernel
def _combine_copy(
    r: Block, own: Block, projection: Projection, patch: Record, i: int, c: int, lanes: int, out: int
) -> None:
    """Work out copy c of own unit i in the runs r, whose gains are at the place `own`."""
    copies = unsigned(projection.copies)
    bias = filled(r, projection.biases[(patch.unit + i) * copies + c][own])
    w = array_at(out, (patch.units, copies, lanes), np.float64)
    w[i, c][r] = _add_terms(bias, r, own, projection, patch, i, 8 * signed(c) * lanes)


@kernel
def _add_terms(
    total: Values, r: Block, own: Block, projection: Projection, patch: Record, i: int, offset: int
) -> Values:
    """Return total + Σ gain × term for own unit i, so many bytes into each term. An absent neighbour's gain is zero."""
    bounds = projection.first_term[patch.unit :]
    for t in range(unsigned(bounds[i]), unsigned(bounds[i + unsigned(1)])):
        term = array_at(projection.sources[t - bounds[0]] + offset, (1,), np.float64)
        total = fma(projection.gains[t][own], term[r], total)
    return total


@entry
def weigh(projection: Projection, k: int) -> int:
    """Work out agent k's gains and biases from the σ² on its links."""
    patch, first = projection.patches[k], unsigned(0)
    patch.weighed = True
    for link in range(unsigned(patch.links)):
        power = projection.powers[patch.link + link]
        _spread(first, projection, patch, link, power != np.inf, power)
    _weigh(first, projection, patch)
    return 0


@kernel
def _weigh(r: Block, projection: Projection, patch: Record) -> None:
    if patch.rows:
        _weigh_dense(r, projection, patch)
    else:
        for i in range(unsigned(patch.units)):
            _weigh_ties(r, projection, patch.unit + i)


@kernel
def _spread(r: Block, projection: Projection, patch: Record, link: int, present: bool, power: Values) -> None:
    """Work out the 1/θ of a message from its σ²: exp(σ²) (eq. 104), or (e_ℓ + σ²)/e_k, or 1."""
    spread = projection.spreads[link + unsigned(1)]
    if present and projection.weights == INVERSE_VARIANCE:
        ratio = minimum((projection.floors[patch.link + link] + power) * (1 / patch.floor), 1e250)
        n = rounded(rough_log2(ratio) - 1023.0)
        spread[M][r], spread[N][r] = ratio * two_to(-n), n
    elif present and projection.weights == EXPONENTIAL:
        x = minimum(power * projection.steepness, ABSENT / 10)
        n = rounded(x * (1 / math.log(2)))
        rest = fma(n, -1.4286068203094173e-06, fma(n, -0.693145751953125, x))  # log 2, in two parts
        spread[M][r], spread[N][r] = fma(rest, polynomial(rest * rest, _SINH), polynomial(rest * rest, _COSH)), n
    else:
        spread[M][r], spread[N][r] = 1.0, 0.0 if present else ABSENT


@kernel
def _weigh_dense(r: Block, projection: Projection, patch: Record) -> None:
    rows, units, copies = unsigned(patch.rows), unsigned(patch.units), unsigned(projection.copies)
    first = projection.first_term[patch.unit]
    columns = projection.first_term[patch.unit + unsigned(1)] - first
    system, multipliers, width = projection.work[0, :rows], projection.work[1], columns + copies
    spreads, slots = projection.spreads, projection.terms["slot"][first : first + columns]
    ends, end = projection.ends, units
    for q in range(rows):
        for c in range(width):
            system[q, c][r] = value = projection.matrices[patch.first + q * width + c]
            end = where((value != 0) & (end <= c) & (c < columns), c + unsigned(1), end)
        ends[q] = end
    spreads[0, M][r], spreads[0, N][r] = 1.0, 0.0
    if projection.weights == FIXED:
        elimination.separately(r, system, spreads, slots, multipliers, units)
    else:
        elimination.reduce(r, system, spreads, slots, ends, projection.work[0, rows], multipliers[0], width)
        elimination.solve(r, system, spreads, slots, ends, projection.work[0, rows], projection.work[1:], units)
    # The correction of own unit i is −Σ_q multiplier[q, i] × (the residual of row q).
    for i in range(units):
        gains, biases = projection.gains[first + i * columns :], projection.biases[(patch.unit + i) * copies :]
        _correct(r, gains, columns, system, unsigned(0), multipliers, i, projection.relaxation)
        _correct(r, biases, copies, system, columns, multipliers, i, projection.relaxation)
        gains[i][r] = gains[i][r] + 1.0


@kernel
def _correct(r: Block, out: Array, n: int, system: Array, first: int, multipliers: Array, i: int, share: float) -> None:
    """Put in `out` a share of the correction of own unit i, for n columns from the `first` on."""
    for q in range(unsigned(len(system))):
        multiplier = -share * multipliers[q, i][r]
        for c in range(n):
            out[c][r] = fma(multiplier, system[q, first + c][r], out[c][r] if q else filled(r, 0.0))


@kernel
def _weigh_ties(r: Block, projection: Projection, unit: int) -> None:
    """With ties alone the projection is a weighted mean of what each says, and takes time linear in the degree."""
    own, gains, copies = projection.first_term[unit], projection.gains, unsigned(projection.copies)
    others = range(own + unsigned(1), unsigned(projection.first_term[unit + unsigned(1)]))
    total = rest = filled(r, 1.0)
    for t in others:
        term = projection.terms[t]
        m, n = projection.spreads[term.slot, M][r], projection.spreads[term.slot, N][r]
        if projection.weights == FIXED:
            gains[t][r] = where(n < ABSENT, term.share, 0.0)
        else:
            gains[t][r] = two_to(-n) / (m * term.slope**2)
            total += gains[t][r]
    scale = projection.relaxation / total
    for c in range(copies):
        bias = filled(r, 0.0)
        for t in others:
            bias = fma(gains[t][r], projection.shifts[t, c], bias)
        projection.biases[unit * copies + c][r] = bias * scale
    for t in others:
        share = gains[t][r] * scale
        rest, gains[t][r] = rest - share, share * projection.terms[t].slope
    gains[own][r] = rest


@compiled
def gains_of(projection: Projection, agents: Array, heard: Array, rows: int, out: Array) -> None:
    """Add to `out` the matrices of some agents that hold these σ², by (agent, link): ∞ for an absent neighbour.

    Their columns are the constant, ψ, and so many `rows` of the message on each link.
    """
    copies, size = projection.copies, out.shape[1]
    for n, k in enumerate(agents):
        patch = projection.patches[k]
        for link in range(patch.links):
            projection.powers[patch.link + link] = heard[n, link]
        call(projection.weigher, (projection, k))
        for i in range(size):
            unit = signed(patch.unit) + i // copies
            out[n, i, 0] = projection.biases[unit * copies + i % copies, 0]
            for t in range(projection.first_term[unit], projection.first_term[unit + 1]):
                term = projection.terms[t]
                first = 1 if term.slot == OWN else 1 + size + (signed(term.slot) - 1) * rows
                out[n, i, first + signed(term.row) + i % copies] += projection.gains[t, 0]
