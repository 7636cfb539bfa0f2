"""scikit-learn estimators as plain values and arrays, and back.

A fitted one comes back as one of `mvdist.model.predictors`, and an unfitted one through its
constructor. A classifier keeps its answers for a few made-up rows, and must give them again.
"""

import warnings
from inspect import signature
from typing import Any

import numpy as np
import sklearn
from scipy import sparse

from mvdist.errors import DamagedDataError, InputError
from mvdist.model.estimator_list import CLASSIFIERS, LISTED, listed_class, unfitted
from mvdist.model.predictors import PREDICTORS
from mvdist.model.predictors.base import SavedEstimator, class_name

# What predictions need, and scikit-learn offers under no public name. If a release renames one,
# `stored` gets other answers and refuses.
_UNNAMED = {
    "_baseline_prediction",
    "_fit_X",
    "_gamma",
    "_label_binarizer",
    "_n_support",
    "_probA",
    "_probB",
    "_y",
}
_HISTOGRAM_FIELDS = (
    "is_leaf",
    "left",
    "right",
    "feature_idx",
    "num_threshold",
    "missing_go_to_left",
    "value",
)
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple}
_METHODS = ("decision_function", "predict_proba")
_PROBES = 16
_FAULTS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def stored(estimator: Any) -> dict[str, Any]:
    """Return the estimator as plain values and arrays, for `restored`.

    Raises InputError if it would not come back with the same answers.
    """
    packed, what = _packed(estimator), f"this {class_name(estimator)}"
    try:
        answers = _answers(estimator)
        copy_answers = _answers(_unpacked(packed))
    except _FAULTS as error:
        raise _refusal(f"{what} ({error})") from error
    if answers.keys() != copy_answers.keys() or not all(
        _agree(answers[method], copy_answers[method]) for method in answers
    ):
        raise _refusal(f"{what} of scikit-learn {sklearn.__version__}")
    return {"version": sklearn.__version__, "tree": packed, "answers": _first(answers)}


def restored(content: dict[str, Any]) -> Any:
    """Return the estimator that `stored` was given, under any release of scikit-learn."""
    try:
        estimator = _unpacked(content["tree"])
        if _agree(content["answers"], _first(_answers(estimator))):
            return estimator
        fault = "it gives other answers than when it was saved"
    except InputError:
        raise
    except _FAULTS as error:
        fault = str(error)
    raise DamagedDataError(f"a saved classifier is damaged ({fault}); restore it from a copy")


def _packed(value: Any) -> Any:
    """Plain values and arrays stay as they are. All else becomes a list that starts with a tag."""
    if value is None or isinstance(value, str | int | float | np.generic):
        return value
    if type(value) is np.ndarray:
        return (
            ["objects", value.shape, *map(_packed, value.flat)] if value.dtype == object else value
        )
    if type(value) in (list, tuple):
        return [type(value).__name__, *map(_packed, value)]
    if type(value) is dict:
        return ["dict", *map(_packed, value.items())]
    if sparse.issparse(value) and value.format == "csr":
        is_matrix = isinstance(value, sparse.spmatrix)
        return ["csr", is_matrix, value.shape, value.data, value.indices, value.indptr]
    if isinstance(value, SavedEstimator):
        return ["estimator", value.class_name, _packed(value.state)]
    name = type(value).__name__
    if name not in LISTED or type(value) is not listed_class(name):
        raise _refusal(
            f"the function {value.__name__}" if hasattr(value, "__name__") else f"a {name}"
        )
    state = _fitted_state(value) if _is_fitted(vars(value)) else _chosen_params(value)
    return ["estimator", name, _packed(state)]


def _is_fitted(state: dict[str, Any]) -> bool:
    """A `Pipeline` or `FrozenEstimator` never counts: it only holds others, as parameters."""
    return any(name.endswith("_") and not name.startswith("_") for name in state)


