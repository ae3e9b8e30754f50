"""The goal picks the best case, and the conclusion says why, against learning alone."""

import re

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.results.variables import VARIABLES, Variable
from netsim.study.folder import save

RING = {
    "runs": 800,
    "duration": 60,
    "network": {"generator": "cycle_graph", "arguments": {"n": 4}},
    "task": {"dimension": 1, "step_size": 0.15, "relation": "scaled"},
    "experiment": [
        {"name": "open"},
        {"name": "noise", "privacy": 0.6, "noise": "limit"},
        {"name": "mask", "privacy": 0.6, "noise": "mask"},
    ],
}
HALF = {"minimise": "msd", "at_least": {"privacy_left": 0.5}}


def run(**keys):
    return netsim.run(netsim.Scenario(**RING | keys))


@pytest.fixture(scope="module")
def result():
    return run()


def judged(result, **goal):
    """Return the best experiment and the conclusion, as if the scenario had had this goal."""
    summary = netsim.summarise(result.assign_attrs(goal=netsim.Scenario(goal=goal).goal.model_dump_json()))
    return summary["best"] and summary["best"]["experiment"], summary["conclusion"]


def test_without_a_goal_the_pick_keeps_its_promise_and_is_held_against_learning_alone(result):
    summary, final = netsim.summarise(result), result.isel(time=-1)
    gain = 10 * np.log10(float(final.msd_alone / final.msd.sel(experiment="mask")))
    assert summary["conclusion"].startswith("Pick “mask”") and "best" not in summary
    assert f"{gain:.1f} dB better than learning alone" in summary["conclusion"]
    assert "broken by “noise”" in summary["conclusion"]


def test_learning_alone_is_worked_out_beside_the_experiments_and_is_not_one_of_them(result):
    lone = run(experiment=[{"protocol": "nocoop"}])
    mu, final = 0.15, result.isel(time=-1)
    assert abs(final.msd_alone - mu * 0.1 / (2 - 3 * mu)) < 4 * final.msd_alone_se < final.msd_alone / 2  # LMS at rest
    assert list(result.experiment) == ["open", "noise", "mask"] and "msd_alone" not in lone
    assert netsim.summarise(result)["agent_steps"] == 3 * 800 * 4 * 60
    exact = netsim.predict(netsim.Scenario(**RING)).msd_alone
    np.testing.assert_allclose(exact, lone.msd_exact[0], rtol=1e-9)


@pytest.mark.parametrize(("task", "error"), [({}, 0.75), ({"values": [1, 2, 3, 6]}, 3.5)], ids=["drawn", "given"])
def test_for_an_average_alone_is_keeping_ones_own_value(task, error):
    found = run(task={"kind": "average"} | task, experiment=[{}], duration=5, runs=100)
    np.testing.assert_allclose(found.msd_alone, error)
    assert "better than learning alone" in netsim.summarise(found)["conclusion"]


def test_the_pick_comes_with_what_its_verdicts_assume(result):
    assumed = result.assign(assumes=("experiment", ["", "", "This assumes constant demands."]))
    assert "This assumes constant demands." in netsim.summarise(assumed)["conclusion"]


def test_what_is_worse_than_silence_is_not_recommended(result):
    worse = result.assign(msd_alone=result.msd_alone / 100, msd_alone_se=result.msd_alone_se / 100)
    for conclusion in netsim.summarise(worse)["conclusion"], judged(worse, **HALF)[1]:
        assert conclusion.startswith("Learn alone") and "worse than learning alone" in conclusion
    assert netsim.summarise(result.sel(experiment=["open", "noise"]))["conclusion"].startswith("No experiment keeps")


def test_the_goal_is_judged_by_the_strongest_attacker_and_says_what_ruled_out_the_others(result):
    assert result.privacy_left.sel(experiment="noise", attack="one_message")[-1] > 0.5
    best, conclusion = judged(result, **HALF)
    assert best == "mask"
    assert re.search(r"“noise” leaves only \S+ of a secret hidden from a wiretap on all links, under", conclusion)
    best, conclusion = judged(result, at_least={"privacy_left": 0.9})
    assert best is None and conclusion.startswith("No experiment meets the goal") and "learning alone" in conclusion


def test_an_eavesdropper_counts_among_the_attackers():
    best, conclusion = judged(run(eavesdropper=[{"name": "mole", "agents": [0]}], duration=20), **HALF)
    assert best is None and "mole (an insider" in conclusion


def test_a_share_does_not_meet_the_goal_where_it_misses_what_is_given_away(result):
    best, conclusion = judged(result.assign(exposes=("experiment", ["", "", "Some runs add no noise."])), **HALF)
    assert best is None and "“mask” is exposed, whatever share is left (Some runs add no noise)" in conclusion


