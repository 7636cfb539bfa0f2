"""The views' classifiers together: their joint prediction, and the examples that they label.

Examples are a `Block` of features with class codes as its labels, in which `present` says which
views are to learn from each row. Everything here runs on the workers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Codes, Mask
from mvdist.data.block import Block
from mvdist.features.maps import FeatureMap, apply
from mvdist.methods.cotraining.base_classifiers import class_probabilities
from mvdist.methods.cotraining.detector import Detector
from mvdist.model.decider import winners
from mvdist.reductions.classes import class_codes
from mvdist.reductions.mapped import mapped
from mvdist.reductions.usable_rows import count_views

# No single view may rule a class out.
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class ViewClassifiers:
    """A classifier for each view, and the filter that keeps labels from views that disagree.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
    maps : mapping
        For each view, the map to its classifier's features, or None for its own columns.
    detector : Detector or None
        The filter.
    estimators : mapping
        The fitted scikit-learn classifiers of the views that have one yet.
    """

    classes: NDArray[Any]
    maps: Mapping[str, FeatureMap | None]
    detector: Detector | None
    estimators: Mapping[str, Any]

    def __call__(self, block: Block) -> Array:
        """Return the normalised product of the views' probabilities, or NaN if a row has none."""
        trusted = self._trusted(block)
        logs, decided = np.zeros((len(block), len(self.classes))), np.zeros(len(block), bool)
        for view in (view for view in self.estimators if view in block.present):
            probabilities = self.probabilities(view, block.take(trusted[view]))
            logs[trusted[view]] += np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
            decided |= trusted[view]
        products = np.exp(logs - logs.max(axis=1, keepdims=True))
        return np.where(decided[:, None], products / products.sum(axis=1, keepdims=True), np.nan)

    def probabilities(self, view: str, block: Block) -> Array:
        """Return one view's probabilities (rows, classes), for rows that all have that view."""
        feature_map, rows = self.maps[view], block.values[view]
        features = rows if feature_map is None else apply(feature_map, rows)
        return class_probabilities(self.estimators[view], self.classes, features)

    def given_codes(self, block: Block) -> tuple[Codes, float]:
        """For `TopRows`: put each labelled row that has a view in its class, at an equal cost."""
        has_view = count_views(block) > 0
        return np.where(has_view, class_codes(self.classes, block), -1), 0.0

    def given_examples(self, block: Block) -> Block:
        """Return labelled rows as examples, but not for a view that shows only background."""
        return self._examples(block, class_codes(self.classes, block), self._trusted(block))

    def guessed_examples(self, view: str, block: Block) -> Block:
        """Return rows with one view's guesses, as examples for the views that agree with it."""
        codes = winners(self.probabilities(view, block))
        return self._examples(block, codes, self.agreeing_with(view, block))

    def agreeing_with(self, view: str, block: Block) -> Mapping[str, Mask]:
        """Return, for each view, which rows have it and do not disagree between it and `view`."""
        return self.detector.agreeing_with(view, block) if self.detector else block.present

    def _trusted(self, block: Block) -> Mapping[str, Mask]:
        return self.detector.trusted(block) if self.detector else block.present

    def _examples(self, block: Block, codes: Codes, present: Mapping[str, Mask]) -> Block:
        maps = {view: feature_map for view, feature_map in self.maps.items() if feature_map}
        values, labels = block.values | mapped(block, maps).values, codes.astype(object)
        return replace(
            block, values=values, present=dict(present), labels=labels, groups=None, digests={}
        )
