"""The claim that a report leads with: only held-out rows, and no more than they show."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import confusion_matrix

import mvdist
from mvdist import CCA, InputError, RidgeCCA
from mvdist.inference.estimates import (
    PairedScores,
    component_pvalues,
    correlation_estimate,
    share_interval,
)
from mvdist.inference.finding import find, find_in
from mvdist.metrics import row_sample
from mvdist.metrics.row_sample import sample_rows
from mvdist.reporting.view_overlaps import CountOverlaps
from tests.support.dense import pair_correlations
from tests.support.reports import NearestMean, awkward_views, rows_of
from tests.support.views import linked_views


def noise(n_rows, width, seed=0):
    return list(np.random.default_rng(seed).normal(size=(2, n_rows, width)))


def halves(views):
    return [view[::2] for view in views], [view[1::2] for view in views]


def links(first, second, units=None):
    units = np.arange(len(first)) if units is None else units
    return [[PairedScores.of(first, second, units, first[:, :0])]]


def test_new_rows_are_judged_as_they_are(passes):
    training, test = halves(linked_views(1200, (8, 8), noise=0.7))
    model = CCA(5).fit(training)
    passes.clear()
    found = find(model, test)
    assert "Covariances" not in passes
    table = found.components
    assert (found.n_refits, found.n_rows, list(table["holds"])) == (0, 600, [1, 1, 1, 0, 0])
    assert_allclose(table["held_out"], pair_correlations(model.transform(test)))
    assert_allclose(table["training"], model.correlations_)
    first, third = table["held_out"][[1, 3]]
    assert found.headline == (
        f"3 of 5 components hold on held-out rows, with correlations "
        f"from {first:.2f} to {third:.2f}."
    )


def test_the_test_and_the_intervals_are_scipys_for_independent_rows():
    x, y = (view[:, :1] for view in noise(400, 1))
    y = y + 0.5 * x
    products = stats.zscore(x[:, 0]) * stats.zscore(y[:, 0])
    expected = stats.ttest_1samp(products, 0, alternative="greater").pvalue
    assert_allclose(component_pvalues(links(x, y)), expected)
    fisher = stats.pearsonr(x[:, 0], y[:, 0]).confidence_interval()
    assert_allclose(np.ravel(correlation_estimate(links(x, y))[1:]), fisher, atol=0.005)
    twice = links(np.tile(x, (2, 1)), np.tile(y, (2, 1)), np.tile(np.arange(400), 2))
    assert_allclose(component_pvalues(twice), expected)
    wilson = stats.binomtest(300, 400).proportion_ci(method="wilson")
    assert_allclose(share_interval(np.arange(400) < 300, np.arange(400), 1), wilson, atol=1e-3)


def test_rare_events_that_never_coincide_are_no_evidence():
    x, y = (np.arange(200)[:, None] % 20 == place for place in (0, 1))
    assert stats.ttest_1samp(stats.zscore(x) * -stats.zscore(y), 0).pvalue < 0.05
    assert component_pvalues(links(1.0 * x, -1.0 * y)) > 0.2


def test_a_factor_that_two_components_measure_counts_once():
    rng, counts = np.random.default_rng(0), []
    for _ in range(200):
        first, second = rng.normal(size=(300, 1)) + rng.normal(size=(2, 300, 3))
        counts.append(np.sum(component_pvalues(links(first, second)) <= 0.05))
    assert min(counts) == 1
    assert np.mean(np.array(counts) > 1) < 0.07


@pytest.mark.parametrize("disguise", ["none", "rounded", "part", "vouched", "old model"])
def test_training_rows_never_pass_for_held_out(disguise):
    views = noise(120, 30)
    model = CCA(3).fit(views)
    assert model.correlations_.min() > 0.7
    if disguise == "rounded":
        views = [view.round(4) for view in views]
    if disguise == "part":
        views = [np.vstack(both) for both in zip(views, noise(100, 30, 1), strict=True)]
    if disguise == "old model":
        model.fitted_ = replace(model.fitted_, fingerprints=None)
    rows = sample_rows(mvdist.as_corpus(views), list(model.views_))
    found = find_in(model, rows, "that are new" * (disguise == "vouched"))
    assert (found.n_refits, found.n_holding, found.n_rows) == (5, 0, len(views[0]))
    assert found.headline == "None of the 3 components is shown to hold on held-out rows."


def test_a_few_training_rows_among_new_ones_are_left_out():
    views = linked_views(300)
    model = CCA().fit([view[:100] for view in views])
    found = find(model, [view[80:] for view in views])
    assert found.basis.startswith("Judged on 200 rows that the model never saw, leaving out 20")
    expected = model.correlations([view[100:] for view in views])
    assert_allclose(found.components["held_out"], expected)


def test_refits_find_a_real_factor_on_rows_that_each_left_out():
    views = linked_views(100)
    found = find(RidgeCCA(1, shrinkage=0.1, scale=True).fit(views), views)
    assert found.n_holding == 1
    each = []
    for fold in found.folds:
        left_out = np.isin(np.arange(100), fold.rows.block.ids)
        model = RidgeCCA(1, shrinkage=0.1, scale=True).fit([view[~left_out] for view in views])
        each.append(model.score([view[left_out] for view in views]))
    assert found.components["held_out"][1] == pytest.approx(np.mean(each))


def test_relatives_and_repeats_are_not_evidence():
    families = np.arange(240) // 8
    alike = [view[families] for view in noise(30, 12)]
    views = [
        inherited + 0.2 * more for inherited, more in zip(alike, noise(240, 12, 1), strict=True)
    ]
    (training, test), groups = halves(views), families[::2]
    model = RidgeCCA(shrinkage=0.1, scale=True).fit(training, groups=groups)
    assert model.score(test) > 0.7
    found = find(model, test, groups=groups)
    assert (found.n_holding, found.n_independent) == (0, 30)
    assert found.basis.startswith("Some of these rows belong to groups")
    with pytest.raises(InputError, match="fitted with groups"):
        find(model, test)
    assert find(model, test, groups=groups + 100).n_refits == 0
    found = find(RidgeCCA(shrinkage=0.1, scale=True).fit(alike), alike)
    assert (found.n_holding, found.n_independent) == (0, 30)


def test_one_wild_row_is_not_a_finding():
    training, test = halves(noise(400, 4))
    model = CCA(1).fit(training)
    for view, weights in zip(test, model.weights_.values(), strict=True):
        view[0] = 9999 * weights[:, 0]
    assert model.score(test) > 0.99
    assert find(model, test).n_holding == 0


def test_too_few_rows_cannot_tell():
    views = linked_views(40)
    model = CCA().fit([view[:15] for view in views])
    for rows, cause in ((slice(15), "there are 15"), (slice(15, 20), "takes 10 different")):
        found = find(model, [view[rows] for view in views])
        assert (found.headline, found.holds) == ("These rows cannot tell what holds.", None)
        assert cause in found.basis


def test_rows_that_share_only_classes_are_matched_by_them():
    x, y = noise(150, 4)
    labels = np.arange(150) % 3
    views = [x + 2 * np.eye(4)[labels], y[:120] + 2 * np.eye(4)[labels[:120]]]
    model = mvdist.ClusterCCA(shrinkage=0.1, scale=True).fit(views, [labels, labels[:120]])
    assert find(model, views, [labels, labels[:120]]).n_holding == 2


def test_a_classifier_is_set_beside_chance():
    views, labels = awkward_views()
    model = NearestMean().fit(rows_of(views, slice(150)), labels[:150])
    test, truth = rows_of(views, slice(150, None)), labels[150:]
    found = find(model, test, truth)
    assert (found.holds, found.n_refits) == (True, 0)
    assert found.accuracy["accuracy"] == model.score(test, truth)
    assert found.accuracy["chance"] == pd.Series(truth).value_counts(normalize=True).max()
    assert_allclose(found.confusion, confusion_matrix(truth, model.predict(test)))
    assert find(model, test).holds is None
    assert "&lt;rule&gt;" in model._repr_html_()

    views, labels = noise(60, 200), np.arange(60) % 2
    model = NearestMean().fit(views, labels)
    assert model.score(views, labels) > 0.95
    assert "is not shown to beat 50.0% by chance" in find(model, views, labels).headline


def test_a_large_corpus_is_read_only_in_part(monkeypatch):
    monkeypatch.setattr(row_sample, "_READ_BYTES", 1)
    views = linked_views(4000)
    model, whole = CCA().fit([view[:99] for view in views]), [view[100:].copy() for view in views]
    # A pass over this block would fail.
    whole[0][55, 0] = np.inf
    found = find(model, mvdist.as_corpus(whole, block_rows=50))
    assert (found.n_holding, found.n_rows) == (2, 800)
    assert found.basis.endswith("a sample of 800 of the 3,900 rows.")


@settings(max_examples=10)
@given(st.integers(0, 40), st.integers(0, 99))
def test_overlaps_add_up_over_any_split(cut, seed):
    present = np.random.default_rng(seed).random((2, 40, 1)) < 0.7
    corpus = mvdist.as_corpus([np.where(mask, 1.0, np.nan) for mask in present])
    ((block,),) = (part.read({}) for part in corpus.split(["view0", "view1"], 1))
    counting = CountOverlaps(("view0", "view1"))
    pieces = [counting.summarise(block.take(span)) for span in (slice(cut), slice(cut, None))]
    assert counting.merge(*pieces) == counting.merge(*pieces[::-1]) == counting.summarise(block)
    assert counting.merge(*pieces)["view0", "view1"] == present.all(axis=0).sum()
