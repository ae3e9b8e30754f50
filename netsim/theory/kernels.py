"""The loops of the recursion. A variable's row is `columns` and `values` from `starts[variable]` on."""

from typing import Any

import numpy as np

from netsim.core.kernel import Array, compiled, compiled_step, kernel, summing_kernel

_DEFINED, _WHITE = 0, 1
_TILE, _DENSE = 64, 300  # rows that are worked on together, and up to which products are dense
# The shares of what is heard that count as noise. They lie above rounding, so that what is known already, or heard
# twice, needs no pseudo-inverse.
_NOISE_RIDGE, _SOURCE_RIDGE = 1e-13, 1e-20
# A difference that dies away, such as a tracked gradient, keeps the rounding of its terms. News below the first share
# of their size is just that. Below the second it is blurred, and is passed over if the ridge would hide much of it.
_CANCELLED, _BLURRED, _RIDGES = 1e-15, 1e-13, 1e4
# Rounding makes N indefinite, which shows once the noise has died away. So much more on its diagonal outweighs that.
ROUNDING = 1e-14


@compiled
def originals(order: Array, kinds: Array, starts: Array, columns: Array, values: Array) -> Array:
    """Return the variable of which each is a mere copy, and let the rows refer to those."""
    same = np.arange(len(kinds))
    for v in order:
        for e in range(starts[v], starts[v + 1]):
            columns[e] = same[columns[e]]
        if kinds[v] == _DEFINED and starts[v + 1] == starts[v] + 1 and values[starts[v]] == 1:
            same[v] = columns[starts[v]]
    return same


@compiled
def find_deaths(
    order: Array, kinds: Array, starts: Array, columns: Array, values: Array, blocks: Array, deaths: Array
) -> None:
    for v in order[::-1]:
        if kinds[v] > _WHITE:  # those of one event go together
            deaths[v] = max(deaths[v], blocks[v])
        for e in range(starts[v], starts[v + 1] if deaths[v] >= 0 else 0):
            deaths[columns[e]] = max(deaths[columns[e]], blocks[v])


@compiled
def _substitute(program: Any, b: int, n: int) -> tuple[Array, Array, Array, Array, Array]:
    """Return a block's sparse rows over the n variables before it and then its noises, and the row of each noise.

    The first n + noises rows are the identity. Afterwards `places` has the row of each of the block's variables.
    """
    kinds, starts, columns, values, order, firsts, _, _, _, _, _, places, _ = program
    own = order[firsts[b] : firsts[b + 1]]
    noises = own[kinds[own] != _DEFINED]
    size = n + len(noises)
    places[noises] = np.arange(n, size)
    ends, at, by = np.arange(size + len(own) + 1), np.arange(8 * size), np.ones(8 * size)
    row, sums, seen, probes = size, np.zeros(size), np.zeros(size, np.int64), np.zeros(len(noises), np.int64)
    for v in own:
        if kinds[v] == _WHITE or v == 0:
            continue
        end = ends[row]
        if end + size > len(at):
            at, by = np.concatenate((at, at)), np.concatenate((by, by))
        for e in range(starts[v], starts[v + 1]):
            for f in range(ends[places[columns[e]]], ends[places[columns[e]] + 1]):
                if seen[at[f]] != row:
                    seen[at[f]], sums[at[f]], at[end] = row, 0.0, at[f]
                    end += 1
                sums[at[f]] += values[e] * by[f]
        for f in range(ends[row], end):
            by[f] = sums[at[f]]
        if kinds[v] == _DEFINED:
            places[v] = row
        else:
            probes[places[v] - n] = row
        row += 1
        ends[row] = end
    return ends, at, by, noises, probes


@kernel
def _load(block: Any, rows: Array, L: Array, out: Array) -> None:
    """Add to `out` the loadings of some rows, but for −1. If it is the wider, the noises become sources."""
    ends, at, by = block[:3]
    for i, row in enumerate(rows):
        for f in range(ends[row], ends[row + 1] if row >= 0 else 0):
            if at[f] < len(L):
                _axpy(out[i], by[f], L[at[f]])
            elif out.shape[1] > L.shape[1]:
                out[i, L.shape[1] + at[f] - len(L)] += by[f]


@kernel
def _axpy(y: Array, a: float, x: Array) -> None:
    for j in range(len(x)):
        y[j] += a * x[j]


@kernel
def _copy(y: Array, x: Array) -> None:
    for j in range(len(x)):
        y[j] = x[j]


