"""Whitening kernel features after the pass gives the moments of whitened rows."""

import numpy as np
from numpy.testing import assert_allclose

from mvdist.data.block import Block
from mvdist.features.kernels import Kernel
from mvdist.features.nystroem import Nystroem, input_scaling
from mvdist.fitting.fold_moments import feature_moments, fold_moments_of
from tests.support.views import digit_halves


def test_whitening_the_moments_equals_whitening_the_rows():
    views = dict(zip("ab", digit_halves(), strict=True))
    views["smooth"] = views["a"][:, 2:3] + views["b"][:, 5:6] / 17
    views["c"] = views["a"][::-1]
    features = {}
    for view, rows in views.items():
        scaling = input_scaling(rows, False, "rbf")
        features[view] = Nystroem.fit(scaling, Kernel("rbf", 1e-3), scaling(rows[:60]))
    assert [feature_map.can_whiten_late for feature_map in features.values()] == [
        True,
        True,
        False,
        True,
    ]
    rows = Block(np.arange(1797), views, {view: np.ones(1797, bool) for view in views})
    late = feature_moments(features, lambda maps: fold_moments_of(rows, 0, maps))
    for actual, expected in zip(
        late.folds.parts, fold_moments_of(rows, 0, features).folds.parts, strict=True
    ):
        assert_allclose(actual.mean, expected.mean, atol=1e-10)
        assert_allclose(actual.scatter, expected.scatter, atol=1e-9)


def test_damping_a_few_directions_lets_a_wide_kernel_be_whitened_late():
    views = dict(zip("ab", digit_halves(), strict=True))
    features = {}
    for view, rows in views.items():
        scaling = input_scaling(rows, False, "rbf")
        features[view] = Nystroem.fit(scaling, Kernel("rbf", 2e-4), scaling(rows[:400]))
        assert 1 < len(features[view].damping.factors) <= 50
    rows = Block(np.arange(1797), views, {view: np.ones(1797, bool) for view in views})
    late = feature_moments(features, lambda maps: fold_moments_of(rows, None, maps)).moments
    expected = fold_moments_of(rows, None, features).moments
    assert_allclose(late.mean, expected.mean, atol=1e-10)
    assert_allclose(late.scatter, expected.scatter, atol=1e-9)
