"""The scikit-learn classifier of each view: how it is named, fitted and asked."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from mvdist.data.block import Matrix
from mvdist.errors import InputError, suggestion
from mvdist.features.maps import dense
from mvdist.linalg.covariance import Array
from mvdist.model.estimator_list import CLASSIFIERS, STEPS, listed_class, parameter_names
from mvdist.model.parameters import per_view
from mvdist.model.predictors.base import class_name, from_log_odds

_CELLS_AT_ONCE = 2**22


def base_classifiers(estimator: Any, views: Collection[str]) -> dict[str, Any]:
    """An unfitted classifier for each view, or None for the default."""
    if isinstance(estimator, Mapping) and "name" in estimator and set(estimator) != set(views):
        estimator = [estimator] * len(views)
    elif hasattr(estimator, "fit"):
        # An ensemble or a pipeline looks like a list.
        estimator = [estimator] * len(views)
    return per_view("estimator", estimator, views, _checked)


def default_classifier() -> Any:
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
    """From a name on the list, or a dict of that and parameters. Nothing else is ever imported."""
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
        steps = [*(_built(own, STEPS) for own in first), _built(last, CLASSIFIERS)]
        return listed_class(name)([(f"step{index}", own) for index, own in enumerate(steps)])
    if params.get("estimator") is not None:
        params["estimator"] = _built(params["estimator"], CLASSIFIERS)
    accepted = parameter_names(name)
    for wrong in params.keys() - set(accepted):
        raise InputError(
            f"the estimator {name} has no parameter {wrong!r}; {suggestion(str(wrong), accepted)}"
        )
    try:
        built = listed_class(name)(**params)
        built._validate_params()
    except (TypeError, ValueError) as error:
        raise InputError(f"the estimator {name} cannot be made: {error}") from None
    return built


def targets(classes: NDArray[Any]) -> NDArray[Any]:
    """What the classifiers learn: the labels themselves, unless they mix text and numbers."""
    mixed = classes.dtype == object and not all(isinstance(own, str) for own in classes)
    return np.arange(len(classes)) if mixed else classes


def fitted(
    view: str, estimator: Any, rows: Matrix, labels: NDArray[Any], weights: Array, seed: int
) -> Any:
    """A fitted copy. It follows `seed` wherever it has no random_state of its own."""
    own = clone(estimator)
    unseeded = [
        name
        for name, value in own.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    if unseeded:
        own.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    weighted = (weights != 1).any() and has_fit_parameter(own, "sample_weight")
    try:
        own.fit(_accepted(own, rows), labels, **{"sample_weight": weights} if weighted else {})
        # Some faults, such as more neighbours than rows, show only now.
        _chances(own, _accepted(own, rows[:1]))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{type(own).__name__} cannot learn view {view!r} from {len(labels):,} rows: {error}"
        ) from error
    return own


@dataclass(frozen=True)
class Chances:
    """A fitted classifier's probability of each of `classes`. One that it never saw gets an even
    share, so that it neither backs nor vetoes that class."""

    estimator: Any
    classes: NDArray[Any]

    @property
    def n_known(self) -> int:
        return len(self.estimator.classes_)

    def __call__(self, rows: Matrix) -> Array:
        known = pd.Index(targets(self.classes).tolist()).get_indexer(
            self.estimator.classes_.tolist()
        )
        chances = np.full((rows.shape[0], len(self.classes)), 1 / len(self.classes))
        step = max(1, _CELLS_AT_ONCE // rows.shape[1])
        for window in (slice(start, start + step) for start in range(0, len(chances), step)):
            own = _chances(self.estimator, _accepted(self.estimator, rows[window]))
            chances[window, known] = own * len(known) / len(self.classes)
        if not np.isfinite(chances).all():
            raise InputError(
                f"{class_name(self.estimator)} gave probabilities that are not numbers; it may "
                "need more labelled rows, or rows that differ"
            )
        return chances


def _chances(estimator: Any, rows: Matrix) -> Array:
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(rows)
    by_pairs = "ovo" in (
        v for k, v in estimator.get_params().items() if k.endswith("function_shape")
    )
    if hasattr(estimator, "decision_function") and not (by_pairs and len(estimator.classes_) > 2):
        return from_log_odds(estimator.decision_function(rows))
    return (estimator.predict(rows)[:, None] == estimator.classes_).astype(np.float64)


def _accepted(estimator: Any, rows: Matrix) -> Matrix:
    rows = rows.astype(np.float64, copy=False)
    if hasattr(estimator, "feature_names_in_"):
        return pd.DataFrame(dense(rows), columns=estimator.feature_names_in_)
    if not (sparse.issparse(rows) and get_tags(estimator).input_tags.sparse):
        return dense(rows)
    # Trees and SVMs take no 64-bit indices.
    indices = sparse.safely_cast_index_arrays(rows, np.int32)
    return sparse.csr_array((rows.data, *indices), rows.shape)
