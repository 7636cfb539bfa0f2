"""On few rows a search multiplies by the rows, and finds what it would with the matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from mvdist import SparseCCA
from mvdist.data.inputs import as_corpus
from mvdist.design.study import StudyDesign
from mvdist.inference.held_out_folds import for_refit
from mvdist.methods.sparse import fold_covariances
from mvdist.methods.sparse.fold_rows import FoldRows
from mvdist.methods.sparse.penalty_search import PenaltySearch
from tests.support.assertions import assert_same_model
from tests.support.views import in_batches, linked_views


@given(
    seed=st.integers(0, 999),
    n_rows=st.integers(0, 20),
    union=st.frozensets(st.integers(0, 4), min_size=1),
)
def test_a_union_has_the_scatter_of_its_rows_whatever_the_others_hold(seed, n_rows, union):
    rng = np.random.default_rng(seed)
    folds = rng.integers(5, size=n_rows)
    inside = np.isin(folds, list(union))
    values = rng.normal(size=(n_rows, 7)) * np.where(inside, 1, 1e12)[:, None] + 1e4
    centred = values[inside] - values[inside].sum(axis=0) / max(1, inside.sum())
    rows = FoldRows(np.split(values, [4], axis=1), folds)
    for weights in rng.normal(size=(2, 1, 7)):
        x, y = np.split(weights, [4], axis=1)
        scores = np.hstack([centred[:, :4] @ x.T, centred[:, 4:] @ y.T])
        with_columns = rows.column_products(1, {0: x, 1: y}, [union])
        assert_allclose(with_columns[:, 0], scores.T @ centred[:, 4:], atol=1e-8)
        with_scores = rows.score_products([x[None], y[None]], [union])
        assert_allclose(with_scores[0], scores.T @ scores, atol=1e-8)


@pytest.mark.parametrize("case", ["plain", "sparse", "groups", "confounds", "gaps"])
def test_rows_and_matrices_give_the_same_model(monkeypatch, case):
    views = dict(zip("xyz", linked_views(45, (60, 50, 40), noise=2), strict=True))
    views["x"][:, -1], views["y"][:, 0] = 0.1, views["y"][:, 0] + 1e5
    options, groups = {}, np.arange(45) % 15 if case == "groups" else None
    if case == "sparse":
        views["z"] = sparse.csr_array(views["z"].clip(min=0))
    if case == "confounds":
        views, options = in_batches([views["x"], views["y"]]), {"confounds": "covariates"}
    if case == "gaps":
        views["x"][:4] = views["z"][4:9] = np.nan

    built = []
    monkeypatch.setattr(
        fold_covariances, "FoldRows", lambda *given: built.append(given) or FoldRows(*given)
    )
    model = SparseCCA(**options).fit(views, groups=groups)
    assert built
    monkeypatch.setattr(fold_covariances.FoldCovariances, "_fold_rows", None)
    expected = SparseCCA(**options).fit(views, groups=groups)
    assert (model.selected_, model.penalty_) == (expected.selected_, expected.penalty_)
    assert_allclose(model.cv_correlations_, expected.cv_correlations_)
    assert_same_model(model, expected)


def test_a_refit_that_other_rows_judge_makes_the_same_choice_without_nesting(monkeypatch):
    corpus = as_corpus(linked_views(60, (20, 12), noise=2))
    rows = for_refit(corpus.first_rows(60), corpus.views, StudyDesign())
    n_searches, run = [], PenaltySearch.run

    def recorded(search):
        n_searches.append(len(search.folds.searches))
        return run(search)

    monkeypatch.setattr(PenaltySearch, "run", recorded)
    rows.is_judged_elsewhere = False
    nested = SparseCCA().fit(rows)
    rows.is_judged_elsewhere = True
    refit = SparseCCA().fit(rows)
    assert n_searches == [6, 1]
    for view, weights in nested.weights_.items():
        assert_allclose(refit.weights_[view], weights, atol=1e-9)
