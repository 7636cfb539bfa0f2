"""Co-training and bootstrapping against literal loops, planted disagreement and WebKB."""

import json
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import mvdist
from mvdist import CoTraining, CrossViewBootstrap, InputError, MvdistWarning, ViewDisagreement
from mvdist.data.block import Block
from mvdist.methods.cotraining.class_shares import majority_offsets
from mvdist.reductions.samples import TopRows
from tests.support.planted import first_labels, planted
from tests.support.views import framed

VIEWS, CLASSES, _ = planted(0, 0, n_rows=150, gap=4)
LABELS = first_labels(CLASSES, [3, 3, 3])
QUICK = {CoTraining: {"n_rounds": 2}, CrossViewBootstrap: {}}


@pytest.fixture(params=QUICK)
def new(request):
    return lambda *arguments, **params: request.param(*arguments, **QUICK[request.param] | params)


def logistic():
    return LogisticRegression(C=0.01, tol=1e-12, solver="newton-cholesky")


def literal_co_training(views, labels, quotas, n_rounds, is_background, guess_weight):
    known = {row: (given, 1) for row, given in enumerate(labels) if given is not None}
    guessed = {}

    def fit():
        scale = guess_weight and min(1, guess_weight * len(known) / max(1, len(guessed)))
        examples = known | {
            row: (label, scale * margin**2 if scale else 1)
            for row, (label, margin) in guessed.items()
        }
        for index, view in enumerate(views):
            rows = [row for row in examples if not is_background(index, row)]
            targets, weights = zip(*(examples[row] for row in rows), strict=True)
            yield logistic().fit(view[rows], targets, weights), len(rows)

    for _ in range(n_rounds):
        chances = [model.predict_proba(x) for (model, _), x in zip(fit(), views, strict=True)]
        picks = {label: [] for label in range(len(quotas))}
        for row in set(range(len(labels))) - known.keys() - guessed.keys():
            product = np.prod(
                [p[row] for v, p in enumerate(chances) if not is_background(v, row)], 0
            )
            second, first = np.sort(product / product.sum())[-2:]
            picks[product.argmax()].append((first - second, row))
        for label, quota in enumerate(quotas):
            guessed |= {row: (label, margin) for margin, row in sorted(picks[label])[-quota:]}
    return zip(*fit(), strict=True)


