"""Regression on confounds from moments, against least squares on the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mvdist.compute.products import centred_products
from mvdist.linalg.confounds import ColumnRegression, held_out_residual


def in_batches(n_rows=90):
    rng, batch = np.random.default_rng(0), np.arange(n_rows) % 6
    confounds = np.column_stack([np.eye(6)[batch], 1e4 * rng.normal(size=n_rows)])
    return rng.normal(size=(n_rows, 4)) + 9 * rng.normal(size=(6, 4))[batch], confounds, batch


@pytest.mark.parametrize("new_batches", [(), (5,), (4, 5)])
def test_few_held_out_rows_supply_only_the_slopes_that_training_lacks(new_batches):
    x, confounds, batch = in_batches(24)
    is_new = np.isin(batch, new_batches)
    held_out = is_new | (np.arange(24) < 6)
    training, test = (
        centred_products([x[rows], confounds[rows]]).covariance([4, 7])
        for rows in (~held_out, held_out)
    )
    residuals = x - confounds @ np.linalg.lstsq(confounds[~held_out], x[~held_out])[0]
    design = np.column_stack([~is_new, confounds[:, list(new_batches)]])[held_out]
    expected = residuals[held_out] - design @ np.linalg.lstsq(design, residuals[held_out])[0]
    assert_allclose(held_out_residual(training, test).matrix, np.cov(expected.T), atol=1e-9)


def test_enough_held_out_rows_supply_their_own_slopes():
    x, confounds, _ = in_batches()
    training, test = (
        centred_products([x[rows], confounds[rows]]).covariance([4, 7])
        for rows in (slice(24, None), slice(24))
    )
    expected = x[:24] - confounds[:24] @ np.linalg.lstsq(confounds[:24], x[:24])[0]
    assert_allclose(held_out_residual(training, test).matrix, np.cov(expected.T), atol=1e-9)


def test_a_column_that_is_all_confound_has_no_deviation_left():
    x, confounds, _ = in_batches()
    x[:, 0] = confounds @ np.arange(7)
    moments = centred_products([x, confounds], pairs=[(1, 0), (1, 1)])
    found = ColumnRegression.on_last_view(moments, 0).deviations
    residuals = x - confounds @ np.linalg.lstsq(confounds, x)[0]
    assert found[0] == 0
    assert_allclose(found[1:], residuals[:, 1:].std(axis=0, ddof=1))
