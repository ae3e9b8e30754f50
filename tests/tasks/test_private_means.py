"""Private means over the bus, against the table of rates and against the bound on a tap's test."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import netsim
from netsim.attacks import best_test
from netsim.core import draws
from netsim.core.pinning import pin
from netsim.engine.batch import Batch, run_batch
from netsim.engine.plan import build_plan
from netsim.mechanisms.reports import laplace_sum
from netsim.study.points import points

RATES = Path(__file__).parents[2] / "scenarios" / "rates.toml"
LOCAL = {"protocol": "local", "epsilon": 4.0, "estimator": "simple"}
VOTE = LOCAL | {"estimator": "two_stage"}


def scenario(experiment, task=None, **keys):
    task = {"kind": "private_mean"} | (task or {"users": 60, "records": 100, "probability": 0.3})
    return netsim.Scenario(**{"runs": 1000} | keys, task=task, experiment=[experiment])


def final(given):
    return netsim.run(given).isel(time=-1).squeeze("experiment")


def formulas(S, n, eps):
    v, h = 0.33 * 0.67 / (S * n), 1 / np.ceil(n**0.5 / 2)
    noises = [0, 2 / (S * n) ** 2, 2 / (S * n**2), 2 / (S * n), 2 / S**2, 72 * h**2 / S**2, 2 / S, 36 * h**2 / S]
    return v * np.array([1] * 7 + [2]) + np.array(noises) / eps**2


@pytest.fixture(scope="module")
def table():
    """The bundled table with a tenth of its users, and an ε that keeps the vote sure."""
    changes = {"task.users": 200, "experiment.*.epsilon": 2.0, "runs": 3000}
    return netsim.run(netsim.load(RATES, changes)).isel(time=-1)


def test_predict_gives_the_formulas_of_the_table():
    ratios = netsim.predict(netsim.load(RATES)).msd.values[:, -1] / formulas(2000, 400, 1)
    np.testing.assert_allclose(np.delete(ratios, [5, 7]), 1, rtol=1e-9)
    np.testing.assert_allclose(ratios[[5, 7]], 1, rtol=1e-3)  # the table leaves out clipping and wrong bins


def test_every_row_is_near_its_formula(table):
    np.testing.assert_allclose(table.msd, formulas(200, 400, 2), rtol=0.15)
    assert (abs(table.msd - table.msd_exact) < 4 * table.msd_se).all()


def test_a_taps_best_test_keeps_to_the_bound_and_attains_it(table):
    tested = table.dropna("experiment", subset=["tap_power"])
    slack = (tested.tap_bound - tested.tap_power) / np.hypot(tested.tap_bound_se, tested.tap_power_se)
    assert len(slack) == 7
    assert (slack > -3).all()
    # The other two show less than ε allows: a mean of noisy records, and a release that has half of ε.
    assert (slack.drop_sel(experiment=["local item", "central two-stage"]) < 3).all()
    assert float(tested.tap_level.sel(experiment="central two-stage")) == pytest.approx(np.exp(-1) / 2, abs=0.01)


def test_too_little_noise_is_called_broken(monkeypatch):
    honest = best_test._Trials.laplace
    monkeypatch.setattr(best_test._Trials, "laplace", lambda *arguments: 0.8 * honest(*arguments))
    summary = netsim.summarise(netsim.run(scenario(LOCAL | {"epsilon": 1.0}, runs=8)))
    assert [verdict["verdict"] for verdict in summary["experiments"]["local"]["verdicts"]] == ["broken"]


def test_taps_hear_the_reports(table):
    left = table.privacy_left.sel(attack="one_message")
    assert left.sel(experiment="central user") < 1e-6
    assert left.sel(experiment="local user") > 0.95
    # Lost reports are heard too. Var(m_s) = p(1 − p)/n, and the noise has the variance 2/(nε)².
    eve = {"links": [[3, "server"]], "targets": [3, 4]}
    heard = final(
        scenario({"protocol": "federated", "epsilon": 0.3}, eavesdropper=[eve], link={"loss": 0.5}, schedules=8)
    )
    noise = 2 / 30**2
    np.testing.assert_allclose(heard.left.squeeze(), [noise / (noise + 0.21 / 100), 1], atol=0.08)


def test_a_tap_hears_every_bit_of_a_vote():
    # The bins meet at 0.4, so that a clean vote tells the sign of m_s − p, which leaves 1 − 2/π.
    task, eve = {"users": 4, "records": 100, "probability": 0.395}, {"links": [[0, "server"]], "targets": [0]}
    heard = final(scenario(VOTE | {"epsilon": 40.0}, task, eavesdropper=[eve], runs=4000))
    assert float(heard.left.squeeze()) == pytest.approx(1 - 2 / np.pi, abs=0.04)


@pytest.mark.parametrize("experiment", [LOCAL, VOTE, {"protocol": "central", "epsilon": 1.0}])
def test_loss_and_delay_cost_what_the_formula_says(experiment):
    link = {"loss": 0.3, "delay": {"uniform": [0.0, 5.0]}}
    result = final(scenario(experiment, link=link, runs=2000, schedules=24))
    assert abs(result.msd - result.msd_exact) < 4 * result.msd_se
    assert result.msd_exact > 1.3 * netsim.predict(scenario(experiment)).msd[0, -1]


def test_late_reports_miss_the_release():
    late = scenario(LOCAL, link={"delay": 50.0}, runs=8)
    result = final(late)
    assert float(result.msd) == pytest.approx(0.2**2)
    assert result.messages.sel(fate="in_flight") == 60 * 8
    assert "raise duration" in result.attrs["warnings"]
    with pytest.raises(netsim.InputError, match="deadline"):
        netsim.predict(late)


@pytest.mark.parametrize("experiment", [VOTE, VOTE | {"protocol": "central"}, {"epsilon": 1.0, "level": "item"}])
def test_a_run_does_not_depend_on_its_batch(experiment):
    (point,) = points(scenario(experiment, {"users": 6, "records": 5 if "level" in experiment else 100}))
    plan = build_plan(point.protocols[0], point.timing, attacks=False)
    alone, together = (
        run_batch(plan, Batch("simpy", runs, np.array([0, len(runs)]))).groups[3]["msd"]
        for runs in (np.array([3]), np.arange(8))
    )
    np.testing.assert_allclose(alone, together, rtol=1e-9)


@pytest.mark.parametrize("n", [1, 2, 30])
def test_sums_of_laplace_noise_have_the_right_law(n):
    rng = np.random.default_rng(n)
    direct = rng.laplace(size=(n, 40_000)).sum(axis=0)
    runs = pin(draws.Runs(draws.root(n), 40_000, np.arange(40_000)))
    own = draws.drawn(runs, draws.LAPLACE, draws.AGENT, np.zeros(1), n, 0)[0].sum(axis=0)
    for sums in laplace_sum(best_test._Trials(rng), n), own:
        assert stats.ks_2samp(sums, direct).pvalue > 1e-3


@pytest.mark.parametrize(
    ("protocol", "users", "records", "loss", "estimator"),
    [
        ("local", 500, 40_000, 0.0, "two_stage"),
        ("local", 500, 40_000, 0.3, "simple"),
        ("local", 2000, 400, 0.0, "two_stage"),
        ("local", 2000, 400, 0.9, "simple"),
        ("local", 2000, 64, 0.0, "simple"),
        ("central", 2000, 400, 0.0, "two_stage"),
        ("central", 2000, 400, 0.99, "simple"),
        ("central", 2000, 100, 0.0, "simple"),
    ],
)
def test_the_default_is_the_better_estimator(protocol, users, records, loss, estimator):
    task, given = {"users": users, "records": records, "probability": 0.33}, {"protocol": protocol, "epsilon": 1.0}
    default, *both = (
        netsim.predict(scenario(given | named, task, link={"loss": loss}))
        for named in ({}, {"estimator": "simple"}, {"estimator": "two_stage"})
    )
    assert default.mechanism.item() == f"user level, {estimator}"
    assert default.msd[0, -1] == min(exact.msd[0, -1] for exact in both)


def two_stages_by_hand(rng, means, bins, epsilon, loss, central):
    """Return the releases for users' means of shape (trials, users)."""
    heard = rng.random(means.shape) >= loss
    hot = np.minimum((means * bins).astype(int), bins - 1)[..., None] == np.arange(bins)
    if central:
        totals = (hot & heard[..., None]).sum(axis=1) + rng.laplace(0, 4 / epsilon, (len(means), bins))
    else:
        votes = hot[:, ::2] ^ (rng.random(hot[:, ::2].shape) < 1 / (1 + np.exp(epsilon / 2)))
        totals = (votes & heard[:, ::2, None]).sum(axis=1) + rng.random((len(means), bins))
        means, heard = means[:, 1::2], heard[:, 1::2] & heard[:, ::2].any(axis=1, keepdims=True)
        heard &= rng.random(means.shape) >= loss
    winner, count = totals.argmax(axis=1)[:, None], heard.sum(axis=1, keepdims=True).clip(1)
    low, high = np.maximum(winner - 1, 0) / bins, np.minimum(winner + 2, bins) / bins
    noise = 2 * rng.laplace(size=count.shape) / count if central else rng.laplace(size=means.shape)
    reports = means.clip(low, high) + (high - low) / epsilon * noise
    return np.where(heard.any(axis=1), (reports * heard).sum(axis=1) / count[:, 0], 0.5)


