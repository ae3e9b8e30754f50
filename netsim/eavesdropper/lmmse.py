"""The sampled LMMSE estimate: regress each secret on the attacker's features across runs, from running sums.

Runs are in groups. A group's score is by how much it raises the residual sum of squares of the fit to the others, over
the degrees of freedom that it adds. That is its squared error under the others' coefficients, less the part that is
due to their sampling error, so it estimates what an attacker with the exact coefficients leaves.

Where each group has a schedule of its own, it is fitted `apart`, as by an attacker who knows the timing. Its score is
then the residual sum of squares over its degrees of freedom: the same, with each run scored by the fit to those before.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from netsim.core.kernel import Array, compiled, kernel
from netsim.core.vectors import Block, Values, block, filled, fma
from netsim.eavesdropper.attack_plan import AttackPlan

GROUPS = 8
_WIDTH = 16  # systems in one block


class Errors(NamedTuple):
    """A listener's mean-square errors, by (time, group, target); NaN at times when it was not scored."""

    fitted: Array  # on the runs outside the group, which is what to choose the worst target or the best attack by
    scored: Array  # on the group


def errors(plan: AttackPlan, sums: list[Array], scales: Array, apart: bool) -> list[Errors]:
    """Return each listener's errors from the groups' sums. `scales` multiply the prior at each recorded time."""
    padded, unwanted = _padded(sums), np.zeros((0, 0))
    found = [np.full((2, len(scales), len(sums), len(listener.targets)), np.nan) for listener in plan.listeners]
    for listener, result in zip(plan.listeners, found, strict=True):
        if not listener.holdings:
            result[:] = scales[:, None, None] * listener.variances
    firsts, pairs, fitted = plan.moments["first"].copy(), plan.moments["pairs"].copy(), set[int]()
    for one, places in zip(plan.regressions, plan.places, strict=True):
        (when,), bounds = (pairs > places.max()).nonzero(), np.array([0, *accumulate(map(len, one.secrets))])
        variances = scales[when, None] * plan.listeners[one.listener].variances[one.places]
        new = _fit(padded, len(sums), apart, firsts[when], places, len(one.features) + 1, bounds, variances, unwanted)
        own, index = found[one.listener].transpose(1, 3, 0, 2), (when[:, None], one.places)
        if one.listener in fitted:  # rounding must break no tie
            new = np.where(own[index][:, :, :1] <= (1 + 1e-5) * new[:, :, :1], own[index], new)
        own[index] = new
        fitted.add(one.listener)
    return [Errors(*result) for result in found]


def regress(features: Array, secrets: list[Array], variances: Array) -> tuple[Array, Errors]:
    """Fit secrets on features, each (rows, runs), of one schedule. The first feature is 1.

    Return the coefficients by (row of the secrets, feature), and the errors by (group, secret).
    """
    size, every = len(features), np.vstack([features, *secrets])
    groups = [every[:, group::GROUPS] for group in range(min(GROUPS, every.shape[1]))]
    sums = [np.append(own @ own[:size].T, (own[size:] ** 2).sum(axis=1)) for own in groups]
    bounds, coefficients = np.array([0, *accumulate(map(len, secrets))]), np.zeros((len(every) - size, size))
    firsts, places = np.zeros(1, np.int64), np.arange(len(sums[0]))
    found = _fit(_padded(sums), len(sums), False, firsts, places, size, bounds, variances[None], coefficients)
    return coefficients, Errors(*found[0].transpose(1, 2, 0))


def _padded(sums: list[Array]) -> tuple[Array, ...]:
    """As a tuple the sums need no copying, and as one of a fixed length no second compiling."""
    return tuple(np.require(sums[g % len(sums)], float, ["C", "W"]) for g in range(GROUPS))


