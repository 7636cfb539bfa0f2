"""What the user asked of one source: which files, what inside them, and how to read it."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import fsspec

from mvdist.corpus.base import ViewSpec
from mvdist.ingestion.sources.table import Axis
from mvdist.storage.location import Location, PathLike

_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


@dataclass(frozen=True)
class Request:
    """`selectors` are the parts after each # of a source. docs/files.md explains the options."""

    selectors: tuple[str, ...] = ()
    id: str | None = None
    label: str | None = None
    group: str | None = None
    by_position: bool = False
    missing: str | float = "refuse"
    gaps_are_fill: bool = False
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    encoding: str = "utf-8"
    # None leaves it to the files.
    items: Axis | None = None
    na: tuple[str, ...] = ()
    real: tuple[str, ...] = ()
    categories: bool = False
    # How many lines below the header belong to it, such as a row of units.
    below_header: int = 0
    # The view of the corpus or model that these rows are for.
    expected: ViewSpec | None = None
    # Whether retraining's gate will check these rows for wild values.
    screened: bool = False
    # False for a file that gives only ids, labels or groups. They are then read as its labels.
    wants_values: bool = True
    labels_are_ids: bool = False

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are not values, by what they are for."""
        named = {"id": self.id, "label": self.label, "group": self.group}
        return {role: column for role, column in named.items() if column is not None}

    def after_first_selector(self) -> "Request":
        return replace(self, selectors=self.selectors[1:])

    def is_real(self, column: str) -> bool:
        """Whether the user has said that the column is a measurement, or has picked it by name."""
        picked = self.selectors[-1].casefold().split(",") if self.selectors else []
        name = column.casefold()
        return name in picked or any(fnmatchcase(name, real.casefold()) for real in self.real)


def numbers_among(words: tuple[str, ...]) -> tuple[float, ...]:
    numbers = []
    for word in words:
        with suppress(ValueError):
            numbers.append(float(word.replace(",", ".")))
    return tuple(numbers)


@dataclass(frozen=True)
class SomeFiles:
    """A source of which only these files are to be read. `others_idle` if some view has none."""

    source: PathLike
    files: list[Location]
    others_idle: bool

    def __fspath__(self) -> str:
        return os.fspath(self.source)


def split_source(source: PathLike) -> tuple[Location, tuple[str, ...]]:
    """PATH#ARRAY#COLUMNS as its path and selectors. The longest path that exists wins."""
    parts = os.fspath(source).split("#")
    for count in range(len(parts), 1, -1):
        location = Location.of("#".join(parts[:count]))
        if location.is_local and location.exists():
            return location, tuple(parts[count:])
    return Location.of(parts[0]), tuple(filter(None, parts[1:]))


def is_zarr(location: Location) -> bool:
    return not location.is_file() and any((location / name).is_file() for name in _ZARR_METADATA)


def open_bytes(file: Location) -> Any:
    """A binary stream, unpacked if the name ends in .gz, .bz2, .xz or .zip."""
    filesystem, path = file.resolve()
    compression = fsspec.utils.infer_compression(file.name)
    return fsspec.core.OpenFile(filesystem, path, "rb", compression=compression)
