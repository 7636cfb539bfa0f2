"""Give blocks the fold keys that a study design asks for. Every method's folds come from these."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mvdist.data.block import Block, FoldHashing
from mvdist.data.hashing import Keys
from mvdist.design.batches import RegressedBatches
from mvdist.design.stretches import Stretches
from mvdist.design.study import StudyDesign
from mvdist.records import storable


@storable("design_folds")
@dataclass(frozen=True, eq=False)
class DesignFolds:
    """The change of blocks that gives them their folds under a `design`, in place of `hashing`."""

    design: StudyDesign
    hashing: FoldHashing

    def __call__(self, block: Block) -> Block:
        hashing, by_id = self.hashing, self.design.stretches or self.design.batches
        if by_id:
            hashing = KeysById(hashing.column_keys, by_id)
        return hashing(self.design.with_units(block))


@storable("keys_by_id")
@dataclass(frozen=True, eq=False)
class KeysById(FoldHashing):
    """Takes rows' fold keys from a `source`, and hashes the values only of rows that it lacks."""

    source: Stretches | RegressedBatches

    def row_keys(self, block: Block, views: Sequence[str]) -> Keys:
        keys = self.source.fold_keys(block.ids)
        return keys if keys.all() else np.where(keys > 0, keys, super().row_keys(block, views))
