import numba
import numpy as np
import pytest

from netsim.core.kernel import aligned, kernel
from netsim.core.vectors import BLOCK, across, cast, fma, high_half, maximum, polynomial, sqrt, view, where
from netsim.eavesdropper.products import accumulate, tiles


@kernel
def _rule(r, x, out):
    own = x[r]
    out[0][r] = where((own > 0.0) & (own != 1.0), sqrt(abs(own)), -own / 3)
    out[1][r] = maximum(fma(own, 2.0, 0.5), polynomial(own, (1.0, 0.0, -1.0)))
    out[2][r] = cast(high_half(view(own, np.uint64)), np.float64) + cast(cast(own * 8, np.int64) >> 1, np.float64)


@numba.njit
def _apply(x, out, lanes):
    across(_rule, lanes, x, out)


@pytest.mark.parametrize("lanes", [0, 1, 7, 8, BLOCK, 2 * BLOCK + 19])
def test_blocks_of_every_width_give_what_numpy_does_and_touch_no_other_run(lanes):
    x, out = np.random.default_rng(0).integers(-64, 64, 200) / 16, np.full((3, 200), np.nan)
    _apply(x, out, lanes)
    expected = [
        np.where((x > 0) & (x != 1), np.sqrt(abs(x)), -x / 3),
        np.maximum(2 * x + 0.5, x**2 - 1),
        (x.view(np.uint64) >> 32) + ((8 * x).astype(int) >> 1) * 1.0,
    ]
    np.testing.assert_array_equal(out[:, :lanes], np.array(expected)[:, :lanes])
    assert np.isnan(out[:, lanes:]).all()


def test_products_take_their_own_runs_only_whatever_the_others_hold():
    add, (a, b) = numba.njit(lambda *given: accumulate(*given)), np.tril_indices(6)
    for first, end in (0, 40), (3, 22), (37, 40), (8, 16):
        features, sums = aligned(6, 40), np.zeros(1 + len(a))
        features[:] = np.inf
        features[:, first:end] = own = np.random.default_rng(first).standard_normal((6, end - first))
        add(features, first, end, tiles(a * 6 + b, 6, 1), sums)
        np.testing.assert_allclose(sums[1:], (own @ own.T)[a, b], rtol=1e-12, atol=1e-14)
