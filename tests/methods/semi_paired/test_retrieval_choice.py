"""SemiPairedCCA on views that can single out a row, where it judges by retrieval."""

import numpy as np
import pytest

import mvdist
from mvdist import RidgeCCA, SemiPairedCCA
from mvdist.methods.semi_paired import semi_paired_cca
from mvdist.methods.semi_paired.alignment.self_learning import SelfLearner
from tests.support.assertions import assert_same_model
from tests.support.encoders import encoded, items, recall, upgrade


@pytest.mark.slow
def test_self_learning_gives_more_components_than_there_are_pairs(tmp_path):
    training, test = upgrade(25, 400)
    SemiPairedCCA(30).fit(training).save(tmp_path / "model")
    model = mvdist.load_model(tmp_path / "model")
    assert (model.method_, model.n_components_) == ("SelfLearning", 30)
    assert model.comparison_["method"].tolist() == ["RidgeCCA", "SelfLearning"]
    assert recall(model, test) > 0.95
    errors = model.predict({"new": test["new"]}) - test["old"]
    assert np.mean(errors**2) < 0.2 * test["old"].var(axis=0).mean()


@pytest.mark.slow
def test_self_learning_matches_the_residuals_of_confounds():
    (training, test), rng = upgrade(30, 400), np.random.default_rng(0)
    effects = {view: 5 * rng.normal(size=(3, rows.shape[1])) for view, rows in test.items()}
    for views in (training, test):
        batches = np.eye(3)[rng.integers(3, size=len(views["old"]))]
        views |= {view: views[view] + batches @ effects[view] for view in effects}
        views["batch"] = batches
    model = SemiPairedCCA(30, confounds="batch").fit(training)
    assert model.method_ == "SelfLearning"
    assert recall(model, test) > 0.9


def test_without_unpaired_rows_it_is_ridge_cca(passes):
    views = [encoded(items(1100), seed=seed, noise=0.2) for seed in (0, 1)]
    model = SemiPairedCCA(16).fit(views)
    assert len(passes) == 2
    assert model.comparison_["method"].tolist() == ["RidgeCCA"]
    assert_same_model(model, RidgeCCA(16).fit(views))


@pytest.mark.slow
def test_views_that_share_no_row_are_linked_through_a_third():
    rows = items(1500)
    views = {name: encoded(rows, seed=seed) for seed, name in enumerate(("old", "new", "other"))}
    present = {"old": np.r_[:480], "new": np.r_[:30, 480:880], "other": np.r_[30:60, 880:1300]}
    training = {name: np.full((1300, 40), np.nan) for name in views}
    for name, at in present.items():
        training[name][at] = views[name][at]
    model = SemiPairedCCA("auto", scale=False).fit(training)
    assert model.method_ == "SelfLearning"
    vectors = model.embed({name: values[1300:] for name, values in views.items()})
    assert np.mean((vectors["new"] @ vectors["other"].T).argmax(axis=1) == np.arange(200)) > 0.9


def test_self_learning_is_given_up_early_where_no_partner_is_found(monkeypatch):
    left_out, alignment = [], SelfLearner.alignment

    def noted(learner, folds=()):
        left_out.append(folds)
        return alignment(learner, folds)

    monkeypatch.setattr(SelfLearner, "alignment", noted)
    views = dict(zip("xy", np.random.default_rng(0).normal(size=(2, 300, 32)), strict=True))
    # The methods that are judged by correlation are no part of this test.
    monkeypatch.setattr(semi_paired_cca, "_METHODS", ())
    assert SemiPairedCCA(16, scale=True).fit(views).method_ == "RidgeCCA"
    assert len(left_out) == 1
