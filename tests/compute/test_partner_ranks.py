"""The ranks of partners against a table of all distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from mvdist.compute import partner_ranks as module


@given(
    seed=st.integers(0, 2**16),
    n_first=st.integers(1, 30),
    n_second=st.integers(1, 30),
    tile_cells=st.integers(1, 200),
)
def test_ranks_count_the_rows_that_are_no_further(seed, n_first, n_second, tile_cells):
    rng, n_pairs = np.random.default_rng(seed), min(n_first, n_second)
    first, second = (rng.integers(-3, 4, (n_rows, 3)) / 7 for n_rows in (n_first, n_second))
    distances = cdist(first, second).round(9)
    expected = [
        (table[:n_pairs] <= np.diag(distances)[:, None]).sum(axis=1)
        for table in (distances, distances.T)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_TILE_CELLS", tile_cells)
        assert_array_equal(module.partner_ranks(first, second), expected)
