import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits, load_iris, load_wine

import mvdist
from mvdist.design.columns import standardised
from mvdist.design.zero_sums import zero_sum_batches
from mvdist.engine.inspection import inspect_design
from tests.support.dependent_rows import corrected, replicates, series, without_batch_means


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def design_of(views, y=None, groups=None, confounds=None, ordered=None):
    return inspect_design(mvdist.as_corpus(views, y, groups), confounds, ordered)


def assert_same_partition(actual, expected):
    assert_array_equal(pd.factorize(actual)[0], pd.factorize(expected)[0])


@pytest.mark.parametrize(("n_each", "width", "noise"), [(2, 8, 1e-7), (3, 20, 0.2), (4, 300, 0.5)])
def test_replicates_in_any_order_are_found_whole(rng, n_each, width, noise):
    subjects = rng.permutation(np.arange(40).repeat(n_each))
    design = design_of(replicates(rng, subjects, width, noise))
    assert_same_partition(design.near_copies.numbers(np.arange(len(subjects))), subjects)
    assert not (design.series or design.batches)


def test_replicates_of_only_some_rows_join_the_groups_that_were_given(rng):
    subjects = np.r_[np.arange(60), 0, 1, 2]
    families = np.r_[np.arange(60) // 2, 100, 101, 102]
    views = replicates(rng, subjects, 100)
    grouped = design_of(views, groups=families).grouped(
        mvdist.as_corpus(views, None, families).first_rows(63)
    )
    assert_same_partition(grouped.groups, np.r_[np.arange(60) // 2, 0, 0, 1])
    assert not design_of(views, groups=subjects)


def test_replicates_are_found_beyond_the_first_rows(rng):
    subjects = np.arange(1100).repeat(2)
    views = replicates(rng, subjects, 1000)
    assert design_of(views).near_copies.n_sets == 1100


def test_missing_cells_hide_nothing(rng):
    views = replicates(rng, np.arange(60) % 30)
    views[0][rng.random(views[0].shape) < 0.05] = np.nan
    model = mvdist.RidgeCCA(1, shrinkage=0.1, scale=True, preprocess="fill").fit(views)
    assert model.design_.near_copies.n_sets == 30


def test_sparse_and_dense_counts_give_the_same_sets(rng):
    counts = (rng.random((2, 50, 600)) < 0.1)[:, np.arange(100) % 50] * rng.poisson(
        9, (2, 100, 600)
    )
    for views in (list(counts), list(map(sparse.csr_array, counts))):
        assert_same_partition(
            design_of(views).near_copies.numbers(np.arange(100)), np.arange(100) % 50
        )


@pytest.mark.parametrize("rho", [0.5, 0.9, 0.99, 1])
def test_a_series_is_found_and_nothing_else(rng, rho):
    design = design_of(series(rng, 300, 10, rho))
    assert design.series.evidence == "found"
    assert not (design.near_copies or design.batches)
    assert "ordered=False" in str(design)


def test_the_dependence_length_is_where_the_autocorrelation_is_a_tenth(rng):
    found = design_of(series(rng, 2000, 10, 0.8)).series.dependence_length
    assert abs(found - np.log(0.1) / np.log(0.8)) < 2


def test_a_series_in_few_columns_is_found_but_not_one_in_a_single_view(rng):
    views = [np.c_[view, rng.normal(size=(300, 60))] for view in series(rng, 300, 1)]
    assert design_of(views).series
    assert not design_of([views[0], views[1][:, 1:]])


def test_a_weak_series_counts_beside_a_strong_one(rng):
    draws = [[series(rng, 100, 2, rho)[0] for rho in (0.95, 0.3)] for _ in range(10)]
    assert sum(bool(design_of(views).series) for views in draws) >= 9


def test_a_bare_trend_is_unsure_unless_it_is_a_confound(rng):
    time = np.linspace(0, 3, 200)[:, None]
    views = {view: time * rng.normal(size=5) + rng.normal(size=(200, 5)) for view in "xy"}
    assert design_of(views).series.evidence == "unsure"
    assert not design_of(views | {"time": time}, confounds="time")


def test_stacked_subjects_are_a_series_unless_they_are_groups(rng):
    views = list(np.concatenate([series(rng, 20) for _ in range(20)], axis=1))
    assert design_of(views).series
    assert not design_of(views, groups=np.arange(400) // 20)


def test_ordered_overrules_the_rows(rng):
    assert not design_of(series(rng), ordered=False)
    assert design_of(series(rng, rho=0), ordered=True).series.evidence == "given"
    with pytest.raises(mvdist.InputError, match="ordered must be True"):
        design_of(series(rng), ordered="yes")


@pytest.mark.parametrize("classes", [np.arange(120) // 20, np.arange(120) % 6])
@pytest.mark.parametrize("spread", [1.5, 8])
def test_classes_are_neither_copies_nor_a_series(rng, classes, spread):
    means = spread * rng.normal(size=(2, 6, 12))
    assert not design_of(list(means[:, classes] + rng.normal(size=(2, 120, 12))))


def test_rows_sorted_by_a_column_and_coarse_views_are_independent(rng):
    factor = rng.normal(size=(200, 1))
    views = factor + 0.5 * rng.normal(size=(2, 200, 4))
    assert not design_of(list(views[:, np.argsort(views[0, :, 0])]))
    assert not design_of(list(views.round()))
    assert not design_of(np.hsplit(load_iris().data, 2))


@pytest.mark.parametrize(
    "saved", [np.asarray, np.float32, lambda view: (view * np.arange(1, 31) + 50).round(2)]
)
def test_regressed_batches_are_recovered_after_saving(rng, saved):
    basis = design_of(list(map(saved, corrected(rng)))).batches.columns(np.arange(48))
    same_batch = np.arange(48) % 8 == np.arange(48)[:, None] % 8
    assert_allclose(basis @ basis.T / 48, same_batch / 6 - 1 / 48, atol=1e-3)


def test_partly_removed_batches_are_found_and_also_under_rounded_copies(rng):
    raw, batches = rng.normal(size=(2, 60, 200)), np.arange(60) % 6
    views = np.array(without_batch_means(raw, batches))
    assert design_of(list(0.8 * views + 0.2 * raw)).batches.rank == 5
    design = design_of([np.vstack([view, view.astype("f4")]) for view in views])
    assert (design.batches.rank, design.near_copies.n_sets) == (5, 60)


def test_other_reasons_for_a_low_rank_are_no_batches(rng):
    x, y = corrected(rng, width=60)
    assert not design_of([x, rng.normal(size=(48, 4))])
    narrow = rng.normal(size=(48, 30))
    assert not design_of([narrow, narrow @ rng.normal(size=(30, 30))])
    assert not design_of(list(rng.normal(size=(2, 48, 15)) @ rng.normal(size=(2, 15, 90))))
    assert not design_of({"x": x, "y": y, "z": np.eye(8)[np.arange(48) % 8]}, confounds="z")
    quiet = np.where(np.arange(48) % 3, 1, 0.1)[:, None]
    assert not design_of(list(quiet * rng.normal(size=(2, 48, 200))))


def test_sorted_rows_with_little_dependence_left_are_no_series():
    assert not design_of(np.hsplit(load_wine().data, [6]))
    x, outcome = load_diabetes(return_X_y=True)
    assert not design_of(np.hsplit(x[np.argsort(x[:, 2], kind="stable")], 2))
    # Sorting by something unrecorded gives the same rows as a trend would.
    assert (
        design_of(np.hsplit(x[np.argsort(outcome, kind="stable")], 2)).series.evidence == "unsure"
    )
    x = load_digits().data
    assert not design_of(np.hsplit(x[np.argsort(x[:, 2], kind="stable")], 2))


def test_columns_that_grow_smoothly_do_not_sort_the_rows(rng):
    growth = np.exp(np.cumsum(rng.uniform(0.02, 0.04, (60, 3)), axis=0))
    assert design_of([growth, series(rng, 60, 3, 1)[0]]).series


def test_a_series_that_was_measured_twice_has_replicates(rng):
    views = [np.vstack([view, view + rng.normal(size=view.shape)]) for view in series(rng)]
    design = design_of(views)
    assert_same_partition(design.near_copies.numbers(np.arange(300)), np.arange(300) % 150)
    assert design.series


@pytest.mark.parametrize("batches", [np.arange(100) % 10, np.repeat(range(4), [10, 35, 25, 30])])
def test_batches_in_turn_or_in_runs_are_found_in_narrow_views(rng, batches):
    views = without_batch_means(rng.normal(size=(2, 100, 6)), batches)
    basis = design_of([view.round(3) + 5 for view in views]).batches.columns(np.arange(100))
    same_batch = batches == batches[:, None]
    assert_allclose(basis @ basis.T / 100, same_batch / same_batch.sum(0) - 1 / 100, atol=1e-9)
    assert not design_of([views[0], rng.normal(size=(100, 6))])


@pytest.mark.parametrize("halves", [np.s_[:, :4, :], np.s_[:, :, :4]])
def test_sorted_digits_are_classes_although_their_writers_come_in_runs(halves):
    digits = load_digits()
    images = digits.images[np.argsort(digits.target, kind="stable")]
    views = [part[halves].reshape(len(images), -1) for part in (images, images[:, ::-1, ::-1])]
    assert not design_of(views)


def test_a_noisy_class_before_a_quiet_one_is_no_series(rng):
    is_noisy = (np.arange(600) < 150)[:, None]
    assert not design_of(
        list(is_noisy * (2 + rng.standard_t(2, (2, 600, 8))) + series(rng, 600, 8, 0))
    )


@pytest.mark.parametrize(("n_subjects", "n_each"), [(12, 10), (20, 10), (20, 20), (30, 4)])
def test_subjects_in_consecutive_rows_are_no_classes(rng, n_subjects, n_each):
    assert design_of(replicates(rng, np.arange(n_subjects).repeat(n_each), 10, 1)).series


@pytest.mark.parametrize(("n_each", "width", "noise"), [(2, 100, 1), (3, 80, 1), (2, 1000, 2)])
def test_replicates_as_noisy_as_the_samples_differ_are_found_whole(rng, n_each, width, noise):
    subjects = rng.permutation(np.arange(40).repeat(n_each))
    copies = design_of(replicates(rng, subjects, width, noise)).near_copies
    assert_same_partition(copies.numbers(np.arange(len(subjects))), subjects)


def test_subjects_with_more_rows_than_the_others_are_sets_too(rng):
    subjects = np.arange(21).repeat(np.resize(np.arange(3, 10), 21))
    design = design_of(replicates(rng, subjects, 50, 0.8))
    assert_same_partition(design.near_copies.numbers(np.arange(len(subjects))), subjects)
    assert not design.batches


@pytest.mark.parametrize("n_rounds", [2, 3])
def test_a_table_that_is_too_large_to_inspect_whole_is_found_on_its_copy(rng, n_rounds):
    subjects = np.arange(n_rounds * 10_001) % 10_001
    corpus = mvdist.as_corpus(replicates(rng, subjects, 5, 0.01), block_rows=3000)
    assert_same_partition(
        inspect_design(corpus).near_copies.numbers(np.arange(len(subjects))), subjects
    )


@pytest.mark.parametrize(("n_batches", "width"), [(10, 30), (25, 10), (4, 42)])
def test_shuffled_batches_are_found_in_narrow_views(rng, n_batches, width):
    batches = rng.permutation(np.arange(100) % n_batches)
    views = without_batch_means(rng.normal(size=(2, 100, width)), batches)
    basis = design_of([view.round(3) for view in views]).batches.columns(np.arange(100))
    same_batch = batches == batches[:, None]
    assert_allclose(basis @ basis.T / 100, same_batch / same_batch.sum(0) - 1 / 100, atol=1e-9)


def test_columns_that_are_nearly_the_same_do_not_add_up_to_batches(rng):
    for factor in rng.normal(size=(20, 1000, 1)):
        assert not design_of(list(factor + 0.003 * rng.normal(size=(2, 1000, 5))))


def test_rows_from_anywhere_are_the_same_in_every_kind_of_corpus(rng, tmp_path):
    views = series(rng, 50)
    mvdist.ingest(tmp_path, [view[:22] for view in views])
    mvdist.ingest(tmp_path, [view[22:] for view in views])
    lazy = mvdist.as_corpus([da.from_array(view, (7, -1)) for view in views])
    for corpus in (mvdist.as_corpus(views, block_rows=7), lazy, mvdist.open_corpus(tmp_path)):
        for start in (0, 20, 22, 45):
            rows = corpus.rows_from(start, 10)
            assert_array_equal(rows.ids, np.arange(50)[start : start + 10])
            assert_array_equal(next(iter(rows.values.values())), views[0][start : start + 10])


@pytest.mark.parametrize(
    ("n_rows", "size", "width", "wildest"),
    [(2000, 5, 100, 1), (400, 25, 100, 1), (300, 6, 30, 1000), (60, 2, 5, 1)],
)
def test_every_shuffled_batch_is_found_in_many_rows_and_beside_a_wild_one(
    rng, n_rows, size, width, wildest
):
    batches = rng.permutation(np.arange(n_rows) // size)
    raw = rng.normal(size=(2, n_rows, width))
    raw[:, 0] *= wildest ** (np.arange(width) % 2)
    views = [standardised(view) for view in without_batch_means(raw, batches)]
    assert_same_partition(zero_sum_batches(views), batches)


def test_batches_are_not_sought_where_the_gram_matrix_rules_them_out(rng, monkeypatch):
    monkeypatch.delattr("mvdist.design.batches.zero_sum_batches")
    assert not design_of(list(rng.normal(size=(2, 50, 100))))
