"""Every method does what its tags claim, alone and together, and refuses what they do not."""

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import mvdist
from mvdist import InputError
from mvdist.methods import CLASSIFIERS, METHODS, SHARED_SPACES
from tests.support import classifiers
from tests.support.method_table import table_of_capabilities
from tests.support.paths import ROOT
from tests.support.shared_spaces import new

pytestmark = pytest.mark.filterwarnings("ignore:left out", "ignore:kept . of the")


def tags(method):
    return getattr(mvdist, method).tags


def having(*names):
    return [m for m in SHARED_SPACES if all(getattr(tags(m), name) for name in names)]


def study(n_rows, widths=(6, 5), seed=0, batch_effect=0.0):
    """Views that share two factors, with batches to match and labels that follow the factors."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(100)
    labels, batches = rng.integers(4, size=n_rows), np.eye(3)[rng.integers(3, size=n_rows)]
    factors = 2 * np.c_[labels % 2, labels // 2] - 1 + 0.3 * rng.normal(size=(n_rows, 2))
    views = {
        f"v{index}": 3
        + factors @ fixed.normal(size=(2, width))
        + batch_effect * batches @ fixed.normal(size=(3, width))
        + 0.5 * rng.normal(size=(n_rows, width))
        for index, width in enumerate(widths)
    }
    return views, labels, batches, factors


def fit(method, views, labels, **params):
    model, params = new(method), {"penalty": "auto"} | params
    model.set_params(**{name: params[name] for name in params.keys() & model.get_params().keys()})
    return model.fit(views, labels if model.tags.needs_labels else None)


def enough_components(method):
    """To a kernel, the four clusters differ in three directions that are equally good."""
    return {"n_components": 3} if method == "KernelCCA" else {}


def explained(targets, scores):
    """The share of the targets' variance that a regression on the scores explains."""
    design = np.c_[np.ones(len(scores)), scores]
    left = targets - design @ linalg.lstsq(design, targets)[0]
    return 1 - left.var(axis=0).sum() / targets.var(axis=0).sum()


@pytest.mark.parametrize("method", METHODS)
def test_parameters_and_methods_follow_the_tags(method):
    model = mvdist.make_estimator(method)
    assert ("confounds" in model.get_params()) == bool(model.tags.confounds)
    assert hasattr(model, "partial_fit") == model.tags.partial_fit
    assert hasattr(model, "predict_proba") == model.tags.probabilities


def test_the_docs_table_is_the_one_that_the_tags_give():
    """`python -m tests.support.method_table` prints it."""
    assert table_of_capabilities() in (ROOT / "docs/guide/methods.md").read_text("utf-8")


@pytest.mark.parametrize("method", SHARED_SPACES)
def test_a_third_view_is_taken_or_refused(method):
    views, labels, _, factors = study(150, (6, 5, 4))
    if tags(method).two_views_only:
        with pytest.raises(InputError, match="two views"):
            fit(method, views, labels)
    else:
        model = fit(method, views, labels, **enough_components(method))
        assert explained(factors, model.transform(views)["v2"]) > 0.6


@pytest.mark.parametrize("method", having("confounds"))
def test_confounds_leave_the_scores_and_the_factors_stay(method, tmp_path):
    views, labels, batches, _ = study(300, batch_effect=4)
    fit(method, views | {"batch": batches}, labels, confounds="batch").save(tmp_path / "model")
    model = mvdist.load_model(tmp_path / "model")
    views, _, batches, factors = study(300, seed=1, batch_effect=4)
    scores = model.transform(views | {"batch": batches})
    assert list(scores) == list(views)
    for view_scores in scores.values():
        assert explained(view_scores, batches) < 0.05
        assert explained(factors, view_scores) > 0.7
    with pytest.raises(InputError, match="needs the view 'batch'"):
        model.transform(views)


@pytest.mark.parametrize("method", having("predicts_views"))
def test_a_view_is_predicted_nearly_as_well_as_by_least_squares(method):
    (views, labels, *_), (test, *_) = study(400), study(400, seed=1)
    prediction = fit(method, views, labels).predict({"v0": test["v0"]})
    slopes = linalg.lstsq(np.c_[np.ones(400), views["v0"]], views["v1"])[0]
    least_squares = np.c_[np.ones(400), test["v0"]] @ slopes
    errors = [np.mean((guess - test["v1"]) ** 2) for guess in (prediction, least_squares)]
    assert errors[0] < 1.5 * errors[1] < 0.5 * test["v1"].var(axis=0).mean()


