"""Sums over one view's rows, weighted by their nearness to anchors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvdist.data.block import Block, Matrix
from mvdist.features.maps import FeatureMap, apply
from mvdist.linalg.covariance import Array
from mvdist.methods.semi_paired.anchors import Anchors, Side
from mvdist.methods.semi_paired.links import neighbour_sums, weighted_products
from mvdist.records import storable

LANDMARKS = "landmarks"
# Few enough that their distances to the anchors stay in the processor's cache.
_SLICE_ROWS = 512


@dataclass(frozen=True)
class _OverAnchors:
    view: str
    anchors: Anchors
    features: FeatureMap

    @property
    def scratch_bytes(self) -> int:
        return 8 * _SLICE_ROWS * (3 * self.anchors.size + 3 * self.features.width)

    def merge(self, first: Mapping[Any, Array], second: Mapping[Any, Array]) -> dict[Any, Array]:
        return {key: own + second[key] for key, own in first.items()}

    def _slices(self, block: Block) -> Iterator[Matrix]:
        present = np.flatnonzero(block.present[self.view])
        for start in range(0, len(present), _SLICE_ROWS):
            yield block.values[self.view][present[start : start + _SLICE_ROWS]]


@storable("anchor_sums")
@dataclass(frozen=True)
class AnchorSums(_OverAnchors):
    """[Z'1, Z'X] under `LANDMARKS`, and [E'1, E'X] for each side, of the features X."""

    @property
    def summary_bytes(self) -> int:
        return 8 * self.anchors.size * (self.features.width + 1)

    def summarise(self, block: Block) -> dict[Any, Array]:
        heights: dict[Any, int] = {LANDMARKS: len(self.anchors.landmarks)}
        for other, pairs in self.anchors.pairs.items():
            heights |= {(other, kind): len(pairs) for kind in self.anchors.kinds}
        sums = {key: np.zeros((height, self.features.width + 1)) for key, height in heights.items()}
        for rows in self._slices(block):
            features = apply(self.features, rows)
            to_landmarks, to_pairs = self.anchors(rows)
            sums[LANDMARKS] += neighbour_sums(to_landmarks, features)
            for side, weights in to_pairs.items():
                sums[side] += neighbour_sums(weights, features)
        return sums


@storable("anchor_products")
@dataclass(frozen=True)
class AnchorProducts(_OverAnchors):
    """X' diag(E l) X for each side, and each column l of that side's `loads` (pairs, folds)."""

    loads: Mapping[Side, Array]

    @property
    def summary_bytes(self) -> int:
        return 8 * self.features.width**2 * sum(own.shape[1] for own in self.loads.values())

    def summarise(self, block: Block) -> dict[Side, Array]:
        width = self.features.width
        sums = {side: np.zeros((own.shape[1], width, width)) for side, own in self.loads.items()}
        for rows in self._slices(block):
            features = apply(self.features, rows)
            for side, weights in self.anchors(rows)[1].items():
                sums[side] += weighted_products(weights @ self.loads[side], features)
        return sums
