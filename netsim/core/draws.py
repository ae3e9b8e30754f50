"""Random draws with addresses.

A draw is a function of (seed, purpose, agent or link, occasion, part, run or schedule). No generator holds state, so a
run does not depend on the engine, the batch, or what else is drawn. The bits come from Squares (Widynski,
"Squares: A Fast Counter-Based RNG").
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, uint32, uint64

from netsim.core.kernel import Array, aligned, count, entry, kernel, outer_kernel, signed
from netsim.core.pinning import array_at, pin, pointer, start_of
from netsim.core.vectors import BLOCK, Block, Values, across, cast, fma, high_half, polynomial, sqrt, view, where

# Purposes. The numbers are part of every seed's meaning: add to the end.
GRAPH, RELATION, SAMPLE, TASK, MASK, DATA, PRIVACY, CLOCK, FATE, LINK_NOISE, LAYER, JITTER, PARTNER, AGENT = range(14)
BY_LINK, SHARED, DITHER = range(14, 17)

NORMAL, UNIFORM, LAPLACE = range(3)

SQUARES_KEY = uint64(0xC58EFD154CE32F6D)
_NEXT_OCCASION, _NEXT_PART = uint64(0x9E3779B97F4A7C15), uint64(0xD1B54A32D192ED03)
AHEAD = BLOCK  # occasions whose draws are made together, where runs cannot be
OCCASIONS = np.arange(AHEAD, dtype=uint64) * _NEXT_OCCASION  # what each adds to an address
_ROWS = (1 << 26) - 1
# Series in x², highest power first: of −log((1 + x)/(1 − x)) / x, sin(x) / x and cos(x).
_LOG = tuple(float32(-2 / n) for n in (7, 5, 3, 1))
_SIN = tuple(float32((-1) ** n / math.factorial(2 * n + 1)) for n in range(5, -1, -1))
_COS = tuple(float32((-1) ** n / math.factorial(2 * n)) for n in range(6, -1, -1))

Word = Any  # 64 random bits, or an address; or a vector of those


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
def _rounds(counter: Word) -> tuple[Word, Word]:
    """Return the fourth and the fifth round of Squares."""
    y = counter * SQUARES_KEY
    z = y + SQUARES_KEY
    x = _swap(y * y + y)
    x = _swap(x * x + z)
    x = _swap(x * x + y)
    fourth = x * x + z
    x = _swap(fourth)
    return fourth, x * x + y


@kernel
def squares(counter: Word) -> Word:
    """Return the 64 bits of the five-round Squares generator at this counter."""
    fourth, fifth = _rounds(counter)
    return fourth ^ (fifth >> uint64(32))


@kernel
def address(seed: Word, purpose: int, index: int, occasion: int) -> Word:
    """Return the address of what agent or link `index` draws for `purpose` on an occasion."""
    return squares(seed + (uint64(purpose) << uint64(48)) + uint64(index)) + uint64(occasion) * _NEXT_OCCASION


@kernel
def word(place: Word, part: int, run: Values) -> Word:
    """Return the `part`-th word at an address, for one run or schedule."""
    return squares(place + uint64(part) * _NEXT_PART + cast(run, uint64))


@kernel
def uniform(bits: Word) -> Values:
    """Return a number in (0, 1) from the low half of a word."""
    return (cast(cast(bits, uint32), np.float64) + 0.5) * 2.0**-32


@kernel
def high_uniform(bits: Word) -> Values:
    """Return a number in (0, 1) from the high half of a word."""
    return uniform(bits >> uint64(32))


@kernel
def exponential(half: Word) -> Values:
    """Return a standard exponential from the top 31 of 32 bits, in single precision.

    The library's log takes one number at a time, so this is its series in (m − 1)/(m + 1).
    """
    top = cast(cast(cast(half, uint32) >> uint32(1), int32), float32)
    u = view(fma(top, float32(2.0**-31), float32(2.0**-32)), int32)
    power = cast(cast(u - 0x3F3504F3, int32) >> 23, int32)  # u = m 2^power, with m within a factor √2 of 1
    m = view(cast(u - (power << 23), int32), float32)
    s = (m - float32(1)) / (m + float32(1))
    return fma(cast(power, float32), float32(-math.log(2)), s * polynomial(s * s, _LOG))


@kernel
def _words(r: Block, out: Array, place: Word, runs: Array) -> None:
    """Put in each pair of rows the halves of its `word`."""
    for pair in range(uint64(len(out))):
        fourth, fifth = _rounds(place + pair * _NEXT_PART + cast(runs[r], uint64))
        out[pair, 0][r] = view(high_half(fourth), float32)
        out[pair, 1][r] = view(cast(high_half(_swap(fourth)) ^ high_half(fifth), uint32), float32)


@kernel
def _box_muller(r: Block, out: Array) -> None:
    """Turn the halves of each word into two independent standard normals."""
    for pair in range(uint64(len(out))):
        high, low = view(out[pair, 0][r], uint32), view(out[pair, 1][r], int32)
        radius = sqrt(float32(2) * exponential(high))
        x = cast(low, float32) * float32(math.pi * 2.0**-32)  # an angle in the right half plane; a bit mirrors it
        out[pair, 0][r] = radius * x * polynomial(x * x, _SIN)
        out[pair, 1][r] = where(high & 1 == 0, -radius, radius) * polynomial(x * x, _COS)


@kernel
def fill_normals(out: Array, rows: int, place: Word, runs: Array, lanes: int | None) -> None:
    """Fill out[:rows], of single precision, with standard normals. They come in pairs of rows.

    The bits wait in `out`: two short loops keep more of the processor busy than one long chain of operations does.
    """
    pairs = array_at(start_of(out), ((rows + 1) // 2, 2, count(lanes)), float32)
    across(_words, lanes, pairs, place, runs)
    across(_box_muller, lanes, pairs)


@kernel
def _fill(out: Array, law: int, place: Word, runs: Array, lanes: int | None) -> None:
    """Fill `out` with standard normals, numbers that are uniform on (0, 1), or draws of Laplace's law of scale 1."""
    if law == NORMAL:
        fill_normals(out, len(out), place, runs, lanes)
        return
    for i in range(len(out)):
        for r in range(count(lanes)):
            bits = word(place, i, runs[r])
            size, flat = exponential(bits), (float32(int32(bits >> uint64(41))) + float32(0.5)) * float32(2.0**-23)
            out[i, r] = flat if law == UNIFORM else size if bits >> uint64(63) else -size


