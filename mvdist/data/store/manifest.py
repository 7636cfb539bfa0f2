"""What one version of a stored corpus consists of. docs/reference/storage.md gives the format."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import lru_cache, reduce
from math import ceil
from typing import Any

from mvdist.data.base import ImageSpec, ViewSpec
from mvdist.errors import ConcurrentWriteError, DamagedDataError
from mvdist.storage.documents import (
    Document,
    Journal,
    decode_document,
    encode_document,
    read_required,
)
from mvdist.storage.location import Location

FORMAT_VERSION = 2
# The operation whose version is stored whole, so that all the earlier ones can be removed.
COMPACT = "compact"


@dataclass(frozen=True)
class StoredView:
    """How one segment holds one view. With `missing_cells`, rows that have it hold some NaN."""

    name: str
    dtype: str
    sparse: bool
    missing_cells: bool = False


@dataclass(frozen=True)
class Dropped:
    """The rows of a segment that no longer count: a file of their positions, and a tally."""

    file: str
    checksum: int
    per_block: list[int]


@dataclass(frozen=True)
class BatchRef:
    """A batch that the gate gives one decision, named after one of the segments that it wrote.

    `base_version` has the earlier values of the rows that it changed. It is 0 if it changed none,
    and None if mvdist 0.2 wrote the batch, which did not record it.
    """

    name: str
    base_version: int | None


@dataclass(frozen=True)
class Segment:
    """An immutable Zarr group.

    `checksum` is that of its zarr.json, which holds the chunks'. `patterns` counts its live rows
    by the views that they have. `supersedes` says that some may have been stored before.
    `batches` are those whose decisions apply to it; with none, it is a batch by itself.
    `id_range` has its lowest and highest id, if these were recorded. `merged` says that its rows
    were copied from earlier segments. `text_labels` says that it was given only text as labels.
    """

    name: str
    n_rows: int
    block_rows: int
    block_bytes: int
    views: list[StoredView]
    text_ids: bool
    has_labels: bool
    has_groups: bool
    checksum: int = 0
    patterns: dict[str, int] = field(default_factory=dict)
    dropped: Dropped | None = None
    supersedes: bool = False
    batches: list[BatchRef] = field(default_factory=list)
    id_range: list[Any] | None = None
    merged: bool = False
    text_labels: bool = False

    @property
    def n_live(self) -> int:
        return sum(self.patterns.values())

    @property
    def n_blocks(self) -> int:
        return ceil(self.n_rows / self.block_rows)

    def stored_rows(self, block: int) -> int:
        return min(self.block_rows, self.n_rows - block * self.block_rows)

    def live_rows(self, block: int) -> int:
        return self.stored_rows(block) - (self.dropped.per_block[block] if self.dropped else 0)


@dataclass(frozen=True)
class Manifest:
    """One version of a stored corpus: its views, its segments, and what it has ingested.

    `next_id` is the first fresh id. `batches` has the digest of each batch that came without ids,
    with its first id, the id after its last, and how many of its rows are left. `files` has a stamp
    for each source file that need not be read again. `first_format` is the format in which the
    corpus was created. `mean_filled` are the views in which a batch's empty cells got its means.
    """

    version: int = 0
    operation: str = ""
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    views: dict[str, ViewSpec] = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list)
    next_id: int = 0
    batches: dict[str, list[int]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    first_format: int = FORMAT_VERSION
    mean_filled: tuple[str, ...] = ()

    @property
    def segment_names(self) -> set[str]:
        return {segment.name for segment in self.segments}

    def commit(self, root: Location) -> None:
        """Store this version, or raise ConcurrentWriteError if its number is taken.

        It is stored as its changes to a base version, chosen as in a Fenwick tree: reading it
        then takes at most log2(n) files, and half of all versions hold one change each.
        """
        journal, origin, base = manifests(root), self.version, Manifest()
        if self.version > 1 and self.operation != COMPACT:
            origin = (read_changes(root, self.version - 1) or {}).get("origin", self.version - 1)
            steps = self.version - origin
            if (found := read_manifest(root, origin + (steps & (steps - 1)))) is None:
                raise ConcurrentWriteError(
                    f"another writer compacted {root} meanwhile; nothing was changed, so retry"
                )
            base = found
        journal.commit(self.version, {"origin": origin, **_changes(base, self)})


def views_with_missing_cells(segments: Iterable[Segment]) -> set[str]:
    """Return the views in which any of these segments holds missing cells."""
    return {view.name for segment in segments for view in segment.views if view.missing_cells}


def read_manifest(root: Location, version: int) -> Manifest | None:
    """Return one version, or None if a compaction has removed it."""
    chain = []
    while version:
        entry = manifests(root).entry(version)
        if (document := _cached_changes(read_required(entry), entry, version)) is None:
            return None
        chain.append(document)
        version = document.get("base", 0)
    return reduce(_with_changes, reversed(chain), Manifest())


def read_changes(root: Location, version: int) -> Document | None:
    """Return one version's stored document, with its segments parsed. None if it has expired."""
    entry = manifests(root).entry(version)
    return _parse_changes(read_required(entry), entry, version)


