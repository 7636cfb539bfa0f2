"""What semi-paired methods promise: a gain where there is one, honest scores, clear refusals."""

import json
from functools import cache, partial

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mvdist
from mvdist import (
    I2SCCA,
    InputError,
    MemoryBudgetError,
    MvdistWarning,
    NeCA,
    RidgeCCA,
    SemiCCA,
    SemiLRCCA,
    SemiPairedCCA,
)
from mvdist.engine.runner import PassRunner
from mvdist.linalg.ridge import Setting
from mvdist.methods.semi_paired import problem
from mvdist.methods.semi_paired.eigenproblem import SemiPairedCandidate
from mvdist.methods.semi_paired.features import feature_options
from mvdist.methods.semi_paired.settings import I2S_CCA, NECA, SEMI_CCA, SEMI_LRCCA
from tests.support.assertions import assert_same_model
from tests.support.services import run_mvdist
from tests.support.views import framed, linked_views

ESTIMATORS = [SemiPairedCCA, I2SCCA, NeCA, SemiCCA, SemiLRCCA]


def unpair(views, n_pairs):
    """The first rows stay paired. Each of the others becomes two rows, with one view each."""
    x, y = views
    return [
        np.vstack([x, np.full_like(x[n_pairs:], np.nan)]),
        np.vstack([y[:n_pairs], np.full_like(y[n_pairs:], np.nan), y[n_pairs:]]),
    ]


def clustered_views(n_rows, seed=0):
    """Views that have nothing in common but which of six clusters an item is in."""
    centres = np.random.default_rng(0).normal(size=(2, 6, 20))
    rng, labels = np.random.default_rng(seed), np.arange(n_rows) % 6
    return [item[labels] + rng.normal(size=(n_rows, 20)) for item in centres], labels


CLUSTERED, LABELS = clustered_views(300, seed=1)
SEMI = unpair(CLUSTERED, 30)
SEMI_LABELS = np.r_[LABELS, LABELS[30:]]


@cache
def chooser():
    return SemiPairedCCA(5).fit(SEMI)


@pytest.mark.slow
def test_unpaired_rows_help_where_there_are_clusters():
    test = clustered_views(3000, seed=2)[0]
    baseline = RidgeCCA(5).fit([view[:30] for view in CLUSTERED]).score(test)
    for model in (chooser(), I2SCCA(5).fit(SEMI), I2SCCA(5, graph="anchors").fit(SEMI)):
        assert model.score(test) > baseline + 0.04
        assert (model.n_rows_, model.n_pairs_, model.n_rows_left_out_) == (570, 30, 0)


def test_the_table_has_every_method_and_one_winner(tmp_path):
    model, table = chooser(), chooser().comparison_
    rivals = ["RidgeCCA", "I2SCCA", "NeCA", "PRNeCA", "SemiLRCCA", "SemiCCA"]
    assert table.method[table.rounds == 0].tolist() == rivals
    (winner,) = table[table.chosen].itertuples()
    assert (winner.method, winner.rounds) == (model.method_, model.rounds_)
    assert winner.correlation == table.correlation.max() > table.correlation[0]
    assert winner.shrinkage == list(model.shrinkage_.values())
    model.save(tmp_path / "model")
    assert mvdist.load_model(tmp_path / "model").comparison_.equals(table)


@pytest.mark.slow
def test_the_winner_is_the_model_that_its_method_gives():
    views = unpair(clustered_views(300, seed=3)[0], 40)
    model = SemiPairedCCA(5).fit(views)
    assert (model.method_, model.rounds_) == ("PRNeCA", 0)
    alone = NeCA(5, pca=True, shrinkage=model.shrinkage_, scale=model.scale_).fit(views)
    assert_allclose(model.weights_["view0"], alone.weights_["view0"], atol=1e-9)


def test_misleading_unpaired_rows_leave_ridge_cca_itself():
    x, y = linked_views(100, (12, 10), noise=0.3)
    junk = np.random.default_rng(0).normal(50, 30, size=(2, 200, 12))
    model = SemiPairedCCA(3).fit(
        unpair([np.vstack([x, junk[0]]), np.vstack([y, junk[1, :, :10]])], 100)
    )
    assert (model.method_, model.rounds_) == ("RidgeCCA", 0)
    assert_allclose(model.transform([x, y]), RidgeCCA(3).fit_transform([x, y]), atol=1e-8)


@pytest.mark.slow
def test_matching_recovers_hidden_pairs():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(2500, 15))
    views = [factors @ rng.normal(size=(15, 30)) + rng.normal(size=(2500, 30)) for _ in "xy"]
    test = [view[500:] for view in views]
    model = SemiPairedCCA(15, scale=True).fit(unpair([view[:500] for view in views], 40))
    baseline, ceiling = (RidgeCCA(15).fit([v[:n] for v in views]).score(test) for n in (40, 500))
    assert model.rounds_ > 0
    assert 300 < model.n_matched_ <= 460
    assert model.score(test) > (baseline + ceiling) / 2


