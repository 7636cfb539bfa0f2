"""A refit that other rows judge skips the nested searches, which change nothing that it is for."""

import numpy as np
import pytest

from mvdist import GCCA, KernelCCA, RidgeCCA, SparseCCA, permutation_test
from mvdist.data.inputs import as_corpus
from mvdist.design.study import StudyDesign
from mvdist.inference.held_out_folds import for_judged_refit, for_refit
from mvdist.selection.folds import NO_FOLDS, ScoredFolds


def weakly_linked_views(n_rows=60):
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(n_rows, 1))
    return {view: 0.5 * factor + rng.normal(size=(n_rows, 6)) for view in "xy"}


@pytest.mark.parametrize(
    "estimator",
    [RidgeCCA(), GCCA(route="rows"), SparseCCA(), KernelCCA(n_landmarks=10, scale=True)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_judged_refit_gives_the_same_scores_from_one_search(estimator, monkeypatch):
    views = weakly_linked_views()
    corpus = as_corpus(views)
    rows = corpus.first_rows(60), corpus.views, StudyDesign()
    hidden_folds, hidden_for = set(), ScoredFolds.hidden_for

    def recorded(folds, fold):
        hidden_folds.add(hidden_for(folds, fold))
        return hidden_for(folds, fold)

    monkeypatch.setattr(ScoredFolds, "hidden_for", recorded)
    judged = estimator.fit(for_judged_refit(*rows)).transform(views)
    assert hidden_folds == {NO_FOLDS}
    nested = estimator.fit(for_refit(*rows)).transform(views)
    assert len(hidden_folds) == 6
    for view in views:
        np.testing.assert_allclose(judged[view], nested[view], atol=1e-9)


def test_the_held_out_correlations_of_a_permutation_test_stay_nested():
    views = weakly_linked_views()
    shown = permutation_test(RidgeCCA(), views, 19).cv_correlations
    np.testing.assert_allclose(shown, RidgeCCA().fit(views).cv_correlations_, atol=1e-9)
