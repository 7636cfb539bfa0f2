"""The route for few rows: a wide view's coordinates in the span of its own rows.

Ridge weights are mixtures of the rows, so nothing is lost. A span does not depend on how the rows
are paired, so folds can be held out within it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, Matrix, dense, reciprocal
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.features.maps import Chain, Projection
from mvdist.fitting.fold_moments import require_room
from mvdist.fitting.wide.columns import Columns
from mvdist.linalg.scaling import Scale, column_factors, typical_variance
from mvdist.linalg.whitening import positive_eigenpairs
from mvdist.reductions.usable_rows import EveryUsableRow

_SLICE_CELLS = 2**22
# A column with this many times the usual variance gets a coordinate to itself.
_LARGE = 1e6


class RowsInSpans:
    """Reads all usable rows into memory, in one pass, to give the `wide_views` few columns.

    Any method whose answer does not change when a view is rotated can be fitted to `narrowed` rows.
    Each span's `then` turns the resulting projection into one of the view's columns. `validate`
    says whether memory is needed for folds too.

    Attributes
    ----------
    rows : the usable rows, with their own columns
    """

    def __init__(
        self, columns: Columns, wide_views: Sequence[str], seed: int, validate: bool
    ) -> None:
        self._columns, self.wide_views, passes = columns, wide_views, columns.passes
        self._spans: dict[tuple[str, Scale], RowSpan] = {}
        self._rescalings: dict[tuple[str, Scale, Scale], Array] = {}
        n_rows = min(passes.n_rows, sum(columns.n_rows.values()) // columns.usable.fewest_views)
        width = sum(
            columns.n_rows[view] if view in wide_views else spec.width
            for view, spec in passes.all_views.items()
        )
        require_room(width, n_rows, validate)
        sampling = EveryUsableRow(columns.usable, n_rows, seed, passes.row_bytes)
        require_local_memory(3 * sampling.summary_bytes)
        rows = passes.run(sampling, "Gathering rows").rows
        self.rows = replace(rows, values={view: rows.values[view] for view in passes.all_widths})

    def narrowed(self, scales: Mapping[str, Scale]) -> tuple[Block, dict[str, "RowSpan"]]:
        """Return the rows with centred coordinates for the views in `scales`, and their spans."""
        values = dict(self.rows.values)
        spans = {view: self._span(view, scale) for view, scale in scales.items()}
        for view, span in spans.items():
            values[view] = np.zeros((len(self.rows), span.coordinates.shape[1]))
            values[view][self.rows.present[view]] = span.coordinates
        return replace(self.rows, values=values), spans

    def deviations(self, view: str) -> Array:
        """Return the standard deviations by which a view's own columns are scaled."""
        return self._columns.fitted_deviations[view]

    def rescaling(self, view: str, standardised: Scale, other: Scale) -> Array:
        """Return the matrix that turns a view's coordinates under one scale into another's.

        The first scale must give all columns one size, so that its coordinates are orthogonal.
        """
        key = view, standardised, other
        if key not in self._rescalings:
            given, wanted = (self._span(view, scale).coordinates for scale in (standardised, other))
            self._rescalings[key] = (given / np.sum(given**2, axis=0)).T @ wanted
        return self._rescalings[key]

    def _span(self, view: str, scale: Scale) -> "RowSpan":
        if (view, scale) not in self._spans:
            present, values = self.rows.present[view], self.rows.values[view]
            self._spans[view, scale] = RowSpan(
                values if present.all() else values[present],
                self._columns.means[view],
                self.deviations(view),
                column_factors(self.deviations(view), scale),
            )
        return self._spans[view, scale]


class RowSpan:
    """The span of some rows, once centred and scaled. `coordinates` are theirs in it.

    The basis is as large as the rows would be if dense, so it is never formed.
    """

    def __init__(self, rows: Matrix, mean: Array, deviations: Array, factors: Array) -> None:
        self._rows, self._mean, self._factors = rows, mean, factors
        # A column in far larger units would drown the others' products, so it is its own axis.
        sizes = deviations * factors
        largest = np.argsort(-sizes, kind="stable")[: rows.shape[0]]
        self._large = largest[sizes[largest] ** 2 > _LARGE * typical_variance(sizes**2)]
        gram = np.zeros((rows.shape[0], rows.shape[0]))
        for _, piece in self._pieces():
            gram += (piece @ piece.T).toarray() if sparse.issparse(piece) else piece @ piece.T
        # Centring the products centres the sparse rows.
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
        self._squares, vectors = positive_eigenpairs(gram)
        large_columns = (dense(rows[:, self._large]) - mean[self._large]) * factors[self._large]
        self.coordinates = np.hstack([vectors * np.sqrt(self._squares), large_columns])

    def then(self, projection: Projection) -> Chain:
        """Return the map from rows to this projection of their coordinates."""
        mean = self._mean + self.in_columns(projection.mean[:, None])[:, 0]
        weights = self._factors[:, None] * self._in_scaled_columns(projection.weights)
        return Chain((Projection(mean, weights),))

    def in_columns(self, coordinates: Array) -> Array:
        """Return the centred rows that have these coordinates. Both have a column for each."""
        return reciprocal(self._factors)[:, None] * self._in_scaled_columns(coordinates)

    def _in_scaled_columns(self, coordinates: Array) -> Array:
        rank = len(self._squares)
        mixture = (self.coordinates[:, :rank] / self._squares) @ coordinates[:rank]
        mixture -= mixture.mean(axis=0)
        expanded = np.zeros((len(self._mean), coordinates.shape[1]))
        expanded[self._large] = coordinates[rank:]
        for columns, piece in self._pieces():
            expanded[columns] = piece.T @ mixture
        return expanded

    def _pieces(self) -> Iterator[tuple[NDArray[np.intp], Matrix]]:
        """The scaled columns, some at a time. A column that is mostly zero stays sparse.

        Its mean is then too small to cancel digits, which is not so for a full one.
        """
        rows, n_rows = self._rows, self._rows.shape[0]
        full = np.delete(np.arange(rows.shape[1]), self._large)
        if sparse.issparse(rows):
            is_full = np.bincount(rows.indices, minlength=rows.shape[1])[full] > n_rows / 2
            thin, full = full[~is_full], full[is_full]
            yield thin, rows[:, thin] @ sparse.diags_array(self._factors[thin])
        for columns in np.array_split(full, 1 + len(full) * n_rows // _SLICE_CELLS):
            piece = rows[:, columns].toarray() if sparse.issparse(rows) else rows.take(columns, 1)
            yield columns, (piece - self._mean[columns]) * self._factors[columns]
