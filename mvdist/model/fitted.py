"""What a fit returns: the frozen base of `Embedding` and `DecisionRule`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.frames import with_indicators
from mvdist.data.inputs import Views, as_corpus, named_views
from mvdist.design.study import StudyDesign
from mvdist.errors import InputError, listing
from mvdist.features.preprocessing import Preprocessing
from mvdist.model.missing_cells import refuse_missing_cells
from mvdist.model.tables import Table
from mvdist.reductions.fingerprints import Prints


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedModel:
    """The result of a fit. The estimator shows each field and detail `name` as `name_`.

    A field that is None is absent from the estimator. Model files store fields and details under
    those names, so a name must not change once it has been released.

    Attributes
    ----------
    n_rows : int
        How many rows the fit learnt from.
    details : dict
        Further values that the method reports, such as {"shrinkage": ...}, by name.
    views : dict of ViewSpec
        The width and column names of each view. `fit` adds this field and those below.
    n_rows_left_out : int
        How many of the training rows it could not use.
    provenance : dict
        The package version, and the path and version of a stored corpus.
    fingerprints : dict of arrays
        Hashes of some of the training rows, by which `evaluate` recognises them.
    column_means : dict of arrays, optional
        The training means that fill the gaps of files opened with `missing="mean"`. A linear
        model has them in its projections instead.
    preprocessing : Preprocessing, optional
        The fitted steps that rows go through first. The rest of the model, from its means to its
        weights, is about the columns that they give.
    missing_cell_views : tuple of str, optional
        The views in which new rows may have missing cells, which the model fills or models.
    design : StudyDesign, optional
        Any near copies, series or regressed batches that were found in the training rows.
    ordered : bool, optional
        Whether the rows are a series, if the fit was told. Its tests and reports keep to it.
    """

    n_rows: int
    details: Mapping[str, Any] = field(default_factory=dict)
    views: dict[str, ViewSpec] = field(default_factory=dict)
    n_rows_left_out: int = 0
    provenance: dict[str, Any] = field(default_factory=dict)
    fingerprints: Prints | None = None
    column_means: dict[str, Array] | None = None
    preprocessing: Preprocessing | None = None
    missing_cell_views: tuple[str, ...] | None = None
    design: StudyDesign | None = None
    ordered: bool | None = None

    def state(self) -> dict[str, Any]:
        """Return the estimator's fitted attributes by name, which is also what is saved."""
        values = {name: value for name, value in vars(self).items() if value is not None}
        values |= values.pop("details")
        return {f"{name}_": value for name, value in values.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Return the fitted model that has this `state`."""
        details = {name.removesuffix("_"): value for name, value in state.items()}
        names = [declared.name for declared in fields(cls) if declared.name in details]
        return cls(**{name: details.pop(name) for name in names}, details=details)

    @property
    def confounds(self) -> str | None:
        """The name of the view of confounds, if the fit had one."""
        return None

    def describe_figures(self) -> list[str]:
        """Return any sentences without which this model's figures would be misread."""
        return []

    def preprocessing_for(self, corpus: Corpus) -> Preprocessing:
        """Return the model's steps, if any, for this corpus's views and order of columns.

        Raises if the corpus has missing cells that the model cannot take.
        """
        used = {view: spec for view, spec in corpus.views.items() if view in self.views}
        refuse_missing_cells(used, self.missing_cell_views or (), self.confounds)
        return (self.preprocessing or Preprocessing()).matching(self.views, corpus.views)

    def as_corpus(self, views: Views, y: Any = None) -> Corpus:
        """Return new rows, in any form that `fit` takes, as a corpus for this model."""
        return self.with_missing_cells(as_corpus(self.new_rows(views), y))

    def with_missing_cells(self, corpus: Corpus) -> Corpus:
        """Return the corpus with its NaN cells let through wherever the model takes them."""
        return corpus.with_missing_cells(self.missing_cell_views or ())

    def new_rows(self, views: Views) -> Corpus | dict[str, Any]:
        """Return a corpus with the training means in its gaps, or else `views_by_name`."""
        if isinstance(views, Corpus):
            return views.filled_like(self.views, self._measured_means)
        return self.views_by_name(views)

    def views_by_name(self, views: Views) -> dict[str, Any]:
        """Return a list or dict of some of the model's views as a dict by the model's names."""
        given = named_views(views, list(self.views))
        if unknown := given.keys() - self.views.keys():
            raise InputError(
                f"the model has no view {listing(sorted(unknown))}; it has {listing(self.views)}"
            )
        if self.confounds in given:
            columns = self.views[self.confounds].column_names
            return given | {self.confounds: with_indicators(given[self.confounds], columns)}
        return given

    def training_means(self, view: str) -> Array:
        """Return the means of a view's columns on the training rows."""
        if not self.column_means or view not in self.column_means:
            raise InputError(
                f"the model did not keep the means of view {view!r}, so they cannot fill its empty "
                "cells; fit it again, or give --missing absent or a number"
            )
        return self.column_means[view]

    def _measured_means(self, view: str) -> Array:
        if view in (self.missing_cell_views or ()):
            # The cells will be left for the model, so only the number of columns matters.
            return np.zeros(self.views[view].width)
        if self.preprocessing and view in self.preprocessing.views:
            raise InputError(
                f"the model transforms view {view!r}, so its means cannot fill the empty cells; "
                "give --missing absent or a number, or fit it again with the step 'fill'"
            )
        return self.training_means(view)

    def predictions(self, corpus: Corpus) -> Table:
        """Return the table of classes or clusters that `mvdist predict` writes."""
        raise InputError(
            "the model gives no classes or clusters; transform writes its scores, and match the "
            "most similar rows"
        )
