"""Theory of agents for which no formula was written, under any timing."""

import networkx as nx
import numpy as np
import pytest
from linear_cases import Tracking, distances, random_case
from scipy import stats

import netsim

pytestmark = pytest.mark.usefixtures("scratch")


def ring(experiment, **keys):
    keys = {"network": nx.cycle_graph(4), "task": {"dimension": 2, "step_size": 0.05}, "duration": 30} | keys
    return netsim.Scenario(record_every=keys["duration"] / 3, experiment=[experiment], **keys)


@pytest.mark.parametrize("seed", range(3))
def test_predict_is_within_four_standard_errors_and_its_attack_is_never_the_weaker(seed):
    assert max(distances(random_case(seed))) < 4


def test_gradient_tracking_gets_curves_a_steady_state_an_attack_and_a_verdict():
    netsim.protocol("tracking")(Tracking)
    scenario = ring({"protocol": "tracking"}, runs=2000, eavesdropper=[{"links": [[0, 1]]}], attacks="linear")
    assert max(distances(scenario)) < 4
    short, long = (netsim.predict(ring({"protocol": "tracking"}, duration=end)) for end in (3, 450))
    assert short["steady_state_msd"].item() == pytest.approx(long["msd"][0, -1].item(), rel=1e-6)
    found = netsim.check(scenario)["experiments"]["tracking"]
    assert (found["stable"], found["unlearnt"]["directions"]) == (True, 0)
    found = netsim.check(netsim.change(scenario, {"task.step_size": 1.3}))["experiments"]["tracking"]
    assert found["stable"] is False
    assert found["cure"][0].startswith("task.step_size")


def test_lms_that_is_written_out_settles_where_the_textbook_says():
    @netsim.protocol("mine")
    class Mine(netsim.Agent):
        def adapt(self):
            u, d = self.measure()
            return self.w + self.step_size * u * (d - (u * self.w).sum(axis=0))

    mu, v = 0.1, 0.2
    result = netsim.predict(ring({"protocol": "mine"}, task={"dimension": 2, "step_size": mu, "noise_variance": v}))
    assert result["steady_state_msd"].item() == pytest.approx(mu * v * 2 / (2 - mu * 4), rel=1e-8)


def test_a_lone_agent_lags_behind_a_drifting_task_as_the_closed_form_says():
    mu, v, q = 0.1, 0.2, 0.01
    task = {"dimension": 1, "step_size": mu, "noise_variance": v, "prior_variance": 1.0, "drift": q}
    a, contraction = (1 - q) ** 0.5, 1 - 2 * mu + 3 * mu**2
    cross = (1 - mu) * (1 - a) / (1 - a * (1 - mu))  # E[w° e] after a step
    expected = (contraction * (2 * (1 - a) - 2 * (1 - a) * cross) + mu**2 * v) / (1 - contraction)
    assert netsim.predict(ring({"protocol": "nocoop"}, task=task))["steady_state_msd"].item() == pytest.approx(expected)


def test_a_mask_with_no_dealer_leaves_exactly_its_share_of_every_floor():
    constraints = [
        {"agents": [0, 1, 2], "coefficients": [1.0, -2.0, 1.5]},
        {"agents": [2, 3, 4], "coefficients": [1, 1, 2]},
    ]
    spies = [{"name": "tap", "links": "all"}, {"name": "insider", "agents": [0], "links": "all"}]
    keys = {"task": {"dimension": 1, "step_size": 0.2, "noise_variance": 1e-6}, "duration": 150, "record_every": 150}
    experiment = {"privacy": 0.6, "noise": "own_mask"}
    result = netsim.predict(
        netsim.Scenario(constraint=constraints, eavesdropper=spies, experiment=[experiment], **keys)
    )
    share = (result["left"].isel(time=-1) / result["floor"]).to_numpy()
    np.testing.assert_allclose(share[np.isfinite(share)], 0.6, rtol=1e-3)


def test_epsilon_against_a_tap_on_an_average_is_that_of_the_gaussian_mechanism():
    experiments = [
        {"name": name, "protocol": "consensus", "obfuscation": name, "variance": 4.0}
        for name in ("perturbing", "preserving")
    ]
    keys = {
        "task": {"kind": "average"},
        "network": nx.cycle_graph(5),
        "duration": 10,
        "eavesdropper": [{"links": "all"}],
    }
    found = netsim.predict(netsim.Scenario(experiment=experiments, **keys))["left_epsilon"]
    epsilon, mu = found.sel(experiment="perturbing").to_numpy(), 0.5
    delta = stats.norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * stats.norm.cdf(-mu / 2 - epsilon / mu)
    np.testing.assert_allclose(delta, 1e-5, rtol=1e-6)
    assert np.isinf(found.sel(experiment="preserving")).all()


def test_a_protocols_own_formula_is_predicted_at_the_end_and_not_before():
    @netsim.protocol("idle")
    class Idle(netsim.Agent):
        def adapt(self):
            return np.abs(self.w)

        @classmethod
        def final_errors(cls, protocol, timing):
            return protocol.model.prior.traces

    scenario = ring({"protocol": "idle"}, runs=4000)
    predicted, sampled = (way(scenario).isel(experiment=0) for way in (netsim.predict, netsim.run))
    assert predicted.msd[:-1].isnull().all()
    assert abs(predicted.msd[-1] - sampled.msd[-1]) < 4 * sampled.msd_se[-1]
