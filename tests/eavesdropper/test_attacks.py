"""Sampled attacks, and the verdicts that rest on them."""

import networkx as nx
import numpy as np
import pytest
from spine import REFERENCE

import netsim

MASK = {"name": "mask", "privacy": 0.6, "noise": "mask"}
LIMIT = {"name": "limit", "privacy": 0.6, "noise": "limit"}
ROUGH = {"clock.kind": "poisson", "link.delay": {"exponential": 0.5}, "link.loss": 0.1, "schedules": 64}


def dense(experiments, **changes):
    return netsim.load(REFERENCE / "dense.toml", {"experiment": experiments, "record_every": 100} | changes)


def verdicts(result, name):
    return {entry["against"]: entry["verdict"] for entry in netsim.summarise(result)["experiments"][name]["verdicts"]}


def test_the_attack_on_a_first_message_has_its_closed_form():
    """ψ = μu(uw + v), so Cov(w, ψ) = μ and Var(ψ′) = μ²(3 + σ²_v) + σ², with σ² = 1/(1 − ρ)."""
    keys = {"task": {"dimension": 1, "step_size": 0.9}, "experiment": [LIMIT], "network": nx.path_graph(2)}
    result = netsim.run(netsim.Scenario(runs=40_000, duration=1, attacks="linear", **keys)).isel(attack=[0, 1])
    exact = 1 - 0.81 / (0.81 * 3.1 + 2.5)
    assert (abs(result.privacy_left - exact) < 4 * result.privacy_left_se).all()
    assert result.privacy_left_se.max() < 0.01


@pytest.mark.parametrize("timing", [{}, ROUGH])
def test_the_mask_costs_no_accuracy_and_keeps_its_bounds(timing):
    eavesdroppers = [
        {"name": "all", "links": "all"},
        {"name": "insider", "agents": [4]},
        {"name": "coalition", "agents": [0, 9], "links": [[3, 4]]},
    ]
    result = netsim.run(dense([{"name": "open"}, MASK], runs=8000, duration=600, eavesdropper=eavesdroppers, **timing))
    open_, mask = (result.sel(experiment=name, time=600) for name in ("open", "mask"))
    assert abs(10 * np.log10(mask.msd / open_.msd)) < 0.1
    assert not (mask.left < 0.6 * mask.floor - 4 * mask.left_se).any()
    tap = mask.sel(eavesdropper="all")
    assert (tap.left < 0.6 + 4 * tap.left_se).all()
    assert open_.left.sel(eavesdropper="all").max() < 0.005
    exposed = {name for name in mask.eavesdropper.values if mask.left.sel(eavesdropper=name).min() < 0.3}
    assert {name for name, word in verdicts(result, "mask").items() if word != "safe"} == exposed
    assert exposed <= {"insider", "coalition"} and "broken" not in verdicts(result, "mask").values()


def test_limit_noise_is_always_broken_by_memory_and_the_mask_never():
    for seed in range(8):
        result = netsim.run(dense([LIMIT, MASK], runs=640, duration=300, seed=seed))
        assert verdicts(result, "limit") == {"one_message": "held", "with_memory": "broken", "all_links": "broken"}
        assert verdicts(result, "mask") == {"one_message": "safe", "with_memory": "safe", "all_links": "safe"}


def test_few_runs_give_a_coarser_attack_and_too_few_none():
    eavesdropper = [{"links": [[3, 4]], "targets": [3]}]
    result = netsim.run(dense([LIMIT], runs=100, eavesdropper=eavesdropper))
    assert 0.7 < (result.left / result.left_exact).squeeze()[-1] < 1.6
    assert "eve uses some of what it hears only in sums" in result.warnings and "try 240 runs" in result.warnings
    summary = netsim.summarise(netsim.run(dense([LIMIT], runs=30, eavesdropper=eavesdropper)))
    own = summary["experiments"]["limit"]
    assert own["privacy_left"]["with_memory"] is None and own["privacy_left"]["one_message"] > 0.4
    assert own["eavesdroppers"]["eve"]["3"]["left"] is None
    assert "eve is not measured, as the runs are too few for its features; try 72." in summary["warnings"]


def test_an_attacker_uses_the_noise_power_that_adaptive_messages_carry():
    result = netsim.run(dense([LIMIT | {"noise": "adaptive"}], runs=4000)).isel(experiment=0, time=-1)
    assert result.privacy_left.sel(attack="with_memory") < 0.15
    assert result.silent_share == pytest.approx(0.35, abs=0.05)


