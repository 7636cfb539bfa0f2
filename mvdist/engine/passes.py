"""One pass over a corpus, for a summary of its rows or for its effects."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import reduce as fold
from operator import add
from typing import Any, Protocol, TypeVar

from mvdist.corpus.base import Corpus
from mvdist.corpus.block import Block
from mvdist.engine.graph import Plan, merged, opaque, planned
from mvdist.engine.memory import Footprint
from mvdist.engine.remembering import Remembering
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
    """Summarise these views of every row."""
    if not corpus.n_rows:
        raise InputError("the views have no rows")
    if isinstance(corpus, Remembering):
        return corpus.summary(views, reduction, title)
    with summarising([corpus], views, reduction, title) as plan:
        return plan.compute(merged(plan.tasks(corpus), opaque(reduction.merge)))


def summarising(
    corpora: Sequence[Corpus], views: Sequence[str], reduction: Reduction[Any], title: str
) -> AbstractContextManager[Plan]:
    """A plan whose tasks each give the summary of one part."""
    footprint = Footprint(reduction.summary_bytes, reduction.scratch_bytes)
    return planned(corpora, views, _Summarise(reduction), footprint, title)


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
    with planned([corpus], views, _Listed(work), Footprint(), title, local) as plan:
        return plan.compute(merged(plan.tasks(corpus), opaque(add)))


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
