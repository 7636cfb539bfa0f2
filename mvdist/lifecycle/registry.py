"""A registry: immutable numbered models, and a journal whose last entry names the current one."""

import errno
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from posixpath import basename

from mvdist.errors import ConcurrentWriteError, InputError
from mvdist.model.files import SavedModel, write_model
from mvdist.storage.documents import Document, Journal
from mvdist.storage.location import Location
from mvdist.storage.ownership import claim

FORMAT_VERSION = 1
# What a fit keeps for later fits. Later versions share it, under the record's key "kept_in".
KEPT_FILE = "kept.bin"
# The fields of a `Registry` that each entry of its journal has under the same name.
_STATE = ("newest", "oldest", "pinned", "embedded")


@dataclass(frozen=True)
class Version:
    """One model of a registry, in a `folder` relative to it, with its lineage in `record`."""

    number: int
    folder: str
    created: str
    record: Document = field(default_factory=dict)


@dataclass(frozen=True)
class Registry:
    """A registry as journal entry `entry` left it. A change fails if there is a later entry.

    Attributes
    ----------
    current, newest : version numbers, or 0 if there is none
    oldest : the versions before this one were pruned, except for `current` and `embedded`
    pinned : whether a rollback keeps retraining from changing the current version
    embedded : the version whose vectors the user says that an index holds, or 0
    """

    root: Location
    entry: int = 0
    current: int = 0
    newest: int = 0
    oldest: int = 1
    pinned: bool = False
    embedded: int = 0

    @classmethod
    def read(cls, root: Location) -> "Registry":
        """Return the registry's latest state. A folder that does not exist gives an empty one."""
        number = _journal(root).latest()
        if not number:
            return cls(root)
        entry = _journal(root).read(number)
        state = {"newest": entry["version"]} | {key: entry[key] for key in _STATE if key in entry}
        return cls(root, number, entry["version"], **state)

    def version(self, number: int | None = None) -> Version:
        """The given version, or the current one."""
        wanted = self.current if number is None else number
        if not self.newest:
            raise InputError(f"the registry at {self.root} has no model yet")
        if wanted not in self._spared and wanted not in range(self.oldest, self.newest + 1):
            fate = "was pruned" if wanted in range(1, self.oldest) else "does not exist"
            raise InputError(
                f"the registry at {self.root} has no version {wanted!r}: it {fate}, and the newest "
                f"is {self.newest}"
            )
        # Each later version took at least one entry.
        entries = self._entries(self.entry - (self.newest - wanted))
        return next(added for added in map(_added, entries) if added and added.number == wanted)

    def versions(self) -> list[Version]:
        """Return the versions that have not been pruned, oldest first."""
        added = filter(None, map(_added, self._entries(self.entry)))
        kept = list(takewhile(lambda version: version.number >= self.oldest, added))
        return [self.version(n) for n in self._spared if n < self.oldest] + kept[::-1]

    def once_current(self, since: int) -> set[int]:
        """The versions that have been current since version `since` was added."""
        numbers = set()
        for entry in self._entries(self.entry):
            numbers.add(entry["version"])
            if (added := _added(entry)) and added.number <= since:
                break
        return numbers

    def succession(self) -> list[int]:
        """The versions that led up to the current one, without those that a rollback undid."""
        line: list[int] = []
        for entry in reversed(list(self._entries(self.entry))):
            if entry["version"] in line:
                line = line[: line.index(entry["version"])]
            elif entry.get("action") == "rollback":
                line = [number for number in line[:-1] if number < entry["version"]]
            line.append(entry["version"])
        return list(filter(self._has, line))

    def add(
        self, model: SavedModel, record: Document, promote: bool, extras: Mapping[str, bytes] = {}
    ) -> "Registry":
        """Add a version, with `extras` as further files. It is whole before an entry names it."""
        claim(self.root, "registry")
        number, folder = self.newest + 1, f"models/{self.entry + 1:08d}-{uuid.uuid4().hex}"
        try:
            write_model(self.root / folder, model)
            for name, content in extras.items():
                (self.root / folder / name).publish(content, replace=False)
        except (OSError, InputError) as error:
            (self.root / folder).remove()
            # Whoever commits an entry clears away the other folders that were meant for it.
            if _journal(self.root).latest() > self.entry:
                raise ConcurrentWriteError(f"another writer changed {self.root}; retry") from error
            raise
        after = replace(self, newest=number)
        after = replace(after, current=number, pinned=False) if promote else after
        added = {"version": number, "model": folder, "record": record}
        try:
            return after._commit("publish", folder if promote else self.version().folder, added)
        except ConcurrentWriteError:
            (self.root / folder).remove()
            raise

    def point_at(self, number: int, pinned: bool) -> "Registry":
        """Make a version current: by a rollback if `pinned`, and otherwise by a promotion."""
        after = replace(self, current=number, pinned=pinned)
        return after._commit("rollback" if pinned else "promote", self.version(number).folder)

    def mark_embedded(self, number: int | None) -> "Registry":
        """Record that an index holds the vectors of this version, or of the current one."""
        after = replace(self, embedded=self.version(number).number)
        return after._commit("embedded", self.version().folder)

    def prune(self, keep: int) -> "Registry":
        """Remove every leftover, and all but the newest `keep`, current and embedded versions."""
        after = replace(self, oldest=max(self.oldest, self.newest - keep + 1))
        self.root.remove_unfinished()
        kept, folder = after.versions(), self.version().folder
        try:
            after = after._commit("prune", folder)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # The entry needs room, so the order is turned round. Nobody else can commit either.
            self._remove_others(kept)
            _journal(self.root).remove_hint()
            after = after._commit("prune", folder)
        after._remove_others(kept)
        return after

    def _remove_others(self, kept: list[Version]) -> None:
        """Remove every other version. Choices that these versions share move to `kept/`."""
        whole = {version.folder for version in kept}
        shared = {version.record.get("kept_in") for version in kept}
        for name in (self.root / "models").names():
            folder = f"models/{name}"
            # A folder that is meant for a later entry is still being written.
            if folder in whole or _meant_for(name) > self.entry:
                continue
            if folder in shared:
                self._move_choices_out(folder)
            (self.root / folder).remove()
        needed = {self.choice_files(folder)[1].name for folder in shared if folder}
        for name in set((self.root / "kept").names()) - needed:
            (self.root / "kept" / name).remove()

    def choice_files(self, folder: str) -> tuple[Location, Location]:
        """Where the choices of the version in `folder` lie before it is pruned, and after."""
        return self.root / folder / KEPT_FILE, self.root / "kept" / f"{basename(folder)}.bin"

    def _move_choices_out(self, folder: str) -> None:
        inside, outside = self.choice_files(folder)
        # The other files go first, to make room on a full disk.
        for name in set(inside.parent.names()) - {inside.name}:
            (inside.parent / name).remove()
        with suppress(FileNotFoundError):
            outside.publish(inside.read(), replace=True)

    @property
    def _spared(self) -> list[int]:
        """The versions that no pruning removes, in order."""
        return sorted({self.current, self.embedded} - {0})

    def _has(self, number: int) -> bool:
        return number in self._spared or number >= self.oldest

    def _entries(self, last: int) -> Iterator[Document]:
        return map(_journal(self.root).read, range(last, 0, -1))

    def _commit(self, action: str, folder: str, added: Document | None = None) -> "Registry":
        state = {key: getattr(self, key) for key in _STATE}
        content = {"action": action, "version": self.current, "model": folder, "added": added}
        _journal(self.root).commit(self.entry + 1, content | state)
        prefix, new_folder = f"{self.entry + 1:08d}-", added and added["model"]
        for name in (self.root / "models").names():
            if name.startswith(prefix) and f"models/{name}" != new_folder:
                (self.root / "models" / name).remove()
        return replace(self, entry=self.entry + 1)


def _journal(root: Location) -> Journal:
    return Journal(root / "journal", FORMAT_VERSION)


def _added(entry: Document) -> Version | None:
    # An entry that names no action added the version that it points to.
    added = entry["added"] if "action" in entry else entry
    if added is None:
        return None
    return Version(added["version"], added["model"], entry["created"], added.get("record", {}))


def _meant_for(folder: str) -> int:
    entry, dash, _ = folder.partition("-")
    return int(entry) if dash and entry.isdecimal() else 0