@pytest.mark.parametrize("loss", [0.0, 0.6])
@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(("protocol", "epsilon"), [("local", 2.0), ("local", 6.0), ("central", 1.0)])
def test_the_exact_error_allows_for_wrong_bins(tmp_path, protocol, epsilon, own, loss):
    rng, trials = np.random.default_rng(0), 20_000
    task, mean = {"users": 24, "records": 200, "probability": 0.24}, 0.24
    means = rng.binomial(200, mean, (trials, 24)) / 200
    if own:
        means = np.tile(rng.beta(2, 6, 24), (trials, 1))
        (tmp_path / "x.csv").write_text("user,x\n" + "".join(f"{s},{x}\n" * 200 for s, x in enumerate(means[0])))
        task = {"files": str(tmp_path / "x.csv"), "agent_column": "user", "column": "x", "bounds": [0.0, 1.0]}
        mean = means[0].mean()
    errors = (two_stages_by_hand(rng, means, 8, epsilon, loss, protocol == "central") - mean) ** 2
    exact = netsim.predict(scenario(VOTE | {"protocol": protocol, "epsilon": epsilon}, task, link={"loss": loss}))
    # About five nearly clean votes from unlike users are far from independent totals, as the manual says.
    rough = 0.15 if own and loss and epsilon == 6 else 0
    assert exact.msd[0, -1].item() == pytest.approx(errors.mean(), rough, abs=4 * errors.std() / trials**0.5)


