"""Each reported ε against a test on what the agents really send, and with the noise halved on purpose."""

import networkx as nx
import numpy as np
import pytest
from scipy import stats
from spine import finished, plan_of

import netsim
from netsim.mechanisms import clipped, masking
from netsim.mechanisms.audit import gaussian_test
from netsim.mechanisms.gaussian import mu_of
from netsim.model.base import build_model
from netsim.ui.examples import bundled

ROWS = "id,x,y\n" + "".join(f"{k},{x},{y}\n" for k in "ab" for x, y in [(0, 1), (1, 3), (2, 4), (3, 8), (4, 9)])


def excess(figures):
    """By how many standard errors a test beats the bound."""
    return float(
        (figures["tap_power"] - figures["tap_bound"]) / np.hypot(figures["tap_power_se"], figures["tap_bound_se"])
    )


def regression(experiment, **keys):
    return netsim.Scenario(network=nx.path_graph(3), task={"dimension": 1}, experiment=[experiment], **keys)


@pytest.fixture
def records(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS, encoding="utf-8")
    task = {
        "kind": "data",
        "files": [str(tmp_path / "rows.csv")],
        "agent_column": "id",
        "target": "y",
        "features": ["x"],
    }
    return lambda experiment, **keys: netsim.Scenario(task=task | {"shuffle": False}, experiment=[experiment], **keys)


@pytest.mark.parametrize("noise", ["mask", "own_mask"])
def test_epsilon_and_privacy_are_two_names_for_one_mask(noise):
    first = netsim.run(regression({"noise": noise, "epsilon": 2.0}, delta=1e-3, runs=16, duration=2)).isel(experiment=0)
    mu = (1 / first.promised.item() - 1) ** 0.5
    assert stats.norm.cdf(mu / 2 - 2 / mu) - np.e**2 * stats.norm.cdf(-mu / 2 - 2 / mu) == pytest.approx(1e-3)
    again = plan_of(regression({"noise": noise, "privacy": first.promised.item()}, delta=1e-3)).protocol.mechanism
    assert again.epsilon == pytest.approx(2) == first.epsilon.item() and excess(first) < 0


@pytest.mark.parametrize("noise", ["mask", "own_mask"])
def test_the_audit_catches_a_mask_of_half_the_size(noise, monkeypatch):
    monkeypatch.setattr(masking, "mu_of", lambda *given: 2 * mu_of(*given))
    result = netsim.run(regression({"noise": noise, "epsilon": 2.0}, runs=16, duration=2))
    assert excess(result.isel(experiment=0)) > 3
    assert [
        one["verdict"]
        for one in netsim.summarise(result)["experiments"]["atp"]["verdicts"]
        if one["against"] == "best_test"
    ] == ["broken"]


@pytest.mark.parametrize("factor", [1, 2])
def test_the_agents_own_states_pass_the_audit_unless_the_mask_is_halved(factor, monkeypatch):
    """Without noise in the data, the states come to y itself. The tasks are those of the prior, 0 or 1 here."""
    monkeypatch.setattr(masking, "mu_of", lambda *given: factor * mu_of(*given))
    scenario = regression({"noise": "own_mask", "epsilon": 2.0}, runs=80_000, duration=60, record_every=60)
    scenario = netsim.change(scenario, {"task.noise_variance": 0.0, "task.step_size": 0.3})
    agents = finished(scenario, range(80_000)).arrays.agents
    zero, one = np.split((agents.w - agents.truth)[:, :80_000].mean(axis=0), 2)
    assert (excess(gaussian_test(zero, one + 1, 2.0, 1e-5)) > 3) == (factor == 2)


@pytest.mark.parametrize("factor", [1, 2])
def test_a_row_is_hidden_in_all_its_uses_unless_the_noise_is_halved(factor, records, monkeypatch):
    """Agent a's first row has a huge residual of either sign. Its state is the sum of the noisy gradients so far."""
    monkeypatch.setattr(clipped, "mu_of", lambda *given: factor * mu_of(*given))
    monkeypatch.setattr(clipped, "BATCHES", 3)
    monkeypatch.setattr(clipped, "WANDER", 1e-3)  # so that the other rows' gradients stay as they are
    scenario = records({"protocol": "nocoop", "epsilon": 2.0}, runs=80_000, duration=12, record_every=12)
    plan, ends = plan_of(scenario), []
    monkeypatch.setattr("spine.plan_of", lambda scenario: plan)
    row = plan.model.data.rows(0, 2)[0]
    for sign, runs in (-1, range(40_000)), (1, range(40_000, 80_000)):
        row[2] = sign * 1e6
        plan.protocol.__dict__.pop("definition")
        ends.append(row[:2] @ finished(scenario, runs).arrays.agents.w[:2, :40_000])
    low, high = (own.mean() for own in ends)
    assert (high - low) / ends[0].std() == pytest.approx(factor * mu_of(2.0, 1e-5), abs=0.025)
    assert (excess(gaussian_test(*((own - low) / (high - low) for own in ends), 2.0, 1e-5)) > 3) == (factor == 2)
    assert (excess(plan.protocol.mechanism.inner.figures()) > 3) == (factor == 2)


