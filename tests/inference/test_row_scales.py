"""Series whose rows are multiplied by one heavy-tailed scale in every view."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.signal import lfilter

import mvdist
from mvdist import RidgeCCA
from mvdist.inference.finding import find
from mvdist.inference.permutation import stepwise_pvalues
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.inference.row_scales import _misfit, find_row_scales

FIXED = {"n_components": 1, "shrinkage": 0.5, "scale": True}
N_ROWS = 240


class Refitted(RidgeCCA):
    """A subclass declares no problem."""


def series(rng, memories, width=8):
    columns = [
        lfilter([np.sqrt(1 - memory**2) or 1], [1, -memory], rng.normal(size=(2, N_ROWS + 100)))
        for memory in np.resize(memories, width)
    ]
    return np.stack(columns, axis=2)[:, 100:]


def heavy_scale(rng):
    return 1 / np.sqrt(rng.chisquare(4, (N_ROWS, 1)) / 4)


def scales_of(views):
    present = dict.fromkeys("xy", np.ones(N_ROWS, bool))
    return find_row_scales(dict(zip("xy", views, strict=True)), present, np.zeros((N_ROWS, 0)))


@pytest.mark.slow
@pytest.mark.parametrize("memories", [[1], [0.98, 0]])
def test_a_shared_scale_is_no_finding_wherever_the_origin_is(memories):
    found = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        views = list(series(rng, memories) * heavy_scale(rng) + 100 * rng.normal(size=8))
        both = (
            ResampledRows.read(method(**FIXED), views, ordered=True)
            for method in (RidgeCCA, Refitted)
        )
        found.append([stepwise_pvalues(rows, 1, 19, seed)[0][0] <= 0.05 for rows in both])
        found[-1].append(find(RidgeCCA(**FIXED).fit(views), views, ordered=True).holds)
    assert np.sum(found, axis=0).max() <= 2


def test_a_factor_is_found_under_a_shared_scale():
    rng = np.random.default_rng(1)
    views = list((series(rng, [0.9]) + series(rng, [0.9], 1)[0]) * heavy_scale(rng))
    model = RidgeCCA(**FIXED).fit(views)
    test, finding = mvdist.permutation_test(model, views, 19), find(model, views)
    assert (test.pvalues, finding.holds) == ([0.05], True)
    assert "share a scale" in repr(test)
    assert "share a scale" in finding.basis


def test_the_distances_jump_with_the_scale():
    rng = np.random.default_rng(0)
    scale = heavy_scale(rng)
    x, y = series(rng, [1]) * scale
    for views, names in [((x, y), "xy"), ((x, y[:, :1]), "x")]:
        found = scales_of(views)
        assert [*found] == [*names]
        jumps = np.diff(np.log(np.hstack([found["x"].distances, scale])), axis=0)
        assert np.corrcoef(jumps.T)[0, 1] > 0.98


def test_factors_growth_and_depth_are_no_scale():
    rng = np.random.default_rng(0)
    walks, skewed = series(rng, [1]), rng.lognormal(size=(N_ROWS, 1))
    growth = np.exp(0.01 * (walks + walks[0, :, :1] + np.arange(N_ROWS)[:, None]))
    depth = (4 + series(rng, [0.8])) * heavy_scale(rng)
    for views in (walks, series(rng, [0.9]) + skewed, growth, depth, np.ones((2, N_ROWS, 3))):
        assert not scales_of(views)


def test_the_gradient_is_that_of_the_misfit():
    rng = np.random.default_rng(0)
    axes, origin = series(rng, [0.9], 3)[0], rng.normal(size=3)
    expected = approx_fprime(origin, lambda at: _misfit(at, axes)[0])
    assert_allclose(_misfit(origin, axes)[1], expected, atol=1e-5)