@pytest.mark.parametrize("method", having("partial_rows"))
def test_rows_that_lack_a_view_are_used_with_confounds_too(method):
    widths = (6, 5) if tags(method).two_views_only else (6, 5, 4)
    views, labels, batches, _ = study(300, widths, batch_effect=4 * bool(tags(method).confounds))
    views["v0"][:60] = views["v1"][60:120] = np.nan
    given = views | ({"batch": batches} if tags(method).confounds else {})
    model = fit(
        method, given, labels, partial_rows=True, confounds="batch", **enough_components(method)
    )
    assert (model.n_rows_, model.n_rows_left_out_) == (300, 0)
    test, _, batches, factors = study(300, widths, 1, 4 * bool(tags(method).confounds))
    given = test | ({"batch": batches} if tags(method).confounds else {})
    assert explained(factors, model.transform(given)["v0"]) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("method", having("wide_views"))
def test_wide_views_fit_in_little_memory_with_every_other_capability(method):
    confounded, widths = bool(tags(method).confounds), (12_000, 3000)
    views, labels, batches, _ = study(80, widths, batch_effect=4 * confounded)
    test, _, test_batches, factors = study(80, widths, 1, 4 * confounded)
    if confounded:
        views["batch"], test["batch"] = batches, test_batches
    # The quick gamma suits a few columns.
    widened = {"gamma": "auto"} if method == "KernelCCA" else {}
    # One covariance matrix of the first view would take more.
    with dask.config.set({"mvdist.memory": "1GB"}):
        model = fit(method, views, labels, confounds="batch", penalty="auto", **widened)
    assert explained(factors, model.transform(test)["v0"]) > 0.7
    if model.tags.predicts_views:
        assert explained(factors @ [1, 0], model.predict(test, "v1")[:, :20]) > 0.7


@pytest.mark.parametrize("method", having("partial_fit"))
@pytest.mark.parametrize("confounds", [None, "batch"])
def test_batches_give_the_model_of_all_their_rows(method, confounds):
    views, labels, batches, _ = study(300, batch_effect=1)
    views |= {"batch": batches} if confounds else {}
    whole = fit(method, views, labels, confounds=confounds)
    model = type(whole)(**whole.get_params())
    for rows in np.split(np.arange(300), [120, 130]):
        model.partial_fit({view: values[rows] for view, values in views.items()})
    assert model.n_rows_ == 300
    assert_allclose(model.transform(views)["v0"], whole.transform(views)["v0"], atol=1e-5)


@pytest.mark.parametrize("method", SHARED_SPACES)
def test_flipping_a_component_changes_its_sign_and_nothing_else(method):
    views, labels, batches, _ = study(150, batch_effect=1)
    views |= {"batch": batches} if tags(method).confounds else {}
    model = fit(method, views, labels, confounds="batch")
    signs = np.resize([-1.0, 1.0], model.n_components_)

    def predicted():
        if not hasattr(model, "predict"):
            return 0
        return model.predict(views, "v1") if model.tags.predicts_views else model.predict(views)

    scores, prediction = model.transform(views), predicted()
    model.fitted_ = model.fitted_.flipped(signs)
    for view, flipped in model.transform(views).items():
        assert_allclose(flipped, scores[view] * signs, atol=1e-10)
    assert_allclose(predicted(), prediction, atol=1e-9)


@pytest.mark.parametrize("method", [name for name in CLASSIFIERS if tags(name).probabilities])
def test_probabilities_add_up_and_favour_the_true_class(method, tmp_path):
    classifiers.fitted(method).save(tmp_path / "model")
    model, (views, labels) = mvdist.load_model(tmp_path / "model"), classifiers.rows(method, 60, 1)
    probabilities = model.predict_proba(views)
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1)
    assert np.mean(probabilities[np.asarray(labels)[:, None] == model.classes_]) > 0.75
