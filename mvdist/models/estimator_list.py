"""The scikit-learn classes that a job file may name and a saved model may hold.

A file gives only a name from this list, and the list says where the class is found.
"""

from importlib import import_module
from typing import Any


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
    return getattr(import_module(f"sklearn.{LISTED[name]}"), name)
