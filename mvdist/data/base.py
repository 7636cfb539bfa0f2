"""`Corpus`, the interface through which every method reads rows, and the shapes of its views."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, Literal

import dask
import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block, concatenate
from mvdist.errors import InputError, listing
from mvdist.records import storable

if TYPE_CHECKING:
    from mvdist.design.study import StudyDesign


@storable("view")
@dataclass(frozen=True)
class ViewSpec:
    """The shape of one view. `columns` is None when they have no names.

    Unless `missing_cells` is None, a row that has the view may have NaN in some of its cells.
    "mean" says that the user asked for these to be filled, and "keep" that the method must say how.
    """

    width: int
    dtype: str
    columns: tuple[str, ...] | None = None
    sparse: bool = False
    missing_cells: Literal["keep", "mean"] | None = field(default=None, kw_only=True, compare=False)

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

    def local_blocks(self) -> Iterator[Block]:
        """Read the part's blocks in this process."""
        return self.read(dask.compute(dict(self.inputs))[0] if self.inputs else {})


class Corpus(ABC):
    """Views of the same rows, described so that they can be read block by block on any worker.

    `as_corpus`, `open_files`, `from_function`, `ingest` and `open_corpus` each give one. A corpus
    can be pickled, and `len(corpus)` is its number of rows.

    Attributes
    ----------
    views : dict of ViewSpec
        The width, type and column names of each view, by name.
    n_rows, n_blocks : int
        How many rows there are, and in how many blocks they are read.
    block_bytes : int
        About the size of the largest block in memory.
    text_ids : bool
        Whether the ids are text. Otherwise they are integers.
    has_labels, has_groups : bool
        Whether any row may have a label, or a group.
    pairing_error : str or None
        Why the views' ids do not seem to belong together. A fit that needs pairs raises it.
    design : StudyDesign or None
        How the rows depend on each other, if that is known. With None a fit finds it out.
    mean_filled : tuple of str
        The views in which `ingest` has stored means in place of empty cells.
    """

    views: dict[str, ViewSpec]
    n_rows: int
    n_blocks: int
    block_bytes: int
    text_ids: bool
    has_labels: bool
    has_groups: bool
    pairing_error: str | None = None
    design: "StudyDesign | None" = None
    mean_filled: tuple[str, ...] = ()

    @abstractmethod
    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        """Cut the rows into parts that tasks can read independently. Nothing is read yet.

        Parameters
        ----------
        views : sequence of str
            The views that the parts' blocks are to have.
        blocks_per_part : int
            The most blocks in one part.

        Returns
        -------
        list of Part
            In the order of the rows, each of which is in exactly one part.
        """

    def local_blocks(self, views: Sequence[str]) -> Iterator[Block]:
        """Read every row in this process, one block at a time.

        Parameters
        ----------
        views : sequence of str
            The views to read.

        Yields
        ------
        Block
            The ids of some rows, and each view's values (rows, columns) and presence (rows,).
        """
        for part in self.split(views, 1):
            yield from part.local_blocks()

    def first_rows(self, count: int) -> Block:
        """Read the first rows of every view in this process. The corpus must not be empty.

        Parameters
        ----------
        count : int
            How many rows to read.

        Returns
        -------
        Block
            `count` rows, or all of them if there are fewer.
        """
        return self.rows_from(0, count)

    def rows_from(self, start: int, count: int) -> Block:
        """Read consecutive rows of every view in this process, and no block before theirs.

        Parameters
        ----------
        start : int
            The position of the first of them, from 0. The corpus must have that row.
        count : int
            How many rows to read.

        Returns
        -------
        Block
            `count` rows, or all that are left if there are fewer.
        """
        parts, blocks = self.split(list(self.views), 1), []
        ends = np.cumsum([part.n_rows for part in parts])
        first = int(np.searchsorted(ends, start, "right"))
        skipped = start - (ends[first] - parts[first].n_rows)
        for block in chain.from_iterable(part.local_blocks() for part in parts[first:]):
            blocks.append(block.take(slice(skipped + count)))
            if sum(map(len, blocks)) >= skipped + count:
                break
        return concatenate(blocks).take(slice(skipped, skipped + count))

    def filled_like(
        self, fitted: Mapping[str, ViewSpec], means_of: Callable[[str], NDArray[np.float64]]
    ) -> "Corpus":
        """Fill the empty cells of files opened with `missing="mean"` with a model's means.

        Parameters
        ----------
        fitted : dict of ViewSpec
            The model's views.
        means_of : callable
            Takes a view's name, and gives its training means, (columns,).

        Returns
        -------
        Corpus
            The same rows with those means in the gaps, or this corpus if it has no such gaps.
        """
        return self

    def presence_patterns(self) -> set[frozenset[str]]:
        """Say which views the rows have, as far as that is known without a pass.

        Returns
        -------
        set of frozenset of str
            Each set of views that some row has. A view that only reading could tell about, such as
            a Dask array, counts as present.
        """
        return {frozenset(self.views)}

    def check_filling(self) -> tuple[str, ...]:
        """Refuse a number in the empty cells where it would make views agree.

        Returns
        -------
        tuple of str
            The views that have their columns' means in place of empty cells. Those can still agree
            after a transform, or once confounds are regressed out.
        """
        return self.mean_filled

    def with_missing_cells(self, kept: Collection[str], unfilled: Collection[str] = ()) -> "Corpus":
        """Let single NaN cells, which reading otherwise refuses, through to a model.

        Parameters
        ----------
        kept : collection of str
            The views whose NaN cells are to reach the blocks.
        unfilled : collection of str
            More such views, but only if they were opened with `missing="mean"`.

        Returns
        -------
        Corpus
            The same rows, with `missing_cells` set in those views. A stored corpus has set it
            already, where there are any.
        """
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
        """Say where the corpus is stored, for a model's provenance.

        Returns
        -------
        dict or None
            Its "path" and "version", or None if it is not stored.
        """
        return None

    def __len__(self) -> int:
        return self.n_rows

    def __repr__(self) -> str:
        widths = ", ".join(f"{view}: {spec.width:,}" for view, spec in self.views.items())
        return f"<{type(self).__name__} of {self.n_rows:,} rows; columns {widths}>"


def patterns_of(present: Mapping[str, NDArray[np.bool_]]) -> set[frozenset[str]]:
    """Return each set of views that some row has, given which rows have each view."""
    table = np.column_stack(list(present.values()))
    is_complete = table.all(axis=1)
    kinds = [*table[is_complete][:1], *np.unique(table[~is_complete], axis=0)]
    return {frozenset(compress(present, kind)) for kind in kinds}