@pytest.mark.parametrize(
    ("n_views", "filtered", "weight"), [(2, False, None), (2, True, 2), (3, True, 2)]
)
def test_co_training_is_that_of_literal_loops(n_views, filtered, weight):
    views, classes, lost = planted(3, 0.6, n_rows=200, n_views=n_views)
    labels = first_labels(classes, [4, 2, 2], lost < 0)
    model = CoTraining(
        logistic(), filtered=filtered, n_rounds=4, n_per_round=12, pool=None, guess_weight=weight
    ).fit(mvdist.as_corpus(views, labels, block_rows=64))

    def is_background(view, row):
        return filtered and lost[row] == view

    quotas = n_views * np.array([6, 3, 3])
    expected, sizes = literal_co_training(views, labels, quotas, 4, is_background, weight)
    assert [8 + n_added for n_added in model.n_added_.values()] == list(sizes)
    for estimator, other in zip(model.estimators_.values(), expected, strict=True):
        assert_allclose(estimator.coef_, other.coef_, atol=1e-7)
    clean = [np.array([[0.5, 1], [7, -1], [-9, 0]])] * n_views
    product = np.prod(
        [reference.predict_proba(x) for reference, x in zip(expected, clean, strict=True)], 0
    )
    assert_allclose(model.predict_proba(clean), product / product.sum(1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize("filtered", [False, True])
def test_bootstrapping_is_that_of_literal_steps(filtered):
    (x, y), classes, lost = planted(3, 0.6, n_rows=200)
    labels = first_labels(classes, [3, 3, 3], lost < 0)
    known = pd.notna(labels)
    guesses = GaussianNB().fit(y[known], classes[known]).predict(y)
    kept = ~(filtered & ViewDisagreement().fit([x, y]).predict([x, y]))
    expected = GaussianNB().fit(x[kept], np.where(known, classes, guesses)[kept])
    model = CrossViewBootstrap("GaussianNB", source="view1", filtered=filtered).fit([x, y], labels)
    assert_allclose(model.estimators_["view0"].theta_, expected.theta_)
    assert model.n_added_ == {"view0": kept.sum() - 9, "view1": 0}


def test_the_filter_protects_the_taught_view_and_rows_that_disagree():
    views, classes, lost = planted(5, 0.7)
    labels = first_labels(classes, [3, 3, 3], lost < 0)
    (_, clean), truth, _ = planted(6, 0)
    plain, filtered = (
        CrossViewBootstrap(filtered=filtering).fit(views, labels) for filtering in (False, True)
    )
    assert filtered.score([None, clean], truth) > max(0.98, plain.score([None, clean], truth))
    assert filtered.score(views, classes) > max(0.98, plain.score(views, classes))


def test_a_label_is_not_learnt_from_the_view_that_hides_it():
    views, classes, lost = planted(5, 0.5, n_rows=300)
    labels = first_labels(classes, [3, 3, 3], lost < 0)
    labels[np.flatnonzero(lost == 0)[:4]] = classes[lost == 0][:4]
    model = CoTraining(filtered=True, n_rounds=0).fit(views, labels)
    assert model.n_labelled_ == {"view0": 9, "view1": 13}


def test_a_filter_that_flags_nothing_changes_nothing():
    options = {"threshold": 99.0}
    plain, filtered = (CoTraining(filtered=filtering, n_rounds=2) for filtering in (False, options))
    assert_array_equal(
        *(model.fit(VIEWS, LABELS).predict_proba(VIEWS) for model in (plain, filtered))
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["webkb", "webkb_binary"])
def test_twelve_labelled_pages_are_enough(shared, name):
    with np.load(shared / "data" / "webkb" / f"{name}.npz") as file:
        views, classes = [sparse.csr_array(file[key]) for key in ("page", "link")], file["y"]
    scores = []
    for seed in range(2):
        labels = first_labels(classes, [3, 9], np.random.default_rng(seed).random(1051) < 0.2)
        models = CoTraining(n_rounds=0), CoTraining()
        scores.append([model.fit(views, labels).score(views, classes) for model in models])
    alone, together = np.mean(scores, axis=0)
    assert together > max(0.93, alone)


@pytest.mark.slow
def test_three_labelled_stories_of_each_topic_are_not_made_worse(shared):
    with np.load(shared / "data" / "three_sources" / "three_sources.npz") as file:
        views, classes = [sparse.csr_array(file[key]) for key in file if key != "y"], file["y"]
    scores = []
    for seed in range(3):
        labels = first_labels(classes, [3] * 6, np.random.default_rng(seed).random(169) < 0.6)
        models = CoTraining(n_rounds=0), CoTraining()
        scores.append([model.fit(views, labels).score(views, classes) for model in models])
    alone, together = np.mean(scores, axis=0)
    assert together > alone


def test_a_view_of_noise_does_not_mislead_a_good_one():
    views, classes, _ = planted(0, 0, n_rows=300, gap=5)
    views[1] = np.random.default_rng(0).normal(size=(300, 10))
    labels = first_labels(classes, [3, 3, 3])
    alone, together = (CoTraining(n_rounds=n).fit(views, labels) for n in (0, 10))
    assert together.score(views, classes) >= alone.score(views, classes)


def test_a_rare_class_does_not_grow_at_the_cost_of_the_common_one(tmp_path):
    rng = np.random.default_rng(0)
    kinds = rng.integers(10, size=500)
    views = [rng.normal(size=(10, 8))[kinds] + rng.normal(size=(500, 8)) for _ in range(2)]
    labels = first_labels(1 * (kinds == 0), [10, 10])
    alone, together = (CoTraining(n_rounds=n).fit(views, labels) for n in (0, 10))
    assert together.offsets_[0] > 0 == together.offsets_[1]
    assert together.predict(views).sum() == alone.predict(views).sum()
    together.save(tmp_path)
    assert_allclose(mvdist.load_model(tmp_path).predict_proba(views), together.predict_proba(views))


def test_the_majority_gains_the_nearest_rows_and_never_a_whole_tie():
    scores = np.c_[np.zeros(10), [-5, -4, -3, -2, -1, 1, 2, 9, 9, 9]]
    for share, offset in [(0.5, 0), (0.6, 1.5), (0.7, 5.5), (0.9, 5.5)]:
        assert_allclose(majority_offsets(scores, np.array([share, 1 - share]), True), [offset, 0])
    for may_grow, offset in [(True, 0), (False, -1.5)]:
        offsets = majority_offsets(scores - [0, 3], np.array([0.6, 0.4]), may_grow)
        assert_allclose(offsets, [offset, 0])


def test_blocks_and_workers_change_only_rounding(new, two_workers, tmp_path):
    views, classes, lost = planted(5, 0.5, n_rows=120)
    labels = first_labels(classes, [3, 3, 3], lost < 0)
    expected = new(filtered=True).fit(views, labels).predict_proba(views)
    corpus = mvdist.ingest(tmp_path, views, labels, block_rows=45)
    with mvdist.connect(two_workers.scheduler_address):
        assert_allclose(new(filtered=True).fit(corpus).predict_proba(corpus).compute(), expected)


def test_ties_and_random_classifiers_follow_ids_and_not_the_order_of_rows(new):
    frames = [*map(framed, VIEWS)]
    labels, forest = pd.Series(LABELS, frames[0].index), RandomForestClassifier(3)
    shuffled = [frame.sample(frac=1, random_state=0) for frame in frames]
    first, second = (
        new(forest).fit(views, labels).predict_proba(frames) for views in (frames, shuffled)
    )
    assert first.equals(second)
    assert forest.random_state is None


def test_a_view_without_labelled_rows_learns_from_the_others(new):
    views, classes, _ = planted(0, 0, n_rows=200, n_views=3)
    names = np.array(["none", "nod", "shake"])[classes]
    labels = first_labels(names, [3, 3, 3])
    views[0][pd.notna(labels)] = views[2][150:] = np.nan
    views[0][-1] = views[1][-1] = np.nan
    model = new().fit(views, labels)
    assert (model.n_labelled_["view0"], model.n_rows_, model.n_rows_left_out_) == (0, 199, 1)
    assert model.score({"view0": views[0][50:-1]}, names[50:-1]) > 0.97
    assert model.predict(views)[-1] is None
    assert_allclose(model.predict_proba(views)[:-1].sum(axis=1), 1)


def test_a_view_that_nothing_reaches_is_reported(new):
    x, y = VIEWS[0].copy(), VIEWS[1].copy()
    x[100:] = y[:100] = np.nan
    with pytest.warns(MvdistWarning, match="no classifier was fitted for 'view1'"):
        model = new().fit([x, y], LABELS)
    assert_array_equal(pd.isna(model.predict([x, y])), np.arange(150) >= 100)


def test_a_view_that_has_not_met_a_class_does_not_teach():
    x, y = planted(0, 0, n_rows=150)[0]
    y[LABELS == 2] = np.nan
    assert CoTraining(n_rounds=3).fit([x, y], LABELS).score([None, y[50:]], CLASSES[50:]) > 0.97
    with pytest.warns(MvdistWarning, match="no labelled row that shows '2'"):
        CrossViewBootstrap(source="view1").fit([x, y], LABELS)


@pytest.mark.parametrize("kind", [int, str])
def test_minus_one_is_refused_until_it_is_explained(new, kind):
    labels = np.where(pd.isna(LABELS), -1, CLASSES).astype(kind)
    with pytest.raises(InputError, match="unlabelled=-1"):
        new().fit(VIEWS, labels)
    model = new(unlabelled=-1).fit(VIEWS, labels)
    assert_allclose(model.predict_proba(VIEWS), new().fit(VIEWS, LABELS).predict_proba(VIEWS))
    assert model.score(VIEWS, labels) == np.mean((model.predict(VIEWS) == labels)[pd.notna(LABELS)])
    with pytest.raises(InputError, match="give None for no label"):
        new().fit(VIEWS, LABELS).score(VIEWS, labels)
    assert kind(-1) in new(unlabelled=None).fit(VIEWS, labels).classes_


def test_evaluation_and_the_gate_pass_over_minus_one(tmp_path):
    views, classes, _ = planted(0, 0)
    model, labels = CoTraining(n_rounds=0, unlabelled=-1), np.where(np.arange(600) % 3, classes, -1)
    record = mvdist.retrain(model, mvdist.as_corpus(views, labels), tmp_path, holdout=0.3).record
    assert record["held_out_accuracy"] == 1
    fresh = mvdist.as_corpus([view + 0.01 for view in views], labels)
    assert mvdist.evaluate(mvdist.load_model(tmp_path), fresh).confusion.sum().sum() == 400


def test_labels_may_mix_text_and_numbers(new):
    labels = np.where(LABELS == 1, "one", LABELS)
    assert set(new().fit(VIEWS, labels).predict(VIEWS)) == {0, 2, "one"}


def test_max_rows_bounds_what_is_learnt_from(new):
    views, classes, _ = planted(0, 0, n_rows=900)
    labels = first_labels(classes, [200, 200, 2])
    with pytest.warns(MvdistWarning, match="of the 402 labelled rows; raise max_rows"):
        model = new("GaussianNB", max_rows=60, filtered=False).fit(views, labels)
    assert 55 < model.n_labelled_["view1"] <= 60
    assert 30 < model.n_added_["view1"] <= 60
    assert model.estimators_["view0"].class_count_.sum() <= 120
    assert model.estimators_["view0"].class_count_[2] >= 2


def test_rounds_end_with_the_rows_and_are_one_pass_each(passes):
    model = CoTraining("GaussianNB", n_per_round=60, n_rounds=50).fit(VIEWS, LABELS)
    assert model.n_added_ == {"view0": 141, "view1": 141}
    assert len(passes) == 4 + model.n_rounds_ < 10
    assert CoTraining().fit(VIEWS, CLASSES).n_rounds_ == 0
    bounded = CoTraining("GaussianNB", n_per_round=30, max_rows=70).fit(VIEWS, LABELS)
    assert 50 < bounded.n_added_["view0"] <= 70


def test_wide_sparse_counts_stay_sparse_or_are_reduced(new):
    rng, classes = np.random.default_rng(0), np.arange(200) % 2
    topics = rng.integers(15, size=(2, 200, 8)) + 15 * classes[:, None]
    words = np.concatenate([topics, rng.integers(20_000, size=(2, 200, 4))], axis=2)
    rows = np.repeat(np.arange(200), 12)
    views = [
        sparse.csr_array((np.ones(2400, int), (rows, word_ids.ravel())), (200, 20_000))
        for word_ids in words
    ]
    labels = first_labels(classes, [3, 3])
    model = new([None, "MultinomialNB"], filtered=False).fit(views, labels)
    assert [estimator.n_features_in_ for estimator in model.estimators_.values()] == [20, 20_000]
    assert model.score(views, classes) > 0.97


def test_a_trained_classifier_teaches_without_labels(tmp_path):
    frames = {"audio": framed(VIEWS[0]), "video": framed(VIEWS[1])}
    frozen = FrozenEstimator(GaussianNB().fit(frames["video"], np.array([*"abc"])[CLASSES]))
    model = CrossViewBootstrap([None, frozen]).fit(frames)
    assert model.source_ == "video"
    model.save(tmp_path)
    guesses = mvdist.load_model(tmp_path).predict({"audio": frames["audio"]})
    assert np.mean(guesses == np.array([*"abc"])[CLASSES]) > 0.9
    for refused, views, labels, message in [
        (model, frames | {"video": frames["video"].iloc[:, ::-1]}, None, "another order"),
        (model, frames, LABELS, "not among the frozen estimator's classes"),
        (CrossViewBootstrap(frozen), frames, None, "only the source's"),
        (CoTraining([None, frozen]), frames, LABELS, "none can be frozen"),
    ]:
        with pytest.raises(InputError, match=message):
            refused.fit(views, labels)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": "LinearSvc"}, "did you mean 'LinearSVC'"),
        ({"estimator": "os.system"}, "cannot be named 'os.system'"),
        ({"estimator": {"name": "SVC", "c": 1}}, "no parameter 'c'; did you mean 'C'"),
        ({"estimator": {"name": "SVC", "C": -1}}, "SVC cannot learn.*'C' parameter"),
        ({"estimator": {"name": "Pipeline", "memory": "x"}}, "takes only steps"),
        ({"estimator": GaussianNB}, "must be a scikit-learn classifier"),
        ({"estimator": "MultinomialNB"}, "cannot learn view 'view0' from 9 rows: Negative"),
        ({"estimator": {"name": "KNeighborsClassifier", "n_neighbors": 10}}, "cannot learn view"),
        ({"filtered": {"treshold": 1}}, "did you mean 'threshold'"),
        ({"max_rows": 2}, "less than one row of each class"),
    ],
)
def test_a_wrong_parameter_is_explained(new, params, message):
    with pytest.raises(InputError, match=message):
        new(**{"filtered": False} | params).fit(VIEWS, LABELS)


