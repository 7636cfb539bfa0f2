"""Reductions made of others, so that one pass serves them all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.block import Block
from mvdist.records import storable
from mvdist.reductions.folds import fold_numbers


@storable("together")
@dataclass(frozen=True)
class Together:
    """Runs the reductions in `parts` in one pass, and gives a dict with each one's summary."""

    parts: Mapping[Any, Any]

    @property
    def summary_bytes(self) -> int:
        return sum(part.summary_bytes for part in self.parts.values())

    @property
    def scratch_bytes(self) -> int:
        return max(part.scratch_bytes for part in self.parts.values())

    def summarise(self, block: Block) -> dict[Any, Any]:
        return {key: part.summarise(block) for key, part in self.parts.items()}

    def merge(self, first: Mapping[Any, Any], second: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: part.merge(first[key], second[key]) for key, part in self.parts.items()}


@dataclass(frozen=True)
class Wrapper:
    """Base of the reductions that change each block and hand it to an `inner` reduction."""

    inner: Any

    @property
    def summary_bytes(self) -> int:
        return self.inner.summary_bytes

    @property
    def scratch_bytes(self) -> int:
        return self.inner.scratch_bytes

    def merge(self, first: Any, second: Any) -> Any:
        return self.inner.merge(first, second)


@storable("on_views")
@dataclass(frozen=True)
class OnViews(Wrapper):
    """The inner reduction of these `views` alone, so that a row is complete if it has them."""

    views: tuple[str, ...]

    def summarise(self, block: Block) -> Any:
        values = {view: block.values[view] for view in self.views}
        present = {view: block.present[view] for view in self.views}
        return self.inner.summarise(replace(block, values=values, present=present, digests={}))


@storable("on_labelled")
@dataclass(frozen=True)
class OnLabelled(Wrapper):
    """The inner reduction of the rows that have a label, other than one of the `blanks`."""

    blanks: tuple[Any, ...] = ()

    def summarise(self, block: Block) -> Any:
        labels = np.full(len(block), None) if block.labels is None else block.labels
        unlabelled = pd.Series(labels, dtype=object).isin([None, *self.blanks]).to_numpy()
        return self.inner.summarise(replace(block, labels=labels).take(~unlabelled))


@storable("without_fold")
@dataclass(frozen=True)
class WithoutFold(Wrapper):
    """The inner reduction of the rows outside the first fold.

    `confounds` names a view that has no say in which fold a row is in.
    """

    seed: int
    confounds: str | None = None

    def summarise(self, block: Block) -> Any:
        folds = fold_numbers(block.fold_keys(self.confounds), self.seed)
        return self.inner.summarise(block.take(folds > 0))


@storable("after")
@dataclass(frozen=True)
class After(Wrapper):
    """The inner reduction of what the function `change` makes of each block."""

    change: Callable[[Block], Block]

    def summarise(self, block: Block) -> Any:
        return self.inner.summarise(self.change(block))
