import networkx as nx
import pytest

import netsim


@pytest.fixture(autouse=True)
def _in_scratch(scratch):
    """Every test here may save files and register protocols."""


@pytest.fixture
def ring():
    """Make a scenario on a ring of five, with noise in the messages."""
    keys = {"seed": 3, "runs": 4, "duration": 200, "record_every": 10, "network": nx.cycle_graph(5)}
    keys |= {"task": {"dimension": 2, "relation": "scaled", "step_size": 0.05}}
    keys |= {"experiment": [{"name": "private", "privacy": 0.5, "noise": "limit"}]}
    return lambda **changes: netsim.Scenario(**keys | changes)
