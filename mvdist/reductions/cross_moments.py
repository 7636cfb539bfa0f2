"""Each column's mean and spread, and chosen blocks of the scatter. Sparse rows stay sparse."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from mvdist.corpus.block import Block, Matrix
from mvdist.errors import InputError
from mvdist.solvers.covariance import TOO_EXTREME, Array

Pair = tuple[int, int]

_SLICE_BYTES = 64 * 2**20
_EXTREME = 1e140


@dataclass(frozen=True)
class BlockMoments:
    """For each view the columns' means and centred sums of squares, and for some pairs their
    centred products. Those of no rows are empty."""

    n_rows: int = 0
    means: tuple[Array, ...] = ()
    squares: tuple[Array, ...] = ()
    blocks: dict[Pair, Array] = field(default_factory=dict)

    def __add__(self, other: "BlockMoments") -> "BlockMoments":
        if not (self.n_rows and other.n_rows):
            return self if self.n_rows else other
        share = other.n_rows / (self.n_rows + other.n_rows)
        gaps = [right - left for left, right in zip(self.means, other.means, strict=True)]
        weight, views = self.n_rows * share, range(len(gaps))
        return BlockMoments(
            self.n_rows + other.n_rows,
            tuple(self.means[v] + share * gaps[v] for v in views),
            tuple(self.squares[v] + other.squares[v] + weight * gaps[v] ** 2 for v in views),
            {
                (i, j): np.outer(weight * gaps[i], gaps[j]) + own + other.blocks[i, j]
                for (i, j), own in self.blocks.items()
            },
        )

    def deviations(self, view: int) -> Array:
        """Zero for a column that differs only in its last bits."""
        deviations = np.sqrt(self.squares[view] / max(1, self.n_rows - 1))
        return deviations * (deviations > 4 * np.spacing(np.abs(self.means[view])))


@dataclass(frozen=True)
class CrossMoments:
    """The `BlockMoments` of the rows that have every view, with the products of these pairs."""

    widths: Mapping[str, int]
    pairs: tuple[Pair, ...]
    scratch_bytes: int = 2 * _SLICE_BYTES

    @property
    def summary_bytes(self) -> int:
        widths = list(self.widths.values())
        return 8 * (2 * sum(widths) + sum(widths[i] * widths[j] for i, j in self.pairs))

    def summarise(self, block: Block) -> BlockMoments:
        return sum(map(self._of_slice, bounded_slices(block.complete())), BlockMoments())

    def merge(self, first: BlockMoments, second: BlockMoments) -> BlockMoments:
        return first + second

    def _of_slice(self, block: Block) -> BlockMoments:
        with np.errstate(all="ignore"):
            columns = [_columns(block.values[view]) for view in self.widths]
        rows, means, squares = zip(*columns, strict=True)
        for mean, own in zip(means, squares, strict=True):
            faint = (own < _EXTREME**-2) & (mean != 0) & (np.abs(mean) < 1 / _EXTREME)
            if faint.any() or not (own < _EXTREME**2).all():
                raise InputError(TOO_EXTREME)
        blocks = {}
        for i, j in self.pairs:
            product = rows[i].T @ rows[j]
            # One centred side is enough to centre a product.
            if sparse.issparse(product):
                product = product.toarray() - np.outer(len(block) * means[i], means[j])
            blocks[i, j] = product
        return BlockMoments(len(block), means, squares, blocks)


def bounded_slices(block: Block, extra_columns: int = 0) -> list[Block]:
    """Slices whose dense views, and as many further columns, are small in float64."""
    dense = sum(own.shape[1] for own in block.values.values() if not sparse.issparse(own))
    return list(block.slices(max(1, _SLICE_BYTES // (8 * (1 + dense + extra_columns)))))


def _columns(rows: Matrix) -> tuple[Matrix, Array, Array]:
    """The rows in float64, centred if they are dense, and the columns' means and squares."""
    n_rows, width = rows.shape
    if not sparse.issparse(rows):
        # Measured from a row of its own, a constant column is exactly zero.
        centred = np.subtract(rows, rows[0], dtype=np.float64)
        offset = centred.mean(axis=0)
        centred -= offset
        return centred, rows[0] + offset, np.einsum("nd,nd->d", centred, centred)
    rows = rows.astype(np.float64)
    n_zeros = n_rows - np.bincount(rows.indices, minlength=width)
    mean = np.zeros(width)
    # The second round takes out the rounding of the first.
    for _ in range(2):
        excess = np.bincount(rows.indices, rows.data - mean[rows.indices], width)
        mean = mean + (excess - n_zeros * mean) / n_rows
    stored = np.bincount(rows.indices, (rows.data - mean[rows.indices]) ** 2, width)
    return rows, mean, stored + n_zeros * mean**2
