"""The files of a folder or glob."""

import os
import re
from collections.abc import Iterator, Mapping
from glob import has_magic
from typing import Any
from urllib.parse import unquote

from fsspec.asyn import AsyncFileSystem
from fsspec.implementations.local import LocalFileSystem

from mvdist.data.readers.folders.companions import without_companions
from mvdist.data.readers.images.decoding import is_image
from mvdist.data.readers.paths import is_zarr
from mvdist.errors import InputError, listing, warn
from mvdist.storage.location import Location
from mvdist.storage.urls import split_query

_WINDOWS_FILES = ("thumbs.db", "ehthumbs.db", "desktop.ini")
# Such as _SUCCESS, .DS_Store and Excel's lock files.
_HIDDEN = re.compile(r"/([_.]|~\$)")
# Cameras write names such as _DSC0001.JPG.
_HIDDEN_IMAGE = re.compile(r"(^|/)\.")
_DIGITS = re.compile("([0-9]+)")
# Tables that keep the files of their earlier versions, and the entry that marks each.
_VERSIONED_TABLES = {"_delta_log": "a Delta", ".hoodie": "a Hudi"}


class NoFilesError(InputError):
    """A folder or glob has no file."""


def files_of(source: Location) -> list[Location]:
    """Return the files of a file, folder or glob, with part-2 before part-10."""
    return [Location(url) for url in sorted(urls_of(source), key=natural_order)]


def urls_of(source: Location) -> list[str]:
    """The URLs or paths of the files of a source, in no order. It suits folders of many files."""
    if source.is_file() or is_zarr(source):
        return [source.url]
    is_folder = source.exists()
    with source.access() as (filesystem, path):
        if is_folder:
            found = list(_files_below(filesystem, path))
        elif has_magic(path):
            found = _matches(filesystem, path)
        else:
            raise InputError(f"there is no file or folder at {source}; check the path")
    _refuse_versioned_table(source, found)
    found = without_companions(source, found)
    below = {file: file[len(path) :] if is_folder else os.path.basename(file) for file in found}
    if not (visible := _worth_reading(source, below)):
        raise NoFilesError(f"there are no files at {source}")
    return visible if source.is_local else [source.listed(file).url for file in visible]


def path_below(source: Location, file: Location) -> str:
    """A file's path from its folder, or from where its glob starts."""
    start, path = split_query(source.url)[0], split_query(file.url)[0]
    if not path.startswith(f"{start}/"):
        start = os.path.dirname(re.split(r"[*?[]", start)[0])
    return path.removeprefix(start).lstrip("/")


def partition_keys(source: Location, file: Location) -> dict[str, str]:
    """The columns that Spark and pandas keep in the names of subfolders, such as topic=sport."""
    folders = path_below(source, file).split("/")[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {key: unquote(value) for key, value in pairs if value != "__HIVE_DEFAULT_PARTITION__"}


def _files_below(filesystem: Any, folder: str) -> Iterator[str]:
    """Yield the files below a folder, and fail on a subfolder that cannot be listed.

    fsspec's `find` would pass over such a folder, so it serves only for object stores.
    """
    if isinstance(filesystem, LocalFileSystem):
        yield from _local_files_below(folder, follow_links=True)
    elif isinstance(filesystem, AsyncFileSystem):
        yield from filesystem.find(folder)
    else:
        for entry in _entries(filesystem, folder):
            if entry["type"] != "directory":
                yield entry["name"]
            elif entry["name"].rstrip("/") != folder:
                yield from _files_below(filesystem, entry["name"].rstrip("/"))


def _local_files_below(folder: str, follow_links: bool) -> Iterator[str]:
    """A link to a folder is followed, but no link within that, which might lead back."""
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        _refuse_unreadable(folder, error)
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=follow_links):
            yield from _local_files_below(entry.path, follow_links and not entry.is_symlink())
        else:
            yield entry.path


def _matches(filesystem: Any, pattern: str) -> list[str]:
    """The paths that match a glob. Each folder that it passes through must be readable."""
    folders = "" if isinstance(filesystem, AsyncFileSystem) else pattern
    while has_magic(folders := os.path.dirname(folders)):
        for folder, entry in filesystem.glob(folders, detail=True).items():
            if entry["type"] == "directory":
                _entries(filesystem, folder)
    return list(filesystem.glob(pattern))


def _entries(filesystem: Any, folder: str) -> list[dict[str, Any]]:
    try:
        return list(filesystem.ls(folder, detail=True))
    except OSError as error:
        _refuse_unreadable(folder, error)
        return []


def _refuse_unreadable(folder: str, error: OSError) -> None:
    name = os.path.basename(folder)
    if isinstance(error, FileNotFoundError) or _HIDDEN.match(f"/{name}") or name == "lost+found":
        return
    if not isinstance(error, PermissionError):
        raise error
    raise InputError(
        f"cannot list {folder} ({error.strerror or error}), so its rows would be "
        "left out; make it readable, or move it away"
    )


def _refuse_versioned_table(source: Location, paths: list[str]) -> None:
    """Refuse the files of a versioned table, such as Iceberg's, or of a part of one."""
    listed = "\n".join(paths)
    kinds = [kind for mark, kind in _VERSIONED_TABLES.items() if f"/{mark}/" in listed]
    kinds += ["an Iceberg"] if re.search(r"/metadata/.*\.metadata\.json", listed) else []
    if parquet := next((path for path in paths if path.endswith(".parquet")), None):
        root = source.listed(parquet).parent
        while "=" in root.name:
            root = root.parent
        kinds += [kind for mark, kind in _VERSIONED_TABLES.items() if (root / mark).exists()]
    if kinds:
        raise InputError(
            f"{source} has the files of {kinds[0]} table, among which are rows that were since "
            "changed or deleted; export the table's current version as plain Parquet"
        )


def _worth_reading(source: Location, relative: Mapping[str, str]) -> list[str]:
    """The files that are not hidden; only the images, if at least half of them are."""
    visible = [file for file, path in relative.items() if not _HIDDEN.search(f"/{path}")]
    images = [
        file for file, path in relative.items() if is_image(file) and not _HIDDEN_IMAGE.search(path)
    ]
    if not images:
        return visible
    others = [file for file in visible if not is_image(file)]
    strays = [file for file in others if os.path.basename(file).lower() not in _WINDOWS_FILES]
    if len(strays) > len(visible) - len(others):
        return visible
    if strays:
        names = listing(sorted(relative[file].lstrip("/") for file in strays), 4)
        warn(f"passed over the files at {source} that are not images: {names}")
    return images


def natural_order(path: str) -> list[Any]:
    """A sort key under which part-2 comes before part-10."""
    parts: list[Any] = _DIGITS.split(path)
    parts[1::2] = map(int, parts[1::2])
    return parts
