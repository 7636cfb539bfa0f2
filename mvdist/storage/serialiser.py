"""Values as JSON and named arrays: the one form of models, remembered choices and summaries.

None, numbers, text and lists are themselves in JSON. Every other value is an object with one key,
its tag: ``{"tuple": [1, 2]}``, ``{"array": "array0"}``, or a record's stable name with its fields.
Reading builds only classes that `storable` has declared, and imports nothing.
"""

import hashlib
import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.errors import DamagedDataError, InputError
from mvdist.records import UnknownRecordError, layout_of, storable_classes

Arrays = Mapping[str, NDArray[Any]]


class NotStorableError(InputError):
    """A value would not come back from a file as it went in."""


@dataclass(frozen=True)
class Tagged:
    """Content to store under a tag of the caller's, for which `decode` will be given a reader."""

    tag: str
    content: Any


class Encoder:
    """Turns values into JSON, and collects the arrays that the JSON refers to.

    Parameters
    ----------
    convert : callable, optional
        Applied to every value first, at any depth, to replace it by a storable one.

    Attributes
    ----------
    arrays : dict of str to ndarray
        The arrays met so far, not copied, by the names that the JSON has for them.
    versions : dict of str to int
        The version of each kind of record met so far.
    """

    def __init__(self, convert: Callable[[Any], Any] = lambda value: value) -> None:
        self._convert = convert
        self.arrays: dict[str, NDArray[Any]] = {}
        self.versions: dict[str, int] = {}

    def encode(self, value: Any) -> Any:
        """Return the JSON form of a value, or raise NotStorableError."""
        value = self._convert(value)
        kind: Any = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is tuple:
            return {"tuple": self.encode(list(value))}
        if kind is dict:
            return {"dict": [self.encode(list(item)) for item in value.items()]}
        if kind is np.ndarray and not value.dtype.hasobject:
            name = f"array{len(self.arrays)}"
            self.arrays[name] = value
            return {"array": name}
        if kind is np.ndarray and value.dtype == object and value.ndim == 1:
            return {"objects": self.encode(value.tolist())}
        if isinstance(value, np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
            return {"scalar": [value.dtype.name, value.item()]}
        if kind is type and value in (np.float32, np.float64):
            return {"dtype": value.__name__}
        if kind is sparse.csr_array:
            return {"csr": self.encode([(value.data, value.indices, value.indptr), value.shape])}
        if kind is Tagged:
            return {value.tag: self.encode(value.content)}
        if layout := layout_of(kind):
            self.versions[layout.name] = layout.version
            fields = layout.fields.items()
            return {layout.name: {key: self.encode(getattr(value, name)) for name, key in fields}}
        raise NotStorableError(
            f"a {kind.__name__} cannot be saved without pickle; use a plain value, or a dataclass "
            "that is declared with mvdist.storable"
        )


_READERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "dict": dict,
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "scalar": lambda parts: np.dtype(parts[0]).type(parts[1]),
    "dtype": lambda name: np.dtype(name).type,
    "csr": lambda parts: sparse.csr_array(*parts),
}


def decode(tree: Any, arrays: Arrays, readers: Mapping[str, Callable[[Any], Any]] = {}) -> Any:
    """Return the value that `Encoder.encode` turned into `tree` and `arrays`.

    `readers` has, for the tag of each `Tagged`, a function of its decoded content.
    """
    if isinstance(tree, list):
        return [decode(item, arrays, readers) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, content),) = tree.items()
    if tag == "array":
        return arrays[content]
    if reader := _READERS.get(tag) or readers.get(tag):
        return reader(decode(content, arrays, readers))
    record_class = storable_classes().get(tag)
    if not (layout := record_class and layout_of(record_class)):
        raise UnknownRecordError(
            f"it holds a {tag!r}, which this mvdist lacks; upgrade mvdist, or install the package "
            "that defines it"
        )
    in_code = {key: name for name, key in layout.fields.items()}
    if unknown := content.keys() - in_code.keys():
        raise InputError(
            f"it holds a {tag!r} with the field {min(unknown)!r}, which a later release added; "
            "upgrade mvdist, or the package that defines it"
        )
    return record_class(**{in_code[key]: decode(content[key], arrays, readers) for key in content})


class Packed:
    """One value, encoded, to be fingerprinted or written to a file of its own.

    Raises NotStorableError if the value would not come back as it is. `convert` is the `Encoder`'s.
    """

    def __init__(self, value: Any, convert: Callable[[Any], Any] = lambda value: value) -> None:
        encoder = Encoder(convert)
        self.tree = encoder.encode(value)
        self.arrays = list(encoder.arrays.values())
        self._versions = encoder.versions

    @property
    def n_bytes(self) -> int:
        """The size of the value's arrays."""
        return sum(array.nbytes for array in self.arrays)

    def fingerprint(self) -> str:
        """Return a hash of the value's contents, and of its records' names and versions."""
        digest = hashlib.sha256(json.dumps([self.tree, self._versions]).encode())
        for array in self.arrays:
            digest.update(f"{array.dtype.str}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()[:24]

    def to_bytes(self, label: str) -> bytes:
        """Return a line of JSON, the arrays as .npy and a checksum, for `unpack` with `label`."""
        buffer = io.BytesIO()
        buffer.write(json.dumps({"label": label, "value": self.tree}).encode() + b"\n")
        for array in self.arrays:
            np.save(buffer, array, allow_pickle=False)
        buffer.write(_checksum(buffer.getvalue()))
        return buffer.getvalue()


def packed_if_possible(value: Any) -> Packed | None:
    """Return the value encoded, or None if it is not storable."""
    try:
        return Packed(value)
    except NotStorableError:
        return None


def unpack(data: bytes, label: str, upgrade: Callable[[Any], Any] = lambda header: header) -> Any:
    """Return the value whose `Packed.to_bytes(label)` is `data`.

    `upgrade` may rewrite the file's first line of JSON, if an earlier release wrote it. Raises
    InputError, with a clause that says why, if the bytes are damaged or hold an unknown record.
    """
    if len(data) < 5 or data[-4:] != _checksum(data[:-4]):
        raise DamagedDataError("it was cut short or altered")
    buffer = io.BytesIO(data)
    arrays: dict[str, NDArray[Any]] = {}
    try:
        header = upgrade(json.loads(buffer.readline()))
        if header["label"] != label:
            raise DamagedDataError("it is a copy of another file")
        while buffer.tell() < len(data) - 4:
            arrays[f"array{len(arrays)}"] = np.load(buffer, allow_pickle=False)
        return decode(header["value"], arrays)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"another release wrote it ({error})") from error


def _checksum(data: bytes) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(4, "little")
