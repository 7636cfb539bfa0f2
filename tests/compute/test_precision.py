"""The fast pass, in float32 and with one fold, gives the answers of the slow one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import mvdist
from mvdist import CCA, GCCA, RidgeCCA
from mvdist.compute import products
from mvdist.compute.precision import choose_precision
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import Rescale
from mvdist.fitting import fold_moments
from tests.support.assertions import assert_same_model
from tests.support.dense import centred, qr_correlations
from tests.support.views import linked_views


@pytest.fixture
def precisions(monkeypatch):
    """The precision of every pass. Float32 is tried however small the job."""
    used, run = [], PassRunner.run

    def recorded(passes, by_fold, *arguments, **options):
        used.append(by_fold.inner.precision.dtype)
        return run(passes, by_fold, *arguments, **options)

    monkeypatch.setattr(PassRunner, "run", recorded)
    monkeypatch.setattr(fold_moments, "_FLOAT32_WORK", 0)
    return used


def normalised(rows):
    """As after a layer normalisation: one mixture of the columns is constant up to rounding."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / rows.std(axis=1, keepdims=True) * np.linspace(0.5, 2, rows.shape[1]) + 0.3


def with_faint_link(n_rows=20_000, dtype="f4"):
    """The strongest correlation lies in a direction with a hundred-millionth of the variance."""
    x, y = linked_views(n_rows, (24, 20))
    link = np.random.default_rng(1).normal(size=n_rows)
    x[:, 0] = x[:, 1:].mean(axis=1) + 1e-4 * link
    y[:, 0] = link + 0.05 * np.random.default_rng(2).normal(size=n_rows)
    return [x.astype(dtype), y.astype(dtype)]


def test_a_link_in_a_weak_direction_is_found_in_one_float32_pass(precisions):
    views = with_faint_link()
    expected = qr_correlations(*views)[:10]
    assert expected[0] > 0.99
    assert_allclose(CCA(10).fit(views).correlations_, expected, rtol=0, atol=1e-6)
    assert precisions == ["float32"]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("method", [CCA, RidgeCCA, GCCA])
def test_normalised_layers_take_one_float32_pass(precisions, method, dtype):
    views = [normalised(view).astype(dtype) for view in linked_views(20_000, (24, 20))]
    model = method(3).fit(views)
    assert precisions == ["float32"]
    expected = method(3).fit([np.float64(view) for view in views])
    assert precisions == ["float32", "float64"]
    assert model.ranks_ == expected.ranks_
    assert_allclose(model.correlations_, expected.correlations_, rtol=0, atol=1e-6)


def test_copies_among_columns_that_are_nearly_always_zero_add_no_rank(precisions):
    x, y = (np.float32(view) for view in linked_views(20_000, (24, 20)))
    rare = np.zeros((20_000, 3), "f4")
    rare[[15_001, 19_003], :2] = [[0.7, 0.3], [0.1, 0.9]]
    rare[:, 2] = rare[:, 0] * 2
    model = CCA(10).fit(mvdist.as_corpus([np.hstack([x, rare]), y], block_rows=2000))
    assert precisions == ["float32"]
    assert list(model.ranks_.values()) == [26, 20]
    expected = qr_correlations(np.hstack([x, rare[:, :2]]), y)[:10]
    assert_allclose(model.correlations_, expected, rtol=0, atol=1e-6)


def test_a_weak_direction_that_the_sample_missed_takes_a_second_pass(precisions):
    x, y = with_faint_link(dtype="f8")
    # Later rows are so much larger that, beside them, the first block's noise is faint too.
    x[:2000, 0] += np.random.default_rng(3).normal(size=2000)
    x[2000:] *= 1e4
    views = [np.float32(x), np.float32(y)]
    model = CCA(10).fit(mvdist.as_corpus(views, block_rows=2000))
    assert precisions == ["float32", "float64"]
    assert_allclose(model.correlations_, qr_correlations(*views)[:10], rtol=0, atol=1e-6)


def test_a_later_block_that_float32_cannot_square_is_multiplied_in_float64(precisions):
    x, y = (np.float32(view) for view in linked_views(20_000))
    x[-2000:] *= np.float32(1e25)
    model = CCA(3).fit(mvdist.as_corpus([x, y], block_rows=2000))
    assert precisions == ["float32"]
    assert_allclose(model.correlations_, qr_correlations(x, y)[:3], rtol=0, atol=1e-6)


