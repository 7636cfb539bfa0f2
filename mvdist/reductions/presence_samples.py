"""A seeded sample in which every combination of views is represented."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mvdist.data.base import ViewSpec
from mvdist.data.block import Block, concatenate
from mvdist.data.hashing import Keys, hash_names, scramble
from mvdist.records import storable
from mvdist.reductions.samples import Sample

# A guess that is fixed, because the size of the sample must not follow the rows.
_SPARSE_CELLS = 1000
_SAMPLING = 103


def row_cells(views: Mapping[str, ViewSpec]) -> int:
    return sum(
        min(spec.width, _SPARSE_CELLS) if spec.sparse else spec.width for spec in views.values()
    )


@storable("sample_by_presence")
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
        return Sample(sample.rows.with_digests(), sample.ranks)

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
