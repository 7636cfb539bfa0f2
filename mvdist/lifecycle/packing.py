"""Summaries as JSON and arrays. What cannot be written down exactly is refused, never guessed."""

import hashlib
import io
import json
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.data.store.chunks import checksum_of
from mvdist.lifecycle.stored_modules import MODULES, STORED_NAMES

# A file can name no class but the plain records of these packages.
_PACKAGES = tuple(
    f"mvdist.{name}"
    for name in ("corpus.block", "features.", "reductions.", "solvers.", "methods.", "retraining.")
)
_SEQUENCES = {"list": list, "tuple": tuple}


class UnpackableError(Exception):
    """A value that would not come back as it went in, or bytes that hold no value."""


class Packed:
    """A value as a JSON `tree` and the `arrays`, not copied, that it refers to."""

    def __init__(self, value: Any) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.tree = self._tree(value)

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.tree).encode())
        for array in self.arrays:
            digest.update(f"{array.dtype.str}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()[:24]

    def to_bytes(self, label: str) -> bytes:
        """A line of JSON, the arrays as .npy, and a checksum. Only `label` unpacks it."""
        buffer = io.BytesIO()
        buffer.write(json.dumps([label, len(self.arrays), self.tree]).encode() + b"\n")
        for array in self.arrays:
            np.save(buffer, array, allow_pickle=False)
        buffer.write(_checksum(buffer.getvalue()))
        return buffer.getvalue()

    def _tree(self, value: Any) -> Any:
        kind: Any = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in (list, tuple):
            return [kind.__name__, *map(self._tree, value)]
        if kind is dict:
            return ["dict", *map(self._tree, value.items())]
        if kind is np.ndarray and value.dtype == object:
            return ["objects", self._tree(value.shape), self._tree(value.ravel().tolist())]
        if kind is np.ndarray and value.dtype.kind in "biufU":
            self.arrays.append(value)
            return ["array", len(self.arrays) - 1]
        if isinstance(value, np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
            return ["scalar", value.dtype.name, value.item()]
        if kind is type and value in (np.float32, np.float64):
            return ["dtype", value.__name__]
        if kind is sparse.csr_array:
            parts = (value.data, value.indices, value.indptr)
            return ["csr", self._tree(parts), self._tree(value.shape)]
        if _is_record(kind):
            state = (
                kind._asdict(value) if isinstance(value, tuple) else getattr(value, "__dict__", {})
            )
            if isinstance(value, tuple) or state.keys() == {
                f.name for f in fields(value) if f.init
            }:
                return [
                    "record",
                    STORED_NAMES.get(kind.__module__, kind.__module__),
                    kind.__qualname__,
                    self._tree(dict(state)),
                ]
        raise UnpackableError(f"it holds a {kind.__name__}")


def unpack(data: bytes, label: str) -> Any:
    if len(data) < 5 or data[-4:] != _checksum(data[:-4]):
        raise UnpackableError("it fails its checksum")
    buffer = io.BytesIO(data)
    try:
        written_as, n_arrays, tree = json.loads(buffer.readline())
        if written_as != label:
            raise UnpackableError("it belongs elsewhere")
        return _value(tree, [np.load(buffer, allow_pickle=False) for _ in range(n_arrays)])
    except (ImportError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnpackableError(f"another release wrote it ({error})") from error


def _value(tree: Any, arrays: list[NDArray[Any]]) -> Any:
    if not isinstance(tree, list):
        return tree
    kind, parts = tree[0], [_value(part, arrays) for part in tree[1:]]
    match kind:
        case "dict":
            return dict(parts)
        case "array":
            return arrays[parts[0]]
        case "objects":
            return np.fromiter(parts[1], object, len(parts[1])).reshape(parts[0])
        case "scalar":
            return np.dtype(parts[0]).type(parts[1])
        case "dtype":
            return np.dtype(parts[0]).type
        case "csr":
            return sparse.csr_array(parts[0], shape=parts[1])
        case "record":
            module, name, state = parts
            record = module.startswith(_PACKAGES) and getattr(
                import_module(MODULES.get(module, module)), name
            )
            if not (isinstance(record, type) and _is_record(record)):
                raise UnpackableError(f"{module}.{name} is not a record")
            return record(**state)
    return _SEQUENCES[kind](parts)


def _is_record(kind: type) -> bool:
    plain = is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    return (
        plain
        and STORED_NAMES.get(kind.__module__, kind.__module__).startswith(_PACKAGES)
        and "." not in kind.__qualname__
    )


def _checksum(data: bytes) -> bytes:
    return checksum_of(data).to_bytes(4, "little")
