"""Tests and intervals say what a component rests on, and which pair of views has it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import mvdist

RESAMPLING = [
    partial(mvdist.bootstrap, n_resamples=39),
    partial(mvdist.permutation_test, n_permutations=19),
]


@pytest.mark.parametrize("resample", RESAMPLING)
def test_wild_rows_are_named_by_their_ids(resample):
    ids = [f"patient {number}" for number in range(80)]
    views = [pd.DataFrame(view, ids) for view in np.random.default_rng(0).normal(size=(2, 80, 4))]
    for view in views:
        view.loc["patient 17"] += 30
    assert "Component 1 rests on 1 row" in (printed := repr(resample(mvdist.CCA(1), views)))
    assert "patient 17" in printed


@pytest.mark.parametrize("resample", RESAMPLING)
def test_a_factor_that_two_of_three_views_share_has_their_correlation(resample):
    x, y, z = np.random.default_rng(0).normal(size=(3, 100, 3))
    z[:, :2] = x[:, :2].sum(axis=1, keepdims=True) + 0.6 * z[:, :2]
    model = mvdist.GCCA(1, shrinkage=0).fit(views := {"x": x, "y": y, "z": z})
    correlation = np.corrcoef(*(model.transform(views)[view][:, 0] for view in "xz"))[0, 1]
    assert correlation > 0.9
    assert f"'x' and 'z': {correlation:.2f} in training and 0.9" in repr(resample(model, views))
