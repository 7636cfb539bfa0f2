"""The task graph of a pass: tasks fold their own blocks, and results merge in a fixed tree."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from operator import call
from typing import Any

import dask
from dask.delayed import Delayed

from mvdist.data.base import Corpus, Part
from mvdist.data.block import Block
from mvdist.engine.executors import choose_executor
from mvdist.engine.memory import Footprint
from mvdist.engine.progress import Tick
from mvdist.engine.versions import VersionGuard

# Called with the number of the first row, the blocks, and any arguments of `PassGraph.tasks`.
Work = Callable[..., Any]

# Enough blocks that scheduling and merging cost little, few enough that a retry does too.
_BLOCKS_PER_TASK = 16
# Fewer if they are this large, beside their summary too, so that no slot waits long at the end.
_TASK_BYTES, _TASK_SUMMARIES = 2**27, 16
_MAX_TASKS_PER_SLOT = 256


@dataclass(frozen=True)
class PassGraph:
    """Makes the tasks of one pass, and computes a graph that is built from them."""

    views: Sequence[str]
    work: Delayed
    blocks_per_part: int
    compute: Callable[[Delayed], Any]

    def tasks(self, corpus: Corpus, *arguments: Delayed) -> list[Delayed]:
        """A task for each part, in the order of the rows."""
        tasks, first_row = [], 0
        for part in corpus.split(self.views, self.blocks_per_part):
            tasks.append(task_of(self.work, part, first_row, *arguments, name="read"))
            first_row += part.n_rows
        return tasks


@contextmanager
def pass_graph(
    corpora: Sequence[Corpus],
    views: Sequence[str],
    work: Work,
    footprint: Footprint,
    title: str,
    local: bool = False,
) -> Iterator[PassGraph]:
    """One pass that calls `work(first_row, blocks)` on the parts of all these corpora."""
    n_blocks = max(1, sum(corpus.n_blocks for corpus in corpora))
    block_bytes = max((corpus.block_bytes for corpus in corpora), default=0)
    executor = choose_executor(footprint.per_task(block_bytes), n_blocks, local)
    enough = max(_TASK_BYTES, _TASK_SUMMARIES * footprint.summary) / max(1, block_bytes)
    per_task = min(_BLOCKS_PER_TASK, ceil(enough))
    rounds = min(_MAX_TASKS_PER_SLOT, ceil(n_blocks / executor.slots / per_task))
    blocks_per_part = ceil(n_blocks / (rounds * executor.slots))
    with executor.progress(title, sum(map(len, corpora))) as tick:
        yield PassGraph(views, opaque(_Ticking(work, tick)), blocks_per_part, executor.compute)


def merged(nodes: Sequence[Delayed], merge: Delayed) -> Delayed:
    """A binary tree that keeps the nodes' order."""
    level = list(nodes)
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        parents = [task(call, merge, left, right, name="merge") for left, right in pairs]
        level = parents + level[2 * len(parents) :]
    return level[0]


def task(function: Callable[..., Any], *arguments: Any, name: str) -> Delayed:
    return dask.delayed(VersionGuard(function), name=name, traverse=False)(
        *arguments, dask_key_name=_key(name)
    )


def task_of(work: Delayed, part: Part, *arguments: Any, name: str) -> Delayed:
    """A task that calls `work(blocks, *arguments)` on the blocks of one part."""
    # As a node of its own, the reader would tie the task to whichever worker got that node.
    return task(_Reading(part.read), work, dict(part.inputs), *arguments, name=name)


def opaque(value: object) -> Delayed:
    """A graph node that Dask neither hashes nor searches, and sends once however many use it."""
    return dask.delayed(value, name=_key("input"), traverse=False)


def _key(name: str) -> str:
    # Never reused, so that a cluster cannot answer from an earlier pass over changed data.
    return f"mvdist_{name}-{uuid.uuid4().hex}"


class _Reading:
    def __init__(self, read: Callable[[Mapping[str, Any]], Iterator[Block]]) -> None:
        self._read = read

    def __call__(self, work: Any, inputs: Mapping[str, Any], *arguments: Any) -> Any:
        return work(self._read(inputs), *arguments)


@dataclass(frozen=True)
class _Ticking:
    work: Work
    tick: Tick

    def __call__(self, blocks: Iterator[Block], first_row: int, *arguments: Any) -> Any:
        return self.work(first_row, self._counted(blocks), *arguments)

    def _counted(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            n_rows = len(block)
            yield block
            # Let go of this block before the next is read.
            del block
            self.tick(n_rows)