def test_privacy_that_was_not_measured_meets_no_goal_unless_it_is_proven(result):
    blind = result.drop_vars("privacy_left_exact").copy(deep=True)
    blind["privacy_left"].loc[{"attack": ["with_memory", "all_links"]}] = np.nan
    best, conclusion = judged(blind, **HALF)
    assert best == "mask" and "“noise” was not measured against a wiretap on all links" in conclusion


@pytest.mark.parametrize(("cost", "tied"), [(1.1, True), (1.5, False)])
def test_any_figure_can_be_a_goal_and_near_equals_tie(result, monkeypatch, cost, tied):
    monkeypatch.setitem(VARIABLES, "heat", Variable("heat", "Heat", unit="J", better="lower"))
    more = result.assign(heat=("experiment", [cost, 3.0, 1.0]), heat_se=("experiment", [0.1] * 3))
    best, conclusion = judged(more, minimise="heat", at_most={"heat": 2.0})
    assert best == "mask" and ("Tied with it, within the standard errors: “open”" in conclusion) == tied
    assert "“noise” ends with its heat at 3 ±0.1 J, over the goal's 2 J" in conclusion
    assert judged(more, maximise="heat")[0] == "noise"


def test_a_figure_that_the_result_lacks_picks_nothing(result):
    best, conclusion = judged(result, minimise="test_error")
    assert best is None and conclusion.startswith("The goal cannot be judged")


def test_the_best_point_of_a_sweep_survives_saving(tmp_path):
    sweep = {"experiment.mask.privacy": [0.3, 0.7], "task.step_size": [0.02, 0.15, 9.0]}
    save(run(sweep=sweep, goal=HALF, runs=400, experiment=RING["experiment"][::2]), tmp_path)
    summary = netsim.summarise(netsim.load_result(tmp_path))
    assert summary["best"] == {"experiment": "mask", "set": {"experiment.mask.privacy": 0.7, "task.step_size": 0.15}}
    assert "“open” at step_size = 0.15 leaves" in summary["conclusion"]


def test_a_finished_study_is_resumed_with_another_goal(tmp_path):
    scenario = netsim.Scenario(**RING | {"runs": 40, "duration": 5})
    netsim.run(scenario, checkpoints=tmp_path)
    assert netsim.summarise(netsim.run(netsim.change(scenario, {"goal": HALF}), checkpoints=tmp_path))["best"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"goal": {"minimise": "mds"}}, "Did you mean msd"),
        ({"goal": {"minimize": "msd"}}, "Did you mean minimise"),
        ({"goal": {"minimise": "msd", "maximise": "privacy_left"}}, "keep one"),
        ({"goal": {"at_least": {"privacy_left": 50}}}, "write 0.5"),
        ({"goal": {"at_most": {"msd": -20}}}, "write 0.01"),
        ({"sweep": {"goal.at_most.msd": [1, 2]}}, "chooses among the points"),
    ],
)
def test_a_bad_goal_is_refused_with_a_cure(keys, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.check(netsim.Scenario(**RING | keys))


def test_swept_networks_go_by_name_and_graphs_of_one_size_differ():
    small = {"runs": 40, "duration": 5, "experiment": [{}], "goal": {}}
    graphs = run(sweep={"network": [nx.path_graph(4), nx.star_graph(3)]}, **small)
    tables = {"line": {"edges": [[0, 1], [1, 2], [2, 3]]}, "star": {"edges": [[0, 1], [0, 2], [0, 3]]}}
    named = run(sweep={"network": tables}, **small)
    assert list(graphs.network) == ["network 1", "network 2"] and list(named.network) == ["line", "star"]
    np.testing.assert_array_equal(graphs.msd, named.msd)
    assert graphs.msd[0, 0, -1] != graphs.msd[1, 0, -1]
    assert netsim.summarise(named)["best"]["set"] == {"network": named.msd[:, 0, -1].idxmin().item()}


def test_a_tap_that_hears_part_of_a_large_network_shows_no_more_than_was_promised():
    """Each agent's own mask is 200 times the shared task's variance times s, so only all 200 together leave 60%."""
    masked = [{"name": "mask", "privacy": 0.6, "noise": "own_mask"}]
    result = run(network=nx.cycle_graph(200), task={"dimension": 1}, experiment=masked, runs=200, duration=10)
    assert result.privacy_left.isel(time=-1).min() > 0.8
    assert judged(result, at_least={"privacy_left": 0.7})[0] is None
    assert "It leaves 60% of a secret hidden" in judged(result, **HALF)[1] + netsim.summarise(result)["conclusion"]


def test_a_share_always_comes_with_what_it_assumes():
    average = {"kind": "average", "values": [0, 1, 1, 0]}
    result = run(task=average, experiment=[{"obfuscation": "perturbing", "variance": 50.0}], duration=5, runs=100)
    conclusion = netsim.summarise(result)["conclusion"]
    assert conclusion.startswith("Learn alone") and "The shares are for Gaussian values" in conclusion
