"""Random draws with addresses.

A draw is a function of (seed, purpose, agent or link, count, part, run or schedule). No generator holds state, so a
run does not depend on the engine, the batch, or what else is drawn. The bits come from Squares (Widynski,
"Squares: A Fast Counter-Based RNG").
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32, uint32, uint64

from netsim.core.kernel import Array, aligned, compiled, fma, kernel, polynomial

# Purposes. The numbers are part of every seed's meaning: add to the end.
GRAPH, RELATION, SAMPLE, TASK, MASK, DATA, PRIVACY, CLOCK, FATE, LINK_NOISE, LAYER, JITTER, PARTNER, PLUGIN = range(14)

SQUARES_KEY = uint64(0xC58EFD154CE32F6D)
# Series in x², highest power first: of −log((1 + x)/(1 − x)) / x, sin(x) / x and cos(x).
_LOG = tuple(float32(-2 / n) for n in (7, 5, 3, 1))
_SIN = tuple(float32((-1) ** n / math.factorial(2 * n + 1)) for n in range(5, -1, -1))
_COS = tuple(float32((-1) ** n / math.factorial(2 * n)) for n in range(6, -1, -1))

Word = Any  # 64 random bits, or an address


def root(seed: int) -> Word:
    """Return the word from which all addresses of this seed start."""
    return np.random.SeedSequence(seed).generate_state(1, uint64)[0]


def generator(seed: int, purpose: int) -> np.random.Generator:
    """Return a NumPy generator, for what is drawn once and is the same in all runs."""
    return np.random.default_rng([purpose, seed])


@kernel
def _swap(x: Word) -> Word:
    return (x >> uint64(32)) | (x << uint64(32))


@kernel
def squares(counter: Word) -> Word:
    """Return the 64 bits of the five-round Squares generator at this counter."""
    y = counter * SQUARES_KEY
    z = y + SQUARES_KEY
    x = _swap(y * y + y)
    x = _swap(x * x + z)
    x = _swap(x * x + y)
    t = x * x + z
    x = _swap(t)
    return t ^ ((x * x + y) >> uint64(32))


@kernel
def address(seed: Word, purpose: int, index: int, count: int) -> Word:
    """Return the address of what agent or link `index` draws for `purpose` on its `count`-th occasion."""
    return squares(seed + (uint64(purpose) << uint64(48)) + uint64(index)) + uint64(count) * uint64(0x9E3779B97F4A7C15)


@kernel
def word(place: Word, part: int, run: int) -> Word:
    """Return the `part`-th word at an address, for one run or schedule."""
    return squares(place + uint64(part) * uint64(0xD1B54A32D192ED03) + uint64(run))


@kernel
def uniform(bits: Word) -> float:
    """Return a number in (0, 1) from the low half of a word."""
    return (np.int64(bits & uint64(0xFFFFFFFF)) + 0.5) * 2.0**-32


@kernel
def high_uniform(bits: Word) -> float:
    """Return a number in (0, 1) from the high half of a word."""
    return uniform(bits >> uint64(32))


@kernel
def exponential(half: Word) -> Any:
    """Return a standard exponential from the top 31 of 32 bits, in single precision.

    The library's log would keep loops over runs from vectorising, so this is its series in (m − 1)/(m + 1).
    """
    u = float32(fma(float32(int32(uint32(half) >> uint32(1))), float32(2.0**-31), float32(2.0**-32))).view(int32)
    power = int32(int32(u - int32(0x3F3504F3)) >> 23)  # u = m 2^power, with m within a factor √2 of 1
    m = int32(u - (power << 23)).view(float32)
    s = (m - float32(1)) / (m + float32(1))
    return fma(float32(power), float32(-math.log(2)), s * polynomial(s * s, _LOG))


@kernel
def _normal_pair(high: Word, low: Word) -> tuple[Any, Any]:
    """Return two independent standard normals from the halves of a word, by the Box-Muller method."""
    radius = np.sqrt(float32(2) * exponential(high))
    x = float32(int32(low)) * float32(math.pi * 2.0**-32)  # an angle in the right half plane; one more bit mirrors it
    return radius * x * polynomial(x * x, _SIN), (radius if high & 1 else -radius) * polynomial(x * x, _COS)


@kernel
def fill_normals(out: Array, rows: int, place: Word, runs: Array, lanes: int) -> None:
    """Fill out[:rows, :lanes], of single precision, with standard normals. They come in pairs of rows.

    The bits pass through `out`, so that the second loop works on 32-bit numbers alone and takes twice as many at once.
    """
    for pair in range((rows + 1) // 2):
        high, low = out[2 * pair], out[2 * pair + 1]
        for r in range(lanes):
            bits = word(place, pair, runs[r])
            high[r], low[r] = uint32(bits >> uint64(32)).view(float32), uint32(bits).view(float32)
        for r in range(lanes):
            high[r], low[r] = _normal_pair(float32(high[r]).view(uint32), float32(low[r]).view(uint32))


def room_for_normals(rows: int, lanes: int) -> Array:
    """Return an array that `fill_normals` can fill."""
    return aligned(rows + rows % 2, lanes, dtype=float32)


@compiled
def _normals(out: Array, seed: Word, purpose: int, index: int, count: int, runs: Array) -> None:
    fill_normals(out, len(out), address(seed, purpose, index, count), runs, len(runs))


def normals(seed: Word, purpose: int, rows: int, runs: Array, index: int = 0, count: int = 0) -> Array:
    """Return standard normals of shape (rows, runs)."""
    out = room_for_normals(rows, len(runs))
    _normals(out, seed, purpose, index, count, runs)
    return out[:rows].astype(float)
