"""Confounds, against least-squares residuals made by hand."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import mvdist
from mvdist import CCA, GCCA, RGCCA, InputError, RidgeCCA
from mvdist.cli.main import commands
from mvdist.data.block import Block, FoldHashing
from mvdist.reductions.folds import fold_numbers
from tests.support.assertions import assert_same_model
from tests.support.dense import pair_correlations
from tests.support.views import framed, linked_views


def confounded(views, seed=0):
    """With an age, and an indicator for each of three sites, which act on every column."""
    rng, n_rows = np.random.default_rng(seed), len(views[0])
    z = np.c_[rng.normal(50, 10, n_rows), np.eye(3)[rng.integers(3, size=n_rows)]]
    x, y = (view + (z / z.std(axis=0)) @ rng.normal(size=(4, view.shape[1])) for view in views)
    return {"x": x, "z": z, "y": y}


def residuals(values, z, training=slice(None)):
    design = np.c_[np.ones(len(z)), z]
    return values - design @ np.linalg.lstsq(design[training], values[training])[0]


VIEWS = confounded(linked_views(120, (9, 6)))
ADJUSTED = {view: residuals(VIEWS[view], VIEWS["z"]) for view in "xy"}
FIXED = {"shrinkage": 0.2, "scale": True}


@pytest.mark.parametrize(
    "estimator",
    [
        CCA(),
        RidgeCCA(**FIXED),
        RidgeCCA(**FIXED, route="rows"),
        RidgeCCA(**FIXED, route="subspace"),
        GCCA(**FIXED),
        RGCCA(**FIXED),
    ],
    ids=repr,
)
def test_the_model_is_that_of_the_residuals(estimator):
    expected = mvdist.make_estimator(type(estimator).__name__, estimator.get_params()).fit(ADJUSTED)
    model = estimator.set_params(confounds="z").fit(VIEWS)
    assert_same_model(model, expected)
    scores = model.transform(VIEWS)
    assert list(scores) == ["x", "y"]
    assert_allclose(scores["y"], expected.transform(ADJUSTED)["y"], atol=1e-8)
    assert_allclose(model.correlations(VIEWS), model.correlations_)
    predicted = model.predict({"x": VIEWS["x"], "z": VIEWS["z"]}) - VIEWS["y"].mean(axis=0)
    assert_allclose(predicted, expected.predict({"x": ADJUSTED["x"]}), atol=1e-7)


def test_training_and_held_out_rows_are_adjusted_apart_in_the_same_pass(passes):
    model = RidgeCCA(confounds="z", shrinkage=0.2, scale=[True, "auto"]).fit(VIEWS)
    assert len(passes) == 1
    present = dict.fromkeys(VIEWS, np.ones(120, bool))
    block = FoldHashing({})(Block(np.arange(120), VIEWS, present))
    folds = fold_numbers(block.fold_keys("z"), 0)
    by_scale = []
    for scale in (True, False):
        by_fold = []
        for fold in range(5):
            rows = [residuals(VIEWS[view], VIEWS["z"], folds != fold) for view in "xy"]
            fit = RidgeCCA(shrinkage=0.2, scale=[True, scale]).fit([r[folds != fold] for r in rows])
            rows = [residuals(VIEWS[view], VIEWS["z"], folds == fold) for view in "xy"]
            by_fold.append(fit.correlations([adjusted[folds == fold] for adjusted in rows]))
        by_scale.append(by_fold)
    weights = np.bincount(folds.astype(int)) - 1
    # Each fold is scored with the scale that the others chose.
    choices = np.array(np.meshgrid(*[[0, 1]] * 5)).reshape(5, -1).T
    possible = [np.average(np.array(by_scale)[choice, range(5)], 0, weights) for choice in choices]
    assert np.abs(np.array(possible) - model.cv_correlations_).max(axis=1).min() < 1e-8


@pytest.mark.parametrize("estimator", [RidgeCCA(), RidgeCCA(route="subspace")], ids=repr)
def test_what_only_the_confounds_share_is_gone(estimator):
    views = confounded(list(np.random.default_rng(0).normal(size=(2, 1500, 8))))
    assert estimator.fit([views["x"], views["y"]]).cv_correlations_.min() > 0.7
    assert np.abs(estimator.set_params(confounds="z").fit(views).cv_correlations_).max() < 0.15


@pytest.mark.parametrize("route", ["covariance", "rows", "subspace"])
def test_repeats_under_other_confounds_stay_in_one_fold(route):
    rng = np.random.default_rng(0)
    x, y = np.repeat(rng.normal(size=(2, 100, 30)), 4, axis=1)
    model = RidgeCCA(3, confounds="z", route=route).fit({"x": x, "y": y, "z": rng.normal(size=400)})
    assert abs(model.cv_correlations_.mean()) < 0.25


def test_frames_files_and_saved_models_give_the_same_scores(tmp_path):
    frames = {view: framed(values, view) for view, values in VIEWS.items()}
    frames["z"] = frames["z"].iloc[:4:-1]
    with pytest.warns(mvdist.MvdistWarning, match="left out 5 of 120"):
        model = RidgeCCA(confounds="z").fit(frames)
    scores = model.transform(frames | {"z": frames["z"].iloc[:, ::-1]})
    assert scores["x"].index.equals(frames["x"].index)
    assert scores["x"].isna().all(axis=1).tolist() == [True] * 5 + [False] * 115
    assert_allclose(
        pair_correlations([view_scores[5:] for view_scores in scores.values()]), model.correlations_
    )

    corpus, saved, out = (str(tmp_path / name) for name in ("corpus", "model", "scores.csv"))
    mvdist.ingest(corpus, frames)
    with pytest.warns(mvdist.MvdistWarning):
        shown = CliRunner().invoke(
            commands, ["fit", corpus, "--out", saved, "--set", "confounds=z"]
        )
    assert shown.output.startswith("RidgeCCA fitted to 115 rows")
    CliRunner().invoke(commands, ["transform", saved, corpus, "--out", out])
    written = pd.read_csv(out, index_col=0).loc[frames["x"].index]
    assert_allclose(written, np.hstack(list(scores.values())), atol=1e-8)


def test_a_retrain_removes_them_too(tmp_path):
    views = {v: framed(values, v) for v, values in confounded(linked_views(3000, (9, 6))).items()}
    views["z"] = views["z"].iloc[np.arange(3000) % 20 > 0]
    estimator = RidgeCCA(confounds="z")
    with pytest.warns(mvdist.MvdistWarning, match="left out"):
        for rows in (slice(2000), slice(2000, None)):
            ids = views["x"].index[rows]
            batch = {view: frame[frame.index.isin(ids)] for view, frame in views.items()}
            mvdist.ingest(tmp_path / "corpus", batch)
            mvdist.retrain(estimator, tmp_path / "corpus", tmp_path / "models")
    assert mvdist.current_version(tmp_path / "models") == 2
    scores = mvdist.load_model(tmp_path / "models").transform(views)["x"].dropna()
    assert np.abs(scores.corrwith(views["z"]["z0"])).max() < 0.05


def test_misuse_is_named():
    model = CCA(confounds="z").fit(VIEWS)
    for call in (model.transform, model.score):
        with pytest.raises(InputError, match="needs the view 'z' too"):
            call({"x": VIEWS["x"], "y": VIEWS["y"]})
    with pytest.raises(InputError, match="pass them as a view"):
        CCA(confounds=VIEWS["z"]).fit([VIEWS["x"], VIEWS["y"]])
    with pytest.raises(InputError, match="'y' is constant once the confounds are removed"):
        CCA(confounds="z").fit(VIEWS | {"y": VIEWS["z"][:, :2] * 3})
    with pytest.raises(InputError, match="17 different rows less 3 confounds"):
        CCA(confounds="z").fit({view: values[:17] for view, values in VIEWS.items()})


def test_numbers_with_a_stray_word_are_not_taken_for_levels():
    rng = np.random.default_rng(0)
    ages = pd.DataFrame({"age": rng.integers(20, 40, 200).astype(str)}, dtype=object)
    ages.loc[3, "age"] = "?"
    views = {"x": rng.normal(size=(200, 3)), "y": rng.normal(size=(200, 3)), "z": ages}
    with pytest.raises(InputError, match=r"'age' holds numbers, but also the text '\?'"):
        CCA(confounds="z").fit(views)
    assert CCA(confounds="z").fit(views | {"z": ages.astype("category")}).views_["z"].width == 21


@pytest.mark.parametrize(
    "estimator", [mvdist.RidgeCCA(1), mvdist.SparseCCA(1, scale=True)], ids=repr
)
def test_a_wild_row_does_not_reach_held_out_rows_through_the_confounds(estimator):
    rng = np.random.default_rng(0)
    views = {
        view: rng.normal(size=(150, width)) for view, width in (("x", 30), ("y", 30), ("z", 4))
    }
    for view in "xy":
        views[view][0] *= 50
    assert abs(estimator.set_params(confounds="z").fit(views).cv_correlations_[0]) < 0.3