@pytest.mark.parametrize("graph", ["exact", "anchors"])
def test_no_candidate_knows_the_pairing_of_a_held_out_fold(graph):
    groups = np.arange(len(SEMI[0]))
    model = SemiPairedCCA(3, scale=True, graph=graph)

    def problem_of(views):
        passes = PassRunner.of(mvdist.as_corpus(views, groups=groups))
        settings = model._settings(passes)
        return problem.Problem(feature_options(passes, settings)[0], settings)

    first, fold = problem_of(SEMI), frozenset([0])
    pairs = first.features.samples.of_link[0, 1]
    held_out = pairs.ids[first.moments.folds_of(pairs) == 0]
    scrambled = SEMI[1].copy()
    scrambled[held_out] = scrambled[np.roll(held_out, 1)]
    second = problem_of([SEMI[0], scrambled])
    for terms in (I2S_CCA, NECA, SEMI_LRCCA, SEMI_CCA):
        for rounds in (0, 2):
            method = SemiPairedCandidate(terms, (Setting.fixed(True, 0.1),) * 2, rounds)
            assert_allclose(first.fit(method, fold)[0], second.fit(method, fold)[0], atol=1e-9)
            assert not np.allclose(first.fit(method)[1], second.fit(method)[1])


@pytest.mark.slow
def test_noise_has_no_held_out_correlation_even_if_pairs_return_as_unpaired_rows():
    found = []
    for seed in range(8):
        noise = np.random.default_rng(seed).normal(size=(2, 150, 10))
        repeated = [np.vstack([item, item[:100]]) for item in noise]
        found.append(SemiPairedCCA(3).fit(unpair(repeated, 100)))
    assert abs(np.mean([model.cv_correlations_ for model in found])) < 0.06
    assert sum((item.method_, item.rounds_) != ("RidgeCCA", 0) for item in found) <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "graph", "n_passes"),
    [
        (SemiCCA, None, 1),
        (SemiLRCCA, "anchors", 3),
        (I2SCCA, "exact", 2),
        (I2SCCA, "anchors", 4),
        (partial(I2SCCA, kernel="rbf", n_landmarks=30), "anchors", 5),
        (SemiPairedCCA, "anchors", 4),
    ],
)
def test_candidates_share_a_fixed_number_of_passes(estimator, graph, n_passes, passes):
    uneven = [view[:150, :5] * np.arange(1, 6) for view in CLUSTERED]
    estimator(**{"graph": graph} if graph else {}).fit(unpair(uneven, 30))
    assert len(passes) == n_passes


@pytest.mark.slow
def test_long_views_switch_to_anchors(monkeypatch):
    assert I2SCCA().fit(SEMI).graph_ == "exact"
    monkeypatch.setattr(problem, "USUAL_EXACT_ROWS", 299)
    assert I2SCCA().fit(SEMI).graph_ == "anchors"
    monkeypatch.setattr(problem, "MOST_EXACT_ROWS", 299)
    with pytest.raises(InputError, match="graph='exact' takes up to 299 rows a view"):
        I2SCCA(graph="exact").fit(SEMI)


@pytest.mark.slow
@pytest.mark.parametrize("graph", ["exact", "anchors"])
@pytest.mark.parametrize("tied", [False, True])
def test_blocks_row_order_and_containers_change_only_rounding(graph, tied, tmp_path):
    views = unpair([1.0 * (view[:, :7] > 0.5) for view in CLUSTERED], 60) if tied else SEMI
    estimator = partial(I2SCCA, 3, graph=graph, n_clusters=9)
    expected = estimator().fit(views)
    order = np.random.default_rng(0).permutation(len(views[0]))
    shuffled = mvdist.as_corpus([view[order] for view in views], block_rows=37)
    assert_same_model(estimator().fit(shuffled), expected)
    for name, view in zip("xy", views, strict=True):
        mvdist.ingest(tmp_path, {name: framed(view).dropna()}, block_rows=100)
    assert_same_model(estimator().fit(mvdist.open_corpus(tmp_path)), expected)
    assert_same_model(estimator().fit(list(map(sparse.csr_array, views))), expected)


@pytest.mark.slow
def test_workers_give_the_same_anchor_graphs(two_workers, tmp_path):
    corpus = mvdist.ingest(tmp_path, SEMI, block_rows=100)
    expected = I2SCCA(graph="anchors").fit(corpus)
    with mvdist.connect(two_workers.scheduler_address):
        assert_same_model(I2SCCA(graph="anchors").fit(corpus), expected)


