"""The parts of scikit-learn's estimators that compiled code reads.

That code trusts every index and shape, so they are checked here before it can see them.
"""

from typing import Any

import numpy as np
from scipy import sparse

_TREES = ("DecisionTreeClassifier", "ExtraTreeClassifier", "DecisionTreeRegressor")


def pack_compiled(name: str, state: dict[str, Any]) -> dict[str, Any]:
    """The state with its compiled objects as arrays, or without them if they can be made anew."""
    state = {key: own for key, own in state.items() if key not in ("_loss", "_bin_mapper", "_tree")}
    if name in _TREES and "tree_" in state:
        parts = state["tree_"].__getstate__()
        state["tree_"] = _by_field(parts["nodes"]), parts["values"], parts["max_depth"]
    if name == "DecisionTreeRegressor":
        # A stage of gradient boosting holds the generator of the whole fit.
        state["random_state"] = None
    if "_predictors" in state:
        state["_predictors"] = [
            [_by_field(own.nodes) for own in row] for row in state["_predictors"]
        ]
    return state


def unpack_compiled(name: str, estimator: Any) -> None:
    """Undo `pack_compiled` in an estimator that has just been given its state."""
    state = vars(estimator)
    if name in _TREES and "tree_" in state:
        estimator.tree_ = _tree(estimator, *state["tree_"])
    elif name in ("SVC", "NuSVC") and any(key.endswith("_") for key in state):
        _check_support_vectors(estimator)
    elif name == "KNeighborsClassifier" and "_fit_X" in state:
        estimator.fit(estimator._fit_X, estimator.classes_[estimator._y])
    elif name == "GradientBoostingClassifier" and "estimators_" in state:
        _restore_stages(estimator)
    elif name == "HistGradientBoostingClassifier" and "_predictors" in state:
        _restore_predictors(estimator)


def _tree(estimator: Any, fields: dict[str, Any], values: Any, depth: int) -> Any:
    from sklearn.tree._tree import NODE_DTYPE, Tree

    nodes, width = _records(fields, NODE_DTYPE), int(estimator.n_features_in_)
    children = nodes["left_child"], nodes["right_child"]
    _check_nodes(children[0] != -1, children, nodes["feature"], width)
    _require(values.ndim == 3 and values.shape[1] == 1 and values.size > 0, "a tree's values")
    tree = Tree(width, np.array([values.shape[2]], np.intp), 1)
    tree.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return tree


def _restore_stages(estimator: Any) -> None:
    estimator._loss = estimator._get_loss(sample_weight=None)
    stages, width = estimator.estimators_, estimator.n_features_in_
    _require(
        all(type(own).__name__ == "DecisionTreeRegressor" for own in stages.flat), "the stages"
    )
    _require(all(own.tree_.n_features == width for own in stages.flat), "the stages' widths")
    start = estimator._raw_predict_init(np.zeros((1, width), np.float32))
    _require(start.shape == (1, stages.shape[1]), "the stages' classes")


def _restore_predictors(estimator: Any) -> None:
    from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    width, no_categories = estimator.n_features_in_, np.zeros((0, 8), np.uint32)
    _require(estimator._preprocessor is None, "categorical columns")

    def predictor(fields: dict[str, Any]) -> Any:
        nodes = _records(fields, PREDICTOR_RECORD_DTYPE)
        children = nodes["left"], nodes["right"]
        _check_nodes(nodes["is_leaf"] == 0, children, nodes["feature_idx"], width)
        _require(not nodes["is_categorical"].any(), "categorical columns")
        return TreePredictor(nodes, no_categories, no_categories)

    estimator._predictors = [list(map(predictor, row)) for row in estimator._predictors]
    estimator._loss = estimator._get_loss(sample_weight=None)
    estimator._bin_mapper = _BinMapper(n_threads=1).fit(np.zeros((1, width)))


def _check_support_vectors(svm: Any) -> None:
    n_classes, n_vectors = len(svm.classes_), len(svm.support_)
    n_pairs, sizes = n_classes * (n_classes - 1) // 2, svm._n_support
    _require(svm.kernel in ("linear", "poly", "rbf", "sigmoid"), "the kernel")
    _require(sizes.shape == (n_classes,) and sizes.min() >= 0, "the support vectors' classes")
    _require(sizes.sum() == n_vectors and svm._intercept_.shape == (n_pairs,), "the intercepts")
    _require(svm.support_vectors_.shape == (n_vectors, svm.n_features_in_), "the support vectors")
    _require(svm._dual_coef_.shape == (n_classes - 1, n_vectors), "the dual coefficients")
    # Of a sparse matrix, the size counts the stored cells.
    _require(svm._dual_coef_.size == (n_classes - 1) * n_vectors, "the dual coefficients")
    _require(bool(svm._sparse) == sparse.issparse(svm.support_vectors_), "the support vectors")
    _require(svm._probA.shape == svm._probB.shape in ((0,), (n_pairs,)), "the probabilities")


def _check_nodes(inner: Any, children: tuple[Any, Any], columns: Any, width: int) -> None:
    """A child comes after its parent, so every path ends at a leaf."""
    places = np.flatnonzero(inner)
    within = [(places < own[inner]) & (own[inner] < len(inner)) for own in children]
    _require(len(inner) > 0 and np.all(within), "a tree's branches")
    _require(np.all((columns[inner] >= 0) & (columns[inner] < width)), "a tree's columns")


def _by_field(records: Any) -> dict[str, Any]:
    return {name: np.array(records[name]) for name in records.dtype.names}


def _records(fields: dict[str, Any], dtype: Any) -> Any:
    records = np.zeros(len(fields[dtype.names[0]]), dtype)
    for name in set(dtype.names) & fields.keys():
        records[name] = fields[name]
    return records


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} cannot be rebuilt safely")
