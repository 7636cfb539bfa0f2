"""One table's columns as views, for scikit-learn's and dask-ml's tools."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from dask.base import is_dask_collection
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mvdist.data.labelled import LabelledArray, as_pandas, with_labels
from mvdist.data.rows import as_matrix
from mvdist.errors import InputError, listing


def _estimator_has(*methods: str) -> Callable[[Any], bool]:
    return lambda adapter: any(hasattr(adapter.estimator, name) for name in methods)


class SplitViews(MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """Lets an mvdist estimator take one table, as `Pipeline` and `GridSearchCV` hand it over.

    `transform` gives the views' scores side by side, and a classifier stays a classifier. A search
    names the estimator's parameters as `estimator__shrinkage` and so on.

    Parameters
    ----------
    estimator : estimator
        Any mvdist estimator. A copy of it is fitted.
    views : list or dict
        Each view's columns: a slice, a list of names, or a count, which takes the next so many. A
        list of numbers always means positions. A dict also names the views.

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy.
    columns_ : dict of arrays
        For each view, the positions of its columns.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from mvdist import RidgeCCA
    >>> SplitViews(RidgeCCA(3), {"top": 32, "bottom": 32}).fit_transform(load_digits().data).shape
    (1797, 6)
    """

    def __init__(self, estimator: Any, views: Mapping[str, Any] | Sequence[Any]) -> None:
        self.estimator = estimator
        self.views = views

    def fit(self, X: Any, y: Any = None, groups: Any = None, ordered: bool | None = None) -> Self:
        """Split the table into views, and fit a copy of the estimator.

        Parameters
        ----------
        X : array or DataFrame (rows, columns)
            The table that holds all the views.
        y : array (rows,), optional
            Labels, for a method that needs them.
        groups : array (rows,), optional
            Rows with the same value are never split between training and held-out rows.
        ordered : bool, optional
            Whether the rows are a series. By default the fit finds that out.

        Returns
        -------
        self
        """
        table = _table(X)
        columns = _positions(self.views, table)
        # A pipeline gives every step the labels, though they may be only for a later one.
        y = y if getattr(self.estimator, "uses_labels", True) else None
        self.estimator_ = clone(self.estimator).fit(
            *_split(table, columns, y), groups=_rows(groups), ordered=ordered
        )
        return self._remember(table, columns)

    @available_if(_estimator_has("partial_fit"))
    def partial_fit(
        self, X: Any, y: Any = None, groups: Any = None, ordered: bool | None = None
    ) -> Self:
        """Add a batch of rows, if the estimator has `partial_fit`.

        Parameters
        ----------
        X : array or DataFrame (rows, columns)
            The table that holds all the views.
        y : array (rows,), optional
            Labels, for a method that needs them.
        groups : array (rows,), optional
            Rows with the same value are never split between training and held-out rows.
        ordered : bool, optional
            Whether the rows are a series. By default the fit finds that out.

        Returns
        -------
        self
        """
        started = hasattr(self, "estimator_")
        table = self._known(X) if started else _table(X)
        columns = self.columns_ if started else _positions(self.views, table)
        estimator = self.estimator_ if started else clone(self.estimator)
        estimator.set_params(**self.estimator.get_params())
        # No method with partial_fit uses labels, and without any dask-ml passes a stray tuple.
        self.estimator_ = estimator.partial_fit(
            *_split(table, columns), groups=_rows(groups), ordered=ordered
        )
        return self if started else self._remember(table, columns)

    @available_if(_estimator_has("transform"))
    def transform(self, X: Any) -> Any:
        """Return the estimator's `transform` of the views.

        Parameters
        ----------
        X : array or DataFrame (rows, columns)
            The table that holds all the views.

        Returns
        -------
        array (rows, views * components)
            The views' scores side by side, or a network's features.
        """
        scores = self._call("transform", X)
        return np.hstack([*map(_rows, scores.values())]) if isinstance(scores, dict) else scores

    def score(self, X: Any, y: Any = None) -> float:
        """Return the estimator's `score` of the views.

        Parameters
        ----------
        X : array or DataFrame (rows, columns)
            The table that holds all the views.
        y : array (rows,), optional
            Labels, for a method that needs them.

        Returns
        -------
        float
            The mean correlation, or the accuracy of a classifier.
        """
        views, labels = _split(self._known(X), self.columns_, y)
        return self.estimator_.score(views, labels)

    @available_if(_estimator_has("fit_predict", "decision_function"))
    def predict(self, X: Any) -> Any:
        """Give each row a class or cluster.

        Parameters
        ----------
        X : array or DataFrame (rows, columns)
            The table that holds all the views.

        Returns
        -------
        array (rows,)
        """
        return self._call("predict", X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """Give each row a value for each class, of which the highest wins.

        Parameters
        ----------
        X : array or DataFrame (rows, columns)
            The table that holds all the views.

        Returns
        -------
        array (rows, classes)
            With two classes it is (rows,), and 0 or more means the second.
        """
        return self._call("decision_function", X)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Give each row a probability for each class.

        Parameters
        ----------
        X : array or DataFrame (rows, columns)
            The table that holds all the views.

        Returns
        -------
        array (rows, classes)
        """
        return self._call("predict_proba", X)

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the columns of `transform`'s result.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        array of str
            Such as "top_0" for the first component of the view "top".
        """
        check_is_fitted(self)
        fitted = self.estimator_
        if is_classifier(fitted):
            width = self.transform(np.full((1, self.n_features_in_), np.nan)).shape[1]
            return np.array([f"{type(fitted).__name__.lower()}{k}" for k in range(width)], object)
        components = range(fitted.n_components_)
        return np.array([f"{view}_{k}" for view in fitted.maps_ for k in components], object)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.classifier_tags = inner.estimator_type, inner.classifier_tags
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _call(self, method: str, X: Any) -> Any:
        views, _ = _split(self._known(X), self.columns_)
        return _rows(getattr(self.estimator_, method)(views))

    def _remember(self, table: Any, columns: dict[str, Any]) -> Self:
        self.columns_, self.n_features_in_ = columns, table.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(table, pd.DataFrame):
            self.feature_names_in_ = table.columns.to_numpy(object)
        return self

    def _known(self, X: Any) -> Any:
        """The table with its columns where they were in the fit."""
        check_is_fitted(self)
        table, names = _table(X), list(getattr(self, "feature_names_in_", ()))
        if isinstance(table, pd.DataFrame) and names and names != list(table.columns):
            table = table.iloc[:, _by_name(names, table)]
        if table.shape[1] != self.n_features_in_:
            raise InputError(f"the table has {table.shape[1]} columns, not {self.n_features_in_}")
        return table


def _table(data: Any) -> Any:
    data = with_labels(as_pandas(data), "the table")
    if isinstance(data, LabelledArray):
        if data.columns and not isinstance(data.values, np.ndarray):
            raise InputError(
                "SplitViews keeps the column names of dense tables in memory only; pass a "
                "DataFrame, or the bare matrix to pick its columns by position"
            )
        data = pd.DataFrame(data.values, data.index, data.columns) if data.columns else data.values
    table = data if isinstance(data, pd.DataFrame) or is_dask_collection(data) else as_matrix(data)
    if is_dask_collection(table) and not hasattr(table, "chunks"):
        raise InputError("call .to_dask_array(lengths=True) on a Dask DataFrame first")
    if table.ndim != 2:
        raise InputError(f"SplitViews takes one table of rows by columns, got shape {table.shape}")
    return table


def _rows(values: Any) -> Any:
    return values.to_numpy() if isinstance(values, pd.DataFrame | pd.Series) else values


def _split(table: Any, columns: Mapping[str, Any], y: Any = None) -> tuple[dict[str, Any], Any]:
    """Rows of one table are already paired, so its index, which may repeat, is put aside."""
    if isinstance(table, pd.DataFrame):
        table = table.reset_index(drop=True).iloc
    # Several targets a row are for a later step of a pipeline.
    labels = np.asarray(y, object) if np.ndim(y) == 1 else None
    return {view: table[:, picked] for view, picked in columns.items()}, labels


def _positions(views: Any, table: Any) -> dict[str, Any]:
    if not isinstance(views, Mapping | list | tuple):
        raise InputError(f"views must be a list or dict of each view's columns, got {views!r}")
    named = views if isinstance(views, Mapping) else {f"view{i}": v for i, v in enumerate(views)}
    every, found, start = np.arange(table.shape[1]), {}, 0
    for view, picked in named.items():
        picked = [picked] if isinstance(picked, str) else picked
        if isinstance(picked, int | np.integer):
            picked = range(start, start + picked)
        elif np.ndim(picked) == 1 and any(isinstance(name, str) for name in picked):
            picked = _by_name(picked, table)
        try:
            found[view] = np.atleast_1d(every[picked])
            start = found[view][-1] + 1
        except (IndexError, TypeError):
            raise InputError(
                f"view {view!r} asks for {named[view]!r}, which are not among the table's "
                f"{len(every)} columns"
            ) from None
    used, counts = np.unique(np.concatenate([every[:0], *found.values()]), return_counts=True)
    if (counts > 1).any():
        raise InputError(f"the columns {listing(used[counts > 1])} are in more than one view")
    return found


def _by_name(names: Any, table: Any) -> Any:
    if not (isinstance(table, pd.DataFrame) and table.columns.is_unique):
        raise InputError(
            "columns are picked by name, which needs a DataFrame with distinct names; in a "
            "Pipeline, use set_output(transform='pandas')"
        )
    if missing := [name for name in names if name not in table.columns]:
        raise InputError(f"the table lacks the columns {listing(missing)}")
    return table.columns.get_indexer(names)
