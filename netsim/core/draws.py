"""Random draws with addresses.

A draw is a function of (seed, purpose, agent or link, count, part, run or schedule). No generator holds state, so a
run does not depend on the engine, the batch, or what else is drawn. The bits come from Squares (Widynski,
"Squares: A Fast Counter-Based RNG").
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32, uint64

from netsim.core.kernel import Array, compiled, kernel

# Purposes. The numbers are part of every seed's meaning: add to the end.
GRAPH, RELATION, SAMPLE, TASK, MASK, DATA, PRIVACY, CLOCK, FATE, LINK_NOISE, LAYER, JITTER, PARTNER, PLUGIN = range(14)

SQUARES_KEY = uint64(0xC58EFD154CE32F6D)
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
def exponential(bits: Word) -> Any:
    """Return a standard exponential from the top 31 bits of a word, in single precision.

    The library's log would keep loops over runs from vectorising, so this is its series in (m − 1)/(m + 1).
    """
    u = float32((float32(int32(bits >> uint64(33))) + float32(0.5)) * float32(2.0**-31)).view(int32)
    power = int32(int32(u - int32(0x3F3504F3)) >> 23)  # u = m 2^power, with m within a factor √2 of 1
    m = int32(u - (power << 23)).view(float32)
    s = (m - float32(1)) / (m + float32(1))
    z = s * s
    series = s * (float32(2) + z * (float32(2 / 3) + z * (float32(2 / 5) + z * float32(2 / 7))))
    return -(float32(power) * float32(math.log(2)) + series)


@kernel
def normal_pair(bits: Word) -> tuple[Any, Any]:
    """Return two independent standard normals by the Box-Muller method, in single precision."""
    radius = np.sqrt(float32(2) * exponential(bits))
    x = float32(int32(bits)) * float32(math.pi * 2.0**-32)  # an angle in the right half plane; bit 32 mirrors it
    z = x * x
    sin = float32(1 / 120) + z * (float32(-1 / 5040) + z * (float32(1 / 362880) + z * float32(-1 / 39916800)))
    sin = x * (float32(1) + z * (float32(-1 / 6) + z * sin))
    cos = float32(-1 / 720) + z * (float32(1 / 40320) + z * (float32(-1 / 3628800) + z * float32(1 / 479001600)))
    cos = float32(1) + z * (float32(-1 / 2) + z * (float32(1 / 24) + z * cos))
    return radius * sin, (radius if bits & uint64(1 << 32) else -radius) * cos


@kernel
def fill_normals(out: Array, rows: int, place: Word, runs: Array, lanes: int) -> None:
    """Fill out[:rows, :lanes] with standard normals. They come in pairs, so `out` needs an even number of rows."""
    for pair in range((rows + 1) // 2):
        for r in range(lanes):
            out[2 * pair, r], out[2 * pair + 1, r] = normal_pair(word(place, pair, runs[r]))


@compiled
def _normals(out: Array, seed: Word, purpose: int, index: int, count: int, runs: Array) -> None:
    fill_normals(out, len(out), address(seed, purpose, index, count), runs, len(runs))


def normals(seed: Word, purpose: int, rows: int, runs: Array, index: int = 0, count: int = 0) -> Array:
    """Return standard normals of shape (rows, runs)."""
    out = np.empty((rows + rows % 2, len(runs)))
    _normals(out, seed, purpose, index, count, runs)
    return out[:rows]
