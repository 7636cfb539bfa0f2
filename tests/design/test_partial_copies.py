"""Rows that are equal in only some of their views must share a fold."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_breast_cancer

import mvdist
from mvdist.data.inputs import as_corpus
from mvdist.engine.inspection import inspect_design


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sets_of(views, y=None, groups=None):
    copies = inspect_design(as_corpus(views, y, groups), ordered=False).near_copies
    return None if copies is None else copies.numbers(np.arange(len(views[0])))


@pytest.mark.parametrize("third_view", [np.nan, 1.0])
def test_noise_that_comes_again_in_two_views_has_no_held_out_correlation(third_view):
    """In different folds, the copies gave 0.3 where the third view was absent and 0.24 if new."""
    held_out = []
    for seed in range(3):
        x, y, z, other = np.random.default_rng(seed).normal(size=(4, 100, 60))
        model = mvdist.GCCA(2).fit([np.r_[x, x], np.r_[y, y], np.r_[z, other * third_view]])
        held_out.append(model.cv_correlations_)
    assert abs(np.mean(held_out)) < 0.1


def test_tumours_that_each_come_with_every_two_of_their_views_are_one_set_each():
    views = np.split(load_breast_cancer().data[:150], 3, axis=1)
    lacked = np.repeat(np.arange(3), 150)[:, None]
    views = [np.where(lacked == v, np.nan, np.tile(views[v], (3, 1))) for v in range(3)]
    # No two of these rows have two views in common, so none can give another's pair away.
    assert sets_of(views) is None
    whole = np.split(load_breast_cancer().data[:150], 3, axis=1)
    sets = sets_of([np.r_[some, every] for some, every in zip(views, whole, strict=True)])
    assert_array_equal(sets, np.tile(np.arange(150), 4))


def test_a_copy_of_one_view_counts_only_if_it_has_a_label(rng):
    x, y = rng.normal(size=(2, 60, 8))
    views, labels = [np.r_[x, x], np.r_[y, y * np.nan]], rng.integers(2, size=60).tolist()
    assert sets_of(views) is None
    assert sets_of(views, labels + [None] * 60) is None
    assert_array_equal(sets_of(views, labels * 2), np.tile(np.arange(60), 2))


def test_coarse_views_fillers_and_given_groups_are_no_finding(rng):
    x, y, z = rng.normal(size=(3, 200, 8))
    assert sets_of([*rng.integers(3, size=(2, 200, 4)).astype(float), z]) is None
    is_filled = rng.random((200, 1)) < 0.3
    assert sets_of([x * ~is_filled, y * ~is_filled, z]) is None
    again = [np.r_[x, x], np.r_[y, y], np.r_[z, z * np.nan]]
    assert sets_of(again, groups=np.tile(np.arange(200), 2)) is None


def test_links_do_not_chain_into_a_set_that_no_fold_could_hold(rng):
    """Each row shares two views with the next, and the other two with the one before."""
    items, rows = rng.normal(size=(4, 101, 8)), np.arange(200)
    sets = sets_of([items[view][(rows + view // 2) // 2] for view in range(4)])
    assert np.bincount(sets[sets >= 0]).max() <= 20
