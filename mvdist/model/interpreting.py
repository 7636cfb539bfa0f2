"""Which columns drive each component: loadings, and the variance that they stand for."""

from abc import abstractmethod
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mvdist.arrays import Array
from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.errors import InputError, listing
from mvdist.linalg.structure import Structure, mean_squares
from mvdist.model.column_scores import measure_structure
from mvdist.model.display import Displayed
from mvdist.model.embedding import Embedding
from mvdist.model.estimator import Estimator

_SHOWN_LOADINGS = 5


class Interpretable(Displayed, Estimator[Embedding]):
    """Describes an embedding's components by the columns that they go with.

    Attributes
    ----------
    structure_ : dict of dicts of arrays (columns, components)
        For each view and each view's scores, their correlations, as far as the fit gives them.
    """

    structure_: Structure
    n_components_: int
    correlations_: Array

    def loadings(self, views: Views | None = None) -> dict[str, pd.DataFrame]:
        """Correlate each view's columns with that view's scores.

        Parameters
        ----------
        views : Corpus, list or dict, optional
            Rows to measure on, in one pass. By default the training rows are described, from what
            the fit kept.

        Returns
        -------
        dict of DataFrame (columns, components)
            For each view, with components numbered from 0. A constant column has NaN.
        """
        found = self._structure(views, same_view=True)
        return {view: self._by_column(view, found[view][view]) for view in found}

    def cross_loadings(self, views: Views | None = None) -> dict[str, pd.DataFrame]:
        """Correlate each view's columns with the other views' scores, averaged over those views.

        Parameters
        ----------
        views : Corpus, list or dict, optional
            Rows to measure on, in one pass. By default the training rows are described, from what
            the fit kept.

        Returns
        -------
        dict of DataFrame (columns, components)
            For each view, with components numbered from 0. A constant column has NaN.
        """
        found = self._structure(views, same_view=False)
        return {
            view: self._by_column(view, np.mean(list(others.values()), axis=0))
            for view, others in found.items()
        }

    def variance_explained(self, views: Views | None = None) -> pd.DataFrame:
        """Return the share of a view's standardised variance that each of its scores explains.

        Parameters
        ----------
        views : Corpus, list or dict, optional
            Rows to measure on, in one pass. By default the training rows are described, from what
            the fit kept.

        Returns
        -------
        DataFrame (views, components)
            The mean squared loading. Shares add up if the scores are uncorrelated.
        """
        return _shares(self._structure(views, same_view=True))

    def redundancy(self, views: Views | None = None) -> pd.DataFrame:
        """Return the share of a view's standardised variance that another view's score explains.

        Parameters
        ----------
        views : Corpus, list or dict, optional
            Rows to measure on, in one pass. By default the training rows are described, from what
            the fit kept.

        Returns
        -------
        DataFrame (views, components)
            The mean squared cross-loading, averaged over the other views.
        """
        return _shares(self._structure(views, same_view=False))

    def summary(self, views: Views | None = None) -> pd.DataFrame:
        """Tabulate each component's correlations, variance explained and redundancy.

        Parameters
        ----------
        views : Corpus, list or dict, optional
            Rows to measure on, in one pass. By default the training rows are described, from what
            the fit kept.

        Returns
        -------
        DataFrame
            A row for each component, counted from 1. Without `views` it leaves out what the fit
            did not keep.
        """
        check_is_fitted(self)
        columns = {("correlation", "training"): self.correlations_}
        if self.fitted_.cv_correlations is not None:
            columns["correlation", "cross-validated"] = self.fitted_.cv_correlations
        structure = self.fitted_.structure or {}
        if views is not None:
            corpus = self._new_corpus(views)
            structure = self._measured(corpus, (True, False))
            if _part(structure, same_view=False):
                columns["correlation", "these rows"] = self.correlations(corpus)
        for heading, same_view in (("variance explained", True), ("redundancy", False)):
            shares = _shares(_part(structure, same_view))
            columns |= {(heading, view): row.to_numpy() for view, row in shares.iterrows()}
        return pd.DataFrame(columns, pd.RangeIndex(1, self.n_components_ + 1, name="component"))

    @abstractmethod
    def correlations(self, views: Views) -> Array: ...

    def _structure(self, views: Views | None, same_view: bool) -> Structure:
        if views is not None:
            return self._measured(self._new_corpus(views), (same_view,))
        if kept := _part(self.fitted_.structure or {}, same_view):
            return kept
        name = "loadings" if same_view else "cross_loadings"
        raise InputError(
            f"this {type(self).__name__} keeps no {name.replace('_', '-')} of its training rows; "
            f"pass some rows, as in model.{name}(views)"
        )

    def _measured(self, corpus: Corpus, same_view: tuple[bool, ...]) -> Structure:
        """Measure columns against their `same_view`'s scores, the other views' scores, or both."""
        scorer = self.fitted_.scorer(corpus)
        pairs = [(a, b) for a, b in product(scorer.maps, repeat=2) if (a == b) in same_view]
        if not pairs:
            raise InputError(f"this needs two or more views, but got only {listing(scorer.maps)}")
        if corpus.pairing_error and (same_view == (False,) or scorer.confounding):
            raise InputError(corpus.pairing_error)
        pairs = [(a, b) for a, b in pairs if a == b or not corpus.pairing_error]
        return measure_structure(corpus, scorer, self.views_, pairs)

    def _by_column(self, view: str, values: Array) -> pd.DataFrame:
        names = self.views_[view].columns
        table = pd.DataFrame(values, list(names) if names else None, copy=True)
        return table.rename_axis(columns="component")

    def _tables(self) -> dict[str, Any]:
        tables = {"Components": self.summary()}
        if self.n_components_ and self.fitted_.structure:
            tops = {}
            for view, by_scores in self.structure_.items():
                first = self._by_column(view, by_scores[view][:, :1])[0]
                top = largest(first, _SHOWN_LOADINGS)
                tops[view] = ", ".join(f"{name} ({value:+.2f})" for name, value in top.items())
            tables["Largest loadings of the first component"] = pd.Series(tops)
        return super()._tables() | tables


def largest(loadings: pd.Series, count: int) -> pd.Series:
    """Return the `count` loadings that are largest in size, whatever their sign."""
    return (
        loadings.dropna().sort_values(key=lambda values: -values.abs(), kind="stable").head(count)
    )


def _part(structure: Structure, same_view: bool) -> Structure:
    """The entries of each view with its own scores, or those with the others'."""
    parts = {
        view: {
            scored: values for scored, values in entries.items() if (scored == view) == same_view
        }
        for view, entries in structure.items()
    }
    return {view: entries for view, entries in parts.items() if entries}


def _shares(structure: Structure) -> pd.DataFrame:
    shares = {
        view: np.mean(list(map(mean_squares, entries.values())), axis=0)
        for view, entries in structure.items()
    }
    return pd.DataFrame(shares).T.rename_axis(index="view", columns="component")
