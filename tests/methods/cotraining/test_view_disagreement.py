"""The detector against literal loops, and against the flags of a planted generator."""

from functools import cache
from math import exp, log

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits

import mvdist
from mvdist import InputError, MvdistWarning, ViewDisagreement
from mvdist.features.principal_axes import principal_axes
from mvdist.methods.cotraining.cluster_entropy import background_by_clusters
from tests.support.planted import planted
from tests.support.views import digit_halves, framed, linked_views


@cache
def three_views():
    views, _, lost = planted(0, 0.5, n_rows=300, n_views=3)
    views[2][:40] = np.nan
    views[1][:10] = np.nan
    frames = dict(zip("abc", map(framed, views), strict=True))
    return ViewDisagreement().fit(frames), frames, lost


def flags_of(views, **params):
    return ViewDisagreement(**params).fit(views).predict(views)


def literal_entropies(other, given, corrected):
    n_rows, width = len(given), other.shape[1] + given.shape[1]

    def kernel(view):
        h = np.sqrt(view.var(axis=0).mean()) * (4 / ((width + 2) * n_rows)) ** (1 / (width + 4))
        rows = [[exp(-sum((a - b) ** 2) / (2 * h * h)) for b in view] for a in view]
        return (
            [[min(value, sorted(row)[-2]) for value in row] for row in rows] if corrected else rows
        )

    k_other, k_given, entropies = kernel(other), kernel(given), []
    for row in k_given:
        f = [sum(a * b for a, b in zip(t, row, strict=True)) for t in k_other]
        if corrected:
            f = [density / sum(t) for density, t in zip(f, k_other, strict=True)]
        entropies.append(-sum(density / sum(f) * log(density / sum(f)) for density in f))
    return np.array(entropies)


@pytest.mark.parametrize("corrected", [False, True])
def test_entropies_and_the_mean_rule_are_those_of_literal_loops(corrected):
    (x, y), _, _ = planted(0, 0.5, n_rows=45, noise=1)
    y = y[:, :2]
    model = ViewDisagreement(None, threshold="mean", corrected=corrected).fit([x, y])
    expected = np.c_[literal_entropies(y, x, corrected), literal_entropies(x, y, corrected)]
    assert_allclose(model.entropies([x, y]), expected)
    assert list(model.thresholds_) == [("view1", "view0"), ("view0", "view1")]
    assert_allclose(list(model.thresholds_.values()), expected.mean(axis=0))
    foreground = expected < expected.mean(axis=0)
    assert_array_equal(model.predict([x, y]), foreground[:, 0] ^ foreground[:, 1])
    words = np.array(["redundant background", "disagreement", "redundant foreground"])
    assert_array_equal(model.verdicts([x, y])[:, 0], words[foreground.sum(axis=1)])
    level = float(expected.mean())
    fixed = flags_of([x, y], n_components=None, threshold=level, corrected=corrected)
    assert_array_equal(fixed, (expected[:, 0] < level) ^ (expected[:, 1] < level))


@pytest.mark.parametrize(
    ("rate", "options"),
    [
        (0.5, {}),
        (0.7, {}),
        (0.9, {}),
        (0.5, {"noise": 28}),
        (0.7, {"noise": 28}),
        (0.5, {"background": 0.6}),
        (0.5, {"background": 0.15}),
        # The entropies alone get every one of these rows wrong, or split at random.
        (0.5, {"failing": [0]}),
        (0.8, {"failing": [1]}),
    ],
)
def test_planted_disagreement_is_found_in_new_rows(rate, options):
    model = ViewDisagreement().fit(planted(1, rate, **options)[0])
    views, _, lost = planted(2, rate, **options)
    assert model.score(views, lost >= 0) >= 0.97


def test_clean_rows_are_not_flagged_and_a_low_rate_is_found():
    assert np.mean([flags_of(planted(seed, 0)[0]) for seed in range(5)]) < 0.02
    draws = [planted(seed, 0.1) for seed in range(5)]
    assert np.mean([flags_of(views)[lost >= 0].mean() for views, _, lost in draws]) > 0.75


def test_a_partner_that_nearly_always_fails_does_not_turn_the_flags_round():
    for seed in range(6):
        views, _, lost = planted(seed, 0.92, n_rows=400)
        assert np.mean(flags_of(views) == (lost >= 0)) > 0.97


def test_views_without_background_have_no_threshold():
    for views in (linked_views(), [half[:400] for half in digit_halves()]):
        model = ViewDisagreement().fit(views)
        assert not model.predict(views).any()
        assert set(model.thresholds_.values()) == {np.inf}
        assert "no row is flagged" in model.summary()["Background"]
    assert flags_of(linked_views(), threshold="split").any()


def test_blank_pages_are_found_among_real_digits():
    digits, rng = load_digits(), np.random.default_rng(0)
    classes = rng.integers(-4, 10, 600).clip(0)
    lost = np.where((classes > 0) & (rng.random(600) < 0.5), rng.integers(2, size=600), -1)
    views = []
    for view in range(2):
        images = digits.data[[rng.choice(np.flatnonzero(digits.target == c)) for c in classes]]
        blank = (classes == 0) | (lost == view)
        views.append(np.where(blank[:, None], rng.random(images.shape) * 3, images))
    assert np.mean(flags_of(views) == (lost >= 0)) > 0.93


