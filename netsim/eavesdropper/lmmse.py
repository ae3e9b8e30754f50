"""Sampled LMMSE attacks: regress each secret on the attacker's features across runs, from running sums.

Runs are in groups. Each group is scored with the coefficients that were fitted on the others.
"""

import math
from typing import NamedTuple

import numpy as np

from netsim.core.kernel import Array, compiled, offsets, summing_kernel
from netsim.eavesdropper.survey import Survey


class Errors(NamedTuple):
    """A listener's mean-square errors, by (time, group, target); NaN at times when it was not scored."""

    fitted: Array  # on the runs outside the group, which is what to choose the worst target by
    scored: Array  # on the group


@summing_kernel
def _dot(a: Array, b: Array, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


def errors(survey: Survey, sums: list[Array], runs: Array, scales: Array) -> list[Errors]:
    """Return each listener's errors from the groups' sums and numbers of runs. `scales` multiply the prior."""
    times, stacked = len(survey.moments), np.stack(sums)
    found = [np.full((2, times, len(runs), len(listener.targets)), np.nan) for listener in survey.listeners]
    for listener, result in zip(survey.listeners, found, strict=True):
        if not listener.sources:
            result[:] = scales[:, None, None] * listener.variances
    for attack, places in zip(survey.attacks, survey.places, strict=True):
        when = np.flatnonzero(survey.moments["pairs"] > places.max())
        bounds = offsets([len(rows) for rows in attack.secrets])
        variances = scales[when, None] * survey.listeners[attack.listener].variances[attack.places]
        result = _cross_fit(stacked, survey.moments["first"][when], places, len(attack.features) + 1, bounds, variances)
        found[attack.listener][np.ix_(np.arange(2), when, np.arange(len(runs)), np.array(attack.places))] = result
    return [Errors(*result) for result in found]


@compiled
def _cross_fit(sums: Array, firsts: Array, places: Array, size: int, bounds: Array, variances: Array) -> Array:
    """Return (fitted | scored, time, group, target). `places` has the products of the `size` features, the constant
    first, with each feature and then with each row of the secrets; and last the squares of those rows.
    """
    groups, secrets = len(sums), bounds[-1]
    result = np.empty((2, len(firsts), groups, len(bounds) - 1))
    own, total, rest = np.empty((groups, len(places))), np.empty(len(places)), np.empty(len(places))
    squares, coefficients = (size + secrets) * size, np.empty(size)
    for t, first in enumerate(firsts):
        for p in range(len(places)):
            total[p] = 0.0
            for g in range(groups):
                own[g, p] = sums[g, first + places[p]]
                total[p] += own[g, p]
        for g in range(groups):
            for p in range(len(places)):
                rest[p] = total[p] - own[g, p]
            fitting, held_out = rest[0], own[g, 0]
            rank = _eliminate(rest, size, secrets)
            for target in range(len(bounds) - 1):
                before = explained = unknown = error = 0.0
                for row in range(bounds[target], bounds[target + 1]):
                    start = (size + row) * size
                    before, unknown = before + rest[squares + row], unknown + own[g, squares + row]
                    explained += _dot(rest[start:], rest[start:], size)
                    _substitute(rest, rest[start:], coefficients)
                    error += own[g, squares + row] + _excess(own[g], own[g, start:], coefficients)
                left = 1 - explained / before
                if rank == 1 or left > 1 - 2 * rank / fitting:  # no better than chance, so it keeps to the prior mean
                    left, error = 1.0, unknown
                # The secrets' own sampling error is known. Taking off the part that shows in the error steadies it.
                result[0, t, g, target] = left * variances[t, target]
                result[1, t, g, target] = (
                    max(error - left**2 * (unknown - held_out * variances[t, target]), 0) / held_out
                )
    return result


@summing_kernel
def _eliminate(system: Array, size: int, secrets: int) -> int:
    """Replace the features' products by their Cholesky factor L, with its diagonal inverted, and each secret's by L⁻¹
    times them. A feature that repeats earlier ones is left out. Return how many are kept.
    """
    rank = 0
    for i in range(size + secrets):
        row = system[i * size :]
        for j in range(min(i, size)):
            row[j] = (row[j] - _dot(row, system[j * size :], j)) * system[j * size + j]
        if i < size:
            pivot = row[i] - _dot(row, row, i)
            row[i] = 1 / math.sqrt(pivot) if pivot > 1e-11 * row[i] else 0.0
            rank += row[i] > 0
    return rank


@summing_kernel
def _substitute(factor: Array, reduced: Array, coefficients: Array) -> None:
    size = len(coefficients)
    for i in range(size):
        coefficients[i] = reduced[i]
    for i in range(size - 1, -1, -1):
        row = factor[i * size :]
        value = coefficients[i] = coefficients[i] * row[i]
        for j in range(i):
            coefficients[j] -= value * row[j]


@summing_kernel
def _excess(products: Array, with_secret: Array, coefficients: Array) -> float:
    """Return Σ(estimate² − 2 estimate × secret) over a group."""
    size, total = len(coefficients), 0.0
    for i in range(size):
        row = products[i * size :]
        total += coefficients[i] * (2 * _dot(row, coefficients, i) + row[i] * coefficients[i] - 2 * with_secret[i])
    return total
