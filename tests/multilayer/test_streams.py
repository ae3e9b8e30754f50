"""Learning, windows and change points."""

import pickle

import numpy as np
import pytest

from netsim import multilayer as ml
from netsim.core.errors import InputError

GROUPS = ml.group_labels([12, 12])
APPEAR, VANISH = ml.planted(2, [0.2, 0.15], 0.05), ml.planted(2, [0.1, 0.1], 0.2)


def stream(snapshots, seed, appear=APPEAR, vanish=VANISH, flips=None):
    rng = np.random.default_rng(seed)
    true = ml.ar1_msbm(GROUPS, appear, vanish, snapshots, seed=rng)
    return np.array([flips.apply(A, seed=rng) if flips else A for A in true])


def test_streaming_rates_equal_the_batch_formulas():
    S, buffer, learner = stream(9, 0), np.empty((24, 24, 2), bool), ml.Learner(2)
    for buffer[:] in S:
        learner.update(buffer)
    appeared, absent = (~S[:-1] & S[1:]).sum(axis=0), (~S[:-1]).sum(axis=0)
    own = learner.edge_rates()
    np.testing.assert_array_equal(own.appear, appeared / np.maximum(absent, 1))
    np.testing.assert_array_equal(own.appear_unknown, absent == 0)
    assert learner.rates(GROUPS).appear[1, 0, 1] == appeared[:12, 12:, 1].sum() / absent[:12, 12:, 1].sum()
    assert learner.rates(GROUPS).appear[0, 0, 0] == appeared[:12, :12, 0].sum() / (absent[:12, :12, 0].sum() - 12 * 8)


def test_memory_does_not_grow():
    learner = ml.Learner(2).extend(stream(3, 0))
    size = len(pickle.dumps(learner))
    assert len(pickle.dumps(learner.extend(stream(100, 1)))) == size


def test_an_empty_network_gives_labels_and_flagged_rates_at_any_time():
    learner = ml.Learner(2)
    for _ in range(2):
        learner.update(np.zeros((5, 5)))
        found = learner.rates(learner.labels())
        assert found.vanish_unknown.all()
        assert (found.vanish == 0.5).all()


def test_rates_are_right_after_uneven_flips_and_loss():
    jitter, rng = ml.Flips(add=0.15, drop=0.05), np.random.default_rng(1)
    heard = [ml.Flips(drop=0.3).apply(A, seed=rng) for A in stream(1500, 0, flips=jitter)]
    learner = ml.Learner(2, flips=jitter.after_loss(0.3)).extend(heard)
    np.testing.assert_array_equal(learner.labels(), GROUPS)
    np.testing.assert_allclose(learner.rates(GROUPS)[:2], [APPEAR, VANISH], atol=0.035)
    assert np.abs(ml.Learner(2).extend(heard).rates(GROUPS).vanish - VANISH).min() > 0.15


@pytest.mark.parametrize(
    ("snapshot", "message"),
    [(np.zeros((24, 24, 1)), "those before it"), (np.full((24, 24, 2), 2), "0 or 1"), (np.zeros((2, 3)), "same nodes")],
)
def test_a_bad_snapshot_is_refused(snapshot, message):
    with pytest.raises(InputError, match=message):
        ml.Learner(2).extend(stream(1, 0)).update(snapshot)


def test_the_window_allows_for_the_memory_that_flips_add():
    flips = ml.Flips.from_epsilon(2)
    S = stream(300, 0, APPEAR / 5, VANISH / 5, flips)
    told, untold = ml.AdaptiveWindow(GROUPS, flips=flips), ml.AdaptiveWindow(GROUPS)
    for A in S:
        told.update(A)
        untold.update(A)
    assert told.window == 299
    assert untold.window < 299


def test_offline_threshold_holds_its_level_on_dependent_edges():
    streams = [stream(60, seed) for seed in range(20)]
    found = [ml.find_changes(S) for S in streams]
    assert all(changes.dependent for changes in found)
    assert sum(bool(changes.times) for changes in found) <= 4  # a 0.3% tail at level 0.05
    assert all(ml.find_changes(S, dependent=False).times for S in streams[:3])


def test_two_changes_in_the_dynamics_alone_are_found():
    speed = np.repeat([1, 2.5, 1], [30, 40, 30])[:, None, None, None]
    assert ml.find_changes(stream(100, 0, speed * APPEAR, speed * VANISH)).times == pytest.approx([30, 70], abs=1)


def test_a_change_in_a_dependent_bipartite_stream_is_found():
    S = stream(80, 0, ml.changing(APPEAR, 2 * APPEAR, 80, at=50))[:, :9, 9:]
    assert ml.find_changes(S).times == pytest.approx([50], abs=2)


def test_a_stream_that_never_moves_has_no_change():
    assert ml.find_changes(np.repeat(stream(1, 0), 20, axis=0)).times == []


def test_online_monitor_sees_a_change_through_flips():
    flips = ml.Flips.from_epsilon(2)
    monitor = ml.calibrate(stream(30, 0, flips=flips), (2, 2, 2), 10, flips=flips, simulations=19)
    assert monitor.watch(stream(5, 1, flips=flips)) is None
    assert monitor.watch(stream(5, 2, VANISH, APPEAR, flips)).split == 5


def test_a_level_needs_enough_simulations():
    with pytest.raises(InputError, match="999 or more"):
        ml.find_changes(stream(10, 0), level=0.001)


@pytest.mark.parametrize(("snapshots", "memory"), [(8, 0.9), (12, 0.3), (100, 0.06)])
def test_memory_is_noticed_in_a_short_stream_and_when_it_is_weak(snapshots, memory):
    P = np.full((24, 24, 1), 0.2)
    S = list(ml.ar1_network((1 - memory) * P, (1 - memory) * (1 - P), snapshots, seed=0))
    assert ml.find_changes(S, simulations=19).dependent


def test_changes_do_not_pass_for_memory():
    rng = np.random.default_rng(0)
    S = rng.random((100, 30, 30)) < rng.random((5, 30, 30)).repeat(20, axis=0)
    found = ml.find_changes(S, simulations=19)
    assert (found.dependent, found.times) == (False, [20, 40, 60, 80])
