"""The views' classifiers together: their joint prediction, and the examples that they label.

Examples are a `Block` of features with class codes as its labels, in which `present` says which
views are to learn from each row. Everything here runs on the workers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from mvdist.arrays import Array, Codes, Mask, Matrix
from mvdist.data.block import Block
from mvdist.features.maps import FeatureMap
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
    offsets : ndarray of shape (classes,) or None
        What is added to every view's log-probabilities in the joint prediction.
    """

    classes: NDArray[Any]
    maps: Mapping[str, FeatureMap | None]
    detector: Detector | None
    estimators: Mapping[str, Any]
    offsets: Array | None = None

    def __call__(self, block: Block) -> Array:
        """Return the normalised product of the views' probabilities, or NaN if a row has none."""
        return self.joint_probabilities(self.features(block))

    def features(self, block: Block) -> Block:
        """Return the rows as the classifiers see them, less any view that shows only background."""
        trusted = self.detector.trusted(block) if self.detector else block.present
        return self._features(block, trusted)

    def joint_probabilities(self, features: Block) -> Array:
        """Return the normalised product (rows, classes) for `features`, or NaN without a view."""
        scores, n_views = self.mean_log_probabilities(features)
        if self.offsets is not None:
            scores += self.offsets
        return np.where(n_views[:, None] > 0, softmax(scores * n_views[:, None], axis=1), np.nan)

    def mean_log_probabilities(self, features: Block) -> tuple[Array, Array]:
        """Return the mean over each row's views (rows, classes), and their number (rows,)."""
        sums, n_views = np.zeros((len(features), len(self.classes))), np.zeros(len(features))
        for view in (view for view in self.estimators if view in features.present):
            rows = features.present[view]
            probabilities = self._probabilities(view, features.values[view][rows])
            sums[rows] += np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
            n_views += rows
        return sums / np.maximum(n_views, 1)[:, None], n_views

    def given_codes(self, block: Block) -> tuple[Codes, float]:
        """For `TopRows`: put each labelled row that has a view in its class, at an equal cost."""
        has_view = count_views(block) > 0
        return np.where(has_view, class_codes(self.classes, block), -1), 0.0

    def given_examples(self, block: Block) -> Block:
        """Return labelled rows as examples, but not for a view that shows only background."""
        return _with_codes(self.features(block), class_codes(self.classes, block))

    def guessed_examples(self, block: Block) -> Block:
        """Return rows with their joint predictions, as examples for the views that are trusted."""
        features = self.features(block)
        return _with_codes(features, winners(self.joint_probabilities(features)))

    def examples_from(self, source: str, target: str, block: Block) -> Block:
        """Return rows that have both views, with the source's guesses, as the target's examples."""
        features = self._features(block, {v: np.full(len(block), v == target) for v in self.maps})
        return _with_codes(features, winners(self._probabilities(source, features.values[source])))

    def agreeing_with(self, view: str, block: Block) -> Mapping[str, Mask]:
        """Return, for each view, which rows have it and do not disagree between it and `view`."""
        return self.detector.agreeing_with(view, block) if self.detector else block.present

    def _probabilities(self, view: str, rows: Matrix) -> Array:
        return class_probabilities(self.estimators[view], self.classes, rows)

    def _features(self, block: Block, present: Mapping[str, Mask]) -> Block:
        maps = {view: each for view, each in self.maps.items() if each and view in block.present}
        values = {**block.values, **mapped(block, maps).values}
        return replace(block, values=values, present=dict(present), groups=None, digests={})


def _with_codes(features: Block, codes: Codes) -> Block:
    return replace(features, labels=codes.astype(object))