@kernel
def _support(x: Array, first: int, start: int, stop: int) -> tuple[int, int]:
    """Widen a span until it has all numbers of x from `first` on that are not 0."""
    end = len(x)
    while first < start and x[first] == 0:
        first += 1
    while end > stop and x[end - 1] == 0:
        end -= 1
    return first, end


@summing_kernel
def _dot(x: Array, y: Array) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@compiled_step
def _spread(block: Any, rows: Array, N: Array, half: Array, turned: Array, out: Array) -> None:
    """Write the covariance of some rows, a tile of them at a time. Noise q has the covariances Q[q] with its group."""
    ends, at, by, n, Q, groups = block
    for first in range(0, len(rows), _TILE):
        count = min(_TILE, len(rows) - first)
        start, stop, early, late = n, 0, half.shape[1], n  # the variables, and the noises, that the tile meets
        for i in range(count):
            own = half[i]
            own[:] = 0
            for f in range(ends[rows[first + i]], ends[rows[first + i] + 1]):
                if at[f] < len(N):
                    _axpy(own, by[f], N[at[f]])
                elif at[f] >= n:
                    low, high = groups[at[f] - n, 0], groups[at[f] - n, 1]
                    _axpy(own[n + low :], by[f], Q[at[f] - n, : high - low])
            (start, stop), (early, late) = _support(own[:n], 0, start, stop), _support(own, n, early, late)
        for low, high in (start, stop), (early, late):
            for j in range(low, high):
                for i in range(count):
                    turned[j, i] = half[i, j]
        for j in range(first, len(rows)):
            sums = out[j, first : first + count]
            sums[:] = 0
            for f in range(ends[rows[j]], ends[rows[j] + 1]):
                if start <= at[f] < stop or early <= at[f] < late:
                    _axpy(sums, by[f], turned[at[f], :count])
        for j in range(first, len(rows)):
            for i in range(first, min(first + count, j)):
                out[i, j] = out[j, i]


@compiled_step
def _gradient_noise(
    block: Any, probes: Array, kinds: Array, L: Array, N: Array, p: Array, S: Array, half: Array, white: float
) -> None:
    """Fill in Q. For S = E[ppᵀ], random regressors give E[(z̃z̃ᵀ − I)S(z̃z̃ᵀ − I)] = Sᵀ + Tr(S)I."""
    ends, at, by, n, Q, groups = block
    for q in range(len(Q)):
        width, rows = kinds[q], probes[q : groups[q, 1]]
        if width == _WHITE:
            Q[q, 0] = white
        if width == _WHITE or groups[q, 0] < q:
            continue
        p[: len(rows)] = 0
        _load(block, rows, L, p)
        start, stop = p.shape[1], 1  # an agent that is on its own depends on few sources
        for i in range(len(rows)):
            start, stop = _support(p[i], 1, start, stop)
        for i, row in enumerate(rows):
            for e in range(ends[row], ends[row + 1]):
                if at[e] < len(N):
                    _axpy(half, by[e], N[at[e]])
                elif at[e] >= n:
                    low, high = groups[at[e] - n, 0], groups[at[e] - n, 1]
                    _axpy(half[n + low :], by[e], Q[at[e] - n, : high - low])
            for j in range(i + 1):
                total = p[i, 0] * p[j, 0] + _dot(p[i, start:stop], p[j, start:stop])
                for f in range(ends[rows[j]], ends[rows[j] + 1]):
                    total += by[f] * half[at[f]]
                S[i, j] = S[j, i] = total
            half[: n + q] = 0
        for i in range(0, len(rows), width):
            for j in range(0, len(rows), width):
                trace = 0.0
                for z in range(width):
                    trace += S[i + z, j + z]
                for z in range(width):
                    for y in range(width):
                        Q[q + i + z, j + y] = S[i + y, j + z] + trace * (y == z)
                Q[q + i, j] -= 2 * S[i, j]  # the first of z̃ is 1, and no normal


@compiled
def _matrix(block: Any, rows: Array, n: int) -> tuple[Array, Array]:
    """Return some rows as a dense matrix over those of the first n variables that they use, and which those are."""
    ends, at, by = block[:3]
    F, used = np.zeros((len(rows), n)), np.zeros(n, np.bool_)
    for i, row in enumerate(rows):
        for f in range(ends[row], ends[row + 1]):
            if at[f] < n:
                F[i, at[f]], used[at[f]] = by[f], True
    return np.ascontiguousarray(F[:, np.flatnonzero(used)]), np.flatnonzero(used)


