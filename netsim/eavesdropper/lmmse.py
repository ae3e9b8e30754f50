"""Sampled LMMSE attacks: regress each secret on the attacker's features across runs, from running sums.

Runs are in groups. Each group is scored with the coefficients that were fitted on the others.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from netsim.core.kernel import Array, compiled, fma, kernel
from netsim.eavesdropper.survey import Survey

GROUPS = 8


class Errors(NamedTuple):
    """A listener's mean-square errors, by (time, group, target); NaN at times when it was not scored."""

    fitted: Array  # on the runs outside the group, which is what to choose the worst target by
    scored: Array  # on the group


def errors(survey: Survey, sums: list[Array], runs: Array, scales: Array) -> list[Errors]:
    """Return each listener's errors from the groups' sums and numbers of runs. `scales` multiply the prior."""
    # As a tuple they need no copying, and as one of a fixed length no second compiling.
    padded = tuple(np.require(sums[g % len(sums)], float, ["C", "W"]) for g in range(GROUPS))
    found = [np.full((2, len(scales), len(runs), len(listener.targets)), np.nan) for listener in survey.listeners]
    for listener, result in zip(survey.listeners, found, strict=True):
        if not listener.sources:
            result[:] = scales[:, None, None] * listener.variances
    firsts, pairs = survey.moments["first"].copy(), survey.moments["pairs"].copy()
    for attack, places in zip(survey.attacks, survey.places, strict=True):
        (when,), bounds = (pairs > places.max()).nonzero(), np.array([0, *accumulate(map(len, attack.secrets))])
        variances = scales[when, None] * survey.listeners[attack.listener].variances[attack.places]
        result = _cross_fit(padded, len(sums), firsts[when], places, len(attack.features) + 1, bounds, variances)
        found[attack.listener].transpose(1, 3, 0, 2)[when[:, None], attack.places] = result
    return [Errors(*result) for result in found]


@compiled
def _cross_fit(
    sums: tuple[Array, ...], groups: int, firsts: Array, places: Array, size: int, bounds: Array, variances: Array
) -> Array:
    """Return (time, target, fitted | scored, group).

    `places` has the products of the `size` features, the constant first, with each feature and then with each row of
    the secrets; and last the squares of those rows. The systems of all groups at a few times are solved side by side.
    """
    squares, together = (size + bounds[-1]) * size, 4 if size < 100 else 2
    result, lanes = np.empty((len(firsts), len(bounds) - 1, 2, groups)), together * groups
    own, rest = np.empty((len(places), lanes)), np.empty((len(places), lanes))
    coefficients, rank, scratch = np.empty((size, lanes)), np.empty(lanes), np.empty(lanes)
    for start in range(0, len(firsts), together):
        for n in range(together):
            _split(sums, groups, firsts[min(start + n, len(firsts) - 1)], places, own, rest, n * groups)
        fitting = rest[0].copy()
        _eliminate(rest, size, bounds[-1], rank, scratch)
        for target in range(len(bounds) - 1):
            before, unknown = np.zeros(lanes), np.zeros(lanes)
            for row in range(squares + bounds[target], squares + bounds[target + 1]):
                before += rest[row]
                unknown += own[row]
            unexplained, error = before.copy(), unknown.copy()
            for row in range((size + bounds[target]) * size, (size + bounds[target + 1]) * size, size):
                _subtract(unexplained, rest, row, 1, rest, row, size)
                _substitute(rest, row, coefficients)
                _score(error, own, row, coefficients, scratch)
            for lane in range(groups * min(together, len(firsts) - start)):
                t, left, missed = start + lane // groups, unexplained[lane] / before[lane], error[lane]
                if rank[lane] == 1 or left > 1 - 2 * rank[lane] / fitting[lane]:
                    left, missed = 1.0, unknown[lane]  # no better than chance, so it keeps to the prior mean
                # The secrets' own sampling error is known. Taking off the part that shows in the error steadies it.
                luck = unknown[lane] - own[0, lane] * variances[t, target]
                result[t, target, 0, lane % groups] = left * variances[t, target]
                result[t, target, 1, lane % groups] = max(missed - left**2 * luck, 0) / own[0, lane]
    return result


@kernel
def _split(sums: tuple[Array, ...], groups: int, first: int, places: Array, own: Array, rest: Array, lane: int) -> None:
    """Copy each group's sums, and those of all the other groups, into the lanes from `lane` on."""
    for g in range(groups):
        column = sums[g][first:]
        for p in range(len(places)):
            own[p, lane + g] = column[np.uint64(places[p])]
    for p in range(len(places)):
        mine, others, total = own[p, lane:], rest[p, lane:], 0.0
        for g in range(groups):
            total += mine[g]
        for g in range(groups):
            others[g] = total - mine[g]


@kernel
def _subtract(out: Array, a: Array, i: int, step: int, b: Array, j: int, n: int) -> None:
    """Take a[i]b[j] + a[i + step]b[j + 1] + …, n terms, off `out` in each lane."""
    for k in range(0, n - 1, 2):
        a0, a1, b0, b1 = a[i + k * step], a[i + (k + 1) * step], b[j + k], b[j + k + 1]
        for r in range(len(out)):
            out[r] = fma(-a1[r], b1[r], fma(-a0[r], b0[r], out[r]))
    for r in range(len(out) * (n % 2)):
        out[r] -= a[i + (n - 1) * step, r] * b[j + n - 1, r]


@kernel
def _eliminate(system: Array, size: int, secrets: int, rank: Array, before: Array) -> None:
    """Replace the features' products by their Cholesky factor L, with its diagonal inverted, and each secret's by L⁻¹
    times them. A feature that repeats earlier ones is left out, and `rank` counts the others.
    """
    rank[:] = 0
    for i in range(size + secrets):
        for j in range(min(i + 1, size)):
            entry, diagonal = system[i * size + j], system[j * size + j]
            for r in range(len(entry) * (i == j)):
                before[r] = entry[r]
            _subtract(entry, system, i * size, 1, system, j * size, j)
            for r in range(len(entry) * (i == j)):
                entry[r] = 1 / math.sqrt(entry[r]) if entry[r] > 1e-11 * before[r] else 0.0
                rank[r] += entry[r] > 0
            for r in range(len(entry) * (i != j)):
                entry[r] *= diagonal[r]


@kernel
def _substitute(system: Array, row: int, coefficients: Array) -> None:
    """Solve Lᵀ coefficients = the reduced products of one secret, which start at `row`."""
    size = len(coefficients)
    for i in range(size - 1, -1, -1):
        value, reduced, diagonal = coefficients[i], system[row + i], system[i * size + i]
        for r in range(len(value)):
            value[r] = reduced[r]
        _subtract(value, system, (i + 1) * size + i, size, coefficients, i + 1, size - 1 - i)
        for r in range(len(value)):
            value[r] *= diagonal[r]


@kernel
def _score(error: Array, products: Array, row: int, coefficients: Array, half: Array) -> None:
    """Add Σ(estimate² − 2 estimate × secret) over the held-out group to `error`."""
    size = len(coefficients)
    for i in range(size):
        value, with_secret, square = coefficients[i], products[row + i], products[i * size + i]
        for r in range(len(half)):
            half[r] = with_secret[r] - square[r] * value[r] / 2
        _subtract(half, products, i * size, 1, coefficients, 0, i)
        for r in range(len(half)):
            error[r] -= 2 * value[r] * half[r]
