"""KernelCCA with confounds and with rows that lack a view, alone and together."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mvdist
from mvdist import InputError, KernelCCA

FIXED = {"n_landmarks": 40, "gamma": 0.15, "scale": True}
# From the batch indicators and the age to the terms that shift the columns.
EFFECTS = {
    "batches": lambda batch, age: batch,
    "age": lambda batch, age: age,
    "curves of age": lambda batch, age: np.c_[age**2, np.sin(2 * age)],
    "age in each batch": lambda batch, age: np.c_[batch, batch * age],
}


def study(n_rows, seed, effect="age in each batch", linked=False, views="xy"):
    """If `linked`, the first columns lie on a curve, and else the views share only confounds."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(100)
    batch, (age, t) = np.eye(3)[rng.integers(3, size=n_rows)], rng.uniform(-2, 2, (2, n_rows, 1))
    terms, made = EFFECTS[effect](batch, age), {"z": np.c_[batch, 50 + 10 * age]}
    for view, curve in zip(views, (t, t**2, np.cos(t) * 2), strict=False):
        values = rng.normal(size=(n_rows, 3)) * (batch @ [[0.7], [1], [1.5]])
        if linked:
            values[:, :1] = curve + 0.1 * values[:, :1]
        made[view] = values + 3 * terms @ fixed.normal(size=(terms.shape[1], 3))
    return made


def without_pairs(views):
    """No row has all three views."""
    for turn, view in enumerate("xyw"):
        views[view][turn::3] = np.nan
    return views


@pytest.mark.parametrize("effect", EFFECTS)
def test_views_that_share_only_confounds_do_not_correlate(effect):
    views, new = study(600, 0, effect), study(2000, 1, effect)
    plain = KernelCCA(1, **FIXED).fit({view: views[view] for view in "xy"})
    assert plain.cv_correlations_[0] > 0.8
    model = KernelCCA(1, confounds="z", **FIXED).fit(views)
    assert abs(model.cv_correlations_[0]) < 0.15
    assert abs(model.score(new)) < 0.1


def test_a_curve_is_found_and_predicted_under_the_confounds():
    model = KernelCCA(confounds="z", n_landmarks=40).fit(study(600, 0, linked=True))
    new = study(1000, 1, linked=True)
    assert model.cv_correlations_[0] == pytest.approx(model.correlations(new)[0], abs=0.05)
    assert model.correlations(new)[0] > 0.85
    batch, age = new["z"][:, :3], new["z"][:, 3:]
    terms = np.c_[batch, batch * age]
    adjusted = new["y"][:, 0] - terms @ np.linalg.lstsq(terms, new["y"][:, 0])[0]
    assert np.corrcoef(model.predict(new, "y")[:, 0], adjusted)[0, 1] > 0.8


def test_a_linear_kernel_gives_the_partial_correlations():
    views = study(300, 0, "batches", linked=True)
    views["z"] = views["z"][:, :3]
    model = KernelCCA(confounds="z", kernel="linear", scale=True, shrinkage=1e-9, n_landmarks=10)
    left = [views[v] - views["z"] @ np.linalg.lstsq(views["z"], views[v])[0] for v in "xy"]
    first, second = (np.linalg.qr(residuals)[0] for residuals in left)
    assert_allclose(model.fit(views).correlations_, np.linalg.svdvals(first.T @ second)[:2], 1e-5)


def test_a_column_that_is_a_confound_changes_nothing():
    views = study(300, 0, linked=True)
    more = views | {view: np.c_[views[view], views["z"][:, 3] - 50] for view in "xy"}
    model = KernelCCA(confounds="z", shrinkage=0.01, **FIXED)
    scores = [model.fit_transform(given) for given in (views, more)]
    assert_allclose(np.abs(scores[0]["x"]), np.abs(scores[1]["x"]), atol=1e-6)


