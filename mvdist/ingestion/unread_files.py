"""Which of a job's source files have not been read yet."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mvdist.errors import warn
from mvdist.ingestion.file_records import FileRecord, digest_of, lack_stamps
from mvdist.ingestion.source_files import SourceFile, SourceListing

_READING_THREADS = 8


@dataclass(frozen=True)
class Unread:
    """The outcome of comparing the listed files with a manifest's records.

    Attributes
    ----------
    files : those to read, each with its record but for the segments
    changed : those among them that are new or have changed. The others came in a dropped batch
        with one of these.
    dropped : the names of those batches' dropped segments
    rewritten : the changed files whose earlier contents have rows in the corpus
    records : the manifest's, brought up to date for files that were only moved, copied or touched
    """

    files: dict[SourceFile, FileRecord]
    changed: list[SourceFile]
    dropped: set[str]
    rewritten: list[SourceFile]
    records: dict[str, str]


def find_unread(listings: Sequence[SourceListing], stored: Mapping[str, str]) -> Unread:
    """Find the unread files. Only one whose place, size or time is not `stored` is opened."""
    to_digest = [
        file
        for listing in listings
        for file in listing.files(lack_stamps(stored, listing.keys, listing.stamps))
    ]
    with ThreadPoolExecutor(_READING_THREADS) as pool:
        digests = list(pool.map(SourceFile.digest, to_digest))
    records = _Records(dict(stored), set().union(*(listing.keys for listing in listings)))
    records.upgrade(to_digest, digests)
    unread = {}
    for file, digest in zip(to_digest, digests, strict=True):
        if not records.recognise(file, digest):
            unread[file.key] = FileRecord(file.stamp, digest=digest)

    earlier = {key: records.read(key) for key in unread if key in records.texts}
    changed_keys, siblings = set(unread), {}
    if mended := {record.segments for record in earlier.values() if record.dropped}:
        siblings = {
            key: record
            for key in records.listed_keys & records.texts.keys()
            if (record := records.read(key)).segments in mended
        }
    unread = {key: replace(record, segments=()) for key, record in siblings.items()} | unread
    files = {
        file: unread[file.key]
        for listing in listings
        for file in listing.files([key in unread for key in listing.keys])
    }
    changed = [file for file in files if file.key in changed_keys]
    dropped = {name for record in earlier.values() for name in record.dropped}
    rewritten = [
        file for file in changed if file.key in earlier and not earlier[file.key].left_no_rows
    ]
    return Unread(files, changed, dropped, rewritten, records.texts)


@dataclass
class _Records:
    texts: dict[str, str]
    listed_keys: set[str]

    def read(self, key: str) -> FileRecord:
        return FileRecord.read(self.texts[key])

    def recognise(self, file: SourceFile, digest: str) -> bool:
        """Whether the file was read with these contents. If so, note its present place and time."""
        key = file.key if file.key in self.texts else self._unlisted_by_digest.get(digest, "")
        if key not in self.texts or self.read(key).digest != digest:
            return False
        self._move(key, file, stamp=file.stamp)
        return True

    def upgrade(self, files: Sequence[SourceFile], digests: Sequence[str]) -> None:
        """Take over the records of mvdist 0.2, which knew a file by its absolute path and stamp."""
        old = {
            key: text.partition(" ")[0] for key, text in self._unlisted.items() if "/" not in text
        }
        if not old:
            return
        elsewhere = []
        for file, digest in zip(files, digests, strict=True):
            key, stamp = file.marks_in_format_1()
            if key in old:
                self._move(key, file, digest=digest if old.pop(key) == stamp else "")
            elif file.location.is_local and file.key not in self.texts:
                # The stamp of a remote file may be no more than its size.
                elsewhere.append((file, digest, stamp))
        keys_by_stamp: dict[str, list[str]] = {}
        for key, stamp in old.items():
            keys_by_stamp.setdefault(stamp, []).append(key)
        moved = []
        for file, digest, stamp in elsewhere:
            if keys_by_stamp.get(stamp):
                self._move(keys_by_stamp[stamp].pop(), file, digest=digest)
                moved.append(file.location)
        if moved:
            warn(
                f"{len(moved):,} files, such as {moved[0]}, have the size and time of files that "
                "mvdist 0.2 read at another path, so they were taken as moved and not read again"
            )

    @cached_property
    def _unlisted(self) -> dict[str, str]:
        return {key: text for key, text in self.texts.items() if key not in self.listed_keys}

    @cached_property
    def _unlisted_by_digest(self) -> dict[str, str]:
        return {digest_of(text): key for key, text in self._unlisted.items()}

    def _move(self, key: str, file: SourceFile, **changes: Any) -> None:
        self.texts[file.key] = str(replace(FileRecord.read(self.texts.pop(key)), **changes))
