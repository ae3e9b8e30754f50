import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from spine import both_engines, finished, plan_of

import netsim
from netsim.agents.agent import PROTOCOLS
from netsim.model import logistic
from netsim.results.variables import accuracy

DIFFUSION = {"protocol": "diffusion"}
MASK = {"name": "masked", "protocol": "diffusion", "privacy": 0.6, "noise": "mask"}


def drawn(**keys):
    task = {"model": "logistic"} | keys.pop("task", {})
    return netsim.Scenario(**{"network": nx.cycle_graph(6), "task": task, "experiment": [DIFFUSION]} | keys)


def sites(folder, labels=("no", "yes"), rows=300, offset=0.0, **task):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(4 * rows, 2))
    hits = rng.random(len(x)) < expit(x @ [2.0, -1.0] + 0.5)
    x[:rows, 0] += offset
    table = pd.DataFrame({"site": np.repeat(list("abcd"), rows), "x": 10 * x[:, 0] + 50, "z": x[:, 1]})
    table.assign(y=np.array(labels)[1 * hits]).to_csv(folder / "sites.csv", index=False)
    keys = {"files": str(folder / "sites.csv"), "agent_column": "site", "target": "y", "features": ["x", "z"]}
    task = {"kind": "data", "model": "logistic"} | keys | task
    return netsim.Scenario(task=task, experiment=[DIFFUSION], runs=8, duration=2000, attacks="none")


def test_expected_accuracy_is_the_share_of_fresh_labels_that_are_predicted():
    rng = np.random.default_rng(0)
    u, truth = rng.normal(size=(400_000, 2)), np.array([[1, 0.5], [30, 4], [1, 1], [2, 1], [1, 2]]).T
    guesses = np.array([[2, -1], [30, 5], [2, 2], [0, 0], [-1, -3]]).T
    counted = ((u @ guesses > 0) == (rng.random((len(u), 1)) < expit(u @ truth))).mean(axis=0)
    moments = ((a * b).sum(axis=0) for a, b in ((truth, truth), (truth, guesses), (guesses, guesses)))
    assert logistic.expected_accuracy(*moments) == pytest.approx(counted, abs=0.003)


def test_the_fit_is_scikit_learns_and_stays_finite_on_separable_rows():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(200, 3))
    for labels in 1.0 * (rng.random(200) < expit(u[:, 0])), 1.0 * (u[:, 0] > 0):
        theirs = LogisticRegression(fit_intercept=False, tol=1e-10).fit(u, labels).coef_[0]
        assert logistic.fit(u, labels) == pytest.approx(theirs, abs=1e-5)


def test_the_default_step_follows_the_model_and_learns_within_the_default_duration():
    scenario = drawn(runs=64, attacks="none")
    assert netsim.run(scenario).msd[0, -1] < 0.1  # of a prior variance of 3; the linear model's step leaves 0.5
    assert netsim.change(scenario, {"task.model": "linear"}).task.step_size == 0.02
    assert netsim.change(scenario, {"task.step_size": 0.02}).task.step_size == 0.02


def test_diffusion_comes_within_a_point_of_the_pooled_fit_on_drawn_data():
    covariance = np.array([[4, 1, 0], [1, 1, 0], [0, 0, 0.5]])
    scenario = drawn(task={"regressor_covariance": covariance}, runs=16, attacks="none")
    rng, pooled = np.random.default_rng(0), []
    for truth in plan_of(scenario).model.tasks(np.arange(16))[:3].T:
        u = rng.multivariate_normal(np.zeros(3), covariance, 3000 + 20_000)  # as many as all agents see, and a test
        labels = rng.random(len(u)) < expit(u @ truth)
        pooled.append(LogisticRegression().fit(u[:3000], labels[:3000]).score(u[3000:], labels[3000:]))
    result = netsim.run(scenario)
    assert result["accuracy"].item() == pytest.approx(np.mean(pooled), abs=0.01)
    assert result["accuracy"].item() > result["accuracy_alone"].item() and accuracy(result).name == "msd"


def test_both_engines_classify_alike_under_drift_and_a_mask():
    scenario = drawn(task={"drift": 0.01}, experiment=[MASK], duration=20, clock={"kind": "poisson"})
    compiled, simpy = (state.arrays.agents.estimates for state in both_engines(scenario))
    assert np.allclose(compiled, simpy, rtol=1e-9, atol=1e-12)


