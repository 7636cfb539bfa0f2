"""What every method with a shared space promises. New ones join by being in SHARED_SPACES."""

import json
import pickle
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import mvdist
from mvdist import InputError, MvdistWarning
from mvdist.cli.model_commands import fit as fit_command
from mvdist.methods import SHARED_SPACES as METHODS
from tests.support.assertions import assert_same_model
from tests.support.dense import pair_correlations
from tests.support.shared_spaces import (
    ADAPTER,
    LABELS,
    QUICK,
    SEMI_PAIRED,
    SUPERVISED,
    X,
    Y,
    fitted,
    labels,
    labels_by_id,
    new,
)
from tests.support.views import framed

# These learn from a row that lacks a view, and their own tests say how.
USE_EVERY_ROW = {"ProbabilisticCCA", "GroupFactorAnalysis", "ClusterCCA", ADAPTER, *SEMI_PAIRED}
USE_EVERY_ROW |= {"MultiviewSpectralClustering"}


# SemiPairedCCA fits several of the other methods each time.
SLOW = {"SemiPairedCCA": pytest.mark.slow}


@pytest.fixture(params=[pytest.param(name, marks=SLOW.get(name, ())) for name in METHODS])
def method(request):
    return request.param


def test_it_is_exported_and_documented(method):
    assert method in mvdist.__all__
    estimator = getattr(mvdist, method)
    assert all(name in estimator.__doc__ for name in estimator().get_params())


def test_the_scikit_learn_contract(method):
    name = "random_state" if method == ADAPTER else "n_components"
    model = new(method).set_params(**{name: 3})
    assert clone(model).get_params() == model.get_params()
    assert repr(model).startswith(f"{method}(")
    assert f"{name}=3" in repr(model)
    before = dict(vars(model))
    assert model.fit([X, Y], labels(method)) is model
    assert {name: value for name, value in vars(model).items() if name[-1] != "_"} == before
    assert not hasattr(clone(model), "correlations_")
    assert_same_model(pickle.loads(pickle.dumps(model)), model, 0)


def test_an_unfitted_model_says_so(method, tmp_path):
    model = new(method)
    for call in (model.transform, model.score, lambda views: model.save(tmp_path / "model")):
        with pytest.raises(NotFittedError):
            call([X, Y])
    assert not hasattr(model, "weights_")


def test_a_failed_refit_leaves_the_model(method):
    model = new(method).fit([X, Y], labels(method))
    with pytest.raises(InputError, match="constant"):
        model.fit([X[:, :2], np.ones_like(Y)], labels(method))
    assert_array_equal(model.transform([X, Y]), fitted(method).transform([X, Y]))


def test_correlations_are_those_of_the_training_scores(method):
    model = fitted(method)
    assert model.n_components_ == (Y.shape[1] if method == ADAPTER else 2)
    left, right = model.transform([X, Y])
    if method in SUPERVISED:
        rows, partners = np.nonzero(LABELS[:, None] == LABELS)
        left, right = left[rows], right[partners]
    assert_allclose(model.correlations_, pair_correlations([left, right]))
    assert model.score([X, Y], labels(method)) == pytest.approx(model.correlations_.mean())
    assert (np.diff(model.objective_) <= 0).all()
    if method == "RobustCCA":
        # EM stops a little short of the weighted mean.
        assert_allclose(np.average([left, right], 1, model.row_weights([X, Y])), 0, atol=1e-4)
    elif method == "MixtureCCA":
        # Its rows have t weights too, which it does not show.
        assert_allclose(np.mean([left, right], axis=1), 0, atol=0.05)
    elif method == ADAPTER:
        assert_allclose(left.mean(axis=0), Y.mean(axis=0))
    else:
        assert_allclose(np.mean([left, right], axis=1), 0, atol=1e-9)