@pytest.mark.parametrize(("strength", "precision"), [(1, "float32"), (1e4, "float64")])
def test_confounds_keep_float32_unless_they_leave_little(precisions, strength, precision):
    rng = np.random.default_rng(0)
    confounds = rng.normal(size=(20_000, 2))
    views = [
        np.float32(view + strength * confounds @ rng.normal(size=(2, view.shape[1])))
        for view in linked_views(20_000, (24, 20))
    ]
    model = CCA(5, confounds="z").fit({"x": views[0], "y": views[1], "z": confounds})
    assert precisions == [precision]
    basis = linalg.orth(centred(confounds))
    residuals = [centred(view) - basis @ (basis.T @ centred(view)) for view in views]
    assert_allclose(model.correlations_, qr_correlations(*residuals)[:5], rtol=0, atol=1e-6)


def test_indicators_of_a_category_are_multiplied_once_and_in_float32(monkeypatch):
    """They add up to 1, so the direction that is carried for them holds nothing but rounding."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 30)).astype("f4")
    parts = [values, np.eye(4, dtype="f4")[rng.integers(4, size=2000)]]
    precision, exact = choose_precision(parts), products.centred_products(parts)
    assert list(precision.weak) == [1]
    dtypes, gram = [], products.gram
    monkeypatch.setattr(products, "gram", lambda rows: dtypes.append(rows.dtype) or gram(rows))
    moments = products.centred_products(parts, precision=precision)
    assert dtypes == [np.float32]
    assert_allclose(moments.scatter, exact.scatter, atol=2e-3)
    assert abs(moments.scatter[30:, 30:].sum()) < 1e-9


def test_maps_keep_float32(precisions):
    views = dict(zip("ab", with_faint_link(), strict=True))
    maps = {"a": Rescale(np.ones(24), np.geomspace(1e-3, 1e3, 24))}
    moments = fold_moments.fold_moments(PassRunner.of(mvdist.as_corpus(views)), None, maps).moments
    assert precisions == ["float32"]
    rows = centred(np.hstack([maps["a"](views["a"]), views["b"]]))
    # In whitened columns an error in any direction shows, however weak that direction is.
    factors = [np.linalg.qr(view, mode="r") for view in np.hsplit(rows, [24])]
    whitening = np.linalg.inv(linalg.block_diag(*factors))
    whitened = rows @ whitening
    assert_allclose(whitening.T @ moments.scatter @ whitening, whitened.T @ whitened, atol=1e-5)


def test_workers_choose_the_precision_too(precisions, client, tmp_path):
    views = with_faint_link()
    model = CCA(5).fit(mvdist.ingest(tmp_path, views, block_rows=3000))
    assert precisions == ["float32"]
    assert_allclose(model.correlations_, qr_correlations(*views)[:5], rtol=0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("names", [("e5_en", "multi_de"), ("minilm_en", "e5_en")])
def test_real_embeddings_take_one_float32_pass(precisions, shared, names, dtype):
    with np.load(shared / "data/embeddings/embeddings.npz") as embeddings:
        views = [embeddings[name].astype(dtype) for name in names]
    model = CCA(64).fit(views)
    assert precisions == ["float32"]
    varying = [view[:, np.ptp(view, axis=0) > 0] for view in views]
    assert_allclose(model.correlations_, qr_correlations(*varying)[:64], rtol=0, atol=1e-5)


def test_one_fold_of_many_rows_gives_the_model_of_five(monkeypatch, passes):
    views = linked_views(70_000)
    assert (
        fold_moments.fold_moments(PassRunner.of(mvdist.as_corpus(views)), 0, {}).folds.n_apart == 1
    )
    assert len(passes) == 1
    model = RidgeCCA(3).fit(views)
    monkeypatch.setattr(fold_moments, "_one_fold_should_do", lambda corpus: False)
    assert_same_model(model, RidgeCCA(3).fit(views))


@pytest.mark.parametrize("flaw", ["wild row", "few different rows", "few complete rows"])
def test_a_first_fold_that_will_not_do_brings_back_the_others(flaw):
    x, y = linked_views(70_000)
    if flaw == "few different rows":
        x, y = np.tile(x[:70], (1000, 1)), np.tile(y[:70], (1000, 1))
    elif flaw == "few complete rows":
        y[2000:] = np.nan
    else:
        x[0] = 1e5
    # The wild row falls into the first fold under only some seeds.
    for seed in range(30):
        folds = fold_moments.fold_moments(PassRunner.of(mvdist.as_corpus([x, y])), seed, {}).folds
        if flaw != "wild row" or folds.parts[0].mean[0] > 1:
            break
    assert folds.n_apart == len(folds.parts) == 5
