"""What the user asked of one source: which files, what inside them, and how to read it."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from glob import has_magic
from typing import Any
from urllib.parse import unquote

import fsspec

from mvdist.errors import InputError, listing, warn
from mvdist.ingestion.sources.images import is_image
from mvdist.ingestion.sources.table import Axis
from mvdist.storage.location import Location, PathLike

_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
_WINDOWS_FILES = ("thumbs.db", "ehthumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Request:
    """`selectors` are the parts after each # of a source. docs/files.md explains the rest."""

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
    # False for a file that gives only labels or groups.
    wants_values: bool = True

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are not values, by what they are for."""
        named = {"id": self.id, "label": self.label, "group": self.group}
        return {role: column for role, column in named.items() if column is not None}

    def after_first_selector(self) -> "Request":
        return replace(self, selectors=self.selectors[1:])


class NoFilesError(InputError):
    """A folder or glob has no file."""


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


def files_of(source: Location) -> list[Location]:
    """The file itself, or those of a folder or glob, with part-2 before part-10."""
    if source.is_file() or is_zarr(source):
        return [source]
    filesystem, path = source.resolve()
    if source.exists():
        below = {own: own[len(path) :] for own in _files_below(filesystem, path)}
    elif has_magic(path):
        below = {own: os.path.basename(own) for own in filesystem.glob(path)}
    else:
        raise InputError(f"there is no file or folder at {source}; check the path")
    if not (found := _worth_reading(source, below)):
        raise NoFilesError(f"there are no files at {source}")
    ordered = sorted(found, key=_natural_order)
    return [
        Location(own if source.is_local else filesystem.unstrip_protocol(own)) for own in ordered
    ]


def partition_keys(source: Location, file: Location) -> dict[str, str]:
    """The columns that Spark and pandas keep in the names of subfolders, such as topic=sport."""
    folders = file.url.removeprefix(source.url).split("/")[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {key: unquote(value) for key, value in pairs if value != "__HIVE_DEFAULT_PARTITION__"}


def is_zarr(location: Location) -> bool:
    return not location.is_file() and any((location / name).is_file() for name in _ZARR_METADATA)


def open_bytes(file: Location) -> Any:
    """A binary stream, unpacked if the name ends in .gz, .bz2, .xz or .zip."""
    filesystem, path = file.resolve()
    return fsspec.core.OpenFile(filesystem, path, "rb", compression="infer")


def _files_below(filesystem: Any, folder: str) -> Iterator[str]:
    """A link to a folder is followed, but no link within that, which might lead back."""
    for path, facts in filesystem.find(folder, detail=True).items():
        if facts.get("islink") and filesystem.isdir(path):
            target = os.path.realpath(path)
            yield from (path + own.removeprefix(target) for own in filesystem.find(target))
        else:
            yield path


def _worth_reading(source: Location, relative: Mapping[str, str]) -> list[str]:
    """The files that are not hidden; only the images, if at least half of them are."""
    # Such as _SUCCESS, .DS_Store and Excel's lock files.
    visible = [own for own, path in relative.items() if not _is_hidden(path, ("_", ".", "~$"))]
    others = [own for own in visible if not is_image(own)]
    strays = [own for own in others if os.path.basename(own).lower() not in _WINDOWS_FILES]
    # Cameras write names such as _DSC0001.JPG.
    images = [
        own for own, path in relative.items() if is_image(own) and not _is_hidden(path, (".",))
    ]
    if not images or len(strays) > len(visible) - len(others):
        return visible
    if strays:
        names = listing(sorted(relative[own].lstrip("/") for own in strays), 4)
        warn(f"passed over the files at {source} that are not images: {names}")
    return images


def _is_hidden(relative_path: str, marks: tuple[str, ...]) -> bool:
    return any(name.startswith(marks) for name in relative_path.split("/"))


def _natural_order(path: str) -> list[Any]:
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path))
    ]
