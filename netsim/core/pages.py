"""Large arrays whose memory goes back to the system as soon as they are freed."""

import math
import mmap

import numpy as np

from netsim.core.kernel import Array, aligned

_LARGE = 4 << 20  # bytes


def paged(*shape: int) -> Array:
    """Return aligned zeros. The C library would keep what a thread has freed for that thread alone."""
    if (size := 8 * math.prod(shape)) < _LARGE:
        return aligned(*shape)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY)).reshape(shape)
