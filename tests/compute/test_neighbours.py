"""Each search finds what sorting all distances finds, and gives ties to the earlier row."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from mvdist.compute.neighbours import DistanceSearch, mutual_neighbours, nearest_rows


def with_many_ties(n_rows, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, (n_rows, 3)).astype(float)


@pytest.mark.parametrize(("n_rows", "k"), [(4, 3), (100, 1), (1500, 7)])
def test_the_nearest_other_rows(n_rows, k):
    rows = with_many_ties(n_rows)
    squares = cdist(rows, rows, "sqeuclidean") + np.diag(np.full(n_rows, np.inf))
    positions, distances = nearest_rows(rows, k)
    assert_array_equal(positions, np.argsort(squares, axis=1, kind="stable")[:, :k])
    assert_array_equal(distances, np.sort(squares, axis=1)[:, :k])


def test_the_nearest_rows_of_other_queries():
    rows, queries = with_many_ties(300), with_many_ties(40, seed=1)
    expected = np.argsort(cdist(queries, rows, "sqeuclidean"), axis=1, kind="stable")[:, :5]
    assert_array_equal(nearest_rows(rows, 5, queries)[0], expected)


@pytest.mark.parametrize("unit", [2.0**-100, 1, 2.0**100])
def test_candidates_include_every_row_that_ties_with_the_last(unit):
    rows, queries = unit * with_many_ties(300), unit * with_many_ties(40, seed=1)
    squares = cdist(queries, rows, "sqeuclidean")
    query, row, distances = DistanceSearch(rows).candidates(queries, 5)
    assert_array_equal(distances, squares[query, row])
    wanted = squares <= np.sort(squares, axis=1)[:, 4:5]
    assert wanted[query, row].sum() == wanted.sum()


def test_mutual_neighbours_use_no_row_twice():
    first, second = np.array([[1.0, 0], [2, 0], [0, 1]]), np.array([[0.0, 3], [5, 1], [-1, -1]])
    assert_array_equal(mutual_neighbours(first, second), [[2, 0], [0, 1]])
