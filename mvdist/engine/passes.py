"""One pass over a corpus: tasks fold their own blocks, and summaries merge in a fixed tree."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce as fold
from math import ceil
from operator import add, call
from typing import Any, Protocol, TypeVar

import dask
from dask.delayed import Delayed

from mvdist.corpus.base import Corpus, Part
from mvdist.corpus.block import Block
from mvdist.engine.executors import choose_executor
from mvdist.engine.memory import Footprint
from mvdist.engine.progress import Tick
from mvdist.errors import InputError

Summary = TypeVar("Summary")
Result = TypeVar("Result")

# Enough blocks that scheduling and merging cost little, few enough that a retry does too.
_BLOCKS_PER_TASK = 16
_MAX_TASKS_PER_SLOT = 256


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
    """Summarise these views of every row."""
    if not corpus.n_rows:
        raise InputError("the views have no rows")
    footprint = Footprint(reduction.summary_bytes, reduction.scratch_bytes)
    return _run(corpus, views, _Summarise(reduction), reduction.merge, footprint, title, False)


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
    return _run(corpus, views, _Listed(work), add, Footprint(), title, local)


def task_of(work: Delayed, part: Part, *arguments: Any, name: str) -> Delayed:
    """A task that calls `work(blocks, *arguments)` on the blocks of one part."""
    return dask.delayed(_read_part)(
        work, opaque(part.read), dict(part.inputs), *arguments, dask_key_name=_key(name)
    )


def opaque(value: object) -> Delayed:
    """A graph node that Dask neither hashes nor searches, and sends once however many use it."""
    return dask.delayed(value, name=_key("input"), traverse=False)


def _run(
    corpus: Corpus,
    views: Sequence[str],
    work: Callable[[int, Iterator[Block]], Summary],
    merge: Callable[[Summary, Summary], Summary],
    footprint: Footprint,
    title: str,
    local: bool,
) -> Summary:
    executor = choose_executor(footprint.per_task(corpus.block_bytes), corpus.n_blocks, local)
    rounds = min(_MAX_TASKS_PER_SLOT, ceil(corpus.n_blocks / executor.slots / _BLOCKS_PER_TASK))
    parts = corpus.split(views, ceil(corpus.n_blocks / (rounds * executor.slots)))
    with executor.progress(title, corpus.n_rows) as tick:
        shared_work, shared_merge = opaque(_Ticking(work, tick)), opaque(merge)
        level, first_row = [], 0
        for part in parts:
            level.append(task_of(shared_work, part, first_row, name="read"))
            first_row += part.n_rows
        while len(level) > 1:
            merged = [
                dask.delayed(call)(shared_merge, left, right, dask_key_name=_key("merge"))
                for left, right in zip(level[::2], level[1::2], strict=False)
            ]
            level = merged + level[2 * len(merged) :]
        return executor.compute(level[0])


def _key(name: str) -> str:
    # Never reused, so that a cluster cannot answer from an earlier pass over changed data.
    return f"mvdist_{name}-{uuid.uuid4().hex}"


def _read_part(work: Any, read: Any, inputs: Mapping[str, Any], *arguments: Any) -> Any:
    return work(read(inputs), *arguments)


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
class _Ticking:
    work: Callable[[int, Iterator[Block]], Any]
    tick: Tick

    def __call__(self, blocks: Iterator[Block], first_row: int) -> Any:
        return self.work(first_row, self._counted(blocks))

    def _counted(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            n_rows = len(block)
            yield block
            # Let go of this block before the next is read.
            del block
            self.tick(n_rows)
