"""Under default settings, other units or a public offset leave every relative figure, and every verdict, as it was."""

import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netsim

LEARNING, AVERAGING = ("atp", "nocoop", "mda", "diffusion"), ("consensus", "gossip", "push_sum")
POLLING = ("local", "federated", "central")
NOISES = ["limit", "transient", "optimal", "adaptive", "mask"]
# The power of the unit in each figure that is not relative. Any figure that is not named here must not change.
POWERS = dict.fromkeys(["rms_error", "flow_error", "demand_error", "drift"], 1)
POWERS |= dict.fromkeys(["msd", "error", "privacy_error", "noise_power"], 2)
RECORDS = dict.fromkeys(["test_error", "alone_error", "least_squares_error"], 1)  # the rest is on the scaled columns
IN_OWN_UNITS = ("coefficients", "released")  # values, which move with an offset


def regression(rng, unit, offset, folder):
    task = {"dimension": 2, "prior_variance": unit**2, "noise_variance": rng.uniform(0.05, 0.2, 3) * unit**2}
    return {"network": nx.path_graph(3), "task": task | ({"prior_mean": [offset] * 6} if offset else {})}


def scaled(rng, unit, offset, folder):
    keys = regression(rng, unit, 0, folder)
    return keys | {"task": keys["task"] | {"relation": "scaled"}}


def constrained(rng, unit, offset, folder):
    keys, coefficients, mean = (
        regression(rng, unit, 0, folder),
        rng.uniform(1, 2, 3),
        unit * rng.normal(size=3) + offset,
    )
    constraint = {"agents": [0, 1, 2], "coefficients": coefficients.tolist(), "offset": float(-coefficients @ mean)}
    return {"task": keys["task"] | {"prior_mean": mean.repeat(2)}, "constraint": [constraint]}


def table(rng, unit, offset, folder):
    return {"task": {"kind": "table", "cells": unit * rng.uniform(5000, 20_000, (2, 2))}}


def flow(rng, unit, offset, folder):
    return {"network": nx.cycle_graph(3), "task": {"kind": "flow", "typical_flow": unit}}


def data(rng, unit, offset, folder):
    x = rng.normal(size=60)
    columns = {
        "id": np.arange(60) // 20,
        "x": (x + offset / unit) / unit,
        "y": unit * (x + rng.normal(size=60)) + offset,
    }
    pd.DataFrame(columns).to_csv(folder / "r.csv", index=False)
    task = {"kind": "data", "files": str(folder / "r.csv"), "agent_column": "id", "target": "y", "features": ["x"]}
    return {"task": task}


def average(rng, unit, offset, folder):
    return {"network": nx.cycle_graph(4), "task": {"kind": "average", "prior_mean": offset, "prior_variance": unit**2}}


def own_values(rng, unit, offset, folder):
    task = {"kind": "average", "values": unit * rng.normal(size=4) + offset, "prior_mean": offset}
    return {"network": nx.cycle_graph(4), "task": task}


def private_mean(rng, unit, offset, folder):
    return {"task": {"kind": "private_mean", "users": 4, "records": 30, "bounds": [offset, offset + unit]}}


def experiments(protocol, unit, has_theory):
    """Return the protocol with each noise that it can use."""
    if protocol in AVERAGING:
        noises = [{"obfuscation": name, "variance": 2 * unit**2} for name in ("perturbing", "preserving")]
        noises.append(noises[0] | {"prior": True})
    elif protocol in POLLING:
        noises = [{"epsilon": 2.0, "level": "item"}]
        noises += [{"epsilon": 2.0}, {"epsilon": 2.0, "estimator": "two_stage"}] * (protocol != "federated")
    else:
        usable = [name for name in NOISES if has_theory or name not in ("transient", "optimal")]
        noises = [{"privacy": 0.5, "noise": name} for name in usable if protocol != "nocoop"]
    return [{"name": f"e{n}", "protocol": protocol} | noise for n, noise in enumerate([{}, *noises])]


def power(name, kind):
    plain = re.sub(r"^(steady_|agent_)+|(_se|_exact|_alone|_by_\w+)+$", "", name)
    return (RECORDS if kind is data else POWERS).get(plain, 0)


def verdicts(result):
    return [[v["verdict"] for v in own["verdicts"]] for own in netsim.summarise(result)["experiments"].values()]


KINDS = dict.fromkeys([regression, scaled, constrained, table, flow, data], LEARNING)
KINDS |= {average: AVERAGING, own_values: AVERAGING, private_mean: POLLING}
CASES = [(kind, protocol) for kind, protocols in KINDS.items() for protocol in protocols]


def study(kind, protocol, folder, unit=1.0, offset=0.0):
    seed, lossy = CASES.index((kind, protocol)), protocol in ("gossip", "push_sum")
    keys = kind(np.random.default_rng(seed), unit, offset, folder)
    keys["experiment"] = experiments(protocol, unit, has_theory=kind is not data)
    keys["eavesdropper"] = [
        {"name": "tap", "links": "all"},
        {"name": "insider", "agents": ["row 1" if kind is table else 1]},
    ]
    timing = {"link": {"loss": 0.2, "delay": 0.5}, "schedules": 8} if lossy else {}
    keys["attacks"] = "auto" if protocol == KINDS[kind][0] else "linear"  # the others know nothing of the protocol
    return netsim.run(netsim.Scenario(seed=seed, runs=400, duration=6, record_every=6, **keys, **timing))


@pytest.mark.parametrize(("kind", "protocol"), CASES)
def test_units_and_a_public_offset_change_no_relative_figure(kind, protocol, tmp_path):
    """Scaled tasks, cells and flows have a true zero, so they take no offset."""
    rng = np.random.default_rng(CASES.index((kind, protocol)))
    sign, size = rng.choice([-1, 1]), rng.uniform(3, 6)
    unit = float(10 ** (sign * size))
    plain = study(kind, protocol, tmp_path)
    moved = study(kind, protocol, tmp_path, unit, unit * float(sign * 10 ** (size / 2)))
    assert set(plain) == set(moved) and plain.left.notnull().any()
    # Rounding decides whether an attack keeps a feature that nearly repeats others, and shows in the root of a zero.
    for name, figure in plain.items():
        if figure.dtype.kind == "f" and not name.startswith(IN_OWN_UNITS):
            np.testing.assert_allclose(moved[name] / unit ** power(name, kind), figure, 1e-3, 1e-5, err_msg=name)
    assert verdicts(moved) == verdicts(plain)
