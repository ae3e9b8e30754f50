"""Messages that die away keep the rounding of their terms, from which the exact attack must learn nothing."""

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.theory import windows

GRAPH = nx.connected_watts_strogatz_graph(12, 4, 0.4, seed=1)
# The masked values are θ + 2Bp for the pads p, and all messages follow from them.
LEFT = 1 - np.linalg.inv(np.eye(12) + 4 * nx.laplacian_matrix(GRAPH).toarray()).diagonal()


def predicted(protocol, duration, unit=1.0, **keys):
    keys |= {"duration": duration, "record_every": duration // 4, "network": GRAPH}
    experiment = {"protocol": protocol, "obfuscation": "pairwise", "variance": 4 * unit}
    task = {"kind": "average", "prior_variance": unit}
    return netsim.predict(netsim.Scenario(task=task, experiment=[experiment], **keys)).squeeze()


@pytest.mark.parametrize(
    ("protocol", "duration", "unit"),
    [("gradient_tracking", 100, 1.0), ("gradient_tracking", 600, 1e-12), ("exact_diffusion", 400, 1e6)],
)
def test_a_whole_transcript_gives_the_masked_values_and_no_more(protocol, duration, unit, monkeypatch):
    monkeypatch.setattr(windows, "TERMS", 20_000)  # the sizes of the terms pass from tape to tape
    result = predicted(protocol, duration, unit, eavesdropper=[{"links": "all"}])
    np.testing.assert_allclose(result.left.isel(time=-1), LEFT, atol=1e-5)
    np.testing.assert_allclose(result.privacy_left.sel(attack="with_memory")[-1], LEFT.min(), atol=1e-5)
    assert result.privacy_left.min() > LEFT.min() - 1e-5


def test_a_tiny_message_still_counts():
    """The gradients have all but died away, and say as much as before."""
    result = predicted("gradient_tracking", 140)
    left = result.privacy_left.sel(attack="one_message")
    np.testing.assert_allclose(left[-1], left[-2], atol=1e-3)
    assert left[-1] < 0.9
    assert result.steady_state_privacy_left[0] == pytest.approx(11 / 12)  # in the limit, only the mean is left
