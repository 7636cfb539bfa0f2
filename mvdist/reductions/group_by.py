"""Any reduction, kept apart by a key of each row: its fold, its class or the views that it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Mask
from mvdist.data.block import Block

# Each row's position among the keys, or -1 to leave the row out, and those keys.
Keyed = tuple[NDArray[np.integer], Sequence[Hashable]]


class GroupBy(ABC):
    """Base of the reductions that give a dict, with an `inner` reduction's summary for each key.

    No rows are copied. For each key the inner reduction gets the whole block, in which the other
    keys' rows lack every view, so it must pass over such rows.
    """

    @property
    @abstractmethod
    def inner(self) -> Any:
        """The reduction of one key's rows."""

    @property
    def scratch_bytes(self) -> int:
        return self.inner.scratch_bytes

    def by_key(self, block: Block, keyed: Keyed) -> dict[Any, Any]:
        """Return the inner summary of each key's rows, in the keys' sorted order."""
        positions, keys = keyed
        summaries = {
            key: self.inner.summarise(masked(block, positions == position))
            for position, key in enumerate(keys)
        }
        return _in_order(summaries)

    def merge(self, first: Any, second: Any) -> Any:
        return merge_by_key(first, second, self.inner.merge)


def masked(block: Block, kept: Mask) -> Block:
    """Return a block of the same arrays, in which the rows that are not `kept` lack every view."""
    if kept.all():
        return block
    present = {view: has & kept for view, has in block.present.items()}
    return replace(block, present=present, digests={})


def merge_by_key(
    first: Mapping[Any, Any], second: Mapping[Any, Any], merge: Callable[[Any, Any], Any]
) -> dict[Any, Any]:
    """Return every key of either dict, with the two summaries merged where both have it."""
    shared = {key: merge(first[key], second[key]) for key in first.keys() & second.keys()}
    return _in_order({**first, **second, **shared})


def _in_order(summaries: Mapping[Any, Any]) -> dict[Any, Any]:
    # Labels may mix numbers and text.
    keys = sorted(summaries, key=lambda key: (isinstance(key, str), key))
    return {key: summaries[key] for key in keys}
