"""From node factors to groups, and how well two groupings agree."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import InputError
from netsim.multilayer.checks import as_tensor, check_count
from netsim.multilayer.estimators import estimate


def cluster(factor: np.ndarray, communities: int, *, seed: int = 0, restarts: int = 20) -> np.ndarray:
    """Label the rows of a node factor by k-means, numbering groups in order of first appearance.

    Rows are scaled to unit length first. Otherwise busy nodes would form a group of their own.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    check_count(communities, "communities", len(factor), "nodes")
    if not factor.any():
        return np.zeros(len(factor), dtype=int)
    lengths = np.linalg.norm(factor, axis=1, keepdims=True)
    rows = factor / np.where(lengths > 1e-10 * lengths.max(), lengths, np.inf)  # rounding noise has no direction
    # Fewer distinct rows than groups is normal early in a stream, and shows as unused labels.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        labels = KMeans(communities, n_init=restarts, random_state=seed).fit_predict(rows)
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]


def find_communities(adjacency: ArrayLike, communities: int, *, seed: int = 0) -> np.ndarray:
    """Label the nodes of one tensor (n, n, layer), from TH-PCA at ranks (K, K, layers)."""
    A = as_tensor(adjacency, "adjacency")
    check_count(communities, "communities", len(A), "nodes")
    return cluster(estimate(A, (communities, communities, A.shape[2])).factors[0], communities, seed=seed)


def adjusted_rand_index(truth: ArrayLike, labels: ArrayLike) -> float:
    """Return 1 for the same partition under any names, and about 0 for a guess."""
    from sklearn.metrics import adjusted_rand_score

    if np.shape(truth) != np.shape(labels):
        raise InputError(f"truth has shape {np.shape(truth)} and labels {np.shape(labels)}; expected one each a node.")
    return float(adjusted_rand_score(truth, labels))
