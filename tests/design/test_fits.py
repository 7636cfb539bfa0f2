import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mvdist
from mvdist.design.separating import SeparateStretches, StretchSums
from mvdist.design.stretches import Clock, Stretches
from mvdist.design.study import StudyDesign
from mvdist.engine.inspection import inspect_design, with_stretches
from mvdist.engine.runner import PassRunner
from mvdist.engine.sources import SummarySource
from mvdist.reductions.folds import fold_numbers
from tests.support.dependent_rows import corrected, replicates, series

DESIGNS = {
    "replicates": lambda rng: replicates(rng, np.arange(60) % 30),
    "random walks": lambda rng: series(rng, 200, 20, 1),
    "trends": lambda rng: list(np.arange(200)[:, None] / 9 + rng.normal(size=(2, 200, 5))),
    "batches": lambda rng: corrected(rng, width=25, n_batches=12),
}


def folds_of(corpus, ordered=None):
    design = with_stretches(inspect_design(corpus, None, ordered), corpus, None)
    passes = PassRunner(SummarySource(corpus), design=design)
    return np.concatenate(passes.map_blocks(lambda rows: fold_numbers(rows.fold_keys(), 3), ""))


def uninspected(views):
    corpus = mvdist.as_corpus(views)
    corpus.design = StudyDesign()
    return corpus


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "shrinkage"),
    [("replicates", 0.1), ("random walks", "auto"), ("trends", 0.1), ("batches", "auto")],
)
def test_held_out_correlations_of_unrelated_views_are_about_zero(design, shrinkage):
    def held_out(rows):
        model = mvdist.RidgeCCA(1, shrinkage=shrinkage, scale=True)
        return model.fit(rows).held_out_.correlations[0]

    draws = [DESIGNS[design](np.random.default_rng(seed)) for seed in range(6)]
    assert np.mean(list(map(held_out, draws))) < 0.2
    assert np.mean([held_out(uninspected(views)) for views in draws[:2]]) > 0.35


def test_a_real_factor_in_a_series_holds():
    rng = np.random.default_rng(0)
    factor = series(rng, 400, 1, 0.8)[0]
    model = mvdist.RidgeCCA(1, scale=True).fit([factor + view for view in series(rng, 400, 4, 0.8)])
    assert model.design_.series
    assert model.cv_correlations_[0] > 0.6


def test_independent_rows_keep_their_folds():
    views = list(np.random.default_rng(0).normal(size=(2, 80, 5)))
    model, before = (mvdist.RidgeCCA(1).fit(rows) for rows in (views, uninspected(views)))
    assert not hasattr(model, "design_")
    assert_array_equal(model.cv_correlations_, before.cv_correlations_)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(150),
        pd.date_range("2020-01-01", periods=150, freq="h"),
        pd.Index([f"sample {number * 37 % 151}" for number in range(150)]),
        pd.Index(np.arange(150) * 37 % 151, name="id"),
    ],
)
def test_a_series_has_folds_of_consecutive_rows_whatever_its_ids_and_blocks(index, tmp_path):
    x, y = (pd.DataFrame(view, index) for view in series(np.random.default_rng(0)))
    views = [x, y if isinstance(index, pd.RangeIndex) else y.sample(frac=1, random_state=0)]
    mvdist.ingest(tmp_path, views)
    for corpus in (mvdist.as_corpus(views, block_rows=7), mvdist.open_corpus(tmp_path)):
        assert_array_equal(folds_of(corpus), np.arange(150) // 30)


def test_stretches_keep_groups_and_copies_whole():
    views = [np.vstack([view, view]) for view in series(np.random.default_rng(0), 100)]
    assert_array_equal(folds_of(mvdist.as_corpus(views)), np.arange(200) % 100 // 20)
    days = np.arange(150) // 7
    folds = folds_of(mvdist.as_corpus(series(np.random.default_rng(0)), None, days), True)
    assert (np.diff(folds.astype(int)) >= 0).all()
    assert (pd.Series(folds).groupby(days).nunique() == 1).all()


def test_separated_stretches_are_the_residuals_of_a_line_for_each():
    x = series(np.random.default_rng(0), 40, 3)[0]
    x[:, 2] = 0.1
    rows, stretches = mvdist.as_corpus([x, x]).first_rows(40), Stretches(Clock(0, 1), 20, 5, 1, 40)
    view = next(iter(rows.values))
    sums = StretchSums(stretches, {view: 3}).summarise(rows)
    separated = SeparateStretches.of(stretches, sums)(rows).values[view]
    kept, line = np.vstack([x[:15], x[20:35]]), np.c_[np.ones(15), np.arange(15)]
    residuals = [part - line @ np.linalg.lstsq(line, part)[0] for part in np.split(kept, 2)]
    assert_allclose(separated, np.vstack(residuals) + kept.mean(axis=0))
    assert (separated[:, 2] == 0.1).all()


def test_a_model_of_corrected_views_asks_new_rows_for_nothing(tmp_path):
    rng = np.random.default_rng(0)
    views = dict(zip("xy", corrected(rng), strict=True))
    mvdist.RidgeCCA(1, scale=True).fit(views).save(tmp_path)
    model = mvdist.load_model(tmp_path)
    assert model.design_.batches.rank == 7
    # What was regressed out may be each patient's age or site.
    assert not model.design_.batches.basis.values.any()
    assert model.design_.batches.keys is None
    assert_allclose(model.correlations(views), model.correlations_)
    assert model.transform({"x": rng.normal(size=(3, 30))})["x"].shape == (3, 1)
    views["age"] = rng.normal(size=(48, 1))
    assert mvdist.RidgeCCA(1, scale=True, confounds="age").fit(views).correlations(views) > 0.5


def test_chance_in_an_evaluation_is_higher_for_a_series():
    rng = np.random.default_rng(0)
    model, new = mvdist.CCA(1).fit(series(rng, rho=0)), series(rng, 400)
    chances = [mvdist.evaluate(model, new, ordered=o).correlations["chance"] for o in (None, False)]
    # Bartlett's formula gives (1 + 0.81) / (1 - 0.81) times the variance.
    assert 2.3 < (chances[0] / chances[1]).item() < 3.8


def test_unrelated_trends_do_not_raise_the_number_of_components():
    rng = np.random.default_rng(0)
    views = [np.cumsum(view, axis=0) for view in series(rng, 100, 5, 0.5)]
    model = mvdist.RidgeCCA("auto", scale=True).fit(views)
    assert model.n_components_ == 1
    assert np.isfinite(model.cv_correlations_).all()
