"""The gate, for a classifier."""

import numpy as np
import pytest

import mvdist
from mvdist.cli.registry_commands import _row


def batch(n_rows, seed, kinds=(0, 1, 2)):
    """The last two classes overlap, so a sound batch of one of them has many errors."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(kinds, n_rows)
    centres = np.array([[-4, 0], [3, 0.5], [3, -0.5]])[kinds]
    return [centres + rng.normal(size=(n_rows, 2)) for _ in "ab"], np.array([*"xyz"], object)[kinds]


@pytest.fixture
def run(tmp_path):
    def run(views=None, labels=None, estimator=None):
        if views is not None:
            mvdist.ingest(tmp_path / "corpus", views, labels)
        estimator = estimator or mvdist.CoTraining(n_rounds=0)
        return mvdist.retrain(estimator, tmp_path / "corpus", tmp_path / "models", holdout=0.3)

    assert run(*batch(900, 0)).outcome == "promoted"
    return run


def test_sound_batches_pass_even_of_a_hard_class_or_a_new_one(run, tmp_path):
    for rows in (batch(100, 1, kinds=[2]), (batch(100, 2)[0], None)):
        report = run(*rows)
        assert (report.outcome, report.needs_attention) == ("promoted", False)
    assert "its accuracy is" in report.details()[1]
    listed = _row(mvdist.list_models(tmp_path / "models")[-1])
    assert f"{report.record['held_out_accuracy']:.4f}" in listed
    assert not run(batch(30, 3)[0], ["new"] * 30).held


@pytest.mark.parametrize("fault", ["labels", "pairs", "units"])
def test_faulty_batches_are_held(run, fault):
    (a, b), labels = batch(200, 1)
    views, labels, reason = {
        "labels": ([a, b], labels[::-1], "the labels and the predictions agree on"),
        "pairs": ([a, b[::-1]], None, "'view0' and 'view1' agree on"),
        "units": ([a, 10 * b], None, "length in 'view1'"),
    }[fault]
    report = run(views, labels)
    assert report.outcome == "unchanged"
    assert reason in str(report.held[0])


def test_a_worse_classifier_is_rejected_and_another_kind_of_model_refused(run):
    report = run(estimator=mvdist.CoTraining(estimator="DummyClassifier", n_rounds=0))
    assert (report.outcome, report.current) == ("rejected", 1)
    with pytest.raises(mvdist.InputError, match="cannot be compared with a CCA"):
        run(estimator=mvdist.CCA())


def test_labels_in_another_spelling_do_not_hide_the_loss(run):
    views, labels = batch(900, 1)
    report = run(views, [label.upper() for label in labels])
    assert (report.outcome, report.current) == ("rejected", 1)


def test_a_detector_passes_if_its_answers_hardly_change_and_is_else_unchecked(tmp_path):
    rng = np.random.default_rng(0)
    shown = np.tile(rng.choice([0, 8, -8], 600), (2, 1))
    shown[0, 0::5] = shown[1, 1::5] = 0
    views = [means[:, None] + rng.normal(size=(600, 2)) for means in shown]

    def run(n_rows, **params):
        detector = mvdist.ViewDisagreement(None, n_references=100, **params)
        return mvdist.retrain(detector, [view[:n_rows] for view in views], tmp_path)

    run(500)
    report = run(600)
    assert (report.outcome, report.needs_attention) == ("promoted", False)
    assert "Cohen's kappa" in report.details()[1]
    report = run(600, threshold=100.0)
    assert (report.outcome, report.unchecked) == ("promoted", True)


def test_a_network_without_labels_ends_as_unchecked(tmp_path):
    views = np.random.default_rng(0).normal(size=(2, 120, 8, 8))
    network = mvdist.PCANet(n_filters=2, patch_size=3, block_size=4)
    reports = []
    for rows in np.split(views, 2, axis=1):
        corpus = mvdist.ingest(tmp_path / "corpus", mvdist.as_corpus([*rows]))
        reports.append(mvdist.retrain(network, corpus, tmp_path / "models", holdout=0.3))
    assert [(report.outcome, report.unchecked) for report in reports] == [
        ("promoted", False),
        ("promoted", True),
    ]
    assert any("a candidate that has learnt from labels" in note for note in reports[1].notes)
