"""Estimators that project the tensor on one subspace a mode. A is a float tensor (n1, n2, layer)."""

from collections.abc import Callable, Sequence

import numpy as np

from netsim.multilayer.tensors import (
    LARGEST_DENSE,
    Estimate,
    dominant_eigenpairs,
    expand,
    gram,
    hpca,
    is_undirected,
    left_vectors,
    multiply,
    project,
    top_eigenpairs,
    unfold,
)

Factors = tuple[np.ndarray, ...]


def hosvd(A: np.ndarray, ranks: Sequence[int]) -> Estimate:
    """Project on the top eigenvectors of each mode's Gram matrix (De Lathauwer, De Moor and Vandewalle)."""
    return _projected(A, _factors(A, ranks, _pca))


def thpca(A: np.ndarray, ranks: Sequence[int]) -> Estimate:
    """Project on the heteroskedastic principal components of each mode (Han, Willett and Zhang)."""
    return _projected(A, _factors(A, ranks, hpca))


def hooi(A: np.ndarray, ranks: Sequence[int]) -> Estimate:
    """Refine HOSVD by fitting each factor in turn to A shrunk along the other two modes.

    On a large tensor HOSVD costs more than all the sweeps, so a sketch in single precision is tried first. Its result
    stands only if it settles at once: under a weak signal it is slow, and can end in a worse optimum.
    """
    if min(A.shape[:2]) > LARGEST_DENSE:
        single = A.astype(np.float32)
        core, factors, settled = _sweep(single, _sketched_factors(single, ranks), ranks, 5)
        del single  # its memory can then hold the result
        if settled:
            return Estimate(expand(core, factors), factors)
    core, factors, _ = _sweep(A, _factors(A, ranks, _pca), ranks, 50)
    return Estimate(expand(core, factors), factors)


def _sweep(A: np.ndarray, start: Factors, ranks: Sequence[int], most: int) -> tuple[np.ndarray, Factors, bool]:
    """Return the core and factors after HOOI's sweeps, and whether the core's norm stopped changing."""
    _, U2, U3 = start
    norm = 0.0
    for _ in range(most):
        U1 = _refit(multiply(multiply(A, U2.T, 1), U3.T, 2), 0, ranks)
        shrunk = multiply(A, U1.T, 0)  # serves both other modes, so a sweep reads A only twice
        U2 = _refit(multiply(shrunk, U3.T, 2), 1, ranks)
        shrunk = multiply(shrunk, U2.T, 1)
        U3 = _refit(shrunk, 2, ranks)
        core = (shrunk @ U3).astype(float)
        previous, norm = norm, float(np.linalg.norm(core))
        if settled := abs(norm - previous) <= 1e-6 * norm:
            break
    return core, tuple(U.astype(float) for U in (U1, U2, U3)), settled


def twist(A: np.ndarray, ranks: Sequence[int]) -> Estimate:
    """Iterate as HOOI does, but cap the factors' rows so that no node or layer dominates (Jing, Li, Lyu and Xia)."""
    U = dominant_eigenpairs(A.sum(axis=2), ranks[0])[1]
    W = _refit(multiply(multiply(A, U.T, 0), U.T, 1), 2, ranks)
    totals = np.abs(A).sum(axis=1)
    norm = 0.0
    for _ in range(25):
        U, W = _capped(U, totals.sum(axis=1)), _capped(W, totals.sum(axis=0))
        shrunk = multiply(A, U.T, 1)
        by_layer = multiply(shrunk, U.T, 0)
        U, W = _refit(multiply(shrunk, W.T, 2), 0, ranks), _refit(by_layer, 2, ranks)
        previous, norm = norm, float(np.linalg.norm(by_layer @ W))
        if abs(norm - previous) <= 1e-6 * norm:
            break
    return _projected(A, (U, U, W))


def _capped(U: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Shorten rows to at most δ = 2√r · max(degrees) / ‖degrees‖."""
    if not degrees.any():
        return U
    delta = 2 * np.sqrt(U.shape[1]) * degrees.max() / np.linalg.norm(degrees)
    return U * delta / np.maximum(np.linalg.norm(U, axis=1, keepdims=True), delta)


def _pca(G: np.ndarray, rank: int) -> np.ndarray:
    return top_eigenpairs(G, rank)[1]


def _factors(A: np.ndarray, ranks: Sequence[int], components: Callable[[np.ndarray, int], np.ndarray]) -> Factors:
    U1 = components(gram(A, 0), ranks[0])
    U2 = U1 if ranks[0] == ranks[1] and is_undirected(A) else components(gram(A, 1), ranks[1])
    return U1, U2, components(gram(A, 2), ranks[2])


def _sketched_factors(A: np.ndarray, ranks: Sequence[int]) -> Factors:
    """Guess the factors by one sweep from random directions that keeps all layers, and spare rank for the nodes."""
    spare = [min(rank + 4, size) for rank, size in zip(ranks, A.shape, strict=True)]
    directions = np.random.default_rng(0).standard_normal((spare[1], A.shape[1]), dtype=A.dtype)
    U1 = _refit(multiply(A, directions, 1), 0, spare)
    shrunk = multiply(A, U1.T, 0)
    U2 = _refit(shrunk, 1, spare)
    return U1, U2, _refit(multiply(shrunk, U2.T, 1), 2, spare)


def _refit(shrunk: np.ndarray, mode: int, ranks: Sequence[int]) -> np.ndarray:
    return left_vectors(unfold(shrunk, mode), ranks[mode])


def _projected(A: np.ndarray, factors: Factors) -> Estimate:
    return Estimate(project(A, factors), factors)