def test_a_vote_among_too_few_users_goes_wrong_and_says_so():
    task = {"users": 100, "records": 40_000, "probability": 0.33}
    result = final(scenario(VOTE | {"epsilon": 1.0}, task, runs=900, record_every=40))
    assert float(result.msd) == pytest.approx(0.06, rel=0.15)  # three times that of the simple form
    assert abs(result.msd - result.msd_exact) < 4 * result.msd_se
    assert "wrong bin" in result.attrs["warnings"]


@pytest.fixture
def steps(tmp_path):
    rng = np.random.default_rng(0)
    records = {f"u{s}": rng.normal(4000 + 300 * s, 2000, 100 + s).round() for s in range(40)}
    rows = [f"{user},{value:.0f}" for user, values in records.items() for value in values]
    (tmp_path / "steps.csv").write_text("\n".join(["person,steps", *rows, "u1,NA"]))
    task = {"files": str(tmp_path / "steps.csv"), "agent_column": "person", "column": "steps"}
    return task | {"bounds": [1000.0, 30_000.0]}


@pytest.mark.parametrize(
    "experiment", [LOCAL, VOTE | {"epsilon": 12.0}, {"protocol": "federated", "epsilon": 1.0}, {"protocol": "central"}]
)
def test_the_users_own_records(steps, experiment):
    result = final(scenario(experiment, steps))
    assert abs(result.msd - result.msd_exact) <= 4 * result.msd_se + 1e-12
    assert (result.msd > 1) == ("epsilon" in experiment)
    notes = " ".join(json.loads(result.attrs["warnings"]))
    assert all(words in notes for words in ("Clipped", "Skipped 1 rows", "mean of their means"))


