"""Saved classifiers that weigh each class's likelihood by its prior."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.preprocessing import binarize
from sklearn.utils import check_random_state

from mvdist.arrays import Array, dense
from mvdist.model.predictors.base import SavedClassifier, as_decisions, from_log_odds


class QuadraticDiscriminant(SavedClassifier):
    def decision_function(self, rows: Any) -> Array:
        matrix = dense(self._matrix(rows))
        deviances = [
            np.square((matrix - mean) @ (axes * variances**-0.5)).sum(axis=1)
            + np.log(variances).sum()
            for mean, axes, variances in zip(
                self.means_, self.rotations_, self.scalings_, strict=True
            )
        ]
        return as_decisions(np.log(self.priors_) - 0.5 * np.column_stack(deviances))

    def predict_proba(self, rows: Any) -> Array:
        return from_log_odds(self.decision_function(rows))


class Gaussian(SavedClassifier):
    def predict_proba(self, rows: Any) -> Array:
        matrix = dense(self._matrix(rows))
        deviances = [
            (np.square(matrix - means) / variances).sum(axis=1) + np.log(variances).sum()
            for means, variances in zip(self.theta_, self.var_, strict=True)
        ]
        # A class of a bootstrap sample can have no weight.
        with np.errstate(divide="ignore"):
            return softmax(np.log(self.class_prior_) - 0.5 * np.column_stack(deviances), axis=1)


class Multinomial(SavedClassifier):
    def predict_proba(self, rows: Any) -> Array:
        log_likelihoods = self._matrix(rows) @ self.feature_log_prob_.T
        return softmax(log_likelihoods + self.class_log_prior_, axis=1)


class Complement(SavedClassifier):
    def predict_proba(self, rows: Any) -> Array:
        return softmax(self._matrix(rows) @ self.feature_log_prob_.T, axis=1)


class Bernoulli(SavedClassifier):
    def predict_proba(self, rows: Any) -> Array:
        matrix = self._matrix(rows)
        if self.binarize is not None:
            matrix = binarize(matrix, threshold=self.binarize)
        log_absent = np.log(1 - np.exp(self.feature_log_prob_))
        log_likelihoods = matrix @ (self.feature_log_prob_ - log_absent).T + log_absent.sum(axis=1)
        return softmax(log_likelihoods + self.class_log_prior_, axis=1)


class Dummy(SavedClassifier):
    def predict_proba(self, rows: Any) -> Array:
        n_rows, prior = np.shape(rows)[0], self.class_prior_
        if self.strategy == "stratified":
            draws = check_random_state(self.random_state).multinomial(1, prior, n_rows)
            return draws.astype(np.float64)
        weights = {
            "prior": prior,
            "most_frequent": np.arange(len(prior)) == prior.argmax(),
            "uniform": np.ones(len(prior)),
            "constant": np.isin(self.classes_, self.constant),
        }[self.strategy]
        return np.tile(weights / weights.sum(), (n_rows, 1))

    def predict(self, rows: Any) -> NDArray[Any]:
        if self.strategy != "uniform":
            return super().predict(rows)
        random = check_random_state(self.random_state)
        return self.classes_[random.randint(len(self.classes_), size=np.shape(rows)[0])]
