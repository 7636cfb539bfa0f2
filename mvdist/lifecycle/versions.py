"""What an operator does to a registry: list its versions, choose one, and remove old ones."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mvdist.errors import ConcurrentWriteError, InputError
from mvdist.lifecycle.index_versions import warn_if_index_breaks
from mvdist.lifecycle.registry import Registry
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import require


def list_models(registry: PathLike) -> list[dict[str, Any]]:
    """List a registry's versions, oldest first, without those that were pruned.

    Parameters
    ----------
    registry : str or Path
        The registry's folder or URL.

    Returns
    -------
    list of dict
        Each has the `version` number, the time it was `created`, the `method`, the `corpus`, and a
        `status`: "current", "pinned", "earlier", "rejected" or "waiting". One from `retrain` also
        has its `params`, numbers of rows, held-out measures and `comparison` with its `parent`.
        A shared space adds the `retrieval` comparison, and how its queries do in the `index`.
        `embedded` is True for the version that `mark_embedded` named.

    Raises
    ------
    InputError
        If there is no registry at that path.

    Examples
    --------
    >>> [version["status"] for version in mvdist.list_models("models")]  # doctest: +SKIP
    ['earlier', 'current', 'rejected']
    """
    state = _opened(registry)
    served = state.once_current(min(state.current, state.oldest, state.embedded or state.oldest))

    def status(number: int, outcome: str) -> str:
        if number == state.current:
            return "pinned" if state.pinned else "current"
        return "earlier" if number in served else outcome

    return [
        {"version": version.number, "created": version.created}
        | {"status": status(version.number, version.record.get("outcome", "earlier"))}
        | {"embedded": version.number == state.embedded}
        | version.record
        for version in state.versions()
    ]


def current_version(registry: PathLike) -> int:
    """Return the number of the version that `load_model` gives now, without reading a model.

    Parameters
    ----------
    registry : str or Path
        The registry's folder or URL.

    Returns
    -------
    int
        The version's number, counted from 1.

    Raises
    ------
    InputError
        If there is no registry at that path, or it has no model yet.

    Examples
    --------
    >>> mvdist.current_version("models")  # doctest: +SKIP
    2
    """
    return _opened(registry).version().number


def rollback(registry: PathLike, version: int | None = None) -> int:
    """Make an earlier version current again, and pin it.

    Later runs of `retrain` still add versions, but promote none until `promote` is called.

    Parameters
    ----------
    registry : str or Path
        The registry's folder or URL.
    version : int, optional
        The version to go back to. By default it is the one that was current before this one.

    Returns
    -------
    int
        The number of the version that is now current.

    Raises
    ------
    InputError
        If there is no such version, or it was pruned.

    Examples
    --------
    >>> mvdist.rollback("models")  # doctest: +SKIP
    1
    """

    def step_back(state: Registry) -> Registry:
        if version is not None:
            return state.point_at(version, pinned=True)
        earlier = state.succession()[:-1]
        if not earlier:
            raise InputError(f"{state.root} has no version that was current before {state.current}")
        return state.point_at(earlier[-1], pinned=True)

    return make_current(_opened(registry), step_back)


def promote(registry: PathLike, version: int) -> int:
    """Make a version current without comparing it, and lift the pin of any rollback.

    Parameters
    ----------
    registry : str or Path
        The registry's folder or URL.
    version : int
        Any version that `list_models` gives: a rejected or waiting one, or the current one too.

    Returns
    -------
    int
        The number of the version that is now current.

    Raises
    ------
    InputError
        If there is no such version, or it was pruned.

    Examples
    --------
    >>> mvdist.promote("models", 3)  # doctest: +SKIP
    3
    """
    return make_current(_opened(registry), lambda state: state.point_at(version, pinned=False))


def mark_embedded(registry: PathLike, version: int | None = None) -> int:
    """Say that your index now holds a version's vectors, from its `embed`.

    Later runs of `retrain` test their queries against that version's vectors, and say when it is
    time to embed again. Pruning keeps the version until another is named.

    Parameters
    ----------
    registry : str or Path
        The registry's folder or URL.
    version : int, optional
        The version that filled the index. By default it is the current one.

    Returns
    -------
    int
        That version's number.

    Raises
    ------
    InputError
        If there is no such version, or it was pruned.

    Examples
    --------
    >>> mvdist.mark_embedded("models", 3)  # doctest: +SKIP
    3
    """
    state = _opened(registry)
    return change_with_retries(state, lambda latest: latest.mark_embedded(version)).embedded


def prune_models(registry: PathLike, keep: int) -> list[int]:
    """Remove a registry's old versions for good. The current one and the embedded one stay.

    Parameters
    ----------
    registry : str or Path
        The registry's folder or URL.
    keep : int
        How many of the newest versions stay, 1 or more.

    Returns
    -------
    list of int
        The numbers of the versions that were removed, in order.

    Raises
    ------
    InputError
        If there is no registry at that path, or `keep` is below 1.

    Examples
    --------
    >>> mvdist.prune_models("models", keep=1)  # doctest: +SKIP
    [1, 2]
    """
    if keep < 1:
        raise InputError(f"keep at least 1 version, not {keep}")
    before = _opened(registry)
    numbers = {version.number for version in before.versions()}
    after = change_with_retries(before, lambda state: state.prune(keep))
    return sorted(numbers - {version.number for version in after.versions()})


def make_current(state: Registry, change: Callable[[Registry], Registry]) -> int:
    """Choose the current version by hand, and return its number. Warn if that breaks an index."""
    after = change_with_retries(state, change)
    warn_if_index_breaks(state, after)
    return after.current


def change_with_retries(state: Registry, change: Callable[[Registry], Registry]) -> Registry:
    """Apply a change to whatever the registry has become, however many writers race."""
    while True:
        with suppress(ConcurrentWriteError):
            return change(state)
        state = Registry.read(state.root)


def _opened(registry: PathLike) -> Registry:
    root = Location.of(registry)
    require(root, "registry")
    return Registry.read(root)
