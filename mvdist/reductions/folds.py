"""Any reduction, kept apart by cross-validation fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvdist.corpus.block import Block
from mvdist.corpus.hashing import Keys, scramble

N_FOLDS = 5
_FOLDS = 1


def fold_numbers(block: Block, seed: int) -> Keys:
    return scramble(block.fold_keys(), seed, _FOLDS) % np.uint64(N_FOLDS)


@dataclass(frozen=True)
class ByFold:
    """One summary for each of the first `n_apart` folds, and one for any others together."""

    inner: Any
    seed: int
    n_apart: int = N_FOLDS

    @property
    def _n_summaries(self) -> int:
        return min(self.n_apart + 1, N_FOLDS)

    @property
    def summary_bytes(self) -> int:
        return self._n_summaries * self.inner.summary_bytes

    @property
    def scratch_bytes(self) -> int:
        return self.inner.scratch_bytes

    def summarise(self, block: Block) -> tuple[Any, ...]:
        if not self.n_apart:
            return (self.inner.summarise(block),)
        folds = np.minimum(fold_numbers(block, self.seed), self.n_apart)
        return tuple(
            self.inner.summarise(block.take(folds == fold)) for fold in range(self._n_summaries)
        )

    def merge(self, first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(self.inner.merge, first, second))
