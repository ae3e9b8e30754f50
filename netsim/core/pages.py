"""Large arrays whose memory goes back to the system as soon as they are freed."""

import math
import mmap
from contextlib import suppress

import numpy as np

from netsim.core.kernel import Array, aligned

_LARGE = 4 << 20  # bytes


def paged(*shape: int) -> Array:
    """Return aligned zeros. The C library would keep what a thread has freed for that thread alone."""
    if (size := 8 * math.prod(shape)) < _LARGE:
        return aligned(*shape)
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # where there are huge pages, they take far fewer faults to fill
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory).reshape(shape)
