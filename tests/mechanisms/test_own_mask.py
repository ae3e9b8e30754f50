"""The mask with no dealer: it costs no accuracy, keeps its promise, and needs its pads."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from spine import both_engines, finished, plan_of, random_constraints

import netsim
from netsim.mechanisms import padded_sums
from netsim.mechanisms.covering import covering_variances
from netsim.model.prior import from_factor

MASKED = {"name": "masked", "privacy": 0.6, "noise": "own_mask"}
ROUGH = {"clock": {"kind": "poisson"}, "link": {"delay": {"exponential": 0.5}, "loss": 0.2}}
GRAPH = nx.lollipop_graph(3, 1)
SIZES = [2, 3, 2, 1]
LISTED = {"task": {"dimension": SIZES}, "constraint": random_constraints(np.random.default_rng(3), GRAPH, SIZES, True)}
TRIPLE = {
    "task": {"dimension": 1},
    "constraint": [{"agents": [0, 1, 2], "coefficients": [1.0, 2.0, -1.5], "offset": 1.0}],
}


@pytest.mark.parametrize(
    ("protocol", "keys"),
    [
        ("atp", LISTED | ROUGH),
        ("mda", {"task": {"relation": "scaled", "dimension": 1}} | ROUGH),
        ("admm", {"task": {"dimension": 1}} | ROUGH),
        ("atp", {"task": {"kind": "flow", "metered_links": "all"}}),
    ],
)
def test_the_estimates_end_where_those_without_a_mask_do(protocol, keys):
    plain, masked = (
        netsim.Scenario(network=GRAPH, duration=4000, experiment=[own | {"protocol": protocol}], **keys)
        for own in ({}, MASKED)
    )
    assert plan_of(masked).protocol.definition.obstacle == ""
    theirs, ours = (finished(scenario).arrays.agents for scenario in (plain, masked))
    assert abs(ours.w - theirs.w)[:, 0].max() > 0.1
    np.testing.assert_allclose(ours.estimates[:, 0], theirs.w[:, 0], atol=1e-10)  # so the pads cost few digits


def test_both_engines_agree():
    compiled, simpy = both_engines(netsim.Scenario(network=GRAPH, duration=10, experiment=[MASKED], **LISTED, **ROUGH))
    np.testing.assert_allclose(compiled.arrays.agents.w[:, 0], simpy.arrays.agents.w[:, 0], atol=1e-10)


def test_the_variances_cover_any_prior_with_nothing_to_spare():
    rng = np.random.default_rng(0)
    F = rng.normal(size=(12, 5)) * np.logspace(-3, 2, 12)[:, None]
    v = covering_variances(from_factor(np.zeros(12), sparse.csr_array(F), np.arange(12)))
    assert np.linalg.eigvalsh(F.T / v @ F)[-1] == pytest.approx(1, abs=1e-9)
    assert v.sum() < abs(F @ F.T).sum() < 12 * np.linalg.eigvalsh(F @ F.T)[-1]
    a = rng.normal(size=(600, 1))  # for rank one the least is known
    many = from_factor(
        np.zeros(1200), sparse.vstack([sparse.diags_array(a[:, 0]), 2 * sparse.eye_array(600)]), np.arange(1200)
    )
    total = abs(a[:, 0]) + 2
    np.testing.assert_allclose(covering_variances(many), np.append(abs(a[:, 0]) * total, 2 * total))


def tapped(**keys):
    eavesdroppers = [{"name": "tap", "links": "all"}, {"name": "inside", "links": "all", "agents": [2]}]
    keys = {
        "runs": 6000,
        "duration": 150,
        "record_every": 150,
        "attacks": "linear",
        "eavesdropper": eavesdroppers,
    } | keys
    return netsim.Scenario(experiment=[MASKED], **TRIPLE, **keys)


def test_runs_keep_the_promise_under_loss_and_delay():
    result = netsim.run(tapped(schedules=8, **ROUGH)).isel(experiment=0, time=-1).sel(target=["0", "1"])
    assert (abs(result.left - 0.6 * result.floor) < 3 * result.left_se).all() and result.left_se.max() < 0.03
    assert result.floor.sel(eavesdropper="inside").max() < 0.99


def test_a_neighbour_takes_its_own_mask_off():
    scenario = netsim.Scenario(network=GRAPH, task={"dimension": 1}, experiment=[MASKED], runs=200, attacks="linear")
    assert netsim.run(scenario).privacy_error.isel(time=-1) < 0.01


def test_without_the_pads_it_is_broken(monkeypatch):
    monkeypatch.setattr(padded_sums, "LEAK", np.inf)
    result = netsim.run(tapped(runs=2000))
    assert result.left.isel(time=-1).max() < 0.01
    assert {
        one["verdict"]
        for one in netsim.summarise(result)["experiments"]["masked"]["verdicts"]
        if one["against"] == "tap"
    } == {"broken"}


@pytest.mark.parametrize("seed", [3, 4])
def test_theory_gives_the_promise_exactly_and_the_accuracy_of_no_mask(seed):
    graph = nx.lollipop_graph(4, 2)
    constraints = random_constraints(np.random.default_rng(seed), graph, [2] * 6, True)
    eavesdroppers = [{"name": f"with {n}", "links": "all", "agents": [0, 4][:n]} for n in range(3)]
    keys = {"task": {"dimension": 2, "step_size": 0.1}, "duration": 150, "record_every": 150}
    experiments = [{"name": "open"}, MASKED]
    scenario = netsim.Scenario(
        network=graph, constraint=constraints, experiment=experiments, eavesdropper=eavesdroppers, **keys
    )
    result = netsim.predict(scenario).isel(time=-1)
    masked = result.sel(experiment="masked")
    # The data's noise hides a little more of y, and less with each tick.
    gaps = (masked.left - 0.6 * masked.floor).to_numpy()
    assert np.nanmin(gaps) >= 0 and np.nanmax(gaps) < 1e-3 and masked.floor.min() < 0.9
    assert masked.steady_state_msd == pytest.approx(result.steady_state_msd.sel(experiment="open").item(), rel=1e-4)


@pytest.mark.usefixtures("scratch")
def test_an_agent_that_would_mix_up_its_neighbours_masks_is_refused():
    @netsim.protocol("by_hand")
    class ByHand(netsim.Agent):
        def project(self, psi):
            return psi + (self.links.weights * (self.links.received - psi)).sum(axis=0)

    @netsim.protocol("pulling")
    class Pulling(netsim.Agent):
        def project(self, psi):
            return psi + self.pull(psi, self.links.received) if self.ticks % 3 == 2 else psi

    for noise in "own_mask", "homomorphic":
        plan_of(netsim.Scenario(network=GRAPH, experiment=[MASKED | {"protocol": "pulling", "noise": noise}]))
        with pytest.raises(netsim.InputError, match=rf'"{noise}" works only if ByHand calls self\.pull'):
            plan_of(netsim.Scenario(network=GRAPH, experiment=[MASKED | {"protocol": "by_hand", "noise": noise}]))
