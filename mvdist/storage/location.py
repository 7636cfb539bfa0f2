"""A path on a disk or an object store, with the few operations that mvdist relies on."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import fsspec
import numpy as np
from numpy.typing import NDArray

from mvdist.buffers import recycled_empty
from mvdist.errors import InputError, MvdistError
from mvdist.storage.atomic import link_new, put_new
from mvdist.storage.outages import outage_behind
from mvdist.storage.urls import hide_secrets, public_url, split_query

PathLike = str | os.PathLike[str]
Bytes = bytes | memoryview

UNFINISHED = ".mvdist-unfinished-"
_ERROR_KINDS = (FileNotFoundError, FileExistsError, NotADirectoryError, PermissionError, OSError)


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. It pickles as that text alone.

    `url` may hold a password or a signature: messages and records use `str(location)`.
    """

    url: str

    @classmethod
    def of(cls, path: "PathLike | Location") -> "Location":
        if isinstance(path, Location):
            return path
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"expected a path or a URL, got a {type(path).__name__}")
        text = os.fspath(path).removeprefix("file://")
        if "://" in text:
            address, query = split_query(text)
            return cls(address.rstrip("/") + query)
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        """The URL without its login and query, fit for logs and records."""
        return public_url(self.url)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __truediv__(self, name: str) -> "Location":
        address, query = split_query(self.url)
        return Location(f"{address}/{name}{query}")

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def name(self) -> str:
        return os.path.basename(split_query(self.url)[0])

    @property
    def parent(self) -> "Location":
        address, query = split_query(self.url)
        return Location(os.path.dirname(address) + query)

    def path_from(self, start: "Location") -> str:
        """The relative path from `start`, or the public URL if that is in another store."""
        if self.is_local and start.is_local:
            return os.path.relpath(self.url, start.url)
        # A URL's first three pieces are its scheme and its host or bucket.
        if str(self).split("/")[:3] == str(start).split("/")[:3]:
            return os.path.relpath(f"/{self}", f"/{start}")
        return str(self)

    def unfinished_sibling(self) -> "Location":
        """A fresh name beside this one, for work that is moved here once it is whole."""
        return self.parent / f"{UNFINISHED}{uuid.uuid4().hex}"

    def listed(self, path: str) -> "Location":
        """The location of a path that this one's file system has listed, below it or by a glob.

        A listing gives bare paths. The result has this URL's login, host and query again.
        """
        if self.is_local:
            return Location(path)
        folder, folder_path = self, split_query(self.resolve()[1])[0].rstrip("/")
        path = split_query(path)[0].rstrip("/")
        while folder_path and not f"{path}/".startswith(f"{folder_path}/"):
            folder, folder_path = folder.parent, folder_path.rpartition("/")[0]
        below = path.removeprefix(folder_path).lstrip("/")
        return folder / below if below else folder

    def hide_secrets(self, text: object) -> str:
        """A library's message or exception about this location, as text that is safe to show."""
        return hide_secrets(str(text), self.url)

    def resolve(self) -> tuple[Any, str]:
        """The fsspec file system and the path within it."""
        if self.is_local:
            return fsspec.filesystem("file", auto_mkdir=True), self.url
        try:
            filesystem, path = fsspec.url_to_fs(self.url)
        except (ImportError, ValueError) as error:
            extra = '; for S3, pip install ".[s3]" in mvdist\'s folder' * self.url.startswith("s3")
            raise InputError(f"cannot open {self}: {self.hide_secrets(error)}{extra}") from None
        # A cached listing would hide what other writers have committed.
        filesystem.invalidate_cache()
        return filesystem, path

    @contextmanager
    def access(self) -> Iterator[tuple[Any, str]]:
        """`resolve`, with any failure as an OSError that names this location and no secret."""
        filesystem = None
        try:
            filesystem, path = self.resolve()
            yield filesystem, path
        except MvdistError:
            raise
        except Exception as error:
            if filesystem and (outage_behind(error) or isinstance(error, EOFError)):
                # fsspec would hand out an FTP or SSH connection again although it is broken.
                filesystem.clear_instance_cache()
            is_named = not isinstance(error, OSError) or error.filename
            if self.is_local and is_named:
                raise
            # A traceback would show the cause's own message.
            raise self._named(error) from (error if str(self) == self.url else None)

    def unreachable(self, reason: BaseException) -> OSError:
        """The error for a failure of the network, which the flows try again."""
        return OSError(f"cannot reach {self}: {self.hide_secrets(reason) or type(reason).__name__}")

    def _named(self, error: Exception) -> OSError:
        if not isinstance(error, OSError):
            # Object stores' clients raise their own exceptions, such as for missing credentials.
            return self.unreachable(error)
        # fsspec reports a web server that is down as a missing file.
        if isinstance(error, FileNotFoundError) and (outage := outage_behind(error)):
            return self.unreachable(outage)
        kind = next(kind for kind in _ERROR_KINDS if isinstance(error, kind))
        return kind(error.errno, self.hide_secrets(error.strerror or error), str(self))

    def exists(self) -> bool:
        return os.path.exists(self.url) if self.is_local else bool(self._remote_type())

    def is_file(self) -> bool:
        if self.is_local:
            return os.path.isfile(self.url)
        # S3 answers 403 for an absent key to whoever may not list the bucket.
        with suppress(PermissionError):
            return self._remote_type() == "file"
        return False

    def _remote_type(self) -> str | None:
        """None if nothing is there. fsspec's `exists` and `isfile` also say so in an outage."""
        with suppress(FileNotFoundError, NotADirectoryError), self.access() as (filesystem, path):
            return str(filesystem.info(path)["type"])
        return None

    def names(self) -> list[str]:
        """The finished entries of this folder, sorted; none if there is no such folder."""
        return [name for name in self.entries() if not name.startswith(UNFINISHED)]

    def entries(self) -> list[str]:
        """The sorted names in this folder, drafts included; none if there is no such folder."""
        try:
            with self.access() as (filesystem, path):
                if self.is_local:
                    # fsspec would look up the details of every entry.
                    names = os.listdir(path)
                else:
                    entries = (entry.rstrip("/") for entry in filesystem.ls(path, detail=False))
                    names = [os.path.basename(entry) for entry in entries if entry != path]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(names)

    def files(self) -> list[str]:
        """The path from this folder of every file below it."""
        with self.access() as (filesystem, path):
            below = (file.removeprefix(path) for file in filesystem.find(path))
            return [file[1:] for file in below if file.startswith("/") and not file.endswith("/")]

    def size(self) -> int:
        with self.access() as (filesystem, path):
            return int(filesystem.size(path))

    def read(self) -> bytes:
        with self.access() as (filesystem, path):
            return bytes(filesystem.cat_file(path))

    def read_array(self) -> NDArray[np.uint8]:
        """The bytes of a large file. NumPy's huge pages make this faster than `read`."""
        with self.access() as (filesystem, path):
            if not self.is_local:
                return np.frombuffer(filesystem.cat_file(path), np.uint8)
            with open(path, "rb") as file:
                data = recycled_empty((os.fstat(file.fileno()).st_size,), np.uint8)
                return data[: file.readinto(data.data)]

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """Stream to a file that nothing refers to yet, and make it durable."""
        with self.access() as (filesystem, path), filesystem.open(path, "wb") as file:
            yield file
            if self.is_local:
                file.flush()
                os.fsync(file.fileno())

    def write(self, *pieces: Bytes) -> None:
        with self.writing() as file:
            for piece in pieces:
                file.write(piece)

    def publish(self, data: bytes, *, replace: bool) -> None:
        """Make a whole file appear at once.

        Unless `replace`, this raises FileExistsError if the name is taken, and InputError on a
        disk or store where two writers could both take it.
        """
        if not self.is_local:
            with self.access() as (filesystem, path):
                if replace:
                    filesystem.pipe_file(path, data)
                else:
                    put_new(filesystem, path, data, self.unfinished_sibling().name, str(self))
            return
        try:
            self._publish_on_disk(data, replace)
        except FileNotFoundError:
            # `remove_unfinished` has taken the draft.
            self._publish_on_disk(data, replace)

    def _publish_on_disk(self, data: bytes, replace: bool) -> None:
        draft = self.unfinished_sibling()
        try:
            draft.write(data)
            (os.replace if replace else link_new)(draft.url, self.url)
        finally:
            draft.remove()
        if os.name == "posix":
            # The new name must outlast a power cut too.
            folder = os.open(os.path.dirname(self.url), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def copy_to(self, target: "Location") -> None:
        """Copy this file within its store. An object store does so in one step."""
        with target.access() as (filesystem, path):
            filesystem.cp_file(self.resolve()[1], path)

    def remove_unfinished(self) -> None:
        """Remove the drafts that interrupted writers have left anywhere in this folder."""
        if not self.is_local:
            for file in self.files():
                if f"/{UNFINISHED}" in f"/{file}":
                    (self / file).remove()
            return
        for folder, subfolders, files in os.walk(self.url):
            for name in (*subfolders, *files):
                if name.startswith(UNFINISHED):
                    Location(os.path.join(folder, name)).remove()

    def remove(self) -> None:
        """Remove this file or folder. Another process may be removing it, or adding to it."""
        if not self.is_local:
            with self.access() as (filesystem, path):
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
