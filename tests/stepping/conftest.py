import networkx as nx
import pytest

import netsim
from netsim.agents.protocols import PROTOCOLS  # from here, it holds every built-in one


@pytest.fixture(autouse=True)
def _own_folder_and_protocols(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = dict(PROTOCOLS)
    yield
    PROTOCOLS.clear()
    PROTOCOLS.update(before)


@pytest.fixture
def ring():
    """Make a scenario on a ring of five, with noise in the messages."""
    keys = {"seed": 3, "runs": 4, "duration": 200, "record_every": 10, "network": nx.cycle_graph(5)}
    keys |= {"task": {"dimension": 2, "relation": "scaled", "step_size": 0.05}}
    keys |= {"experiment": [{"name": "private", "privacy": 0.5, "noise": "limit"}]}
    return lambda **changes: netsim.Scenario(**keys | changes)