@compiled
def _fit(
    sums: tuple[Array, ...],
    groups: int,
    apart: bool,
    firsts: Array,
    places: Array,
    size: int,
    bounds: Array,
    variances: Array,
    coefficients: Array,
) -> Array:
    """Return (time, target, fitted | scored, group), and fill in the `coefficients` of the last time, if it has room.

    `places` has the products of the `size` features, the constant first, with each feature and then with each row of
    the secrets; and last the squares of those rows. The systems of a few times are solved side by side.
    """
    squares, systems = (size + bounds[-1]) * size, groups + (not apart)
    together = min(len(firsts), 7 if size < 16 else 3 if size < 128 else 1)
    result, lanes = np.empty((len(firsts), len(bounds) - 1, 2, groups)), -(-together * systems // _WIDTH) * _WIDTH
    system, scratch = np.zeros((len(places), lanes)), np.empty((size, lanes))
    runs, rank, total, residual = np.empty(lanes), np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for start in range(0, len(firsts), together):
        for n in range(together):
            _gather(sums, groups, apart, firsts[min(start + n, len(firsts) - 1)], places, system, n * systems)
        for lane in range(lanes):
            runs[lane] = system[0, lane]
        _eliminate(system, size, bounds[-1], rank, scratch)
        for target in range(len(bounds) - 1):
            for lane in range(0, lanes, _WIDTH):
                r = block(lane, _WIDTH)
                whole = explained = filled(r, 0.0)
                for row in range(bounds[target], bounds[target + 1]):
                    reduced = system[(size + row) * size :]
                    whole, explained = whole + system[squares + row][r], explained + _dot(r, reduced, 1, reduced, size)
                total[r], residual[r] = whole, whole - explained
            for t in range(start, min(start + together, len(firsts))):
                n = (t - start) * systems
                _score(result[t, target], apart, runs[n:], rank[n:], total[n:], residual[n:], variances[t, target])
    solved = np.empty((size * (len(coefficients) > 0), lanes))
    for row in range(len(coefficients)):
        _substitute(system, (size + row) * size, solved)
        for i in range(size):
            coefficients[row, i] = solved[i, (together - 1) * systems + groups]
    return result


@kernel
def _gather(
    sums: tuple[Array, ...], groups: int, apart: bool, first: int, places: Array, system: Array, lane: int
) -> None:
    """Fill the lanes from `lane` on: with each group's sums if `apart`, and else with all but each, and with all."""
    for p in range(np.uint64(len(places))):
        own, place, total = system[p, lane:], np.uint64(first + places[p]), 0.0
        for g in range(GROUPS):
            total += sums[g][place] if g < groups else 0.0
        for g in range(GROUPS):
            if g < groups:
                own[g] = sums[g][place] if apart else total - sums[g][place]
        if not apart:
            own[np.uint64(groups)] = total


@kernel
def _score(out: Array, apart: bool, runs: Array, rank: Array, total: Array, residual: Array, variance: float) -> None:
    """Fill (fitted | scored, group) from each system's runs, rank, and total and residual sums of squares."""
    groups, scores = out.shape[1], 0.0
    for g in range(groups):
        n, freedom, squares, missed, used = runs[g], runs[g] - rank[g], total[g], residual[g], rank[g]
        left = 1.0 if used == 1 else min(max(missed, 0.0) / max(freedom, 1.0) * n / squares, 1.0)
        if not apart:
            n, freedom, used = runs[groups] - n, runs[groups] - rank[groups] - freedom, rank[groups]
            squares, missed = total[groups] - squares, residual[groups] - missed
        # The secrets' own sampling error is known. Taking off the part that shows in the error steadies it.
        luck = squares / n - variance
        out[0, g] = left * variance
        out[1, g] = variance if used == 1 else max(missed / max(freedom, 1.0) - left**2 * luck, 0.0)
        scores += out[1, g]
    for g in range(groups if apart else 0):
        out[0, g] = (scores - out[1, g]) / max(groups - 1, 1)


@kernel
def _dot(r: Block, a: Array, step: int, b: Array, n: int) -> Values:
    """Return a[0]b[0] + a[step]b[1] + …, n terms, in the lanes r."""
    even = odd = filled(r, 0.0)
    for k in range(0, n - 1, 2):
        even = fma(a[np.uint64(k * step)][r], b[np.uint64(k)][r], even)
        odd = fma(a[np.uint64((k + 1) * step)][r], b[np.uint64(k + 1)][r], odd)
    return even + (fma(a[(n - 1) * step][r], b[n - 1][r], odd) if n % 2 else odd)


@kernel
def _eliminate(system: Array, size: int, secrets: int, rank: Array, before: Array) -> None:
    """Replace the features' products by their Cholesky factor L, with its diagonal inverted, and each secret's by L⁻¹
    times them. A feature that repeats earlier ones is left out, and `rank` counts the others.
    """
    rank[:] = 0
    for i in range(size + secrets):
        for j in range(min(i + 1, size)):
            entry, diagonal = system[i * size + j], system[j * size + j]
            for lane in range(0, len(entry), _WIDTH):
                r = block(lane, _WIDTH)
                left = entry[r] - _dot(r, system[i * size :], 1, system[j * size :], j)
                if i == j:
                    before[i][r] = entry[r]
                entry[r] = left if i == j else left * diagonal[r]
            for lane in range(len(entry) * (i == j)):
                new = entry[lane] > 1e-11 * before[i, lane]
                if new and entry[lane] < 1e-4 * before[i, lane]:
                    new = entry[lane] > _rounding(system[:, lane], size, i, before[:, lane])
                entry[lane] = 1 / math.sqrt(entry[lane]) if new else 0.0
                rank[lane] += entry[lane] > 0


@kernel
def _rounding(system: Array, size: int, i: int, squares: Array) -> float:
    """Return a bound on the rounding in what is new in feature i: it grows with its coefficients on the others."""
    total = 0.0
    for k in range(i - 1, -1, -1):
        coefficient = system[i * size + k]
        for j in range(k + 1, i):
            coefficient -= system[j * size + k] * system[j * size + i]
        system[k * size + i] = coefficient = coefficient * system[k * size + k]  # the upper triangle is free
        total += coefficient**2 * squares[k]
    return 1e-13 * total


@kernel
def _substitute(system: Array, row: int, coefficients: Array) -> None:
    """Solve Lᵀ coefficients = the reduced products of one secret, which start at `row`."""
    size = len(coefficients)
    for i in range(size - 1, -1, -1):
        value, reduced, diagonal = coefficients[i], system[row + i], system[i * size + i]
        for lane in range(0, len(value), _WIDTH):
            r = block(lane, _WIDTH)
            value[r] = (
                reduced[r] - _dot(r, system[(i + 1) * size + i :], size, coefficients[i + 1 :], size - 1 - i)
            ) * diagonal[r]
