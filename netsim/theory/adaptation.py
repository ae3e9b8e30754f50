"""What the LMS step does to the moments of the error, for all agents at once."""

import numpy as np
from scipy import sparse

from netsim.core.kernel import Array
from netsim.model import data
from netsim.model.base import Model


class Adaptation:
    """The error e = w° − w becomes Ae + drift + g, where A = I − ℳℛ_u and g is white (Wang et al., eq. 9).

    Each agent's own matrices are padded with zeros to the largest dimension, and stacked on a first axis.
    """

    def __init__(self, model: Model) -> None:
        agents, width = model.network.size, int(model.sizes.max())
        self.real = np.arange(width) < model.sizes[:, None]
        self.coordinates = (model.starts[:-1, None] + np.arange(width)) * self.real
        self._pairs = self.real[:, :, None] & self.real[:, None]
        self._rows, self._columns = np.broadcast_arrays(self.coordinates[:, :, None], self.coordinates[:, None])
        self.places = self._rows[self._pairs], self._columns[self._pairs]  # of the diagonal blocks' entries
        self.gaussian = model.data.kind == data.GAUSSIAN
        self.steps = model.data.sources["step"]
        self.regressors, noises = np.zeros((2, agents, width, width))
        biases = np.zeros((agents, width))
        for k, size in enumerate(model.sizes.tolist()):
            self.regressors[k, :size, :size], noises[k, :size, :size] = model.data.moments(k, size)
            if not self.gaussian:  # a meter's bias is the same at every tick, so it moves the mean and is no noise
                u, bias, _ = np.split(model.data.rows(k, size), [size, size + 1], axis=1)
                noises[k, :size, :size] -= (bias * u).T @ (bias * u)
                biases[k, :size] = (bias * u).sum(axis=0)
        self.gains = self.steps[:, None, None] * self.regressors  # μR
        self.floor = self.steps[:, None, None] ** 2 * noises
        self.drift = -(self.steps[:, None] * biases)[self.real]
        self.matrix = sparse.eye_array(len(self.drift), format="csr") - self.join(self.gains)  # A

    def blocks(self, matrix: Array) -> Array:
        """Return the diagonal blocks of a matrix over all coordinates."""
        return matrix[self._rows, self._columns] * self._pairs

    def entries(self, blocks: Array) -> Array:
        """Return the entries of such blocks, in the order of `places`."""
        return blocks[self._pairs]

    def join(self, blocks: Array) -> sparse.csr_array:
        """Return the block-diagonal matrix of such blocks."""
        return sparse.csr_array((self.entries(blocks), self.places), shape=(len(self.drift),) * 2)

    def split(self, rows: Array) -> Array:
        """Return the rows of a matrix by agent."""
        return rows[self.coordinates] * self.real[:, :, None]

    def excess(self, second: Array) -> Array:
        """Return μ²(RSR + R Tr(RS)): what random regressors add to Cov(g), given the blocks S of E[eeᵀ]."""
        pulled = self.gaussian * self.gains @ second
        return pulled @ self.gains + self.gains * np.einsum("kii->k", pulled)[:, None, None]
