"""The labelled rows of one fit: their classes, their weights, and a sample of them."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mvdist.arrays import Array, Codes, Mask, Positions, reciprocal
from mvdist.data.block import Block
from mvdist.data.hashing import Keys, scramble
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import Reduction, Summary
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing, warn
from mvdist.fitting.kernel_maps import for_kernels, stays_sparse
from mvdist.methods.svm.held_out_ridge import BestRidge, best_ridge
from mvdist.model.classifier import count_classes
from mvdist.records import storable
from mvdist.reductions.classes import class_codes
from mvdist.reductions.folds import N_FOLDS
from mvdist.reductions.samples import Purpose, Sampler, TopRows, is_drawn

SAMPLE_ROWS = 10_000
_MOST_CLASSES = 1000
_SAMPLE_BYTES = 2**27
_FURTHER_ROWS, _FURTHER_BYTES = 250_000, 2**28
# However rare a class is, it gets this much of an equal share of the sample and the landmarks.
_LEAST_SHARE = 0.25

ClassWeight = str | dict[str, float] | None


@storable("usable_rows")
@dataclass(frozen=True)
class LabelledRows:
    """The rows that have one of these classes and any of these views."""

    classes: tuple[Any, ...]
    views: tuple[str, ...]

    def codes(self, block: Block) -> Codes:
        """Return each row's place in `classes`, or -1 if it is not usable."""
        codes = class_codes(self.classes, block)
        return np.where(np.any([block.present[view] for view in self.views], axis=0), codes, -1)

    def slices(self, block: Block, max_rows: int) -> Iterator[tuple[Block, Codes]]:
        """Yield the usable rows and their codes. There is always a slice, even if it is empty."""
        codes = self.codes(block)
        places = np.flatnonzero(codes >= 0)
        for some in np.split(places, range(max_rows, len(places), max_rows)):
            yield block.take(some), codes[some]


@storable("class_sample")
@dataclass(frozen=True)
class ClassSample(Sampler):
    """Draws each usable row with the highest of its views' `rates`, which are (classes, views)."""

    usable: LabelledRows
    rates: Array
    seed: int
    summary_bytes: int
    purpose = Purpose.BY_CLASS

    def chances(self, block: Block) -> Array:
        """Return each row's probability of being drawn."""
        codes = self.usable.codes(block)
        present = np.column_stack([block.present[view] for view in self.usable.views])
        return (self.rates[codes] * present).max(axis=1) * (codes >= 0)

    def draws(self, block: Block) -> Mask:
        """Return which rows are drawn."""
        return is_drawn(block.ids, self.chances(block), self.seed, self.purpose)

    def classify(self, block: Block) -> tuple[Codes, float]:
        return np.where(self.draws(block), 0, -1), 0.0

    def quota(self, groups: Codes) -> float:
        return np.inf


@dataclass(frozen=True)
class FurtherSample(ClassSample):
    """A `ClassSample` without the rows of a `smaller` one that has the same seed."""

    smaller: ClassSample

    def draws(self, block: Block) -> Mask:
        return super().draws(block) & ~self.smaller.draws(block)


