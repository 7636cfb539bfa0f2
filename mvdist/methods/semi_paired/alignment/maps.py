"""The affine maps from a source view into a target view that their cross-covariance gives."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.decompositions import svd
from mvdist.linalg.whitening import spectrum

# Added to each variance before whitening, as a share of the columns' mean variance.
_VARIANCE_FLOOR = 0.1
# A singular value this far below the first belongs to a direction that nothing informs.
_NULL = 1e-10


@dataclass(frozen=True)
class PrincipalAxes:
    """A view's `mean` (columns,), `axes` (columns, rank) and falling `variances` (rank,)."""

    mean: Array
    axes: Array
    variances: Array

    @classmethod
    def of(cls, mean: Array, covariance: Array) -> Self:
        """Return the axes of rows with this mean and covariance, without the null directions."""
        found = spectrum(covariance, np.ones(len(mean)))
        # Starting maps are drawn in these coordinates, so their signs must not be left to LAPACK.
        largest = found.axes[np.abs(found.axes).argmax(axis=0), np.arange(found.rank)]
        return cls(mean, found.axes * np.sign(largest), found.variances)

    @property
    def rank(self) -> int:
        return len(self.variances)

    @property
    def mean_variance(self) -> float:
        """The variance of an average column."""
        return float(self.variances.sum() / len(self.mean))

    @property
    def floor(self) -> float:
        """What is added to each variance, so that whitening does not blow up the faint axes."""
        return _VARIANCE_FLOOR * self.mean_variance

    def coordinates(self, rows: Array) -> Array:
        """Return the centred rows along the axes, (rows, rank)."""
        return (rows - self.mean) @ self.axes

    def factors(self, whitening: float) -> Array:
        """Return a factor for each coordinate. A `whitening` of 0 is none, and 1 is full."""
        return ((self.variances + self.floor) / self.mean_variance) ** (-whitening / 2)


@dataclass(frozen=True)
class AffineMap:
    """`(rows - mean) @ matrix + offset`, with a matrix of (source columns, target columns)."""

    mean: Array
    matrix: Array
    offset: Array

    def __call__(self, rows: Array) -> Array:
        return (rows - self.mean) @ self.matrix + self.offset


@dataclass(frozen=True)
class Alignment:
    """Two views' axes, and `cross` (source rank, target rank): the covariance of partners in them.

    The partners are known pairs, or unpaired rows that self-learning has matched.
    """

    source: PrincipalAxes
    target: PrincipalAxes
    cross: Array

    def whitened_cross(self, whitening: float) -> Array:
        """Return `cross` after both views are whitened this far."""
        return self.cross * np.outer(self.source.factors(whitening), self.target.factors(whitening))

    def rotation(self, whitening: float) -> Array:
        """Return the Procrustes rotation between the whitened coordinates.

        Few pairs leave some directions open. They are dropped, where an SVD would choose at will.
        """
        left, strengths, right = svd(self.whitened_cross(whitening))
        informed = strengths > _NULL * strengths[0]
        return left[:, informed] @ right[informed]

    def rotated(self, whitening: float, *, restore: bool) -> AffineMap:
        """Return the map that whitens the source, rotates it, and gives it the target's variance.

        With `restore` the target's whitening is undone, so that mapped rows look like its rows.
        Without, the faint axes count for more in an inner product, which often retrieves better.
        """
        matrix = self.source.factors(whitening)[:, None] * self.rotation(whitening)
        if restore:
            matrix /= self.target.factors(whitening)
        variance = self.source.variances @ np.sum(matrix**2, axis=1)
        return self._in_columns(matrix * np.sqrt(self.target.variances.sum() / (variance or 1)))

    def ridge(self, strength: float) -> AffineMap:
        """Return ridge regression, whose penalty is `strength` times the source's mean variance."""
        variances = self.source.variances + strength * self.source.mean_variance
        return self._in_columns(self.cross / variances[:, None])

    def _in_columns(self, matrix: Array) -> AffineMap:
        in_columns = self.source.axes @ matrix @ self.target.axes.T
        return AffineMap(self.source.mean, in_columns, self.target.mean)
