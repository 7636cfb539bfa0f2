"""The sample of training rows on which a fitted model is examined."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Codes
from mvdist.data.block import Block
from mvdist.data.hashing import Keys, hash_names
from mvdist.records import storable
from mvdist.reductions.samples import Purpose, Sample, Sampler

Pieces = tuple[Sample, ...]


@storable("review_sample")
@dataclass(frozen=True)
class ReviewSample:
    """A uniform sample of `size` of the rows that have two of the `views`, and one of the others.

    It must cost a large fit almost nothing. So only a `share` of the ids qualify, and the summary
    is a tuple of pieces that merge without being copied. `rows` joins them.
    """

    views: tuple[str, ...]
    size: int
    row_bytes: int
    share: float = 1.0
    scratch_bytes = 0

    @property
    def summary_bytes(self) -> int:
        return self.size * self.row_bytes

    def summarise(self, block: Block) -> Pieces:
        if self.share < 1:
            block = block.take(np.flatnonzero(_spread(block.ids) < int(self.share * 2**64)))
        return (self._sampler.summarise(block),)

    def merge(self, first: Pieces, second: Pieces) -> Pieces:
        pieces = tuple(piece for piece in first + second if len(piece.rows)) or first
        n_rows = sum(len(piece.rows) for piece in pieces)
        return (self._sampler.joined(pieces),) if n_rows > 2 * self.size else pieces

    def rows(self, pieces: Pieces) -> Block:
        """Return the sample: in a seeded order the rows with two views, and then the others."""
        return (self._sampler.joined(pieces) if len(pieces) > 1 else pieces[0]).rows

    @property
    def _sampler(self) -> "SampleByPairing":
        return SampleByPairing(self.views, self.size)


def _spread(ids: NDArray[Any]) -> Keys:
    """Spread ids evenly over 64 bits. For whole numbers, one product with the golden ratio does."""
    if ids.dtype.kind != "i":
        return hash_names(ids)
    return ids.astype(np.int64, copy=False).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class SampleByPairing(Sampler):
    """`size` of the rows that have two of the `views`, and as many of those that do not."""

    views: tuple[str, ...]
    size: int
    seed = 0
    summary_bytes = 0
    purpose = Purpose.REVIEW

    def classify(self, block: Block) -> tuple[Codes, float]:
        n_views = np.sum([block.present[view] for view in self.views], axis=0)
        return (n_views < 2).astype(np.intp), 0.0

    def quota(self, groups: Codes) -> int:
        return self.size