@compiled
def _note_sizes(block: Any, rows: Array, L: Array, before: Array, now: Array, sizes: Array) -> None:
    """Note for each new variable the deviation of the terms whose rounding its loadings have.

    Those are its own terms, or theirs in turn. The latter are averaged, so that no size grows from block to block.
    """
    ends, at, by, n = block[:4]
    deviations = np.empty(n)
    for i in range(n):
        deviations[i] = np.sqrt(_dot(L[i, 1:], L[i, 1:]))
    for i, row in enumerate(rows):
        own, earlier, weight = 0.0, 0.0, 0.0
        for f in range(ends[row], ends[row + 1]):
            if not len(before):  # the start, whose noises become sources
                own += abs(by[f]) * (at[f] >= n)
            elif at[f] < n and sizes[before[at[f]]] > 0:
                own += abs(by[f]) * deviations[at[f]]
                earlier += abs(by[f]) * sizes[before[at[f]]]
                weight += abs(by[f])
        if row >= n:
            sizes[now[i]] = max(own, earlier / max(weight, 1.0))


@compiled
def _move_loadings(block: Any, rows: Array, L: Array, out: Array) -> None:
    """Fill in each belief's loadings after a block. Rows of many terms take one dense product."""
    ends, n = block[0], L.shape[1]
    wide = (ends[rows + 1] - ends[rows] > 8 + n // 16) & (out.shape[2] == L.shape[2])
    places, narrow = np.flatnonzero(wide), np.where(wide, -1, rows)
    F, used = _matrix(block, rows[places], n)
    before, after = np.empty((len(used), L.shape[2])), np.empty((len(places), L.shape[2]))
    for k in range(len(out)):
        out[k] = 0
        _load(block, narrow, L[k % len(L)], out[k])
        if len(used):
            for i, variable in enumerate(used):
                _copy(before[i], L[k, variable])
            np.dot(F, before, after)
            for i, place in enumerate(places):
                _copy(out[k, place], after[i])


@compiled
def _move_noise(block: Any, rows: Array, N: Array, out: Array) -> None:
    """Fill in each belief's N after a block. All get the same new noise, so they differ by F(Nₖ − N₀)Fᵀ."""
    size, many = block[3] + len(block[4]), len(out) > 2 and 0 < N.shape[1] < _DENSE and len(rows) > 0
    half, turned = np.empty((_TILE, size)), np.empty((size, _TILE))
    for k in range(1 if many else len(out)):
        _spread(block, rows, N[k % len(N)], half, turned, out[k])
    if many:  # small dense products are quicker
        F, used = _matrix(block, rows, N.shape[1])
        if not len(used):
            F, used = np.zeros((len(rows), 1)), np.zeros(1, np.int64)
        own, left, Ft = np.empty((len(used), len(used))), np.empty(F.shape), np.ascontiguousarray(F.T)
        for k in range(1, len(out)):
            for i, u in enumerate(used):
                for j, v in enumerate(used[: i + 1]):
                    own[i, j] = own[j, i] = (N[k, u, v] + N[k, v, u]) / 2 - N[0, u, v]
            np.dot(np.dot(F, own, left), Ft, out[k])
            _axpy(out[k].ravel(), 1.0, out[0].ravel())


@compiled
def advance(
    program: Any, L: Array, N: Array, spare: Any, first: int, end: int, beliefs: int, white: float, rounding: float
) -> tuple[Array, Array, Array, Array]:
    """Take the moments through some blocks, using up their arrays and a `spare` pair. Return both pairs.

    White noise has the variance `white`, and each new variable's noise grows by the share `rounding`.
    """
    kinds, _, _, _, _, _, alive, bounds, listeners, heard, hearings, places, sizes = program
    for b in range(first, end):
        n, now = L.shape[1], alive[bounds[2 * b] : bounds[2 * b + 2]]
        ends, at, by, noises, probes = _substitute(program, b, n)
        groups, widest, size = np.zeros((len(noises), 2), np.int64), 1, n + len(noises)
        for q in range(len(noises)):
            joins = q > 0 and min(kinds[noises[q]], kinds[noises[q - 1]]) > _WHITE and noises[q] == noises[q - 1] + 1
            groups[q, 0] = groups[q - 1, 0] if joins else q
            widest = max(widest, q + 1 - groups[q, 0])
            for other in range(groups[q, 0], q + 1):
                groups[other, 1] = q + 1
        block = ends, at, by, n, np.zeros((len(noises), widest)), groups
        room = np.empty((widest, L.shape[2])), np.empty((widest, widest)), np.zeros(size)
        _gradient_noise(block, probes, kinds[noises], L[0], N[0], room[0], room[1], room[2], white)
        rows, noisy, count = places[now], bounds[2 * b + 1] - bounds[2 * b], len(L) if b else beliefs
        new_L = _reused(spare[0], (count, len(now), L.shape[2] + len(noises) * (b == 0)))
        new_N, spare = _reused(spare[1], (count, noisy, noisy)), (L, N)
        _note_sizes(block, rows, L[0], alive[bounds[2 * max(b - 1, 0)] : bounds[2 * b]], now, sizes)
        _move_loadings(block, rows, L, new_L)
        _move_noise(block, rows[:noisy], N, new_N)
        for i in range(noisy):
            extra = rounding * abs(new_N[0, i, i]) if rows[i] >= n else 0.0
            for k in range(count):
                new_N[k, i, i] += extra
        L, N, places[now] = new_L, new_N, np.arange(len(now))
        a, cross = np.empty(L.shape[2]), np.empty(noisy)
        for h in range(hearings[b], hearings[b + 1]):
            k, i = listeners[h], places[heard[h]]
            _condition(L[k], N[k], i, _ridge(L[0], N[0], i), sizes[heard[h]], a, cross, 0)
    return L, N, spare[0], spare[1]


@compiled
def _reused(spare: Array, shape: tuple[int, int, int]) -> Array:
    """Return an array to fill. A large new one would cost more in page faults than all its arithmetic."""
    size = shape[0] * shape[1] * shape[2]
    return spare.ravel()[:size].reshape(shape) if size <= spare.size else np.empty(shape)


@kernel
def _ridge(L: Array, N: Array, i: int) -> float:
    return _SOURCE_RIDGE * _dot(L[i, 1:], L[i, 1:]) + (_NOISE_RIDGE * N[i, i] if i < len(N) else 0.0)


@compiled_step
def _condition(L: Array, N: Array, i: int, ridge: float, size: float, a: Array, cross: Array, first: int) -> None:
    """Condition the variables from `first` on upon variable i: the noise, and then the sources, by Potter's update."""
    noise, floor = max(N[i, i], 0.0) if i < len(N) else 0.0, (_CANCELLED * size) ** 2
    least = max(floor, min((_BLURRED * size) ** 2, _RIDGES * ridge))
    if not ridge > 0 or noise + _dot(L[i, 1:], L[i, 1:]) < least:
        return
    rest = noise + max(ridge, floor)
    for j in range(len(a)):
        a[j] = L[i, j] if j else 0.0
    for j in range(len(N)):
        cross[j] = N[i, j] / np.sqrt(rest) if i < len(N) else 0.0
    total = rest + _dot(a, a)
    shrink, gain = 1 / (total + np.sqrt(rest) * np.sqrt(total)), 1 / np.sqrt(total)
    for j in range(first, len(L)):
        _axpy(L[j], -shrink * _dot(L[j], a) - (gain * cross[j] if j < len(N) else 0.0), a)
    for j in range(first, len(N)):
        _axpy(N[j], -cross[j], cross[: len(N)])


@compiled
def remaining(L: Array, N: Array, beliefs: Array, places: Array, sizes: Array, bounds: Array) -> Array:
    """Return the variances left. Listener n holds the places from bounds[2n], and wants those from bounds[2n + 1]."""
    left, a, cross = np.zeros(len(places)), np.empty(L.shape[2]), np.empty(len(places))
    for n, k in enumerate(beliefs):
        own, held = places[bounds[2 * n] : bounds[2 * n + 2]], bounds[2 * n + 1] - bounds[2 * n]
        loadings, noise = np.zeros((len(own), L.shape[2])), np.zeros((len(own) * (N.shape[1] > 0), len(own)))
        for i in range(len(own)):
            _axpy(loadings[i], 1.0, L[k, own[i]])
            for j in range(len(noise)):
                noise[i, j] = N[k, own[i], own[j]] if max(own[i], own[j]) < N.shape[1] else 0.0
        for i in range(held):
            _condition(loadings, noise, i, _ridge(L[0], N[0], own[i]), sizes[bounds[2 * n] + i], a, cross, i + 1)
        for i in range(held, len(own)):
            left[bounds[2 * n] + i] = _dot(loadings[i, 1:], loadings[i, 1:]) + (noise[i, i] if len(noise) else 0.0)
    return left
