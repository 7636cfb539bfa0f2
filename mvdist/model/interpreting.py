"""Which columns drive each component: loadings, and the variance that they stand for."""

from abc import abstractmethod
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.errors import InputError, listing
from mvdist.linalg.covariance import Array
from mvdist.linalg.structure import Structure, mean_squares
from mvdist.model.column_scores import measure_structure
from mvdist.model.display import Displayed
from mvdist.model.embedding import Embedding
from mvdist.model.estimator import Estimator

_SHOWN_LOADINGS = 5


class Interpretable(Displayed, Estimator[Embedding]):
    """Each table describes the training rows, or else the `views` given, which take one pass.

    Their columns are numbered from 0, as in `weights_`. A constant column has NaN.

    Attributes
    ----------
    structure_ : for each view and each view's scores, (columns, components), their correlations;
        as far as the fit's own summaries give them
    """

    structure_: Structure
    n_components_: int
    correlations_: Array

    def loadings(self, views: Views | None = None) -> dict[str, pd.DataFrame]:
        """For each view, the correlations of its columns with its own scores."""
        found = self._structure(views, own=True)
        return {view: self._by_column(view, own[view]) for view, own in found.items()}

    def cross_loadings(self, views: Views | None = None) -> dict[str, pd.DataFrame]:
        """The same with the other view's scores, or their mean over several other views."""
        found = self._structure(views, own=False)
        return {
            view: self._by_column(view, np.mean(list(others.values()), axis=0))
            for view, others in found.items()
        }

    def variance_explained(self, views: Views | None = None) -> pd.DataFrame:
        """(views, components): the mean squared loading, which is the share of the standardised
        columns' variance that one score explains alone. Shares add up if scores are uncorrelated.
        """
        return _shares(self._structure(views, own=True))

    def redundancy(self, views: Views | None = None) -> pd.DataFrame:
        """The same share, as explained by the other view's score, or its mean over the others."""
        return _shares(self._structure(views, own=False))

    def summary(self, views: Views | None = None) -> pd.DataFrame:
        """A row a component, counted from 1: correlations, variance explained and redundancy.

        Without `views` it has what the fit can tell, and reads no rows.
        """
        check_is_fitted(self)
        columns = {("correlation", "training"): self.correlations_}
        if hasattr(self, "cv_correlations_"):
            columns["correlation", "cross-validated"] = self.cv_correlations_
        structure = getattr(self, "structure_", {})
        if views is not None:
            corpus = self._new_corpus(views)
            structure = self._measured(corpus, (True, False))
            if _part(structure, own=False):
                columns["correlation", "these rows"] = self.correlations(corpus)
        for heading, own in (("variance explained", True), ("redundancy", False)):
            shares = _shares(_part(structure, own))
            columns |= {(heading, view): row.to_numpy() for view, row in shares.iterrows()}
        return pd.DataFrame(columns, pd.RangeIndex(1, self.n_components_ + 1, name="component"))

    @abstractmethod
    def correlations(self, views: Views) -> Array: ...

    def _structure(self, views: Views | None, own: bool) -> Structure:
        check_is_fitted(self)
        if views is not None:
            return self._measured(self._new_corpus(views), (own,))
        if kept := _part(getattr(self, "structure_", {}), own):
            return kept
        name = "loadings" if own else "cross_loadings"
        raise InputError(
            f"this {type(self).__name__} keeps no {name.replace('_', '-')} of its training rows; "
            f"pass some rows, as in model.{name}(views)"
        )

    def _measured(self, corpus: Corpus, own: tuple[bool, ...]) -> Structure:
        scorer = self.fitted_.scorer(corpus)
        pairs = [(a, b) for a, b in product(scorer.maps, repeat=2) if (a == b) in own]
        if not pairs:
            raise InputError(f"this needs two or more views, but got only {listing(scorer.maps)}")
        if corpus.pairing_error and (own == (False,) or scorer.confounding):
            raise InputError(corpus.pairing_error)
        pairs = [(a, b) for a, b in pairs if a == b or not corpus.pairing_error]
        return measure_structure(corpus, scorer, self.views_, pairs)

    def _by_column(self, view: str, values: Array) -> pd.DataFrame:
        names = self.views_[view].columns
        table = pd.DataFrame(values, list(names) if names else None, copy=True)
        return table.rename_axis(columns="component")

    def _tables(self) -> dict[str, Any]:
        tables = {"Components": self.summary()}
        if self.n_components_ and hasattr(self, "structure_"):
            tops = {}
            for view, own in self.structure_.items():
                first = self._by_column(view, own[view][:, :1])[0]
                top = largest(first, _SHOWN_LOADINGS)
                tops[view] = ", ".join(f"{name} ({value:+.2f})" for name, value in top.items())
            tables["Largest loadings of the first component"] = pd.Series(tops)
        return super()._tables() | tables


def largest(loadings: pd.Series, count: int) -> pd.Series:
    """By size, whatever their sign."""
    return loadings.dropna().sort_values(key=lambda own: -own.abs(), kind="stable").head(count)


def _part(structure: Structure, own: bool) -> Structure:
    """The entries of each view with its own scores, or those with the others'."""
    parts = {
        view: {scored: values for scored, values in entries.items() if (scored == view) == own}
        for view, entries in structure.items()
    }
    return {view: entries for view, entries in parts.items() if entries}


def _shares(structure: Structure) -> pd.DataFrame:
    shares = {
        view: np.mean(list(map(mean_squares, entries.values())), axis=0)
        for view, entries in structure.items()
    }
    return pd.DataFrame(shares).T.rename_axis(index="view", columns="component")
