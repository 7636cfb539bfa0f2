"""The block of some views' features."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mvdist.data.block import Block
from mvdist.features.maps import FeatureMap, apply


def mapped(block: Block, maps: Mapping[str, FeatureMap]) -> Block:
    """Return the block of these views' features, which are zero where a row lacks the view."""
    values = {view: np.zeros((len(block), feature_map.width)) for view, feature_map in maps.items()}
    for view, feature_map in maps.items():
        values[view][block.present[view]] = apply(
            feature_map, block.values[view][block.present[view]]
        )
    present = {view: block.present[view] for view in maps}
    return replace(block, values=values, present=present, digests={})
