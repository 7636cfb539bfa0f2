"""Classifiers on rows and labels as people bring them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.model_selection import cross_val_score

import mvdist
from mvdist import InputError, MvdistWarning
from mvdist.cli.describe import corpus_facts
from mvdist.inference.finding import find


def classes(n_rows, seed, shares=(0.5, 0.5), gap=1.5):
    rng = np.random.default_rng(seed)
    kinds = np.sort(rng.choice(len(shares), n_rows, p=shares))
    return [rng.normal(size=(n_rows, 5)) + gap * kinds[:, None] for _ in "ab"], kinds


def first_of_each(kinds, count):
    return np.where(np.arange(len(kinds)) - np.searchsorted(kinds, kinds) < count, kinds, None)


@pytest.mark.parametrize("method", ["CoTraining", "CrossViewBootstrap"])
def test_a_wild_unlabelled_row_teaches_nothing(method):
    (views, kinds), (new, truth) = classes(400, 0), classes(400, 1)
    views[0][50], views[1][60, 2] = -9999, 1e7
    model = mvdist.make_estimator(method).fit(views, first_of_each(kinds, 5))
    assert model.score([new[0], None], truth) > 0.9 < model.score([None, new[1]], truth)


@pytest.mark.parametrize("rate", [0, 0.5])
def test_a_wild_cell_does_not_move_the_detector(rate):
    rng = np.random.default_rng(0)
    shown = np.tile(rng.choice([0, 8, -8], 600), (2, 1))
    shown[np.arange(600) % 2, np.arange(600)] *= rng.random(600) >= rate
    views = [signal[:, None] * [1, 0] + rng.normal(size=(600, 2)) for signal in shown]
    views[0][5, 1] = -9999
    assert mvdist.ViewDisagreement().fit(views).score(views, shown[0] != shown[1]) > 0.97


def test_equal_numbers_of_labels_do_not_inflate_a_rare_class():
    views, kinds = classes(1000, 0, shares=(0.95, 0.05))
    labels = first_of_each(kinds, 5)
    models = (
        mvdist.CoTraining(class_shares=shares).fit(views, labels) for shares in ("auto", "labels")
    )
    estimated, as_labelled = (model.predict(views).mean() for model in models)
    assert 0.04 < estimated < 0.1
    assert 0.04 < as_labelled < 0.1


def test_a_view_without_weight_has_no_say_when_another_is_absent():
    (views, kinds), rng = classes(200, 0), np.random.default_rng(1)
    model = mvdist.MKL(n_landmarks=20).fit([views[0], *rng.normal(size=(2, 200, 30))], kinds)
    assert model.weights_["view1"] < 0.05
    new, noise = classes(300, 2)[0][0], rng.normal(size=(300, 30))
    assert np.mean(model.predict([new, noise, None]) == model.predict([new, None, None])) > 0.99


def test_one_table_is_a_classifier_to_scikit_learn():
    views, kinds = classes(150, 0, shares=(0.3, 0.3, 0.4), gap=3)
    table, model = np.hstack(views), mvdist.SplitViews(mvdist.KernelLDA(n_landmarks=15), [5, 5])
    assert cross_val_score(model, table, kinds, cv=3, scoring="accuracy").min() > 0.95
    assert model.fit(table, kinds).predict_proba(table).shape == (150, len(model.classes_))
    assert model.transform(table).shape == (150, len(model.get_feature_names_out()))
    assert not hasattr(mvdist.SplitViews(mvdist.RidgeCCA(), [5, 5]), "predict_proba")


def test_names_of_views_and_classes_are_checked():
    (a, b), kinds = classes(100, 0)
    new = mvdist.ReducedSVM(n_landmarks=10, class_weight={0.0: 2, True: 1})
    model = new.fit({"image": a, "text": b}, kinds)
    with pytest.raises(InputError, match="lack the view 'text', but have 'Texts'"):
        model.predict(mvdist.as_corpus({"image": a, "Texts": b}))
    with pytest.warns(MvdistWarning, match="has no 'sound'"):
        guesses = model.predict(mvdist.as_corpus({"image": a, "sound": b}))
    assert_array_equal(guesses, model.predict({"image": a}))
    with pytest.raises(InputError, match="the text 'nan'"):
        new.fit([a, b], np.array(["x", "y", "x", np.nan] * 25))


def striped(seed):
    rng, kinds = np.random.default_rng(seed), np.arange(24) % 2
    stripes = np.tile([200, 50], (8, 4))
    return np.uint8(
        np.array([stripes, stripes.T])[kinds] + rng.integers(40, size=(24, 8, 8))
    ), kinds


@pytest.mark.slow
def test_a_network_takes_any_scale_but_no_offset():
    images, kinds = striped(0)
    model = mvdist.PCANet(3, patch_size=3).fit([images], kinds)
    assert_array_equal(model.predict([images / 255]), kinds)
    with pytest.raises(InputError, match="without centring them"):
        model.predict([images / 127.5 - 1])


def test_new_images_under_old_names_are_new(tmp_path):
    for seed, part in enumerate(("train", "test")):
        for number, (image, kind) in enumerate(zip(*striped(seed), strict=True)):
            (folder := tmp_path / part / str(kind ^ seed)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{number // 2}.png")
    corpus = mvdist.ingest(tmp_path / "corpus", {"grey": tmp_path / "train"})
    assert corpus_facts(corpus)["views"]["grey"]["images"] == "8x8"
    model = mvdist.PCANet(3, patch_size=3).fit(corpus)
    finding = find(model, mvdist.open_files({"grey": tmp_path / "test"}))
    assert (finding.n_refits, finding.accuracy["accuracy"]) == (0, 0)
    with pytest.raises(InputError, match="other images of the same names"):
        mvdist.ingest(tmp_path / "corpus", {"grey": tmp_path / "test"})
    Image.fromarray(np.dstack([np.full_like(image, 255), image])).save(tmp_path / "icon.png")
    with pytest.raises(InputError, match="white on a transparent ground"):
        mvdist.open_files({"grey": tmp_path / "icon.png"})
