"""The agents' measurements d = uᵀw° + v (Wang et al., eq. 1), and the step sizes with which they learn from them."""

from typing import Any, NamedTuple

import numpy as np

from netsim.core import draws
from netsim.core.kernel import Array, kernel, layout, offsets, table

NONE, GAUSSIAN, METERS, RECORDS = range(4)

# `noise` is the standard deviation of v. An agent's `rows` start at `first` in Data.numbers.
SOURCE = layout(step="f8", scale="f8", noise="f8", first="i8", rows="i8")


class Data(NamedTuple):
    """Where each agent's regressors come from.

    GAUSSIAN: u = scale × z, or Lz where the agent has the rows of a lower triangular L.
    METERS: every tick reads each of the agent's rows [u | bias | noise], as d = uᵀw° + bias + noise × z.
    RECORDS: as meters, but each tick reads only the next row, and starts again after the last.
    """

    kind: int
    sources: Array
    numbers: Array
    starts: int = 1  # of RECORDS: at how many different rows the runs begin

    def rows(self, k: int, size: int) -> Array:
        """Return the rows of agent k, whose task has `size` coordinates."""
        first, rows, width = self.sources["first"][k], self.sources["rows"][k], size + 2 * (self.kind != GAUSSIAN)
        return self.numbers[first : first + rows * width].reshape(rows, width)

    def moments(self, k: int, size: int) -> tuple[Array, Array]:
        """Return R = E[uuᵀ] and G = E[uuᵀv²] of agent k, summed over the readings of one tick."""
        source, rows = self.sources[k], self.rows(k, size)
        if self.kind == GAUSSIAN:
            covariance = rows @ rows.T if len(rows) else source["scale"] ** 2 * np.eye(size)
            return covariance, source["noise"] ** 2 * covariance
        u, share = rows[:, :size], 1 / max(len(rows), 1) if self.kind == RECORDS else 1
        return share * u.T @ u, share * (u.T * (rows[:, size:] ** 2).sum(axis=1)) @ u


def assemble(
    kind: int, steps: Array, noises: Array, rows: list[Array] | None = None, scales: Array | float = 1
) -> Data:
    """Return the data of agents with these step sizes, standard deviations of noise and, if any, rows."""
    sources = table(SOURCE, len(steps), step=steps, noise=noises, scale=scales)
    if rows is None:
        return Data(kind, sources, np.zeros(0))
    sources["first"], sources["rows"] = offsets([own.size for own in rows])[:-1], [len(own) for own in rows]
    return Data(kind, sources, np.concatenate([own.ravel() for own in rows], dtype=float))


@kernel
def readings(data: Data, k: int) -> int:
    """Return how many measurements agent k takes in a tick."""
    rows = data.sources[k].rows
    return 1 if data.kind == GAUSSIAN else rows if data.kind == METERS else min(rows, 1)


@kernel
def row_read(step: int, run: Any, starts: int, rows: Any) -> Any:
    """Return which of its records an agent reads. Runs start at evenly spaced rows, in a scattered order."""
    return (step + run * 37 % starts * rows // starts) % rows


@kernel
def measure(
    data: Data, k: int, step: int, reading: int, seed: draws.Word, runs: Array, lanes: int, z: Array, out: Array
) -> None:
    """Take one measurement in each run: put u in `out`, and v in its last row. `z` is room for normals."""
    source, size = data.sources[k], len(out) - 1
    gaussian = data.kind == GAUSSIAN
    place = draws.address(seed, draws.DATA, k, step * readings(data, k) + reading)
    draws.fill_normals(z, 1 + size * gaussian, place, runs, lanes)
    bias, noise, scale = 0.0, source.noise, source.scale
    if data.starts > 1:
        for r in range(lanes):
            row = source.first + row_read(step, runs[r], data.starts, source.rows) * (size + 2)
            for i in range(size + 1):
                out[i, r] = data.numbers[row + i]
            out[size, r] += data.numbers[row + size + 1] * z[0, r]
        return
    if not gaussian:
        row = source.first + (reading if data.kind == METERS else step % source.rows) * (size + 2)
        bias, noise = data.numbers[row + size], data.numbers[row + size + 1]
        for i in range(size):
            for r in range(lanes):
                out[i, r] = data.numbers[row + i]
    for i in range(size * gaussian):
        row = source.first + i * size
        weight = data.numbers[row + i] if source.rows else scale
        for r in range(lanes):
            out[i, r] = weight * z[i + 1, r]
        for j in range(min(i, source.rows)):
            weight = data.numbers[row + j]
            for r in range(lanes):
                out[i, r] += weight * z[j + 1, r]
    for r in range(lanes):
        out[size, r] = bias + noise * z[0, r]
