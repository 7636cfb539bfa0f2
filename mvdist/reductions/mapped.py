"""Any reduction, of the views after their feature maps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvdist.data.block import Block
from mvdist.features.maps import FeatureMap, apply
from mvdist.records import storable
from mvdist.reductions.combined import Around


def mapped(block: Block, maps: Mapping[str, FeatureMap]) -> Block:
    """The block of these views' features, which are zero where a row lacks the view."""
    values = {view: np.zeros((len(block), own.width)) for view, own in maps.items()}
    for view, own in maps.items():
        values[view][block.present[view]] = apply(own, block.values[view][block.present[view]])
    present = {view: block.present[view] for view in maps}
    return replace(block, values=values, present=present, digests={})


@storable("mapped")
@dataclass(frozen=True)
class Mapped(Around):
    maps: Mapping[str, FeatureMap]

    def summarise(self, block: Block) -> Any:
        return self.inner.summarise(mapped(block, self.maps))
