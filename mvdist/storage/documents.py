"""Versioned, checksummed JSON documents, and the numbered journals made of them."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from math import isfinite
from typing import Any

from mvdist.errors import ConcurrentWriteError, DamagedDataError, InputError
from mvdist.storage.location import Location
from mvdist.version import __version__

Document = dict[str, Any]


def encode_document(content: Document, format_version: int) -> bytes:
    document = {
        "format_version": format_version,
        "mvdist_version": __version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **content,
    }
    return json.dumps({**document, "checksum": _checksum(document)}, indent=1).encode()


def read_document(location: Location, format_version: int) -> Document:
    """Read a document of at most the given format version."""
    try:
        document = json.loads(location.read())
        written_as = int(document["format_version"])
    except FileNotFoundError:
        raise DamagedDataError(f"{location} is missing; restore it from a copy") from None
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

    def numbers(self) -> list[int]:
        matches = (re.fullmatch(r"(\d{8})\.json", name) for name in self.folder.names())
        return [int(match[1]) for match in matches if match]

    def latest(self) -> int:
        """The newest number, or 0 for an empty journal."""
        return max(self.numbers(), default=0)

    def read(self, number: int) -> Document:
        return read_document(self.entry(number), self.format_version)

    def commit(self, number: int, content: Document) -> None:
        data = encode_document(content, self.format_version)
        try:
            self.entry(number).publish(data, replace=False)
        except FileExistsError:
            # An object store's client may retry a write that had in fact landed.
            if self.entry(number).read() != data:
                raise ConcurrentWriteError(
                    f"another writer committed {self.entry(number)} first; nothing was changed, "
                    "so retry"
                ) from None

    def entry(self, number: int) -> Location:
        return self.folder / f"{number:08d}.json"


def plain(value: Any) -> Any:
    """As strict JSON takes it."""
    if hasattr(value, "to_dict"):
        value = value.to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [plain(own) for own in value]
    if isinstance(value, float) and not isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else repr(value)
