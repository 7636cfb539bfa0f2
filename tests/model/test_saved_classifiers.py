"""scikit-learn's classifiers come back from a model's files whole, or are refused."""

import pickle
import sys

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

import mvdist
from mvdist import CoTraining, DamagedDataError, InputError
from mvdist.model.estimator_list import CLASSIFIERS, STEPS, listed_class, parameter_names
from mvdist.model.estimator_states import restored, stored
from mvdist.model.predictors import svm
from tests.support.paths import FORMATS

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
        assert type(clone(loaded.estimators_["view0"])) is type(model.estimators_["view0"])
        assert_allclose(loaded.predict_proba(views), model.predict_proba(views), 1e-9, 1e-14)
        assert loaded.score(views, labels) > 0.9
        assert str(loaded.summary()) == str(model.summary())
        loaded.save(tmp_path)
        again = pickle.loads(pickle.dumps(mvdist.load_model(tmp_path)))
        assert_array_equal(again.predict_proba(views), loaded.predict_proba(views))


def made(name, **params):
    """The estimator, or None if this release of scikit-learn lacks one of the parameters."""
    is_known = set(params) <= set(parameter_names(name))
    return listed_class(name)(**params) if is_known else None


def variants():
    """Each listed class, with every option that changes how it predicts."""
    yield from (made(name) for name in CLASSIFIERS if name not in PARAMS)
    yield from (made("LogisticRegression", multi_class=kind) for kind in ("ovr", "multinomial"))
    yield made("OneVsRestClassifier", estimator=made("LogisticRegression", solver="liblinear"))
    yield from (made("SGDClassifier", loss=loss) for loss in ("log_loss", "modified_huber"))
    yield made("LinearSVC", fit_intercept=False)
    for kernel in ("linear", "poly", "rbf", "sigmoid"):
        yield made("SVC", kernel=kernel, coef0=0.5, degree=2, probability=True)
    yield made("NuSVC", nu=0.2, decision_function_shape="ovo")
    yield made("SVC", break_ties=True, gamma=30)
    yield made("BernoulliNB", binarize=0.6)
    yield made("LinearDiscriminantAnalysis", solver="lsqr", shrinkage=0.3)
    yield made("QuadraticDiscriminantAnalysis", reg_param=0.2)
    yield made("KNeighborsClassifier", n_neighbors=4, weights="distance", metric="cosine")
    for metric in ("euclidean", "manhattan"):
        yield made("NearestCentroid", metric=metric, priors="empirical", shrink_threshold=0.1)
    for strategy in ("most_frequent", "stratified", "uniform", "constant"):
        yield made("DummyClassifier", strategy=strategy, constant="b")
    for activation in ("identity", "logistic", "tanh", "relu"):
        yield made("MLPClassifier", activation=activation, hidden_layer_sizes=(4, 3), max_iter=5)
    yield made("DecisionTreeClassifier", min_samples_split=999)
    yield made("RandomForestClassifier", n_estimators=4, class_weight="balanced", max_depth=3)
    yield made("ExtraTreesClassifier", **FEW)
    yield made("HistGradientBoostingClassifier", max_iter=3, min_samples_leaf=3)
    for options in ({}, {"init": "zero"}, {"init": made("BernoulliNB")}, {"loss": "exponential"}):
        yield made("GradientBoostingClassifier", **FEW, **options)
    for name in ("DecisionTreeClassifier", "MultinomialNB", "RidgeClassifier", "SVC"):
        yield made("AdaBoostClassifier", estimator=made(name), **FEW)
        yield made("BaggingClassifier", estimator=made(name), max_features=0.7, **FEW)
        # scikit-learn 1.7 divides by zero for a row that no tree claims.
        if not (name == "DecisionTreeClassifier" and sklearn.__version__.startswith("1.7.")):
            yield made("OneVsRestClassifier", estimator=made(name))
    yield made("BaggingClassifier", estimator=made("KNeighborsClassifier"), max_samples=6)
    for step in (
        *map(made, STEPS),
        made("StandardScaler", with_mean=False),
        made("StandardScaler", with_std=False),
        made("RobustScaler", with_centering=False),
        made("MinMaxScaler", clip=True, feature_range=(-1, 2)),
        made("MaxAbsScaler", clip=True),
        made("Normalizer", norm="max"),
        made("Binarizer", threshold=0.7),
        made("PCA", n_components=2, whiten=True),
        made("TfidfTransformer", sublinear_tf=True, use_idf=False, norm=None),
    ):
        yield step and make_pipeline(step, "passthrough", made("RidgeClassifier"))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "estimator",
    [variant for variant in variants() if variant is not None],
    ids=lambda estimator: "".join(repr(estimator).split())[:80],
)
def test_a_saved_estimator_predicts_as_scikit_learn_does(estimator):
    rng = np.random.default_rng(1)
    seeds = [name for name in estimator.get_params() if name.endswith("random_state")]
    estimator.set_params(**dict.fromkeys(seeds, 0))
    for n_classes in (2, 4):
        if n_classes > 2 and estimator.get_params().get("loss") == "exponential":
            continue
        codes = rng.choice(n_classes, 400, p=softmax(np.arange(n_classes) / 4))
        rows = (rng.random((400, 5)) + 0.7 * np.eye(5)[codes]) * (rng.random((400, 5)) < 0.8)
        rows[:, 4] += rng.random(400)
        labels = np.array([*"abcd"])[codes]
        takes_sparse = get_tags(estimator).input_tags.sparse
        for container in (np.asarray, sparse.csr_array)[: 1 + takes_sparse]:
            original = clone(estimator).fit(container(rows[:120]), labels[:120])
            saved = restored(stored(original))
            for given in (rows, sparse.csr_array(rows)):
                assert_array_equal(saved.predict(given), original.predict(container(rows)))
                for method in ("decision_function", "predict_proba"):
                    assert hasattr(saved, method) == hasattr(original, method)
                    if hasattr(original, method):
                        expected = getattr(original, method)(container(rows))
                        assert_allclose(getattr(saved, method)(given), expected, 1e-9, 1e-11)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "HistGradientBoostingClassifier"])
