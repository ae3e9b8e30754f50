import math

import numpy as np
import pytest

from netsim import multilayer as ml
from netsim.core.errors import InputError


def test_epsilon_is_the_worst_log_ratio():
    assert ml.Flips.from_epsilon(0.7).epsilon == pytest.approx(0.7)
    assert ml.Flips(0.1, 0.3).epsilon == pytest.approx(math.log(7))
    assert ml.Flips(0.1, 0).epsilon == math.inf


def test_jittering_flips_pairs_at_its_rates_and_debiases():
    flips, A = ml.Flips(0.1, 0.3), ml.draw_edges(np.full((200, 200, 2), 0.5), seed=0)
    # The seed is the same as the network's, and must not tie the noise to it.
    Z, absent = flips.apply(A, seed=0), ~A & ~np.eye(200, dtype=bool)[:, :, None]
    assert (Z.swapaxes(0, 1) == Z).all()
    assert not Z.diagonal().any()
    error = 4 * 0.5 / math.sqrt(A.sum() / 2)
    assert (Z[absent].mean(), Z[A].mean()) == pytest.approx((0.1, 0.7), abs=error)
    assert (flips.debias(Z)[absent].mean(), flips.debias(Z)[A].mean()) == pytest.approx((0, 1), abs=error / 0.6)


@pytest.mark.parametrize(("length", "B"), [(4, 5.7705), (5, 5.7705), (41, 17.260)])
def test_node_release_has_the_known_size_and_no_bias(length, B):
    row, users = np.arange(length) % 3 == 0, 20_000
    Z = ml.privatize_nodes(np.tile(row, (users, 1)), 1, seed=0)
    np.testing.assert_allclose(np.abs(2 * Z - 1), B, rtol=1e-4)
    np.testing.assert_allclose(Z.mean(axis=0), row, atol=4 * B / 2 / math.sqrt(users))


def test_node_release_favours_no_output_by_more_than_epsilon():
    Z = ml.privatize_nodes(np.tile([1, 0, 1], (200_000, 1)), 1, seed=0)
    counts = np.bincount((Z > 0.5) @ [1, 2, 4])
    assert math.log(counts.max() / counts.min()) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("call", [lambda: ml.Flips(0.5, 0.5), lambda: ml.Flips(-0.1), lambda: ml.Flips.from_epsilon(0)])
def test_meaningless_privacy_is_refused(call):
    with pytest.raises(InputError, match="expected"):
        call()
