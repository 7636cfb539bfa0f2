"""Like outliers do not capture `RobustCCA`, and no rows make `BayesianCCA` invent components."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mvdist
from mvdist import BayesianCCA, MvdistWarning, RobustCCA
from mvdist.errors import quietly
from tests.support.latent_designs import AWKWARD_ROWS, awkward_views, with_like_outliers
from tests.support.views import framed, in_batches

pytestmark = pytest.mark.filterwarnings("ignore:the rows support no shared")


@pytest.mark.parametrize(("share", "shift"), [(0.04, 8), (0.1, 8), (0.1, 2), (0.2, 1e12)])
def test_like_outliers_give_the_model_of_the_other_rows(share, shift):
    views, factor = with_like_outliers(np.random.default_rng(0), share, shift)
    count = round(200 * share)
    with pytest.warns(MvdistWarning, match=f"left out {count} rows that lie far"):
        model = RobustCCA(1).fit(views)
    others = [view[count:] for view in views]
    assert_allclose(model.transform(others), RobustCCA(1).fit(others).transform(others), atol=1e-3)
    assert abs(np.corrcoef(model.transform(others)[0][:, 0], factor[count:])[0, 1]) > 0.8
    assert (model.n_like_outliers_, model.n_rows_left_out_) == (count, count)
    assert_array_equal(model.row_weights(views) == 0, np.arange(200) < count)


def test_like_outliers_are_found_under_confounds_and_in_rows_with_one_view(tmp_path):
    views, _ = with_like_outliers(np.random.default_rng(0), 0.1, 8, 400, 8)
    views[1][:5] = views[0][50:55] = np.nan
    frames = {name: framed(view) for name, view in in_batches(views).items()}
    with pytest.warns(MvdistWarning, match="left out 40 rows that lie far"):
        RobustCCA(1, confounds="covariates", partial_rows=True).fit(frames).save(tmp_path)
    model = mvdist.load_model(tmp_path)
    assert model.objective_[0] == pytest.approx(0.8, abs=0.05)
    reordered = {name: frames[name].iloc[:, ::-1] for name in ("x", "covariates")}
    weights = model.row_weights(reordered).loc[frames["x"].index]
    assert_array_equal(weights == 0, np.arange(400) < 40)


@pytest.mark.parametrize("kind", ["gaussian", "t with 2 degrees", "every row thrice"])
def test_ordinary_rows_have_no_like_outliers(kind):
    views = awkward_views(np.random.default_rng(0), kind, [0.8])
    assert RobustCCA(1, tol=1e-2).fit(views).n_like_outliers_ == 0


def test_a_rare_class_that_lies_along_the_shared_factor_is_kept():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(300, 1)) + 12 * (np.arange(300) < 30)[:, None]
    views = [factor + rng.normal(size=(300, 8)) for _ in range(2)]
    assert RobustCCA(1).fit(views).n_like_outliers_ == 0


def test_the_long_tail_of_mostly_small_amounts_is_kept():
    rng = np.random.default_rng(0)
    amounts = np.exp(rng.normal(4, 1, size=(300, 1))) * (np.arange(300) < 45)[:, None]
    views = [amounts + rng.normal(size=(300, 4)) for _ in range(2)]
    with quietly():
        assert RobustCCA(1).fit(views).n_like_outliers_ == 0


def test_outliers_among_the_training_rows_do_not_spoil_a_search(tmp_path):
    rng = np.random.default_rng(0)
    factors = np.c_[rng.normal(size=(1000, 6)), np.zeros((1000, 4))]
    x, y = factors + 0.2 * rng.normal(size=(2, 1000, 10))
    faulty = np.r_[300 * rng.normal(size=(10, 10)), y[10:500]]
    RobustCCA(8).fit([x[:500], faulty]).save(tmp_path / "model")

    def recall(model):
        matches = mvdist.match(model, [x[500:], y[500:]], k=1)
        return np.mean(matches["id"] == matches["match"])

    clean = recall(RobustCCA(8).fit([x[:500], y[:500]]))
    assert recall(mvdist.load_model(tmp_path / "model")) == pytest.approx(clean, abs=0.03)
    assert clean > 0.7


def test_like_outliers_can_be_kept():
    views, _ = with_like_outliers(np.random.default_rng(0), 0.1, 2)
    assert RobustCCA(1, drop_like_outliers=False).fit(views).row_weights(views).min() > 0


@pytest.mark.parametrize("kind", AWKWARD_ROWS)
@pytest.mark.parametrize("correlations", [(), (0.8, 0.6)])
def test_the_bayesian_model_counts_only_the_planted_components(kind, correlations):
    for seed in range(2):
        views = awkward_views(np.random.default_rng(seed), kind, correlations)
        assert BayesianCCA(tol=1e-2).fit(views).n_components_ == len(correlations)


@pytest.mark.parametrize(("kind", "correlations"), [("gaussian", [0.04]), ("t with 2 degrees", [])])
def test_beyond_the_sample_held_out_folds_confirm_a_faint_component(kind, correlations):
    views = awkward_views(np.random.default_rng(0), kind, correlations, 200_000, 3)
    assert BayesianCCA(tol=1e-2).fit(views).n_components_ == len(correlations)
