"""Rows that one view labels for the others. These functions run on the workers.

A lesson is a block of features, with class codes as its labels, in which `present` says which views
are to learn from each row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block, Matrix
from mvdist.features.maps import FeatureMap, apply
from mvdist.linalg.covariance import Array
from mvdist.methods.cotraining.base_classifiers import Chances
from mvdist.methods.cotraining.disagreement import Detector
from mvdist.model.decider import class_codes, winners
from mvdist.reductions.mapped import mapped
from mvdist.reductions.samples import Codes

# No single view may rule a class out.
_LEAST_CHANCE = 1e-12


@dataclass(frozen=True)
class Committee:
    """For each view, the map to its features, if any, and its classifier, if it has one yet."""

    classes: NDArray[Any]
    maps: Mapping[str, FeatureMap | None]
    detector: Detector | None
    estimators: Mapping[str, Any]

    def __call__(self, block: Block) -> Array:
        """The normalised product of the views' probabilities."""
        views = [view for view in self.estimators if view in block.present]
        trusted = self.detector.trusted(block) if self.detector else block.present
        logs, decided = np.zeros((len(block), len(self.classes))), np.zeros(len(block), bool)
        for view in views:
            rows = trusted[view]
            logs[rows] += np.log(np.maximum(self.chances(view, block.take(rows)), _LEAST_CHANCE))
            decided |= rows
        products = np.exp(logs - logs.max(axis=1, keepdims=True))
        return np.where(decided[:, None], products / products.sum(axis=1, keepdims=True), np.nan)

    def chances(self, view: str, block: Block) -> Array:
        """Of rows that all have the view."""
        own, rows = self.maps[view], block.values[view]
        features: Matrix = rows if own is None else apply(own, rows)
        return Chances(self.estimators[view], self.classes)(features)

    def labelled(self, block: Block) -> tuple[Codes, Array]:
        """Ranks the labelled rows that have a view, by class and at random."""
        has_view = np.any(list(block.present.values()), axis=0)
        return np.where(has_view, class_codes(self.classes, block), -1), np.zeros(len(block))

    def given(self, block: Block) -> Block:
        """The lesson of rows that came with labels."""
        return self._lesson(block, class_codes(self.classes, block), block.present)

    def trusted(self, block: Block) -> Block:
        """The same, but a row's label is not one for the background that hides it in some view."""
        present = self.detector.trusted(block) if self.detector else block.present
        return self._lesson(block, class_codes(self.classes, block), present)

    def taught(self, view: str, block: Block) -> Block:
        """The lesson of one view's guesses, for itself and the views that do not disagree."""
        return self._lesson(block, winners(self.chances(view, block)), self.pupils(view, block))

    def pupils(self, view: str, block: Block) -> Mapping[str, Any]:
        return self.detector.agreeing_with(view, block) if self.detector else block.present

    def _lesson(self, block: Block, codes: Codes, present: Mapping[str, Any]) -> Block:
        maps = {view: own for view, own in self.maps.items() if own is not None}
        values = block.values | mapped(block, maps).values
        return replace(
            block,
            values=values,
            present=dict(present),
            labels=codes.astype(object),
            groups=None,
            digests={},
        )
