"""A fitted model's result for each row, from whichever views the row has."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from mvdist.data.arrays import ArrayCorpus
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.foreign_zarr import is_zarr_array
from mvdist.data.inputs import Views
from mvdist.data.labelled import index_of, unpacked
from mvdist.engine.lazy import lazy_rows


def row_results(
    given: Views,
    corpus: Corpus,
    views: Sequence[str],
    of_block: Callable[[Block], NDArray[Any]],
    row_shape: tuple[int, ...] = (),
    dtype: DTypeLike = np.float64,
) -> Any:
    """An array for arrays, pandas for views with keys, and lazily for others not in memory."""
    if isinstance(given, Corpus) or not isinstance(corpus, ArrayCorpus):
        return lazy_rows(corpus, views, of_block, row_shape, dtype)
    given = unpacked(given)
    sources = list(given.values() if isinstance(given, Mapping) else given)
    is_indexed = corpus.has_ids or any(index_of(data) is not None for data in sources)
    if (corpus.is_lazy or any(map(is_zarr_array, sources))) and not corpus.has_ids:
        return lazy_rows(corpus, views, of_block, row_shape, dtype)
    blocks = corpus.local_blocks(views)
    results = np.concatenate([np.empty((0, *row_shape), dtype), *map(of_block, blocks)])
    if not is_indexed:
        return results
    return (pd.DataFrame if row_shape else pd.Series)(results, index=corpus.rows.ids)
