"""scikit-learn's classifiers come back from a model's files whole, or are refused."""

import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import mvdist
from mvdist import CoTraining, DamagedDataError, InputError
from mvdist.models.estimator_list import CLASSIFIERS, STEPS
from mvdist.models.estimator_states import restored, stored

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CLASSES = np.arange(60) % 3
X, Y = np.random.default_rng(0).random((2, 60, 3)) + np.eye(3)[CLASSES]
NAMES = np.array(["a", "b", "c"])[CLASSES]
FEW = {"n_estimators": 3}
PARAMS = {
    "RandomForestClassifier": FEW,
    "ExtraTreesClassifier": FEW,
    "AdaBoostClassifier": FEW,
    "BaggingClassifier": FEW | {"estimator": "GaussianNB"},
    "GradientBoostingClassifier": FEW,
    "HistGradientBoostingClassifier": {"max_iter": 3, "min_samples_leaf": 3},
    "MLPClassifier": {"max_iter": 5, "hidden_layer_sizes": [4]},
    "OneVsRestClassifier": {"estimator": "LinearSVC"},
    "Pipeline": {"steps": [*STEPS, "LogisticRegression"]},
}


def fitted(name, views=(X, Y), labels=NAMES):
    return CoTraining([{"name": name, **PARAMS.get(name, {})}, None]).fit(views, labels)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_listed_classifier_gives_the_same_answers_after_loading(name, tmp_path):
    for container, labels in ((np.asarray, NAMES), (sparse.csr_array, CLASSES > 0)):
        if name == "Pipeline" and container is sparse.csr_array:
            continue
        views = [container(X), Y]
        model = fitted(name, views, labels)
        model.save(tmp_path)
        loaded = mvdist.load_model(tmp_path)
        assert type(loaded.estimators_["view0"]) is type(model.estimators_["view0"])
        assert_allclose(loaded.predict_proba(views), model.predict_proba(views), rtol=1e-12)
        assert loaded.score(views, labels) > 0.9


def test_a_classifier_object_comes_back_as_a_parameter(tmp_path):
    own = LogisticRegression(C=3, class_weight={"a": 2, "b": 1, "c": 1})
    model = CoTraining(own).fit([X, Y], NAMES)
    model.save(tmp_path)
    loaded = mvdist.load_model(tmp_path)
    assert loaded.estimator.get_params() == own.get_params()
    assert_array_equal(loaded.fit([X, Y], NAMES).predict_proba([X, Y]), model.predict_proba([X, Y]))


def nearer(distances):
    return np.exp(-distances)


@pytest.mark.parametrize(
    ("estimator", "culprit"),
    [
        (GaussianProcessClassifier(optimizer=None), "a GaussianProcessClassifier"),
        (type("LogisticRegression", (LogisticRegression,), {})(), "a LogisticRegression"),
        (KNeighborsClassifier(weights=nearer), "the function nearer"),
        (make_pipeline(FunctionTransformer(), LogisticRegression()), "a FunctionTransformer"),
    ],
)
def test_any_other_works_in_memory_and_is_refused_with_nothing_lost(estimator, culprit, tmp_path):
    fitted("GaussianNB").save(tmp_path)
    model = CoTraining(estimator).fit([X, Y], NAMES)
    with pytest.raises(InputError, match=f"{culprit} cannot be saved without pickle"):
        model.save(tmp_path)
    assert model.score([X, Y], NAMES) > 0.9
    assert mvdist.load_model(tmp_path).estimator[0] == {"name": "GaussianNB"}


def stored_with_state(name):
    """A stored classifier, and the [tag, name, value] entries of its state, by name."""
    content = stored(fitted(name).estimators_["view0"])
    return content, {entry[1]: entry for entry in content["tree"][2][1:]}


def test_a_file_cannot_name_what_is_not_listed():
    content, _ = stored_with_state("GaussianNB")
    for name in ("this", "this.s", "sklearn.naive_bayes.GaussianNB"):
        content["tree"][1] = name
        with pytest.raises(InputError, match="not among the estimators"):
            restored(content)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("GaussianNB", "predict", 1),
        ("GaussianNB", "__class__", "x"),
        ("Pipeline", "memory", "cache"),
        ("SVC", "_n_support", np.array([900, 1, 1], np.int32)),
        ("SVC", "_intercept_", np.zeros(1)),
        ("DecisionTreeClassifier", "n_features_in_", 1),
        ("GradientBoostingClassifier", "n_features_in_", 1),
        ("HistGradientBoostingClassifier", "n_features_in_", 1),
    ],
)
def test_an_unsound_state_is_refused_before_it_is_used(name, key, value):
    content, _ = stored_with_state(name)
    content["tree"][2].append(["tuple", key, value])
    with pytest.raises(DamagedDataError, match="classifier is damaged"):
        restored(content)


@pytest.mark.parametrize("child", [0, 999])
def test_a_tree_must_lead_to_its_leaves(child):
    content, state = stored_with_state("DecisionTreeClassifier")
    fields = {entry[1]: entry[2] for entry in state["tree_"][2][1][1:]}
    fields["right_child"][0] = child
    with pytest.raises(DamagedDataError, match="a tree's branches"):
        restored(content)


def test_another_release_must_give_the_same_answers(monkeypatch):
    content, state = stored_with_state("LogisticRegression")
    monkeypatch.setattr(sklearn, "__version__", "9.9")
    assert restored(content).score(X, NAMES) > 0.9
    state["coef_"][2] = -state["coef_"][2]
    with pytest.raises(InputError, match=r"cannot be rebuilt with 9\.9 \(it gives other answers"):
        restored(content)
