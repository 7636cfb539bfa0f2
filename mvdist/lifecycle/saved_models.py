"""Load a saved model from its folder or a registry, and publish one by hand."""

from typing import Any

from mvdist.errors import InputError
from mvdist.lifecycle.registry import Registry
from mvdist.lifecycle.versions import changed
from mvdist.model.catalogue import make_estimator
from mvdist.model.estimator import Estimator
from mvdist.model.files import read_model
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import check_writable, require


def load_model(path: PathLike, version: int | None = None) -> Any:
    """Load a saved model, or a registry's current or given version. No file runs as code."""
    folder = Location.of(path)
    if require(folder, "model", "registry") == "registry":
        folder = folder / Registry.read(folder).version(version).folder
    elif version is not None:
        raise InputError(f"{folder} is one model; only a registry has versions")
    saved = read_model(folder)
    return make_estimator(saved.method, saved.params).restore(saved.state)


def check_registry(registry: PathLike) -> None:
    """Refuse a path that `publish_model` would refuse, before a long fit and not after it."""
    check_writable(Location.of(registry), "registry")


def publish_model(model: Estimator, registry: PathLike) -> int:
    """Make a fitted model a registry's current version, without the gate, and return its number."""
    saved = model.saved()
    record = {"method": saved.method, "corpus": model.provenance_["corpus"]}
    state = Registry.read(Location.of(registry))
    return changed(state, lambda own: own.add(saved, record, promote=True)).current
