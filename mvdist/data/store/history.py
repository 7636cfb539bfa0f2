"""Which versions of a corpus are still stored, and which files they need."""

from dataclasses import dataclass
from datetime import datetime

from mvdist.data.store.manifest import COMPACT, Manifest, Segment, read_changes
from mvdist.storage.location import Location


@dataclass(frozen=True)
class History:
    """Read from each version's stored changes in turn, so it is linear in their size.

    Attributes
    ----------
    oldest : the first version that has not expired
    compactions : the time of each version that a compaction made
    files : for each file and its segment, the last version that spells the segment out
    """

    oldest: int
    compactions: dict[int, datetime]
    files: dict[str, tuple[int, Segment]]

    @classmethod
    def read(cls, root: Location, newest: int) -> "History":
        version, compactions = newest, {}
        files: dict[str, tuple[int, Segment]] = {}
        while version and (document := read_changes(root, version)):
            if document["operation"] == COMPACT:
                compactions[version] = datetime.fromisoformat(document["created"])
            for segment in document["segments"]:
                if isinstance(segment, Segment):
                    for file in files_of(segment):
                        files.setdefault(file, (version, segment))
            version -= 1
        return cls(version + 1, compactions, files)

    def with_version(self, manifest: Manifest) -> "History":
        """The history after one more commit."""
        version = manifest.version
        files = {
            file: (version, segment) for segment in manifest.segments for file in files_of(segment)
        }
        compaction = {version: manifest.created} if manifest.operation == COMPACT else {}
        return History(self.oldest, self.compactions | compaction, self.files | files)

    def since(self, version: int) -> "History":
        """The history without the versions before one that is stored whole."""
        return History(
            version,
            {later: time for later, time in self.compactions.items() if later >= version},
            {file: entry for file, entry in self.files.items() if entry[0] >= version},
        )


def files_of(segment: Segment) -> list[str]:
    """The paths, from the corpus's folder, of a segment and of its list of dropped rows."""
    return [f"segments/{segment.name}", *([segment.dropped.file] if segment.dropped else [])]
