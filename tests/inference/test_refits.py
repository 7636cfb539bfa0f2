"""A refit is the model that the user would get from the same rows."""

import numpy as np
import pytest
from sklearn.base import clone

from mvdist import GCCA, CrossModalHashing, KernelCCA, RidgeCCA, SparseCCA, permutation_test
from mvdist.data.inputs import as_corpus
from mvdist.design.study import StudyDesign
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.inference.held_out_folds import for_refit, refitted_folds
from mvdist.selection.tuning import RidgeSearch


def weakly_linked_views(n_rows=60):
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(n_rows, 1))
    return {view: 0.5 * factor + rng.normal(size=(n_rows, 6)) for view in "xy"}


@pytest.mark.parametrize(
    "estimator",
    [RidgeCCA(), GCCA(route="rows"), SparseCCA(), KernelCCA(n_landmarks=10, scale=True)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_refit_scores_and_searches_as_an_ordinary_fit_does(estimator):
    views = weakly_linked_views()
    corpus = as_corpus(views)
    rows = for_refit(corpus.first_rows(60), corpus.views, StudyDesign())
    fold = refitted_folds(clone(estimator).fit(views), rows, StudyDesign())[0]
    is_training = ~np.isin(rows.block.ids, fold.rows.block.ids)
    ordinary = clone(estimator).fit(RowsInMemory(rows.block.take(is_training), corpus.views))
    for view in views:
        scores, vectors = ordinary.transform(views)[view], ordinary.embed(views)[view]
        np.testing.assert_allclose(fold.model.transform(views)[view], scores, atol=1e-9)
        # These are weighted by the held-out correlations, so a refit must nest its search too.
        np.testing.assert_allclose(fold.model.embed(views)[view], vectors, atol=1e-6)


@pytest.mark.parametrize(
    "estimator",
    [RidgeCCA(), GCCA(route="rows"), CrossModalHashing(), KernelCCA(n_landmarks=10, scale=True)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_later_refits_give_the_same_scores_without_nesting(estimator):
    views = weakly_linked_views()
    corpus = as_corpus(views)
    rows = for_refit(corpus.first_rows(60), corpus.views, StudyDesign())
    fold = refitted_folds(clone(estimator).fit(views), rows, StudyDesign())[-1]
    training = rows.block.take(~np.isin(rows.block.ids, fold.rows.block.ids))
    ordinary = clone(estimator).fit(RowsInMemory(training, corpus.views))
    for view, scores in ordinary.transform(views).items():
        np.testing.assert_allclose(fold.model.transform(views)[view], scores, atol=1e-9)


def test_only_the_first_refit_of_a_report_is_nested(monkeypatch):
    views = weakly_linked_views()
    corpus, model = as_corpus(views), RidgeCCA().fit(views)
    nested_searches, choose = [], RidgeSearch.choose

    def recorded(search):
        if search.hidden:
            nested_searches.append(search.hidden)
        return choose(search)

    monkeypatch.setattr(RidgeSearch, "choose", recorded)
    rows = for_refit(corpus.first_rows(60), corpus.views, StudyDesign())
    assert len(refitted_folds(model, rows, StudyDesign())) == 5
    assert sorted(map(sorted, nested_searches)) == [[0], [1], [2], [3], [4]]


def test_the_held_out_correlations_of_a_permutation_test_stay_nested():
    views = weakly_linked_views()
    shown = permutation_test(RidgeCCA(), views, 19).cv_correlations
    np.testing.assert_allclose(shown, RidgeCCA().fit(views).cv_correlations_, atol=1e-9)
