"""What every fit records about its training rows, during its first pass."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.records import storable
from mvdist.reductions.combined import Together
from mvdist.reductions.fingerprints import Fingerprinting, Prints
from mvdist.reductions.samples import RowSample

_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLE_BYTES = 5000, 200, 2**25
# Not measured from the rows, because a pass must stay the same as rows are added.
_SPARSE_ROW_BYTES = 4096

# For each view, how many rows have it, and the sums of their columns.
Sums = dict[str, tuple[int, Array]]


@dataclass(frozen=True)
class TrainingNotes:
    """Facts about the training rows that do not depend on the method.

    Attributes
    ----------
    fingerprints : hashes of some of the rows, by which `evaluate` recognises them
    column_means : by view, if they were asked for
    sample : a uniform sample of the complete rows, if one was asked for
    """

    fingerprints: Prints = field(default_factory=dict)
    column_means: Mapping[str, Array] = field(default_factory=dict)
    sample: Block | None = None


@dataclass(frozen=True)
class TakeNotes:
    """Adds `TrainingNotes` to any reduction, so that they cost no pass of their own."""

    views: Mapping[str, ViewSpec]
    column_means: bool = False
    sample: bool = False

    def beside(self, reduction: Any) -> Together:
        """Return a reduction that gives this one's summary and the notes."""
        widths = {view: spec.width for view, spec in self.views.items()}
        parts: dict[str, Any] = {"fit": Fingerprinting(reduction)}
        if self.column_means:
            parts["sums"] = ColumnSums(widths)
        if self.sample:
            row_bytes = sum(
                _SPARSE_ROW_BYTES if spec.sparse else 8 * spec.width for spec in self.views.values()
            )
            size = max(_FEWEST_SAMPLED, min(_MOST_SAMPLED, _SAMPLE_BYTES // row_bytes))
            parts["sample"] = RowSample(widths, size, 0, row_bytes)
        return Together(parts)

    def split(self, together: Mapping[str, Any]) -> tuple[Any, TrainingNotes]:
        """Take the summary of `beside` apart, into the method's summary and the notes."""
        summary, fingerprints = together["fit"]
        sample = together["sample"].rows if self.sample else None
        return summary, TrainingNotes(fingerprints, _means(together.get("sums", {})), sample)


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
                sums[view] = (int(present.sum()), np.asarray(values.sum(axis=0, dtype=np.float64)))
        return sums

    def merge(self, first: Sums, second: Sums) -> Sums:
        with np.errstate(over="ignore", invalid="ignore"):
            return {
                view: (count + second[view][0], sums + second[view][1])
                for view, (count, sums) in first.items()
            }


def _means(sums: Sums) -> dict[str, Array]:
    """Return the column means of each view that any row has."""
    return {view: totals / count for view, (count, totals) in sums.items() if count}
