"""What one version of a stored corpus consists of. docs/storage.md gives the format."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from math import ceil

from mvdist.corpus.base import ImageSpec, ViewSpec
from mvdist.errors import DamagedDataError
from mvdist.storage.documents import Document, Journal, encode_document
from mvdist.storage.location import Location

FORMAT_VERSION = 1


@dataclass(frozen=True)
class StoredView:
    """How one segment holds one view."""

    name: str
    dtype: str
    sparse: bool


@dataclass(frozen=True)
class Dropped:
    """The rows of a segment that no longer count: a file of their positions, and a tally."""

    file: str
    checksum: int
    per_block: list[int]


@dataclass(frozen=True)
class BatchRef:
    """A batch that the gate gives one verdict, named after one of the segments that it wrote.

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
    `batches` are those whose verdicts apply to it; with none, it is a batch by itself.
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
    """`next_id` is the first fresh id.

    `batches` has the digest of each batch that came without ids, with its first id, the id after
    its last, and how many of its rows are left. `files` has a stamp for each source file that
    need not be read again.
    """

    version: int = 0
    operation: str = ""
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    views: dict[str, ViewSpec] = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list)
    next_id: int = 0
    batches: dict[str, list[int]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def segment_names(self) -> set[str]:
        return {segment.name for segment in self.segments}

    def commit(self, root: Location) -> None:
        content = asdict(self)
        content["created"] = self.created.isoformat()
        # A list, because the order of a JSON object's keys is not to be relied on.
        content["views"] = [{"name": name, **spec} for name, spec in content["views"].items()]
        manifests(root).commit(self.version, content)


def read_manifest(root: Location, version: int) -> Manifest | None:
    """None if a compaction has removed this version."""
    document = manifests(root).read(version)
    if document["version"] != version:
        raise DamagedDataError(f"{manifests(root).entry(version)} belongs to another version")
    if document.get("expired"):
        return None
    return Manifest(
        version,
        document["operation"],
        datetime.fromisoformat(document["created"]),
        {view["name"]: _view_spec(view) for view in document["views"]},
        [_segment(segment) for segment in document["segments"]],
        document["next_id"],
        document["batches"],
        document.get("files", {}),
    )


def latest_manifest(root: Location) -> Manifest:
    """Version 0, which is empty, if none has been committed."""
    version = manifests(root).latest()
    # A compaction can expire it between the listing and the reading, having added a newer one.
    while version and (manifest := read_manifest(root, version)) is None:
        version += 1
    return manifest if version and manifest else Manifest()


def readable_manifests(root: Location) -> list[Manifest]:
    """Oldest first. Versions expire in order, so the search stops at the first that has."""
    history = [latest_manifest(root)]
    while history[-1].version > 1 and (earlier := read_manifest(root, history[-1].version - 1)):
        history.append(earlier)
    return history[::-1]


def expire(root: Location, version: int) -> None:
    """The name stays taken. Were it free, a slow writer could commit a version that is past."""
    stub = encode_document({"version": version, "expired": True}, FORMAT_VERSION)
    manifests(root).entry(version).publish(stub, replace=True)


def manifests(root: Location) -> Journal:
    return Journal(root / "manifests", FORMAT_VERSION)


def _view_spec(view: Document) -> ViewSpec:
    columns = view["columns"] and tuple(view["columns"])
    table = (view["width"], view["dtype"], columns, view["sparse"])
    if "shape" in view:
        return ImageSpec(*table, shape=tuple(view["shape"]), recipe=view["recipe"])
    return ViewSpec(*table)


def _segment(segment: Document) -> Segment:
    views = [StoredView(**view) for view in segment["views"]]
    dropped = segment["dropped"] and Dropped(**segment["dropped"])
    batches = [BatchRef(**batch) for batch in segment.get("batches", [])]
    return Segment(**{**segment, "views": views, "dropped": dropped, "batches": batches})
