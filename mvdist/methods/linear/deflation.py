"""Whitened views from which the components found so far have been removed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.ascent import Between, unit_columns

_NEGLIGIBLE = 1e-12


class _Change(NamedTuple):
    """The symmetric map I + axes diag(gains) axes'."""

    axes: Array
    gains: Array

    def __call__(self, columns: Array) -> Array:
        return columns + (self.axes * self.gains) @ (self.axes.T @ columns)


class Deflated:
    """Views that stay whitened, so that each component meets the same unit constraints.

    Without `retained`, later directions are orthogonal to earlier ones. With it, which is 1 less
    each view's shrinkage, a view is regressed on its own score and then shrunk afresh.
    """

    def __init__(
        self, variances: Sequence[Array], between: Between, retained: Sequence[float] | None
    ) -> None:
        self.between = dict(between)
        self._variances = variances
        self._retained = retained
        self._changes: list[list[_Change]] = [[] for _ in variances]

    def restore(self, view: int, columns: Array) -> Array:
        """Return the directions that give the same scores on the view as it was at first."""
        for change in reversed(self._changes[view]):
            columns = change(columns)
        return columns

    def carry(self, view: int, columns: Array) -> Array:
        """Return a gradient of the view as it was at first, in the present coordinates."""
        for change in self._changes[view]:
            columns = change(columns)
        return columns

    def remove(self, directions: Sequence[Array]) -> None:
        """Take a component out of the views, given its unit direction (rank, 1) in each."""
        changes = [self._change(view, unit) for view, unit in enumerate(directions)]
        for (i, j), block in self.between.items():
            self.between[i, j] = changes[i](changes[j](block.T).T)
        for earlier, change in zip(self._changes, changes, strict=True):
            earlier.append(change)

    def _change(self, view: int, direction: Array) -> _Change:
        if self._retained is None:
            return _Change(direction, np.array([-1.0]))
        loading = self.carry(view, self._variances[view][:, None] * self.restore(view, direction))
        # Later weights are orthogonal to the loading. They may add any multiple of this direction
        # without changing a score, which lightens their penalty along one axis.
        removed = unit_columns(loading)
        lightened = direction - removed * np.vdot(removed, direction)
        penalty = 1 - self._retained[view] * np.vdot(loading, direction)
        saved = np.vdot(lightened, lightened) / penalty if penalty > _NEGLIGIBLE else 0
        gain = max(1 - saved, _NEGLIGIBLE) ** -0.5 - 1
        return _Change(np.hstack([removed, unit_columns(lightened)]), np.array([-1, gain]))