def test_trees_send_missing_cells_the_same_way(name):
    rows = np.where(np.random.default_rng(2).random(X.shape) < 0.2, np.nan, X)
    original = made(name, min_samples_leaf=3).fit(rows, NAMES)
    assert_allclose(restored(stored(original)).predict_proba(rows), original.predict_proba(rows))


def test_categorical_trees_are_refused():
    original = made("HistGradientBoostingClassifier", categorical_features=[0], max_iter=2)
    with pytest.raises(InputError, match="with categorical columns cannot be saved"):
        stored(original.fit(np.round(X), NAMES))


def test_an_svm_far_from_the_origin_keeps_its_digits(monkeypatch):
    monkeypatch.setattr(svm, "_CELLS_AT_ONCE", 500)
    original = made("SVC").fit(X + 1e5, NAMES)
    expected = original.decision_function(Y + 1e5)
    assert_allclose(restored(stored(original)).decision_function(Y + 1e5), expected, 1e-9)


@pytest.mark.filterwarnings("ignore:.*a new fit goes without:mvdist.errors.MvdistWarning")
@pytest.mark.parametrize("release", ["1.7.0", "1.9.1"])
def test_the_classifiers_of_mvdist_0_2_open_under_this_release(release):
    """Each folder has a view for every listed class, and what 0.2.0 itself predicted."""
    folder = FORMATS / "classifiers-0.2.0" / f"scikit-learn-{release}"
    model, expected = mvdist.load_model(folder / "model"), np.load(folder / "expected.npz")
    assert set(model.estimators_) >= set(CLASSIFIERS) - {"Pipeline"} | set(STEPS)
    for view in model.estimators_:
        assert_allclose(model.predict_proba({view: expected["rows"]}), expected[view], 1e-9, 1e-12)


def test_a_classifier_object_comes_back_as_a_parameter(tmp_path):
    classifier = LogisticRegression(tol=0.01, class_weight={"a": 2, "b": 1, "c": 1})
    model = CoTraining(classifier).fit([X, Y], NAMES)
    model.save(tmp_path)
    loaded = mvdist.load_model(tmp_path)
    assert loaded.estimator.get_params() == classifier.get_params()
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
        ("GaussianNB", "var_", np.ones((3, 3))),
        ("Pipeline", "memory", "cache"),
        ("SVC", "_n_support", np.array([900, 1, 1], np.int32)),
        ("SVC", "intercept_", np.zeros(1)),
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


@pytest.mark.parametrize("key", ["predict", "predict_proba", "__class__", "state"])
def test_an_attribute_cannot_stand_in_for_a_method(key):
    content, _ = stored_with_state("GaussianNB")
    content["tree"][2].append(["tuple", key, 1])
    assert restored(content).score(X, NAMES) > 0.9


def test_a_parameter_that_this_release_lacks_is_named():
    content = stored(LogisticRegression(tol=0.01))
    content["tree"][2] += [["tuple", "gone", 3], ["tuple", "fit_intercept", "deprecated"]]
    with pytest.warns(mvdist.MvdistWarning, match="does not take gone=3;"):
        assert restored(content).get_params() == LogisticRegression(tol=0.01).get_params()


@pytest.mark.filterwarnings("error::FutureWarning")
def test_the_default_classifier_uses_nothing_that_is_deprecated():
    CoTraining().fit([X, Y], NAMES)
