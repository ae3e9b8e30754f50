"""The agents' least-squares fits, and what they say about how alike their tasks are."""

import numpy as np
from scipy import sparse

from netsim.core.kernel import Array
from netsim.model import prior

_BLOCKS, _MOST_POOLING = 4, 0.9


def fit_each(tables: list[Array]) -> tuple[Array, list[Array]]:
    """Return the fit of each agent's rows [u | d], and the rows as Data holds them: [u | residual | 0]."""
    fits = np.array([np.linalg.lstsq(own[:, :-1], own[:, -1])[0] for own in tables])
    return fits, [
        np.column_stack([own[:, :-1], own[:, -1] - own[:, :-1] @ fit, np.zeros(len(own))])
        for own, fit in zip(tables, fits, strict=True)
    ]


def chance_share(fits: Array, rows: list[Array], pairs: Array) -> float:
    """Return the share of the squared differences between linked agents' fits that chance explains.

    By empirical Bayes, that is how far a fit should shrink towards the others. Each link counts alike, so that one wild
    fit does not decide for all.
    """
    if not len(pairs):
        return 0.0
    chance = np.array([_variance(own[:, :-2], own[:, -2]) for own in rows])[pairs].sum(axis=1)
    differences = ((fits[pairs[:, 0]] - fits[pairs[:, 1]]) ** 2).sum(axis=1)
    return round(min(float(np.median((chance / differences.clip(1e-12)).clip(max=1))), _MOST_POOLING), 3)


def _variance(u: Array, residuals: Array) -> float:
    """Return the trace of a fit's covariance. Rows are taken in a few long blocks, as those near in time are alike."""
    count, size = u.shape
    if count <= size:
        return np.inf
    blocks = np.array_split(np.linalg.pinv(u) * residuals, min(_BLOCKS, count), axis=1)
    squares = sum((block.sum(axis=1) ** 2).sum() for block in blocks)
    return float(squares * len(blocks) / (len(blocks) - 1) * count / (count - size))


def fitted_prior(fits: Array, uncertainty: float) -> prior.Prior:
    """Return independent tasks with the fits' mean and covariance, but no less spread than one fit's uncertainty."""
    agents, size = fits.shape
    deviations = fits - fits.mean(axis=0)
    values, vectors = np.linalg.eigh(deviations.T @ deviations / max(agents - 1, 1))
    root = (vectors * np.sqrt(values.clip(max(uncertainty, 1e-12)))) @ vectors.T
    factor = sparse.kron(sparse.eye_array(agents), root, "csr")
    return prior.from_factor(np.tile(fits.mean(axis=0), agents), factor, np.arange(agents).repeat(size))
