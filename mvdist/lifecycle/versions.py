"""What an operator does to a registry: list its versions, choose one, and remove old ones."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mvdist.errors import ConcurrentWriteError, InputError
from mvdist.lifecycle.registry import Registry
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import require


def list_models(registry: PathLike) -> list[dict[str, Any]]:
    """Each version's number, time, status, lineage and metrics, oldest first."""
    state = _opened(registry)
    served = state.once_current(min(state.current, state.oldest))

    def status(number: int, outcome: str) -> str:
        if number == state.current:
            return "pinned" if state.pinned else "current"
        return "earlier" if number in served else outcome

    return [
        {"version": own.number, "created": own.created}
        | {"status": status(own.number, own.record.get("outcome", "earlier"))}
        | own.record
        for own in state.versions()
    ]


def current_version(registry: PathLike) -> int:
    """The number of the version that `load_model` gives now. It reads no model."""
    return _opened(registry).version().number


def rollback(registry: PathLike, version: int | None = None) -> int:
    """Go back to this version, or to the last one that was current before, and return its number.

    It stays current, whatever later runs find, until `promote` is called.
    """

    def step_back(state: Registry) -> Registry:
        if version is not None:
            return state.point_at(version, pinned=True)
        earlier = state.succession()[:-1]
        if not earlier:
            raise InputError(f"{state.root} has no version that was current before {state.current}")
        return state.point_at(earlier[-1], pinned=True)

    return changed(_opened(registry), step_back).current


def promote(registry: PathLike, version: int) -> int:
    """Make this version current without asking the gate, and let later runs replace it."""
    return changed(_opened(registry), lambda state: state.point_at(version, pinned=False)).current


def prune_models(registry: PathLike, keep: int) -> list[int]:
    """Remove all but the newest `keep` versions and the current one, and return those removed."""
    if keep < 1:
        raise InputError(f"keep at least 1 version, not {keep}")
    before = _opened(registry)
    numbers = {own.number for own in before.versions()}
    after = changed(before, lambda state: state.prune(keep))
    return sorted(numbers - {own.number for own in after.versions()})


def changed(state: Registry, change: Callable[[Registry], Registry]) -> Registry:
    """Apply a change to whatever the registry has become, however many writers race."""
    while True:
        with suppress(ConcurrentWriteError):
            return change(state)
        state = Registry.read(state.root)


def _opened(registry: PathLike) -> Registry:
    root = Location.of(registry)
    require(root, "registry")
    return Registry.read(root)
