"""The unit of work: some rows of some views, in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Mask, Matrix
from mvdist.data.hashing import Keys, digest_rows, hash_names, scramble
from mvdist.records import storable


@storable("fold_hashing")
@dataclass(frozen=True)
class FoldHashing:
    """How one fit hashes rows into folds, so that the order of the columns does not matter.

    Attributes
    ----------
    column_keys : a key for each column of the views whose rows are often rearrangements of one
        another, as one-hot, binary and ranked rows are. The other views' rows are told apart by
        their values in any order.
    """

    column_keys: dict[str, tuple[int, ...]]

    def __call__(self, block: "Block") -> "Block":
        return replace(block, fold_hashing=self)

    def row_keys(self, block: "Block", views: Sequence[str]) -> Keys:
        """A hash of each row. Column keys enter only where no other view tells the row apart."""
        keys, told_apart = np.zeros(len(block), np.uint64), np.zeros(len(block), bool)
        for view in views:
            keys += self.digest(block, view, keyed=False)
            if view not in self.column_keys:
                told_apart |= block.present[view]
        if not told_apart.all():
            for view in self.column_keys.keys() & set(views):
                keys += self.digest(block, view, keyed=True) * ~told_apart
        return keys

    def digest(self, block: "Block", view: str, keyed: bool) -> Keys:
        """A hash of each row's values in one view: with their columns' keys, or in any order."""
        if (view, keyed) in block.fold_digests:
            return block.fold_digests[view, keyed] * block.present[view]
        if view not in block.values:
            return block.digest(view)
        values = block.values[view]
        # A feature map may have changed the number of columns.
        keys = np.resize(
            np.array(self.column_keys[view] if keyed else 0, np.uint64), values.shape[1]
        )
        return scramble(digest_rows(values, keys)) * block.present[view]


@storable("block")
@dataclass(frozen=True)
class Block:
    """Aligned rows of one or more views. Its arrays may be the user's own: never write to them.

    Attributes
    ----------
    ids : (rows,) int64, or objects that are str
    values : per view, (rows, width). The numbers in a row that lacks the view mean nothing.
    present : per view, (rows,), which rows have it
    labels : (rows,) objects with None for an unlabelled row, or None
    groups : (rows,) str objects with "" for a row in no group, or None
    digests : per view, (rows,), the hashes of the rows where these are already known
    fold_hashing : set by a fit. Without it, `fold_keys` come from the digests.
    fold_digests : its hashes where these are already known, by view and whether they are keyed
    """

    ids: NDArray[Any]
    values: dict[str, Matrix]
    present: dict[str, Mask]
    labels: NDArray[np.object_] | None = None
    groups: NDArray[np.object_] | None = None
    digests: dict[str, Keys] = field(default_factory=dict)
    fold_hashing: FoldHashing | None = None
    fold_digests: dict[tuple[str, bool], Keys] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: slice | NDArray[Any]) -> "Block":
        """The rows picked by a slice, a mask or positions."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        return Block(
            self.ids[rows],
            {view: values[rows] for view, values in self.values.items()},
            {view: present[rows] for view, present in self.present.items()},
            None if self.labels is None else self.labels[rows],
            None if self.groups is None else self.groups[rows],
            {view: digests[rows] for view, digests in self.digests.items()},
            self.fold_hashing,
            {key: digests[rows] for key, digests in self.fold_digests.items()},
        )

    def slices(self, max_rows: int) -> Iterator["Block"]:
        for start in range(0, len(self), max_rows):
            yield self.take(slice(start, start + max_rows))

    def complete(self) -> "Block":
        """The rows that have every view."""
        return self.take(self.is_complete())

    def is_complete(self) -> Mask:
        return np.logical_and.reduce(list(self.present.values()))

    def digest(self, view: str) -> Keys:
        """A hash of each row of one view; 0 where the row lacks it."""
        if view in self.digests:
            return self.digests[view]
        return scramble(digest_rows(self.values[view])) * self.present[view]

    def with_digests(self) -> "Block":
        """Return the block with every hash computed, so that rows keep their folds when mapped."""
        digests = {view: self.digest(view) for view in self.present}
        if not (hashing := self.fold_hashing):
            return replace(self, digests=digests)
        kinds = [(view, False) for view in self.present]
        kinds += [(view, True) for view in self.present if view in hashing.column_keys]
        fold_digests = {kind: hashing.digest(self, *kind) for kind in kinds}
        return replace(self, digests=digests, fold_digests=fold_digests)

    def content_keys(self, views: Sequence[str] = ()) -> Keys:
        """Return a key for each row, equal for repeats whatever the views' names and order."""
        digests = [self.digest(view) for view in views or self.present]
        return np.sum(digests, axis=0, dtype=np.uint64)

    def fold_keys(self, ignored: str | None = None) -> Keys:
        """Return a key for each row, equal for the rows that validation must keep together.

        Those are the rows of a group or, outside groups, repeats. Rows that differ only in the
        view `ignored` count as repeats.
        """
        views = [view for view in self.present if view != ignored]
        if self.groups is None:
            return self._repeat_keys(views)
        keys = hash_names(self.groups)
        loose = self.groups == ""
        keys[loose] = self.take(loose)._repeat_keys(views)
        return keys

    def _repeat_keys(self, views: Sequence[str]) -> Keys:
        if self.fold_hashing is None:
            return self.content_keys(views)
        return self.fold_hashing.row_keys(self, views or list(self.present))


def concatenate(blocks: Sequence[Block]) -> Block:
    """The rows of blocks that have the same views, one after another."""
    first = blocks[0]
    text_ids = any(block.ids.dtype == object for block in blocks)
    return Block(
        np.concatenate([as_text(block.ids) if text_ids else block.ids for block in blocks]),
        {view: stack([block.values[view] for block in blocks]) for view in first.values},
        {view: np.concatenate([block.present[view] for block in blocks]) for view in first.present},
        _joined([block.labels for block in blocks], blocks, None),
        _joined([block.groups for block in blocks], blocks, ""),
        {
            view: np.concatenate([block.digests[view] for block in blocks])
            for view in first.digests
            if all(view in block.digests for block in blocks)
        },
        first.fold_hashing,
        {
            key: np.concatenate([block.fold_digests[key] for block in blocks])
            for key in first.fold_digests
            if all(key in block.fold_digests for block in blocks)
        },
    )


def as_text(ids: NDArray[Any]) -> NDArray[np.object_]:
    return ids if ids.dtype == object else ids.astype(str).astype(object)


def stack(matrices: Sequence[Matrix]) -> Matrix:
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.concatenate(matrices)


def _joined(
    columns: Sequence[NDArray[np.object_] | None], blocks: Sequence[Block], blank: str | None
) -> NDArray[np.object_] | None:
    if all(column is None for column in columns):
        return None
    return np.concatenate(
        [
            np.full(len(block), blank, object) if column is None else column
            for column, block in zip(columns, blocks, strict=True)
        ]
    )
