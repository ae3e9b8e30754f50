"""Consensus, gossip and push-sum with obfuscation, against Braca et al. and against dense matrices."""

import json
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy import linalg

import netsim
from netsim.agents.noise import MECHANISMS
from netsim.mechanisms.obfuscation import Perturbing
from netsim.theory import obfuscation
from netsim.ui.figures.catalogue import charts

RING, KITE = nx.cycle_graph(10), nx.krackhardt_kite_graph()
PROTOCOLS = ["consensus", "gossip", "push_sum"]
STRATEGIES = {
    "eq8": {"obfuscation": "perturbing", "variance": 2.0, "prior": True},
    "eq11": {"obfuscation": "perturbing", "variance": 2.0},
    "eq14": {"obfuscation": "preserving", "variance": 2.0},
}
VALUES = [3.0, 1.0, 4.0, 1.0, 5.0, 9.0, 2.0, 6.0, 5.0, 3.0]
CONSENSUS = Path(__file__).parents[2] / "scenarios" / "consensus.toml"
ROUGH = {"loss": 0.3, "delay": {"exponential": 1.5}}


def scenario(protocol, network=RING, strategies=None, task=None, **keys):
    experiments = [{"name": name, "protocol": protocol} | own for name, own in (strategies or {"plain": {}}).items()]
    task = {"kind": "average"} | (task or {})
    return netsim.Scenario(**{"runs": 8, "duration": 12} | keys, network=network, task=task, experiment=experiments)


def warnings(result):
    return " ".join(json.loads(result.attrs["warnings"]))


def assert_agree(result, exact, name):
    found, error = result[name].dropna("time"), result[f"{name}_se"].dropna("time")
    assert found.size
    # The errors of attacks come from eight groups, and are themselves noisy.
    assert (abs(found - exact[name]) < 4.5 * np.maximum(error, error.mean()) + 1e-12).all()


def metropolis(graph):
    W = np.zeros((len(graph),) * 2)
    for a, b in graph.edges:
        W[a, b] = W[b, a] = 1 / (1 + max(graph.degree[a], graph.degree[b]))
    return W + np.diag(1 - W.sum(axis=1))


def gossip_map(graph, rates, alpha=0.5):
    """E[W ⊗ W] of one exchange."""
    eye = np.eye(len(graph))
    pairs = [(a, eye - alpha * np.outer(eye[a] - eye[b], eye[a] - eye[b])) for a in graph for b in graph[a]]
    return sum(rates[a] / sum(rates) / graph.degree[a] * np.kron(W, W) for a, W in pairs)


def test_gossip_on_the_ring_of_ten_gives_the_known_figures():
    ring = scenario("gossip", strategies=STRATEGIES, runs=4000, duration=60, record_every=20)
    exact, result = netsim.predict(ring), netsim.run(ring)
    np.testing.assert_allclose(exact.learning_error.sel(time=60), [0.766, 2.897, 0.897], atol=5e-4)
    np.testing.assert_allclose(exact.privacy_index.sel(time=60), [0.667, 0.667, 0.593], atol=5e-4)
    assert_agree(result, exact, "learning_error")
    assert_agree(result, exact, "privacy_index")
    np.testing.assert_allclose(result.learning_error_exact, exact.learning_error)
    np.testing.assert_allclose(exact.steady_state_learning_error, [2 / 3, 2, 0])
    assert (result.messages.sel(fate="sent") == 2 * 60 * 4000).all()


@pytest.mark.parametrize(
    ("protocol", "keys"),
    [
        ("consensus", {}),
        ("consensus", {"clock": {"wait": 1.0}, "link": {"delay": 1.0}}),
        ("consensus", {"task": {"prior_mean": 20.0, "prior_variance": 4.0}}),
        ("push_sum", {}),
        ("gossip", {"clock": {"kind": "poisson", "period": [1.0, 3.0] * 5}}),
    ],
)
def test_runs_agree_with_theory(protocol, keys):
    kite = scenario(protocol, KITE, STRATEGIES, runs=2000, record_every=3, **keys)
    exact, result = netsim.predict(kite), netsim.run(kite)
    assert_agree(result, exact, "learning_error")
    assert_agree(result, exact, "privacy_index")
    assert "drifted" not in warnings(result)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_theory_follows_the_users_own_values(protocol):
    strategies = {name: STRATEGIES[name] for name in ("eq11", "eq14")}
    kite = scenario(protocol, KITE, strategies, {"values": VALUES}, runs=2000, record_every=4)
    exact, result = netsim.predict(kite), netsim.run(kite)
    assert_agree(result, exact, "msd")
    assert_agree(result, exact, "privacy_index")


