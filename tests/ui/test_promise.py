"""The browser view states an ε with all that limits it."""

import pytest

import netsim
from netsim.ui.view.promise import promise

MASK = {"network": {"edges": [[0, 1], [1, 2]]}, "experiment": [{"noise": "mask", "epsilon": 2.0}]}
POLL = {"task": {"kind": "private_mean", "users": 5}, "experiment": [{"protocol": "central", "epsilon": 2.0}]}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (MASK, "ε = 2 at δ = 1e-05. Neighbouring tasks"),
        (MASK | {"event": [{"at": 5, "scale_prior": 4}]}, "theory does not give ε = 2"),
        (POLL, "not from the server or a tap"),
    ],
)
def test_epsilon_comes_with_its_conditions(keys, words):
    assert words in promise(netsim.Simulation(netsim.Scenario(**keys)))
