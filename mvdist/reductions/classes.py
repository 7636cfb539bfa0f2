"""Counts and moments of each view's rows by class, whether or not they have the other views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, Codes, Matrix, dense
from mvdist.compute.products import centred_products, scratch_bytes
from mvdist.data.annotations import spelt
from mvdist.data.block import Block
from mvdist.linalg.moments import Moments
from mvdist.records import storable
from mvdist.reductions.group_by import GroupBy

Counts = dict[Any, Array]

_DENSE_BYTES = 32 * 2**20


@storable("count_views")
@dataclass(frozen=True)
class ViewCounts:
    """Counts the rows that have each view and, last, those that have any."""

    views: Sequence[str]
    scratch_bytes: int = 0

    @property
    def summary_bytes(self) -> int:
        return 8 * (len(self.views) + 1)

    def summarise(self, block: Block) -> Array:
        masks = [block.present[view] for view in self.views]
        return np.array([*map(np.count_nonzero, masks), np.any(masks, axis=0).sum()], float)

    def merge(self, first: Array, second: Array) -> Array:
        return first + second


@storable("class_counts")
@dataclass(frozen=True)
class ClassCounts(GroupBy):
    """Gives, for each label in sorted order, how many rows have each view and, last, any view."""

    views: Sequence[str]
    summary_bytes: int = 2**20

    @property
    def inner(self) -> ViewCounts:
        return ViewCounts(self.views)

    def summarise(self, block: Block) -> Counts:
        return {} if block.labels is None else self.by_key(block, pd.factorize(block.labels))


@storable("class_moments")
@dataclass(frozen=True)
class ClassMoments:
    """For each view, the `Moments` of the rows in `classes`, with the classes as groups.

    The classes share one scatter, so that memory does not grow with their number. Each row weighs
    as its class does in `weights`, which is (views, classes).
    """

    widths: Mapping[str, int]
    classes: Sequence[Any]
    weights: Array

    @property
    def summary_bytes(self) -> int:
        return sum(8 * width * (width + len(self.classes)) for width in self.widths.values())

    @property
    def scratch_bytes(self) -> int:
        return _DENSE_BYTES + scratch_bytes(max(self.widths.values())) + self.summary_bytes

    def summarise(self, block: Block) -> tuple[Moments, ...]:
        codes = class_codes(self.classes, block)
        return tuple(
            _by_class(block.values[view], np.where(block.present[view], codes, -1), class_weights)
            for view, class_weights in zip(self.widths, self.weights, strict=True)
        )

    def merge(self, first: Sequence[Moments], second: Sequence[Moments]) -> tuple[Moments, ...]:
        return tuple(map(add, first, second))


def _by_class(values: Matrix, codes: Any, class_weights: Array) -> Moments:
    """Return the moments of the rows whose code is not negative, with the classes as groups."""
    n_classes, width = len(class_weights), values.shape[1]
    moments = Moments(0, np.zeros((n_classes, width)), np.zeros((width, width)), 0 * class_weights)
    step = max(1, _DENSE_BYTES // (8 * width) if sparse.issparse(values) else len(codes))
    for start in range(0, len(codes), step):
        rows, groups = values[start : start + step], codes[start : start + step]
        moments += centred_products(
            [dense(rows)],
            np.flatnonzero(groups >= 0),
            weights=class_weights[groups],
            groups=groups,
            n_groups=n_classes,
        )
    return moments


def class_codes(classes: Sequence[Any] | NDArray[Any], block: Block) -> Codes:
    """Return each row's label as a place in `classes`: -1 for no label, and for one not there.

    Failing an equal class, 10 matches "10", since a file's other labels decide which it is read as.
    """
    if block.labels is None:
        return np.full(len(block), -1)
    codes = pd.Index(classes, dtype=object).get_indexer(pd.Index(block.labels, dtype=object))
    unknown = (codes < 0) & pd.notna(block.labels)
    by_spelling = {str(label): code for code, label in enumerate(classes)}
    codes[unknown] = [by_spelling.get(text, -1) for text in spelt(block.labels[unknown])]
    return codes


def labels_as_classes(classes: NDArray[Any], block: Block) -> NDArray[np.object_]:
    """Return the labels (rows,), each in the type of the class that it matches, if there is one."""
    codes = class_codes(classes, block)
    labels = np.full(len(block), None) if block.labels is None else block.labels.copy()
    labels[codes >= 0] = classes.astype(object)[codes[codes >= 0]]
    return labels
