import networkx as nx
import numpy as np
import pytest

from netsim import multilayer as ml
from netsim.core.errors import InputError


def test_dot_product_tensor_is_the_bilinear_form():
    rng = np.random.default_rng(0)
    X, Y, W = rng.dirichlet([1] * 3, 5), rng.dirichlet([1] * 3, 7), rng.random((2, 3, 3))
    np.testing.assert_allclose(ml.dot_product_tensor(X, W, Y), np.einsum("ia,lab,jb->ijl", X, W, Y))


def test_sticky_positions_decorrelate_geometrically():
    X = np.array(list(ml.sticky_positions(lambda rng: rng.dirichlet([1] * 3, 2000), 0.8, 200, seed=0)))[:, :, 0]
    for lag in (1, 3):
        assert np.corrcoef(X[lag:].ravel(), X[:-lag].ravel())[0, 1] == pytest.approx(0.8**lag, abs=0.02)


def test_ar1_edges_start_stationary_and_forget_geometrically():
    ones = np.ones((100, 100, 2))
    S = np.array(list(ml.ar1_network(0.1 * ones, 0.3 * ones, 30, directed=True, loops=True, seed=0)))
    assert S[0].mean() == pytest.approx(0.25, abs=4 * np.sqrt(0.25 * 0.75 / ones.size))
    for lag in (1, 3):
        assert np.corrcoef(S[lag:].ravel(), S[:-lag].ravel())[0, 1] == pytest.approx(0.6**lag, abs=0.01)


def test_block_model_is_undirected_without_loops_and_changes_on_time():
    off, on = np.zeros((1, 2, 2)), np.ones((1, 2, 2))
    appear = ml.changing(off, on, 6, at=3)
    S = np.array(list(ml.ar1_msbm(ml.group_labels([2, 3]), appear, 1 - appear, 6, seed=0)))
    assert S.sum(axis=(1, 2, 3)).tolist() == [0, 0, 0, 20, 20, 20]
    A = next(ml.ar1_msbm(ml.group_labels([9, 9]), on / 2, on / 2, 1, seed=0))
    assert (A.swapaxes(0, 1) == A).all()


def test_a_smooth_change_takes_even_steps():
    np.testing.assert_allclose(ml.changing(0.0, 0.6, 6, at=2, over=3), [0, 0, 0.2, 0.4, 0.6, 0.6])


def test_frozen_edges_keep_their_start():
    start, zeros = ml.draw_edges(np.full((5, 5, 1), 0.5), seed=0), np.zeros((5, 5, 1))
    assert all((start == A).all() for A in ml.ar1_network(zeros, zeros, 3, start=start))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ml.dot_product_tensor([[1, 1]], [np.eye(2)]), r"P\[0, 0, 0\] is 2"),
        (lambda: ml.ar1_network(np.full((2, 2), 0.6), np.full((2, 2), 0.6), 3), "at most 1"),
        (lambda: list(ml.ar1_network(np.zeros((2, 2)), np.zeros((2, 2)), 3)), "start"),
        (lambda: ml.draw_edges([[0, 1], [0, 0]]), "directed=True"),
        (lambda: list(ml.ar1_msbm([0, 1, 2], ml.planted(2, 0.1, 0.1), ml.planted(2, 0.1, 0.1), 2)), "K = 3"),
        (lambda: ml.group_labels([3, 0]), "sizes"),
        (lambda: ml.from_networkx(nx.path_graph(3), [0, 1]), "lacks 2"),
    ],
)
def test_impossible_models_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_graphs_survive_the_round_trip(kind):
    layers = [kind([("a", "b"), ("b", "c")]), kind([("d", "a")])]
    layers[0].add_node("alone")
    A, nodes = ml.from_networkx(layers)
    assert nodes == ["a", "b", "c", "alone", "d"]
    for before, after in zip(layers, ml.to_networkx(A, nodes), strict=True):
        assert type(after) is kind
        assert nx.utils.edges_equal(before.edges, after.edges)
