"""The decorators that compile netsim's rules with Numba, and the few tools that kernels share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import llvmlite.binding
import numba
import numpy as np
from numba.extending import overload, register_jitable
from numpy.typing import DTypeLike, NDArray

from netsim.core.cache import cached
from netsim.core.inlining import InlinedOnly

Array = NDArray[Any]
Record = Any  # one element of a structured array: a view, so writing to a field changes the array
Rule = TypeVar("Rule", bound=Callable[..., Any])

signed: Any = np.int64  # in kernels, where a sum of signed and unsigned numbers would be a float
unsigned: Any = np.uint64  # an index of this type needs no test for counting from the end

_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_INLINED = _OPTIONS | {"_nrt": False, "forceinline": True, "pipeline_class": InlinedOnly}

# LLVM would test once, for a whole nest of loops, whether arrays overlap. Rows of one array then seem to, and the loops
# over runs fall back to one run at a time. Versions without this option ignore it.
llvmlite.binding.set_option("netsim", "--hoist-runtime-checks=false")
# It would also turn some conditional moves into branches, which random losses and delays make unpredictable.
llvmlite.binding.set_option("netsim", "--x86-cmov-converter=false")


def kernel(rule: Rule) -> Rule:
    """Mark a rule that compiled code inlines.

    It cannot allocate. In return Numba counts no references, which would cost more than most rules do.
    """
    return register_jitable(**_INLINED)(rule)


def outer_kernel(rule: Rule) -> Rule:
    """Mark a kernel that is seldom called, and so is better kept out of its callers' loops."""
    return register_jitable(_nrt=False, **_OPTIONS)(rule)


def summing_kernel(rule: Rule) -> Rule:
    """Mark a kernel whose sums may be taken in any order. Only statistics may use it: a run's path must not."""
    return register_jitable(**_INLINED | {"fastmath": {"reassoc", "contract"}})(rule)


def compiled(function: Rule, **options: Any) -> Rule:
    """Compile a function that Python calls. It runs without the GIL, and is cached on disk."""
    return cached(numba.njit(function, **{"nogil": True} | _OPTIONS | options))


def compiled_step(function: Rule) -> Rule:
    """Compile a function that Python calls at every event: too short to be worth releasing the GIL."""
    return compiled(function, nogil=False, _nrt=False)


def entry(function: Rule) -> Rule:
    """Compile a function that machine code calls by address. It takes and returns what `pinning.call` does."""
    return compiled(function, nogil=False, no_cfunc_wrapper=False, _nrt=False)


def count(lanes: int | None) -> int:
    """Return the number of runs that go side by side. None stands for one, and compiles the loops over runs away."""
    return 1 if lanes is None else lanes


@overload(count, jit_options=_INLINED, strict=False)
def _count(lanes: Any) -> Any:
    return (lambda lanes: 1) if lanes == numba.types.none else (lambda lanes: lanes)


def layout(**fields: DTypeLike) -> np.dtype[Any]:
    """Return the type of a table with these columns. What one event needs then lies in one cache line."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def table(dtype: np.dtype[Any], size: int, /, **columns: Any) -> Array:
    """Return a table of `size` rows with the given columns, and zero in the others."""
    rows = aligned(size, dtype=dtype)
    for name, values in columns.items():
        rows[name] = values
    return rows


def copied(rows: Array) -> Array:
    """Return a copy of a table that starts on a cache line."""
    copy = aligned(len(rows), dtype=rows.dtype)
    copy.view(np.uint8)[:] = rows.view(np.uint8)
    return copy


def aligned(*shape: int, dtype: DTypeLike = np.float64) -> Array:
    """Return zeros that start on a cache line, so that vector loads do not straddle two. One may read past the end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 128, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def offsets(sizes: Any) -> Array:
    """Return where each of consecutive blocks starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def spans(starts: Array, sizes: Array) -> Array:
    """Return the ranges start, …, start + size − 1, joined."""
    bounds = offsets(sizes)
    return np.repeat(starts - bounds[:-1], sizes) + np.arange(bounds[-1])
