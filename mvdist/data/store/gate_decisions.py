"""What the gate made of each batch. The files lie beside the manifests, so they race no writer."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from mvdist.data.store.manifest import BatchRef, Segment
from mvdist.errors import DamagedDataError
from mvdist.storage.documents import encode_document, read_document
from mvdist.storage.location import Location

FORMAT_VERSION = 1
ACCEPTED = "accepted by hand"
_KINDS = ("passed", "held", "former")


def batches_of(segment: Segment) -> list[BatchRef]:
    """The batches whose verdicts apply to a segment. The gate checks it as part of the last."""
    return segment.batches or [BatchRef(segment.name, None if segment.supersedes else 0)]


def batch_name(segment: Segment) -> str:
    """The name under which the gate records what it finds in this segment."""
    return batches_of(segment)[-1].name


@dataclass(frozen=True)
class Verdicts:
    """Names of batches. One that has passed is never held again; one in neither set is new."""

    root: Location
    passed: frozenset[str]
    held: frozenset[str]

    @classmethod
    def read(cls, root: Location) -> "Verdicts":
        marks = [name.partition(".") for name in (root / "verdicts").names()]
        passed = frozenset(batch for batch, _, kind in marks if kind == "passed.json")
        held = frozenset(batch for batch, _, kind in marks if kind == "held.json")
        return cls(root, passed, held - passed)

    @property
    def in_use(self) -> bool:
        return bool(self.passed or self.held)

    @property
    def judged(self) -> frozenset[str]:
        return self.passed | self.held

    def holds(self, segment: Segment) -> bool:
        """Whether its rows stay out of training, because one of its batches is held."""
        return any(batch.name in self.held for batch in batches_of(segment))

    def has_passed(self, segment: Segment) -> bool:
        """Whether the gate is done with it, so that it may be merged with others."""
        return batch_name(segment) in self.passed and not self.holds(segment)

    def base_versions(self, segments: Iterable[Segment]) -> set[int]:
        """The versions that dropping a batch of these segments would restore rows from."""
        return {
            batch.base_version
            for segment in segments
            for batch in batches_of(segment)
            if batch.base_version and batch.name not in self.passed
        }

    def file(self, batch: str, kind: str) -> Location:
        return self.root / "verdicts" / f"{batch}.{kind}.json"

    def record(self, batch: str, kind: str, reason: str) -> None:
        document = encode_document({"reason": reason}, FORMAT_VERSION)
        with suppress(FileExistsError):
            self.file(batch, kind).publish(document, replace=False)

    def why_held(self, batch: str) -> str:
        return self._reason(batch, "held")

    def was_accepted(self, segment: Segment) -> bool:
        """Whether an operator has vouched for its rows."""
        return self.has_passed(segment) and self._reason(batch_name(segment), "passed") == ACCEPTED

    def _reason(self, batch: str, kind: str) -> str:
        try:
            return str(read_document(self.file(batch, kind), FORMAT_VERSION)["reason"])
        except DamagedDataError:
            return "the record of the reason is damaged"

    def names_of(self, batch: str) -> set[str]:
        """Its name, and those that it had before a compaction by mvdist 0.2 renamed it."""
        if not (file := self.file(batch, "former")).exists():
            return {batch}
        return {batch, *read_document(file, FORMAT_VERSION)["names"]}

    def forget(self, removed: Collection[str], remaining: Iterable[Segment]) -> None:
        """Remove the verdicts on `removed` segments, unless one that remains still needs them."""
        needed = {batch.name for segment in remaining for batch in batches_of(segment)}
        for name in set(removed) - needed:
            for kind in _KINDS:
                self.file(name, kind).remove()
