"""The gate's decision on each batch of a corpus: passed, or quarantined.

Each decision is a small file in the corpus's `verdicts` folder. It is not part of a manifest, so
recording one never conflicts with a writer.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from mvdist.data.store.manifest import BatchRef, Segment
from mvdist.errors import DamagedDataError
from mvdist.storage.documents import encode_document, read_document
from mvdist.storage.location import Location

FORMAT_VERSION = 1
ACCEPTED = "accepted by hand"
# As they stand in the files' names.
PASSED, QUARANTINED, _FORMER = "passed", "held", "former"


def batches_of(segment: Segment) -> list[BatchRef]:
    """Return the batches whose decisions apply to a segment. The gate checks it with the last."""
    return segment.batches or [BatchRef(segment.name, None if segment.supersedes else 0)]


def batch_name(segment: Segment) -> str:
    """The name under which the gate records what it finds in this segment."""
    return batches_of(segment)[-1].name


@dataclass(frozen=True)
class GateDecisions:
    """The names of a corpus's batches that have `passed`, and of those that are `quarantined`.

    A batch that has passed is never quarantined again. One in neither set has not been checked.
    """

    root: Location
    passed: frozenset[str]
    quarantined: frozenset[str]

    @classmethod
    def read(cls, root: Location) -> "GateDecisions":
        """Read the decisions on the corpus at `root`."""
        marks = [name.partition(".") for name in (root / "verdicts").names()]
        passed = frozenset(batch for batch, _, kind in marks if kind == f"{PASSED}.json")
        quarantined = frozenset(batch for batch, _, kind in marks if kind == f"{QUARANTINED}.json")
        return cls(root, passed, quarantined - passed)

    @property
    def in_use(self) -> bool:
        """Whether a retraining run has decided on any batch of this corpus."""
        return bool(self.passed or self.quarantined)

    @property
    def judged(self) -> frozenset[str]:
        """The names of all batches that have a decision."""
        return self.passed | self.quarantined

    def quarantines(self, segment: Segment) -> bool:
        """Return whether a segment stays out of training, as one of its batches is quarantined."""
        return any(batch.name in self.quarantined for batch in batches_of(segment))

    def has_passed(self, segment: Segment) -> bool:
        """Return whether the gate is done with a segment, so that it may be merged with others."""
        return batch_name(segment) in self.passed and not self.quarantines(segment)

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
        """Store the decision PASSED or QUARANTINED on a batch, unless it is stored already."""
        document = encode_document({"reason": reason}, FORMAT_VERSION)
        with suppress(FileExistsError):
            self.file(batch, kind).publish(document, replace=False)

    def why_quarantined(self, batch: str) -> str:
        return self._reason(batch, QUARANTINED)

    def was_accepted(self, segment: Segment) -> bool:
        """Return whether a segment passed because an operator accepted it."""
        return self.has_passed(segment) and self._reason(batch_name(segment), PASSED) == ACCEPTED

    def _reason(self, batch: str, kind: str) -> str:
        try:
            return str(read_document(self.file(batch, kind), FORMAT_VERSION)["reason"])
        except DamagedDataError:
            return "the record of the reason is damaged"

    def names_of(self, batch: str) -> set[str]:
        """Return a batch's name, and those that it had before mvdist 0.2 compacted it."""
        if not (file := self.file(batch, _FORMER)).exists():
            return {batch}
        return {batch, *read_document(file, FORMAT_VERSION)["names"]}

    def forget(self, removed: Collection[str], remaining: Iterable[Segment]) -> None:
        """Remove the decisions on `removed` segments, unless one that remains still needs them."""
        needed = {batch.name for segment in remaining for batch in batches_of(segment)}
        for name in set(removed) - needed:
            for kind in (PASSED, QUARANTINED, _FORMER):
                self.file(name, kind).remove()
