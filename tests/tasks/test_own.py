from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from spine import both_engines, plan_of

import netsim
from netsim.study.provenance import differences, provenance
from netsim.ui.plugins import load_plugin

pytestmark = pytest.mark.usefixtures("scratch")
DIFFUSION = {"protocol": "diffusion"}


class Plain(netsim.Task):
    """The built-in regression, written out."""

    noise: float = 0.1

    def measure(self, truth, chance):
        z = chance.normal(1 + len(truth))
        return z[1:], (z[1:] * truth).sum(axis=0) + self.noise**0.5 * z[0]


def scenario_of(kind, task=None, **keys):
    netsim.task("mine")(kind)
    keys = {
        "network": nx.cycle_graph(4),
        "experiment": [DIFFUSION],
        "duration": 30,
        "runs": 16,
        "attacks": "linear",
    } | keys
    return netsim.Scenario(task={"kind": "mine"} | (task or {}), **keys)


def with_methods(**methods):
    return type("Mine", (Plain,), methods | {"__module__": __name__})


def test_the_regression_written_out_gives_the_built_in_runs_and_attacks_but_no_proof():
    mask = {"privacy": 0.5, "noise": "mask"}
    own = scenario_of(Plain, {"drift": 0.01, "dimension": 1}, experiment=[mask], runs=300)
    mine, theirs = netsim.run(own), netsim.run(netsim.change(own, {"task.kind": "regression"}))
    assert mine.attrs["engine"] == "compiled"
    for name in "msd", "privacy_left":
        np.testing.assert_allclose(mine[name], theirs[name], rtol=1e-7)
    assert (mine["proven"].item(), theirs["proven"].item()) == ("", "everything")
    with pytest.raises(netsim.InputError, match="nothing can be predicted"):
        netsim.predict(own)


def test_own_keys_are_checked_swept_and_stepped():
    result = netsim.run(scenario_of(Plain, sweep={"task.noise": [0.0, 100.0]}, duration=200))
    quiet, loud = result["msd"].isel(time=-1).squeeze().to_numpy()
    assert loud > 50 * quiet
    with pytest.raises(netsim.InputError, match=r"task.nois is not a key.*noise"):
        scenario_of(Plain, {"nois": 1})
    simulation = netsim.Simulation(netsim.Scenario(network=nx.path_graph(2), task=Plain(noise=0.0), duration=400))
    simulation.run(300)
    assert simulation.msd < 1e-3


def test_own_gradient_and_score_are_used_alike_on_both_engines():
    kind = with_methods(
        measure=lambda self, truth, chance: truth + (1 + chance.agent) * chance.laplace(len(truth)),
        gradient=lambda self, at, seen: np.sign(at - seen),
        score=lambda self, estimate, truth: {"squares": ((estimate - truth) ** 2).sum(axis=0)},
    )
    scenario = scenario_of(kind, duration=20, record_every=20)
    compiled, simpy = (state.arrays.agents.w for state in both_engines(scenario, range(8)))
    assert np.allclose(compiled, simpy) and 0.2 < abs(compiled).max() <= 20 * 0.02 + 1e-12
    result = netsim.run(scenario)
    assert result["squares"].item() == pytest.approx(result["msd"].item()) and result["squares_se"].item() > 0


def test_what_cannot_be_traced_runs_on_simpy_and_the_line_is_named():
    def measure(self, truth, chance):
        return np.ones_like(truth), truth.sum(axis=0) + np.random.default_rng(0).normal(size=truth.shape[1])

    result = netsim.run(scenario_of(with_methods(measure=measure), duration=3))
    assert result.attrs["engine"] == "simpy" and "test_own.py, line" in result.attrs["warnings"]


@pytest.mark.parametrize(
    ("prior", "mean", "covariance", "constraints"),
    [
        (lambda self, chance, agents: 1e6 + chance.laplace(1), 1e6, 2 * np.ones((4, 4)), 4),
        (lambda self, chance, agents: chance.uniform(agents)[:, None], 0.5, np.eye(4) / 12, 0),
        (lambda self, chance, agents: np.array([chance.normal(1)] * agents), 0, np.ones((4, 4)), 4),
    ],
)
def test_an_own_prior_gives_the_tasks_and_the_moments_by_which_attacks_are_scored(prior, mean, covariance, constraints):
    model = plan_of(scenario_of(with_methods(prior=prior))).model
    assert model.prior.mean == pytest.approx(mean, abs=0.02)
    assert model.prior.covariance(np.arange(4)) == pytest.approx(covariance, abs=0.02 * covariance.max())
    assert np.cov(model.tasks(np.arange(20_000))) == pytest.approx(covariance, abs=0.07 * covariance.max())
    assert len(model.constraints.numbers) == constraints
    assert np.array_equal(model.tasks(np.array([7])), model.tasks(np.arange(9))[:, 7:8])


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {"prior": lambda self, chance, agents: np.random.default_rng().random((2, len(chance.runs)))},
            "chance` alone",
        ),
        ({"prior": lambda self, chance, agents: chance.normal(1)[0]}, "prior has the shape"),
        ({"prior": lambda self, chance, agents: 0 * chance.normal(1)}, "no secret"),
        ({"measure": netsim.Task.measure}, "has no data"),
        ({"measure": lambda self, truth, chance: truth}, "must return u and d"),
        ({"gradient": lambda self, at, u, d: d}, r"gradient must return an array of shape \(3, runs\)"),
        ({"score": lambda self, estimate, truth: {"msd": truth[0]}}, 'scores "msd", which the results have'),
        ({"score": lambda self, estimate, truth: {"mine": truth}}, r"expected \(runs,\)"),
    ],
)
def test_mistakes_are_named(methods, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.run(scenario_of(with_methods(**methods), duration=2))


def test_names_are_guarded():
    with pytest.raises(netsim.InputError, match="built in"):
        netsim.task("flow")(Plain)
    with pytest.raises(netsim.InputError, match=r"subclass of netsim\.Task"):
        netsim.task("mine")(object)
    with pytest.raises(netsim.InputError, match="--plugin"):
        netsim.Scenario(task={"kind": "mine"})


def test_an_edit_to_a_tasks_file_shows_in_the_provenance():
    records = []
    for factor in 1, 20:
        Path("mine.py").write_text(
            "import netsim\n@netsim.task('mine')\nclass Mine(netsim.Task):\n"
            f"    def measure(self, truth, chance): return {factor} * truth, truth[0]\n"
        )
        load_plugin(Path("mine.py"))
        records.append(provenance(netsim.Scenario(task={"kind": "mine"})))
    assert differences(*records) == "the plugin mine.py has changed"
