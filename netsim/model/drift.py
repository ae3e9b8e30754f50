"""Tasks that drift: once a period, w° − mean ← √(1 − q)(w° − mean) + √q ξ, with ξ drawn from the prior."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from netsim.core import draws
from netsim.core.kernel import Array, aligned, count, entry, kernel
from netsim.core.pinning import array_at, start_of
from netsim.model.base import Model


class Drift(NamedTuple):
    """ξ = Fz as `Prior.recurrence` gives it, in compressed rows, and room to work it out."""

    share: float  # q
    mask_variance: float  # s, if a dealer's mask ω ~ N(0, s𝒲) drifts too; else 0
    mean: Array
    copies: int
    starts: Array
    columns: Array
    weights: Array
    normals: Array  # z: (sources × copies, runs)
    values: Array  # z, and then the recurrence's rows before those of ξ, with `copies` rows for each


def drift_rows(model: Model) -> int:
    """Return how many numbers of one run are worked on."""
    return model.prior.recurrence.shape[1] * model.prior.copies - len(model.prior.mean) if model.drift else 0


def new_drift(model: Model, mask_variance: float, lanes: int) -> Drift:
    """Return the tables for so many runs side by side. They are empty if the tasks stand still."""
    matrix, copies = model.prior.recurrence if model.drift else sparse.csr_array((0, 0)), model.prior.copies
    return Drift(
        float(model.drift),
        float(mask_variance),
        np.ascontiguousarray(model.prior.mean, float),
        copies,
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int64),
        matrix.data.astype(float),
        draws.room_for_normals((matrix.shape[1] - matrix.shape[0]) * copies, lanes),
        aligned(drift_rows(model), lanes),
    )


@entry
def move(drift: Drift, runs: draws.Runs, tasks: int, masks: int, scale: int, period: int) -> int:
    """Move the tasks, and any mask that follows, at the end of a period, counted from 1.

    `tasks` and `masks` are the addresses of (coordinates, runs), and `scale` is that of the factor on 𝒲.
    """
    lanes, copies, values = count(runs.lanes), drift.copies, drift.values
    inner = len(drift.starts) - 1 - len(drift.mean) // copies
    for purpose in range(draws.TASK, draws.MASK + (drift.mask_variance > 0)):
        is_task = purpose == draws.TASK
        _draw(drift, runs, draws.address(runs.seed, purpose, 0, period), inner)
        moved = array_at(tasks if is_task else masks, (len(drift.mean), lanes), np.float64)
        variance = array_at(scale, (1,), np.float64)[0] if is_task else drift.mask_variance
        kept, renewed = np.sqrt(1 - drift.share), np.sqrt(drift.share * variance)
        for row in range(inner, len(drift.starts) - 1):
            for copy in range(copies):
                i = (row - inner) * copies + copy
                factor, mean = kept, drift.mean[i] if is_task else 0.0
                for n in range(drift.starts[row], drift.starts[row + 1]):  # with no term, it stays at its mean
                    weight, source = renewed * drift.weights[n], values[drift.columns[n] * copies + copy]
                    for r in range(lanes):
                        moved[i, r] = mean + (factor * (moved[i, r] - mean) + weight * source[r])
                    factor = 1.0
    return 0


@kernel
def _draw(drift: Drift, runs: draws.Runs, place: draws.Word, inner: int) -> None:
    """Fill the values: draw z, and work out the first few rows of the recurrence, on which the tasks' rows rest."""
    lanes, values = count(runs.lanes), drift.values
    sources, width = len(values) - inner * drift.copies, drift.copies * lanes
    draws.fill_normals(drift.normals, sources, place, runs.numbers, runs.lanes)
    for i in range(sources):
        for r in range(lanes):
            values[i, r] = drift.normals[i, r]
    units = array_at(start_of(values), (len(values) // drift.copies, width), np.float64)
    for row in range(inner):
        out = units[len(units) - inner + row]
        for r in range(width):
            out[r] = 0.0
        for n in range(drift.starts[row], drift.starts[row + 1]):
            weight, source = drift.weights[n], units[drift.columns[n]]
            for r in range(width):
                out[r] += weight * source[r]
