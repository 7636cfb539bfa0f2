"""Calibration against scikit-learn's logistic regression, and against known probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from mvdist.model.calibration import Calibration


def drawn(n_rows, offsets, slope=2.0):
    """Decision values, classes drawn from their true probabilities, and those."""
    rng = np.random.default_rng(0)
    decisions = rng.normal(size=(n_rows, len(offsets)))
    truth = softmax(slope * decisions + offsets, axis=1)
    return decisions, (truth.cumsum(axis=1) > rng.random((n_rows, 1))).argmax(axis=1), truth


def test_two_classes_get_the_logistic_regression_on_their_margin():
    decisions, codes, _ = drawn(5000, [0, -1])
    weights = np.random.default_rng(1).uniform(0.5, 1.5, 5000)
    found = Calibration.fit(decisions, codes, weights)
    expected = LogisticRegression(C=np.inf).fit(np.diff(decisions), codes, weights)
    assert found.slope == pytest.approx(expected.coef_[0, 0], rel=0.01)
    assert np.diff(found.offsets) == pytest.approx(expected.intercept_, rel=0.01)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_true_probabilities_are_recovered_in_any_unit(unit):
    decisions, codes, truth = drawn(10_000, [0, 0, 0, 0])
    assert_allclose(Calibration.fit(unit * decisions, codes)(unit * decisions), truth, atol=0.03)


def test_the_decided_class_stays_the_most_probable():
    decisions, codes, truth = drawn(3000, [0, -2, 1])
    assert np.mean(truth.argmax(axis=1) != decisions.argmax(axis=1)) > 0.1
    probabilities = Calibration.fit(decisions, codes)(decisions)
    assert_array_equal(probabilities.argmax(axis=1), decisions.argmax(axis=1))
    assert_allclose(probabilities.sum(axis=1), 1)


def test_few_rows_without_an_error_do_not_give_certainty():
    codes = np.arange(10) % 2
    decisions = np.eye(2)[codes]
    assert 0.9 < Calibration.fit(decisions, codes)(decisions).max() < 0.96


def test_decisions_that_tell_nothing_give_even_odds():
    decisions, codes, _ = drawn(2000, [0, 0], slope=-1)
    assert_allclose(Calibration.fit(decisions, codes)(decisions), 0.5, atol=0.03)
    assert_allclose(Calibration.fit(0 * decisions, codes)(0 * decisions), 0.5)


def test_classes_that_are_ruled_out_and_rows_that_are_not_decided():
    decisions, codes, _ = drawn(500, [0, 0, 0])
    decisions[:100, 2], decisions[100:110] = -np.inf, np.nan
    probabilities = Calibration.fit(decisions, codes)(decisions)
    assert_array_equal(probabilities[:100, 2], 0)
    assert np.isnan(probabilities[100:110]).all()
    assert_allclose(np.delete(probabilities, range(100, 110), 0).sum(axis=1), 1)
