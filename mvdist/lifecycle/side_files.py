"""The files beside each version's model, in which a retraining run leaves things for the next.

A run can make all of them again, so one that cannot be read costs a note and not the run.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mvdist.errors import InputError
from mvdist.lifecycle.cached_source import Choices, has_settings
from mvdist.lifecycle.gate.judges import AnyProfile
from mvdist.lifecycle.gate.wild_rows import Limits
from mvdist.lifecycle.registry import KEPT_FILE, Registry, Version
from mvdist.lifecycle.release_0_2 import upgrade_header
from mvdist.model.catalogue import decoding_with_methods
from mvdist.storage.location import Location
from mvdist.storage.serialiser import Packed, unpack

_PROFILE_FILE, _LIMITS_FILE = "profile.bin", "limits.bin"
_WITHOUT_IT = {
    KEPT_FILE: "its landmarks and other choices could not be kept",
    _PROFILE_FILE: "usual rows were measured again, on the present held-out rows",
    _LIMITS_FILE: "its limits on wild rows could not be kept",
}


@dataclass
class SideFiles:
    """Reads a registry's side files for one run, and collects `notes` on those that it cannot."""

    registry: Registry
    notes: list[str] = field(default_factory=list)

    def profile(self) -> AnyProfile | None:
        """Return what the current version takes for usual rows, if it has that on file."""
        return self._read(self.registry.version(), _PROFILE_FILE)

    def limits(self) -> Limits:
        """Return each view's limit on wild rows: the current version's, or else the newest's."""
        limits: Limits = {}
        for version in reversed(self._versions()):
            limits |= self._read(version, _LIMITS_FILE) or {}
        return limits

    def choices(self, still_apply: Callable[[Version], bool]) -> dict[str, Choices]:
        """Return the current version's choices and then the newest's, by the folder that has them.

        Those of mvdist 0.2 do not say what settings they were made for, so they are returned only
        if `still_apply` is true of their version.
        """
        found: dict[str, Choices] = {}
        for version in self._versions():
            folder = version.record.get("kept_in") or version.folder
            choices = found.get(folder) or self._read(version, KEPT_FILE)
            if choices and (all(map(has_settings, choices)) or still_apply(version)):
                found[folder] = choices
        return found

    def _versions(self) -> list[Version]:
        numbers = dict.fromkeys((self.registry.current, self.registry.newest))
        return [self.registry.version(number) for number in numbers if number]

    def _read(self, version: Version, name: str) -> Any:
        """Return a file's value, or None if the version never had it or it cannot be read."""
        places: tuple[Location, ...] = (self.registry.root / version.folder / name,)
        if name == KEPT_FILE:
            places = self.registry.choice_files(version.record.get("kept_in") or version.folder)
        try:
            data = _first_that_exists(places)
            return decoding_with_methods(lambda: unpack(data, name, upgrade_header))
        except FileNotFoundError:
            if name not in _files_of(version):
                return None
            fault = "it is missing"
        except InputError as error:
            fault = str(error)
        self.notes.append(
            f"{places[0]} of version {version.number} could not be read: {fault}. So "
            f"{_WITHOUT_IT[name]}. The next version gets a new file; to go on from the old one, "
            f"restore it from a copy and promote version {version.number}."
        )
        return None


def files_to_write(
    profile: AnyProfile | None,
    limits: Limits,
    choices: Choices,
    earlier: dict[str, Choices],
) -> tuple[dict[str, bytes], str | None]:
    """Return a new version's side files by name, and the folder that has its choices, if any does.

    `earlier` is what `SideFiles.choices` returned.
    """
    values = {_PROFILE_FILE: profile, _LIMITS_FILE: limits, KEPT_FILE: choices}
    shared = next((folder for folder, old in earlier.items() if _can_share(old, choices)), None)
    if shared:
        del values[KEPT_FILE]
    return {name: Packed(value).to_bytes(name) for name, value in values.items()}, shared


def _can_share(old: Choices, new: Choices) -> bool:
    is_same = old.keys() == new.keys() and all(old[key] is new[key] for key in old)
    # Only landmarks are large enough to be worth sharing between versions.
    return is_same and any(len(choice.rows) for choice in new.values())


def _first_that_exists(places: tuple[Location, ...]) -> bytes:
    try:
        return places[0].read()
    except FileNotFoundError:
        return places[-1].read()


def _files_of(version: Version) -> set[str]:
    """Return the names of the side files that a version is known to have been published with."""
    record = version.record
    if "holdout" not in record:
        return set()
    # mvdist 0.2 recorded no giant groups, wrote no limits, and wrote choices only if it made any.
    if "giant_groups" in record:
        return set(_WITHOUT_IT)
    return {_PROFILE_FILE, KEPT_FILE} if record["kept_landmarks"] else {_PROFILE_FILE}
