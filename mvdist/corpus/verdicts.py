"""What the gate made of each segment. These lie beside the manifests, so they race no writer."""

from contextlib import suppress
from dataclasses import dataclass

from mvdist.errors import DamagedDataError
from mvdist.storage.documents import encode_document, read_document
from mvdist.storage.location import Location

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Verdicts:
    """Names of segments. One that has passed is never held again; one in neither set is new."""

    root: Location
    passed: frozenset[str]
    held: frozenset[str]

    @classmethod
    def read(cls, root: Location) -> "Verdicts":
        marks = [name.partition(".") for name in (root / "verdicts").names()]
        passed = frozenset(segment for segment, _, kind in marks if kind == "passed.json")
        held = frozenset(segment for segment, _, kind in marks if kind == "held.json")
        return cls(root, passed, held - passed)

    @property
    def in_use(self) -> bool:
        return bool(self.passed or self.held)

    def file(self, segment: str, kind: str) -> Location:
        return self.root / "verdicts" / f"{segment}.{kind}.json"

    def record(self, segment: str, kind: str, reason: str) -> None:
        document = encode_document({"reason": reason}, FORMAT_VERSION)
        with suppress(FileExistsError):
            self.file(segment, kind).publish(document, replace=False)

    def why_held(self, segment: str) -> str:
        try:
            return str(read_document(self.file(segment, "held"), FORMAT_VERSION)["reason"])
        except DamagedDataError:
            return "the record of the reason is damaged"

    def record_rewrite(self, segment: str, former: str) -> None:
        document = encode_document({"names": sorted(self.names_of(former))}, FORMAT_VERSION)
        self.file(segment, "former").publish(document, replace=False)

    def names_of(self, segment: str) -> set[str]:
        """Its own, and those that it had before compactions, if it had not passed by then."""
        if not (file := self.file(segment, "former")).exists():
            return {segment}
        return {segment, *read_document(file, FORMAT_VERSION)["names"]}

    def forget(self, segment: str) -> None:
        for kind in ("passed", "held", "former"):
            self.file(segment, kind).remove()
