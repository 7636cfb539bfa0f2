"""What a run must know of the rows before it fits: which they are, and a held-out sample."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.corpus.base import ViewSpec
from mvdist.corpus.block import Block, concatenate
from mvdist.corpus.hashing import Keys, hash_names, scramble
from mvdist.reductions.samples import Sample
from mvdist.retraining.holdout import is_held_out

# Two models are compared on the same rows, so this many resolve a difference of about 0.002.
_SAMPLE_ROWS = 5000
_SAMPLE_CELLS = 2**25
# A guess that is fixed, because the size of the sample must not follow the rows.
_SPARSE_CELLS = 1000
_SAMPLING = 103


@dataclass(frozen=True)
class SampleByPresence:
    """`size` rows, shared equally among the combinations of views and labelling that rows have.

    So every view, every pair of views and the labelled rows are represented, however few.
    """

    size: int
    row_cells: int

    @property
    def summary_bytes(self) -> int:
        return 8 * self.size * self.row_cells

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes

    def summarise(self, block: Block) -> Sample:
        sample = self._picked(block, scramble(hash_names(block.ids), 0, _SAMPLING))
        digests = {view: sample.rows.digest(view) for view in block.present}
        return Sample(replace(sample.rows, digests=digests), sample.ranks)

    def merge(self, first: Sample, second: Sample) -> Sample:
        return self._picked(
            concatenate([first.rows, second.rows]), np.r_[first.ranks, second.ranks]
        )

    def _picked(self, rows: Block, ranks: Keys) -> Sample:
        order = np.argsort(ranks, kind="stable")
        kinds = [*rows.present.values(), *([] if rows.labels is None else [pd.notna(rows.labels)])]
        presence = pd.DataFrame(dict(enumerate(kinds))).iloc[order]
        # The combinations take turns, each giving its row of lowest rank.
        turns = presence.groupby(list(presence)).cumcount().to_numpy()
        picked = order[np.sort(np.argsort(turns, kind="stable")[: self.size])]
        return Sample(rows.take(picked), ranks[picked])


@dataclass(frozen=True)
class Surveyed:
    """`digest` stands for the rows in any order and chunking. `tally` is as in `TrainingRows`."""

    digest: int
    tally: NDArray[np.int64]
    held_out: Sample


@dataclass(frozen=True)
class Survey:
    share: float
    sampling: SampleByPresence

    @classmethod
    def of(cls, views: Mapping[str, ViewSpec], share: float) -> "Survey":
        cells = sum(
            min(spec.width, _SPARSE_CELLS) if spec.sparse else spec.width for spec in views.values()
        )
        size = min(_SAMPLE_ROWS, max(1, _SAMPLE_CELLS // cells))
        return cls(share, SampleByPresence(size, cells))

    @property
    def summary_bytes(self) -> int:
        return self.sampling.summary_bytes

    @property
    def scratch_bytes(self) -> int:
        return self.sampling.scratch_bytes

    def summarise(self, block: Block) -> Surveyed:
        held_out, keys = is_held_out(block, self.share), row_keys(block)
        for column, blank in ((block.labels, None), (block.groups, "")):
            if column is not None:
                given = column != blank
                texts = np.array([repr(own) for own in column[given]], object)
                keys[given] = scramble(keys[given] + hash_names(texts))
        tally = np.array([[len(block), held_out.sum()]], np.int64)
        return Surveyed(int(keys.sum()), tally, self.sampling.summarise(block.take(held_out)))

    def merge(self, first: Surveyed, second: Surveyed) -> Surveyed:
        return Surveyed(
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
