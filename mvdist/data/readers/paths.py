"""A source as the user spells it: a path, and selectors after #."""

import os
from dataclasses import dataclass

from mvdist.storage.location import Location, PathLike

_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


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
