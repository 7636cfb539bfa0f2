"""What every fit records about its training rows, during its first pass."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.data.rows import column_totals
from mvdist.features.preprocessing import Preprocessing
from mvdist.records import storable
from mvdist.reductions.combined import Together
from mvdist.reductions.fingerprints import Fingerprinting, Prints
from mvdist.reductions.preprocessed import after_preprocessing
from mvdist.reductions.review_sample import ReviewSample
from mvdist.reductions.samples import RowSample

_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLE_BYTES = 5000, 200, 2**25
# Not measured from the rows, because a pass must stay the same as rows are added.
_SPARSE_ROW_BYTES = 4096

# For each view, how many rows have it, and the sums of their columns. If cells are missing, each
# column has a count of its own.
Sums = dict[str, tuple[Any, Array]]


@dataclass(frozen=True)
class TrainingNotes:
    """Facts about the training rows that do not depend on the method.

    Attributes
    ----------
    fingerprints : hashes of some of the rows, by which `evaluate` recognises them
    column_means : by view, if they were asked for
    sample : a uniform sample of the complete rows, if one was asked for
    review_sample : rows as they were measured, on which to examine the model, if asked for
    """

    fingerprints: Prints = field(default_factory=dict)
    column_means: Mapping[str, Array] = field(default_factory=dict)
    sample: Block | None = None
    review_sample: Block | None = None


@dataclass(frozen=True)
class TakeNotes:
    """Adds `TrainingNotes` to any reduction, so that they cost no pass of their own."""

    views: Mapping[str, ViewSpec]
    column_means: bool = False
    sample: bool = False
    review: ReviewSample | None = None

    def beside(self, reduction: Any, preprocessing: Preprocessing) -> Together:
        """Return a reduction that gives this one's summary and the notes.

        The fingerprints are of the rows as they were measured. The means and the sample are of the
        rows after `preprocessing`.
        """
        specs = preprocessing.specs(self.views)
        widths = {view: spec.width for view, spec in specs.items()}
        parts: dict[str, Any] = {}
        if self.column_means:
            parts["sums"] = ColumnSums(widths)
        if self.sample:
            size, row_bytes = sample_size(specs)
            parts["sample"] = RowSample(widths, size, 0, row_bytes)
        parts = {name: after_preprocessing(part, preprocessing) for name, part in parts.items()}
        if self.review:
            parts["review"] = self.review
        return Together({"fit": Fingerprinting(reduction), **parts})

    def split(self, together: Mapping[str, Any]) -> tuple[Any, TrainingNotes]:
        """Take the summary of `beside` apart, into the method's summary and the notes."""
        summary, fingerprints = together["fit"]
        sample = together["sample"].rows if self.sample else None
        review = self.review.rows(together["review"]) if self.review else None
        return summary, TrainingNotes(
            fingerprints, column_means(together.get("sums", {})), sample, review
        )


def sample_size(views: Mapping[str, ViewSpec], n_bytes: int = _SAMPLE_BYTES) -> tuple[int, int]:
    """Return how many rows of these views to keep in about `n_bytes`, and the bytes of each."""
    row_bytes = sum(_SPARSE_ROW_BYTES if spec.sparse else 8 * spec.width for spec in views.values())
    return max(_FEWEST_SAMPLED, min(_MOST_SAMPLED, n_bytes // row_bytes)), row_bytes


@storable("column_sums")
@dataclass(frozen=True)
class ColumnSums:
    """Gives the `Sums` of the views in `widths`, which has each one's number of columns."""

    widths: dict[str, int]
    scratch_bytes: int = 0

    @property
    def summary_bytes(self) -> int:
        return 8 * sum(self.widths.values())

    def summarise(self, block: Block) -> Sums:
        sums = {}
        for view in self.widths:
            values, present = block.values[view], block.present[view]
            values = values if present.all() else values[present]
            with np.errstate(over="ignore", invalid="ignore"):
                totals, count = np.asarray(values.sum(axis=0, dtype=np.float64)), int(present.sum())
                if np.isnan(totals).any():
                    totals, count = column_totals(values)
            sums[view] = (count, totals)
        return sums

    def merge(self, first: Sums, second: Sums) -> Sums:
        with np.errstate(over="ignore", invalid="ignore"):
            return {
                view: (count + second[view][0], sums + second[view][1])
                for view, (count, sums) in first.items()
            }


def column_means(sums: Sums) -> dict[str, Array]:
    """Return the column means of each view that any row has."""
    return {
        view: totals / np.maximum(count, 1)
        for view, (count, totals) in sums.items()
        if np.any(count)
    }
