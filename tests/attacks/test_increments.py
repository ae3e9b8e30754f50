"""Leaks that the means of messages hide."""

import networkx as nx
import numpy as np
import pytest

import netsim

AVERAGE = {"network": nx.complete_graph(5), "task": {"kind": "average"}, "duration": 80, "runs": 200}
ROUGH = {"clock": {"kind": "poisson", "timeout": 2}, "link": {"delay": {"exponential": 0.5}, "loss": 0.2}}
DECAYING = {"obfuscation": "decaying", "variance": 100.0}


def final(**keys):
    return netsim.run(netsim.Scenario(**keys), workers=1).isel(experiment=0, time=-1)


def test_noise_that_is_taken_back_hides_nothing_from_a_tap_on_all_links_whatever_the_timing():
    around, one = {"name": "around", "links": [[0, k] for k in range(1, 5)]}, {"name": "one", "links": [[0, 1]]}
    taps = [tap | {"targets": [0]} for tap in (around, one)]
    own = final(**AVERAGE, **ROUGH, experiment=[DECAYING], eavesdropper=taps)
    assert own.privacy_left.sel(attack="all_links") < 1e-4 and own.left.sel(eavesdropper="around") < 1e-4
    assert own.left.sel(eavesdropper="one") > 0.7  # it lacks three of the pulls
    assert own.agent_left.sel(attack="all_links").max() < 1e-3  # what is still to be taken back


def test_nor_where_messages_wait_in_queues():
    own = final(**AVERAGE, link={"bitrate": 50, "queue": 1}, experiment=[DECAYING])
    assert own.privacy_left.sel(attack="all_links") < 1e-4


def test_nor_does_it_hide_an_agent_from_its_only_neighbour():
    keys = AVERAGE | {"network": nx.path_graph(3), "clock": {"period": [1, 1.3, 0.7]}, "link": {"delay": 1.5}}
    assert final(**keys, experiment=[DECAYING], eavesdropper=[{"agents": [1]}]).left.max() < 1e-4


@pytest.mark.usefixtures("scratch")
def test_so_it_is_with_the_noise_of_an_agent_of_ones_own():
    @netsim.protocol("repaying")
    class Repaying(netsim.Agent):
        def start(self):
            self.owed = np.zeros_like(self.w)

        def adapt(self):
            last, self.owed = self.owed, 10 * 0.9**self.ticks * self.normal(self.w.shape)
            return self.w + self.owed - last

        def project(self, psi):
            return psi + self.pull(psi, self.links.received)

    own = final(**AVERAGE, link={"loss": 0.2}, experiment=[{"protocol": "repaying"}])
    assert own.privacy_left.sel(attack="all_links") < 1e-4


def test_the_steps_of_a_logistic_agent_show_its_task_through_a_mask():
    keys = {"network": nx.path_graph(2), "runs": 300, "experiment": [{"privacy": 0.6, "noise": "mask"}]}
    own = final(**keys, task={"model": "logistic", "step_size": 0.1}).sel(attack="with_memory")
    assert own.privacy_left < 0.2 and own.privacy_left_by == "increments"


def test_it_finds_nothing_beyond_the_bound_where_the_loss_is_squared():
    tap = {"links": "all", "targets": [0], "attack": "increments"}
    own = final(network=nx.path_graph(2), runs=600, experiment=[{"privacy": 0.6, "noise": "mask"}], eavesdropper=[tap])
    assert own.attack_left.item() == pytest.approx(0.62, abs=0.06)
