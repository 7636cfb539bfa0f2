"""Which columns drive each component: loadings, and the variance that they stand for."""

from abc import abstractmethod
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mvdist.arrays import Array
from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.errors import InputError, listing
from mvdist.linalg.structure import Structure, added_correlations, mean_squares
from mvdist.model.column_scores import measure_structure
from mvdist.model.display import Displayed
from mvdist.model.embedding import Embedding
from mvdist.model.estimator import Estimator
from mvdist.model.review.cautions import Caution
from mvdist.model.review.held_out import HeldOut
from mvdist.model.review.pairs import pair_table
from mvdist.model.review.private import views_by_component
from mvdist.model.review.reviewing import held_out_of
from mvdist.model.review.summary import Summary, correlation_columns, summary_notes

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

    @property
    def linked_pairs_(self) -> list[tuple[str, str]]:
        """The pairs of views whose scores the method makes agree; by default, every pair.

        Correlations, tests and reports count these pairs only.
        """
        return list(combinations(self.fitted_.maps, 2))

    @property
    def held_out_(self) -> HeldOut:
        """The `correlations` on held-out rows, and their `basis` or why there are none.

        If the fit held out no rows, the first use fits the method again on folds of them.
        """
        return held_out_of(self.fitted_)

    @property
    def pair_correlations_(self) -> pd.DataFrame:
        """The `training` and `held_out` correlations, by two views and the component from 1."""
        return pair_table(self.fitted_, self.held_out_)

    @property
    def cautions_(self) -> tuple[Caution, ...]:
        """The components that rest on a few rows, on one column a view, or on the rows' totals."""
        return self.fitted_.details.get("cautions", ())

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
            What each score explains beyond the earlier ones, so a view's shares add up to at most
            1. For uncorrelated scores it is the mean squared loading.
        """
        return _shares(self._structure(views, same_view=True, added=True))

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
            What each score explains beyond the earlier ones, averaged over the other views. For
            uncorrelated scores it is the mean squared cross-loading.
        """
        return _shares(self._structure(views, same_view=False, added=True))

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
            did not keep. If some views lack a component, it starts with the `views` that have each.
            With three or more views it has each pair's correlations. It
            prints with the sentences in `attrs["notes"]`: on `cautions_`, on any dependence
            between the rows, and on where the held-out correlations come from.
        """
        check_is_fitted(self)
        columns, structure = correlation_columns(self), _added_structure(self.fitted_)
        if views is not None:
            corpus = self._new_corpus(views)
            structure = self._measured(corpus, (True, False), added=True)
            if _part(structure, same_view=False):
                columns["correlation", "these rows"] = self.correlations(corpus)
        columns |= _share_columns(structure)
        views_with = list(views_by_component(self.fitted_).values())
        if any(len(views) < len(self.fitted_.maps) for views in views_with):
            columns = {("views", ""): np.array(list(map(", ".join, views_with)))} | columns
        table = Summary(columns, pd.RangeIndex(1, self.n_components_ + 1, name="component"))
        table.attrs["notes"] = summary_notes(self)
        return table

    @abstractmethod
    def correlations(self, views: Views) -> Array: ...

    def _structure(self, views: Views | None, same_view: bool, added: bool = False) -> Structure:
        """If `added`, each score is first regressed on its view's earlier ones."""
        if views is not None:
            return self._measured(self._new_corpus(views), (same_view,), added)
        structure = _added_structure(self.fitted_) if added else self.fitted_.structure
        if kept := _part(structure or {}, same_view):
            return kept
        name = "loadings" if same_view else "cross_loadings"
        raise InputError(
            f"this {type(self).__name__} keeps no {name.replace('_', '-')} of its training rows; "
            f"pass some rows, as in model.{name}(views)"
        )

    def _measured(self, corpus: Corpus, same_view: tuple[bool, ...], added: bool) -> Structure:
        """Measure columns against their `same_view`'s scores, the other views' scores, or both."""
        scorer = self.fitted_.scorer(corpus)
        pairs = [(a, b) for a, b in product(scorer.maps, repeat=2) if (a == b) in same_view]
        if not pairs:
            raise InputError(f"this needs two or more views, but got only {listing(scorer.maps)}")
        if corpus.pairing_error and (same_view == (False,) or scorer.confounding):
            raise InputError(corpus.pairing_error)
        pairs = [(a, b) for a, b in pairs if a == b or not corpus.pairing_error]
        structure = measure_structure(corpus, scorer, self.views_, pairs, added)
        # A view's score on a component that it lacks is constant, and explains nothing.
        has = self.fitted_.has_components()
        return {
            view: {scored: np.where(has[scored], entries[scored], 0) for scored in entries}
            for view, entries in structure.items()
        }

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

    def _notes(self) -> list[str]:
        return summary_notes(self)


def largest(loadings: pd.Series, count: int) -> pd.Series:
    """Return the `count` loadings that are largest in size, whatever their sign."""
    return (
        loadings.dropna().sort_values(key=lambda values: -values.abs(), kind="stable").head(count)
    )


def _added_structure(fitted: Embedding) -> Structure:
    """The training rows' correlations of columns with what each score adds to the earlier ones."""
    count, within = fitted.n_components, fitted.structure_covariances
    if within is None:
        joint = fitted.score_covariance
        joint = np.eye(count * len(fitted.maps)) if joint is None else joint
        blocks = joint.reshape(len(fitted.maps), count, len(fitted.maps), count)
        within = {view: blocks[v, :, v] for v, view in enumerate(fitted.maps)}
    return {
        view: {scored: added_correlations(entries[scored], within[scored]) for scored in entries}
        for view, entries in (fitted.structure or {}).items()
    }


def _part(structure: Structure, same_view: bool) -> Structure:
    """The entries of each view with its own scores, or those with the others'."""
    parts = {
        view: {
            scored: values for scored, values in entries.items() if (scored == view) == same_view
        }
        for view, entries in structure.items()
    }
    return {view: entries for view, entries in parts.items() if entries}


def _share_columns(structure: Structure) -> dict[tuple[str, str], Array]:
    return {
        (heading, str(view)): row.to_numpy()
        for heading, same_view in (("variance explained", True), ("redundancy", False))
        for view, row in _shares(_part(structure, same_view)).iterrows()
    }


def _shares(structure: Structure) -> pd.DataFrame:
    shares = {
        view: np.mean(list(map(mean_squares, entries.values())), axis=0)
        for view, entries in structure.items()
    }
    return pd.DataFrame(shares).T.rename_axis(index="view", columns="component")
