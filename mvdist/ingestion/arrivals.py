"""Ingest only the files that have arrived since the last time."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from mvdist.data.arrays import ArrayCorpus
from mvdist.data.readers.files import open_files
from mvdist.data.readers.folders.listing import NoFilesError, natural_order
from mvdist.data.readers.paths import SomeFiles
from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.data.store.manifest import Manifest, latest_manifest
from mvdist.data.store.stored import StoredCorpus
from mvdist.errors import InputError
from mvdist.ingestion.change import commit, staged
from mvdist.ingestion.ingest import Appended, append
from mvdist.ingestion.source_files import SourceFile, SourceListing, list_source
from mvdist.ingestion.undone_rows import changed_or_undone, undone_hashes
from mvdist.ingestion.unread_files import find_unread
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import check_writable


def ingest_new_files(
    path: PathLike, views: Mapping[str, PathLike], *, overwrite: bool = False, **file_options: Any
) -> Appended:
    """Ingest the files that are new, or have changed, since this function last read them.

    So a folder that keeps growing costs only its new files, and deleted rows stay deleted although
    their files are still there. The record of a file is committed together with its rows. A file
    that was only moved, copied or touched is known by its name and its bytes. If a file of a
    dropped batch is rewritten, the batch's other files are read again for the dropped rows.

    Parameters
    ----------
    path : str or path
        The corpus's folder, local or an fsspec URL. It is created if need be.
    views : dict of paths
        For each view a file, folder or glob.
    overwrite : bool, default False
        Overwrite what is stored for an id. Otherwise a different value is refused.
    **file_options
        `id`, `label`, `group`, `missing` and the other options of `open_files`.

    Returns
    -------
    Appended
        The new version as `corpus`, and how many rows were `added`, `completed`, `replaced` and
        `unchanged`.

    Raises
    ------
    InputError
        If a file cannot be read. Without ids, also if a file has changed since it was ingested, or
        only some views have new files.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/monday.npy", np.eye(4, 2))
    ...     sources = {"image": f"{folder}/*.npy"}
    ...     [ingest_new_files(f"{folder}/corpus", sources).added for run in range(2)]
    [4, 0]
    """
    root = Location.of(path)
    check_writable(root, "corpus")
    before = latest_manifest(root)
    unread = find_unread(_listed(root, views, before), before.files)
    if not unread.files and unread.records == before.files:
        return Appended(StoredCorpus(root, before))
    before = replace(before, files=unread.records)
    if not unread.files:
        return Appended(_commit_records(root, before))

    options = {"expected": before.views, "screened": GateDecisions.read(root).in_use}
    batch = _opened(unread.files, views, options, file_options)
    idle = views.keys() - {file.view for file in unread.files}
    if not batch.has_ids and unread.rewritten:
        raise InputError(
            f"{unread.rewritten[0].location} has changed since it was ingested, and without ids "
            "its old rows cannot be told from new ones; move it out of the sources, and put any "
            "new rows in a file of their own"
        )
    if not batch.has_ids and idle:
        raise InputError(
            f"view {min(idle)!r} has no new file, and without ids the "
            "other views' new rows could never be paired with it; run again once it has arrived"
        )
    has_unchanged_files = len(unread.changed) < len(unread.files)
    if batch.has_ids and has_unchanged_files:
        undone = undone_hashes(root, unread.dropped)
        if undone is not None:
            changed = _opened(unread.changed, views, options, file_options)
            batch = changed_or_undone(batch, changed, undone)
    records = {file.key: record for file, record in unread.files.items()}
    result = append(root, batch, overwrite, before, records)
    if result.corpus.version > before.version:
        return result
    noted = before.files | {key: str(record) for key, record in records.items()}
    return replace(result, corpus=_commit_records(root, replace(before, files=noted)))


def _opened(
    files: Iterable[SourceFile],
    views: Mapping[str, PathLike],
    options: Mapping[str, Any],
    file_options: Mapping[str, Any],
) -> ArrayCorpus:
    arrived: dict[str, list[Location]] = {view: [] for view in views}
    for file in sorted(files, key=lambda file: natural_order(file.url)):
        arrived[file.view].append(file.location)
    idle = {view for view in views if not arrived[view]}
    some = {v: SomeFiles(views[v], arrived[v], bool(idle)) for v in views if v not in idle}
    return open_files(some, **options, **_for_views(file_options, idle))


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
    """Return the options without the entries of the `idle` views, which have no new file."""
    return {
        name: {view: option for view, option in value.items() if view not in idle} or None
        if isinstance(value, Mapping)
        else value
        for name, value in options.items()
    }
