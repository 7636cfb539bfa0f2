"""What all saved estimators share."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from mvdist.arrays import Array, Matrix
from mvdist.errors import InputError
from mvdist.model.estimator_list import unfitted


class SavedEstimator(BaseEstimator):
    """A fitted scikit-learn estimator, as it comes back from a model's files.

    It has the original's parameters and stored attributes, such as `C` and `coef_`, and its methods
    of prediction. `sklearn.base.clone` gives an unfitted estimator of the original class.

    Parameters
    ----------
    class_name : of the scikit-learn class
    state : the parameters and attributes, by name
    """

    def __init__(self, class_name: str, state: dict[str, Any]) -> None:
        self.class_name, self.state = class_name, state

    def __getattr__(self, name: str) -> Any:
        # `state` is absent while an object is being unpickled.
        if name.startswith("__") or name not in vars(self).get("state", ()):
            raise AttributeError(f"this saved estimator has no {name!r}")
        return self.state[name]

    def __repr__(self) -> str:
        return f"<saved {self.class_name}>"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Any:
        return clone(unfitted(self.class_name, self.get_params(deep=False)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the original's parameters; if `deep`, also those of estimators among them."""
        params = {name: value for name, value in self.state.items() if name.strip("_") == name}
        for name, value in list(params.items()):
            if deep and isinstance(value, BaseEstimator):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def fit(self, rows: Any, labels: Any = None) -> NoReturn:
        raise InputError(f"a saved {self.class_name} only predicts; fit sklearn.base.clone of it")

    def _matrix(self, rows: Any) -> Matrix:
        """Return the rows as float64, dense or CSR, with the columns that were fitted."""
        if isinstance(rows, pd.DataFrame) and "feature_names_in_" in self.state:
            rows = rows[self.feature_names_in_]
        as_matrix = sparse.csr_array if sparse.issparse(rows) else np.asarray
        matrix = as_matrix(rows, dtype=np.float64)
        if matrix.ndim != 2 or matrix.shape[1] != self.n_features_in_:
            raise InputError(
                f"this {self.class_name} takes rows of {self.n_features_in_} columns, got the "
                f"shape {matrix.shape}"
            )
        return matrix


class SavedClassifier(ClassifierMixin, SavedEstimator):
    """A subclass has `decision_function` and `predict_proba` where the original has them.

    Both take (rows, columns) and give (rows, classes), but a decision between two classes is one
    number for each row, which is positive for the second class.
    """

    def predict(self, rows: Any) -> NDArray[Any]:
        """Return the class of each row."""
        if hasattr(self, "decision_function"):
            return self.classes_[by_class(self.decision_function(rows)).argmax(axis=1)]
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]


def class_name(estimator: Any) -> str:
    """Return the name of an estimator's class, or of the original class of a saved one."""
    is_saved = isinstance(estimator, SavedEstimator)
    return estimator.class_name if is_saved else type(estimator).__name__


def by_class(decisions: Array) -> Array:
    """Return (rows, classes), giving each of two classes half of the one decision."""
    return decisions if decisions.ndim == 2 else np.outer(decisions, [-0.5, 0.5])


def as_decisions(scores: Array) -> Array:
    """Return one number for each row if there are only two classes, and else `scores`."""
    if scores.shape[1] == 2:
        return scores[:, 1] - scores[:, 0]
    return scores[:, 0] if scores.shape[1] == 1 else scores


def from_log_odds(decisions: Array) -> Array:
    """Return (rows, classes): the logistic function for two classes, and else the softmax."""
    return softmax(by_class(decisions), axis=1)


def against_the_rest(probabilities: Array) -> Array:
    """Return rows that sum to 1, from each class's probability against all other classes."""
    if probabilities.ndim == 1:
        return np.column_stack([1 - probabilities, probabilities])
    weights = np.where(probabilities.any(axis=1, keepdims=True), probabilities, 1.0)
    return weights / weights.sum(axis=1, keepdims=True)
