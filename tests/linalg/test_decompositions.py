"""The guarded decompositions agree with NumPy's, also when LAPACK's default drivers fail."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from mvdist.linalg import decompositions

SHAPES = [(6, 4), (4, 6), (1, 1), (2, 3, 5, 4)]


def fail(*arguments, **options):
    raise np.linalg.LinAlgError("did not converge")


@pytest.fixture(params=["default drivers work", "default drivers fail"])
def drivers(request, monkeypatch):
    if request.param == "default drivers fail":
        for name in ("svd", "svdvals", "eigh", "eigvalsh"):
            monkeypatch.setattr(np.linalg, name, fail)


def of_rank_three(shape):
    random = np.random.default_rng(0)
    return random.normal(size=(*shape[:-1], 3)) @ random.normal(size=(3, shape[-1]))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_svd_rebuilds_the_matrix(drivers, shape):
    matrix = of_rank_three(shape)
    left, values, right = decompositions.svd(matrix)
    assert_allclose(left * values[..., None, :] @ right, matrix, atol=1e-12)
    assert_allclose(left.mT @ left - np.eye(min(shape[-2:])), 0, atol=1e-12)
    assert_allclose(decompositions.svdvals(matrix), values, atol=1e-12)
    left, _, right = decompositions.svd(matrix, full_matrices=True)
    assert (left.shape[-1], right.shape[-2]) == shape[-2:]


@pytest.mark.parametrize("shape", SHAPES)
def test_eigenpairs_come_from_the_lower_triangle(drivers, shape):
    matrix = of_rank_three(shape) @ of_rank_three(shape).mT
    values, vectors = decompositions.eigh(np.tril(matrix))
    assert_allclose(vectors * values[..., None, :] @ vectors.mT, matrix, atol=1e-12)
    assert_allclose(decompositions.eigvalsh(np.tril(matrix)), np.sort(values), atol=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_pseudo_inverse_is_numpys(drivers, shape):
    matrix = of_rank_three(shape)
    assert_allclose(decompositions.pinv(matrix, 1e-12), np.linalg.pinv(matrix, 1e-12), atol=1e-10)
    indefinite = matrix * (-1) ** np.arange(shape[-1]) @ matrix.mT
    found = decompositions.pinv(indefinite, 1e-12, hermitian=True)
    assert_allclose(found, np.linalg.pinv(indefinite, 1e-12), rtol=1e-8, atol=1e-10)


def test_least_squares_gives_the_shortest_solution(drivers):
    matrix, targets = of_rank_three((6, 4)), np.arange(6.0)
    assert_allclose(decompositions.lstsq(matrix, targets), np.linalg.lstsq(matrix, targets)[0])


def test_the_largest_eigenpairs_survive_a_failure_of_bisection(monkeypatch):
    monkeypatch.setattr(linalg, "eigh", fail)
    values, vectors = decompositions.largest_eigenpairs(np.diag([1.0, 3, 2]), 2)
    assert_allclose(values, [3, 2])
    assert_allclose(np.abs(vectors), np.eye(3)[:, 1:])


def test_a_matrix_that_is_not_finite_still_fails():
    with pytest.raises(np.linalg.LinAlgError):
        decompositions.svd(np.full((3, 3), np.nan))


def test_a_matrix_on_which_the_default_svd_fails_with_some_processors_kernels(shared):
    matrix = np.load(shared / "faults" / "svd_does_not_converge.npy")
    left, values, right = decompositions.svd(matrix)
    assert_allclose(left * values @ right, matrix, atol=1e-12 * values[0])