def test_every_protocol_that_takes_gradients_learns_the_task():
    built_in = {name: agent for name, agent in PROTOCOLS.classes.items() if agent.__module__.startswith("netsim.")}
    names = [name for name, agent in built_in.items() if agent.needs in ("gradient", "data")]
    assert {"atp", "gradient_tracking"} <= set(names)
    for name in names:
        agents = finished(drawn(experiment=[{"protocol": name}], task={"step_size": 0.05}), range(8)).arrays.agents
        assert ((agents.estimates - agents.truth) ** 2).mean() < 0.2 * (agents.truth**2).mean(), name


def test_attacks_read_the_task_and_no_mask_is_called_safe():
    result = netsim.run(drawn(experiment=[DIFFUSION, MASK], runs=600, duration=300, attacks="linear"))
    bare, masked = result["privacy_left"].isel(time=-1).sel(attack="with_memory").to_numpy()
    assert bare < 0.1 < 0.3 < masked
    assert not any(result["proven"].to_numpy()) and "epsilon" not in result
    with pytest.raises(netsim.InputError, match="nothing can be predicted"):
        netsim.predict(drawn())


def test_an_agent_that_measures_for_itself_keeps_the_logistic_loss(scratch):
    @netsim.protocol("same")
    class Same(netsim.DiffusionAgent):
        def measure(self):
            return super().measure()

    own, plain = (drawn(experiment=[MASK | {"protocol": name}], duration=20) for name in ("same", "diffusion"))
    assert np.allclose(finished(own).arrays.agents.w, finished(plain).arrays.agents.w)


@pytest.mark.parametrize(("labels", "sign"), [(("no", "yes"), 1), (("well", "ill"), -1), ((2, 10), 1), ((-1, 1), 1)])
def test_records_may_have_any_two_labels(tmp_path, labels, sign):
    model = plan_of(sites(tmp_path, labels)).model
    slopes = model.coefficients(model.truth[:, None])[:, 1:, 0].mean(axis=0)
    assert slopes == pytest.approx(sign * np.array([0.2, -1.0]), rel=0.2)
    assert model.details(model.truth)["predicts"] == f"y is {labels[sign > 0]}"


def test_a_site_with_an_offset_feature_classifies_as_well_as_without(tmp_path):
    plain, offset = (netsim.run(sites(tmp_path, offset=offset)) for offset in (0, 300))
    assert plain["accuracy"].item() > 0.75 and accuracy(plain).name == "accuracy"
    assert offset["accuracy_by_agent"].to_numpy() == pytest.approx(plain["accuracy_by_agent"].to_numpy(), abs=0.04)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"target": "z", "features": "x"}, "line 4, column z: .* is a third label.*task.threshold"),
        ({"target": "z", "features": "x", "threshold": 99}, "z is at most 99 in every training row"),
        ({"missing": "yes"}, "y is no in every training row"),
        ({"model": "linear", "threshold": 1}, 'need task.model = "logistic"'),
    ],
)
def test_targets_that_are_not_two_labels_are_refused(tmp_path, task, message):
    with pytest.raises(netsim.InputError, match=message):
        plan_of(sites(tmp_path, **task))


def test_diffusion_comes_within_a_point_of_the_pooled_fit_on_the_beijing_records(shared):
    folder, features = shared / "data" / "measurements" / "beijing", ["PM10", "NO2", "CO", "TEMP", "PRES"]
    task = {"kind": "data", "model": "logistic", "files": str(folder / "*.csv"), "features": features}
    task |= {"target": "PM2.5", "threshold": 75}
    scenario = netsim.Scenario(task=task, experiment=[DIFFUSION], runs=32, attacks="none")
    tables = [pd.read_csv(file)[[*features, "PM2.5"]].dropna() for file in folder.glob("*.csv")]
    training = pd.concat(own[: -round(0.2 * len(own))] for own in tables)
    held = pd.concat(own[-round(0.2 * len(own)) :] for own in tables)
    pooled = make_pipeline(StandardScaler(), LogisticRegression()).fit(training[features], training["PM2.5"] > 75)
    found = netsim.run(scenario)["accuracy"].item()
    assert found == pytest.approx(pooled.score(held[features], held["PM2.5"] > 75), abs=0.01)
