"""The basis of smooth functions, against SciPy's natural splines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from mvdist.features.splines import SplineBasis


def unexplained(terms, target):
    terms = np.c_[np.ones(len(terms)), terms]
    return target - terms @ np.linalg.lstsq(terms, target)[0]


def test_it_spans_the_natural_splines_on_its_knots_and_is_straight_beyond():
    rng = np.random.default_rng(0)
    basis = SplineBasis.fit(1e6 + rng.uniform(size=(1000, 1)))
    knots, inside = basis.knots[0], 1e6 + np.linspace(0.1, 0.9, 50)[:, None]
    spline = CubicSpline(knots, rng.normal(size=len(knots)), bc_type="natural")
    assert_allclose(unexplained(basis(inside), spline(basis.scaling(inside)[:, 0])), 0, atol=1e-9)
    assert_allclose(np.diff(basis(1e6 + np.c_[[2.0, 3, 4]]), 2, axis=0), 0, atol=1e-9)


def test_a_few_numbered_levels_can_each_have_any_effect():
    codes = np.arange(300) % 5
    terms = SplineBasis.fit(codes[:, None])(codes[:, None])
    assert_allclose(unexplained(terms, np.array([3.0, -1, 4, 1, -5])[codes]), 0, atol=1e-9)


@pytest.mark.parametrize(("n_rows", "width"), [(9, 5), (30, 7), (400, 12)])
def test_more_rows_afford_curves_and_then_products(n_rows, width):
    """Three batches, an age and a constant. No two batches are multiplied."""
    rows = np.c_[np.eye(3)[np.arange(n_rows) % 3], np.arange(n_rows) ** 0.5, np.ones(n_rows)]
    basis = SplineBasis.fit(rows)
    assert basis(rows).shape == (n_rows, basis.width)
    assert basis.width == width
