"""Each view's rows by class, whether or not the rows have the other views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mvdist.corpus.block import Block
from mvdist.errors import InputError
from mvdist.features.maps import dense
from mvdist.solvers.covariance import TOO_EXTREME, Array, reciprocal

Counts = dict[Any, Array]

_SLICE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class ClassCounts:
    """For each label, in a fixed order, how many rows have each view and, last, any."""

    views: Sequence[str]
    summary_bytes: int = 2**20
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> Counts:
        if block.labels is None:
            return {}
        codes, labels = pd.factorize(block.labels)
        masks = [block.present[view] for view in self.views]
        masks.append(np.any(masks, axis=0))
        counts = [np.bincount(codes + 1, mask, len(labels) + 1)[1:] for mask in masks]
        return self.merge({}, dict(zip(labels, np.transpose(counts), strict=True)))

    def merge(self, first: Counts, second: Counts) -> Counts:
        labels = sorted(first | second, key=lambda label: (isinstance(label, str), label))
        none = np.zeros(len(self.views) + 1)
        return {label: first.get(label, none) + second.get(label, none) for label in labels}


@dataclass(frozen=True)
class ClassSpread:
    """One view's class sizes and means, and its scatter about them with a weight for each class."""

    counts: Array
    means: Array
    within: Array

    def plus(self, other: "ClassSpread", weights: Array) -> "ClassSpread":
        counts, gaps = self.counts + other.counts, other.means - self.means
        shares = other.counts * reciprocal(counts)
        # Exactly 1, so that a class that is new keeps its mean to the last bit.
        shares[self.counts == 0] = 1
        both = self.counts * other.counts > 0
        weighted = gaps[both] * np.sqrt(weights * self.counts * shares)[both, None]
        within = self.within + other.within + weighted.T @ weighted
        return ClassSpread(counts, self.means + shares[:, None] * gaps, within)


@dataclass(frozen=True)
class ClassMoments:
    """A `ClassSpread` for each view, of the rows in `classes`. `weights` is (views, classes)."""

    widths: Mapping[str, int]
    classes: Sequence[Any]
    weights: Array

    @property
    def summary_bytes(self) -> int:
        return sum(8 * width * (width + len(self.classes)) for width in self.widths.values())

    @property
    def scratch_bytes(self) -> int:
        return 3 * _SLICE_BYTES + 2 * self.summary_bytes

    def summarise(self, block: Block) -> tuple[ClassSpread, ...]:
        labels = np.full(len(block), None) if block.labels is None else block.labels
        codes = pd.Index(self.classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))
        spreads, count = [], len(self.classes)
        for (view, width), weights in zip(self.widths.items(), self.weights, strict=True):
            used = np.flatnonzero(block.present[view] & (codes >= 0))
            total = ClassSpread(np.zeros(count), np.zeros((count, width)), np.zeros((width, width)))
            step = max(1, _SLICE_BYTES // (8 * width))
            for rows in (used[at : at + step] for at in range(0, len(used), step)):
                own = _spread(dense(block.values[view][rows]), codes[rows], weights)
                total = total.plus(own, weights)
            spreads.append(total)
        return tuple(spreads)

    def merge(
        self, first: Sequence[ClassSpread], second: Sequence[ClassSpread]
    ) -> tuple[ClassSpread, ...]:
        return tuple(map(ClassSpread.plus, first, second, self.weights))


def _spread(rows: Any, codes: Any, weights: Array) -> ClassSpread:
    counts, places = np.bincount(codes, minlength=len(weights)), np.arange(len(codes))
    averaging = sparse.csr_array((1 / counts[codes], (codes, places)), (len(counts), len(codes)))
    # Measured from a row of its own, a constant column is exactly zero.
    shifted = np.subtract(rows, rows[0], dtype=np.float64)
    reach = np.abs(shifted).max(axis=0)
    if ((reach > 1e140) | ((reach > 0) & (reach < 1e-140))).any():
        raise InputError(TOO_EXTREME)
    means = averaging @ shifted
    shifted -= means[codes]
    shifted *= np.sqrt(weights)[codes, None]
    return ClassSpread(
        counts.astype(np.float64), (means + rows[0]) * (counts > 0)[:, None], shifted.T @ shifted
    )
