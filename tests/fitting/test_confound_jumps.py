"""A jump at some value of a confound must not become a component of kernel CCA."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits

import mvdist
from mvdist.data.block import Block
from mvdist.features.splines import SplineBasis
from mvdist.fitting.confound_jumps import with_steps


def steps_in(views, confounds, **present):
    """Each step's column, and its threshold in that column's units."""
    values = {**views, "z": confounds}
    present = {view: present.get(view, np.ones(len(confounds), bool)) for view in values}
    sample = Block(np.arange(len(confounds)), values, present)
    basis = with_steps(SplineBasis.fit(confounds), sample, "z")
    scaled = basis.scaling(confounds)
    return sorted((c, confounds[scaled[:, c] <= cut, c].max()) for c, cut in basis.steps)


def test_unrelated_digits_that_both_darken_from_an_age_share_nothing(tmp_path):
    """With splines alone, the held-out correlation of these rows is 0.999."""
    rng = np.random.default_rng(0)
    age, digits = rng.integers(20, 80, (1700, 1)).astype(float), load_digits().data
    rows = {view: rng.permutation(digits)[:1700, 16:40] + 20 * (age > 50) for view in "ab"}
    rows["age"] = age
    model = mvdist.KernelCCA(1, n_landmarks=60, scale=False, confounds="age")
    model.fit({view: values[:800] for view, values in rows.items()}).save(tmp_path)
    new = {view: values[800:] for view, values in rows.items()}
    assert abs(model.cv_correlations_[0]) < 0.12
    assert abs(model.score(new)) < 0.12
    assert_allclose(mvdist.load_model(tmp_path).transform(new)["a"], model.transform(new)["a"])


def test_several_jumps_are_found_in_sparse_and_absent_views_too():
    rng = np.random.default_rng(0)
    confounds, (a, b) = (
        rng.integers(100, size=(900, 2)).astype(float),
        rng.normal(size=(2, 900, 30)),
    )
    a[:, :5] += 4 * (confounds[:, [0]] > 30) + np.sin(confounds[:, [1]] / 30)
    b[:, :5] += 4 * (confounds[:, [1]] > 70)
    a[::3] = np.nan
    found = steps_in({"a": a, "b": sparse.csr_array(b)}, confounds, a=~np.isnan(a[:, 0]))
    assert found == [(0, 30), (1, 70)]


@pytest.mark.parametrize("n_rows", [25, 100, 1000])
def test_curves_noise_and_constant_views_get_no_step(n_rows):
    rng = np.random.default_rng(0)
    age, (a, b) = rng.uniform(20, 80, (n_rows, 1)), rng.normal(size=(2, n_rows, 40))
    assert steps_in({"a": a + (age / 40) ** 2, "b": b, "c": 0 * b}, age) == []
    assert steps_in({"a": 0 * a, "b": 0 * b}, age) == []
