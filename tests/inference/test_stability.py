"""Stability selection and the bootstrap's false discovery rates, on planted and real columns."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import mvdist
from mvdist import DIABLO, PLS, InputError, RidgeCCA, SparseCCA, stability_selection
from mvdist.cli.main import commands
from mvdist.inference.layout import RowLayout
from mvdist.inference.stability import _first_half


def planted(n_rows=120, width=60, strength=1.5, n_planted=3):
    """Two views whose first columns share a factor, and that factor."""
    noise = np.random.default_rng(0).normal(size=(3, n_rows, width))
    factor = noise[2, :, :1]
    return list(noise[:2] + strength * factor * (np.arange(width) < n_planted)), factor[:, 0]


@pytest.mark.parametrize(
    "estimator",
    [SparseCCA(1, keep=[4, None], penalty=["auto", 0.25]), PLS(1, keep=4), DIABLO(1, keep=30)],
)
def test_the_planted_columns_are_stable_within_the_bound(estimator):
    views, factor = planted()
    found = stability_selection(estimator, views, factor > 0, n_resamples=20)
    assert list(found.stable) == ["view0", "view1"][: 1 if isinstance(estimator, PLS) else 2]
    for view, (n_leading, cutoff, _, bound) in found.bounds.iterrows():
        table = found.columns[view]
        assert {0, 1, 2} <= set(found.stable[view])
        assert len(found.stable[view]) <= 4
        assert table["leading"].sum() <= n_leading + 1e-9
        assert (table["leading"] <= table["frequency"]).all()
        assert bound == pytest.approx(n_leading**2 / (60 * (2 * cutoff - 1)))
    assert found.bounds["expected_false"].sum() <= 1 + 1e-9
    assert_allclose(
        found.columns["view0"]["frequency"].sum(), np.ravel(estimator.get_params()["keep"])[0]
    )


def test_copies_of_noise_are_not_taken_for_evidence():
    views = [np.tile(view, (8, 1)) for view in planted(30, 200, strength=0)[0]]
    found = stability_selection(SparseCCA(1, keep=5), views, n_resamples=20)
    assert found.n_groups == 30
    assert found.bounds["n_stable"].sum() <= 1


def test_it_says_when_the_bound_and_not_the_halves_leaves_a_view_without_stable_columns():
    views, factor = planted(60, 8, n_planted=6)
    found = stability_selection(
        DIABLO(1, keep=6), views, factor > 0, expected_false=0.2, n_resamples=10
    )
    assert found.stable["view0"] == []
    assert "selects 6 of 8 columns" in " ".join(repr(found).split())


def test_halves_keep_groups_whole_and_a_series_in_stretches():
    groups, random = np.repeat(np.arange(20), 3), np.random.default_rng(0)
    layout = RowLayout(groups, np.ones((60, 1)), strata=groups // 10)
    half = _first_half(layout, random).reshape(2, 10, 3)
    assert (half.all(axis=2) == half.any(axis=2)).all()
    assert half.sum(axis=(1, 2)).tolist() == [15, 15]
    half = _first_half(RowLayout(groups, np.ones((60, 1)), is_series=True), random)
    assert (half.sum(), np.sum(half != np.roll(half, 1))) == (30, 2)


@pytest.mark.slow
def test_noise_beside_real_genes_is_not_stable(shared):
    with np.load(shared / "data/breast_tcga/breast_tcga.npz") as data:
        real, labels = [data["mrna_train"], data["protein_train"]], data["y_train"]
    noise = np.random.default_rng(0).normal(size=(2, 150, 200))
    found = stability_selection(
        DIABLO(2, keep=10),
        list(map(np.hstack, zip(noise, real, strict=True))),
        labels,
        n_resamples=40,
    )
    assert all(len(columns) >= 2 and min(columns) >= 200 for columns in found.stable.values())


def test_the_command_writes_every_columns_frequency(tmp_path):
    views, factor = planted(60, 30)
    corpus, out = mvdist.ingest(tmp_path / "corpus", views, factor), str(tmp_path / "stable.csv")
    options = ["--method=DIABLO", "--set=keep=3", "--set=n_components=1", "--resamples=10"]
    result = CliRunner().invoke(
        commands,
        ["stability", corpus.path, *options, "--out", out, "--json"],
        catch_exceptions=False,
    )
    table = pd.read_csv(out).query("view == 'view0'")
    assert (
        sorted(json.loads(result.stdout)["stable"]["view0"])
        == table["column"][table["stable"]].tolist()
    )
    assert table["frequency"][:3].min() >= 0.8


def test_what_cannot_be_done_is_explained():
    views = planted(40, 6)[0]
    for estimator in (RidgeCCA(1), PLS(1)):
        with pytest.raises(InputError, match="selects no columns"):
            stability_selection(estimator, views)
    with pytest.raises(InputError, match="takes 12 independent rows"):
        stability_selection(SparseCCA(keep=2), views, groups=np.arange(40) % 5)


def test_the_bootstrap_corrects_for_the_number_of_columns():
    views = planted(100, 400, n_planted=20)[0]
    found = mvdist.bootstrap(SparseCCA(1, keep=20), views, 100)
    table = found.to_frame().query("quantity == 'loading'")
    assert ((table["lower"] > 0) | (table["upper"] < 0)).sum() > 40 + 15
    marked = table["column"][table["qvalue"] <= 0.05]
    assert (marked < 20).sum() == 40
    assert (marked >= 20).sum() <= 4
    assert "false discovery rate of 5%" in repr(found)
