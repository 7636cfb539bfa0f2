"""The fast paths give what the plain ones do."""

import threading

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

import mvdist
from mvdist.compute.products import centred_products
from mvdist.compute.shifted_rows import Precision
from mvdist.data.block import Block
from mvdist.data.store.segment_reader import SegmentReader
from mvdist.features.kernels import Kernel, KernelColumns
from mvdist.features.maps import Projection, Rescale
from mvdist.features.nystroem import Nystroem, input_scaling
from mvdist.fitting.fold_moments import feature_moments, fold_moments_of
from mvdist.linalg import ridge
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.criteria import sum_of_covariances, top_of_joint
from mvdist.linalg.krylov import top_by_lanczos
from tests.support.assertions import assert_same_up_to_sign
from tests.support.views import digit_halves, linked_views

X, Y = linked_views(200)


def elsewhere(values):
    """On a pretend device, whose arrays refuse to mix with the host's or to become NumPy's."""
    return strict.asarray(values, device=strict.Device("device1"))


def fetched(values):
    return np.from_dlpack(values.to_device(strict.Device("CPU_DEVICE")))


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_block_moments_run_on_another_device(precision):
    parts = [(X + 100).astype("f4"), Y]
    moments = centred_products(list(map(elsewhere, parts)), precision=Precision(precision))
    mean, scatter = fetched(moments.mean), fetched(moments.scatter)
    assert_allclose(mean, np.hstack(parts).mean(axis=0), atol=1e-6)
    assert_allclose(scatter / 199, np.cov(np.hstack(parts).T), atol=1e-5)


@pytest.mark.parametrize("name", ["rbf", "polynomial", "cosine", "linear"])
def test_nystroem_features_run_on_another_device(name):
    scaling, kernel = Rescale(np.zeros(6), np.ones(6)), Kernel(name, gamma=0.1)
    whitening = Nystroem.fit(scaling, kernel, X[:5]).whitening
    moved = Nystroem(
        Rescale(elsewhere(scaling.shift), elsewhere(scaling.factors)),
        KernelColumns(kernel, elsewhere(X[:5])),
        Projection(elsewhere(whitening.mean), elsewhere(whitening.weights)),
    )
    columns = pairwise_kernels(X, X[:5], name, filter_params=True, gamma=0.1)
    assert_allclose(fetched(moved(elsewhere(X))), whitening(columns), atol=1e-9)


def test_whitening_the_moments_equals_whitening_the_rows():
    views = dict(zip("ab", digit_halves(), strict=True))
    views["smooth"] = views["a"][:, 2:3] + views["b"][:, 5:6] / 17
    views["c"] = views["a"][::-1]
    features = {}
    for view, rows in views.items():
        scaling = input_scaling(rows, False, "rbf")
        features[view] = Nystroem.fit(scaling, Kernel("rbf", 1e-3), scaling(rows[:60]))
    assert [own.can_whiten_late for own in features.values()] == [True, True, False, True]
    rows = Block(np.arange(1797), views, {view: np.ones(1797, bool) for view in views})
    late = feature_moments(features, lambda maps: fold_moments_of(rows, 0, maps))
    for own, expected in zip(
        late.folds.parts, fold_moments_of(rows, 0, features).folds.parts, strict=True
    ):
        assert_allclose(own.mean, expected.mean, atol=1e-10)
        assert_allclose(own.scatter, expected.scatter, atol=1e-9)


def test_damping_a_few_directions_lets_a_wide_kernel_be_whitened_late():
    views = dict(zip("ab", digit_halves(), strict=True))
    features = {}
    for view, rows in views.items():
        scaling = input_scaling(rows, False, "rbf")
        features[view] = Nystroem.fit(scaling, Kernel("rbf", 2e-4), scaling(rows[:400]))
        assert 1 < len(features[view].damping.factors) <= 50
    rows = Block(np.arange(1797), views, {view: np.ones(1797, bool) for view in views})
    late = feature_moments(features, lambda maps: fold_moments_of(rows, None, maps)).moments
    expected = fold_moments_of(rows, None, features).moments
    assert_allclose(late.mean, expected.mean, atol=1e-10)
    assert_allclose(late.scatter, expected.scatter, atol=1e-9)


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


def test_sparse_views_without_a_full_column_give_the_dense_answer():
    views = [sparse.random_array((2000, 50), density=0.02, rng=seed).tocsr() for seed in (0, 1)]
    expected = mvdist.CCA().fit([view.toarray() for view in views])
    assert_allclose(mvdist.CCA().fit(views).correlations_, expected.correlations_)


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


def test_the_next_block_is_read_while_the_last_is_in_use(tmp_path, monkeypatch):
    corpus, read = mvdist.ingest(tmp_path, [X, Y], block_rows=100), SegmentReader.read
    second_is_read = threading.Event()

    def announced(reader, block, *arguments, **options):
        if block:
            second_is_read.set()
        return read(reader, block, *arguments, **options)

    monkeypatch.setattr(SegmentReader, "read", announced)
    blocks = corpus.split(["view0"], 2)[0].read({})
    assert len(next(blocks)) == 100
    assert second_is_read.wait(30)
    assert [len(block) for block in blocks] == [100]
