"""Ingest only the files that have arrived since the last time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mvdist.corpus.manifest import Manifest, latest_manifest
from mvdist.corpus.stored import StoredCorpus
from mvdist.corpus.verdicts import Verdicts
from mvdist.errors import InputError
from mvdist.ingestion.change import commit, staged
from mvdist.ingestion.ingest import Appended, append
from mvdist.ingestion.source_files import SourceListing, list_source
from mvdist.ingestion.sources.files import open_files
from mvdist.ingestion.sources.folders.listing import NoFilesError, natural_order
from mvdist.ingestion.sources.paths import SomeFiles
from mvdist.ingestion.unread_files import find_unread
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import check_writable


def ingest_new_files(
    path: PathLike, views: Mapping[str, PathLike], *, overwrite: bool = False, **file_options: Any
) -> Appended:
    """`ingest`, passing over the files that this function has read before and that are unchanged.

    So a folder that keeps growing costs only its new files, and deleted rows stay deleted although
    their files are still there. The record of a file is committed together with its rows.
    A file that was only moved, copied or touched is known by its name and its bytes.
    If a file of a dropped batch is rewritten, the whole batch is read again.
    """
    root = Location.of(path)
    check_writable(root, "corpus")
    before = latest_manifest(root)
    unread = find_unread(_listed(root, views, before), before.files)
    arrived: dict[str, list[Location]] = {view: [] for view in views}
    for file in sorted(unread.files, key=lambda file: natural_order(file.url)):
        arrived[file.view].append(file.location)
    sources = {view: files for view, files in arrived.items() if files}
    if not sources and unread.records == before.files:
        return Appended(StoredCorpus(root, before))
    before = replace(before, files=unread.records)
    if not sources:
        return Appended(_commit_records(root, before))

    idle = views.keys() - sources.keys()
    some = {view: SomeFiles(views[view], files, bool(idle)) for view, files in sources.items()}
    screened = Verdicts.read(root).in_use
    batch = open_files(
        some, expected=before.views, screened=screened, **_for_views(file_options, idle)
    )
    if not batch.has_ids and unread.rewritten:
        raise InputError(
            f"{unread.rewritten[0].location} has changed since it was ingested, and without ids "
            "its old rows cannot be told from new ones; give each batch a file of its own, or name "
            "an id column"
        )
    if not batch.has_ids and idle:
        raise InputError(
            f"view {min(idle)!r} has no new file, and without ids the "
            "other views' new rows could never be paired with it; run again once it has arrived"
        )
    records = {file.key: record for file, record in unread.files.items()}
    result = append(root, batch, overwrite, before, records)
    if result.corpus.version > before.version:
        return result
    noted = before.files | {key: str(record) for key, record in records.items()}
    return replace(result, corpus=_commit_records(root, replace(before, files=noted)))


def _commit_records(root: Location, manifest: Manifest) -> StoredCorpus:
    with staged(root, manifest) as staging:
        return commit(staging, manifest, "ingest")


def _listed(root: Location, views: Mapping[str, PathLike], before: Manifest) -> list[SourceListing]:
    listed = []
    for view, source in views.items():
        try:
            listed.append(list_source(root, view, source))
        except NoFilesError:
            # A folder that is cleared after each run is no mistake.
            if view not in before.views:
                raise
    return listed


def _for_views(options: Mapping[str, Any], idle: set[str]) -> dict[str, Any]:
    """Without the entries for views that have no new file."""
    return {
        name: {view: option for view, option in value.items() if view not in idle} or None
        if isinstance(value, Mapping)
        else value
        for name, value in options.items()
    }