class TrainingSet:
    """The labelled rows. One pass counts their classes, and another draws a sample when needed.

    Attributes
    ----------
    classes : array of shape (classes,)
    views : list of str
        Those that have rows of two or more classes. No other can be learnt from.
    counts : array of shape (classes, views)
        How many rows of each class have each of those views.
    class_weights : array of shape (classes,)
        What each class's rows count for.
    max_rows, row_bytes : int
        How many rows the client may hold, and the size of each.
    n_rows, n_passes : int
        How many rows have a label and a view, and how often they have been read.
    n_unlabelled : int
        How many rows without a label were drawn too.
    """

    def __init__(
        self, passes: PassRunner, method: str, weight: ClassWeight, n_landmarks: int, seed: int
    ) -> None:
        self.classes, counts = count_classes(passes, method)
        if len(counts) > _MOST_CLASSES:
            raise InputError(
                f"the labels have {len(counts):,} classes, and a kernel classifier takes at most "
                f"{_MOST_CLASSES:,}; check that they are not ids or measurements"
            )
        table = np.array(list(counts.values()))
        is_used = _informative_views(list(passes.views), list(counts), table[:, :-1])
        self.passes, self.seed, self.n_passes, self.n_unlabelled = passes, seed, 1, 0
        self.views = [view for view, used in zip(passes.views, is_used, strict=True) if used]
        self.usable = LabelledRows(tuple(counts), tuple(self.views))
        self.counts, self.n_rows = table[:, :-1][:, is_used], int(table[:, -1].sum())
        self.class_weights = _class_weights(weight, list(counts), table[:, -1])
        specs = passes.views.values()
        self.row_bytes = sum(8 * spec.width for spec in specs if not stays_sparse(spec))
        self.row_bytes += int(passes.row_bytes) * any(map(stays_sparse, specs))
        self.max_rows = max(SAMPLE_ROWS, 4 * n_landmarks)
        while self.max_rows * self.row_bytes > _SAMPLE_BYTES and self.max_rows > 4 * n_landmarks:
            self.max_rows //= 2

    @property
    def positives(self) -> range:
        """The classes that each get an SVM against the rest. Of two, only the second does."""
        return range(int(len(self.classes) == 2), len(self.classes))

    def run(self, reduction: Reduction[Summary], title: str, cached: bool = False) -> Summary:
        """Make a pass and count it. It may be `cached` if it depends only on remembered choices."""
        self.n_passes += 1
        return (self.passes if cached else self.passes.uncached()).run(reduction, title)

    @cached_property
    def sampler(self) -> ClassSample:
        """Draws about `max_rows` rows, with more than their share of rare classes and views."""
        rates = self.rates(self.max_rows)
        n_rows = min(int(np.sum(rates * self.counts)), 2 * self.max_rows, self.n_rows)
        return ClassSample(self.usable, rates, self.seed, n_rows * self.row_bytes)

    def rates(self, size: int) -> Array:
        """Return the chances (classes, views) with which to draw about `size` rows."""
        view_shares = np.maximum(self.counts.sum(axis=0) / self.n_rows, 1 / len(self.views))
        quotas = size * view_shares * _class_shares(self.counts)
        return np.minimum(1, quotas * reciprocal(self.counts) + 1e-12)

    @property
    def sample_is_whole(self) -> bool:
        """Whether the sample has every usable row."""
        return bool((self.sampler.rates[self.counts > 0] == 1).all())

    @cached_property
    def sample(self) -> Block:
        """The sampled rows, in a seeded random order."""
        require_local_memory(4 * self.sampler.summary_bytes)
        rows = self.run(self.sampler, "Sampling").rows
        return for_kernels(rows, self.passes.views).with_digests()

    @cached_property
    def further_sample(self) -> Block:
        """More rows, drawn like the sample's from those that it left, in a pass of their own."""
        size = min(_FURTHER_ROWS, _FURTHER_BYTES // self.row_bytes)
        n_bytes = min(size, self.n_rows - len(self.sample)) * self.row_bytes
        require_local_memory(4 * n_bytes)
        rates = self.rates(self.max_rows + size)
        sampler = FurtherSample(self.usable, rates, self.seed, n_bytes, self.sampler)
        rows = self.run(sampler, "Sampling further rows").rows
        return for_kernels(rows, self.passes.views).with_digests()

    def further_unrelated_to(self, rows: Block, views: Sequence[str]) -> Positions:
        """Return the positions in `further_sample` of the rows with these views, but no relatives.

        A relative shares a group with one of `rows`, or repeats one in these views.
        """
        further = self.further_sample
        is_related = np.isin(_fold_keys(further, views), _fold_keys(rows, views))
        has_views = np.all([further.present[view] for view in views], axis=0)
        return np.flatnonzero(has_views & ~is_related)

    def sample_beyond_labels(self, size: int, with_labelled: bool) -> Block:
        """Draw up to `size` unlabelled rows uniformly, or rows of both kinds, in one pass."""
        qualifies = partial(_beyond_labels, self.usable, with_labelled)
        sampler = TopRows(qualifies, copy, (size,), self.seed, self.row_bytes)
        require_local_memory(4 * sampler.summary_bytes)
        rows = self.run(sampler, "Sampling unlabelled rows").rows
        self.n_unlabelled = int(np.sum(self.usable.codes(rows) < 0))
        return for_kernels(rows, self.passes.views)

    def sampled_with(self, views: Sequence[str]) -> Block:
        """Return the sampled rows with these views. Each class has its share of any first few."""
        rows = self.sample.take(np.all([self.sample.present[view] for view in views], axis=0))
        codes = self.usable.codes(rows)
        shares = _class_shares(self.counts[:, self.views.index(views[0])])
        turns = np.zeros(len(rows))
        for code in np.unique(codes):
            turns[codes == code] = np.arange(np.sum(codes == code)) / shares[code]
        return rows.take(np.argsort(turns, kind="stable"))

    def groups_of(self, rows: Block, view: str | None = None) -> Codes:
        """Number the rows that must be held out together, in a seeded random order.

        Those are the user's groups, and else rows that repeat in `view`, or in all the views.
        """
        keys = rows.fold_keys() if view is None else _fold_keys(rows, [view])
        return np.unique(scramble(keys, self.seed), return_inverse=True)[1]

    def best_ridge(self, features: Array, rows: Block, view: str | None) -> BestRidge:
        """Cross-validate these features of some sampled rows, which come from one view or all."""
        return best_ridge(features, self.usable.codes(rows), self.groups_of(rows, view) % N_FOLDS)


def _fold_keys(rows: Block, views: Sequence[str]) -> Keys:
    """Return the rows' `fold_keys`, where rows that are equal in these views count as repeats."""
    return replace(rows, present={view: rows.present[view] for view in views}).fold_keys()


def _beyond_labels(usable: LabelledRows, with_labelled: bool, block: Block) -> tuple[Codes, float]:
    has_a_view = np.any([block.present[view] for view in usable.views], axis=0)
    return np.where(has_a_view & (with_labelled | (usable.codes(block) < 0)), 0, -1), 0.0


def _class_shares(counts: Array) -> Array:
    return np.maximum(counts / counts.sum(axis=0), _LEAST_SHARE / len(counts))


def _informative_views(views: list[str], classes: list[Any], counts: Array) -> Mask:
    """Return which views have rows of two or more classes, and warn of any class they lack."""
    is_used = np.count_nonzero(counts, axis=0) > 1
    if not is_used.any():
        raise InputError(
            f"none of the views {listing(views)} has labelled rows of two or more classes, so "
            "they cannot tell classes apart"
        )
    for view, used, by_class in zip(views, is_used, counts.T, strict=True):
        if not used:
            warn(f"view {view!r} is not used: it has labelled rows of fewer than two classes")
        elif lacking := [classes[code] for code in np.flatnonzero(by_class == 0)]:
            warn(f"view {view!r} has no row of {listing(lacking)}, so it has no say on those")
    if lost := [classes[code] for code in np.flatnonzero(counts @ is_used == 0)]:
        raise InputError(
            f"the classes {listing(lost)} have only views that show no other class, so they "
            "cannot be told from the rest; leave their rows out, or give them another view"
        )
    return is_used


def label_text(label: Any) -> str:
    """Return a label as text, which is the same for 1, 1.0, True and "1"."""
    return {"True": "1", "False": "0"}.get(str(label), str(label).removesuffix(".0"))


def _class_weights(weight: ClassWeight, classes: list[Any], counts: Array) -> Array:
    if isinstance(weight, str):
        weights = counts ** (-1 if weight == "balanced" else -0.5)
        return weights / np.average(weights, weights=counts)
    given = weight or {}
    if unknown := given.keys() - set(map(label_text, classes)):
        raise InputError(
            f"class_weight names {listing(sorted(unknown))}, but the classes are {listing(classes)}"
        )
    return np.array([given.get(label_text(label), 1.0) for label in classes])
