"""Sum, over runs, the products of chosen pairs of rows. In a tile of 4 × 4 pairs, each number serves four products."""

from typing import Any

import numpy as np

from netsim.core.kernel import Array, kernel
from netsim.core.vectors import BLOCK, Values, block, filled, fma, total, where

SPARE = 0  # the place among the sums for what a tile works out but nobody needs
_WIDTH = 8 if BLOCK == 64 else 2  # runs at a time, such that a tile's sums stay in registers
_PLACES = np.arange(_WIDTH, dtype=float)


def tiles(keys: Array, rows: int, first: int) -> Array:
    """Cover the pairs (a, b), given as sorted keys a × rows + b, whose sums have the places from `first` on.

    Each tile is 6 × 4: its rows a, its rows b, and the places of their products.
    """
    a, b = np.divmod(keys, rows)
    leaders, starts = np.unique(a, return_index=True)
    bands: list[tuple[list[int], set[int]]] = []
    for row, own in zip(leaders.tolist(), map(set, map(np.ndarray.tolist, np.split(b, starts[1:]))), strict=False):
        members, partners = bands[-1] if bands else ([], set())
        if 0 < len(members) < 4 and len(partners | own) <= 1.25 * max(len(partners), len(own)) + 3:
            members.append(row)
            partners |= own
        else:
            bands.append(([row], own))
    sides = []  # padded with a row that is in no pair
    for members, partners in bands:
        others = sorted(partners) + [rows] * (-len(partners) % 4)
        sides += [[(members + [rows] * 3)[:4], others[n : n + 4]] for n in range(0, len(others), 4)]
    edges = np.array(sides, np.int64).reshape(-1, 2, 4)
    wanted = np.where(edges[:, 1, None, :] < rows, edges[:, 0, :, None] * rows + edges[:, 1, None, :], -1)
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.hstack([edges % rows, np.where(keys[found] == wanted, first + found, SPARE)]).astype(np.uint32)


@kernel
def accumulate(features: Array, first: int, end: int, tiles: Array, sums: Array) -> None:
    """Add to `sums` the products in these tiles, over the columns `first` to `end` of the features."""
    whole, columns = first + ((end - first) & -_WIDTH), block(0, _WIDTH)
    left = _PLACES[columns] < float(end - whole)  # of the last vector, which may reach past the row's end
    for n in range(np.uint64(len(tiles))):
        a, b, none = tiles[n, 0], tiles[n, 1], filled(columns, 0.0)
        s0 = s1 = s2 = s3 = (none, none, none, none)
        a0, a1, a2, a3 = features[a[0]], features[a[1]], features[a[2]], features[a[3]]
        b0, b1, b2, b3 = features[b[0]], features[b[1]], features[b[2]], features[b[3]]
        for column in range(first, whole, _WIDTH):
            r = block(column, _WIDTH)
            y = b0[r], b1[r], b2[r], b3[r]
            s0, s1, s2, s3 = _add(s0, a0[r], y), _add(s1, a1[r], y), _add(s2, a2[r], y), _add(s3, a3[r], y)
        r = block(whole, _WIDTH)
        y = where(left, b0[r], 0.0), where(left, b1[r], 0.0), where(left, b2[r], 0.0), where(left, b3[r], 0.0)
        _total(sums, tiles[n, 2], _add(s0, where(left, a0[r], 0.0), y))
        _total(sums, tiles[n, 3], _add(s1, where(left, a1[r], 0.0), y))
        _total(sums, tiles[n, 4], _add(s2, where(left, a2[r], 0.0), y))
        _total(sums, tiles[n, 5], _add(s3, where(left, a3[r], 0.0), y))


@kernel
def _add(s: Any, x: Values, y: Any) -> Any:
    return fma(x, y[0], s[0]), fma(x, y[1], s[1]), fma(x, y[2], s[2]), fma(x, y[3], s[3])


@kernel
def _total(sums: Array, places: Array, s: Any) -> None:
    for j in range(4):
        sums[places[j]] += total(s[j])
