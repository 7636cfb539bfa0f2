"""The scikit-learn classes that a job file may name and a saved model may hold.

A file gives only a name from this list, and the list says where the class is found.
"""

from importlib import import_module
from inspect import signature
from typing import Any

import sklearn

from mvdist.errors import warn


def _names(**modules: str) -> dict[str, str]:
    return {name: module for module, names in modules.items() for name in names.split()}


CLASSIFIERS = _names(
    linear_model="LogisticRegression RidgeClassifier SGDClassifier Perceptron",
    svm="LinearSVC SVC NuSVC",
    naive_bayes="GaussianNB MultinomialNB ComplementNB BernoulliNB",
    discriminant_analysis="LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis",
    neighbors="KNeighborsClassifier NearestCentroid",
    tree="DecisionTreeClassifier ExtraTreeClassifier",
    ensemble="RandomForestClassifier ExtraTreesClassifier AdaBoostClassifier BaggingClassifier "
    "GradientBoostingClassifier HistGradientBoostingClassifier",
    neural_network="MLPClassifier",
    multiclass="OneVsRestClassifier",
    dummy="DummyClassifier",
    pipeline="Pipeline",
)
# What a pipeline may do before its classifier.
STEPS = _names(
    preprocessing="StandardScaler MinMaxScaler MaxAbsScaler RobustScaler Normalizer Binarizer",
    decomposition="PCA TruncatedSVD",
) | {"TfidfTransformer": "feature_extraction.text"}
# What only the others hold.
PARTS = _names(
    preprocessing="LabelBinarizer LabelEncoder",
    tree="DecisionTreeRegressor",
    frozen="FrozenEstimator",
)
LISTED = CLASSIFIERS | STEPS | PARTS


def listed_class(name: str) -> Any:
    """Return the scikit-learn class of this name, which must be in `LISTED`."""
    return getattr(import_module(f"sklearn.{LISTED[name]}"), name)


def parameter_names(name: str) -> list[str]:
    """Return what the constructor of a listed class takes in the installed release."""
    return list(signature(listed_class(name)).parameters)


def unfitted(name: str, params: dict[str, Any]) -> Any:
    """Make an estimator of a listed class from parameters that any release may have saved."""
    # A release marks a parameter that it is about to remove by this default.
    given = {key: value for key, value in params.items() if str(value) != "deprecated"}
    accepted = parameter_names(name)
    estimator = listed_class(name)(**{key: given[key] for key in accepted if key in given})
    if lost := [f"{key}={value!r}" for key, value in given.items() if not hasattr(estimator, key)]:
        warn(
            f"the {name} of scikit-learn {sklearn.__version__} does not take {', '.join(lost)}; "
            "the saved model predicts as before, but a new fit goes without"
        )
    return estimator