def test_it_matches_and_knows_its_training_rows(method):
    model = fitted(method)
    with pytest.warns(MvdistWarning, match="These rows were in the training set"):
        result = mvdist.evaluate(model, [X, Y], k=5)
    matches = mvdist.match(model, [X, Y], k=5)
    found = (matches["id"] == matches["match"]).sum() / len(X)
    # Binary codes tie, and the two functions put ties in different orders.
    assert abs(result.retrieval["value"][0] - found) <= 0.04 * (model.metric_ == "hamming")
    # Paired anew as well, since shifted training rows could correlate like the originals.
    assert mvdist.evaluate(model, [X + 1, Y[::-1] + 1]).seen == 0


def test_inputs_are_not_modified(method):
    views = [X.copy(), Y.copy()]
    for view in views:
        view.flags.writeable = False
    assert_array_equal(
        new(method).fit_transform(views, labels(method)), fitted(method).transform([X, Y])
    )


def test_a_saved_model_loads_whole(method, tmp_path):
    model = new(method).fit({"image": framed(X), "text": framed(Y)}, labels(method))
    model.save(tmp_path / "model")
    loaded = mvdist.load_model(tmp_path / "model")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert_same_model(loaded, model, 0)
    queries = {"text": framed(Y).iloc[:, ::-1]}
    assert_array_equal(loaded.transform(queries)["text"], model.transform(queries)["text"])


CONTAINERS = {
    "frames": pd.DataFrame,
    "fortran": np.asfortranarray,
    "lists": np.ndarray.tolist,
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
    "dask": lambda values: da.from_array(values, chunks=(37, 2)),
    "zarr": lambda values: zarr.create_array({}, data=values, chunks=(50, 4)),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_model(method, container):
    views = [CONTAINERS[container](view) for view in (X, Y)]
    model = new(method).fit(views, labels(method))
    assert_same_model(model, fitted(method))
    for scores, expected in zip(model.transform(views), model.transform([X, Y]), strict=True):
        assert_allclose(np.asarray(scores), expected, atol=1e-10)


@pytest.mark.parametrize(("block_rows", "threads"), [(1, 2), (7, 1), (20, 5), (160, 2)])
def test_blocks_and_threads_change_only_rounding(method, block_rows, threads):
    with dask.config.set(num_workers=threads):
        model = new(method).fit(mvdist.as_corpus([X, Y], labels(method), block_rows=block_rows))
    assert_same_model(model, fitted(method))


def test_appends_change_only_rounding(method, tmp_path):
    mvdist.ingest(tmp_path, [X[:100], Y[:100]], labels(method, slice(100)), block_rows=33)
    model = new(method).fit(
        mvdist.ingest(tmp_path, [X[100:], Y[100:]], labels(method, slice(100, None)))
    )
    assert_same_model(model, fitted(method))
    assert model.provenance_["corpus"] == {"path": str(tmp_path), "version": 2}


@pytest.mark.slow
def test_worker_processes_give_the_same_model(method, two_workers, tmp_path):
    expected = fitted(method)
    stored = mvdist.ingest(tmp_path, [X, Y], labels(method), block_rows=16)
    lazy = mvdist.as_corpus([da.from_array(X, chunks=50), Y], labels(method), block_rows=16)
    with mvdist.connect(two_workers.scheduler_address):
        for corpus in (stored, lazy):
            assert_same_model(new(method).fit(corpus), expected)


@pytest.mark.filterwarnings("ignore:.*paired by index")
@pytest.mark.parametrize("frame", [framed, pd.DataFrame])
@pytest.mark.parametrize("shuffled", [0, 1])
def test_frames_pair_by_index_and_columns_by_name(method, frame, shuffled):
    views = [frame(X), frame(Y)]
    y = labels_by_id(method, views[0])
    expected = new(method).fit(views, y)
    views[shuffled] = views[shuffled].sample(frac=1, random_state=0)
    model = new(method).fit(views, y)
    assert_same_model(model, expected)
    reordered = [view.iloc[:, ::-1] for view in views]
    for scores, view in zip(model.transform(reordered), views, strict=True):
        assert scores.index.equals(view.index)
    assert_allclose(model.transform(reordered), model.transform(views))
    assert model.score(reordered, y) == pytest.approx(expected.correlations_.mean())


def test_rows_that_lack_a_view_are_left_out_and_counted(method):
    x, y = np.vstack([X, X[:5], np.full((4, 6), np.nan)]), np.vstack([Y, Y[:5] * np.nan, Y[:4]])
    if method in USE_EVERY_ROW:
        model = new(method).fit([x, y], labels(method, np.r_[:161, :5, :4]))
        assert (model.n_rows_, model.n_rows_left_out_) == (170, 0)
    else:
        with pytest.warns(MvdistWarning, match="left out 9 of 170 rows"):
            model = new(method).fit([x, y])
        assert (model.n_rows_, model.n_rows_left_out_) == (161, 9)
        assert_same_model(model, fitted(method))
    for scores, view in zip(model.transform([x, y]), (x, y), strict=True):
        assert_array_equal(np.isnan(scores), np.isnan(view)[:, : model.n_components_])


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "an infinity")])
def test_a_stray_value_is_named(method, value, word):
    if word == "NaN" and new(method).tags.missing_cells:
        pytest.skip("it models missing cells")
    y = Y.copy()
    y[150, 3] = value
    fit = partial(new(method).fit, y=labels(method))
    for call in (fit, fitted(method).transform, fitted(method).score):
        with pytest.raises(InputError, match=f"view 'view1' has {word} at row 150, column 3"):
            call([X, y])


