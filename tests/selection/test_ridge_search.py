"""The short cuts of the ridge search give what the plain computations do."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mvdist import as_corpus
from mvdist.fitting.fold_moments import fold_moments_of
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.criteria import sum_of_covariances, top_singular_triplets
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.linalg.whitening import spectrum
from mvdist.selection.held_out import HeldOutFold
from mvdist.selection.tuning import RidgeRequest, RidgeSearch

quick = settings(max_examples=25, deadline=None, derandomize=True)
seeds, flaws = st.integers(0, 1000), st.sampled_from(["none", "copy", "constant", "units", "rows"])


def flawed_covariance(rng, n_rows, widths, flaw):
    rows = rng.normal(size=(n_rows, sum(widths)))
    column = {"copy": rows[:, 1], "constant": 0, "units": 1e6 * rows[:, 0]}
    rows[:, 0] = column.get(flaw, rows[:, 0])
    if flaw == "rows":
        rows[0] = rows[1]
    return Covariance(n_rows, np.cov(rows.T), widths)


@quick
@given(seeds, st.integers(3, 20), flaws)
def test_axes_within_the_span_of_few_rows_are_the_usual_ones(seed, n_rows, flaw):
    matrix = flawed_covariance(np.random.default_rng(seed), n_rows, (40,), flaw).matrix
    expected, found = (spectrum(matrix, np.ones(40), count) for count in (np.inf, n_rows))
    assert_allclose(found.variances, expected.variances, rtol=1e-8)
    assert_allclose(np.abs(found.axes.T @ expected.axes), np.eye(expected.rank), atol=1e-7)


@quick
@given(seeds, st.integers(3, 30), flaws, st.sampled_from([(30, 20), (20, 10, 20)]))
def test_a_fold_scores_trials_as_its_covariance_does(seed, n_rows, flaw, widths):
    rng = np.random.default_rng(seed)
    fold = HeldOutFold(flawed_covariance(rng, n_rows, widths, flaw))
    for problem in [RidgeProblem(flawed_covariance(rng, n, widths, flaw)) for n in (12, 80)]:
        for scale in (True, "view"):
            asked = [Setting.additive(scale, 0.5)] * len(widths), sum_of_covariances, 4
            found = fold.of_scores(problem, asked[0], problem.solve_along_axes(*asked).weights)
            assert_allclose(found, fold.covariance.of_scores(problem.solve(*asked).weights), 1e-7)


def test_blocks_that_no_rows_could_give_have_no_equivalent_rows():
    assert Covariance(2, np.array([[1.0, 1.5], [1.5, 1.0]]), (1, 1)).equivalent_rows() is None


def test_a_fold_does_not_keep_a_problem_in_memory():
    rng = np.random.default_rng(0)
    fold = HeldOutFold(flawed_covariance(rng, 5, (20, 20), "none"))
    problem = RidgeProblem(flawed_covariance(rng, 30, (20, 20), "none"))
    trial = [Setting.additive(True, 1)] * 2
    fold.of_scores(problem, trial, problem.solve_along_axes(trial, sum_of_covariances, 2).weights)
    reference = weakref.ref(problem)
    del problem
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
@pytest.mark.parametrize("smallest", [0.1, 1e-9])
def test_most_of_the_singular_triplets_are_accurate_in_any_units(size, smallest):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(width, 12)))[0] for width in (20, 12))
    values = np.geomspace(1, smallest, 12)
    found_left, found, found_right = top_singular_triplets(size * left * values @ right.T, 10)
    assert_allclose(found / size, values[:10], rtol=1e-7)
    assert_allclose(found_left * (found_right * right[:, :10]).sum(axis=0), left[:, :10], atol=1e-7)


def counted_search(views, n_components):
    """Return a search on these rows, and a list that grows by one with each of its fits."""
    fits = []

    def criterion(*arguments):
        fits.append(None)
        return sum_of_covariances(*arguments)

    rows = as_corpus(views).first_rows(len(views[0]))
    validation = fold_moments_of(rows, 0).validation(criterion, n_components)
    return RidgeSearch(validation, [RidgeRequest(None, None)] * 2), fits


def test_nested_searches_skip_settings_that_are_far_behind_and_choose_the_same():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(100, 10))
    views = [shared @ rng.normal(size=(10, 60)) + 2 * rng.normal(size=(100, 60)) for _ in "xy"]
    (search, fits), (plain, plain_fits) = (counted_search(views, 10) for _ in range(2))
    for hidden in search.validation.folds.searches:
        expected = RidgeSearch(plain.validation, plain.requests, hidden).choose()
        assert search.choose_without(hidden) == expected
    assert len(fits) < 0.9 * len(plain_fits)


def test_a_nested_search_is_not_led_towards_the_choice_of_the_search_on_all_folds(shared):
    # Two of the nested searches stop at a local optimum, far behind the choice on all folds.
    rows = np.random.default_rng(0).permutation(2000)[:100]
    views = [np.loadtxt(shared / f"data/mfeat/mfeat-{name}")[rows] for name in ("fac", "fou")]
    search, _ = counted_search(views, 9)
    for hidden in search.validation.folds.searches:
        expected = RidgeSearch(search.validation, search.requests, hidden).choose()
        assert search.choose_without(hidden) == expected
