"""How a source file is known again: by its place, by its size and time, or by its bytes."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

from mvdist.data.readers.folders.listing import path_below, urls_of
from mvdist.data.readers.paths import split_source
from mvdist.storage.location import Location, PathLike
from mvdist.storage.urls import public_url

# What fsspec's stores call a file's size, version and time.
_FACTS_IN_FORMAT_1 = ("size", "mtime", "ETag", "etag", "updated")
_FACTS = (*_FACTS_IN_FORMAT_1, "modify", "last_modified")


class SourceFile(NamedTuple):
    """A file or Zarr store of one view's source.

    `key` names its record. It follows the path from the corpus, so it survives moving both.
    `stamp` changes when the file does, and also when it is only copied or touched.
    """

    view: str
    source: Location
    selectors: tuple[str, ...]
    url: str
    key: str
    stamp: str

    @property
    def location(self) -> Location:
        return Location(self.url)

    def digest(self) -> str:
        """Read the file, for a hash that survives any move or copy of its source."""
        contents = []
        with self.location.access() as (filesystem, path):
            for file in [path] if filesystem.isfile(path) else sorted(filesystem.find(path)):
                with filesystem.open(file, "rb") as stream:
                    digest = hashlib.file_digest(stream, "sha256").hexdigest()
                contents.append((file.removeprefix(path), digest))
        name = path_below(self.source, self.location)
        return _hashed(self.view, name, self.selectors, contents)

    def marks_in_format_1(self) -> tuple[str, str]:
        """The key and stamp that mvdist 0.2 gave it."""
        stamp = _stamp_of(_details_below(self.location), _FACTS_IN_FORMAT_1)
        return _hashed(self.view, str(self.location), self.selectors), stamp


@dataclass(frozen=True)
class SourceListing:
    """The files of one view's source, as parallel lists: a run needs only a few as objects."""

    view: str
    source: Location
    selectors: tuple[str, ...]
    urls: list[str]
    keys: list[str]
    stamps: list[str]

    def files(self, wanted: Iterable[bool]) -> list[SourceFile]:
        """The files for which `wanted`, one flag for each, is true."""
        marks = compress(zip(self.urls, self.keys, self.stamps, strict=True), wanted)
        return [SourceFile(self.view, self.source, self.selectors, *of_file) for of_file in marks]


def list_source(root: Location, view: str, given: PathLike) -> SourceListing:
    """The files of one view's source, for the corpus at `root`. None of them is opened."""
    source, selectors = split_source(given)
    urls = urls_of(source)

    @cache
    def prefix(folder: str) -> str:
        return repr((view, Location(folder or "/").path_from(root), selectors))

    if source.is_local:
        paths, stamps = urls, list(map(_local_stamp, urls))
    else:
        paths, stamps = list(map(public_url, urls)), list(_remote_stamps(list(map(Location, urls))))
    places = (path.rpartition("/") for path in paths)
    keys = [_short_hash(prefix(folder) + name) for folder, _, name in places]
    return SourceListing(view, source, selectors, urls, keys, stamps)


def _local_stamp(path: str) -> str:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return _stamp_of(_details_below(Location(path)), _FACTS)
    return f"{status.st_size:x}-{status.st_mtime_ns:x}"


def _remote_stamps(files: Sequence[Location]) -> Iterator[str]:
    """One listing of their common folder spares a request for each file."""
    paths = [file.resolve()[1] for file in files]
    listed = _details_below(files[0].listed(os.path.commonpath(paths))) if len(files) > 1 else {}
    for file, path in zip(files, paths, strict=True):
        yield _stamp_of({path: listed[path]} if path in listed else _details_below(file), _FACTS)


def _details_below(location: Location) -> dict[str, Any]:
    with location.access() as (filesystem, path):
        return dict(filesystem.find(path, detail=True))


def _stamp_of(details: dict[str, Any], facts: Sequence[str]) -> str:
    return _hashed([[str(details[name].get(fact)) for fact in facts] for name in sorted(details)])


def _hashed(*values: object) -> str:
    return _short_hash(repr(values))


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:20]