@pytest.mark.parametrize("method", [CoTraining, CrossViewBootstrap, ViewDisagreement])
def test_every_parameter_is_checked_and_documented(method):
    for name in method().get_params():
        assert name in method.__doc__
        for value in ("nonsense", -1.5, [1] * 7):
            with pytest.raises(InputError, match=name):
                method(**{name: value}).fit(VIEWS, LABELS if method.tags.needs_labels else None)


def test_plain_values_name_a_classifier_for_each_view(tmp_path):
    steps = ["StandardScaler", {"name": "SVC", "C": 3}]
    by_view = {"view0": {"name": "Pipeline", "steps": steps}, "view1": "GaussianNB"}
    params = json.loads(json.dumps({"estimator": by_view, "n_rounds": 1}))
    mvdist.make_estimator("CoTraining", params).fit(VIEWS, LABELS).save(tmp_path)
    loaded = mvdist.load_model(tmp_path)
    assert loaded.estimator == by_view
    assert loaded.estimators_["view0"][-1].C == 3
    assert loaded.score(VIEWS, CLASSES) > 0.9


def ranked(block):
    return block.values["a"][:, 0].astype(int), block.values["a"][:, 1]


@given(st.integers(0, 2**16), st.lists(st.integers(0, 40), max_size=4), st.booleans())
def test_the_top_rows_do_not_depend_on_blocks_or_their_order(seed, cuts, backwards):
    rng = np.random.default_rng(seed)
    values = rng.integers([-1, 0], [3, 4], (40, 2)).astype(float)
    values.flags.writeable = False
    block = Block(rng.permutation(40), {"a": values}, {"a": np.ones(40, bool)})
    reduction = TopRows(ranked, replace, (3, 0, 20), seed, 16)
    edges = [0, *sorted(cuts), 40]
    parts = [reduction.summarise(block.take(slice(*bounds))) for bounds in pairwise(edges)]
    whole, merged = reduction.summarise(block), reduce(reduction.merge, parts[:: 1 - 2 * backwards])
    assert_array_equal(merged.rows.ids, whole.rows.ids)
    for group, quota in enumerate(reduction.quotas):
        expected = np.sort(values[values[:, 0] == group, 1])[:quota]
        assert_array_equal(merged.rows.values["a"][merged.groups == group, 1], expected)
