"""A path on a disk or an object store, with the few operations that mvdist relies on."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import fsspec
import numpy as np
from numpy.typing import NDArray

from mvdist.buffers import recycled_empty
from mvdist.errors import InputError, MvdistError

PathLike = str | os.PathLike[str]
Bytes = bytes | memoryview

_UNFINISHED = ".mvdist-unfinished-"


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. It pickles as that text alone, so no credential travels."""

    url: str

    @classmethod
    def of(cls, path: "PathLike | Location") -> "Location":
        if isinstance(path, Location):
            return path
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"expected a path or a URL, got a {type(path).__name__}")
        text = os.fspath(path).removeprefix("file://")
        if "://" in text:
            return cls(text.rstrip("/"))
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        """The URL without its password or signed query, fit for logs and records."""
        if self.is_local:
            return self.url
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def name(self) -> str:
        return os.path.basename(self.url)

    def unfinished_sibling(self) -> "Location":
        """A fresh name beside this one, for work that is moved here once it is whole."""
        return Location(os.path.dirname(self.url)) / f"{_UNFINISHED}{uuid.uuid4().hex}"

    def resolve(self) -> tuple[Any, str]:
        """The fsspec file system and the path within it."""
        if self.is_local:
            return fsspec.filesystem("file", auto_mkdir=True), self.url
        try:
            filesystem, path = fsspec.url_to_fs(self.url)
        except (ImportError, ValueError) as error:
            extra = '; for S3, pip install ".[s3]" in mvdist\'s folder' * self.url.startswith("s3")
            raise InputError(f"cannot open {self}: {error}{extra}") from error
        # A cached listing would hide what other writers have committed.
        filesystem.invalidate_cache()
        return filesystem, path

    @contextmanager
    def _access(self) -> Iterator[tuple[Any, str]]:
        """`resolve`, with any failure as an OSError that names this location."""
        resolved = self.resolve()
        try:
            yield resolved
        except (FileNotFoundError, FileExistsError, NotADirectoryError, MvdistError):
            raise
        except OSError as error:
            if error.filename:
                raise
            kind = PermissionError if isinstance(error, PermissionError) else OSError
            raise kind(error.errno, error.strerror or str(error), str(self)) from error
        except Exception as error:
            # Object stores' clients raise their own exceptions, such as for missing credentials.
            if self.is_local:
                raise
            raise OSError(f"cannot reach {self}: {error}") from error

    def exists(self) -> bool:
        with self._access() as (filesystem, path):
            return bool(filesystem.exists(path))

    def is_file(self) -> bool:
        with self._access() as (filesystem, path):
            return bool(filesystem.isfile(path))

    def names(self) -> list[str]:
        """The finished entries of this folder; none if there is no such folder."""
        try:
            with self._access() as (filesystem, path):
                entries = filesystem.ls(path, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        names = (os.path.basename(entry) for entry in entries if entry.rstrip("/") != path)
        return sorted(name for name in names if not name.startswith(_UNFINISHED))

    def size(self) -> int:
        with self._access() as (filesystem, path):
            return int(filesystem.size(path))

    def read(self) -> bytes:
        with self._access() as (filesystem, path):
            return bytes(filesystem.cat_file(path))

    def read_array(self) -> NDArray[np.uint8]:
        """The same for a large file. NumPy's huge pages make this several times as fast."""
        with self._access() as (filesystem, path):
            if not self.is_local:
                return np.frombuffer(filesystem.cat_file(path), np.uint8)
            with open(path, "rb") as file:
                data = recycled_empty((os.fstat(file.fileno()).st_size,), np.uint8)
                return data[: file.readinto(data.data)]

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """Stream to a file that nothing refers to yet, and make it durable."""
        with self._access() as (filesystem, path), filesystem.open(path, "wb") as file:
            yield file
            if self.is_local:
                file.flush()
                os.fsync(file.fileno())

    def write(self, *pieces: Bytes) -> None:
        with self.writing() as file:
            for piece in pieces:
                file.write(piece)

    def publish(self, data: bytes, *, replace: bool) -> None:
        """Make a whole file appear at once. Raises FileExistsError unless `replace`."""
        if not self.is_local:
            with self._access() as (filesystem, path):
                filesystem.pipe_file(path, data, mode="overwrite" if replace else "create")
            return
        draft = self.unfinished_sibling()
        try:
            draft.write(data)
            (os.replace if replace else os.link)(draft.url, self.url)
        finally:
            draft.remove()
        if os.name == "posix":
            # The new name must outlast a power cut too.
            folder = os.open(os.path.dirname(self.url), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def move_to(self, target: "Location") -> None:
        if self.is_local:
            os.replace(self.url, target.url)
        else:
            with self._access() as (filesystem, path):
                for file in filesystem.find(path):
                    filesystem.cp_file(file, target.resolve()[1] + file.removeprefix(path))
            self.remove()

    def remove(self) -> None:
        """Remove this file or folder. Another process may be removing it, or adding to it."""
        if not self.is_local:
            filesystem, path = self.resolve()
            # One by one, because fsspec's rm would read brackets in a name as a pattern.
            for file in filesystem.find(path):
                filesystem.rm_file(file)
        elif os.path.isdir(self.url) and not os.path.islink(self.url):
            shutil.rmtree(self.url, onerror=_unless_raced)
        else:
            Path(self.url).unlink(missing_ok=True)


def _unless_raced(function: Any, path: str, failure: Any) -> None:
    """An entry that has gone needs no removing, and one that has just come is its writer's."""
    if failure[1].errno not in (errno.ENOENT, errno.ENOTEMPTY):
        raise failure[1]
