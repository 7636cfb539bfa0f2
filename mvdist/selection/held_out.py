"""Score the trials of a ridge search on one held-out fold."""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.linalg.scaling import Scale

# With fewer rows for each column than this, scoring rows is far cheaper than using a covariance.
_FEW_ROWS_PER_COLUMN = 0.25


class HeldOutFold:
    """A held-out fold with this `covariance`.

    A fold of few rows is scored through rows that have its covariance. They are turned onto a
    training set's principal axes once, and then serve every shrinkage.
    """

    def __init__(self, covariance: Covariance) -> None:
        self.covariance = covariance
        # Weak, so that a problem's decompositions are freed with the search that made them.
        self._turned = WeakKeyDictionary[RidgeProblem, dict[tuple[int, Scale], Array]]()

    def of_scores(
        self, problem: RidgeProblem, settings: Sequence[Setting], weights: Sequence[Array]
    ) -> Array:
        """Return the covariances between the views' scores, (components, views, views).

        `weights` are those that `problem.solve_along_axes` gave for these `settings`.
        """
        axes = problem.axes(settings)
        if self._rows is None:
            return self.covariance.of_scores(list(map(np.matmul, axes, weights)))
        turned, scores = self._turned.setdefault(problem, {}), []
        for view, setting in enumerate(settings):
            if (view, setting.scale) not in turned:
                turned[view, setting.scale] = self._rows[view] @ axes[view]
            scores.append(turned[view, setting.scale] @ weights[view])
        by_component = np.transpose(scores, (2, 0, 1))
        return by_component @ by_component.mT

    @cached_property
    def _rows(self) -> list[Array] | None:
        are_few = self.covariance.n_rows < _FEW_ROWS_PER_COLUMN * sum(self.covariance.widths)
        return self.covariance.equivalent_rows() if are_few else None
