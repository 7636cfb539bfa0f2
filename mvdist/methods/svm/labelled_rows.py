"""What the kernel classifiers need of the labelled rows: samples, moments and Newton's sums."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.block import Block, concatenate
from mvdist.data.hashing import hash_names
from mvdist.linalg.covariance import Array
from mvdist.linalg.moments import Moments
from mvdist.methods.svm.banks import Bank, features, slice_rows
from mvdist.methods.svm.margin_sums import Output, Probe, Rows, Sums, Task, answer, lowest_margins
from mvdist.records import storable
from mvdist.reductions.classes import ClassMoments
from mvdist.reductions.samples import Codes, Purpose, Sampler, is_drawn


@storable("usable_rows")
@dataclass(frozen=True)
class Usable:
    """The rows that have one of these classes and any of these views."""

    classes: tuple[Any, ...]
    views: tuple[str, ...]

    def codes(self, block: Block) -> NDArray[np.intp]:
        """Each row's place in `classes`, or -1 if it is not usable."""
        if block.labels is None:
            return np.full(len(block), -1)
        codes = pd.Index(self.classes, dtype=object).get_indexer(pd.Index(block.labels, object))
        return np.where(np.any([block.present[view] for view in self.views], axis=0), codes, -1)

    def slices(self, block: Block, max_rows: int) -> Iterator[tuple[Block, NDArray[np.intp]]]:
        """The usable rows and their codes. There is always a slice, even if it is empty."""
        codes = self.codes(block)
        places = np.flatnonzero(codes >= 0)
        for own in np.split(places, range(max_rows, len(places), max_rows)):
            yield block.take(own), codes[own]


@storable("class_sample")
@dataclass(frozen=True)
class ClassSample(Sampler):
    """Takes a row, by its id, at the highest of its views' `rates` (classes, views)."""

    usable: Usable
    rates: Array
    seed: int
    summary_bytes: int
    purpose = Purpose.BY_CLASS

    def chances(self, block: Block) -> Array:
        codes = self.usable.codes(block)
        present = np.column_stack([block.present[view] for view in self.usable.views])
        return (self.rates[codes] * present).max(axis=1) * (codes >= 0)

    def classify(self, block: Block) -> tuple[Codes, float]:
        drawn = is_drawn(block.ids, self.chances(block), self.seed, self.purpose)
        return np.where(drawn, 0, -1), 0.0

    def quota(self, groups: Codes) -> float:
        return np.inf


@storable("margin_sums")
@dataclass(frozen=True)
class MarginSums:
    """The answer to each probe. A slice's kernel values are computed once for them all."""

    usable: Usable
    banks: tuple[Bank, ...]
    class_weights: Array
    probes: tuple[Probe, ...]

    @property
    def summary_bytes(self) -> int:
        return sum(8 * len(own.weights) ** 2 for own in self.probes if own.at is not None)

    @property
    def scratch_bytes(self) -> int:
        return 2 * self.summary_bytes + _scratch_bytes(self.banks)

    def summarise(self, block: Block) -> tuple[Sums, ...]:
        slices = self.usable.slices(block, slice_rows(self.banks))
        return reduce(self.merge, (self._of_slice(*own) for own in slices))

    def merge(self, first: Sequence[Sums], second: Sequence[Sums]) -> tuple[Sums, ...]:
        return tuple(map(add, first, second))

    def _of_slice(self, block: Block, codes: NDArray[np.intp]) -> tuple[Sums, ...]:
        columns = [bank(block) for bank in self.banks]
        rows = Rows(columns, block.present, codes, self.class_weights[codes])
        return tuple(answer(probe, rows) for probe in self.probes)


@storable("closest")
@dataclass(frozen=True)
class Closest:
    """Rows in rising order of their lowest margins."""

    rows: Block
    margins: Array

    def first(self, count: int) -> "Closest":
        order = np.lexsort((hash_names(self.rows.ids), self.margins))[:count]
        return Closest(self.rows.take(order), self.margins[order])


@storable("closest_rows")
@dataclass(frozen=True)
class ClosestRows:
    """Up to `size` rows whose margin is `below` this in any of the tasks, at these weights."""

    usable: Usable
    banks: tuple[Bank, ...]
    tasks: tuple[tuple[Task, Array], ...]
    below: float
    size: int
    summary_bytes: int

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes + _scratch_bytes(self.banks)

    def summarise(self, block: Block) -> Closest:
        slices = self.usable.slices(block, slice_rows(self.banks))
        return _joined([self._of_slice(*own) for own in slices]).first(self.size)

    def merge(self, first: Closest, second: Closest) -> Closest:
        return _joined([first, second]).first(self.size)

    def _of_slice(self, block: Block, codes: NDArray[np.intp]) -> Closest:
        rows = Rows([bank(block) for bank in self.banks], block.present, codes, np.ones(len(codes)))
        margins = np.min([lowest_margins(*own, rows) for own in self.tasks], axis=0)
        return Closest(block.take(margins < self.below), margins[margins < self.below])


def _joined(parts: Sequence[Closest]) -> Closest:
    margins = np.concatenate([own.margins for own in parts])
    return Closest(concatenate([own.rows for own in parts]), margins)


@storable("bank_moments")
@dataclass(frozen=True)
class BankMoments:
    """For each output, the `Moments` by class of its banks' Nyström features side by side."""

    usable: Usable
    banks: tuple[Bank, ...]
    bases: Mapping[int, Array]
    outputs: tuple[Output, ...]

    @property
    def _inner(self) -> ClassMoments:
        widths = [sum(self.bases[bank].shape[1] for bank in own.banks) for own in self.outputs]
        classes = self.usable.classes
        named = {str(index): width for index, width in enumerate(widths)}
        return ClassMoments(named, classes, np.ones((len(widths), len(classes))))

    @property
    def summary_bytes(self) -> int:
        return self._inner.summary_bytes

    @property
    def scratch_bytes(self) -> int:
        return self._inner.scratch_bytes + _scratch_bytes(self.banks)

    def summarise(self, block: Block) -> tuple[Moments, ...]:
        slices = self.usable.slices(block, slice_rows(self.banks))
        return reduce(self.merge, (self._of_slice(own) for own, _ in slices))

    def merge(self, first: Sequence[Moments], second: Sequence[Moments]) -> tuple[Moments, ...]:
        return self._inner.merge(first, second)

    def _of_slice(self, block: Block) -> tuple[Moments, ...]:
        whitened, values, present = features(self.banks, self.bases, block), {}, {}
        for index, output in enumerate(self.outputs):
            values[str(index)] = np.hstack([whitened[bank] for bank in output.banks])
            everywhere = np.ones(len(block), bool)
            present[str(index)] = everywhere if output.view is None else block.present[output.view]
        return self._inner.summarise(Block(block.ids, values, present, block.labels))


def _scratch_bytes(banks: Sequence[Bank]) -> int:
    return 5 * 8 * slice_rows(banks) * sum(bank.width for bank in banks)
