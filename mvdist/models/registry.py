"""Immutable numbered models, and a journal whose last entry says which one is current."""

import uuid
from contextlib import suppress
from dataclasses import dataclass

from mvdist.errors import ConcurrentWriteError, InputError
from mvdist.models.files import SavedModel, write_model
from mvdist.storage.documents import Document, Journal
from mvdist.storage.location import Location
from mvdist.storage.ownership import claim

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Registry:
    root: Location

    @property
    def _journal(self) -> Journal:
        return Journal(self.root / "journal", FORMAT_VERSION)

    def entry(self, version: int | None = None) -> Document:
        """The last entry for this `version`, or for the current one, with its `model` folder."""
        for number in reversed(self._journal.numbers()):
            entry = self._journal.read(number)
            if version in (None, entry["version"]):
                return entry
        lacking = "model yet" if version is None else f"version {version}"
        raise InputError(f"the registry at {self.root} has no {lacking}")

    def publish(self, model: SavedModel) -> int:
        """The model is whole before an entry points to it. Racing writers each get a version."""
        claim(self.root, "registry")
        folder = f"models/{uuid.uuid4().hex}"
        write_model(self.root / folder, model)
        while True:
            version = self._journal.latest() + 1
            with suppress(ConcurrentWriteError):
                self._journal.commit(version, {"version": version, "model": folder})
                return version
