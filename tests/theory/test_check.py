import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import netsim
from netsim.agents.patches import mixing
from netsim.engine.schedule import play
from netsim.scenario.files import parse_change
from netsim.study.points import points
from netsim.theory.rules import Rules
from netsim.theory.stability import growth, loop_of, surely_stable
from netsim.ui.cli import app

SCENARIOS = Path(__file__).parents[2] / "scenarios"


def expanding(step_size=0.02, **keys):
    """Constraints whose 𝒫 has a spectral radius of 1.082, so that ATP(0) diverges for small steps."""
    constraints = [
        {"agents": [0, 1, 3], "coefficients": [3, 1, 1]},
        {"agents": [0, 2, 3], "coefficients": [3, 1, 2]},
        {"agents": [0, 1], "coefficients": [2, 1]},
    ]
    task, experiments = {"dimension": 1, "step_size": step_size}, [{"protocol": "atp"}, {"protocol": "mda"}]
    return netsim.Scenario(runs=50, task=task, constraint=constraints, experiment=experiments, **keys)


def dense(**changes):
    return netsim.load(SCENARIOS / "dense.toml", {"runs": 50, "experiment": [{"protocol": "atp"}]} | changes)


@pytest.mark.parametrize(
    ("scenario", "radius", "kind"),
    [
        (expanding(), 1.082 * 0.98, "in the mean,"),
        (dense(**{"link.delay": 2}), 1.081, "in the mean,"),
        (dense(**{"task.step_size": 0.6}), None, "in the mean square"),
    ],
)
def test_what_is_called_unstable_diverges_and_its_cure_works(scenario, radius, kind):
    found = netsim.check(scenario)["experiments"]["atp"]
    assert found["stable"] is False
    assert kind in found["reason"]
    assert found["mean_radius"] == pytest.approx(radius, abs=1e-3) if radius else found["mean_radius"] < 1
    assert netsim.run(scenario)["diverged_at"].sel(experiment="atp").notnull()
    cured = netsim.change(scenario, dict(map(parse_change, found["cure"])))
    assert all(own["stable"] for own in netsim.check(cured)["experiments"].values())
    result = netsim.run(cured)
    assert result["diverged_at"].isnull().all()
    assert (result["msd"].isel(time=-1) < 0.1).all()


@pytest.mark.parametrize("step_size", [0.02, 0.07, 0.08, 0.5, 0.7, 0.9, 1.3])
def test_the_mean_square_radius_is_that_of_the_kronecker_matrix(step_size):
    (point,) = points(expanding(step_size))
    loop = loop_of(Rules(point.protocols[0], play), point.timing)
    P, a = mixing(point.model, point.protocols[0].projection(False), np.zeros(4))[0].toarray(), 1 - step_size
    fourth = a**2 * np.eye(16) + 2 * step_size**2 * np.diag(np.eye(4).ravel())  # E[A ⊗ A], for scalar regressors
    radius = abs(np.linalg.eigvals(np.kron(P, P) @ fourth)).max()
    assert loop.square_radius == pytest.approx(radius, rel=1e-7)
    assert loop.stable == (radius < 1)


def test_directions_that_are_never_learnt_are_named_and_not_unstable():
    found = netsim.check(netsim.load(SCENARIOS / "disclosure.toml"))["experiments"]
    for name, drifts in ("open", False), ("private", True):
        assert found[name]["stable"] is True
        assert found[name]["mean_radius"] == 1
        assert found[name]["unlearnt"]["directions"] == (3 - 1) * (3 - 1)
        assert found[name]["unlearnt"]["drifts"] is drifts


def test_the_papers_step_size_bound_is_enough_but_not_needed():
    for step_size, holds in (0.09, False), (0.3, True):
        found = netsim.check(expanding(step_size))["experiments"]["atp"]
        assert found["stable"] is True
        assert {one["name"]: one["holds"] for one in found["assumptions"]}["step_sizes"] is holds


def test_where_theory_cannot_tell_stability_is_null_with_the_reason():
    scenario = netsim.change(expanding(), {"experiment": [{"privacy": 0.5, "noise": "adaptive"}]})
    found = netsim.check(scenario)["experiments"]["atp"]
    assert found["stable"] is None
    assert "it is not linear: adaptive.py, line" in found["reason"]


def test_under_random_timing_the_growth_decides_and_the_cure_works():
    scenario = expanding(6.0, clock={"kind": "poisson"}, link={"loss": 0.1}, duration=300)
    found = netsim.check(scenario)["experiments"]["mda"]
    assert found["stable"] is False
    assert found["growth"]["factor"] > 1
    assert "8 of 8 sampled schedules" in found["certainty"]
    assert netsim.run(scenario)["diverged_at"].notnull().any()
    cured = netsim.change(scenario, dict(map(parse_change, found["cure"])))
    assert all(own["stable"] for own in netsim.check(cured)["experiments"].values())
    assert netsim.run(cured)["diverged_at"].isnull().all()


def test_the_growth_of_a_round_that_repeats_is_its_mean_square_radius():
    (point,) = points(expanding())
    rules = Rules(point.protocols[0], play)
    assert growth(rules, point.timing).factor == pytest.approx(loop_of(rules, point.timing).square_radius, rel=1e-3)


@pytest.mark.parametrize(("step_size", "stable"), [(0.02, True), (0.45, None)])
def test_a_large_network_is_proved_stable_by_a_bound_or_left_open(step_size, stable):
    task = {"relation": "scaled", "dimension": 3, "step_size": step_size}
    large = netsim.Scenario(network={"generator": "cycle_graph", "arguments": {"n": 5000}}, task=task)
    found = netsim.check(large)["experiments"]["atp"]
    assert found["stable"] is stable
    assert ("bound" if stable else "limit") in found["reason"]
    assert found["memory"]["bytes_per_run"] > 8 * 15_000


def test_the_bound_never_calls_an_unstable_experiment_stable():
    for scenario in expanding(), dense(**{"link.delay": 2}), dense(**{"task.step_size": 0.6}):
        (point,) = points(scenario)
        assert not surely_stable(Rules(point.protocols[0], play), point.timing)


def test_check_refuses_what_run_would():
    with pytest.raises(netsim.InputError, match=r"eavesdropper\.eve\.links"):
        netsim.check(expanding(eavesdropper=[{"links": [[1, 2]]}]))


def test_the_command_prints_a_cure_or_only_json():
    arguments = ["check", str(SCENARIOS / "dense.toml"), "--set", "link.delay=1.5"]
    arguments += ["--set", 'experiment=[{name = "[b]x", protocol = "atp"}]']
    assert "[b]x: stable with --set clock.wait=1.5" in CliRunner().invoke(app, arguments).stdout
    report = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (report["network"]["links"], report["experiments"]["[b]x"]["stable"]) == (48, False)


def test_a_mask_that_agents_draw_themselves_is_no_disturbance():
    network = {"generator": "grid_2d_graph", "arguments": {"m": 2, "n": 2}}
    keys = {"network": network, "task": {"relation": "scaled"}, "link": {"delay": {"exponential": 0.5}}}
    experiments = [{"name": "open"}, {"name": "masked", "privacy": 0.6, "noise": "own_mask"}]
    found = netsim.check(netsim.Scenario(clock={"kind": "poisson"}, experiment=experiments, **keys))["experiments"]
    assert found["masked"]["stable"] is True
    assert found["masked"]["growth"]["factor"] == pytest.approx(found["open"]["growth"]["factor"], abs=2e-3)
