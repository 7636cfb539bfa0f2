"""A model's state as JSON and named arrays. Only the types listed here can be built from a file."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mvdist.data.base import ImageSpec, ViewSpec
from mvdist.errors import InputError
from mvdist.features.kernels import Kernel, KernelColumns
from mvdist.features.maps import Chain, Confounding, Projection, Rescale, ScaleColumns
from mvdist.methods.clustering.centres import Points
from mvdist.methods.cotraining.background import Pair, Side
from mvdist.methods.cotraining.disagreement import Detector
from mvdist.methods.cotraining.leading import UnitRows, WithinReach
from mvdist.methods.cotraining.view_entropy import References
from mvdist.methods.latent.density import Density
from mvdist.methods.networks.histograms import Network
from mvdist.methods.svm.banks import Bank, Factor
from mvdist.methods.svm.heads import Head, Heads
from mvdist.model.estimator_states import restored, stored

# These names and their classes' fields are part of the file format.
_RECORDS: dict[str, Any] = {
    "view": ViewSpec,
    "chain": Chain,
    "projection": Projection,
    "rescale": Rescale,
    "kernel": Kernel,
    "kernel_columns": KernelColumns,
    "density": Density,
    "points": Points,
    "confounding": Confounding,
    "scale_columns": ScaleColumns,
    "unit_rows": UnitRows,
    "within_reach": WithinReach,
    "detector": Detector,
    "view_pair": Pair,
    "pair_side": Side,
    "references": References,
    "factor": Factor,
    "bank": Bank,
    "head": Head,
    "heads": Heads,
    "images": ImageSpec,
    "network": Network,
}
_NAMES = {record: name for name, record in _RECORDS.items()}


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """The JSON form of a value. Its arrays are added to `arrays` and referred to by name."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return {"objects": encode(value.tolist(), arrays)}
    if isinstance(value, sparse.csr_array):
        return {"csr": encode([(value.data, value.indices, value.indptr), value.shape], arrays)}
    if isinstance(value, pd.DataFrame):
        return encode(value.to_dict(), arrays)
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": [[key, encode(item, arrays)] for key, item in value.items()]}
    if type(value) in _NAMES:
        content = {own.name: encode(getattr(value, own.name), arrays) for own in fields(value)}
        return {_NAMES[type(value)]: content}
    if hasattr(value, "get_params"):
        return {"estimator": encode(stored(value), arrays)}
    raise InputError(f"a {type(value).__name__} cannot be saved without pickle; use a plain value")


def decode(value: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return arrays[content]
    if kind == "objects":
        return np.array(decode(content, arrays), dtype=object)
    if kind == "csr":
        return sparse.csr_array(*decode(content, arrays))
    if kind == "tuple":
        return tuple(decode(content, arrays))
    if kind == "dict":
        return {key: decode(item, arrays) for key, item in content}
    # 0.2.0 wrote "sklearn", with more attributes, and cannot rebuild an estimator from fewer.
    if kind in ("estimator", "sklearn"):
        return restored(decode(content, arrays))
    if kind not in _RECORDS:
        raise InputError(f"the model holds a {kind!r}, which this mvdist lacks; upgrade mvdist")
    return _RECORDS[kind](**{name: decode(item, arrays) for name, item in content.items()})
