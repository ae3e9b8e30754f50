"""Noise that the mean does not see: homomorphic, pairwise, decaying and subspace."""

import networkx as nx
import numpy as np
import pytest
from spine import both_engines, finished, plan_of

import netsim

GRAPH = nx.cycle_graph(5)
A = np.eye(5) - nx.laplacian_matrix(GRAPH).toarray() / 3
RUNS = 20_000


def averaging(name, protocol="consensus", **keys):
    experiment = {"protocol": protocol, "obfuscation": name, "variance": 4.0}
    return netsim.Scenario(network=GRAPH, task={"kind": "average"}, experiment=[experiment], runs=RUNS, **keys)


@pytest.mark.parametrize(
    ("name", "protocol", "loss"),
    [
        ("pairwise", "consensus", 0),
        ("pairwise", "push_sum", 0.2),
        ("pairwise", "admm", 0.2),
        ("decaying", "consensus", 0),
        ("subspace", "admm", 0.2),
    ],
)
def test_the_mean_is_kept(name, protocol, loss):
    scenario = averaging(name, protocol, link={"loss": loss}, duration=600)
    assert plan_of(scenario).protocol.definition.obstacle == ""
    agents = finished(scenario).arrays.agents
    np.testing.assert_allclose(agents.w[:, 0], agents.truth[:, 0].mean(), atol=1e-10)
    compiled, simpy = both_engines(netsim.change(scenario, {"duration": 5}))
    np.testing.assert_allclose(compiled.arrays.agents.w[:, 0], simpy.arrays.agents.w[:, 0], atol=1e-12)


def noise_after(ticks, name, protocol="consensus"):
    """Return the covariance of what the mechanism has added to the states."""
    scenario = averaging(name, protocol, duration=ticks)
    noisy, clean = (
        finished(own, range(RUNS)).arrays.agents.w[:, :RUNS]
        for own in (scenario, netsim.change(scenario, {f"experiment.{protocol}.variance": 0.0}))
    )
    return np.cov(noisy - clean)


def close(measured, expected):
    np.testing.assert_allclose(measured, expected, atol=4 * expected.max() * (2 / RUNS) ** 0.5)


def test_pads_have_the_graphs_laplacian_for_their_covariance():
    close(noise_after(1, "pairwise"), 4 * A @ (3 * (np.eye(5) - A)) @ A)


def test_decaying_noise_follows_its_recursion():
    """After two ticks the noise is A(A − I)v(0) + φAv(1)."""
    first = A @ (A - np.eye(5))
    close(noise_after(2, "decaying"), 4 * (first @ first + 0.81 * A @ A))


def test_first_duals_are_independent():
    close(noise_after(1, "subspace", "admm"), 0.1**2 * 4 * 2 * np.eye(5))


def test_homomorphic_noise_leaves_the_mean_alone():
    """After one tick it has added (A − I)v."""
    noisy, clean = (
        finished(
            netsim.Scenario(
                network=GRAPH,
                task={"dimension": 1},
                duration=1,
                runs=RUNS,
                experiment=[own | {"protocol": "diffusion"}],
            ),
            range(RUNS),
        ).arrays.agents.w[:, :RUNS]
        for own in ({"privacy": 0.75, "noise": "homomorphic"}, {})
    )
    assert abs((noisy - clean).sum(axis=0)).max() < 1e-12
    close(np.cov(noisy - clean), 4 * (A - np.eye(5)) @ (A - np.eye(5)))


def test_noise_that_has_died_away_leaves_no_epsilon():
    experiment, insider = {"obfuscation": "decaying", "variance": 3.0}, {"agents": [1], "targets": [0]}
    keys = {"network": nx.petersen_graph(), "task": {"kind": "average"}, "duration": 200, "record_every": 100}
    result = netsim.predict(netsim.Scenario(experiment=[experiment], eavesdropper=[insider], **keys))
    assert result.left_epsilon.item() > 1000


@pytest.mark.parametrize("variance", [3.0, 1e4])
def test_the_exact_attack_keeps_its_limit_long_after_the_noise_has_died_away(variance):
    """Each message is a row over the values and the draws. A tap misses what is orthogonal to those that it hears."""
    graph, ticks = nx.petersen_graph(), 30
    W, units = (
        np.eye(10) - nx.laplacian_matrix(graph).toarray() / 4,
        np.eye(10 * (1 + ticks)).reshape(1 + ticks, 10, -1),
    )
    x, last, heard = units[0], 0, []
    for i in range(ticks):
        added = variance**0.5 * 0.6**i * units[1 + i]
        sent, last = x + added - last, added
        x = W @ sent
        heard += [sent[0], sent[1]]

    def left(columns):
        return 1 - (np.linalg.qr(np.array(heard)[:, columns].T)[0][0] ** 2).sum()

    experiment = {"obfuscation": "decaying", "variance": variance, "decay": 0.6}
    keys = {"network": graph, "task": {"kind": "average"}, "duration": 600, "record_every": 200}
    taps = [{"name": "one", "links": [[0, 1]], "targets": [0]}, {"name": "all", "links": "all", "targets": [0]}]
    result = netsim.predict(netsim.Scenario(experiment=[experiment], eavesdropper=taps, **keys)).squeeze()
    np.testing.assert_allclose(result.left.sel(eavesdropper="one"), left(slice(None)), rtol=1e-4)
    assert result.left.sel(eavesdropper="all").max() < 1e-7 and np.isinf(result.left_epsilon.sel(eavesdropper="all"))
    assert np.isfinite(result.privacy_left).all()


def test_epsilon_is_for_a_tap_that_has_all_other_values_whatever_its_targets():
    keys = {"duration": 3, "task": {"kind": "average", "prior_variance": 2.0}}
    one, every = (
        netsim.predict(
            netsim.change(averaging("decaying"), keys | {"eavesdropper": [{"links": [[0, 1]], "targets": targets}]})
        ).left_epsilon.sel(target="0")
        for targets in ([0], list(range(5)))
    )
    assert one.item() == pytest.approx(every.item())
