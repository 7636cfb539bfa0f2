"""Prediction, `partial_fit`, and `SplitViews` in scikit-learn's and dask-ml's tools."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mvdist
from mvdist import CCA, GCCA, InputError, RidgeCCA, SplitViews
from mvdist.methods import METHODS
from tests.support.assertions import assert_same_model
from tests.support.views import framed, linked_views

X, Y, Z = linked_views(300, (6, 5, 4))
TABLE = np.hstack([X, Y])
ACCUMULATING = [name for name in METHODS if getattr(mvdist, name).tags.partial_fit]


@pytest.mark.parametrize("count", [2, 5])
def test_cca_predicts_as_reduced_rank_regression(count):
    x, y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    fitted, root = x @ np.linalg.lstsq(x, y)[0], np.linalg.cholesky(y.T @ y).T
    axes = np.linalg.svd(fitted @ np.linalg.inv(root), full_matrices=False)[2][:count]
    expected = Y.mean(axis=0) + fitted @ np.linalg.inv(root) @ axes.T @ axes @ root
    assert_allclose(CCA(count).fit([X, Y]).predict([X, None]), expected, atol=1e-9)


def test_a_prediction_uses_the_views_that_each_row_has():
    model = GCCA().fit({"x": framed(X), "y": framed(Y), "z": framed(Z, "z")})
    x, y, z = model.transform([X, Y, Z])
    predicted = model.predict({"x": framed(X), "y": framed(Y)[:100]})
    assert list(predicted.columns) == ["z0", "z1", "z2", "z3"]
    for rows, given in ((slice(100), np.c_[x, y]), (slice(100, None), x)):
        scores = LinearRegression().fit(given, z).predict(given)
        expected = LinearRegression().fit(z, Z).predict(scores)
        assert_allclose(predicted.loc[framed(X).index][rows], expected[rows], atol=1e-9)
    assert_allclose(model.predict([X, Y, 0 * Z], "z")[:100], predicted.loc[framed(X).index][:100])
    before = model.predict([X, None, None], "y")
    model.fitted_ = model.fitted_.flipped(np.array([-1.0, 1]))
    assert_allclose(model.predict([X, None, None], "y"), before)
    with pytest.raises(InputError, match=r"target \(--target\) must name one of the views"):
        model.predict([X, None, None])
    of_partial_rows = GCCA(partial_rows=True).fit([X, Y, Z]).predict([X, None, None], "view1")
    assert_allclose(of_partial_rows, before, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("method", ACCUMULATING)
def test_batches_add_up_to_one_fit(method, tmp_path):
    model = mvdist.make_estimator(method, {"scale": True} if method == "RGCCA" else {})
    for rows in (slice(100), slice(100, 101), slice(101, None)):
        model = pickle.loads(pickle.dumps(model)).partial_fit([X[rows], Y[rows]])
    assert model.n_rows_ == 300
    assert_same_model(model, clone(model).fit([X, Y]))
    model.save(tmp_path / "model")
    for finished in (mvdist.load_model(tmp_path / "model"), model.fit([X, Y])):
        with pytest.raises(InputError, match="keep no moments"):
            finished.partial_fit([X, Y])


def test_a_batch_that_does_not_belong_changes_nothing():
    model = RidgeCCA().partial_fit({"x": framed(X[:100]), "y": framed(Y[:100])})
    for batch in ([X[:, 1:], Y], {"y": Y, "x": X}, [framed(X).iloc[:, ::-1], framed(Y)]):
        with pytest.raises(InputError, match=r"columns|order"):
            model.partial_fit(batch)
    with pytest.raises(InputError, match="only n_components may change"):
        model.set_params(random_state=1).partial_fit([X, Y])
    model.set_params(random_state=0, n_components=3).partial_fit([X[100:], Y[100:]])
    assert_same_model(model, RidgeCCA(3).fit([X, Y]))
    with pytest.raises(InputError, match="batch of more rows than columns"):
        CCA().partial_fit([X[:8], Y[:8]])


@pytest.mark.parametrize(
    ("table", "views"),
    [
        (TABLE, [6, 5]),
        (sparse.coo_matrix(TABLE), [slice(6), slice(6, None)]),
        (da.from_array(TABLE, chunks=100), {"a": range(6), "b": [6, 7, 8, 9, 10]}),
        (framed(TABLE).set_axis([0] * 300), [6, ["c6", "c7", "c8", "c9", "c10"]]),
    ],
)
def test_a_table_splits_into_the_same_model(table, views):
    expected, adapter = RidgeCCA().fit([X, Y]), SplitViews(RidgeCCA(), views)
    assert_allclose(adapter.fit_transform(table), np.hstack(expected.transform([X, Y])), atol=1e-9)
    assert adapter.score(table) == pytest.approx(expected.score([X, Y]))


def test_in_a_pipeline():
    table, labels = framed(TABLE), X[:, 0] > 0
    split = SplitViews(CCA(), {"x": list(table.columns[:6]), "y": 5})
    steps = make_pipeline(StandardScaler(), split, LogisticRegression())
    steps.set_output(transform="pandas").fit(table, labels)
    scores = np.hstack(CCA().fit_transform([X, Y]))
    assert_array_equal(
        steps.predict(table), LogisticRegression().fit(scores, labels).predict(scores)
    )
    assert list(steps[:2].transform(table)) == ["x_0", "x_1", "y_0", "y_1"]
    pd.testing.assert_frame_equal(split.transform(table.iloc[:, ::-1]), split.transform(table))


@pytest.mark.parametrize("library", ["sklearn", "dask_ml"])
def test_in_a_grid_search(library):
    from dask_ml.model_selection import GridSearchCV as DaskSearch

    shrinkages, folds = [0.0, 0.5, 1.0], KFold(3)
    search = (GridSearchCV if library == "sklearn" else DaskSearch)(
        SplitViews(RidgeCCA(scale=True), [6, 5]), {"estimator__shrinkage": shrinkages}, cv=folds
    )
    expected = [
        [
            RidgeCCA(shrinkage=shrinkage, scale=True).fit([X[a], Y[a]]).score([X[b], Y[b]])
            for a, b in folds.split(X)
        ]
        for shrinkage in shrinkages
    ]
    assert_allclose(search.fit(TABLE).cv_results_["mean_test_score"], np.mean(expected, axis=1))
    assert search.transform(TABLE).shape == (300, 4)


@pytest.mark.slow
def test_in_dask_ml_incremental():
    from dask_ml.wrappers import Incremental

    table = da.from_array(TABLE, chunks=(70, -1))
    wrapper = Incremental(SplitViews(RidgeCCA(), [6, 5])).fit(table)
    expected = RidgeCCA().fit([X, Y])
    assert_same_model(wrapper.estimator_.estimator_, expected)
    assert_allclose(wrapper.transform(table).compute(), np.hstack(expected.transform([X, Y])))


def test_labels_groups_and_clusters_pass_through():
    labels = (X[:, 0] > 0) + 2 * (Y[:, 1] > 0)
    split = SplitViews(mvdist.ClusterCCA(), [6, 5]).fit(framed(TABLE), labels, np.arange(300) // 3)
    expected = mvdist.ClusterCCA().fit([X, Y], labels, groups=np.arange(300) // 3)
    assert_same_model(split.estimator_, expected)
    assert not hasattr(split, "predict")
    clusters = SplitViews(mvdist.CCAClustering(), [6, 5]).fit(TABLE).predict(TABLE)
    assert_array_equal(clusters, mvdist.CCAClustering().fit_predict([X, Y]))


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ([6, 6], "not among the table's 11 columns"),
        ([slice(7), slice(6, None)], "'6' are in more than one view"),
        ([["c0"], ["c1"]], "needs a DataFrame"),
        (6, "views must be a list or dict"),
    ],
)
def test_wrong_columns_are_named(views, message):
    with pytest.raises(InputError, match=message):
        SplitViews(CCA(), views).fit(TABLE)
