"""Linear algebra on tensors of shape (n1, n2, layer). Modes count from 0."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

LARGEST_DENSE = 200  # nodes up to which HOOI and MASE can afford exact eigenvectors


class Estimate(NamedTuple):
    """Edge probabilities (n1, n2, layer), and the factors behind them. The first factor has a row for each node."""

    probabilities: np.ndarray
    factors: tuple[np.ndarray, ...]


def is_undirected(A: np.ndarray) -> bool:
    """Tell whether every layer is symmetric, up to rounding."""
    if A.shape[0] != A.shape[1]:
        return False
    mirrored = A.swapaxes(0, 1)
    return np.array_equal(A, mirrored) or (A.dtype.kind == "f" and np.allclose(A, mirrored, rtol=0, atol=1e-12))


def lacks_loops(A: np.ndarray) -> bool:
    """Tell whether the layers are square and empty on the diagonal."""
    return A.shape[0] == A.shape[1] > 1 and not A.diagonal().any()


def diagonal(A: np.ndarray) -> np.ndarray:
    """Return a writable view of the entries A[i, i, ...]."""
    return np.einsum("ii...->i...", A)


def fill_diagonal(A: np.ndarray) -> np.ndarray:
    """Return a float copy in which each A[i, i, l] is the mean of the rest of its row."""
    filled = A.astype(float)
    diagonal(filled)[:] = (filled.sum(axis=1) - diagonal(filled)) / max(len(A) - 1, 1)
    return filled


def unfold(A: np.ndarray, mode: int) -> np.ndarray:
    """Return the matrix with one row for each index along `mode`."""
    return A.reshape(-1, A.shape[2]).T if mode == 2 else A.swapaxes(0, mode).reshape(A.shape[mode], -1)


def gram(A: np.ndarray, mode: int) -> np.ndarray:
    """Return M Mᵀ for the unfolding M along `mode`."""
    M = unfold(A, mode)
    return M @ M.T


def multiply(A: np.ndarray, M: np.ndarray, mode: int) -> np.ndarray:
    """Return A ×_mode M, without moving A in memory."""
    n1, n2, L = A.shape
    if mode == 0:
        return (M @ A.reshape(n1, -1)).reshape(-1, n2, L)
    return M @ A if mode == 1 else (A.reshape(-1, L) @ M.T).reshape(n1, n2, -1)


def project(A: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """Return A ×_k U_k U_kᵀ over the leading modes, by way of the small core."""
    for mode, U in enumerate(factors):
        A = multiply(A, U.T, mode)
    return expand(A, factors)


def expand(core: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """Return core ×_k U_k over the leading modes."""
    for mode in reversed(range(len(factors))):
        core = multiply(core, factors[mode], mode)
    return core


def top_eigenpairs(G: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the algebraically largest eigenvalues of a symmetric matrix, largest first, and their vectors."""
    n = len(G)
    values, vectors = scipy.linalg.eigh(G, subset_by_index=(n - rank, n - 1), check_finite=False)
    if len(values) < rank:  # LAPACK's subset can come back short when it cuts through equal eigenvalues
        values, vectors = np.linalg.eigh(G)
    return values[::-1][:rank], np.ascontiguousarray(vectors[:, ::-1][:, :rank])


def dominant_eigenpairs(M: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of a symmetric matrix that are largest in magnitude, and their vectors."""
    values, vectors = np.linalg.eigh(M)
    keep = np.argsort(-np.abs(values))[:rank]
    return values[keep], vectors[:, keep]


def left_vectors(M: np.ndarray, rank: int) -> np.ndarray:
    """Return the top left singular vectors, by way of the smaller Gram matrix."""
    X = M.astype(float, copy=False)
    if rank <= X.shape[1] < X.shape[0]:
        return np.linalg.qr(X @ top_eigenpairs(X.T @ X, rank)[1])[0].astype(M.dtype)
    return top_eigenpairs(X @ X.T, rank)[1].astype(M.dtype)


def hpca(G: np.ndarray, rank: int) -> np.ndarray:
    """Return the top eigenvectors of a Gram matrix whose diagonal is treated as missing (Zhang, Cai and Wu).

    Eigenvalues are taken in algebraic order. The zeroed diagonal makes large negative ones, which an SVD would keep.
    """
    if rank == len(G):
        return np.eye(rank)
    N = G.astype(float)
    guess = diagonal(N)
    guess[:] = 0
    for _ in range(20):
        values, V = top_eigenpairs(N, rank)
        step = V**2 @ values - guess
        guess += step
        if step @ step <= 1e-12 * (guess @ guess):
            break
    return V
