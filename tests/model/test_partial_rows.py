"""`partial_rows="auto"` must use the same rows however they are given."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer

import mvdist

METHODS = [
    mvdist.GCCA(2, shrinkage=0.1, scale=True),
    mvdist.RGCCA(2, shrinkage=0.1, scale=True),
    mvdist.SparseCCA(1, penalty=0.6, scale=True),
    mvdist.KernelCCA(1, n_landmarks=20, gamma=0.05, shrinkage=0.1, scale=True),
    mvdist.CCAClustering(2, shrinkage=0.1, scale=True),
]


def tumours(n_complete):
    """Three views of ranks, in which every row after the first `n_complete` lacks one."""
    views = np.split(rankdata(load_breast_cancer().data[:300], axis=0), 3, axis=1)
    for number, view in enumerate(views):
        view[n_complete + number :: 3] = np.nan
    return views


def computed(views):
    return mvdist.from_function(
        lambda start, stop: [view[start:stop] for view in views], len(views[0]), block_rows=100
    )


@pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)
@pytest.mark.parametrize("n_complete", [0, 200])
def test_computed_rows_give_the_fit_of_arrays(method, n_complete):
    views = tumours(n_complete)
    model, expected = clone(method).fit(computed(views)), clone(method).fit(views)
    assert model.n_rows_ == 300
    assert_allclose(model.correlations_, expected.correlations_)


def test_dask_arrays_are_read_again_only_if_rows_lack_a_view(passes):
    for n_complete, n_passes in [(300, 1), (30, 2)]:
        passes.clear()
        lazy = [da.from_array(view, (100, -1)) for view in tumours(n_complete)]
        assert clone(METHODS[0]).fit(lazy).n_rows_ == 300
        assert len(passes) == n_passes


@pytest.mark.parametrize("method", METHODS[:2], ids=lambda method: type(method).__name__)
@pytest.mark.parametrize("n_complete", [100, 300])
def test_a_later_batch_may_lack_views(method, n_complete):
    views, model = tumours(n_complete), clone(method)
    for rows in (slice(100), slice(100, None)):
        model.partial_fit([view[rows] for view in views])
    expected = clone(method).fit(views)
    assert model.n_rows_ == 300
    assert_allclose(model.correlations_, expected.correlations_)
    assert_allclose(model.weights_["view0"], expected.weights_["view0"], atol=1e-6)
