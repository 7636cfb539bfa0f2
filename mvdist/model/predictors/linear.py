"""Saved classifiers that are made of matrix products."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.utils.metaestimators import available_if

from mvdist.arrays import Array, dense
from mvdist.model.predictors.base import SavedClassifier, against_the_rest, from_log_odds

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda values: values,
    "logistic": expit,
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
}


class Linear(SavedClassifier):
    def decision_function(self, rows: Any) -> Array:
        weights = np.atleast_2d(dense(self.coef_))
        return _squeezed(self._matrix(rows) @ weights.T + self.intercept_)


class Ridge(Linear):
    @property
    def classes_(self) -> NDArray[Any]:
        return self._label_binarizer.classes_


class LinearDiscriminant(Linear):
    def predict_proba(self, rows: Any) -> Array:
        return from_log_odds(self.decision_function(rows))


class Logistic(Linear):
    def predict_proba(self, rows: Any) -> Array:
        decisions = self.decision_function(rows)
        # scikit-learn 1.7 could fit each class by itself, or two classes by a softmax.
        scheme = self.state.get("multi_class")
        if scheme == "ovr" or self.solver == "liblinear":
            return against_the_rest(expit(decisions))
        is_halved = scheme == "multinomial" and decisions.ndim == 1
        return from_log_odds(2 * decisions if is_halved else decisions)


class StochasticGradient(Linear):
    @available_if(lambda self: self.loss in ("log_loss", "modified_huber"))
    def predict_proba(self, rows: Any) -> Array:
        decisions = self.decision_function(rows)
        if self.loss == "log_loss":
            return against_the_rest(expit(decisions))
        return against_the_rest((np.clip(decisions, -1, 1) + 1) / 2)


class Multilayer(SavedClassifier):
    def predict_proba(self, rows: Any) -> Array:
        *hidden_layers, (last_weights, last_biases) = zip(
            self.coefs_, self.intercepts_, strict=True
        )
        values = self._matrix(rows)
        for weights, biases in hidden_layers:
            values = _ACTIVATIONS[self.activation](values @ weights + biases)
        return from_log_odds(_squeezed(values @ last_weights + last_biases))


def _squeezed(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores
