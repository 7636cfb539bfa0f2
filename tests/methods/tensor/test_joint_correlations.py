"""Summaries, tests, reports and the gate judge a joint model by all of its views at once."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvdist
from mvdist import InputError, TensorCCA
from mvdist.inference.finding import find
from mvdist.lifecycle.gate.comparison import compare_correlations
from mvdist.model.agreement import compared_scores
from tests.support.assertions import assert_same_model
from tests.support.dense import centred
from tests.support.nonlinear_views import parity_views
from tests.support.views import linked_views

VIEWS, TEST = parity_views(300), parity_views(300, seed=1)


def new(count=2):
    return TensorCCA(count, shrinkage=0.5, scale=True)


@pytest.fixture(scope="module")
def model():
    return new().fit(VIEWS)


def dense_joint_correlations(scores):
    x, y, z = map(centred, scores)
    sides = [(x * y, z), (x * z, y), (y * z, x)]
    return np.array([np.diag(np.corrcoef(a.T, b.T), x.shape[1]) for a, b in sides])


def test_correlations_are_of_a_pairs_product_with_the_other_view(model):
    expected = dense_joint_correlations(model.transform(VIEWS))
    assert_allclose(model.correlations_, expected.mean(axis=0))
    assert_allclose(model.pair_correlations_["training"], expected.ravel())
    shifted = [view + 3 for view in TEST]
    expected = dense_joint_correlations(model.transform(TEST)).mean(axis=0)
    assert_allclose(model.correlations(mvdist.as_corpus(shifted, block_rows=70)), expected)
    with pytest.raises(InputError, match="needs every view, but lacks 'view2'"):
        model.score([*TEST[:2], None])


def test_rows_that_lack_the_third_view_change_no_correlation(model):
    scores = dict(zip("xyz", model.transform(TEST), strict=True))
    expected = dense_joint_correlations([values[50:] for values in scores.values()])[0]
    scores["z"][:50] = np.nan
    first, second = compared_scores(scores, ("x", "y"), (np.arange(300),) * 2, is_joint=True)
    assert_allclose(np.diag(np.corrcoef(first.T, second.T), 2), expected)


def test_a_saved_and_flipped_model_keeps_true_figures(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = mvdist.load_model(tmp_path / "model")
    assert_allclose(loaded.held_out_.correlations, [0.7, 0], atol=0.15)
    assert "The correlations are joint" in repr(loaded.summary())
    assert not loaded.cautions_
    loaded.fitted_ = loaded.fitted_.flipped(np.array([-1.0, 1.0]))
    assert_allclose(loaded.correlations(VIEWS), loaded.correlations_)


def test_the_planted_component_holds_and_the_next_does_not(model):
    first, second = mvdist.permutation_test(model, VIEWS, 99).pvalues
    assert first == 0.01 < 0.05 < second
    components = find(model, TEST).components
    assert components["holds"].tolist() == [True, False]
    assert_allclose(components["training"], model.correlations_)
    assert_allclose(components["held_out"], model.correlations(TEST), atol=0.01)
    assert mvdist.bootstrap(new(1), VIEWS, 5, 0.6).correlations.loc[1, "lower"] > 0.6


@pytest.mark.parametrize("kind", ["skewed", "normal and linked in pairs"])
def test_nothing_holds_without_a_third_moment(kind):
    pvalues, held_out = [], []
    for seed in range(5):
        skewed = list(np.random.default_rng(seed).exponential(size=(3, 150, 4)))
        views = skewed if kind == "skewed" else linked_views(150, (4, 4, 4), seed)
        result = mvdist.permutation_test(new(1), views, 39)
        pvalues.append(result.pvalues[0])
        held_out.append(result.cv_correlations[0])
    assert np.median(pvalues) > 0.3
    assert abs(np.mean(held_out)) < 0.15


def test_the_gate_turns_away_a_model_that_lost_the_link(model):
    scores = dict(zip("xyz", (values[:, :1] for values in model.transform(TEST)), strict=True))
    broken = scores | {"z": scores["z"][::-1]}
    assert not compare_correlations(broken, scores, np.arange(300), 0.02, is_joint=True).passes


def test_retraining_reports_joint_correlations(tmp_path):
    frames = dict(zip("xyz", map(pd.DataFrame, parity_views(1000)), strict=True))
    mvdist.ingest(tmp_path / "corpus", frames)
    mvdist.retrain(new(1), tmp_path / "corpus", tmp_path / "registry")
    by_pair = mvdist.load_model(tmp_path / "registry").held_out_.by_pair
    assert_allclose(by_pair, 0.72, atol=0.12)


@pytest.mark.slow
def test_worker_processes_sweep_over_all_rows(two_workers):
    corpus = mvdist.as_corpus(parity_views(6000), block_rows=2000)
    expected = new(1).fit(corpus)
    with mvdist.connect(two_workers.scheduler_address):
        assert_same_model(new(1).fit(corpus), expected)
