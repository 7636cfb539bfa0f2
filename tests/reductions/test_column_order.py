"""The order of a view's columns changes neither the folds nor the model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mvdist
from mvdist.data import hashing
from mvdist.data.inputs import as_corpus
from mvdist.engine.fold_hashing import choose_fold_hashing
from mvdist.reductions.folds import fold_numbers


def related(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(n_rows, 1))
    return [shared * rng.normal(size=width) + rng.normal(size=(n_rows, width)) for width in (9, 7)]


KINDS = {
    "measurements": lambda view: view,
    "counts": lambda view: np.exp(view / 2).astype(np.uint8),
    "binary": lambda view: view > 0,
    "sparse": lambda view: sparse.csr_array((view > 0.5).astype(float)),
    "one-hot": lambda view: np.eye(view.shape[1])[view.argmax(axis=1)],
    "quantiles": lambda view: np.sqrt(view.argsort(axis=1).argsort(axis=1)),
}


def folds_of(views, **options):
    corpus = as_corpus(views, **options)
    block = choose_fold_hashing(corpus, grows=False)(corpus.first_rows(len(corpus)))
    return fold_numbers(block.fold_keys(), 0)


@pytest.mark.parametrize("n_rows", [300, 3000])
@pytest.mark.parametrize("kind", KINDS)
def test_folds_ignore_the_order_of_columns_and_rows_and_are_even(kind, n_rows):
    x, y = map(KINDS[kind], related(n_rows))
    rng = np.random.default_rng(1)
    folds, rows = folds_of([x, y]), rng.permutation(n_rows)
    shuffled = [view[rows][:, rng.permutation(view.shape[1])] for view in (x, y)]
    assert_array_equal(folds_of(shuffled, block_rows=77), folds[rows])
    # One-hot rows are of 63 kinds only.
    assert np.bincount(folds.astype(int), minlength=5).max() < (0.45 * n_rows)
    if kind != "one-hot":
        assert np.bincount(folds.astype(int), minlength=5).min() > 0.13 * n_rows


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["measurements", "binary"])
@pytest.mark.parametrize("method", ["RidgeCCA", "GCCA", "KernelCCA"])
def test_the_model_is_the_same(method, kind):
    x, y = map(KINDS[kind], related(60))
    first, second = (getattr(mvdist, method)(2).fit([view, y]) for view in (x, x[:, ::-1]))
    assert_allclose(second.correlations_, first.correlations_, atol=1e-6)
    assert_allclose(second.cv_correlations_, first.cv_correlations_, atol=1e-6)


@pytest.mark.parametrize("kind", ["measurements", "binary"])
def test_wide_views_have_the_same_folds_in_any_order(kind):
    x, y = map(KINDS[kind], related(60))
    options = {"shrinkage": 0.3}
    expected = mvdist.RidgeCCA(2, route="rows", **options).fit([x, y])
    model = mvdist.RidgeCCA(2, route="rows", **options).fit([x[:, ::-1], y])
    assert_allclose(model.cv_correlations_, expected.cv_correlations_, atol=1e-6)


@pytest.mark.parametrize("kind", ["measurements", "binary"])
def test_arrays_frames_and_a_stored_corpus_give_one_model(kind, tmp_path):
    arrays = [KINDS[kind](view) for view in related(400)]
    expected = mvdist.RidgeCCA(2).fit(arrays).cv_correlations_
    x, y = (pd.DataFrame(view).add_prefix("c") for view in arrays)
    for views in ([x, y], mvdist.ingest(tmp_path / "corpus.zarr", [x.iloc[:, ::-1], y])):
        assert_allclose(mvdist.RidgeCCA(2).fit(views).cv_correlations_, expected, atol=1e-8)


@pytest.mark.parametrize("kind", ["measurements", "binary"])
def test_batches_give_one_model_in_any_order_of_named_columns(kind):
    x, y = (pd.DataFrame(KINDS[kind](view)).add_prefix("c") for view in related(400))
    expected = mvdist.RidgeCCA(2).partial_fit([x, y]).cv_correlations_
    in_batches = mvdist.RidgeCCA(2)
    for rows in (slice(200), slice(200, None)):
        in_batches.partial_fit([x.iloc[rows, ::-1], y[rows]])
    assert_allclose(in_batches.cv_correlations_, expected, atol=1e-8)


def test_repeated_rows_share_a_fold():
    x, y = (np.vstack([view, view]) for view in related(100))
    folds = folds_of([x > 0, y])
    assert_array_equal(folds[:100], folds[100:])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    arrays.arrays(
        st.sampled_from(["f2", "f4", ">f4", "f8", "u1", "i8", "?"]),
        st.tuples(*[st.integers(1, 9)] * 2),
    )
)
def test_compiled_hashes_are_the_stored_ones(values):
    values = np.where(np.isnan(values), np.zeros_like(values), values).astype(values.dtype)
    multipliers = hashing.scramble(np.arange(values.shape[1])) | np.uint64(1)
    expected = hashing._sum_rows(values, multipliers)
    assert_array_equal(hashing._sum_rows_compiled(np.asfortranarray(values), multipliers), expected)
