import numpy as np
import pytest

from netsim import multilayer as ml
from netsim.core.errors import InputError
from netsim.multilayer import embeddings, tucker


def planted(nodes, layers, gap):
    u = (np.arange(layers) + 0.5) / layers
    return ml.block_tensor(np.arange(nodes) * 4 // nodes, ml.planted(4, 0.3 + gap * (1 - 2 * u), 0.3))


def test_hosvd_matches_its_dense_formula():
    A, ranks = np.random.default_rng(0).random((7, 9, 4)) < 0.4, (2, 3, 2)
    Us = [np.linalg.svd(np.moveaxis(A, k, 0).reshape(A.shape[k], -1) * 1.0)[0][:, :r] for k, r in enumerate(ranks)]
    dense = np.einsum("abc,ia,jb,lc->ijl", A, *(U @ U.T for U in Us)).clip(0, 1)
    np.testing.assert_allclose(ml.estimate(A, ranks, method="hosvd").probabilities, dense, atol=1e-10)


def test_hpca_ignores_any_diagonal():
    rng = np.random.default_rng(0)
    U = np.linalg.qr(rng.standard_normal((60, 2)))[0]
    V = ml.hpca(U @ U.T + np.diag(10 * rng.random(60)), 2)
    np.testing.assert_allclose(V @ V.T, U @ U.T, atol=1e-5)


@pytest.mark.parametrize(
    ("module", "method", "gap"), [(tucker, "hooi", 0.3), (tucker, "hooi", 0.06), (embeddings, "mase", 0.3)]
)
def test_the_fast_path_for_large_networks_is_as_accurate(module, method, gap, monkeypatch):
    P = planted(204, 30, gap)
    A = ml.draw_edges(P, loops=True, seed=0)
    fast = ml.estimate(A, (4, 4, 2), method=method).probabilities
    monkeypatch.setattr(module, "LARGEST_DENSE", 1000)
    exact = ml.estimate(A, (4, 4, 2), method=method).probabilities
    assert np.linalg.norm(fast - P) == pytest.approx(np.linalg.norm(exact - P), rel=0.03)


@pytest.mark.parametrize("method", ml.METHODS)
@pytest.mark.parametrize("density", [0, 0.4, 1])
def test_every_method_gives_probabilities_and_leaves_its_input(method, density):
    A = ml.draw_edges(np.full((12, 12, 3), density), seed=0).astype(float)
    before = A.copy()
    P, factors = ml.estimate(A, 2, method=method)
    assert P.shape == A.shape
    assert 0 <= P.min() <= P.max() <= 1
    assert not P.diagonal().any()
    assert len(ml.cluster(factors[0], 2)) == 12
    np.testing.assert_array_equal(A, before)


def test_small_integer_types_do_not_overflow():
    A = ml.draw_edges(planted(60, 30, 0.3), seed=0)
    np.testing.assert_array_equal(ml.estimate(A.astype(np.uint8), 4)[0], ml.estimate(A * 1.0, 4)[0])


@pytest.mark.parametrize(
    ("A", "ranks", "method", "message"),
    [
        (np.ones((3, 3, 2)), (2, 2, 3), "thpca", "layers is 3"),
        (np.ones((3, 3, 2)), (0, 2, 1), "hooi", "rows is 0"),
        (np.ones((3, 3, 2)), None, "hosvd", "needs ranks"),
        (np.ones((3, 3, 2)), 1, "th-pca", "Did you mean thpca"),
        (np.ones((3, 4, 2)), 1, "mase", "undirected"),
        (np.full((3, 3, 2), np.nan), 1, "thpca", "finite"),
    ],
)
def test_bad_requests_are_refused(A, ranks, method, message):
    with pytest.raises(InputError, match=message):
        ml.estimate(A, ranks, method=method)


def test_rand_index_compares_partitions_not_names():
    assert ml.adjusted_rand_index(list("aabb"), [1, 1, 0, 0]) == 1
    assert ml.adjusted_rand_index([0, 0, 1, 1], [0, 1, 0, 1]) == pytest.approx(-0.5)
