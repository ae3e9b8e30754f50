"""The weighted projection against eq. 17 and 18 in as many digits as they need."""

import mpmath
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spine import REFERENCE, finished, plan_of, random_constraints

import netsim
from netsim.agents.patches import mixing, neighbourhood


def exact_row(D, b, costs, own):
    """Return the own rows of [𝒫 | −f], for weights exp(−cost).

    A gap between costs of more than 200 changes nothing in double precision, and is closed to keep the digits few.
    """
    levels = np.unique(costs)
    closed = dict(zip(levels, np.append(0, np.cumsum(np.minimum(np.diff(levels), 200))), strict=True))
    with mpmath.workdps(60 + int(max(closed.values()))):
        ranks = [np.linalg.matrix_rank(D[: q + 1]) for q in range(len(D))]
        rows = np.flatnonzero(np.diff(ranks, prepend=0))
        spread, matrix = mpmath.diag([mpmath.exp(closed[cost]) for cost in costs]), mpmath.matrix(D[rows])
        move = spread * matrix.T * (matrix * spread * matrix.T) ** -1 * mpmath.matrix(np.column_stack([D, b])[rows])
        return np.eye(own, D.shape[1] + 1) - np.array(move.tolist(), float)[:own]


def check(scenario, powers, agents):
    protocol = plan_of(scenario).protocol
    model = protocol.model
    P, bias = mixing(model, protocol.projection(False), powers)
    for k in agents:
        ids, D, b = neighbourhood(model, k).dense()
        members, own = [int(name) for name in ids], model.coordinates([k])
        costs = np.append(0, powers[members[1:]]).repeat(model.sizes[members])
        found = np.column_stack([P[own].toarray()[:, model.coordinates(members)], bias[own]])
        np.testing.assert_allclose(
            found, exact_row(D, b, costs, len(own)) if len(D) else np.eye(*found.shape), atol=1e-11
        )


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.booleans())
def test_the_projection_is_right_for_any_noise_power(seed, matrices):
    rng, graph = np.random.default_rng(seed), nx.gnp_random_graph(6, 0.7, seed=seed)
    sizes = rng.integers(2, 4, 6) if matrices else np.ones(6, int)
    constraints = random_constraints(rng, graph, sizes, matrices)[:3]
    scenario = netsim.Scenario(
        runs=1, network=graph, task={"dimension": sizes if constraints else 1}, constraint=constraints
    )
    check(scenario, rng.choice([0, 1, 40, 1e4, 1e6], 6) + rng.uniform(0, 2, 6), [0, 3])


@pytest.mark.parametrize("name", ["dense", "line"])
@pytest.mark.parametrize("scale", [1, 30, 1e6])
def test_the_projection_is_right_on_the_papers_networks(name, scale):
    scenario = netsim.load(REFERENCE / f"{name}.toml", {"task.dimension": 1, "experiment": [{}], "runs": 1})
    check(scenario, scale * np.random.default_rng(3).uniform(size=12), range(12))


def test_a_tiny_coefficient_on_the_noisiest_agent_loses_no_digits():
    constraints = [{"agents": [0, 1, 2, 3], "coefficients": row} for row in ([1, 2, 3, 1e-9], [2, -1, 1, 2e-9])]
    check(netsim.Scenario(runs=1, task={"dimension": 1}, constraint=constraints), np.array([0, 1, 1.1, 1.2]), [0])


def test_an_absent_neighbour_frees_its_task():
    """w₀ + w₁ + w₂ = 0 and w₀ − w₁ + w₂ = 2 still fix w₁ = −1 for agent 1, once agent 2 has gone."""
    constraints = [{"agents": [0, 1, 2], "coefficients": [1, sign, 1], "offset": sign - 1} for sign in (1, -1)]
    keys = {"task": {"dimension": 1}, "constraint": constraints, "duration": 1, "event": [{"at": 0, "crash": 2}]}
    agents = finished(netsim.Scenario(**keys)).arrays.agents
    np.testing.assert_allclose(agents.w[:2, 0], [agents.psi[0, 0], -1], atol=1e-14)


def test_diffusion_gives_an_absent_neighbours_weight_to_the_agent_itself():
    keys = {"network": nx.star_graph(3), "experiment": [{"protocol": "diffusion"}], "duration": 1}
    agents = finished(netsim.Scenario(**keys, task={"dimension": 1}, event=[{"at": 0, "cut": [0, 3]}])).arrays.agents
    assert agents.w[0, 0] == pytest.approx(agents.psi[:, 0] @ [0.5, 0.25, 0.25, 0])


def test_inverse_variance_weights_do_not_depend_on_units():
    def msd(unit):
        task = {"relation": "equal", "prior_variance": unit**2, "noise_variance": [0.1 * unit**2, unit**2, 0.0]}
        experiment = {"privacy": 0.5, "noise": "limit", "weights": "inverse_variance"}
        scenario = netsim.Scenario(runs=8, duration=20, network=nx.path_graph(3), task=task, experiment=[experiment])
        return netsim.run(scenario).msd / unit**2

    np.testing.assert_allclose(msd(1.0), msd(1000.0), rtol=1e-9)


def test_the_default_weights_follow_the_noise_and_named_ones_stay():
    experiments = [{"name": "a"}, {"name": "b", "weights": "exponential"}, {"protocol": "mda"}]
    scenario = netsim.Scenario(network=nx.path_graph(3), experiment=experiments)
    for noise, default in ("limit", "inverse_variance"), ("mask", "exponential"), ("adaptive", "inverse_variance"):
        scenario = netsim.change(scenario, {"experiment.*.privacy": 0.5, "experiment.*.noise": noise})
        assert [plan_of(scenario, n).protocol.weights for n in range(3)] == [default, "exponential", "exponential"]
