"""A function of each block, as a Dask array that reads nothing until it is computed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, prod
from typing import Any

import dask
import numpy as np
from numpy.typing import DTypeLike, NDArray

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.executors import choose_executor
from mvdist.engine.graph import opaque, task_of
from mvdist.engine.memory import Footprint
from mvdist.engine.progress import Tick, ignore

_CHUNK_BYTES = 32 * 2**20
_MIN_CHUNKS = 32


def lazy_rows(
    corpus: Corpus,
    views: Sequence[str],
    of_block: Callable[[Block], NDArray[Any]],
    row_shape: tuple[int, ...],
    dtype: DTypeLike,
    tick: Tick = ignore,
) -> Any:
    import dask.array as da

    if not corpus.n_rows:
        return da.from_array(np.empty((0, *row_shape), dtype), chunks=-1)
    result_bytes = 8 * prod(row_shape) * corpus.n_rows
    n_chunks = max(_MIN_CHUNKS, ceil(result_bytes / _CHUNK_BYTES))
    work = opaque(partial(_stacked, of_block, tick))
    return da.concatenate(
        [
            da.from_delayed(task_of(work, part, name="map"), (part.n_rows, *row_shape), dtype)
            for part in corpus.split(views, ceil(corpus.n_blocks / n_chunks))
        ]
    )


@dataclass(frozen=True)
class Output:
    """A chunked array that is to hold a function of these views of every row."""

    views: Sequence[str]
    of_block: Callable[[Block], NDArray[Any]]
    array: Any


def store_rows(corpus: Corpus, outputs: Sequence[Output], title: str) -> None:
    """Fill the arrays. Each chunk is written by one task, so no lock is needed."""
    executor = choose_executor(
        Footprint(_CHUNK_BYTES).per_task(corpus.block_bytes), corpus.n_blocks
    )
    with executor.progress(title, corpus.n_rows * len(outputs)) as tick:
        writes = []
        for output in outputs:
            dtype = object if output.array.dtype.kind == "T" else output.array.dtype
            rows = lazy_rows(
                corpus, output.views, output.of_block, output.array.shape[1:], dtype, tick
            )
            chunks, array = (
                rows.rechunk(output.array.chunks).to_delayed().ravel(),
                opaque(output.array),
            )
            writes += [dask.delayed(_write)(array, i, chunk) for i, chunk in enumerate(chunks)]
        executor.compute(dask.delayed(len)(writes))


def _write(array: Any, index: int, rows: NDArray[Any]) -> None:
    start = index * array.chunks[0]
    array[start : start + len(rows)] = rows


def _stacked(
    of_block: Callable[[Block], NDArray[Any]], tick: Tick, blocks: Iterator[Block]
) -> NDArray[Any]:
    results = []
    for block in blocks:
        results.append(of_block(block))
        tick(len(block))
    return np.concatenate(results)