@pytest.mark.parametrize("own", [False, True])
def test_consensus_multiplies_the_values_by_its_matrix(own):
    W = 0.7 * np.eye(10) + 0.3 * np.roll(np.eye(10), 1, axis=1) if own else metropolis(KITE)
    given = scenario("consensus", RING if own else KITE, {"w": {"matrix": W} if own else {}}, {"values": VALUES})
    A, exact = np.linalg.matrix_power(W, 12), netsim.predict(given).squeeze("experiment")
    for result in netsim.run(given).squeeze("experiment"), exact:
        np.testing.assert_allclose(result.agent_msd, (A @ VALUES - np.mean(VALUES)) ** 2, rtol=1e-8)
    np.testing.assert_allclose(exact.phi[-1], (np.trace(A @ A.T) - 1) / 10)
    np.testing.assert_allclose(exact.second_eigenvalue, np.linalg.eigvalsh(W @ W.T)[-2])


@pytest.mark.parametrize("poisson", [False, True])
def test_phi_of_gossip_is_that_of_the_kronecker_map(poisson):
    periods = np.arange(1.0, 11) if poisson else np.ones(10)
    clock = {"kind": "poisson" if poisson else "periodic", "period": periods}
    exact = netsim.predict(scenario("gossip", KITE, {"slow": {"relaxation": 0.6}}, clock=clock))
    T = gossip_map(KITE, 1 / periods, alpha=0.3)
    power = linalg.expm(12 * (1 / periods).sum() * (T - np.eye(100))) if poisson else np.linalg.matrix_power(T, 12)
    S = (power @ np.eye(10).ravel()).reshape(10, 10)
    np.testing.assert_allclose(exact.agent_msd[0], S.diagonal() - 0.1, rtol=1e-9)
    np.testing.assert_allclose(
        exact.second_eigenvalue, np.linalg.eigvalsh((T @ np.eye(10).ravel()).reshape(10, 10))[-2]
    )


@pytest.mark.parametrize("keys", [{"link": ROUGH}, {"clock": {"kind": "poisson"}}, {"link": ROUGH | {"burst": 10.0}}])
def test_push_sum_reaches_the_average_under_loss_and_delay(keys):
    given = scenario("push_sum", KITE, task={"values": VALUES}, duration=2500, runs=40, **{"link": ROUGH} | keys)
    result = netsim.run(given)
    assert np.sqrt(40 * result.agent_msd.max()) < 1e-9  # so it holds for every agent in every run
    assert abs(result.messages.sel(fate="lost") / result.messages.sel(fate="sent") - 0.3) < 0.01


def test_push_sum_outlasts_a_crash_and_a_cut():
    events = [
        {"at": 3, "crash": 4},
        {"at": 5, "cut": [0, 1]},
        {"at": 200, "recover": 4},
        {"at": 250, "restore": [0, 1]},
    ]
    result = netsim.run(scenario("push_sum", duration=700, event=events))
    assert np.sqrt(result.msd[0, -1]) < 1e-9


@pytest.mark.parametrize(("protocol", "link"), list(product(PROTOCOLS[:2], [{"loss": 0.3}, {"delay": 4.5}])))
def test_a_drift_is_measured_and_named(protocol, link):
    result = netsim.run(scenario(protocol, KITE, duration=3000, link=link, runs=16)).squeeze("experiment")
    # All agree in the end, so the drift is the whole error.
    np.testing.assert_allclose(result.drift[-1] ** 2, result.msd[-1], rtol=1e-4)
    assert f"drifted by {float(result.drift[-1]):.3g}" in warnings(result)


