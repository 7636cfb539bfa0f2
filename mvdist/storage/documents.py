"""Versioned, checksummed JSON documents, and the numbered journals made of them."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from math import isfinite
from typing import Any

from mvdist.errors import ConcurrentWriteError, DamagedDataError, InputError
from mvdist.storage.location import Location
from mvdist.version import __version__

Document = dict[str, Any]

_HINT = ".latest.json"


def encode_document(content: Document, format_version: int, indent: int | None = 1) -> bytes:
    """Return `content` as JSON, with the format version, the time and a checksum added."""
    document = {
        "format_version": format_version,
        "mvdist_version": __version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **content,
    }
    return json.dumps({**document, "checksum": _checksum(document)}, indent=indent).encode()


def read_document(location: Location, format_version: int) -> Document:
    """Read a document of at most the given format version."""
    return decode_document(read_required(location), location, format_version)


def read_required(location: Location) -> bytes:
    """Read a file whose absence is damage."""
    try:
        return location.read()
    except FileNotFoundError:
        raise DamagedDataError(f"{location} is missing; restore it from a copy") from None


def decode_document(data: bytes, location: Location, format_version: int) -> Document:
    """Parse and check the bytes that were read from `location`."""
    try:
        document = json.loads(data)
        written_as = int(document["format_version"])
    except (ValueError, KeyError, TypeError):
        raise DamagedDataError(f"{location} is unreadable; restore it from a copy") from None
    if written_as > format_version:
        raise InputError(
            f"{location} has format version {written_as}, and this mvdist reads up to "
            f"{format_version}; upgrade mvdist"
        )
    if document.pop("checksum", None) != _checksum(document):
        raise DamagedDataError(f"{location} was altered; restore it from a copy")
    return document


def _checksum(document: Document) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Journal:
    """Documents numbered from 1. Creating the next number is the atomic commit."""

    folder: Location
    format_version: int
    indent: int | None = 1

    def numbers(self) -> list[int]:
        matches = (re.fullmatch(r"(\d{8})\.json", name) for name in self.folder.names())
        return [int(match[1]) for match in matches if match]

    def latest(self) -> int:
        """The newest number, or 0 for an empty journal."""
        number = self._hinted_number() or max(self.numbers(), default=0)
        while self.entry(number + 1).is_file():
            number += 1
        return number

    def _hinted_number(self) -> int:
        """A recent number, which spares listing a long journal; 0 if there is no usable hint."""
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            number = int((self.folder / _HINT).read())
            if self.entry(number).is_file():
                return number
        return 0

    def remove_hint(self) -> None:
        (self.folder / _HINT).remove()

    def read(self, number: int) -> Document:
        return read_document(self.entry(number), self.format_version)

    def commit(self, number: int, content: Document) -> None:
        data = encode_document(content, self.format_version, self.indent)
        try:
            self.entry(number).publish(data, replace=False)
        except FileExistsError:
            # An object store's client may retry a write that had in fact landed.
            if self.entry(number).read() != data:
                raise ConcurrentWriteError(
                    f"another writer committed {self.entry(number)} first; nothing was changed, "
                    "so retry"
                ) from None
        # A hint that is stale, torn or absent costs only time.
        with suppress(OSError):
            (self.folder / _HINT).write(b"%d" % number)

    def entry(self, number: int) -> Location:
        return self.folder / f"{number:08d}.json"


def plain(value: Any) -> Any:
    """Convert a value to the types of strict JSON. NaN and infinities become None."""
    if hasattr(value, "to_dict"):
        value = value.to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else repr(value)