def many_rows(tmp_path, slope=1.0, first=None, **keys):
    """Two agents' rows, where b's slope and the very first x are as given, with an experiment that claims an ε."""
    x, noise = np.random.default_rng(0).normal(size=(2, 2, 500))
    y, x[0, 0] = x * [[1], [slope]] + noise, first or x[0, 0]
    lines = [f"{name},{a},{b}\n" for name, *own in zip("ab", x, y, strict=True) for a, b in zip(*own, strict=True)]
    (tmp_path / "many.csv").write_text("id,x,y\n" + "".join(lines), encoding="utf-8")
    task = {"kind": "data", "files": str(tmp_path / "many.csv"), "agent_column": "id", "target": "y", "features": "x"}
    return netsim.Scenario(task=task | keys, experiment=[{"name": "open"}, {"epsilon": 1.0}])


@pytest.mark.parametrize(
    ("keys", "step", "bend"), [({}, 0.002, 1), ({"model": "logistic", "threshold": 0}, 0.02, 0.25)]
)
def test_the_rows_choose_no_setting(tmp_path, keys, step, bend):
    for slope in 1.0, -3.0:
        model = build_model(many_rows(tmp_path, slope, **keys))
        assert (model.pooling, model.coupling, *model.data.sources["step"]) == (0.5, step * bend, step, step)


def test_a_row_that_would_choose_a_setting_stops_the_run(tmp_path):
    with pytest.raises(netsim.InputError, match=r'line 2 .* task.outliers = "keep"'):
        build_model(many_rows(tmp_path, first=1e4))
    with pytest.raises(netsim.InputError, match=r"set task\.step_size"):
        build_model(many_rows(tmp_path, first=1e4, outliers="keep"))
    model = build_model(many_rows(tmp_path, first=1e4, outliers="keep", step_size=2e-4))
    assert model.data.sources["rows"].tolist() == [400, 400]


def test_a_quick_clock_does_not_overspend(records):
    """The budget is 4 ticks. A Poisson clock often has more, and those change nothing."""
    lone, overspent = {"protocol": "nocoop", "epsilon": 1.0}, 0
    for run in range(6):
        even, quick = (
            finished(records(lone, duration=4, clock={"kind": kind}), [run]) for kind in ("periodic", "poisson")
        )
        if quick.arrays.agents.members["steps"][0] > 4:
            np.testing.assert_array_equal(quick.arrays.agents.w[:2], even.arrays.agents.w[:2])
            overspent += 1
    assert overspent


def test_no_epsilon_where_the_tasks_move():
    scenario = regression({"noise": "own_mask", "epsilon": 2.0}, runs=16, duration=2)
    assert "epsilon" not in netsim.run(netsim.change(scenario, {"task.drift": 0.01}))


@pytest.mark.parametrize(
    ("experiment", "words"),
    [
        ({"epsilon": 1.0}, 'with noise = "mask" or "own_mask"'),
        ({"epsilon": 1.0, "noise": "limit"}, "in place of privacy"),
        ({"epsilon": 1.0, "noise": "mask", "privacy": 0.5}, "in place of privacy"),
        ({"epsilon": 1.0, "noise": "mask", "clip": 2.0}, "has clip"),
    ],
)
def test_an_epsilon_that_nothing_keeps_is_refused(experiment, words):
    with pytest.raises(netsim.InputError, match=words):
        plan_of(regression(experiment))


def test_with_an_epsilon_of_one_the_rows_are_not_recovered():
    changes = {
        "runs": 8,
        "duration": 600,
        "attacks": "linear",
        "eavesdropper": [{"links": "all", "secret": "records"}],
    }
    changes["experiment"] = [{"name": "open"}, {"name": "private", "epsilon": 1.0}]
    result = netsim.run(netsim.load(bundled()["data"], changes))
    assert result.recovered.sel(experiment="open").min() > 0.9 and result.recovered.sel(experiment="private").max() == 0


@pytest.mark.parametrize("obfuscation", ["perturbing", "pairwise", "decaying"])
def test_a_tap_on_an_average_passes_the_audit_unless_the_noise_is_halved(obfuscation):
    """The tap knows all other values. Its statistic is the best linear one, fitted on runs of its own."""
    experiment = {"obfuscation": obfuscation, "variance": 6.0}
    keys = {"network": nx.cycle_graph(6), "task": {"kind": "average"}, "duration": 2, "runs": 60_000}
    scenario = netsim.Scenario(experiment=[experiment], eavesdropper=[{"links": [[0, 1]], "targets": [0]}], **keys)
    epsilon = netsim.predict(scenario).left_epsilon.item()
    for variance in 6.0, 1.5:
        heard = netsim.trace(netsim.change(scenario, {"experiment.consensus.variance": variance}))
        value, *others = heard.task.to_numpy()[..., 0].T
        known = np.column_stack([heard.value.to_numpy()[..., 0], *others])
        guess = known @ np.linalg.lstsq(known[:10_000], value[:10_000])[0]
        zero, one = np.split((guess / (guess @ value / (value @ value)) - value)[10_000:], 2)
        assert zero.std() == pytest.approx((variance / 6) ** 0.5 / mu_of(epsilon, 1e-5), rel=0.04)
        assert (excess(gaussian_test(zero, one + 1, epsilon, 1e-5)) > 3) == (variance < 6)
