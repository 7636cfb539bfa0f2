"""Ingest only the files that have arrived since the last time."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mvdist.corpus.manifest import Manifest, latest_manifest
from mvdist.corpus.stored import StoredCorpus
from mvdist.errors import InputError
from mvdist.ingestion.change import commit, staged
from mvdist.ingestion.file_records import FileRecord
from mvdist.ingestion.ingest import Appended, append
from mvdist.ingestion.sources.files import open_files
from mvdist.ingestion.sources.listing import NoFilesError, files_of
from mvdist.ingestion.sources.request import SomeFiles, split_source
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import check_writable


def ingest_new_files(
    path: PathLike, views: Mapping[str, PathLike], *, overwrite: bool = False, **file_options: Any
) -> Appended:
    """`ingest`, passing over the files that this function has read before and that are unchanged.

    So a folder that keeps growing costs only its new files, and deleted rows stay deleted although
    their files are still there. The record of a file is committed together with its rows.
    If a file of a dropped batch is rewritten, the whole batch is read again.
    """
    root = Location.of(path)
    check_writable(root, "corpus")
    before = latest_manifest(root)
    records = {key: FileRecord.read(text) for key, text in before.files.items()}
    listed = _listed(views, before)
    stamps = {key: _stamp(file) for key, (_, file) in listed.items()}
    changed = [
        records[key] for key in stamps if key in records and records[key].stamp != stamps[key]
    ]
    mended = {record.segments for record in changed if record.n_dropped}
    stamps = {
        key: stamp
        for key, stamp in stamps.items()
        if key not in records or records[key].stamp != stamp or records[key].segments in mended
    }
    rewritten = [
        listed[key][1] for key in stamps if key in records and not records[key].left_no_rows
    ]
    sources: dict[str, list[Location]] = {}
    for view, file in (listed[key] for key in stamps):
        sources.setdefault(view, []).append(file)
    if not sources:
        return Appended(StoredCorpus(root, before))

    idle = views.keys() - sources.keys()
    some = {view: SomeFiles(views[view], files, bool(idle)) for view, files in sources.items()}
    batch = open_files(some, expected=before.views, **_for_views(file_options, idle))
    if not batch.has_ids and rewritten:
        raise InputError(
            f"{rewritten[0]} has changed since it was ingested, and without ids its old rows "
            "cannot be told from new ones; give each batch a file of its own, or name an id column"
        )
    if not batch.has_ids and idle:
        raise InputError(
            f"view {min(idle)!r} has no new file, and without ids the "
            "other views' new rows could never be paired with it; run again once it has arrived"
        )
    result = append(root, batch, overwrite, before, stamps)
    if result.corpus.version > before.version:
        return result
    with staged(root, before) as staging:
        noted = replace(before, files=before.files | stamps)
        return replace(result, corpus=commit(staging, noted, "ingest"))


def _listed(views: Mapping[str, PathLike], before: Manifest) -> dict[str, tuple[str, Location]]:
    """Each file with its view, under the key of its record."""
    listed = {}
    for view, source in views.items():
        location, selectors = split_source(source)
        try:
            for file in files_of(location):
                listed[_hashed(view, str(file), selectors)] = view, file
        except NoFilesError:
            # A folder that is cleared after each run is no mistake.
            if view not in before.views:
                raise
    return listed


def _for_views(options: Mapping[str, Any], idle: set[str]) -> dict[str, Any]:
    """Without the entries for views that have no new file."""
    return {
        name: {view: own for view, own in value.items() if view not in idle} or None
        if isinstance(value, Mapping)
        else value
        for name, value in options.items()
    }


def _stamp(file: Location) -> str:
    """Changes when the file does, or any file of a Zarr store."""
    filesystem, path = file.resolve()
    found = filesystem.find(path, detail=True)
    facts = ("size", "mtime", "ETag", "etag", "updated")
    return _hashed([[str(found[name].get(fact)) for fact in facts] for name in sorted(found)])


def _hashed(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]