def test_a_tap_hears_lost_messages_but_an_insider_does_not():
    eavesdroppers = [
        {"name": "tap", "links": [[0, 1]], "targets": [1]},
        {"name": "insider", "agents": [0], "targets": [1]},
    ]
    result = netsim.run(dense([{}], runs=2000, eavesdropper=eavesdroppers, **{"link.loss": 1.0, "task.dimension": 1}))
    final = result.isel(experiment=0, time=-1, target=0)
    assert final.left[0] < 0.01
    assert abs(final.left[1] - final.floor[1]) < 0.05 and final.floor[1] > 0.5


def test_a_tap_hears_only_from_its_start_to_its_stop():
    eavesdropper = {"links": [[0, 1]], "targets": [1], "start": 150, "stop": 300}
    left = netsim.run(dense([LIMIT], runs=2000, eavesdropper=[eavesdropper])).left.squeeze()
    assert left.sel(time=100) == 1 and left.sel(time=300) < left.sel(time=200) < 0.5
    assert left.sel(time=500) == pytest.approx(left.sel(time=300).item())


def test_a_secret_is_any_matrix_of_the_task():
    secrets = {"sum": "sum", "same": [[1, 1, 1]], "double": [[2, 2, 2]]}
    eavesdroppers = [{"name": name, "links": [[0, 1]], "secret": secret} for name, secret in secrets.items()]
    final = netsim.run(dense([LIMIT], runs=1280, eavesdropper=eavesdroppers)).isel(experiment=0, time=-1)
    np.testing.assert_allclose(final.left, final.left[[0, 0, 0]])
    np.testing.assert_allclose(final.rms_error[2], 2 * final.rms_error[0])


def test_each_ranks_the_insiders():
    """Only agent 1 hears the two others, whose tasks are independent of each other."""
    constraint = [
        {"agents": [0, 1], "coefficients": [[[1]], [[-1, 0]]]},
        {"agents": [1, 2], "coefficients": [[[0, 1]], [[-1]]]},
    ]
    scenario = netsim.Scenario(runs=2000, duration=200, constraint=constraint, eavesdropper=[{"agents": "each"}])
    ranking = netsim.summarise(netsim.run(scenario))["experiments"]["atp"]["rankings"]["eve"]
    assert ranking[0]["insider"] == "1" and ranking[0]["learnt"] == pytest.approx(2, abs=0.02)


def test_an_agent_whose_task_is_fixed_adds_no_noise_and_has_no_secret():
    constraint = [{"agents": [0], "coefficients": [1], "offset": 2}, {"agents": [0, 1, 2], "coefficients": [1, 1, 1]}]
    result = netsim.run(netsim.Scenario(runs=600, duration=20, constraint=constraint, experiment=[LIMIT])).squeeze()
    assert result.agent_left.sel(agent="0").isnull().all() and result.privacy_left.isel(time=-1).notnull().all()


def test_the_worst_of_equal_agents_is_unbiased_and_its_standard_error_is_honest():
    changes = {"runs": 3000, "duration": 60, "task.dimension": 1, "task.step_size": 0.1}
    finals = [
        netsim.run(dense([MASK], seed=seed, **changes)).isel(experiment=0, attack=0, time=-1) for seed in range(60)
    ]
    z = np.array([(final.privacy_left - final.privacy_left_exact) / final.privacy_left_se for final in finals])
    assert abs(z.mean()) < 0.5 and 0.7 < z.std() < 1.2


@pytest.mark.parametrize(("agents", "warned"), [(100, False), (200, True)])
def test_targets_that_are_left_out_are_mentioned(agents, warned):
    scenario = netsim.Scenario(runs=1, network=nx.path_graph(agents), eavesdropper=[{"links": [[0, 1]]}])
    assert any("only the 128 nearest" in warning for warning in netsim.check(scenario)["warnings"]) == warned


def test_an_insider_with_many_links_is_measured_where_its_nearest_message_just_fits():
    keys = {"network": nx.grid_2d_graph(3, 3), "task": {"kind": "flow"}, "runs": 260, "duration": 300}
    masked = [{"privacy": 0.6, "noise": "mask"}]
    report = netsim.check(netsim.Scenario(**keys, experiment=masked, eavesdropper=[{"agents": "each"}]))
    assert not any("not measured" in warning for warning in report["warnings"])