def room_for_normals(rows: int, lanes: int) -> Array:
    """Return an array that `fill_normals` can fill."""
    return aligned(rows + rows % 2, lanes, dtype=float32)


class Runs(NamedTuple):
    """The runs that go side by side. `lanes` is how many there are; None stands for one, in code compiled for one."""

    seed: Word
    lanes: int | None
    numbers: Array


def room_ahead(n: int, rows: int) -> int:
    """Return how many doubles it takes to keep draws of shape (n, rows) ahead: which they are, and the draws."""
    return 8 + n * rows * AHEAD // 2


def request(law: int, purpose: int, n: int, rows: int) -> int:
    """Return what to draw as one number, since a call with more than six arguments is slow."""
    return law | purpose << 4 | rows << 12 | n << 38


@entry
def draw(runs: Runs, out: int, what: int, owners: int, occasion: int, ahead: int) -> int:
    """Fill (n, rows, runs) at `out`, in single precision, for the n agents or links whose numbers are at `owners`.

    `rows` is even. One run alone would leave the processor's vectors empty. So if there is room at `ahead`, the same
    draws of the next few occasions go side by side, and wait there.
    """
    size = uint64((what >> 38) * (what >> 12 & _ROWS))
    if runs.lanes is not None or not ahead:
        _draw(runs, out, what, owners, occasion, uint64(0), runs.numbers, runs.lanes)
        return 0
    first, which = occasion & -AHEAD, array_at(ahead, (2,), np.int64)
    if which[0] != first + 1 or which[1] != runs.numbers[0]:
        which[0], which[1] = first + 1, runs.numbers[0]
        _draw(runs, ahead + 64, what, owners, first, uint64(runs.numbers[0]), OCCASIONS, signed(AHEAD))
    kept, drawn = array_at(ahead + 64, (size, AHEAD), float32), array_at(out, (size,), float32)
    for i in range(size):
        drawn[i] = kept[i, uint64(occasion - first)]
        if np.isnan(drawn[i]):  # never; it keeps LLVM from gathering, which is slower for so few
            break
    return 0


@outer_kernel
def _draw(runs: Runs, out: int, what: int, owners: int, occasion: int, shift: Word, numbers: Array, lanes: Any) -> None:
    law, purpose, rows, n = what & 15, what >> 4 & 255, what >> 12 & _ROWS, what >> 38
    for i in range(n):
        place = address(runs.seed, purpose, int(array_at(owners, (n,), np.float64)[i]), occasion) + shift
        _fill(array_at(out, (n, rows, count(lanes)), float32)[i], law, place, numbers, lanes)


def drawn(runs: Any, law: int, purpose: int, owners: Array, rows: int, occasion: int) -> Array:
    """Return draws of shape (owners, rows, runs), for pinned `runs`."""
    out = np.empty((len(owners), rows + rows % 2, len(runs.value.numbers)), float32)
    draw(runs, pointer(out), request(law, purpose, len(owners), rows + rows % 2), pointer(owners), occasion, 0)
    return out[:, :rows].astype(float)


def normals(seed: Word, purpose: int, rows: int, runs: Array, index: int = 0, occasion: int = 0) -> Array:
    """Return standard normals of shape (rows, runs)."""
    return of_law(NORMAL, seed, purpose, rows, runs, index, occasion)


def of_law(law: int, seed: Word, purpose: int, rows: int, runs: Array, index: int, occasion: int) -> Array:
    """Return the draws at one address, of shape (rows, runs)."""
    pinned = pin(Runs(seed, len(runs), np.ascontiguousarray(runs, np.int64)))
    return drawn(pinned, law, purpose, np.array([index], float), rows, occasion)[0]
