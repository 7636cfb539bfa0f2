"""Saved decision trees, forests and boosted trees."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, Matrix
from mvdist.model.predictors.base import (
    SavedClassifier,
    SavedEstimator,
    as_decisions,
    from_log_odds,
)


@dataclass(frozen=True)
class Tree:
    """Arrays with an entry for each node, of which the first is the root.

    A row goes left if its cell in the node's column is at most the threshold.
    """

    is_leaf: NDArray[np.bool_]
    children: NDArray[np.intp]
    columns: NDArray[np.intp]
    thresholds: Array
    nan_goes_left: NDArray[np.bool_]
    values: Array

    def __post_init__(self) -> None:
        # A child comes after its parent, so every path ends at a leaf.
        parents = np.flatnonzero(~self.is_leaf)
        children = self.children[parents]
        if not np.all((parents[:, None] < children) & (children < len(self.is_leaf))):
            raise ValueError("a tree's branches do not lead to its leaves")

    @classmethod
    def of_splits(cls, nodes: dict[str, Any], values: Array) -> Self:
        """From the nodes of a decision tree, and its values of the shape (nodes, 1, outputs)."""
        return cls(
            nodes["left_child"] == -1,
            np.column_stack([nodes["left_child"], nodes["right_child"]]),
            nodes["feature"],
            nodes["threshold"],
            nodes["missing_go_to_left"] != 0,
            values[:, 0],
        )

    @classmethod
    def of_histograms(cls, nodes: dict[str, Any]) -> Self:
        """From the nodes of one of `HistGradientBoostingClassifier`'s trees."""
        return cls(
            nodes["is_leaf"] != 0,
            np.column_stack([nodes["left"], nodes["right"]]).astype(np.intp),
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["missing_go_to_left"] != 0,
            nodes["value"],
        )

    def leaf_values(self, matrix: Matrix) -> Array:
        """Return the values of the leaf that each row reaches. All rows go down level by level."""
        columns = self.columns
        if sparse.issparse(matrix):
            used = np.unique(columns[~self.is_leaf])
            matrix, columns = matrix[:, used].toarray(), np.searchsorted(used, columns)
        reached = np.zeros(matrix.shape[0], np.intp)
        rows = np.flatnonzero(~self.is_leaf[reached])
        while len(rows):
            nodes = reached[rows]
            cells = matrix[rows, columns[nodes]]
            goes_right = cells > self.thresholds[nodes]
            is_nan = np.isnan(cells)
            goes_right[is_nan] = ~self.nan_goes_left[nodes[is_nan]]
            reached[rows] = nodes = self.children.take(2 * nodes + goes_right)
            rows = rows[~self.is_leaf[nodes]]
        return self.values[reached]


class RegressionTree(SavedEstimator):
    def __init__(self, class_name: str, state: dict[str, Any]) -> None:
        super().__init__(class_name, state)
        self.tree = Tree.of_splits(*state["tree_"][:2])


class ClassificationTree(SavedClassifier):
    def __init__(self, class_name: str, state: dict[str, Any]) -> None:
        super().__init__(class_name, state)
        self.tree = Tree.of_splits(*state["tree_"][:2])

    def predict_proba(self, rows: Any) -> Array:
        return self.tree.leaf_values(_as_split(self._matrix(rows)))


class Forest(SavedClassifier):
    def predict_proba(self, rows: Any) -> Array:
        matrix = _as_split(self._matrix(rows))
        total = sum(member.tree.leaf_values(matrix) for member in self.estimators_)
        return np.divide(total, len(self.estimators_))


class GradientBoosting(SavedClassifier):
    def decision_function(self, rows: Any) -> Array:
        matrix = _as_split(self._matrix(rows))
        scores = self._first_scores(matrix)
        for (_, output), stage in np.ndenumerate(self.estimators_):
            scores[:, output] += self.learning_rate * stage.tree.leaf_values(matrix)[:, 0]
        return as_decisions(scores)

    def predict_proba(self, rows: Any) -> Array:
        return from_log_odds(self._log_odds_per_unit * self.decision_function(rows))

    def predict(self, rows: Any) -> NDArray[Any]:
        decisions = self.decision_function(rows)
        is_binary = decisions.ndim == 1
        return self.classes_[
            (decisions >= 0).astype(int) if is_binary else decisions.argmax(axis=1)
        ]

    @property
    def _log_odds_per_unit(self) -> int:
        return 2 if self.loss == "exponential" else 1

    def _first_scores(self, matrix: Matrix) -> Array:
        """Return the (rows, outputs) that the trees add to. Two classes have one output."""
        if isinstance(self.init_, str):
            return np.zeros((matrix.shape[0], self.estimators_.shape[1]))
        epsilon = np.finfo(np.float64).eps
        logs = np.log(np.clip(self.init_.predict_proba(matrix), epsilon, 1 - epsilon))
        if logs.shape[1] == 2:
            return np.diff(logs) / self._log_odds_per_unit
        return logs - logs.mean(axis=1, keepdims=True)


class HistogramBoosting(SavedClassifier):
    def __init__(self, class_name: str, state: dict[str, Any]) -> None:
        super().__init__(class_name, state)
        self.rounds = [list(map(Tree.of_histograms, trees)) for trees in state["_predictors"]]

    def decision_function(self, rows: Any) -> Array:
        matrix = self._matrix(rows)
        scores = np.tile(self._baseline_prediction, (matrix.shape[0], 1))
        for trees in self.rounds:
            scores += np.column_stack([tree.leaf_values(matrix) for tree in trees])
        return as_decisions(scores)

    def predict_proba(self, rows: Any) -> Array:
        return from_log_odds(self.decision_function(rows))


def _as_split(matrix: Matrix) -> Matrix:
    """A decision tree chose its thresholds between float32 values, and is asked in them too."""
    return matrix.astype(np.float32)
