"""Theory follows a run on one short tape after another. Where those end must change no figure."""

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.engine.schedule import play
from netsim.study.points import points
from netsim.theory import windows
from netsim.theory.curves import Curves
from netsim.theory.rules import Rules

pytestmark = pytest.mark.usefixtures("scratch")

SPIES = [{"name": "tap", "links": [[0, 1]], "start": 2}, {"name": "insider", "agents": [2], "targets": [0]}]
ROUGH = {"clock": {"kind": "poisson"}, "link": {"delay": {"exponential": 1.5}, "loss": 0.2}, "schedules": 2}
CASES = {
    "designed": {"experiment": [{"privacy": 0.3, "noise": "transient"}], "event": [{"at": 4, "scale_prior": 2.0}]},
    "drifting": {"experiment": [{"privacy": 0.3, "noise": "mask"}], "task": {"dimension": 1, "drift": 0.05}} | ROUGH,
    "by link": {"experiment": [{"protocol": "admm"}], "link": {"delay": 2.5, "noise_variance": 0.1}},
    "gossip": {"experiment": [{"protocol": "gossip"}], "task": {"kind": "average"}} | ROUGH,
    "shared draws": {"experiment": [{"protocol": "padded"}]} | ROUGH,
}


class Padded(netsim.Agent):
    def project(self, psi):
        return psi + (self.links.weights * (self.links.received - psi + self.links.shared_normal(1))).sum(axis=0)


def ring(**keys):
    return netsim.Scenario(**{"network": nx.cycle_graph(4), "task": {"dimension": 1}} | keys)


@pytest.mark.parametrize("case", CASES)
def test_short_tapes_give_the_figures_of_one(case, monkeypatch):
    netsim.protocol("padded")(Padded)
    scenario = ring(duration=8, record_every=4, eavesdropper=SPIES, **CASES[case])
    whole = netsim.predict(scenario)
    monkeypatch.setattr(windows, "TERMS", 1)
    monkeypatch.setattr(windows, "BLOCKS", 2)
    cut = netsim.predict(scenario)
    assert np.isfinite(whole["left"]).any()
    for name in (name for name in whole if whole[name].dtype.kind == "f"):
        np.testing.assert_allclose(cut[name], whole[name], rtol=1e-7, atol=1e-10, err_msg=name)


def test_a_longer_run_has_no_longer_tapes(monkeypatch):
    monkeypatch.setattr(windows, "TERMS", 3000)
    (point,) = points(ring(duration=600, record_every=10, experiment=[{"protocol": "atp"}]))
    followed = Curves(Rules(point.protocols[0], play), point.timing, [], 0).windows
    sizes = [(followed.reach(t), followed.recursion.tape.size)[1] for t in range(60)]
    assert 1000 < max(sizes) < 6000
