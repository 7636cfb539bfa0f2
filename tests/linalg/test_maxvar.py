"""MAXVAR through a root of few rows gives what the joint eigenproblem does."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mvdist.linalg import criteria

N_ROWS = 20


def whitened_views(widths, shrinkage, first_column_unit=1):
    rng, views = np.random.default_rng(0), []
    shared = first_column_unit * rng.normal(size=N_ROWS)
    for width in widths:
        rows = rng.normal(size=(N_ROWS, width))
        rows[:, 0] = shared
        left, deviations, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
        rank = min(width, N_ROWS - 1)
        gains = ((1 - shrinkage) * deviations**2 + shrinkage) ** -0.5
        views.append((left * deviations * gains)[:, :rank])
    return views


def solved(views, count):
    between = {(i, j): views[i].T @ views[j] for i, j in combinations(range(len(views)), 2)}
    maxvar = criteria.maxvar_for(N_ROWS, [view.shape[1] for view in views])
    return maxvar([np.sum(view**2, axis=0) for view in views], between, count)


def assert_matches_svd(views, count, tolerance=1e-9):
    directions, objective = solved(views, count)
    _, singular_values, right = np.linalg.svd(np.hstack(views))
    assert [len(of_view) for of_view in directions] == [view.shape[1] for view in views]
    assert_allclose(objective, singular_values[:count] ** 2, rtol=tolerance)
    found = np.vstack(directions) / singular_values[:count]
    signs = np.sign(np.sum(found * right[:count].T, axis=0))
    assert_allclose(found * signs, right[:count].T, atol=100 * tolerance)


@pytest.mark.parametrize(
    "widths",
    [(40, 30, 25), (5, 40, 8), (3, 6, 30), (30, 30), (18, 17, 16), (4, 7, 6) * 3, (7, 7, 7)],
)
@pytest.mark.parametrize("shrinkage", [0.01, 0.9, 1])
def test_few_rows_spare_the_joint_matrix(monkeypatch, widths, shrinkage):
    monkeypatch.delattr(criteria, "top_of_joint")
    assert_matches_svd(whitened_views(widths, shrinkage), 4)


@pytest.mark.parametrize("widths", [(4, 5, 6), (3,) * 6])
def test_more_rows_than_columns_are_solved_jointly(widths):
    assert_matches_svd(whitened_views(widths, 0.5), 4)


def test_a_huge_shared_column_does_not_make_the_others_pass_for_rounding():
    assert_matches_svd(whitened_views((9, 8, 7), 1, first_column_unit=3e5), 3, tolerance=1e-3)
