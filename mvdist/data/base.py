"""The one interface that every method reads rows through."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dask
import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block, concatenate
from mvdist.errors import InputError, listing
from mvdist.records import storable


@storable("view")
@dataclass(frozen=True)
class ViewSpec:
    """The shape of one view. `columns` is None when they have no names."""

    width: int
    dtype: str
    columns: tuple[str, ...] | None = None
    sparse: bool = False

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.columns or tuple(map(str, range(self.width)))

    def order_of(self, given: "ViewSpec", view: str) -> NDArray[np.intp] | None:
        """Where this view's columns lie among those given; None if they are already in place."""
        # Unnamed columns are numbered, so a reordered frame can still be matched to them.
        numbered = self.columns is None and set(given.columns or ()) == set(self.column_names)
        if given.columns is None or not (self.columns or numbered):
            if given.width != self.width:
                hint = "; pass a single row as row[None, :]" if given.width == 1 else ""
                raise InputError(
                    f"view {view!r} has {given.width:,} columns, expected {self.width:,}{hint}"
                )
            return None
        expected = self.column_names
        if given.columns == expected:
            return None
        place = {name: index for index, name in enumerate(given.columns)}
        if renamed := _by_other_case(set(expected) - place.keys(), place.keys() - set(expected)):
            place = {renamed.get(name, name): index for name, index in place.items()}
        missing = [name for name in expected if name not in place]
        extra = sorted(place.keys() - set(expected))
        faults = [f"lacks the columns {listing(missing)}"] if missing else []
        faults += [f"has the unexpected columns {listing(extra)}"] if extra else []
        if not faults and not len(place) == given.width == self.width:
            faults = ["repeats a column name, so its columns must come in their first order"]
        if faults:
            raise InputError(f"view {view!r} {' and '.join(faults)}")
        return np.array([place[name] for name in expected])


@storable("images")
@dataclass(frozen=True, kw_only=True)
class ImageSpec(ViewSpec):
    """A view whose columns are the pixels of an image of (height, width), row by row.

    `recipe` has the steps that made it from a file, such as "grey#blur:1".
    """

    shape: tuple[int, int]
    recipe: str | None = None

    def order_of(self, given: ViewSpec, view: str) -> NDArray[np.intp] | None:
        if isinstance(given, ImageSpec) and given.shape != self.shape:
            raise InputError(
                f"view {view!r} has images of {size_of(given.shape)}, expected "
                f"{size_of(self.shape)}"
            )
        recipe = given.recipe if isinstance(given, ImageSpec) else None
        if recipe and self.recipe and recipe != self.recipe:
            raise InputError(
                f"view {view!r} is made by #{recipe}, but it was first made by #{self.recipe}; "
                "give the same steps"
            )
        if given.width != self.width:
            raise InputError(
                f"view {view!r} has {given.width:,} columns, expected images of "
                f"{size_of(self.shape)}; pass a single image as image[None]"
            )
        if given.columns is not None and super().order_of(given, view) is not None:
            raise InputError(f"view {view!r} has numbered columns out of order; sort the pixels")
        return None


def size_of(shape: Sequence[int]) -> str:
    """An image's (height, width) as people say it."""
    return f"{shape[1]}x{shape[0]} pixels"


def _by_other_case(expected: set[str], given: set[str]) -> dict[str, str]:
    """The expected name for each given one, if only letter case and outer spaces differ."""
    wanted, found = (
        {name.strip().casefold(): name for name in names} for names in (expected, given)
    )
    if (len(wanted), len(found)) != (len(expected), len(given)):
        return {}
    return {found[key]: wanted[key] for key in wanted.keys() & found.keys()}


@dataclass(frozen=True)
class Part:
    """A run of blocks that one task reads by itself.

    `read` is picklable and is called with the computed `inputs`, which are Dask's lazy values.
    """

    read: Callable[[Mapping[str, Any]], Iterator[Block]]
    n_rows: int
    inputs: Mapping[str, Any] = field(default_factory=dict)


class Corpus(ABC):
    """A picklable description of views that can be read block by block.

    Attributes
    ----------
    views : the `ViewSpec` of each view, by name
    n_rows, n_blocks : the corpus's size; `block_bytes` is about the largest block's
    text_ids : whether ids are text; otherwise they are integers
    has_labels, has_groups : whether any row may have them
    pairing_error : why the views' ids do not seem to belong together, or None
    """

    views: dict[str, ViewSpec]
    n_rows: int
    n_blocks: int
    block_bytes: int
    text_ids: bool
    has_labels: bool
    has_groups: bool
    pairing_error: str | None = None

    @abstractmethod
    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        """Cover the rows in order, with parts of at most so many blocks of these views."""

    def local_blocks(self, views: Sequence[str]) -> Iterator[Block]:
        """Read these views of every row on this machine, one block after another."""
        for part in self.split(views, 1):
            yield from part.read(dask.compute(dict(part.inputs))[0] if part.inputs else {})

    def first_rows(self, count: int) -> Block:
        """Up to so many rows of every view, read on this machine. The corpus must have rows."""
        blocks: list[Block] = []
        for block in self.local_blocks(list(self.views)):
            blocks.append(block.take(slice(count)))
            if sum(map(len, blocks)) >= count:
                break
        return concatenate(blocks).take(slice(count))

    def filled_like(
        self, fitted: Mapping[str, ViewSpec], means_of: Callable[[str], NDArray[np.float64]]
    ) -> "Corpus":
        """Return it with a model's column means in the cells that are to be filled with means."""
        return self

    @property
    def row_bytes(self) -> float:
        """About what one row of all the views takes in memory."""
        dense = sum(
            spec.width * np.dtype(spec.dtype).itemsize
            for spec in self.views.values()
            if not spec.sparse
        )
        if not any(spec.sparse for spec in self.views.values()):
            return dense
        return max(dense, self.block_bytes * self.n_blocks / max(1, self.n_rows))

    def origin(self) -> dict[str, Any] | None:
        """The path and version that a model records, if the corpus is stored."""
        return None

    def __len__(self) -> int:
        return self.n_rows

    def __repr__(self) -> str:
        widths = ", ".join(f"{view}: {spec.width:,}" for view, spec in self.views.items())
        return f"<{type(self).__name__} of {self.n_rows:,} rows; columns {widths}>"
