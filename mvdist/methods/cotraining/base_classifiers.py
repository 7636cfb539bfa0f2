"""The scikit-learn classifier of each view: how it is named, fitted and asked."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from mvdist.arrays import Array, Matrix, dense
from mvdist.errors import InputError, suggestion
from mvdist.model.estimator_list import CLASSIFIERS, STEPS, listed_class, parameter_names
from mvdist.model.parameters import per_view
from mvdist.model.predictors.base import class_name, from_log_odds

_CELLS_AT_ONCE = 2**22


def base_classifiers(estimator: Any, views: Collection[str]) -> dict[str, Any]:
    """Return the parameter `estimator` as a classifier for each view, or None for the default."""
    if isinstance(estimator, Mapping) and "name" in estimator and set(estimator) != set(views):
        estimator = [estimator] * len(views)
    elif hasattr(estimator, "fit"):
        # An ensemble or a pipeline looks like a list.
        estimator = [estimator] * len(views)
    return per_view("estimator", estimator, views, _checked)


def default_classifier() -> Any:
    """Return an unfitted, class-balanced logistic regression."""
    # scikit-learn 1.10 replaces C by its inverse.
    penalty = {"alpha": 0.1} if "alpha" in parameter_names("LogisticRegression") else {"C": 10.0}
    return listed_class("LogisticRegression")(**penalty, class_weight="balanced", max_iter=1000)


def _checked(name: str, value: Any) -> Any:
    if value is None:
        return None
    built = _built(value, CLASSIFIERS) if isinstance(value, str | Mapping) else value
    if not (isinstance(built, BaseEstimator) and is_classifier(built)):
        raise InputError(
            f"{name} must be a scikit-learn classifier, such as LinearSVC(), its name, or a dict "
            f"such as {{'name': 'LinearSVC', 'C': 0.1}}, got {value!r}"
        )
    return built


def _built(described: Any, known: Collection[str]) -> Any:
    """Return the estimator of a `known` name, or of a dict of that and parameters.

    Nothing but the known classes is ever imported.
    """
    params = dict(described) if isinstance(described, Mapping) else {"name": described}
    name = str(params.pop("name", None))
    if name not in known:
        raise InputError(f"estimator cannot be named {name!r}; {suggestion(name, known)}")
    if name == "Pipeline":
        if set(params) != {"steps"} or not isinstance(params["steps"], list) or not params["steps"]:
            raise InputError(
                "an estimator named 'Pipeline' takes only steps, a list of names or dicts"
            )
        *first, last = params["steps"]
        steps = [*(_built(step, STEPS) for step in first), _built(last, CLASSIFIERS)]
        return listed_class(name)([(f"step{index}", step) for index, step in enumerate(steps)])
    if params.get("estimator") is not None:
        params["estimator"] = _built(params["estimator"], CLASSIFIERS)
    accepted = parameter_names(name)
    for wrong in params.keys() - set(accepted):
        raise InputError(
            f"the estimator {name} has no parameter {wrong!r}; {suggestion(str(wrong), accepted)}"
        )
    try:
        return listed_class(name)(**params)
    except TypeError as error:
        raise InputError(f"the estimator {name} cannot be made: {error}") from None


def targets(classes: NDArray[Any]) -> NDArray[Any]:
    """Return what the classifiers learn: the labels, or codes if they mix text and numbers."""
    mixed = classes.dtype == object and not all(isinstance(label, str) for label in classes)
    return np.arange(len(classes)) if mixed else classes


def fitted_copy(
    view: str, estimator: Any, rows: Matrix, labels: NDArray[Any], weights: Array, seed: int
) -> Any:
    """Return a fitted copy of the estimator, which follows `seed` where it has no random_state."""
    copy = clone(estimator)
    unseeded = [
        name
        for name, value in copy.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    if unseeded:
        copy.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    weighted = (weights != 1).any() and has_fit_parameter(copy, "sample_weight")
    try:
        copy.fit(_accepted(copy, rows), labels, **{"sample_weight": weights} if weighted else {})
        # Some faults, such as more neighbours than rows, show only now.
        _probabilities(copy, _accepted(copy, rows[:1]))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{type(copy).__name__} cannot learn view {view!r} from {len(labels):,} rows: {error}"
        ) from error
    return copy


def class_probabilities(estimator: Any, classes: NDArray[Any], rows: Matrix) -> Array:
    """Return a fitted classifier's probabilities (rows, classes).

    A class that it never saw gets an even share, so that it neither backs nor vetoes that class.
    """
    known = pd.Index(targets(classes).tolist()).get_indexer(estimator.classes_.tolist())
    probabilities = np.full((rows.shape[0], len(classes)), 1 / len(classes))
    step = max(1, _CELLS_AT_ONCE // rows.shape[1])
    for window in (slice(start, start + step) for start in range(0, len(probabilities), step)):
        of_known = _probabilities(estimator, _accepted(estimator, rows[window]))
        probabilities[window, known] = of_known * len(known) / len(classes)
    if not np.isfinite(probabilities).all():
        raise InputError(
            f"{class_name(estimator)} gave probabilities that are not numbers; it may need more "
            "labelled rows, or rows that differ"
        )
    return probabilities


def _probabilities(estimator: Any, rows: Matrix) -> Array:
    """Return probabilities from the best that a classifier has, down to its bare predictions."""
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(rows)
    by_pairs = "ovo" in (
        v for k, v in estimator.get_params().items() if k.endswith("function_shape")
    )
    if hasattr(estimator, "decision_function") and not (by_pairs and len(estimator.classes_) > 2):
        return from_log_odds(estimator.decision_function(rows))
    return (estimator.predict(rows)[:, None] == estimator.classes_).astype(np.float64)


def _accepted(estimator: Any, rows: Matrix) -> Matrix:
    """Return the rows in a form that the estimator takes."""
    rows = rows.astype(np.float64, copy=False)
    if hasattr(estimator, "feature_names_in_"):
        return pd.DataFrame(dense(rows), columns=estimator.feature_names_in_)
    if not (sparse.issparse(rows) and get_tags(estimator).input_tags.sparse):
        return dense(rows)
    # Trees and SVMs take no 64-bit indices.
    indices = sparse.safely_cast_index_arrays(rows, np.int32)
    return sparse.csr_array((rows.data, *indices), rows.shape)
