"""Tables of transitions, which are all that the likelihood of AR(1) edges depends on.

A table has shape (..., 2, 2): entry [x, y] counts the steps from state x to state y. The leading axes run over edges
(n, n, layer) or over blocks (layer, K, K).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from netsim.multilayer.privacy import NO_FLIPS, Flips
from netsim.multilayer.tensors import diagonal, multiply


class Rates(NamedTuple):
    """Probabilities that an edge appears and vanishes, with masks of those that no data bear on."""

    appear: np.ndarray
    vanish: np.ndarray
    appear_unknown: np.ndarray
    vanish_unknown: np.ndarray


def table(N01: np.ndarray, N10: np.ndarray, N11: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
    """Return the table with these counts out of `steps` transitions."""
    return np.stack([steps - N01 - N10 - N11, N01, N10, N11], axis=-1).reshape(*N01.shape, 2, 2)


def block_table(counts: np.ndarray, steps: int, labels: np.ndarray, communities: int) -> np.ndarray:
    """Pool N01, N10 and N11, shape (3, n, n, layer), over the ordered pairs i ≠ j of each block."""
    Z = np.eye(communities)[:, labels]
    sizes = Z.sum(axis=1)

    def pool(count: np.ndarray) -> np.ndarray:
        N = count.astype(float)
        diagonal(N)[:] = 0
        return multiply(multiply(N, Z, 0), Z, 1).transpose(2, 0, 1)

    N01, N10, N11 = map(pool, counts)
    return table(N01, N10, N11, steps * (np.outer(sizes, sizes) - np.diag(sizes)))


def step_counts(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return N01, N10 and N11 of one transition between boolean snapshots."""
    return np.stack([~before & after, before & ~after, before & after])


def rates(N: np.ndarray, flips: Flips = NO_FLIPS, unknown: float = 0.5) -> Rates:
    """Return the maximum-likelihood rates of a table, after taking out the flips.

    Fresh flips at each step turn the true table into C N Cᵀ on average, where C[shown, true] is their channel.
    Inverting that is the same as counting with debiased snapshots. Only the final ratio is clipped.
    """
    undo = np.linalg.inv([[1 - flips.add, flips.drop], [flips.add, 1 - flips.drop]])
    true = N if flips == NO_FLIPS else undo @ N @ undo.T
    trials = true.sum(axis=-1)
    known = trials > 1e-9
    leave = np.where(known, true[..., [0, 1], [1, 0]] / np.where(known, trials, 1), unknown).clip(0, 1)
    return Rates(leave[..., 0], leave[..., 1], ~known[..., 0], ~known[..., 1])


def deviance(N: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return, for each block, twice the log-likelihood ratio of N's own rates over those of `reference`."""
    p = (reference + 0.5) / (reference.sum(axis=-1, keepdims=True) + 1)
    expected = np.maximum(N.sum(axis=-1, keepdims=True), 1) * p
    return 2 * xlogy(N, N / expected).sum(axis=(-2, -1))


def overdispersion(N: np.ndarray, flips: Flips, steps: np.ndarray | int) -> np.ndarray:
    """Return, for each block, the factor by which flips inflate `deviance`.

    Flipped edges are not Markov: their lag-k correlation is ρ λ^(k−1), where λ is that of the true edges. The factor
    is the long-run variance that this gives, over the one of a Markov chain with the same ρ.
    """
    if flips == NO_FLIPS:
        return np.ones(N.shape[:-2])
    shown, true = rates(N), rates(N, flips)
    longest = 1 - 1 / (steps + 1)  # memory beyond the stretch in hand cannot add to its variance
    lam = (1 - true.appear - true.vanish).clip(0, longest)
    rho = (1 - shown.appear - shown.vanish).clip(0, lam)
    return (1 + 2 * rho / (1 - lam)) * (1 - rho) / (1 + rho)
