"""One pass over a corpus, for a summary of its rows or for its effects."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from functools import reduce as fold
from math import ceil
from operator import add, call
from typing import Any, Protocol, TypeVar

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block, concatenate
from mvdist.engine.executors import choose_executor
from mvdist.engine.graph import PassGraph, merged, opaque, pass_graph, task, task_of
from mvdist.engine.memory import Footprint
from mvdist.errors import InputError

Summary = TypeVar("Summary")
Result = TypeVar("Result")


class Reduction(Protocol[Summary]):
    """A pure, associative summary of rows. Neither method may change its arguments."""

    def summarise(self, block: Block) -> Summary: ...

    def merge(self, first: Summary, second: Summary) -> Summary: ...

    @property
    def summary_bytes(self) -> int: ...

    @property
    def scratch_bytes(self) -> int: ...


def reduce(
    corpus: Corpus,
    views: Sequence[str],
    reduction: Reduction[Summary],
    title: str,
) -> Summary:
    """Summarise these views of every row. A fit calls `PassRunner.run` instead."""
    if not corpus.n_rows:
        raise InputError("the views have no rows")
    with summarising([corpus], views, reduction, title) as graph:
        return graph.compute(merged(graph.tasks(corpus), opaque(reduction.merge)))


def summarising(
    corpora: Sequence[Corpus],
    views: Sequence[str],
    reduction: Reduction[Any],
    title: str,
) -> AbstractContextManager[PassGraph]:
    """Return the graph of a pass whose tasks each give the summary of one part."""
    footprint = Footprint(reduction.summary_bytes, reduction.scratch_bytes)
    return pass_graph(corpora, views, _Summarise(reduction), footprint, title)


def map_parts(
    corpus: Corpus,
    views: Sequence[str],
    work: Callable[[int, Iterator[Block]], Result],
    title: str,
    *,
    local: bool = False,
) -> list[Result]:
    """Call `work(first_row, blocks)` on runs of blocks, for its effects and a small result.

    A task may be run again after a failure, so its writes must be repeatable. `local` keeps the
    work on this machine even when there is a cluster.
    """
    if not corpus.n_rows:
        return []
    with pass_graph([corpus], views, _Listed(work), Footprint(), title, local) as graph:
        return graph.compute(merged(graph.tasks(corpus), opaque(add)))


def fold_for_each(
    corpus: Corpus,
    views: Sequence[str],
    work: Callable[[Iterator[Block], Any], Summary],
    inputs: Sequence[Any],
    merge: Callable[[Summary, Summary], Summary],
    footprint: Footprint,
    title: str,
) -> list[Summary]:
    """For each input, `work(blocks, input)` on runs of blocks, merged in the order of the rows.

    It suits work that goes faster for what it has found in earlier blocks.
    """
    with pass_graph([corpus] * len(inputs), views, _Given(work), footprint, title) as graph:
        merging = opaque(merge)
        totals = [merged(graph.tasks(corpus, opaque(given)), merging) for given in inputs]
        return graph.compute(task(list, totals, name="gather"))


def in_waves(
    corpus: Corpus, views: Sequence[str], of_block: Callable[[Block], Result], n_rows: int
) -> Iterator[list[Result]]:
    """A function of every block, in order, brought here for about `n_rows` rows at a time."""
    parts = corpus.split(views, 1) if corpus.n_rows else []
    step = max(1, n_rows * len(parts) // max(1, corpus.n_rows))
    work = opaque(_Mapped(of_block))
    for start in range(0, len(parts), step):
        tasks = [task_of(work, part, name="map") for part in parts[start : start + step]]
        executor = choose_executor(Footprint().per_task(corpus.block_bytes), len(tasks))
        yield executor.compute(merged(tasks, opaque(add)))


def of_sample(
    corpus: Corpus, views: Sequence[str], n_rows: int, function: Callable[[Block], Result]
) -> Result:
    """A function of up to `n_rows` complete rows, from as few blocks as hold that many rows.

    It is no pass, and the rows stay on the workers. They depend on the blocks, so this suits only
    choices that change results by no more than rounding.
    """
    parts = corpus.split(views, 1)
    # The fullest blocks, in case small appends have left many that are nearly empty.
    parts = sorted(parts, key=lambda part: -part.n_rows)
    parts = parts[: 1 + np.searchsorted(np.cumsum([part.n_rows for part in parts]), n_rows)]
    thinning = opaque(_Mapped(partial(_thinned, ceil(n_rows / len(parts)))))
    blocks = merged([task_of(thinning, part, name="sample") for part in parts], opaque(add))
    executor = choose_executor(Footprint().per_task(corpus.block_bytes), len(parts))
    rows = task(concatenate, blocks, name="join")
    return executor.compute(task(call, opaque(function), rows, name="choose"))


def _thinned(n_rows: int, block: Block) -> Block:
    complete = np.flatnonzero(block.is_complete())
    places = np.linspace(0, len(complete), min(n_rows, len(complete)), endpoint=False)
    return block.take(complete[places.astype(np.intp)])


@dataclass(frozen=True)
class _Summarise:
    reduction: Reduction[Any]

    def __call__(self, first_row: int, blocks: Iterator[Block]) -> Any:
        return fold(self.reduction.merge, map(self.reduction.summarise, blocks))


@dataclass(frozen=True)
class _Listed:
    work: Callable[[int, Iterator[Block]], Any]

    def __call__(self, first_row: int, blocks: Iterator[Block]) -> list[Any]:
        return [self.work(first_row, blocks)]


@dataclass(frozen=True)
class _Given:
    work: Callable[[Iterator[Block], Any], Any]

    def __call__(self, first_row: int, blocks: Iterator[Block], given: Any) -> Any:
        return self.work(blocks, given)


@dataclass(frozen=True)
class _Mapped:
    of_block: Callable[[Block], Any]

    def __call__(self, blocks: Iterator[Block]) -> list[Any]:
        return list(map(self.of_block, blocks))
