"""Verdicts rest on the strongest evidence, and never give more comfort than the figures do."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest
from spine import random_scenario

import netsim

MASK = {"privacy": 0.6, "noise": "mask"}
LIMIT = {"privacy": 0.6, "noise": "limit", "weights": "exponential"}
TAP = {"links": [[0, 1]], "targets": [0]}
SMALL = {"network": nx.cycle_graph(5), "task": {"dimension": 1, "step_size": 0.1}, "duration": 40, "runs": 400}


def judged(result, experiment=0):
    """Return the texts by attacker. Each starts with its word."""
    found = list(netsim.summarise(result)["experiments"].values())[experiment]["verdicts"]
    assert all(one["text"].startswith(f"{one['verdict']} against ") for one in found)
    return {one["against"]: one["text"] for one in found}


def words(texts):
    return {against: text.split()[0] for against, text in texts.items()}


def run(experiment, **keys):
    return netsim.run(netsim.Scenario(**SMALL | {"experiment": [experiment]} | keys))


def without_theory(result):
    return result.drop_vars([name for name in result if name.endswith("_exact")])


def test_a_change_between_recorded_times_voids_the_masks_bound():
    result = run(
        MASK, duration=100, record_every=50, event=[{"at": 61, "scale_prior": 9}, {"at": 66, "scale_prior": 1 / 9}]
    )
    assert words(judged(result))["with_memory"] == "broken"
    assert "safe" not in words(judged(without_theory(result))).values()


def test_an_exact_value_decides_what_the_sample_cannot():
    result = run(LIMIT, duration=11, runs=200)
    final = result.isel(experiment=0, time=-1).sel(attack="with_memory")
    assert 0.6 - 2 * final.privacy_left_se < final.privacy_left_exact < 0.6
    assert judged(result)["with_memory"].startswith("broken") and "(exact)" in judged(result)["with_memory"]
    assert judged(without_theory(result))["with_memory"].startswith(
        "unknown against an attacker with memory: the estimate is too close"
    )


def test_a_sampled_leak_counts_even_beside_an_exact_value_that_keeps_the_promise():
    result = run(MASK, eavesdropper=[TAP])
    result["privacy_left"].loc[{"attack": "with_memory"}] = 0.3
    assert words(judged(result)) == {
        "one_message": "held",
        "with_memory": "broken",
        "all_links": "broken",
        "eve": "held",
    }


def test_a_promise_that_was_broken_earlier_stays_broken():
    """By the end the prior has grown, so that δ is a small share of it."""
    result = run(LIMIT, eavesdropper=[TAP], duration=120, event=[{"at": 119, "scale_prior": 36}])
    assert (result.privacy_left.isel(time=-1) > result.promised).all()
    assert result.privacy_left.sel(time=118).notnull().all()
    for texts in judged(result), judged(without_theory(result)):
        assert words(texts) == {"one_message": "held", "with_memory": "broken", "all_links": "broken", "eve": "broken"}
        assert "less than promised is left at time" in texts["eve"]


@pytest.mark.parametrize("runs", [8, 800])
@pytest.mark.parametrize("insiders", [[0], "each"])
def test_an_insider_with_a_low_floor_exposes_its_target_measured_or_not(runs, insiders):
    constraint = [{"agents": [0, 1, 2], "coefficients": [1, -1, 0.4]}]  # agent 2 has little part in it
    keys = {"network": nx.complete_graph(3), "constraint": constraint}
    result = run(MASK, runs=runs, eavesdropper=[{"agents": insiders, "targets": [1]}], **keys)
    assert 0.01 < result.floor.item() < 0.3
    assert words(judged(without_theory(result))) == {
        "one_message": "safe",
        "with_memory": "safe",
        "all_links": "safe",
        "eve": "exposed",
    }


def test_a_tap_on_a_trusted_server_has_a_verdict_of_its_own():
    keys = {"task": {"kind": "private_mean", "users": 6, "records": 50}, "runs": 200}
    keys["experiment"] = [{"protocol": name, "epsilon": 1.0, "estimator": "simple"} for name in ("central", "local")]
    result = netsim.run(netsim.Scenario(eavesdropper=[{"links": [[1, "server"]], "targets": [1]}], **keys))
    assert words(judged(result)) == {"best_test": "safe", "eve": "exposed"}
    assert "just the release" in judged(result)["best_test"]
    assert words(judged(result, 1)) == {"best_test": "safe", "eve": "safe"}


def test_a_verdict_names_the_secret_and_what_it_assumes():
    table = {"task": {"kind": "table", "cells": [[120, 30], [8, 250]]}, "experiment": [MASK], "duration": 20}
    text = judged(netsim.run(netsim.Scenario(runs=8, **table)))["with_memory"]
    assert "random deviation in the cells" in text and "assumed to know the table" in text
    flows = judged(run(MASK, task={"kind": "flow"}, eavesdropper=[TAP], runs=8))
    assert "the flows of" in flows["with_memory"] and "the demand of agent 0" in flows["eve"]
    assert all("assumes constant demands" in text for text in flows.values())


def test_records_are_never_safe(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 2))
    (file := tmp_path / "rows.csv").write_text(
        "who,x,y\n" + "".join(f"{n % 3},{x},{y}\n" for n, (x, y) in enumerate(rows))
    )
    task = {"kind": "data", "files": [str(file)], "agent_column": "who", "target": "y", "features": ["x"]}
    texts = judged(run(MASK, task=task, network=nx.path_graph(3), eavesdropper=[TAP]))
    assert set(words(texts).values()) == {"exposed"} and len(texts) == 4
    assert all("The rows are exposed" in text for text in texts.values())


def test_a_bound_for_linear_attackers_is_called_that():
    texts = judged(run(LIMIT | {"noise": "optimal"}, eavesdropper=[TAP | {"name": "one message", "memory": False}]))
    assert texts["one_message"].startswith("safe") and "only linear attackers" in texts["one_message"]
    assert "Another attacker breaks" in texts["one_message"] and not texts["one message"].startswith("safe")


@pytest.mark.parametrize("event", [[], [{"at": 150, "scale_prior": 1e4}]])
def test_runs_without_noise_are_owned_up_to_and_agents_without_a_secret_do_not_count(event):
    """An agent adds noise only once ψ² > δ, which for a standard normal task fails in 56% of the runs."""
    constraint = [{"agents": [0], "coefficients": [1]}, {"agents": [1, 2], "coefficients": [1, -1]}]
    task = {"dimension": 1, "step_size": 0.1, "noise_variance": 1e-4}
    keys = {"constraint": constraint, "task": task, "duration": 200, "runs": 1000, "event": event}
    texts = judged(run(LIMIT | {"noise": "adaptive"}, **keys))
    assert set(words(texts).values()) <= {"broken", "exposed"}
    assert float(texts["one_message"].split(" In ")[1].split("%")[0]) == pytest.approx(56, abs=4)


@pytest.mark.parametrize(
    "keys",
    [
        {"eavesdropper": [TAP | {"start": 41}]},
        {"eavesdropper": [TAP | {"start": 3.2, "stop": 3.7}]},
        {"eavesdropper": [TAP], "event": [{"at": 0, "crash": 0}, {"at": 0, "crash": 1}]},
    ],
)
def test_an_eavesdropper_that_heard_nothing_proves_nothing(keys):
    assert judged(run(MASK, **keys))["eve"].startswith("unknown against eve: it heard nothing")
    if "event" not in keys:
        assert "heard nothing" in judged(netsim.predict(netsim.Scenario(experiment=[MASK], **SMALL | keys)))["eve"]


def test_a_diverged_experiment_is_unknown_to_all():
    texts = judged(run(MASK, task={"dimension": 1, "step_size": 9}, eavesdropper=[TAP]))
    assert len(texts) == 4 and all(text.startswith("unknown") and "diverged" in text for text in texts.values())


def test_an_eavesdropper_has_a_verdict_without_a_promise():
    assert words(judged(run({}, eavesdropper=[TAP]))) == {"eve": "exposed"}
    assert words(judged(run({"protocol": "nocoop"}, eavesdropper=[TAP]))) == {"eve": "unknown"}


def test_the_worst_of_many_agents_is_found_and_the_sample_is_owned_up_to():
    task = {"dimension": 1, "step_size": np.where(np.arange(150) == 77, 0.3, 0.02)}
    for seed in range(3):
        text = judged(run(LIMIT, network=nx.cycle_graph(150), task=task, duration=12, seed=seed))["with_memory"]
        assert text.startswith("broken") and "agent 77 " in text and "a sample of 64 of 150 agents" in text


def any_scenario(seed):
    """Return a random scenario with a promise, a tap, an insider, and perhaps a change of the tasks."""
    rng = np.random.default_rng(seed)
    noise = rng.choice(["mask", "mask", "limit", "limit", "adaptive", "transient", "optimal"])
    keys = {"runs": 600, "duration": int(rng.choice([4, 12, 40])), "record_every": 2, "schedules": 8, "steady_from": 2}
    keys["eavesdropper"] = [{"links": [[0, 1]], "memory": bool(rng.integers(2))}, {"name": "mole", "agents": [0]}]
    keys["experiment"] = [{"privacy": rng.choice([0.2, 0.6, 0.8]), "noise": str(noise)}]
    if noise in ("transient", "optimal") or rng.integers(2):  # so that there are exact values
        keys |= {"clock": {}, "link": {"delay": int(rng.integers(2))}, "event": []}
    if not rng.integers(3):
        keys["event"] = [{"at": 2.5, "scale_prior": 4}, {"at": rng.choice([3.5, 30]), "scale_prior": 0.25}]
    return random_scenario(seed, **keys)


def shows_a_breach(own, name, promises):
    """Return whether a figure is below its promises: exactly or surely at any time, or by three errors in the end."""
    exact = own.get(f"{name}_exact", own[name] * np.nan)
    short, error = promises - own[name], own[f"{name}_se"] + 1e-6
    return bool((exact < promises - 1e-6).any() or (short > 5 * error).any() or (short > 3 * error).isel(time=-1).any())


def test_no_verdict_is_safe_or_held_beside_a_figure_that_shows_the_promise_broken():
    seen = Counter()
    for seed in range(50):
        try:
            scenario = any_scenario(seed)
            result = netsim.run(scenario)
        except netsim.InputError:  # an average makes no such promise, and some constraints leave no secret
            continue
        own, found = result.isel(experiment=0), words(judged(result))
        promises = scenario.experiment[0].privacy + 0 * own.time
        for event in scenario.event:
            promises = promises.where(own.time < event.at, promises / (event.scale_prior or 1))
        assert list(found) == ["one_message", "with_memory", "all_links", "eve", "mole"]
        breached = {a: shows_a_breach(own.sel(attack=a), "privacy_left", promises) for a in own.attack.values}
        for name in "eve", "mole":
            figures = own.sel(eavesdropper=name)
            breached[name] = shows_a_breach(figures, "left", promises * figures.floor)
        for against, word in found.items():
            assert word not in ("safe", "held") or not breached[against], (seed, against)
            assert word != "safe" or against == "one_message" or not any(breached.values()), (seed, against)
        seen.update(found.values())
    assert min(seen[word] for word in ("broken", "exposed", "unknown", "held", "safe")) >= 5, seen


@pytest.mark.usefixtures("scratch")
def test_a_secret_that_is_only_lost_in_rounding_is_not_said_to_be_held():
    @netsim.protocol("padded")
    class Padded(netsim.Agent):
        def share(self, psi):
            pad = float(self.options["size"]) * self.normal(psi.shape)
            return {"padded": psi + pad, "pad": pad}

    padded = {"protocol": "padded", "privacy": 0.5}
    experiments = [padded | {"name": str(n), "options": {"size": size}} for n, size in enumerate(("1e3", "1e8", "inf"))]
    experiments += [padded | {"noise": "own_mask", "privacy": 0.99999, "options": {"size": 0}}]
    result = netsim.run(netsim.Scenario(**SMALL, experiment=experiments, attacks="linear"))
    assert [words(judged(result, n))["one_message"] for n in range(3)] == ["broken", "unknown", "unknown"]
    assert "too large to resolve" in judged(result, 1)["one_message"] and result.blurred[0] == ""
    assert result.blurred[3] == ""  # though the mask's own pads are as large
    assert any("not finite" in warning for warning in netsim.summarise(result)["warnings"])


@pytest.mark.usefixtures("scratch")
def test_measurements_and_noise_powers_that_give_the_secret_away_are_not_said_to_be_held():
    @netsim.protocol("raw")
    class Raw(netsim.Agent):
        def share(self, psi):
            u, d = self.measure()
            return {"u": u, "d": d[None]}

    class Telling(netsim.Noise):
        def sanitise(self, psi):
            self.power = 900 + psi[0]
            return self.perturbed(psi)

    keys = {"by_run": True, "equip": lambda self, agent, own: Telling(agent)}
    netsim.mechanism("telling")(type("Tells", (netsim.Mechanism,), keys))
    experiments = [{"protocol": "raw", "privacy": 0.5}, {"noise": "telling", "privacy": 0.5}]
    result = netsim.run(netsim.Scenario(**SMALL, experiment=experiments, attacks="linear"))
    for n, what in enumerate(["measurements", "noise powers"]):
        assert set(words(texts := judged(result, n)).values()) == {"unknown"} and what in texts["all_links"]
    predicted = netsim.predict(netsim.Scenario(**SMALL, experiment=experiments[:1]))
    assert set(words(judged(predicted)).values()) == {"unknown"}


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize(("leaves", "word"), [(20, "broken"), (66, "unknown")])
def test_a_hub_that_leaks_only_on_its_last_link_is_not_said_to_be_held(leaves, word):
    @netsim.protocol("careless")
    class Careless(netsim.Agent):
        def share(self, psi):
            careful = np.arange(self.degree) < leaves - 1
            return careful[:, None, None] * self.links.normal(1) + ~careful[:, None, None] * psi

    keys = {"network": nx.star_graph(leaves), "duration": 10, "experiment": [{"protocol": "careless", "privacy": 0.9}]}
    assert words(judged(netsim.predict(netsim.Scenario(**SMALL | keys))))["one_message"] == word


@pytest.mark.usefixtures("scratch")
def test_a_tap_is_not_held_off_by_messages_that_a_learned_attack_reads_singly():
    @netsim.protocol("signed")
    class Signed(netsim.Agent):
        def share(self, psi):
            sign = np.sign(self.normal(psi.shape))
            return {"product": sign * psi, "sign": sign}

    found = words(judged(run({"protocol": "signed", "privacy": 0.5}, eavesdropper=[{"name": "tap", "links": "all"}])))
    assert found["one_message"] == "broken" and found["tap"] in ("broken", "unknown")


def test_an_infinite_option_is_saved_with_the_scenario():
    result = run({"options": {"threshold": np.inf}}, duration=2, runs=4)
    assert "threshold = inf" in result.attrs["scenario"]
