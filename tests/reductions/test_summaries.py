"""Moments, folds, samples and hashes have the values that they should."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mvdist.data.block import Block
from mvdist.data.hashing import digest_rows, hash_names
from mvdist.reductions.folds import fold_numbers
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.samples import RowSample
from tests.support.laws import WIDTHS, blocks


@given(block=blocks())
def test_moments_are_those_of_the_complete_rows(block):
    rows = np.hstack(list(block.values.values()))
    rows = rows[~np.isnan(rows).any(axis=1)]
    moments = JointMoments(WIDTHS).summarise(block)
    assert moments.n_rows == len(rows)
    if len(rows) > 1:
        assert_allclose(moments.mean, rows.mean(axis=0), atol=1e-12)
        assert_allclose(moments.covariance([3, 2]).matrix, np.cov(rows.T), atol=1e-9)


def all_present(values):
    return Block(np.arange(len(values)), {"a": values}, {"a": np.ones(len(values), bool)})


def test_folds_are_even_on_rows_that_differ_little():
    bits = (np.arange(2**14)[:, None] >> np.arange(14)) & 1
    for values in (bits, 2.0 * bits - 1):
        assert len(np.unique(digest_rows(values))) == len(values)
        counts = np.bincount(fold_numbers(all_present(values).fold_keys(), 0).astype(int))
        assert_allclose(counts / len(values), 0.2, atol=0.015)


def test_a_sample_is_uniform_and_follows_the_seed():
    block = all_present(np.zeros((20_000, 1)))
    first, second = (RowSample({"a": 1}, 2000, seed).summarise(block).rows.ids for seed in (0, 1))
    assert_allclose(np.bincount(first // 5000) / 2000, 0.25, atol=0.03)
    assert len(np.intersect1d(first, second)) == pytest.approx(200, abs=50)


def test_digests_ignore_dtype_sparsity_and_the_sign_of_zero():
    values = np.random.default_rng(0).integers(0, 3, size=(50, 4))
    for same in (values.astype("u1"), np.where(values, values, -0.0), sparse.csr_array(values)):
        assert_array_equal(digest_rows(same), digest_rows(values))


def test_hashes_never_change():
    assert digest_rows(np.array([[1.5, 0, -2]])).tolist() == [4968908121140419780]
    assert hash_names(np.array([7])).tolist() == [7191089600892374487]
    assert hash_names(np.array(["sample é"], object)).tolist() == [3015525206834875623]
