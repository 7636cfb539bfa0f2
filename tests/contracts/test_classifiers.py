"""What every classifier promises. New ones join by being in CLASSIFIERS."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import mvdist
from mvdist import InputError, MvdistWarning
from mvdist.cli.main import commands
from mvdist.methods import CLASSIFIERS
from tests.support.classifiers import QUICK, fitted, new, rows


@pytest.fixture(params=CLASSIFIERS)
def method(request):
    return request.param


def assert_same_decisions(model, method, tolerance=1e-4):
    views = rows(method, 30, seed=1)[0]
    expected = fitted(method).decision_function(views)
    assert_allclose(model.decision_function(views), expected, atol=tolerance)


def test_the_scikit_learn_contract(method, tmp_path):
    model = new(method)
    assert method in mvdist.__all__
    assert all(name in type(model).__doc__ for name in model.get_params())
    assert clone(fitted(method)).get_params() == model.get_params()
    for call in (model.predict, model.decision_function, model.score):
        with pytest.raises(NotFittedError):
            call(rows(method)[0])
    fitted(method).save(tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(fitted(method))), mvdist.load_model(tmp_path / "model")):
        assert_same_decisions(copy, method, 0)
        assert_array_equal(copy.classes_, fitted(method).classes_)


def test_predictions_scores_and_decisions_agree(method):
    model, (views, labels) = fitted(method), rows(method, 60, seed=1)
    guesses, decisions = model.predict(views), model.decision_function(views)
    best = decisions.argmax(axis=1) if decisions.ndim == 2 else (decisions >= 0).astype(int)
    assert_array_equal(guesses, model.classes_[best])
    assert model.score(views, labels) == np.mean(guesses == labels) > 0.9
    result = mvdist.evaluate(model, views, labels)
    assert result.accuracy["value"]["accuracy"] == np.trace(result.confusion) / 60
    assert result.accuracy["value"]["accuracy"] == model.score(views, labels)
    with pytest.warns(MvdistWarning, match="These rows were in the training set"):
        mvdist.evaluate(model, *rows(method))


def test_every_parameter_is_checked(method):
    for name in new(method).get_params():
        for value in ("nonsense", -1.5):
            with pytest.raises(InputError, match=name):
                new(method).set_params(**{name: value}).check(mvdist.as_corpus(*rows(method)))


@pytest.mark.slow
def test_blocks_and_worker_processes_change_only_rounding(method, client, tmp_path):
    corpus = mvdist.ingest(tmp_path, *rows(method), block_rows=70)
    assert_same_decisions(new(method).fit(corpus), method)


def test_the_commands_fit_predict_and_evaluate(method, tmp_path, monkeypatch):
    def run(*words):
        return CliRunner().invoke(commands, words, catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    mvdist.ingest("corpus", *rows(method))
    mvdist.ingest("new", *(test := rows(method, 30, seed=1)))
    settings = [f"--set={name}={value}" for name, value in QUICK.get(method, {}).items()]
    assert "Classes: " in run("fit", "corpus", "--method", method, "--out", "model", *settings)
    assert json.loads(run("info", "model", "--json"))["method"] == method
    table = pd.read_csv(io.StringIO(run("predict", "model", "new")))
    expected = pd.Series(fitted(method).predict(test[0])).replace("=quiet", "'=quiet")
    assert table.iloc[:, 1].tolist() == expected.tolist()
    assert json.loads(run("evaluate", "model", "new", "--json"))["accuracy"][0]["value"] > 0.9


def test_it_can_be_retrained(method, tmp_path):
    for seed in (0, 1):
        corpus = mvdist.ingest(tmp_path / "corpus", *rows(method, 120, seed))
        report = mvdist.retrain(new(method), corpus, tmp_path / "models", holdout=0.3)
    assert (report.outcome, report.current, report.needs_attention) == ("promoted", 2, False)
    accuracy = report.record["held_out_accuracy"]
    if method == "ViewDisagreement":
        # It learns from no labels, so the gate has none to judge it by.
        assert accuracy is None
    else:
        assert accuracy > 0.9
