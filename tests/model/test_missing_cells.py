"""Single missing cells: kept by corpora, filled by the model, and never a finding."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mvdist
from mvdist import InputError
from mvdist.arrays import dense
from mvdist.features.filling import Fill
from mvdist.features.maps import Chain
from mvdist.reductions.samples import RowSample
from tests.support.retraining import Site, batch

pytestmark = pytest.mark.filterwarnings("ignore:left out", "ignore:filled")

FIXED = {"shrinkage": 0.5, "scale": True}


def with_gaps(views, seed=0):
    rng = np.random.default_rng(seed)
    return {view: frame.mask(rng.random(frame.shape) < 0.1) for view, frame in views.items()}


def unrelated_but_for_batches(seed, n_rows=200):
    """Skewed views with strong batch effects, of which the same rows miss most of the cells."""
    rng = np.random.default_rng(seed)
    batches, is_poor = np.eye(4)[np.arange(n_rows) % 4], rng.random((n_rows, 1)) < 0.3
    views = {"batch": batches}
    for view in "xy":
        values = np.exp(3 + batches @ rng.normal(size=(4, 20)) + rng.normal(size=(n_rows, 20)) / 2)
        views[view] = np.where(is_poor & (rng.random(values.shape) < 0.7), np.nan, values)
    return views


def as_files(views, folder, **options):
    for view, rows in views.items():
        pd.DataFrame(rows).add_prefix(view).rename_axis("id").to_csv(folder / f"{view}.csv")
    return mvdist.open_files({view: folder / f"{view}.csv" for view in views}, id="id", **options)


GAPS = with_gaps(batch(0, 100))
NEW = with_gaps(batch(500, 10))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_cell_gets_its_columns_regression_on_the_confounds(container):
    views = unrelated_but_for_batches(0)
    views["batch"] = np.c_[views["batch"], 1e9 + np.arange(200.0) % 7]
    views["x"][::4, 0] = views["x"][:, 1] = np.nan
    given = views | {"x": container(views["x"])}
    model = mvdist.RidgeCCA(1, preprocess="log1p+fill", confounds="batch", **FIXED)
    model.fit(mvdist.as_corpus(given, block_rows=70))
    found = model.preprocessing_.values("x", model.fitted_.as_corpus(given).first_rows(200))
    assert sparse.issparse(found) == (container is sparse.csr_array)
    design, logs = views["batch"] - [0, 0, 0, 0, 1e9], np.log1p(views["x"])
    for column in (0, 2, 19):
        seen = ~np.isnan(logs[:, column])
        slopes = np.linalg.lstsq(design[seen], logs[seen, column])[0]
        expected = np.where(seen, logs[:, column], design @ slopes)
        # The first batch lacks column 0 altogether, so any one value will do there.
        rows = np.arange(200) % 4 > 0
        assert_allclose(dense(found)[rows, column], expected[rows])
    assert not dense(found)[:, 1].any()


@pytest.mark.parametrize("how", ["fill", "mean"])
def test_cells_that_the_same_rows_miss_are_no_finding(how, tmp_path):
    views = unrelated_but_for_batches(1)
    model = mvdist.RidgeCCA(1, confounds="batch", scale=True)
    plainly = {view: pd.DataFrame(rows) for view, rows in views.items()}
    plainly = {view: frame.fillna(frame.mean()) for view, frame in plainly.items()}
    assert model.fit(plainly).cv_correlations_[0] > 0.4
    if how == "mean":
        model.fit(as_files(views, tmp_path, missing="mean"))
    else:
        model.set_params(preprocess="fill").fit(views)
    assert model.cv_correlations_[0] < 0.2


def test_stored_means_are_refused_where_they_could_be_a_finding(tmp_path):
    files = as_files(unrelated_but_for_batches(1), tmp_path, missing="mean")
    mvdist.ingest(tmp_path / "corpus", files)
    corpus = mvdist.open_corpus(tmp_path / "corpus")
    with pytest.raises(InputError, match="new corpus with --missing keep"):
        mvdist.RidgeCCA(1, confounds="batch").fit(corpus)
    assert mvdist.GCCA(1, **FIXED).fit(corpus).n_rows_ == 200


@pytest.mark.parametrize("gaps", ["poor rows", "other columns in each batch"])
def test_a_number_in_shared_gaps_is_refused_unless_it_is_real(gaps, tmp_path):
    rng = np.random.default_rng(0)
    is_gap = (rng.random((60, 1)) < 0.2) & (rng.random((2, 60, 12)) < 0.6)
    if gaps != "poor rows":
        is_gap = np.arange(60)[:, None] % 3 == np.arange(12) % 3
    views = dict(zip("xy", np.where(is_gap, np.nan, rng.normal(5, 1, (2, 60, 12))), strict=True))
    files, model = as_files(views, tmp_path, missing=0), mvdist.RidgeCCA(1)
    for use in (
        model.fit,
        partial(mvdist.ingest, tmp_path / "corpus"),
        partial(
            mvdist.permutation_test, model, confounds=pd.DataFrame(rng.random(60)).rename_axis("id")
        ),
    ):
        with pytest.raises(InputError, match=r"same rows.*--missing keep.*--real 0"):
            use(files)
    assert model.fit(as_files(views, tmp_path, missing=0, real=0)).cv_correlations_[0] > 0.7
    assert model.transform(files)["x"].shape == (60, 1)


def ingest_in_turn(views, folder, **options):
    """Ingest each view by itself, with its rows in an order of their own."""
    for seed, (view, rows) in enumerate(views.items()):
        frame = pd.DataFrame(rows).add_prefix(view).rename_axis("id")
        frame.sample(frac=1, random_state=seed).to_csv(folder / f"{view}.csv")
        source = {view: folder / f"{view}.csv"}
        corpus = mvdist.ingest(folder / "corpus", source, id="id", block_rows=64, **options)
    return corpus


@pytest.mark.parametrize("number", [0, -1.1])
def test_a_number_in_gaps_that_a_late_view_shares_with_a_stored_one_is_refused(number, tmp_path):
    views = unrelated_but_for_batches(0)
    views = {"x": views["x"][:180], "y": views["y"]}
    with pytest.raises(InputError, match=r"'y' and 'x' have their empty cells in the same rows"):
        ingest_in_turn(views, tmp_path, missing=number)
    assert list(mvdist.open_corpus(tmp_path / "corpus").views) == ["x"]
    assert ingest_in_turn(views, tmp_path, missing=number, real=number).count_rows("x", "y") == 180


def test_a_late_view_whose_gaps_are_its_own_is_filled_with_a_number(tmp_path):
    views = {"x": unrelated_but_for_batches(0)["x"], "y": unrelated_but_for_batches(1)["y"]}
    corpus = ingest_in_turn(views, tmp_path, missing=0)
    assert (corpus.count_rows("x", "y"), corpus.mean_filled) == (200, ())


def test_zeros_in_the_shared_gaps_of_late_centred_views_count_as_stored_means(tmp_path):
    views = unrelated_but_for_batches(1)
    views = {view: views[view] - np.nanmean(views[view], axis=0) for view in "xy"}
    assert ingest_in_turn(views, tmp_path, missing=0).mean_filled == ("x", "y")


def test_a_number_still_fills_gaps_that_cannot_be_a_finding(tmp_path):
    stray = {view: frame.to_numpy() + 5 for view, frame in batch(0, 100).items()}
    stray["x"][:2, 0] = stray["y"][:2, 0] = np.nan
    for views in (stray, {view: frame.to_numpy() + 5 for view, frame in GAPS.items()}):
        assert mvdist.CCA().fit(as_files(views, tmp_path, missing=0)).n_rows_ == 100
    views = unrelated_but_for_batches(1)
    views |= {view: views[view] - np.nanmean(views[view], axis=0) for view in "xy"}
    corpus = mvdist.ingest(tmp_path / "corpus", as_files(views, tmp_path, missing=0))
    assert mvdist.GCCA(1, **FIXED).fit(corpus).n_rows_ == 200
    with pytest.raises(InputError, match="have means in their empty cells"):
        mvdist.RidgeCCA(1, confounds="batch").fit(corpus)


def test_new_rows_get_the_training_means_from_arrays_files_and_saved_models(tmp_path):
    mvdist.RidgeCCA(2, preprocess="fill", **FIXED).fit(GAPS).save(tmp_path / "model")
    model, means = mvdist.load_model(tmp_path / "model"), GAPS["x"].mean()
    plain = mvdist.RidgeCCA(2, **FIXED).fit({v: f.fillna(f.mean()) for v, f in GAPS.items()})
    new = NEW["x"].copy()
    new[3] = np.nan
    expected = plain.transform({"x": new.fillna(means)})["x"]
    assert_allclose(model.transform({"x": new})["x"], expected)
    np.save(tmp_path / "x.npy", new.to_numpy())
    for missing in ("keep", "mean"):
        files = mvdist.open_files({"x": tmp_path / "x.npy"}, missing=missing)
        assert_allclose(model.transform(files)["x"], expected)
    assert model.score(with_gaps(batch(500, 100))) > 0.6


def test_a_method_that_models_them_gets_them_as_they_are():
    seen = []

    class Modelling(mvdist.CCA):
        tags = replace(mvdist.CCA.tags, missing_cells=True, column_moments=False)

        def _fit(self, passes, settings):
            seen.append(passes.run(RowSample(passes.widths, 100, 0), "Sampling").rows)
            fitted = mvdist.CCA().fit(batch(0, 100)).fitted_
            blank = Fill.with_means(np.zeros(8))
            return replace(fitted, maps=fitted.maps | {"x": Chain((blank, fitted.maps["x"]))})

    model = Modelling().fit(GAPS | {"y": batch(0, 100)["y"]})
    assert np.isnan(seen[0].values["x"]).sum() == GAPS["x"].isna().sum().sum()
    assert_allclose(model.column_means_["x"], GAPS["x"].mean())
    scores = model.transform({"x": NEW["x"]})["x"]
    expected = NEW["x"].fillna(NEW["x"].mean()).corrwith(scores[0])
    assert_allclose(model.loadings({"x": NEW["x"]})["x"][0], expected)


def test_tests_and_intervals_take_filled_rows():
    filled = {view: frame.fillna(frame.mean()) for view, frame in GAPS.items()}
    model, plain = mvdist.RidgeCCA(4, preprocess="fill", **FIXED), mvdist.RidgeCCA(4, **FIXED)
    found = mvdist.permutation_test(model, GAPS, 19)
    assert_allclose(found.correlations, plain.fit(filled).correlations_)
    assert found.pvalues[0] == 0.05
    assert mvdist.bootstrap(model, GAPS, 40).correlations.loc[1, "lower"] > 0.7


def test_a_classifier_fills_them_too():
    labels = batch(0, 100)["x"][0] > 0
    model = mvdist.KernelLDA(preprocess="fill", n_landmarks=20).fit(GAPS, labels)
    assert model.score(GAPS, labels) > 0.8


def test_other_methods_refuse_them_and_name_the_ways_out(tmp_path):
    ways = "GroupFactorAnalysis.*preprocess='fill'.*drop"
    files, model = as_files(GAPS, tmp_path, missing="keep"), mvdist.CCA()
    for views in (GAPS, files):
        with pytest.raises(InputError, match=ways):
            model.fit(views)
    model.fit({view: frame.add_prefix(view) for view, frame in batch(0).items()})
    with pytest.raises(InputError, match=ways):
        model.transform(files)
    with pytest.raises(InputError, match="only log1p can come before fill"):
        mvdist.CCA(preprocess="clr+fill").fit(GAPS)
    with pytest.raises(InputError, match="the confounds 'z' have missing cells"):
        files = as_files(GAPS | {"z": GAPS["x"]}, tmp_path, missing="keep")
        mvdist.CCA(preprocess="fill", confounds="z").fit(files)
    with pytest.raises(InputError, match="an infinity at row"):
        mvdist.CCA(preprocess="fill").fit({v: f.fillna(np.inf) for v, f in GAPS.items()})


@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
def test_a_corpus_keeps_them_through_appends_and_compaction(container, tmp_path):
    def views(frames):
        return {view: container(frame.to_numpy()) for view, frame in frames.items()}

    corpus = mvdist.ingest(tmp_path, views(batch(200, 30)), missing="keep")
    assert not corpus.views["x"].missing_cells
    with pytest.raises(InputError, match="has NaN"):
        mvdist.ingest(tmp_path, views(GAPS))
    mvdist.ingest(tmp_path, views(GAPS), missing="keep")
    with pytest.warns(mvdist.MvdistWarning, match="repeat a batch"):
        other_bits = {view: frame.where(frame.notna(), -np.nan) for view, frame in GAPS.items()}
        mvdist.ingest(tmp_path, views(other_bits), missing="keep")
    mvdist.compact(tmp_path)
    corpus = mvdist.open_corpus(tmp_path)
    assert corpus.views["x"].missing_cells
    assert_array_equal(dense(corpus.first_rows(200).values["x"])[30:], GAPS["x"])
    mvdist.delete(tmp_path, range(30, 130))
    mvdist.compact(tmp_path)
    assert mvdist.CCA().fit(mvdist.open_corpus(tmp_path)).n_rows_ == 30


def test_a_late_view_completes_rows_that_have_them(tmp_path):
    mvdist.ingest(tmp_path, {"x": GAPS["x"]}, missing="keep")
    corpus = mvdist.ingest(tmp_path, {"y": batch(0, 100)["y"]})
    assert [spec.missing_cells for spec in corpus.views.values()] == ["keep", None]
    assert_array_equal(corpus.first_rows(100).values["x"], GAPS["x"])


def test_the_gate_passes_them_and_still_finds_a_wild_row(tmp_path):
    site = Site(tmp_path, mvdist.RidgeCCA(2, preprocess="fill", **FIXED))
    site.add(with_gaps(batch(0, 600)), missing="keep")
    site.run()
    new = with_gaps(batch(1000, 200))
    new["x"].iloc[5, :2] = np.nan, 12345.0
    site.add(new, missing="keep")
    run = site.run()
    assert (run.outcome, [held.n_rows for held in run.held]) == ("promoted", [1])


def test_ingest_makes_indicators_of_text_confounds_as_fit_does(tmp_path):
    views = batch(0, 90)
    views["site"] = pd.DataFrame({"site": list("abc") * 30}, views["x"].index)
    first, later = ({v: f.iloc[rows] for v, f in views.items()} for rows in (slice(88), [88, 89]))
    mvdist.ingest(tmp_path, first, confounds="site")
    model = mvdist.CCA(confounds="site")
    expected = model.fit(views).correlations_
    assert_allclose(model.fit(mvdist.ingest(tmp_path, later)).correlations_, expected)
