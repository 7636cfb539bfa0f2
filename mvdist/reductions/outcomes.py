"""Labels as an outcome to predict: what kind they are, their columns, and a regression's errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvdist.arrays import Array
from mvdist.compute.products import centred_products
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.linalg.moments import Moments
from mvdist.records import storable
from mvdist.reductions.classes import class_codes
from mvdist.reductions.group_by import masked

MOST_CLASSES = 1000


@storable("outcome")
@dataclass(frozen=True)
class Outcome:
    """Adds the labels to a block as this `view`, and hides the rows that have none.

    The view has an indicator for each of the `classes` or, if that is None, the labels as numbers.
    """

    view: str
    classes: tuple[Any, ...] | None

    @property
    def spec(self) -> ViewSpec:
        names = (self.view,) if self.classes is None else tuple(map(str, self.classes))
        return ViewSpec(len(names), "float64", names)

    def __call__(self, block: Block) -> Block:
        if self.classes is None:
            numbers = numeric_labels(block)
            values, known = np.nan_to_num(numbers)[:, None], ~np.isnan(numbers)
        else:
            codes = class_codes(self.classes, block)
            values, known = 1.0 * (codes[:, None] == np.arange(len(self.classes))), codes >= 0
        block = replace(
            block,
            values=block.values | {self.view: values},
            present=block.present | {self.view: known},
        )
        return masked(self._in_the_same_folds(block), known)

    def _in_the_same_folds(self, block: Block) -> Block:
        """Repeats of a row must stay together even if their outcomes differ."""
        if not (hashing := block.fold_hashing):
            return block
        no_hash = np.zeros(len(block), np.uint64)
        return replace(
            block,
            fold_hashing=replace(hashing, column_keys=hashing.column_keys | {self.view: (0,)}),
            fold_digests=block.fold_digests
            | {(self.view, keyed): no_hash for keyed in (False, True)},
        )


def numeric_labels(block: Block) -> Array:
    """Return the labels (rows,) as numbers, with NaN for a row without one."""
    labels = pd.Series(block.labels, range(len(block)), object)
    numbers = pd.to_numeric(labels, errors="coerce").to_numpy(np.float64)
    if (wrong := labels.notna() & ~np.isfinite(numbers)).any():
        raise InputError(
            f"a continuous outcome must be finite numbers, got {labels[wrong].iloc[0]!r}; "
            "give None for a row without one"
        )
    return numbers


@storable("label_facts")
class LabelFacts(NamedTuple):
    """What `SurveyLabels` finds among the labelled rows that have a view.

    Attributes
    ----------
    labels : the different labels in sorted order, cut off at one more than `MOST_CLASSES`
    has_gaps : whether any of those rows lacks a view
    """

    labels: list[Any]
    has_gaps: bool


@storable("survey_labels")
@dataclass(frozen=True)
class SurveyLabels:
    """Gives the `LabelFacts` of the rows that have any of these `views`."""

    views: tuple[str, ...]
    summary_bytes: int = 2**17
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> LabelFacts:
        labels = np.full(len(block), None) if block.labels is None else block.labels
        present = np.array([block.present[view] for view in self.views])
        counted = present.any(axis=0) & pd.notna(labels)
        return LabelFacts(_first(set(labels[counted])), not present[:, counted].all())

    def merge(self, first: LabelFacts, second: LabelFacts) -> LabelFacts:
        labels = _first({*first.labels, *second.labels})
        return LabelFacts(labels, first.has_gaps or second.has_gaps)


def _first(labels: set[Any]) -> list[Any]:
    return sorted(labels, key=lambda label: (isinstance(label, str), label))[: MOST_CLASSES + 1]


@storable("regression_errors")
@dataclass(frozen=True)
class RegressionErrors:
    """The `Moments` of the label and of its error, over the labelled rows with a prediction.

    `predict` gives a block's predictions (rows, 1), with NaN for none.
    """

    predict: Callable[[Block], Array]
    summary_bytes: int = 100
    scratch_bytes: int = 64 * 2**20

    def summarise(self, block: Block) -> Moments:
        truth = numeric_labels(block)[:, None]
        both = np.hstack([truth, truth - self.predict(block)])
        return centred_products([np.nan_to_num(both)], np.flatnonzero(~np.isnan(both[:, 1])))

    def merge(self, first: Moments, second: Moments) -> Moments:
        return first + second


def error_figures(moments: Moments) -> tuple[float, float, float]:
    """Return R², the root mean squared error and the labels' deviation, from `RegressionErrors`."""
    if moments.n_rows < 2 or not moments.scatter[0, 0]:
        raise InputError(
            "R² needs rows with different outcomes, as in score([X, Y], y), or a corpus with labels"
        )
    variance, of_errors = np.diag(moments.scatter) / moments.n_rows
    squared_error = float(of_errors + moments.mean[1] ** 2)
    return 1 - squared_error / float(variance), squared_error**0.5, float(variance) ** 0.5
