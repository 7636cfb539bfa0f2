"""The pass that comes before a retraining fit: a digest of the rows, and a held-out sample."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.data.hashing import Keys, hash_names, scramble
from mvdist.lifecycle.holdout import Holdout
from mvdist.records import storable
from mvdist.reductions.samples import Sample, SampleByPresence, row_cells

# Two models are compared on the same rows, so this many resolve a difference of about 0.002.
_SAMPLE_ROWS = 5000
_SAMPLE_CELLS = 2**25


@storable("survey_result")
@dataclass(frozen=True)
class SurveyResult:
    """What a `Survey` finds.

    Attributes
    ----------
    digest : a hash of the rows, labels and groups, whatever their order and chunking
    tally : (blocks, 2), each block's number of rows and how many of them are held out
    held_out : a sample of the held-out rows
    """

    digest: int
    tally: NDArray[np.int64]
    held_out: Sample


@storable("survey")
@dataclass(frozen=True)
class Survey:
    """The reduction that gives a `SurveyResult`."""

    holdout: Holdout
    sampling: SampleByPresence

    @classmethod
    def of(cls, views: Mapping[str, ViewSpec], holdout: Holdout) -> "Survey":
        cells = row_cells(views)
        size = min(_SAMPLE_ROWS, max(1, _SAMPLE_CELLS // cells))
        return cls(holdout, SampleByPresence(size, cells))

    @property
    def summary_bytes(self) -> int:
        return self.sampling.summary_bytes

    @property
    def scratch_bytes(self) -> int:
        return self.sampling.scratch_bytes

    def summarise(self, block: Block) -> SurveyResult:
        held_out, keys = self.holdout.is_held_out(block), row_keys(block)
        for column, blank in ((block.labels, None), (block.groups, "")):
            if column is not None:
                given = column != blank
                texts = np.array([repr(value) for value in column[given]], object)
                keys[given] = scramble(keys[given] + hash_names(texts))
        tally = np.array([[len(block), held_out.sum()]], np.int64)
        if self.holdout.period:
            held_out = self.holdout.is_held_out(block, inner=True)
        return SurveyResult(int(keys.sum()), tally, self.sampling.summarise(block.take(held_out)))

    def merge(self, first: SurveyResult, second: SurveyResult) -> SurveyResult:
        return SurveyResult(
            (first.digest + second.digest) % 2**64,
            np.concatenate([first.tally, second.tally]),
            self.sampling.merge(first.held_out, second.held_out),
        )


def row_keys(block: Block) -> Keys:
    """A hash of each row's id and values."""
    keys = hash_names(block.ids)
    for view in sorted(block.present):
        keys = scramble(keys + block.digest(view))
    return keys
