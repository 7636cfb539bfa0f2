"""A model's folder: model.json and one file of arrays. docs/storage.md gives the format."""

import hashlib
import io
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvdist.errors import DamagedDataError
from mvdist.model.encoding import decode, encode
from mvdist.storage.documents import encode_document, read_document
from mvdist.storage.location import Location
from mvdist.storage.ownership import claim

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SavedModel:
    method: str
    params: dict[str, Any]
    state: dict[str, Any]


def write_model(folder: Location, model: SavedModel) -> None:
    """model.json is replaced last and at once, so an interrupted save leaves the earlier model."""
    arrays: dict[str, Any] = {}
    params = {name: encode(value, arrays) for name, value in model.params.items()}
    state = {name: encode(value, arrays) for name, value in model.state.items()}
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    digest = hashlib.sha256(packed.getbuffer()).hexdigest()
    content = {"method": model.method, "params": params, "arrays": digest, "state": state}

    claim(folder, "model")
    earlier = digest
    with suppress(DamagedDataError):
        earlier = read_document(folder / "model.json", FORMAT_VERSION)["arrays"]
    _arrays_file(folder, digest).publish(packed.getvalue(), replace=True)
    (folder / "model.json").publish(encode_document(content, FORMAT_VERSION), replace=True)
    if earlier != digest:
        _arrays_file(folder, earlier).remove()


def read_model(folder: Location) -> SavedModel:
    document = read_document(folder / "model.json", FORMAT_VERSION)
    file = _arrays_file(folder, document["arrays"])
    try:
        packed = file.read()
    except FileNotFoundError:
        raise DamagedDataError(f"{file} is missing; restore it from a copy") from None
    if hashlib.sha256(packed).hexdigest() != document["arrays"]:
        raise DamagedDataError(f"{file} was cut short or altered; restore it from a copy")
    with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
        return SavedModel(
            document["method"],
            {name: decode(value, arrays) for name, value in document["params"].items()},
            {name: decode(value, arrays) for name, value in document["state"].items()},
        )


def _arrays_file(folder: Location, digest: str) -> Location:
    return folder / f"arrays-{int(digest[:16], 16):016x}.npz"