@pytest.mark.parametrize("graph", ["exact", "anchors"])
def test_units_offsets_and_constant_columns_change_nothing(graph):
    estimator = partial(I2SCCA, 3, scale=True, shrinkage=0.1, graph=graph)
    expected = estimator().fit(SEMI)
    odd = [np.c_[view * 10.0 ** np.arange(-10, 10), 0 * view[:, 0] + 0.3] for view in SEMI]
    odd[0][:, 10] += 1e6
    model = estimator().fit(odd)
    assert not model.weights_["view0"][-1].any()
    assert_allclose(
        model.correlations_, expected.correlations_, atol=0.02 if graph != "exact" else 1e-7
    )


def test_the_kernel_form_finds_what_is_not_linear():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, size=(900, 1))
    views = [x, np.cos(4 * x) + 0.05 * rng.normal(size=x.shape)]
    training, test = unpair([view[:400] for view in views], 40), [view[400:] for view in views]
    assert abs(I2SCCA(1).fit(training).score(test)) < 0.2
    assert I2SCCA(1, kernel="rbf", n_landmarks=30).fit(training).score(test) > 0.9


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n_pairs", [0, 9])
def test_too_few_pairs_are_refused(estimator, n_pairs):
    message = f"{n_pairs} rows pair 'view0' with 'view1'.* at least 10 pairs"
    with pytest.raises(InputError, match=message):
        estimator().fit(unpair(CLUSTERED, n_pairs))


def test_a_view_that_no_pair_reaches_is_named():
    third = np.full_like(SEMI[0], np.nan)
    third[100:104] = SEMI[0][100:104]
    with pytest.raises(InputError, match="4 rows pair 'x', 'y' with 'z'"):
        I2SCCA(kernel="rbf").fit({"x": SEMI[0], "y": SEMI[1], "z": third})


def test_forced_correlations_and_impossible_sizes_are_refused(passes):
    with dask.config.set({"mvdist.memory": "1GB"}), pytest.raises(MemoryBudgetError):
        SemiPairedCCA().fit([sparse.eye_array(5000), sparse.eye_array(5000)])
    assert not passes
    with pytest.raises(InputError, match="ranks 20 and 20 but only 30 rows"):
        SemiCCA(shrinkage=0).fit(SEMI)
    with pytest.raises(InputError, match="ranks 20 and 20 but only 38 rows"):
        SemiLRCCA(shrinkage=0).fit(unpair([view[:25] for view in CLUSTERED], 12))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_ten_pairs_give_correlations_within_one(estimator):
    with pytest.warns(MvdistWarning, match="kept 9 of the 12 components"):
        model = estimator(12, scale=True).fit(unpair([view[:60] for view in CLUSTERED], 10))
    assert np.abs(model.correlations_).max() <= 1
    assert np.nanmax(np.abs(model.cv_correlations_)) <= 1


@pytest.mark.slow
def test_labels_judge_by_accuracy_only_when_asked():
    names = np.array(list("abcdef"), object)[SEMI_LABELS]
    names[::3] = None
    with pytest.warns(MvdistWarning, match="does not learn from y"):
        assert SemiPairedCCA(5).fit(SEMI, names).candidates_ == chooser().candidates_
    by_accuracy = partial(SemiPairedCCA, 5, scale=True, judge="accuracy")
    table = by_accuracy().fit(SEMI, names).comparison_
    assert table.accuracy[table.chosen].item() == table.accuracy.max() > table.accuracy[0]
    minus_one = np.where(np.arange(len(names)) % 3, SEMI_LABELS, -1)
    assert by_accuracy(unlabelled=-1).fit(SEMI, minus_one).comparison_.equals(table)
    with pytest.raises(InputError, match="unlabelled=-1"):
        by_accuracy().fit(SEMI, minus_one)


def test_accuracy_needs_classes_and_angles():
    measured = np.linspace(0, 1, len(SEMI_LABELS))
    for count, labels in ((2, None), (2, measured), (1, SEMI_LABELS)):
        with pytest.raises(InputError, match="judge='accuracy' needs"):
            SemiPairedCCA(count, judge="accuracy").fit(SEMI, labels)


@pytest.mark.slow
def test_a_number_of_clusters_that_is_out_of_reach_is_reported():
    with pytest.warns(MvdistWarning, match="clusters, not 200"):
        model = I2SCCA(n_clusters=200, scale=True, shrinkage=0.1).fit(SEMI)
    assert max(model.n_clusters_.values()) <= 150


@pytest.mark.slow
def test_the_command_line_points_to_the_chooser_and_shows_its_table(tmp_path):
    corpus, out = tmp_path / "corpus", tmp_path / "model"
    mvdist.ingest(corpus, SEMI)
    assert "540 rows are unpaired" in run_mvdist("fit", corpus, "--out", out).stdout
    shown = run_mvdist("fit", corpus, "--out", out, "--method", "SemiPairedCCA", "-k", 5).stdout
    assert "570 rows" in shown
    assert "30 are paired" in shown
    assert "RidgeCCA, pairs only" in shown
    assert "--method SemiPairedCCA" not in shown
    facts = json.loads(run_mvdist("info", out, "--json").stdout)
    assert facts["comparison"] == chooser().candidates_
