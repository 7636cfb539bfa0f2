"""What a run takes from a version in the registry, and leaves beside the next one."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mvdist.data.base import Corpus
from mvdist.errors import InputError, listing
from mvdist.lifecycle.catalogue import load_model
from mvdist.lifecycle.class_faults import ClassProfile
from mvdist.lifecycle.faults import Profile
from mvdist.lifecycle.incremental import Choice
from mvdist.lifecycle.judges import ClassJudge, SpaceJudge, judge_of
from mvdist.lifecycle.packing import Packed, UnpackableError, unpack
from mvdist.lifecycle.registry import KEPT_FILE, Registry, Version
from mvdist.lifecycle.wild_rows import Limits
from mvdist.model.classifier import Classifier
from mvdist.storage.location import Location

_PROFILE, _LIMITS = "profile.bin", "limits.bin"

# What fits kept, by the folder that holds it.
Kept = dict[str, dict[str, Choice]]


@dataclass(frozen=True)
class Current:
    version: Version
    model: Any
    judge: SpaceJudge | ClassJudge
    profile: Profile | ClassProfile | None

    @classmethod
    def of(cls, registry: Registry, corpus: Corpus, estimator: Any) -> "Current | None":
        if not registry.current:
            return None
        version = registry.version()
        model = load_model(registry.root.url, version.number)
        if differing := [
            view
            for view, spec in model.views_.items()
            if view not in corpus.views or corpus.views[view].column_names != spec.column_names
        ]:
            raise InputError(
                f"the current model in {registry.root} was fitted to other columns in view "
                f"{listing(differing)} than this corpus has; give the job a registry of its own"
            )
        if isinstance(model, Classifier) != isinstance(estimator, Classifier):
            raise InputError(
                f"the current model in {registry.root} is a {type(model).__name__}, which cannot "
                f"be compared with a {type(estimator).__name__}; give the job a registry of its own"
            )
        profile = _read(registry.root / version.folder / _PROFILE, _PROFILE)
        return cls(version, model, judge_of(model, corpus), profile)


def earlier_choices(registry: Registry) -> Kept:
    """Those of the current version, and then those of a newer one that is not in use."""
    numbers = (registry.current, registry.newest) if registry.current else ()
    versions = map(registry.version, numbers)
    folders = dict.fromkeys(own.record.get("kept_in") or own.folder for own in versions)
    return {folder: kept for folder in folders if (kept := _read_choices(registry, folder))}


def earlier_limits(registry: Registry) -> Limits:
    """Each view's limit on wild rows: the current version's, or else the newest one's."""
    limits: Limits = {}
    for number in dict.fromkeys((registry.newest, registry.current)) if registry.current else ():
        limits |= _read(registry.root / registry.version(number).folder / _LIMITS, _LIMITS) or {}
    return limits


def side_files(
    profile: Profile | ClassProfile | None,
    limits: Limits,
    choices: dict[str, Choice],
    earlier: Kept,
) -> tuple[dict[str, bytes], str | None]:
    """The files to put beside a model, and the folder that has its choices already, if one does."""
    files = {
        _PROFILE: Packed(profile).to_bytes(_PROFILE),
        _LIMITS: Packed(limits).to_bytes(_LIMITS),
    }
    # Only landmarks are large enough to be worth sharing between versions.
    for folder, own in earlier.items() if any(len(c.rows) for c in choices.values()) else ():
        if own.keys() == choices.keys() and all(own[key] is choices[key] for key in own):
            return files, folder
    return files | ({KEPT_FILE: Packed(choices).to_bytes(KEPT_FILE)} if choices else {}), None


def _read_choices(registry: Registry, folder: str) -> Any:
    inside, outside = registry.choice_files(folder)
    return _read(inside, KEPT_FILE) or _read(outside, KEPT_FILE)


def _read(file: Location, name: str) -> Any:
    """None if it is absent or damaged, for a run can make it again."""
    with suppress(FileNotFoundError, UnpackableError):
        return unpack(file.read(), name)
    return None
