"""How arrays and DataFrames become a corpus, and when they are refused."""

from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mvdist import CCA, DamagedDataError, InputError, MvdistWarning, RidgeCCA, as_corpus
from mvdist.data import id_join
from tests.support.assertions import assert_holds, contents
from tests.support.dense import qr_correlations
from tests.support.views import framed, linked_views

X, Y = linked_views(60)


def test_frames_are_outer_joined():
    x, y = framed(X)[:50], framed(Y)[20:].sample(frac=1, random_state=0)
    corpus = as_corpus({"x": x, "y": y}, block_rows=8)
    assert len(corpus) == 60
    assert_holds(corpus, x=x, y=y)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=60, freq="12h"),
        pd.MultiIndex.from_product([range(6), list("abcdefghij")]),
        pd.Index(np.arange(60) + 2**62),
        pd.Index(np.arange(60, dtype="u8") + np.uint64(2**63)),
        pd.Index(np.arange(60) / 2),
        pd.CategoricalIndex([f"{row:03d}" for row in range(60)]),
        pd.RangeIndex(60, name="id"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index_can_hold_the_ids(index):
    with pytest.warns(MvdistWarning, match="left out 30"):
        model = CCA().fit([pd.DataFrame(X, index), pd.DataFrame(Y, index)[::2][::-1]])
    assert_allclose(model.correlations_, qr_correlations(X[::2], Y[::2])[:2])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (framed(X), framed(Y).rename({"item3": "item4"}), "'view1' has repeated ids.*'item4'"),
        (framed(X), framed(Y, start=100), "no id in common.*'item0'.*'item100'"),
        (pd.DataFrame(X), framed(Y), "'view0' has no ids.*in doubt"),
        (pd.DataFrame(X), pd.DataFrame(Y, range(1, 61)), "'view0' has no ids.*in doubt"),
        (pd.DataFrame(X), pd.DataFrame(Y)[1:], "'view0' has no ids.*in doubt"),
        (X, pd.DataFrame(Y)[::-1], "'view0' has no ids.*in doubt"),
        (pd.DataFrame(X), pd.DataFrame(Y)[:50], "same number of rows"),
        (framed(X), framed(Y).rename({"item3": None}), "no id at row 3"),
        (framed(X), pd.DataFrame(Y, range(1, 61)), "integer ids and others have text"),
        (framed(X).assign(site="north"), framed(Y), "not real numbers: 'site'"),
        (X * 1j, Y, "complex128"),
        (X.astype(str), Y, "expected real numbers"),
        (X.reshape(60, 2, 3), Y, r"shape \(60, 2, 3\)"),
        (X[:, :0], Y, r"shape \(60, 0\)"),
        (da.from_array(X)[da.from_array(X)[:, 0] > 0], Y, "compute_chunk_sizes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_doubtful_views_are_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        CCA().fit([x, y])


def test_a_reordered_default_index_pairs_by_index_and_says_so():
    with pytest.warns(MvdistWarning, match="paired by index, not by position"):
        model = CCA().fit([pd.DataFrame(X), pd.DataFrame(Y)[::-1]])
    assert_allclose(model.correlations_, qr_correlations(X, Y)[:2])


def test_stray_values_are_named_by_id_and_column_name():
    y = framed(Y).astype("Float64")
    y.loc["item7", "c2"] = pd.NA
    with pytest.raises(InputError, match="'view1' has NaN at row 'item7', column 'c2'"):
        CCA().fit([framed(X), y[::-1]])


def test_masked_cells_count_as_nan():
    with pytest.raises(InputError, match="NaN at row 0, column 1"):
        CCA().fit([np.ma.masked_array(X, np.eye(60, 6, 1)), Y])


def test_other_columns_are_refused_at_transform():
    model = CCA().fit([framed(X), framed(Y)])
    assert list(model.weights_["view1"].index) == list(framed(Y).columns)
    with pytest.raises(InputError, match=r"lacks the columns 'c1' and has the unexpected .* 'z'"):
        model.transform([framed(X).rename(columns={"c1": "z"}), None])


def test_repeated_column_names_must_keep_their_order():
    x = framed(X).rename(columns={"c1": "c0"})
    model = CCA().fit([x, framed(Y)])
    assert_allclose(model.transform([x, None])[0], model.transform([X, None])[0])
    with pytest.raises(InputError, match="repeats a column name"):
        model.transform([x.iloc[:, ::-1], None])


def test_transform_needs_no_unique_index():
    queries = pd.concat([framed(X)] * 2)
    assert CCA().fit([X, Y]).transform([queries, None])[0].index.equals(queries.index)


def test_labels_follow_ids_and_only_none_is_unlabelled():
    labels = pd.Series({"item2": -1, "item1": np.nan, "item0": 4, "stranger": 9})
    corpus = as_corpus([framed(X), framed(Y)[::-1]], labels)
    assert contents(corpus)["labels"] == {"item0": 4, "item2": -1}


@pytest.mark.parametrize(
    ("views", "labels", "message"),
    [
        ([X, Y], [1, 2], "2 values for 60 rows"),
        ([X, Y], Y, r"fit\(\[X, Y\]\)"),
        ([framed(X), framed(Y)[::-1]], np.arange(60), "Series indexed by id"),
        ([X, Y], framed(Y)["c0"], "in doubt"),
        ([framed(X), framed(Y)], pd.Series(range(60)), "in doubt"),
    ],
)
def test_labels_that_cannot_be_paired_are_refused(views, labels, message):
    with pytest.raises(InputError, match=message):
        as_corpus(views, labels)


def test_per_view_parameters_go_by_order_or_name():
    by_name = RidgeCCA(shrinkage={"y": 0.5, "x": "auto"}, scale=[True, False]).fit({"x": X, "y": Y})
    assert by_name.shrinkage_["y"] == 0.5
    series = RidgeCCA(shrinkage=pd.Series({"y": 0.9, "x": 0.1})).fit({"x": X, "y": Y})
    assert series.shrinkage_ == {"x": 0.1, "y": 0.9}
    assert by_name.scale_ == {"x": True, "y": False}
    with pytest.raises(InputError, match="names 'z', but the views are 'x', 'y'"):
        RidgeCCA(shrinkage={"z": 0.5}).fit({"x": X, "y": Y})


@pytest.mark.parametrize(
    ("options", "chunk"),
    [({}, "c/1/0"), ({"zarr_format": 2}, "1.0"), ({"shards": (40, 6)}, "c/1/0")],
)
def test_a_gap_in_a_users_zarr_array_is_refused(tmp_path, options, chunk):
    array = zarr.create_array(tmp_path, name="deep/x", data=X, chunks=(20, 6), **options)
    assert_allclose(CCA().fit([array, Y]).correlations_, qr_correlations(X, Y)[:2])
    (tmp_path / "deep/x" / chunk).unlink()
    with pytest.raises(DamagedDataError, match=f"chunk {chunk} of its Zarr array is missing"):
        CCA().fit([array, Y])


@given(
    st.lists(st.lists(st.text("ab7", max_size=3), unique=True, max_size=12), min_size=1, max_size=3)
)
def test_the_join_is_exact_even_when_keys_collide(views):
    def few_keys(ids, attempt):
        return real(ids, attempt) % np.uint64(4 ** (attempt + 1))

    indexes, real = [pd.Index(ids, dtype=object) for ids in views], id_join._keys
    with mock.patch.object(id_join, "_keys", few_keys):
        joined, positions = id_join.outer_join(indexes)
        everything = indexes[0].append(indexes[1:])
        assert list(id_join.repeated(everything)) == list(np.flatnonzero(everything.duplicated()))
    assert list(joined) == list(everything.unique())
    for ids, found in zip(views, positions, strict=True):
        assert list(found) == [ids.index(row_id) if row_id in ids else -1 for row_id in joined]


@pytest.mark.parametrize("stray", [np.nan, np.inf, -np.inf])
def test_float16_rows_are_checked_as_others_are(stray):
    x = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float16)
    x[3], x[4, :2] = np.nan, (65504, -65504)
    assert as_corpus([x[:, ::2]]).first_rows(50).present["view0"].sum() == 49
    x[7, 2] = stray
    with pytest.raises(InputError, match="at row 7, column 1"):
        as_corpus([x[:, ::2]]).first_rows(50)
