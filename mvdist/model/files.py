"""Write and read a model's folder: model.json and one file of arrays.

docs/reference/storage.md gives the format.
"""

import hashlib
import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mvdist.errors import DamagedDataError, InputError
from mvdist.model.catalogue import decoding_with_methods, method_class, package_of, saved_class
from mvdist.model.estimator_states import restored, stored
from mvdist.records import layout_of
from mvdist.storage.documents import encode_document, read_document, read_required
from mvdist.storage.location import Location
from mvdist.storage.ownership import claim
from mvdist.storage.serialiser import Encoder, Tagged, decode

FORMAT_VERSION = 1
# 0.2.0 wrote "sklearn", with more attributes, and cannot rebuild an estimator from fewer.
_READERS = {"estimator": restored, "sklearn": restored}


@dataclass(frozen=True)
class SavedModel:
    """What a model's files hold: the method's name, its parameters and its fitted attributes."""

    method: str
    params: dict[str, Any]
    state: dict[str, Any]


def write_model(folder: Location, model: SavedModel) -> None:
    """Write a model, or raise InputError and write nothing if it could not be read back.

    model.json is replaced last and at once, so an interrupted save leaves the earlier model.
    """
    encoder = Encoder(_storable_form)
    params = {name: encoder.encode(value) for name, value in model.params.items()}
    state = {name: encoder.encode(value) for name, value in model.state.items()}
    _require_readable(model.method, params | state, encoder.arrays)
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **encoder.arrays)
    digest = hashlib.sha256(packed.getbuffer()).hexdigest()
    content = {"method": model.method, "params": params, "arrays": digest, "state": state}
    if package := package_of(method_class(model.method)):
        content["package"] = package

    claim(folder, "model")
    earlier = digest
    with suppress(DamagedDataError):
        earlier = read_document(folder / "model.json", FORMAT_VERSION)["arrays"]
    _arrays_file(folder, digest).publish(packed.getvalue(), replace=True)
    (folder / "model.json").publish(encode_document(content, FORMAT_VERSION), replace=True)
    if earlier != digest:
        _arrays_file(folder, earlier).remove()


def read_model(folder: Location) -> SavedModel:
    """Read a model's files, after checking them and that its method is installed."""
    document = read_document(folder / "model.json", FORMAT_VERSION)
    file = _arrays_file(folder, document["arrays"])
    packed = read_required(file)
    if hashlib.sha256(packed).hexdigest() != document["arrays"]:
        raise DamagedDataError(f"{file} was cut short or altered; restore it from a copy")

    def decoded(part: str) -> dict[str, Any]:
        return {name: decode(tree, arrays, _READERS) for name, tree in document[part].items()}

    try:
        saved_class(document["method"], document.get("package"))
        with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
            params, state = decoding_with_methods(lambda: (decoded("params"), decoded("state")))
    except InputError as error:
        raise type(error)(f"the model in {folder} cannot be loaded: {error}") from error
    return SavedModel(document["method"], params, state)


def _storable_form(value: Any) -> Any:
    """Return what a model file holds in place of a value, where its exact type does not matter."""
    if layout_of(type(value)):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pd.DataFrame):
        return value.to_dict()
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return tuple(value)
    if hasattr(value, "get_params"):
        return Tagged("estimator", stored(value))
    return value


def _require_readable(method: str, trees: dict[str, Any], arrays: dict[str, Any]) -> None:
    for name, tree in trees.items():
        try:
            # `stored` has tried scikit-learn's estimators already.
            decode(tree, arrays, {"estimator": dict})
        except (TypeError, ValueError) as error:
            raise InputError(
                f"this {method} was not saved, because its {name} could not be loaded: {error}"
            ) from error


def _arrays_file(folder: Location, digest: str) -> Location:
    return folder / f"arrays-{int(digest[:16], 16):016x}.npz"
