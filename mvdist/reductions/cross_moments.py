"""Each column's mean and spread, and chosen blocks of the scatter. Sparse rows stay sparse."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.linalg.moments import BlockMoments, Pair
from mvdist.records import storable
from mvdist.reductions.combined import OnViews

_SLICE_BYTES = 64 * 2**20


@storable("cross_moments")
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
        parts = [block.values[view] for view in self.widths]
        return centred_products(parts, np.flatnonzero(block.is_complete()), pairs=self.pairs)

    def merge(self, first: BlockMoments, second: BlockMoments) -> BlockMoments:
        return first + second


def bounded_slices(block: Block, extra_columns: int = 0) -> list[Block]:
    """Cut a block into slices whose dense views, with `extra_columns`, are small in float64."""
    n_dense = sum(
        values.shape[1] for values in block.values.values() if not sparse.issparse(values)
    )
    return list(block.slices(max(1, _SLICE_BYTES // (8 * (1 + n_dense + extra_columns)))))


def beside_confounds(widths: Mapping[str, int], view: str, confounds: str | None) -> OnViews:
    """Return the reduction to what `ColumnRegression` needs of a view and any confounds."""
    names, pairs = ((view, confounds), ((1, 0), (1, 1))) if confounds else ((view,), ())
    return OnViews(CrossMoments({name: widths[name] for name in names}, pairs), names)
