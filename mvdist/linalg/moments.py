"""The weighted count, mean and scatter of some rows, and the one rule by which they merge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mvdist.arrays import Array, namespace_of
from mvdist.buffers import recycled_empty
from mvdist.linalg.covariance import Covariance
from mvdist.records import storable

# The positions of two views.
Pair = tuple[int, int]

_CELLS_IN_CACHE = 2**16


@storable("moments")
@dataclass(frozen=True)
class Moments:
    """What the correlation solvers need to know of some rows, in float64. `+` joins two sets.

    Attributes
    ----------
    n_rows : how many rows there are. The moments of no rows may have empty arrays.
    mean : (columns,), or (groups, columns) for rows that are centred within their groups
    scatter : (columns, columns), Σ w (x - m)(x - m)' for each row x, its weight w and its mean m
    weight : Σ w, which is `n_rows` unless given; (groups,) if there are groups
    """

    n_rows: int = 0
    mean: Array = field(default_factory=lambda: np.zeros(0))
    scatter: Array = field(default_factory=lambda: np.zeros((0, 0)))
    weight: Any = None

    def __post_init__(self) -> None:
        if self.weight is None:
            object.__setattr__(self, "weight", float(self.n_rows))

    def __add__(self, other: Self) -> Self:
        """Merge by the formula of Chan, Golub and LeVeque, which never subtracts large sums."""
        n_rows = self.n_rows + other.n_rows
        for empty, rest in ((other, self), (self, other)):
            if not np.any(empty.weight) and len(rest.mean):
                return replace(rest, n_rows=n_rows)
        if not len(self.mean):
            return self
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1)
        mean = self.mean + gap * share[..., None]
        gaps = np.atleast_2d(gap * np.sqrt(self.weight * share)[..., None])
        return replace(self._with_scatter_of(other, gaps), n_rows=n_rows, mean=mean, weight=weight)

    def _with_scatter_of(self, other: Self, gaps: Array) -> Self:
        """Return a copy whose scatter adds the other's, and `gaps.T @ gaps` for the means' gap."""
        return replace(self, scatter=add_outer([self.scatter, other.scatter], gaps, gaps))

    def times(self, matrix: Array) -> Self:
        """Return the moments that the rows would have after multiplication by this matrix."""
        return replace(self, mean=self.mean @ matrix, scatter=matrix.T @ self.scatter @ matrix)

    def covariance(self, widths: Sequence[int]) -> Covariance:
        """The scatter over `n_rows - 1`, for views of these widths side by side."""
        if self.n_rows < 2:
            return Covariance(self.n_rows, np.zeros((sum(widths), sum(widths))), tuple(widths))
        matrix = self.scatter / (self.n_rows - 1)
        constant = is_constant(np.diag(matrix), self.mean)
        matrix[constant] = 0
        matrix[:, constant] = 0
        return Covariance(self.n_rows, matrix, tuple(widths))


@storable("block_moments")
@dataclass(frozen=True)
class BlockMoments(Moments):
    """The moments of views that are too wide for the whole scatter.

    Attributes
    ----------
    scatter : (columns,), only the diagonal
    blocks : for some pairs of views, (first's columns, second's columns), the scatter between them
    widths : how many of the columns each view has
    """

    scatter: Array = field(default_factory=lambda: np.zeros(0))
    blocks: dict[Pair, Array] = field(default_factory=dict)
    widths: tuple[int, ...] = ()

    @property
    def means(self) -> list[Array]:
        """Each view's column means."""
        return self._by_view(self.mean)

    @property
    def squares(self) -> list[Array]:
        """Each view's centred sums of squares."""
        return self._by_view(self.scatter)

    def deviations(self, view: int) -> Array:
        """One view's standard deviations, with exact zeros for constant columns."""
        variances = self.squares[view] / max(1, self.n_rows - 1)
        return np.sqrt(variances * ~is_constant(variances, self.means[view]))

    def _with_scatter_of(self, other: Self, gaps: Array) -> Self:
        by_view = self._by_view(gaps)
        blocks = {
            (i, j): add_outer([block, other.blocks[i, j]], by_view[i], by_view[j])
            for (i, j), block in self.blocks.items()
        }
        squares = self.scatter + other.scatter + np.sum(gaps**2, axis=0)
        return replace(self, scatter=squares, blocks=blocks)

    def _by_view(self, columns: Array) -> list[Array]:
        return [columns[..., span] for span in spans_of(self.widths)]


def total(moments: Iterable[Moments]) -> Moments:
    """The moments of all these sets of rows together."""
    return sum(moments, Moments())


def is_constant(variances: Array, means: Array) -> Any:
    """Which columns are constant, or vary only in their last bits as 0.1 + 0.2 and 0.3 do."""
    return variances <= (4 * np.spacing(means)) ** 2


def spans_of(widths: Iterable[int]) -> list[slice]:
    """Where each of several views lies among their columns side by side."""
    spans, start = [], 0
    for width in widths:
        spans.append(slice(start, start + width))
        start += width
    return spans


def add_outer(matrices: Sequence[Any], left: Any, right: Any) -> Any:
    """The sum of the (m, n) matrices and of `left.T @ right`, for (few, m) and (few, n) factors.

    It is a new float64 array, made a few rows at a time so that each is written to memory once.
    """
    if namespace_of(left) is not np:
        return sum(matrices, left.T @ right)
    result = recycled_empty((left.shape[1], right.shape[1]), np.float64)
    step = max(len(left), _CELLS_IN_CACHE // max(1, right.shape[1]), 1)
    for start in range(0, len(result), step):
        rows = slice(start, start + step)
        if len(left) == 1:
            # Twice as fast as BLAS for a single outer product.
            np.einsum("i,j->ij", left[0, rows], right[0], out=result[rows])
        else:
            np.matmul(left[:, rows].T, right, out=result[rows])
        for matrix in matrices:
            result[rows] += matrix[rows]
    return result
