"""`cross_validate` with a method of its own, against the same steps done on the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mvdist import InputError, as_corpus
from mvdist.reductions.combined import Together
from mvdist.reductions.folds import ByFold, fold_numbers
from mvdist.reductions.moments import JointMoments
from mvdist.selection.cross_validation import cross_validate
from mvdist.selection.folds import choose_folds

RIDGES = [0.1, 10.0, 100.0, 1e4]


def folds_of(x, y, wrap=lambda reduction: reduction):
    rows = as_corpus({"x": x, "y": y}).first_rows(len(x))
    by_fold = ByFold(wrap(JointMoments({"x": x.shape[1], "y": 1})), seed=0)
    return by_fold.summarise(rows), fold_numbers(rows.fold_keys(), 0)


def regress(moments, ridge):
    scatter = moments.scatter
    return np.linalg.solve(scatter[:-1, :-1] + ridge * np.eye(len(scatter) - 1), scatter[:-1, -1])


def correlate(slopes, moments):
    scatter = moments.scatter
    variance = slopes @ scatter[:-1, :-1] @ slopes
    return slopes @ scatter[:-1, -1] / np.sqrt(variance * scatter[-1, -1])


def regression_rows(n_rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 20)) * np.geomspace(3, 0.1, 20)
    return x, x[:, :3] @ np.ones((3, 1)) + 3 * rng.normal(size=(n_rows, 1))


@pytest.mark.parametrize(("n_rows", "nested"), [(150, True), (1500, False)])
def test_the_choice_and_scores_are_those_of_refitting_to_the_rows(n_rows, nested):
    x, y = regression_rows(n_rows)
    folds, fold_of_row = folds_of(x, y)

    def on_fold(ridge, fold, hidden=None):
        training, test = ~np.isin(fold_of_row, [fold, hidden]), fold_of_row == fold
        centred = x[training] - x[training].mean(axis=0)
        slopes = np.linalg.solve(centred.T @ centred + ridge * np.eye(20), centred.T @ y[training])
        return np.corrcoef(x[test] @ slopes[:, 0], y[test, 0])[0, 1]

    def mean(by_fold):
        weights = [np.sum(fold_of_row == fold) - 1 for fold in by_fold]
        return np.average(list(by_fold.values()), weights=weights)

    def choose(hidden=None):
        others = [fold for fold in range(5) if fold != hidden]
        return max(RIDGES, key=lambda ridge: mean({f: on_fold(ridge, f, hidden) for f in others}))

    ridge, scores = cross_validate(folds, regress, correlate, RIDGES)
    assert ridge == choose()
    expected = mean({f: on_fold(choose(f if nested else None), f) for f in range(5)})
    assert_allclose(scores, [expected])


def test_the_best_of_many_candidates_scores_nothing_on_noise():
    def score(column, moments):
        return correlate(np.eye(100)[column], moments)

    found = []
    for seed in range(8):
        noise = np.random.default_rng(seed).normal(size=(100, 101))
        folds = folds_of(noise[:, :100], noise[:, 100:])[0]
        found.append(cross_validate(folds, lambda _, column: column, score, range(100))[1])
    # The best of 100 columns reaches 0.25 on the folds that chose it.
    assert abs(np.mean(found)) < 0.1


def test_summaries_that_do_not_add_are_merged_by_their_reduction():
    def wrap(reduction):
        return Together({"all": reduction})

    x, y = regression_rows(150)
    expected = cross_validate(folds_of(x, y)[0], regress, correlate, RIDGES)
    ridge, scores = cross_validate(
        folds_of(x, y, wrap)[0],
        lambda summary, candidate: regress(summary["all"], candidate["ridge"]),
        lambda slopes, summary: correlate(slopes, summary["all"]),
        [{"ridge": ridge} for ridge in RIDGES],
        merge=wrap(JointMoments({"x": 20, "y": 1})).merge,
    )
    assert ridge == {"ridge": expected[0]}
    assert_allclose(scores, expected[1])


def test_rows_that_all_repeat_cannot_be_held_out():
    with pytest.raises(InputError, match="too few different rows"):
        cross_validate(folds_of(np.ones((50, 2)), np.ones((50, 1)))[0], regress, correlate, RIDGES)


def test_only_as_many_folds_are_scored_as_needed_and_outliers_come_last():
    sizes, spreads = [6000] * 5, [9.0, 0.0, 1.0, 1.0, 1.0]
    assert choose_folds(sizes, spreads, 30_000).visible() == [2, 3]
    assert choose_folds(sizes, spreads, 30_000, fewest=3).visible() == [2, 3, 4]
    assert choose_folds(sizes, spreads, n_independent=50).visible() == [2, 3, 4, 0]