def test_wrong_calls_show_the_right_one(method):
    for arguments in [(X,), (X, Y), (X.tolist(),), (list(X),), (pd.DataFrame(X),), ([X],)]:
        with pytest.raises(InputError, match=r"fit\(\[X, Y\]\)"):
            new(method).fit(*arguments)
    unequal = "have 0 different pairs" if method == ADAPTER else "'view0' has 161, 'view1' has 160"
    with pytest.raises(InputError, match=unequal):
        new(method).fit([X, Y[1:]])
    with pytest.raises(InputError, match="no rows"):
        new(method).fit([X[:0], Y[:0]], labels(method, slice(0)))


def test_every_parameter_is_checked(method):
    for name in new(method).get_params():
        for value in ("nonsense", -1.5, [1] * 7):
            with pytest.raises(InputError, match=name):
                new(method).set_params(**{name: value}).fit([X, Y], labels(method))


def test_transform_answers_in_kind(method, tmp_path, passes):
    model = fitted(method)
    expected = model.transform([X, Y])
    assert model.transform([None, Y])[0] is None
    assert_array_equal(model.transform({"view1": Y})["view1"], expected[1])
    assert model.transform([X[:0], Y[:1]])[0].shape == (0, model.n_components_)
    corpus = mvdist.ingest(tmp_path, {"view1": Y, "other": X}, block_rows=50)
    passes.clear()
    for lazy in (model.transform(corpus), model.transform({"view1": da.from_array(Y, chunks=40)})):
        assert list(lazy) == ["view1"]
        assert isinstance(lazy["view1"], da.Array)
        assert not passes
        assert_allclose(lazy["view1"].compute(), expected[1])


def test_the_command_line_fits_and_describes_it(method, tmp_path):
    corpus = mvdist.ingest(tmp_path / "corpus", [X, Y], labels(method))
    # The command's own default is "auto".
    params = ({} if method == ADAPTER else {"n_components": 2}) | QUICK.get(method, {})
    settings = [f"--set={name}={json.dumps(value)}" for name, value in params.items()]
    arguments = [corpus.path, "--method", method, "--out", str(tmp_path / "model"), "--json"]
    result = CliRunner().invoke(fit_command, [*arguments, *settings], catch_exceptions=False)
    assert_allclose(json.loads(result.stdout)["correlations"], fitted(method).correlations_)
    assert_same_model(mvdist.load_model(tmp_path / "model"), fitted(method))


def test_transform_refuses_other_views(method):
    for views, message in [
        ([X], "put None for a view not given"),
        ({"image": X}, "no view 'image'"),
        ([Y, X], "'view0' has 5 columns, expected 6"),
    ]:
        with pytest.raises(InputError, match=message):
            fitted(method).transform(views)