def test_tables_of_text_confounds_with_gaps_and_any_column_order():
    views = study(300, 0, linked=True)
    ids = pd.RangeIndex(300, name="id")
    frames = {view: pd.DataFrame(views[view], ids).add_prefix(view) for view in "xy"}
    sites = np.array(list("abc"))[views["z"][:, :3].argmax(axis=1)]
    frames["z"] = pd.DataFrame({"site": sites, "age": views["z"][:, 3]}, ids).iloc[10:]
    with pytest.warns(mvdist.MvdistWarning, match="left out 10 of 300"):
        model = KernelCCA(confounds="z", **FIXED).fit(frames)
    scores = model.transform(frames)["x"]
    assert scores[:10].isna().all(axis=None)
    assert model.cv_correlations_[0] > 0.8
    turned = {view: frame.iloc[:, ::-1] for view, frame in frames.items()}
    assert_allclose(model.transform(turned)["x"], scores, atol=1e-9)


def test_wide_sparse_views_stay_sparse_and_lose_their_batches():
    def thin(views):
        padding = sparse.csr_array((len(views["z"]), 1500))
        padded = {v: sparse.hstack([sparse.csr_array(views[v]), padding], "csr") for v in "xy"}
        return views | padded

    model = KernelCCA(1, confounds="z", **FIXED).fit(thin(study(600, 0, "batches")))
    assert sparse.issparse(model.maps_["x"].steps[1].landmarks)
    assert abs(model.score(thin(study(2000, 1, "batches")))) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("linked", [False, True])
def test_no_row_needs_every_view(linked):
    views = without_pairs(study(900, 0, linked=linked, views="xyw"))
    model = KernelCCA(1, confounds="z", partial_rows=True, n_landmarks=30).fit(views)
    assert (model.n_rows_, model.n_rows_left_out_) == (900, 0)
    for found in (
        model.cv_correlations_[0],
        model.score(study(2000, 1, linked=linked, views="xyw")),
    ):
        assert found > 0.8 if linked else abs(found) < 0.15
    with pytest.raises(InputError, match="only 0 of the 900 rows have every view"):
        model.set_params(partial_rows=False).fit(views)


@pytest.mark.slow
def test_a_view_is_predicted_although_no_row_had_every_view():
    views, new = (study(900, seed, "batches", True, "xyw") for seed in (0, 1))
    model, truth = KernelCCA(confounds="z", partial_rows=True, **FIXED), new.pop("y")[:, 0]
    complete = model.fit(views).predict(new)[:, 0]
    partial = model.fit(without_pairs(views)).predict(new)[:, 0]
    truth = truth - new["z"][:, :3] @ np.linalg.lstsq(new["z"][:, :3], truth)[0]
    assert partial.std() == pytest.approx(complete.std(), rel=0.08)
    assert np.var(partial - truth) < np.var(complete - truth) + 0.1 < 0.3 * truth.var()


def test_complete_rows_give_the_same_model_either_way():
    views = study(200, 0, linked=True, views="xyw")
    model = KernelCCA(confounds="z", shrinkage=0.01, **FIXED)
    expected = model.fit_transform(views)["w"]
    assert_allclose(
        model.set_params(partial_rows=True).fit_transform(views)["w"], expected, atol=1e-6
    )


def test_a_view_that_meets_no_other_is_named():
    views = study(90, 0, views="xyw")
    views["w"][:60] = views["x"][60:] = views["y"][60:] = np.nan
    with pytest.raises(InputError, match="view 'w' and another"):
        KernelCCA(confounds="z", partial_rows=True, **FIXED).fit(views)


@pytest.mark.slow
def test_blocks_change_only_rounding():
    views = without_pairs(study(300, 0, linked=True, views="xyw"))
    model = KernelCCA(confounds="z", partial_rows=True, **FIXED)
    expected = model.fit_transform(views)["x"]
    model.fit(mvdist.as_corpus(views, block_rows=47))
    assert_allclose(model.transform(views)["x"], expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("partial_rows", [False, True])
def test_a_retrain_keeps_the_landmarks_and_reads_only_new_rows(tmp_path, partial_rows):
    model = KernelCCA(confounds="z", partial_rows=partial_rows, **FIXED)
    for seed, n_rows in enumerate((600, 100)):
        mvdist.ingest(tmp_path / "corpus", study(n_rows, seed, linked=True, views="xyw"))
        report = mvdist.retrain(model, tmp_path / "corpus", tmp_path / "registry", tolerance=1)
    assert report.record["kept_landmarks"]
    # Only for predicting from partial rows is the sample brought up to date too.
    assert 0 < report.record["n_rows_read"] <= 100 * (1 + partial_rows)
