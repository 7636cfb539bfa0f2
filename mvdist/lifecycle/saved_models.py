"""Load a saved model from its folder or a registry, and publish one by hand."""

from typing import Any

from mvdist.errors import InputError
from mvdist.lifecycle.registry import Registry
from mvdist.lifecycle.versions import make_current
from mvdist.model.catalogue import make_estimator
from mvdist.model.estimator import Estimator
from mvdist.model.files import read_model
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import check_writable, require


def load_model(path: PathLike, version: int | None = None) -> Any:
    """Load a saved model, or a version from a registry.

    Nothing is unpickled, and no module that a file names is imported.

    Parameters
    ----------
    path : str or Path
        The folder or URL that `save` wrote, or that of a registry.
    version : int, optional
        For a registry, the version to load. By default it is the current one.

    Returns
    -------
    estimator
        The fitted estimator, of the class that was saved.

    Raises
    ------
    InputError
        If the path has no such model, or its method needs a package that is not installed.
    DamagedDataError
        If one of its files is missing or altered.

    Examples
    --------
    >>> import tempfile
    >>> import mvdist
    >>> from sklearn.datasets import load_linnerud
    >>> model = mvdist.CCA(1).fit(list(load_linnerud(return_X_y=True)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(folder)
    ...     mvdist.load_model(folder).correlations_.round(2)
    array([0.8])
    """
    folder, in_registry = Location.of(path), {}
    if require(folder, "model", "registry") == "registry":
        entry = Registry.read(folder).version(version)
        folder, in_registry = folder / entry.folder, {"registry_version": entry.number}
    elif version is not None:
        raise InputError(f"{folder} is one model; only a registry has versions")
    saved = read_model(folder)
    model = make_estimator(saved.method, saved.params).restore(saved.state)
    model.provenance_.update(in_registry)
    return model


def check_registry(registry: PathLike) -> None:
    """Raise now what `publish_model` would raise about a path after a long fit.

    Parameters
    ----------
    registry : str or Path
        The folder or URL of a registry, which need not exist yet.

    Raises
    ------
    InputError
        If the path has other files than a registry's.

    Examples
    --------
    >>> mvdist.check_registry("models")  # doctest: +SKIP
    """
    check_writable(Location.of(registry), "registry")


def publish_model(model: Estimator, registry: PathLike) -> int:
    """Add a fitted model to a registry as its current version, without any comparison.

    This lifts the pin of a rollback. Of several writers at once, each gets a version.

    Parameters
    ----------
    model : estimator
        A fitted estimator.
    registry : str or Path
        The registry's folder or URL. It is created if it does not exist.

    Returns
    -------
    int
        The number of the new version.

    Raises
    ------
    InputError
        If the model cannot be saved, or the path has other files than a registry's.

    Examples
    --------
    >>> mvdist.publish_model(model, "models")  # doctest: +SKIP
    1
    """
    saved = model.saved()
    record = {"method": saved.method, "corpus": model.provenance_["corpus"]}
    state = Registry.read(Location.of(registry))
    return make_current(state, lambda latest: latest.add(saved, record, promote=True))
