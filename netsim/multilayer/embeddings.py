"""Estimators that work on the layers as matrices. A is a float tensor (n1, n2, layer) and d a latent dimension."""

import numpy as np
import scipy.linalg
from scipy.special import expit

from netsim.multilayer.tensors import (
    LARGEST_DENSE,
    Estimate,
    dominant_eigenpairs,
    gram,
    left_vectors,
    project,
    top_eigenpairs,
)


def sase(A: np.ndarray, d: int) -> Estimate:
    """Truncate the SVD of each layer on its own (Sussman, Tang, Fishkind and Priebe)."""
    layers = _layers(A)
    bases = [left_vectors(layer, d) for layer in layers]
    fits = [U @ (U.T @ layer) for U, layer in zip(bases, layers, strict=True)]
    return Estimate(np.stack(fits, axis=2), (np.hstack(bases),))


def uase(A: np.ndarray, d: int) -> Estimate:
    """Truncate the SVD of all layers laid side by side (Jones and Rubin-Delanchy)."""
    U = top_eigenpairs(gram(A, 0), d)[1]
    return Estimate(project(A, [U]), (U,))


def mase(A: np.ndarray, d: int) -> Estimate:
    """Embed each layer, and project all on the subspace that the embeddings share (Arroyo et al.)."""
    if len(A) <= LARGEST_DENSE:
        pairs = [dominant_eigenpairs(layer, d) for layer in _layers(A)]
    else:
        start = np.random.default_rng(0).standard_normal((len(A), d + 12), dtype=np.float32)
        pairs = [_iterated_eigenpairs(layer, d, start) for layer in _layers(A.astype(np.float32))]
    V = left_vectors(np.hstack([_positions(*pair) for pair in pairs], dtype=float), d)
    return Estimate(project(A, [V, V]), (V,))


def coa(A: np.ndarray) -> Estimate:
    """Fit P_l = F + H_l by soft-thresholding eigenvalues, then refit those (MacDonald, Levina and Zhu).

    The noise level sets the threshold and so the ranks. The factor holds the positions of F, then of each H_l.
    """
    layers = _layers(A)
    L, n, _ = layers.shape
    singular = np.linalg.svd(layers - layers.mean(axis=1, keepdims=True), compute_uv=False)
    c = 2.309 * np.median(singular, axis=1).mean() / 0.808
    F, H = np.zeros((n, n)), np.zeros_like(layers)
    for _ in range(100):
        values, shared = _soft((layers - H).mean(axis=0), c / np.sqrt(L))
        previous, F = F, shared * values @ shared.T
        own = [_soft(layer - F, c) for layer in layers]
        H = np.stack([V * values @ V.T for values, V in own])
        if np.abs(F - previous).mean() < 1e-6:
            break

    # Least squares in the matrices v vᵀ, whose inner products are (v · w)² for each layer that holds both.
    V = np.hstack([shared, *(V for _, V in own)])
    holds = np.hstack([np.ones((L, shared.shape[1])), np.eye(L).repeat([len(values) for values, _ in own], axis=1)])
    moments = (holds * (layers @ V * V).sum(axis=1)).sum(axis=0)
    values = np.linalg.lstsq((V.T @ V) ** 2 * (holds.T @ holds), moments)[0]
    return Estimate(np.stack([V * (values * held) @ V.T for held in holds], axis=2), (_positions(values, V),))


def mle(A: np.ndarray, d: int) -> Estimate:
    """Fit logit P[i, j, l] = a[l, i] + a[l, j] + U_iᵀ Λ_l U_j by gradient ascent (Zhang, Xue and Zhu).

    The factors are U (n, d), a (layer, n) and Λ (layer, d, d). K groups need d = K − 1.
    """
    layers = _layers(A)
    L, n, _ = layers.shape
    centred = layers - layers.mean(axis=1, keepdims=True)
    centred -= centred.mean(axis=2, keepdims=True)
    U = np.sqrt(n) * left_vectors(np.hstack(list(centred)), d)
    a, Lambda = np.zeros((L, n)), np.zeros((L, d, d))

    def probabilities() -> np.ndarray:
        return expit(a[:, :, None] + a[:, None, :] + U @ Lambda @ U.T)

    for _ in range(300):
        R = layers - probabilities()
        RU = R @ U
        curvature = n * np.linalg.norm((Lambda @ Lambda).sum(axis=0), 2)
        moved = U + (RU @ Lambda).sum(axis=0) / curvature if curvature > 1e-12 else U
        a += R.mean(axis=2)
        Lambda += 2 * U.T @ RU / n**2
        Q, T = np.linalg.qr(moved - moved.mean(axis=0))
        U, Lambda = np.sqrt(n) * Q, T @ Lambda @ T.T / n
    return Estimate(np.ascontiguousarray(probabilities().transpose(1, 2, 0)), (U, a, Lambda))


def _layers(A: np.ndarray) -> np.ndarray:
    """Return the layers as contiguous matrices, shape (layer, n1, n2)."""
    layers = np.empty((A.shape[2], *A.shape[:2]), A.dtype)
    for i, row in enumerate(A):  # a row stays in cache, where one big transpose would read A once a layer
        layers[:, i] = row.T
    return layers


def _positions(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors * np.sqrt(np.abs(values))


def _iterated_eigenpairs(M: np.ndarray, rank: int, Q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Approximate `dominant_eigenpairs` by subspace iteration from the columns of Q.

    Lanczos would spend its time telling apart eigenvalues inside the noise, which carry no signal.
    """
    for _ in range(5):
        Q = scipy.linalg.qr(M @ (M @ Q), mode="economic", check_finite=False)[0]
    values, vectors = dominant_eigenpairs(Q.T @ (M @ Q), rank)
    return values, Q @ vectors


def _soft(M: np.ndarray, tau: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenpairs left after moving each eigenvalue towards 0 by tau: at most √n of them."""
    values, vectors = dominant_eigenpairs(M, round(np.sqrt(len(M))))
    keep = np.abs(values) > tau
    return (values - tau * np.sign(values))[keep], vectors[:, keep]
