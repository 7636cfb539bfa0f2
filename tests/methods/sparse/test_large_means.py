"""Sparse views whose columns lie far from zero, as times and positions do."""

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits

from mvdist import SparseCCA


@pytest.mark.parametrize("budget", ["1GB", "10kB"])
def test_a_huge_mean_changes_no_correlation(budget):
    halves = np.hsplit(load_digits().data[:400], 2)
    offsets = 1e9 * (np.arange(32) % 3 == 1)
    model = SparseCCA(1, penalty=0.5, scale=True)
    with dask.config.set({"mvdist.summary-budget": budget}):
        expected = model.fit(halves).correlations_
        shifted = model.fit([sparse.csr_array(half + offsets) for half in halves]).correlations_
    assert_allclose(shifted, expected, rtol=1e-5)