def test_real_taps_leave_more_than_the_index_and_coalitions_less():
    eavesdroppers = [
        {"name": "far", "links": [[5, 6]], "targets": [0], "memory": False},
        {"name": "near", "links": [[0, 1]], "targets": [0]},
        {"name": "all", "agents": [1, 2], "links": "all", "targets": [0]},
        {"name": "ring", "agents": [1, 2, 3], "targets": [0]},
    ]
    given = scenario(
        "consensus", nx.cycle_graph(7), {"p": STRATEGIES["eq14"]}, eavesdropper=eavesdroppers, runs=40_000, duration=1
    )
    result = netsim.run(given).isel(experiment=0, time=-1)
    left = dict(zip(result.eavesdropper.values, result.left.sel(target="0").values, strict=True))
    # Each insider takes one agent out of eq. 14.
    assert left["near"] > result.privacy_index > left["all"]
    assert left["far"] == pytest.approx(1, abs=0.02)
    assert left["all"] == pytest.approx(2 / 3 * (1 - 1 / 5), abs=0.02)
    C = 3 * np.eye(2) - 2 / 4  # of the two masked values that the three hear, given their own masks
    assert left["ring"] == pytest.approx(1 - np.linalg.inv(C)[0, 0], abs=0.02)


def test_without_obfuscation_a_tap_with_memory_learns_the_value():
    left = netsim.run(scenario("consensus", runs=400)).privacy_left.isel(experiment=0, time=-1)
    assert left.sel(attack="one_message") > 0.7
    assert left.sel(attack="with_memory") < 1e-6


@pytest.mark.parametrize("strategy", obfuscation.STRATEGIES)
def test_a_curve_joins_the_error_to_the_privacy(strategy):
    for noise in 0.1, 0.5:
        error = obfuscation.learning_error(strategy, noise, 0.2)
        assert obfuscation.trade_off(strategy, error, 0.2, 10) == pytest.approx(
            obfuscation.privacy_index(strategy, noise, 10)
        )
    assert np.isnan(obfuscation.trade_off(strategy, np.array([0.1, 1.1]), 0.2, 10)).all()


def test_the_curves_cross_where_the_paper_says():
    threshold = 98 / 197  # (N − 2)/(2N − 3)
    assert np.isnan(obfuscation.crossing(threshold + 1e-9, 100))
    assert {obfuscation.winner(error, threshold + 1e-9, 100) for error in (0.5, 0.7, 1)} == {"perturbing_with_prior"}
    for lag in threshold - 1e-3, 0.3, 0.01:
        error = obfuscation.crossing(lag, 100)
        assert obfuscation.winner(error - 1e-6, lag, 100) == "preserving"
        assert obfuscation.winner(error + 1e-6, lag, 100) == "perturbing_with_prior"
    assert obfuscation.winner(0.2, 0.3, 100) == "none"


def test_predict_names_the_winner_for_a_time_and_an_error():
    file = CONSENSUS
    early, late = (netsim.summarise(netsim.predict(netsim.load(file, {"duration": t}))) for t in (51, 66))
    figures = late["experiments"]["preserving"]
    assert figures["second_eigenvalue"] == pytest.approx(0.9)
    assert figures["least_steps"] == pytest.approx(43.7087, abs=1e-4)
    assert figures["phi"] == pytest.approx(0.99 * 0.9**66)
    assert figures["best_strategy"] == "preserving"
    assert figures["curve_preserving"][0.5] > figures["curve_perturbing_with_prior"][0.5]
    assert early["experiments"]["preserving"]["crossing_error"] == pytest.approx((1 - 99 * 0.9**51) * 98 / 99)
    strict = netsim.predict(netsim.load(file, {"duration": 48, "task.target_error": 0.8}))
    assert (strict.best_strategy == "perturbing_with_prior").all()


