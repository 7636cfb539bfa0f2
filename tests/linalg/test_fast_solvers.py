"""The solvers for large matrices give what the plain decompositions do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mvdist.linalg import ridge
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.criteria import sum_of_covariances, top_of_joint
from mvdist.linalg.krylov import top_by_lanczos
from tests.support.assertions import assert_same_up_to_sign


@pytest.mark.parametrize("n_views", [2, 3])
@pytest.mark.parametrize("scale", [True, False, "view"])
@pytest.mark.parametrize("flaw", ["none", "copy", "constant", "units"])
def test_cholesky_factors_give_what_the_spectra_give(monkeypatch, n_views, scale, flaw):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 24)) @ rng.normal(size=(24, 24))
    column = {"copy": rows[:, 1], "constant": 3, "units": 1e5 * rows[:, 0]}
    rows[:, 0] = column.get(flaw, rows[:, 0])
    covariance = Covariance(200, np.cov(rows.T), (24 // n_views,) * n_views)
    asked = ([ridge.Setting.fixed(scale, 0.3)] * n_views, sum_of_covariances, 4)
    expected = ridge.RidgeProblem(covariance).solve(*asked)
    monkeypatch.setattr(ridge, "_WORTH_FACTORING", 1)
    if flaw == "none":
        monkeypatch.delattr(ridge, "spectrum")
    found = ridge.RidgeProblem(covariance).solve_once(*asked)
    assert found.ranks == expected.ranks
    assert_allclose(found.objective, expected.objective)
    assert_allclose(found.weights, expected.weights, atol=1e-8)


def test_lanczos_is_exact():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 300)))[0]
    spectrum = np.linspace(1, -1, 300) ** 3
    values, vectors = top_by_lanczos(np.tril(axes * spectrum @ axes.T), 8)
    assert_allclose(values, spectrum[:8])
    assert_same_up_to_sign(vectors, axes[:, :8])


@pytest.mark.parametrize("n_tied", [3, 5, 12, 40])
def test_tied_eigenvalues_of_a_large_matrix_are_all_found(n_tied):
    # It is large enough for Lanczos's method, which can miss copies of an eigenvalue.
    spectrum = np.r_[np.ones(n_tied), np.geomspace(0.9, 1e-9, 1500 - n_tied)]
    values, (vectors,) = top_of_joint([spectrum], {}, 10)
    assert_allclose(values, spectrum[:10])
    assert_allclose(vectors.T @ vectors, np.eye(10), atol=1e-10)
    assert_allclose(spectrum[:, None] * vectors, vectors * values, atol=1e-10)