def test_one_of_ten_varied_classes_is_found_as_background(tmp_path):
    def draw(seed, rate):
        centres, rng = (
            np.random.default_rng(0).normal(size=(2, 10, 12)),
            np.random.default_rng(seed),
        )
        classes = rng.integers(10, size=1500)
        lost = np.where((classes > 0) & (rng.random(1500) < rate), rng.integers(2, size=1500), -1)
        means = [1.3 * centres[view][classes * (lost != view)] for view in range(2)]
        return [mean + rng.normal(size=mean.shape) for mean in means], lost >= 0

    model = ViewDisagreement().fit(draw(1, 0.5)[0])
    assert all(side.clusters for side in model.detector_.pairs[0].sides)
    model.save(tmp_path)
    views, disagree = draw(2, 0.5)
    flags = mvdist.load_model(tmp_path).predict(views)
    assert np.mean(flags == disagree) > 0.93
    is_background = model.entropies(views) >= list(model.thresholds_.values())
    assert_array_equal(flags, is_background[:, 0] != is_background[:, 1])
    assert background_by_clusters(draw(1, 0)[0], seed=0) is None


@pytest.mark.slow
def test_the_digit_zero_is_found_as_background_in_multiple_features(shared):
    rng, digits = np.random.default_rng(0), np.arange(2000) // 200
    lost = np.where((digits > 0) & (rng.random(2000) < 0.7), rng.integers(2, size=2000), -1)
    views = []
    for view, name in enumerate(["fac", "kar"]):
        rows = np.where(lost == view, rng.integers(200, size=2000), np.arange(2000))
        views.append(np.loadtxt(shared / "data" / "mfeat" / f"mfeat-{name}")[rows])
    assert np.mean(flags_of(views) == (lost >= 0)) > 0.9


def test_each_pair_is_judged_on_the_rows_that_have_it():
    model, frames, lost = three_views()
    verdicts = model.verdicts(frames)
    assert list(verdicts) == ["a and b", "a and c", "b and c"]
    assert_array_equal(verdicts.isna().sum(), [10, 40, 40])
    assert (
        np.mean((verdicts["a and c"] == "disagreement")[40:] == np.isin(lost, [0, 2])[40:]) > 0.97
    )
    flags = model.predict(frames)
    assert flags.dtype == bool
    assert_array_equal(flags, (verdicts == "disagreement").any(axis=1))
    assert_array_equal(flags, model.decision_function(frames) > 0)
    assert (model.n_rows_, model.n_rows_left_out_) == (290, 10)
    entropies = model.entropies({"c": frames["c"]})
    assert list(entropies.dropna(axis=1, how="all")) == ["a given c", "b given c"]


def test_the_table_has_flags_verdicts_and_entropies_by_id(tmp_path):
    model, frames, _ = three_views()
    model.save(tmp_path / "model")
    loaded = mvdist.load_model(tmp_path / "model")
    corpus = mvdist.as_corpus(
        {view: frame.iloc[:, ::-1] for view, frame in frames.items()}, block_rows=32
    )
    for name, read in (("flags.csv", pd.read_csv), ("flags.parquet", pd.read_parquet)):
        loaded.write_predictions(corpus, tmp_path / name)
        table = read(tmp_path / name).set_index("id").loc[frames["a"].index]
        assert_array_equal(table["disagrees"], model.predict(frames))
        assert_array_equal(table["verdict_b_c"][40:], model.verdicts(frames)["b and c"][40:])
        assert_allclose(table["entropy_a_given_c"], model.entropies(frames)["a given c"])


def test_blocks_storage_and_units_change_only_rounding():
    views, _, _ = planted(0, 0.5, n_rows=200, noise=3)
    expected = ViewDisagreement(n_references=100).fit(views).entropies(views)
    model = ViewDisagreement(n_references=100).fit(mvdist.as_corpus(views, block_rows=17))
    assert_allclose(model.entropies(views), expected)
    for changed in ([*map(sparse.csr_array, views)], [views[0] * 1e-6, views[1] + 1e6]):
        assert_allclose(
            ViewDisagreement(n_references=100).fit(changed).entropies(changed), expected
        )
    assert np.isfinite(model.entropies([views[0] * 1e9, views[1]])).all()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_axes_of_wide_rows_are_those_of_the_svd(container):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(80, 3)) * [9, 6, 3]) @ rng.normal(size=(3, 600)) + 5
    rows += rng.normal(size=rows.shape)
    _, axes, variances = principal_axes(container(rows), 3, seed=0)
    _, values, expected = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    assert_allclose(variances, values[:3] ** 2 / 80)
    assert_allclose(np.abs(expected[:3] @ axes), np.eye(3), atol=1e-7)


def test_what_cannot_be_judged_is_named():
    views, _, _ = planted(0, 0.5, n_rows=100, n_views=3)
    with pytest.raises(InputError, match="under 30 rows have both of 'view0 and view1'"):
        ViewDisagreement().fit([view[:29] for view in views[:2]])
    with pytest.raises(InputError, match="'view1' is constant"):
        ViewDisagreement().fit([views[0], np.full((100, 3), 0.1)])
    views[1][:50] = views[2][50:] = np.nan
    with pytest.warns(MvdistWarning, match="'view1 and view2', so these views are not compared"):
        model = ViewDisagreement().fit(views)
    assert set(model.verdicts(views)[:, 2]) == {None}
    with pytest.raises(InputError, match="no row has the view 'view2'"):
        ViewDisagreement().fit([view[50:] for view in views])
