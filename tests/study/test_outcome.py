"""From an experiment's sums to its figures."""

import networkx as nx
import numpy as np

import netsim
from netsim.eavesdropper import attack_plan


def test_attacks_that_are_scored_at_fewer_times_have_the_same_figures_there(monkeypatch):
    keys = {"runs": 400, "duration": 120, "record_every": 1, "steady_from": 60, "attacks": "linear"}
    keys |= {"eavesdropper": [{"links": [[0, 1]]}], "event": [{"at": 30, "scale_prior": 2.0}]}
    scenario = netsim.Scenario(network=nx.path_graph(3), experiment=[{"privacy": 0.3, "noise": "limit"}], **keys)
    every = netsim.run(scenario).squeeze("experiment")
    monkeypatch.setattr(attack_plan, "_SUMS", (2000, 1_500_000))
    some = netsim.run(scenario).squeeze("experiment")
    scored = some.privacy_error.notnull()
    assert 20 < scored.sum() < 80 and scored[-1]
    for name in "privacy_error", "privacy_left", "left", "information":
        np.testing.assert_allclose(some[name].sel(time=scored), every[name].sel(time=scored), rtol=1e-9)
    np.testing.assert_allclose(some.steady_privacy_error, some.privacy_error.sel(time=slice(60, None)).mean())
