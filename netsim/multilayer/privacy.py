"""Local privacy for edges and for nodes, and how to undo its bias."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln

from netsim.core.errors import InputError
from netsim.multilayer.checks import Seed, as_edges, as_tensor
from netsim.multilayer.models import toss
from netsim.multilayer.tensors import is_undirected


@dataclass(frozen=True)
class Flips:
    """Edge jittering: an absent edge is shown with probability `add` (a), and a present one hidden with `drop` (b)."""

    add: float = 0.0
    drop: float = 0.0

    def __post_init__(self) -> None:
        if not (self.add >= 0 and self.drop >= 0 and self.add + self.drop < 1):
            raise InputError(f"add is {self.add:g} and drop {self.drop:g}; expected 0 or more, with a sum below 1.")

    @classmethod
    def from_epsilon(cls, epsilon: float) -> "Flips":
        """Return randomised response, a = b = 1 / (1 + e^ε)."""
        q = _lie_probability(epsilon)
        return cls(q, q)

    @property
    def epsilon(self) -> float:
        """The ε of one edge in one layer of one snapshot. Its history over T snapshots costs Tε."""
        a, b = self.add, self.drop
        return math.log(max((1 - b) / a, (1 - a) / b)) if a and b else math.inf

    def after_loss(self, loss: float) -> "Flips":
        """Return the flips that an observer meets who also misses each shown edge, real or not, with this chance."""
        return Flips(self.add * (1 - loss), self.drop + (1 - self.drop) * loss)

    def apply(
        self, snapshot: ArrayLike, *, directed: bool = False, loops: bool = False, seed: Seed = None
    ) -> np.ndarray:
        """Return a jittered snapshot. An undirected pair flips as one, or its two entries would spend ε twice.

        Along a stream, pass one generator as `seed`: a number would repeat the same flips in each snapshot.
        """
        A = as_edges(as_tensor(snapshot, "snapshot"), "snapshot")
        if not directed and not is_undirected(A):
            raise InputError("the snapshot is not symmetric. Pass directed=True if that is meant.")
        shown = toss(np.where(A, 1 - self.drop, self.add), directed, loops, noise_source(seed))
        return shown.reshape(np.shape(snapshot))

    def debias(self, released: ArrayLike) -> np.ndarray:
        """Return (Z − a) / (1 − a − b), whose mean is the true edge. Average it before any clipping."""
        return (np.asarray(released, dtype=float) - self.add) / (1 - self.add - self.drop)


NO_FLIPS = Flips()


def privatize_nodes(snapshot: ArrayLike, epsilon: float, *, seed: Seed = None) -> np.ndarray:
    """Release each row, over all its layers, with ε-local privacy and without bias (Duchi, Jordan and Wainwright).

    This is for bipartite networks in which a row belongs to one user. In a one-mode graph a node's edges also sit
    in the other nodes' rows, so it does not protect the node.
    """
    A, rng = as_edges(as_tensor(snapshot, "snapshot"), "snapshot"), noise_source(seed)
    q, n, d = _lie_probability(epsilon), len(A), A[0].size
    D = d | 1  # an odd length leaves no ties
    v, z = rng.choice([-1, 1], (2, n, D))
    v[:, :d] = 2 * A.reshape(n, d) - 1
    z *= np.sign((z * v).sum(axis=1, keepdims=True)) * np.where(rng.random((n, 1)) < q, -1, 1)
    B = np.exp((D - 1) * np.log(2) - gammaln(D) + 2 * gammaln((D + 1) / 2)) / np.tanh(epsilon / 2)
    return ((1 + B * z[:, :d]) / 2).reshape(np.shape(snapshot))


def noise_source(seed: Seed) -> np.random.Generator:
    """Return a generator whose draws differ from those of a model with the same seed, or noise would follow data."""
    return np.random.default_rng([seed, 0x9E3779B9] if isinstance(seed, int | np.integer) else seed)


def _lie_probability(epsilon: float) -> float:
    if not 0 < epsilon < math.inf:
        raise InputError(f"epsilon is {epsilon:g}; expected a finite number above 0. Smaller is more private.")
    return float(expit(-epsilon))
