"""Where a corpus keeps summaries of its rows: inside it, so that erasing rows reaches them too."""

import hashlib
from collections.abc import Sequence

from mvdist.data.store.manifest import Segment
from mvdist.storage.location import Location


def summary_folder(root: Location, registry: Location) -> Location:
    """One registry's cache. It is named by the path between the two, so they can move together."""
    owner = registry.path_from(root)
    return root / "summaries" / hashlib.sha256(owner.encode()).hexdigest()[:16]


def state_of(segment: Segment) -> str:
    """Return a hash of a segment's live rows. The names of their summaries' files start with it."""
    dropped = segment.dropped and (segment.dropped.file, segment.dropped.checksum)
    return hashlib.sha256(repr((segment.name, segment.checksum, dropped)).encode()).hexdigest()[:24]


def erase_other_summaries(root: Location, segments: Sequence[Segment]) -> None:
    """Leave only what was made from the live rows of one of these segments."""
    states = set(map(state_of, segments))
    for owner in (root / "summaries").names():
        folder = root / "summaries" / owner
        for name in folder.names():
            if name.partition("-")[0] not in states:
                (folder / name).remove()
