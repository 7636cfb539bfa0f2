"""What every estimator shares: the steps round a fit, and saving."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.frames import with_indicators
from mvdist.data.inputs import Views, as_corpus, named_views, refuse_stacks
from mvdist.engine.witness import Witnessed
from mvdist.errors import InputError, listing
from mvdist.linalg.covariance import Array
from mvdist.model.catalogue import saved_name
from mvdist.model.files import SavedModel, write_model
from mvdist.model.tables import Table
from mvdist.reductions.fingerprints import Prints
from mvdist.storage.location import Location, PathLike
from mvdist.version import __version__


class Estimator(BaseEstimator, ABC):
    """A method on two or more views.

    Attributes
    ----------
    views_ : the width and column names of each view, by name
    provenance_ : the package version, and the path and version of a stored corpus
    fingerprints_ : hashes of some of the training rows, by which `evaluate` knows them
    column_means_ : by view, the training means that fill the gaps of files opened with
        `missing="mean"`. A linear model has them in its projections instead.
    """

    views_: dict[str, ViewSpec]
    provenance_: dict[str, Any]
    fingerprints_: Prints
    column_means_: dict[str, Array]

    _takes_images: ClassVar[bool] = False
    # True if the fit finds the column means anyway, so that summing them again would waste time.
    _centres_columns: ClassVar[bool] = False

    def fit(self, views: Views, y: Any = None, *, groups: Any = None) -> Self:
        """Fit to a corpus, or to a list or dict of arrays or DataFrames.

        Rows with the same value in `groups` are never split between training and held-out rows.
        A fit that fails leaves the estimator as it was.
        """
        given = views if isinstance(views, Corpus) else self._with_indicators(named_views(views))
        corpus = as_corpus(given, y, groups)
        if corpus is not views and not self._takes_images:
            refuse_stacks(corpus)
        self._check_views(corpus)
        settings = self._settings(corpus)
        fitted = type(self)(**self.get_params(deep=False))
        fitted.views_ = dict(corpus.views)
        fitted.provenance_ = {"mvdist_version": __version__, "corpus": corpus.origin()}
        rows = Witnessed(corpus, takes_means=not self._centres_columns)
        fitted._fit(rows, settings)
        fitted.fingerprints_ = rows.prints
        if rows.column_means:
            fitted.column_means_ = rows.column_means
        for name in self._fitted_state():
            delattr(self, name)
        self.__dict__.update(fitted._fitted_state())
        return self

    def check(self, corpus: Corpus) -> None:
        """Raise what `fit` would for these parameters and views, without reading a row."""
        self._check_views(corpus)
        self._settings(corpus)

    def save(self, path: PathLike) -> None:
        """Write arrays and JSON to a folder that is new, empty or an earlier model's."""
        write_model(Location.of(path), self._saved())

    def _check_views(self, corpus: Corpus) -> None:
        if len(corpus.views) < 2:
            raise InputError(
                f"{type(self).__name__} needs two or more views, as in fit([X, Y]), but got "
                f"{listing(corpus.views) or 'none'}"
            )
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)

    @abstractmethod
    def _settings(self, corpus: Corpus) -> Any:
        """The parameters, checked and in the form that `_fit` takes them."""

    @abstractmethod
    def _fit(self, corpus: Corpus, settings: Any) -> None:
        """Set the fitted attributes."""

    def _predictions(self, corpus: Corpus) -> Table:
        """What `mvdist predict` writes."""
        raise InputError(
            f"{type(self).__name__} gives no classes or clusters; transform writes its scores, and "
            "match the most similar rows"
        )

    def _corpus(self, views: Views, y: Any = None) -> Corpus:
        """Rows for the fitted model."""
        check_is_fitted(self)
        return as_corpus(self._new_rows(views), y)

    def _new_rows(self, views: Views) -> Corpus | dict[str, Any]:
        """A corpus with the training means in its gaps, or else the views by the model's names."""
        if isinstance(views, Corpus):
            return views.filled_like(self.views_, self._training_means)
        return self._known_views(views)

    def _training_means(self, view: str) -> Array:
        if view not in getattr(self, "column_means_", {}):
            raise InputError(
                f"the model did not keep the means of view {view!r}, so they cannot fill its empty "
                "cells; fit it again, or give --missing absent or a number"
            )
        return self.column_means_[view]

    def _known_views(self, views: Views) -> dict[str, Any]:
        given = named_views(views, list(self.views_))
        if unknown := given.keys() - self.views_.keys():
            raise InputError(
                f"the model has no view {listing(sorted(unknown))}; it has {listing(self.views_)}"
            )
        return self._with_indicators(given, self.views_)

    def _with_indicators(
        self, views: dict[str, Any], fitted: Mapping[str, ViewSpec] = {}
    ) -> dict[str, Any]:
        """With numbers in place of the text columns of the view of confounds, if there is one."""
        name = getattr(self, "confounds", None)
        if not (isinstance(name, str) and name in views):
            return views
        known = fitted[name].column_names if fitted else ()
        return views | {name: with_indicators(views[name], known)}

    def _fitted_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _saved(self) -> SavedModel:
        check_is_fitted(self)
        return SavedModel(saved_name(type(self)), self.get_params(deep=False), self._fitted_state())
