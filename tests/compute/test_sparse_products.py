"""Sparse views give the products of dense ones."""

from numpy.testing import assert_allclose
from scipy import sparse

import mvdist


def test_sparse_views_without_a_full_column_give_the_dense_answer():
    views = [sparse.random_array((2000, 50), density=0.02, rng=seed).tocsr() for seed in (0, 1)]
    expected = mvdist.CCA().fit([view.toarray() for view in views])
    assert_allclose(mvdist.CCA().fit(views).correlations_, expected.correlations_)