def _chosen_params(estimator: Any) -> dict[str, Any]:
    """Return the parameters that differ from their defaults, which change between releases."""
    return {
        name: value
        for name, parameter in signature(type(estimator)).parameters.items()
        if repr(value := getattr(estimator, name)) != repr(parameter.default)
    }


def _fitted_state(estimator: Any) -> dict[str, Any]:
    """Return the parameters and fitted attributes, with compiled trees as arrays."""
    attributes = vars(estimator)
    if attributes.get("is_categorical_") is not None:
        raise _refusal(f"a {class_name(estimator)} with categorical columns")
    state = {
        name: value
        for name, value in attributes.items()
        if name in _UNNAMED or not name.startswith("_")
    }
    if "tree_" in state:
        tree = estimator.tree_
        nodes = {
            "left_child": tree.children_left,
            "right_child": tree.children_right,
            "feature": tree.feature,
            "threshold": tree.threshold,
            "missing_go_to_left": tree.missing_go_to_left,
        }
        state["tree_"] = nodes, tree.value
    if "_predictors" in attributes:
        state["_predictors"] = [
            [{name: tree.nodes[name] for name in _HISTOGRAM_FIELDS} for tree in trees]
            for trees in attributes["_predictors"]
        ]
    if class_name(estimator) == "DecisionTreeRegressor":
        # A stage of gradient boosting holds the generator of the whole fit.
        state["random_state"] = None
    return state


def _unpacked(packed: Any) -> Any:
    if packed is None or isinstance(packed, str | int | float | np.generic | np.ndarray):
        return packed
    tag, *parts = packed
    if tag == "objects":
        return np.fromiter(map(_unpacked, parts[1:]), object).reshape(parts[0])
    if tag == "dict":
        return dict(map(_unpacked, parts))
    if tag == "csr":
        matrix = (sparse.csr_matrix if parts[0] else sparse.csr_array)(tuple(parts[2:]), parts[1])
        matrix.check_format(full_check=True)
        return matrix
    if tag == "estimator":
        return _estimator(parts[0], _unpacked(parts[1]))
    return _SEQUENCES[tag](map(_unpacked, parts))


def _estimator(name: str, state: dict[str, Any]) -> Any:
    if name not in LISTED:
        raise InputError(
            f"the model holds a {name!r}, which is not among the estimators that this mvdist "
            "rebuilds; if a newer mvdist saved it, upgrade"
        )
    if state.get("memory") is not None:
        raise ValueError("a pipeline's memory is a cache of pickles")
    return PREDICTORS[name](name, state) if _is_fitted(state) else unfitted(name, state)


def _answers(estimator: Any) -> dict[str, Any]:
    """Return, by method, what a fitted classifier says of fixed rows of many sizes."""
    if not (hasattr(estimator, "classes_") and hasattr(estimator, "n_features_in_")):
        return {}
    cells = np.arange(_PROBES * estimator.n_features_in_).reshape(_PROBES, -1)
    rows = (cells * 0.6180339887 % 1) ** 3 * np.geomspace(0.01, 100, _PROBES)[:, None]
    with warnings.catch_warnings(action="ignore"):
        answers = {
            method: np.asarray(getattr(estimator, method)(rows), np.float64)
            for method in _METHODS
            if hasattr(estimator, method)
        }
        return answers or {
            "predict": 1.0 * (estimator.predict(rows)[:, None] == estimator.classes_)
        }


def _first(answers: dict[str, Any]) -> Any:
    return next(iter(answers.values()), None)


def _agree(original: Any, copy: Any) -> bool:
    """Whether the copy's answers are the original's, wherever those are numbers."""
    if original is None or copy is None:
        return original is copy
    if original.shape != copy.shape:
        return False
    return bool(np.all(np.isclose(copy, original, 1e-6, 1e-8) | np.isnan(original)))


def _refusal(what: str) -> InputError:
    return InputError(
        f"{what} cannot be saved without pickle, so nothing was written; the model still works in "
        "memory. To save it, build its estimator from plain parameters and these classes of "
        f"scikit-learn: {', '.join(CLASSIFIERS)}"
    )
