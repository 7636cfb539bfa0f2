"""Orthonormal coordinates for a wide view, in which ridge weights can be sought."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.data.block import Matrix
from mvdist.features.maps import Chain, Projection, dense
from mvdist.linalg.covariance import Array
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.scaling import typical_variance
from mvdist.linalg.whitening import RANK_TOLERANCE
from mvdist.records import storable

_SLICE_CELLS = 2**22
_LOUD = 1e6


@storable("subspace")
@dataclass(frozen=True)
class Subspace(Projection):
    """`weights` are an orthonormal basis of the scaled columns, times the columns' factors."""

    def then(self, projection: Projection) -> Chain:
        """For a projection of coordinates whose mean is zero."""
        return Chain((Projection(self.mean, self.weights @ projection.weights),))


class RowSpan:
    """The span of some rows, once centred and scaled. `coordinates` are theirs in it.

    The basis is as large as the rows would be if dense, so it is never formed.
    """

    def __init__(self, rows: Matrix, mean: Array, deviations: Array, factors: Array) -> None:
        self._rows, self._mean, self._factors = rows, mean, factors
        # A column in far larger units would drown the others' products, so it is its own axis.
        sizes = deviations * factors
        largest = np.argsort(-sizes, kind="stable")[: rows.shape[0]]
        self._loud = largest[sizes[largest] ** 2 > _LOUD * typical_variance(sizes**2)]
        gram = np.zeros((rows.shape[0], rows.shape[0]))
        for _, piece in self._pieces():
            gram += (piece @ piece.T).toarray() if sparse.issparse(piece) else piece @ piece.T
        # Centring the products centres the sparse rows.
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
        squares, vectors = eigh(gram)
        kept = np.flatnonzero(squares > RANK_TOLERANCE * squares[-1])[::-1]
        self._squares = squares[kept]
        own_axes = (dense(rows[:, self._loud]) - mean[self._loud]) * factors[self._loud]
        self.coordinates = np.hstack([vectors[:, kept] * np.sqrt(self._squares), own_axes])

    def then(self, projection: Projection) -> Chain:
        rank = len(self._squares)
        mixture = (self.coordinates[:, :rank] / self._squares) @ projection.weights[:rank]
        mixture -= mixture.mean(axis=0)
        expanded = np.zeros((len(self._mean), projection.width))
        expanded[self._loud] = projection.weights[rank:]
        for columns, piece in self._pieces():
            expanded[columns] = piece.T @ mixture
        return Chain((Projection(self._mean, self._factors[:, None] * expanded),))

    def _pieces(self) -> Iterator[tuple[NDArray[np.intp], Matrix]]:
        """The scaled columns, some at a time. A column that is mostly zero stays sparse.

        Its mean is then too small to cancel digits, which is not so for a full one.
        """
        rows, n_rows = self._rows, self._rows.shape[0]
        full = np.delete(np.arange(rows.shape[1]), self._loud)
        if sparse.issparse(rows):
            is_full = np.bincount(rows.indices, minlength=rows.shape[1])[full] > n_rows / 2
            thin, full = full[~is_full], full[is_full]
            yield thin, rows[:, thin] @ sparse.diags_array(self._factors[thin])
        for columns in np.array_split(full, 1 + len(full) * n_rows // _SLICE_CELLS):
            own = rows[:, columns].toarray() if sparse.issparse(rows) else rows.take(columns, 1)
            yield columns, (own - self._mean[columns]) * self._factors[columns]
