"""Saved classifiers that combine other classifiers of any class."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from mvdist.arrays import Array, Matrix
from mvdist.model.predictors.base import (
    SavedClassifier,
    against_the_rest,
    as_decisions,
    from_log_odds,
)


def _members_have(method: str) -> Callable[[SavedClassifier], bool]:
    return lambda ensemble: hasattr(ensemble.estimators_[0], method)


class AdaBoost(SavedClassifier):
    def decision_function(self, rows: Any) -> Array:
        matrix, n_classes = self._matrix(rows), len(self.classes_)
        scores = np.zeros((matrix.shape[0], n_classes))
        # A fit that stops early leaves weights of 0 for the members that it did not make.
        for member, weight in zip(self.estimators_, self.estimator_weights_, strict=False):
            is_chosen = member.predict(matrix)[:, None] == self.classes_
            scores += np.where(is_chosen, weight, -1 / (n_classes - 1) * weight)
        return as_decisions(scores / self.estimator_weights_.sum())

    def predict_proba(self, rows: Any) -> Array:
        return from_log_odds(self.decision_function(rows) / (len(self.classes_) - 1))


class Bagging(SavedClassifier):
    """Each member has columns of its own, and its classes are places in `classes_`."""

    @available_if(_members_have("decision_function"))
    def decision_function(self, rows: Any) -> Array:
        total = sum(member.decision_function(matrix) for member, matrix in self._members(rows))
        return np.divide(total, len(self.estimators_))

    def predict_proba(self, rows: Any) -> Array:
        total = np.zeros((np.shape(rows)[0], len(self.classes_)))
        for member, matrix in self._members(rows):
            if hasattr(member, "predict_proba"):
                total[:, member.classes_] += member.predict_proba(matrix)
            else:
                total[np.arange(len(total)), member.predict(matrix)] += 1
        return total / len(self.estimators_)

    def predict(self, rows: Any) -> NDArray[Any]:
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]

    def _members(self, rows: Any) -> Iterator[tuple[Any, Matrix]]:
        matrix = self._matrix(rows)
        for member, columns in zip(self.estimators_, self.estimators_features_, strict=True):
            yield member, matrix[:, columns]


class OneVsRest(SavedClassifier):
    """A member for each class, or one member for two classes."""

    @available_if(_members_have("decision_function"))
    def decision_function(self, rows: Any) -> Array:
        matrix = self._matrix(rows)
        decisions = [member.decision_function(matrix) for member in self.estimators_]
        return as_decisions(np.column_stack(decisions))

    @available_if(_members_have("predict_proba"))
    def predict_proba(self, rows: Any) -> Array:
        matrix = self._matrix(rows)
        positive = [member.predict_proba(matrix)[:, 1] for member in self.estimators_]
        if len(positive) == 1:
            return against_the_rest(positive[0])
        # A row that no member claims stays all zero, as in the original.
        stacked = np.column_stack(positive)
        return against_the_rest(stacked) * stacked.any(axis=1, keepdims=True)