@pytest.mark.parametrize(
    ("experiment", "task", "keys", "message"),
    [
        ({"level": "item"}, None, {}, "no epsilon"),
        ({"protocol": "federated", "epsilon": 1.0, "level": "user"}, None, {}, "single records"),
        (VOTE | {"level": "item"}, None, {}, 'for the level "user"'),
        ({"protocol": "gossip"}, None, {}, "does not suit"),
        ({"privacy": 0.5, "noise": "mask"}, None, {}, "cannot use"),
        (LOCAL, {"bounds": [1.0, 1.0]}, {}, "smaller number first"),
        (LOCAL, {"files": "a.csv", "column": "x"}, {}, "bounds"),
        (LOCAL, {"column": "x"}, {}, "only with files"),
        (LOCAL, {"users": 10**7}, {}, "users"),
        (LOCAL, None, {"network": {"edges": [[0, 1]]}}, "remove .network."),
    ],
)
def test_bad_input_is_named(experiment, task, keys, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.run(scenario(experiment, task, **keys))


def test_the_exact_steady_error_is_the_servers_alone():
    exact = netsim.predict(scenario(LOCAL, duration=40, steady_from=40))
    assert exact.steady_msd.item() == pytest.approx(exact.msd[0, -1].item())


def test_drawn_records_have_no_prior_to_scale():
    with pytest.raises(netsim.InputError, match=r"event\.1\.scale_prior"):
        netsim.check(scenario(LOCAL, event=[{"at": 2, "scale_prior": 2}]))


def test_the_bounds_do_not_move_a_mean_on_the_edge_of_a_bin():
    task, experiment = {"users": 4, "records": 30}, VOTE | {"protocol": "central"}
    plain, moved = (final(scenario(experiment, task | {"bounds": [low, low + 0.7]}, runs=400)) for low in (0.0, 123.4))
    np.testing.assert_allclose([moved.msd, moved.msd_exact], [plain.msd, plain.msd_exact], rtol=1e-6)


def test_a_vote_on_many_bins_is_compiled_and_a_tap_keeps_each_message_once():
    (point,) = points(scenario(VOTE, {"users": 8, "records": 400}))
    attacks = build_plan(point.protocols[0], point.timing).attacks
    assert point.protocols[0].definition.obstacle == ""
    on_one = (one for one in attacks.regressions if attacks.listeners[one.listener].figure == "with_memory")
    assert [len(one.features) for one in on_one] == [10, 1] * 4


@pytest.mark.parametrize("protocol", ["local", "central"])
def test_the_default_estimator_tells_nothing_of_the_records(tmp_path, protocol):
    """Two stages are the better on alike users, and the worse on unlike ones."""
    task = {"files": str(tmp_path / "x.csv"), "agent_column": "user", "column": "x", "bounds": [0.0, 1.0]}
    given, better = {"protocol": protocol, "epsilon": 4.0}, []
    for means in [0.3] * 40, [0.0, 0.0, 1.0, 1.0] * 10:
        (tmp_path / "x.csv").write_text("user,x\n" + "".join(f"{s},{x}\n" * 400 for s, x in enumerate(means)))
        default, staged = (netsim.predict(scenario(given | own, task)) for own in ({}, {"estimator": "two_stage"}))
        assert default.mechanism.item() == "user level, simple"
        better.append(staged.msd[0, -1].item() < default.msd[0, -1].item())
    assert better == [True, False]