def test_the_four_panels_of_the_figure_mark_the_crossing():
    result = netsim.run(netsim.load(CONSENSUS, {"runs": 80, "duration": 70}))
    (chart,) = charts(result, y="strategies")
    panels = [{line.get_label(): line.get_xydata() for line in ax.lines} for ax in chart.figure().axes]
    assert ["crossing" in panel for panel in panels] == [False, True, True, True]
    assert (panels[0]["perturbing_with_prior"][:, 1] >= panels[0]["preserving"][:, 1]).all()
    for panel, lag in zip(panels[1:], (100**-0.25, 100**-0.5, 0), strict=True):
        ((error, privacy),) = panel["crossing"]
        assert error == pytest.approx((1 - lag) * 98 / 99)
        for name in "perturbing_with_prior", "preserving":
            assert np.interp(error, *panel[name].T) == pytest.approx(privacy, abs=1e-4)
        assert (panel["perturbing"][:, 1] <= panel["preserving"][:, 1]).all()


@pytest.mark.parametrize("task", [{}, {"values": np.sin(np.arange(100)).tolist()}])
def test_rounds_too_many_to_follow_beside_a_run_still_get_their_exact_errors(task):
    network = {"generator": "complete_graph", "arguments": {"n": 100}}
    strategies = {
        name: {"obfuscation": name, "variance": 0.3, "relaxation": 0.05} for name in ("perturbing", "preserving")
    }
    given = scenario("consensus", network, strategies, task, duration=200, record_every=7, attacks="none")
    result = netsim.run(given)
    # Each round leaves 0.95 of every distance from the mean. Noise that does not sum to zero also moves the mean.
    spread = (np.var(task["values"]) if task else 0.99) + 0.3 * 0.99
    apart = spread * 0.95 ** (2 * result.time.values)
    np.testing.assert_allclose(result.msd_exact, [apart + 0.3 / 100, apart], rtol=1e-7)
    np.testing.assert_allclose(result.second_eigenvalue_exact, 0.95**2)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_check_calls_averaging_stable(protocol):
    assert netsim.check(scenario(protocol, link=ROUGH))["experiments"]["plain"]["stable"] is True


@pytest.mark.parametrize("keys", [{"link": {"delay": 1.0}}, {"link": {"loss": 0.1}, "clock": {"jitter": 0.1}}])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_theory_goes_on_where_the_closed_forms_end(protocol, keys):
    given = scenario(protocol, runs=1000, record_every=4, **keys)
    exact, result = netsim.predict(given), netsim.run(given)
    assert "phi" not in exact
    assert (abs(exact.msd - result.msd) < 4 * np.hypot(exact.msd_se, result.msd_se)).all()


@pytest.mark.parametrize(
    ("experiment", "task", "message"),
    [
        ({"matrix": np.full((10, 10), 0.1)}, {}, "on links"),
        ({"matrix": np.eye(10) / 2}, {}, "not doubly stochastic"),
        ({"matrix": np.eye(3)}, {}, "expected 10 × 10"),
        ({}, {"values": 0.1}, "all the same"),
        ({}, {"values": [1.0, 2.0]}, "2 values for 10 agents"),
        (STRATEGIES["eq8"], {"values": VALUES}, "give task.prior_mean"),
        ({"privacy": 0.5, "noise": "mask"}, {}, "cannot use"),
    ],
)
def test_bad_input_is_named(experiment, task, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.run(scenario("consensus", strategies={"bad": experiment}, task=task))


def test_a_subclass_of_a_strategy_does_not_inherit_its_closed_forms(monkeypatch):
    class Doubled(Perturbing):
        def masks(self, runs):
            return 2 * super().masks(runs)

        def mask_root(self, root):
            return 2 * super().mask_root(root)

    monkeypatch.setitem(MECHANISMS.classes, "doubled", Doubled)
    experiments = [
        {"name": "doubled", "obfuscation": "doubled", "variance": 1.0},
        {"name": "plain", "obfuscation": "perturbing", "variance": 4.0},
    ]
    keys = {"task": {"kind": "average"}, "network": nx.cycle_graph(5), "duration": 10}
    doubled, plain = netsim.predict(netsim.Scenario(experiment=experiments, **keys)).msd
    np.testing.assert_allclose(doubled, plain, rtol=1e-9)