def _parse_changes(data: bytes, entry: Location, version: int) -> Document | None:
    document = decode_document(data, entry, FORMAT_VERSION)
    if document["version"] != version:
        raise DamagedDataError(f"{entry} belongs to another version")
    if document.get("expired"):
        return None
    segments = [
        one if isinstance(one, list) else parse_segment(one) for one in document["segments"]
    ]
    return document | {"segments": segments}


# Neighbouring versions share their large bases. The key is the bytes, so it is never stale.
_cached_changes = lru_cache(maxsize=32)(_parse_changes)


def latest_manifest(root: Location) -> Manifest:
    """Return the newest version, or the empty version 0 if none has been committed."""
    version = manifests(root).latest()
    # A compaction can expire it between the listing and the reading, having added a newer one.
    while (manifest := read_manifest(root, version)) is None:
        version += 1
    return manifest


def readable_manifests(root: Location) -> list[Manifest]:
    """Return the versions that have not expired, oldest first. They expire in order."""
    history = [latest_manifest(root)]
    while history[-1].version > 1 and (earlier := read_manifest(root, history[-1].version - 1)):
        history.append(earlier)
    return history[::-1]


def expire(root: Location, version: int) -> None:
    """Replace a version by a stub. Were its name free, a slow writer could commit it again."""
    stub = encode_document({"version": version, "expired": True}, FORMAT_VERSION, indent=None)
    manifests(root).entry(version).publish(stub, replace=True)


def manifests(root: Location) -> Journal:
    return Journal(root / "manifests", FORMAT_VERSION, indent=None)


def parse_segment(entry: Document) -> Segment:
    """The inverse of `dataclasses.asdict`."""
    views = [StoredView(**view) for view in entry["views"]]
    dropped = entry["dropped"] and Dropped(**entry["dropped"])
    batches = [BatchRef(**batch) for batch in entry.get("batches", [])]
    return Segment(**{**entry, "views": views, "dropped": dropped, "batches": batches})


def _changes(base: Manifest, manifest: Manifest) -> Document:
    """Return what a manifest changes in `base`. Against version 0 that is all, as in format 1."""
    document = {
        "version": manifest.version,
        "base": base.version,
        "operation": manifest.operation,
        "created": manifest.created.isoformat(),
        "first_format": manifest.first_format,
        "next_id": manifest.next_id,
        "segments": _segment_changes(base.segments, manifest.segments),
        "batches": _entry_changes(base.batches, manifest.batches),
        "files": _entry_changes(base.files, manifest.files),
    }
    if manifest.mean_filled:
        document["mean_filled"] = list(manifest.mean_filled)
    if list(manifest.views.items()) != list(base.views.items()):
        # A list, because the order of a JSON object's keys is not to be relied on.
        entries = [{"name": name, **asdict(spec)} for name, spec in manifest.views.items()]
        for entry in entries:
            # The segments say where these are.
            del entry["missing_cells"]
        document["views"] = entries
    return document


def _with_changes(base: Manifest, document: Document) -> Manifest:
    segments: list[Segment] = []
    for entry in document["segments"]:
        segments += [entry] if isinstance(entry, Segment) else base.segments[entry[0] : entry[1]]
    return Manifest(
        document["version"],
        document["operation"],
        datetime.fromisoformat(document["created"]),
        {view["name"]: _view_spec(view) for view in document.get("views", [])} or base.views,
        segments,
        document["next_id"],
        _with_entries(base.batches, document["batches"]),
        _with_entries(base.files, document.get("files", {})),
        document.get("first_format", 1),
        tuple(document.get("mean_filled", ())),
    )


def _segment_changes(base: list[Segment], segments: list[Segment]) -> list[Any]:
    """New or changed segments in full, and each run of the others as [start, stop] in `base`."""
    places = {segment.name: place for place, segment in enumerate(base)}
    entries: list[Any] = []
    for segment in segments:
        place = places.get(segment.name)
        if place is None or base[place] != segment:
            entries.append(asdict(segment))
        elif entries and isinstance(entries[-1], list) and entries[-1][1] == place:
            entries[-1][1] += 1
        else:
            entries.append([place, place + 1])
    return entries


def _entry_changes(base: Mapping[str, Any], entries: Mapping[str, Any]) -> dict[str, Any]:
    """The new or changed entries, and None for each removed one."""
    changed = {key: value for key, value in entries.items() if base.get(key) != value}
    return changed | dict.fromkeys(base.keys() - entries.keys())


def _with_entries(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    entries = base | changes
    if None in changes.values():
        return {key: value for key, value in entries.items() if value is not None}
    return entries


def _view_spec(view: Document) -> ViewSpec:
    columns = view["columns"] and tuple(view["columns"])
    table = (view["width"], view["dtype"], columns, view["sparse"])
    if "shape" in view:
        return ImageSpec(*table, shape=tuple(view["shape"]), recipe=view["recipe"])
    return ViewSpec(*table)
