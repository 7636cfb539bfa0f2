"""Create a corpus, or add to one."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.arrays import ArrayCorpus
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.frames import with_indicators
from mvdist.data.inputs import Views, array_corpus, named_views
from mvdist.data.names import check_storable_names
from mvdist.data.readers.options import as_words, check_view_names, for_view
from mvdist.data.shared_gaps import check_shared_gaps
from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.data.store.manifest import Manifest, Segment, latest_manifest
from mvdist.data.store.stored import StoredCorpus
from mvdist.errors import InputError, listing, warn
from mvdist.ingestion.batches import write_batch
from mvdist.ingestion.change import staged
from mvdist.ingestion.file_records import FileRecord
from mvdist.ingestion.late_gaps import pairs_with_stored
from mvdist.ingestion.merging import commit_append
from mvdist.ingestion.reconcile import Differences, compare
from mvdist.ingestion.segment_writer import write_segments
from mvdist.ingestion.selection import Selection, find_ids
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import check_writable, claim

_REPLACING_IN_A_JOB = (
    "To overwrite them this once, give the file to mvdist ingest with --replace. To do so always, "
    "set replace: true under the job's ingest key (overwrite=True in ingest_new_files)"
)


@dataclass(frozen=True)
class Appended:
    """The corpus after a batch, and what became of the batch's rows.

    Attributes
    ----------
    corpus : StoredCorpus
        The version that has the batch.
    added, completed, replaced, unchanged : int
        How many rows were new, gained a view, label or group, were overwritten, or were already
        stored as they are.
    """

    corpus: StoredCorpus
    added: int = 0
    completed: int = 0
    replaced: int = 0
    unchanged: int = 0

    @property
    def counts(self) -> dict[str, int]:
        """The four counts, by name."""
        names = ("added", "completed", "replaced", "unchanged")
        return {name: getattr(self, name) for name in names}


def ingest(
    path: PathLike,
    views: Views,
    y: Any = None,
    *,
    groups: Any = None,
    replace: bool = False,
    block_rows: int | None = None,
    confounds: str | None = None,
    **file_options: Any,
) -> StoredCorpus:
    """Create a stored corpus or append to it, in one atomic step.

    A view, label or group that arrives for a stored id completes that row, and data that is
    already stored changes nothing. Rows without ids are appended under fresh ones, unless the
    very same batch was ingested before.

    Parameters
    ----------
    path : str or path
        The corpus's folder, local or an fsspec URL.
    views : list, dict or Corpus
        Arrays (rows, columns); DataFrames, whose index gives the ids; paths of files; or the result
        of `open_files` or `as_corpus`.
    y, groups : array-like (rows,) or Series by id, optional
        The labels and groups of arrays or DataFrames. For files, name columns with `label=` and
        `group=` instead.
    replace : bool, default False
        Overwrite what is stored for an id. Otherwise a different value is refused.
    block_rows : int, optional
        The rows in a Zarr chunk. By default a chunk has about 32 MiB.
    confounds : str, optional
        The view whose columns of text, such as a batch or a site, become indicators, as they do in
        `fit`. Later batches need not say so again.
    **file_options
        For files: `id`, `label`, `group`, `missing` and the other options of `open_files`. Arrays
        and DataFrames take only `missing="keep"`, which stores their single NaN cells.

    Returns
    -------
    StoredCorpus
        The version that has these rows.

    Raises
    ------
    InputError
        If the rows do not match the stored columns, or differ from stored rows without `replace`.
    ConcurrentWriteError
        If another writer committed first. Nothing was changed.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     first = ingest(folder, {"image": np.eye(4), "text": np.eye(4, 2)})
    ...     second = ingest(folder, {"image": np.ones((1, 4)), "text": np.ones((1, 2))})
    >>> second.version, len(second)
    (2, 5)
    """
    root = Location.of(path)
    check_writable(root, "corpus")
    if isinstance(views, Corpus):
        if not isinstance(views, ArrayCorpus):
            raise InputError(
                "ingest takes arrays, DataFrames or files; to copy a corpus, copy its folder"
            )
        if file_options or confounds or y is not None or groups is not None:
            raise InputError("a corpus has its own ids, labels and groups")
        return append(
            root, ArrayCorpus(views.rows, block_rows, views.pairing_error), replace
        ).corpus
    stored = latest_manifest(root).views
    named = named_views(views, list(stored) or None)
    if any(isinstance(source, str | os.PathLike) for source in named.values()):
        from mvdist.data.readers.files import open_files

        if y is not None or groups is not None:
            raise InputError("for files, name the columns with label= and group=, not y and groups")
        if confounds:
            file_options["categories"] = [confounds, *as_words(file_options.get("categories"))]
        batch = open_files(named, block_rows=block_rows, expected=stored, **file_options)
    else:
        kept = _views_to_keep_missing(named, file_options)
        named = _with_categories(named, confounds, stored)
        batch = array_corpus(named, y, groups, block_rows, GateDecisions.read(root).in_use)
        batch = batch.with_missing_cells(kept)
    return append(root, batch, replace).corpus


def _views_to_keep_missing(views: Collection[str], options: Mapping[str, Any]) -> list[str]:
    """Check the options that come with arrays."""
    if others := options.keys() - {"missing"}:
        raise InputError(
            f"ingest takes {listing(sorted(others))} for files only, if at all; a DataFrame's ids "
            "are its index, and its labels are y"
        )
    check_view_names(options, views)
    policies = {view: for_view(options.get("missing"), view) for view in views}
    if any(policy not in (None, "refuse", "keep") for policy in policies.values()):
        raise InputError(
            f"arrays take missing='keep' or 'refuse', got {options['missing']!r}; keep the cells, "
            "and let the model fill them with preprocess='fill'"
        )
    return [view for view, policy in policies.items() if policy == "keep"]


def _with_categories(
    views: dict[str, Any], confounds: str | None, stored: Mapping[str, ViewSpec]
) -> dict[str, Any]:
    """Make indicators of the confounds' text, and of text that earlier batches had as such."""
    if confounds is not None and confounds not in views.keys() | stored.keys():
        raise InputError(f"confounds names {confounds!r}, but the views are {listing(views)}")
    known = {view: stored[view].column_names if view in stored else () for view in views}
    return {
        view: with_indicators(data, known[view])
        if view == confounds or any("=" in name for name in known[view])
        else data
        for view, data in views.items()
    }


def append(
    root: Location,
    batch: ArrayCorpus,
    overwrite: bool,
    before: Manifest | None = None,
    files: Mapping[str, FileRecord] = {},
) -> Appended:
    """Add to `before`, which is the newest version unless given. `files` are the batch's."""
    if overwrite and not batch.has_ids:
        raise InputError("replace needs ids, to say which rows are meant, and these have none")
    before = before or latest_manifest(root)
    views = _merged_views(before.views, batch)
    if not batch.n_rows:
        if not before.version:
            raise InputError("the views have no rows")
        return Appended(StoredCorpus(root, before))
    if batch.pairing_error and not before.version:
        raise InputError(batch.pairing_error)
    filled = [view for view, rows in batch.rows.views.items() if rows.gaps and rows.gaps.fills]
    filled += batch.check_filling()
    claim(root, "corpus")
    before = _noting_means(before, filled)
    if batch.has_ids:
        return _append_by_id(root, before, views, batch, overwrite, files)
    return _append_under_fresh_ids(root, before, views, batch, files)


def _noting(after: Manifest, files: Mapping[str, FileRecord], new: Sequence[Segment]) -> Manifest:
    names = tuple(segment.name for segment in new)
    records = {key: str(replace(record, segments=names)) for key, record in files.items()}
    return replace(after, files=after.files | records)


def _noting_means(manifest: Manifest, views: Collection[str]) -> Manifest:
    return replace(manifest, mean_filled=tuple(sorted({*manifest.mean_filled, *views})))


def _merged_views(stored: Mapping[str, ViewSpec], batch: ArrayCorpus) -> dict[str, ViewSpec]:
    views = dict(stored)
    for view, spec in batch.views.items():
        if view in stored:
            stored[view].order_of(spec, view)
            dtype = np.result_type(stored[view].dtype, spec.dtype).name
            views[view] = replace(stored[view], dtype=dtype)
        elif stored and not batch.has_ids:
            raise InputError(
                f"the corpus has the views {listing(stored)} but not {view!r}, and without ids a "
                "new view cannot be paired with its rows; check the name, or give ids"
            )
        else:
            views[view] = spec
    check_storable_names(views)
    return views


def _append_under_fresh_ids(
    root: Location,
    before: Manifest,
    views: dict[str, ViewSpec],
    batch: ArrayCorpus,
    files: Mapping[str, FileRecord],
) -> Appended:
    ids = range(before.next_id, before.next_id + batch.n_rows)
    if ids.stop >= 2**63:
        raise InputError("the corpus's ids leave no room for fresh ones; give these rows ids")
    with staged(root, before) as staging:
        numbered = ArrayCorpus(replace(batch.rows, ids=ids), batch.block_rows)
        written = write_segments(staging, numbered, views)
        if written.digest in before.batches:
            warn(
                f"these {batch.n_rows:,} rows have no ids and repeat a batch that is already "
                "stored, so they were not added again"
            )
            return Appended(StoredCorpus(root, before), unchanged=batch.n_rows)
        after = replace(
            before,
            views=views,
            segments=before.segments + written.segments,
            next_id=ids.stop,
            batches=before.batches | {written.digest: [ids.start, ids.stop, len(ids)]},
        )
        after = _noting(after, files, written.segments)
        return Appended(commit_append(staging, after), added=batch.n_rows)


def _append_by_id(
    root: Location,
    before: Manifest,
    views: dict[str, ViewSpec],
    batch: ArrayCorpus,
    overwrite: bool,
    files: Mapping[str, FileRecord],
) -> Appended:
    ids = pd.Index(batch.rows.ids)
    after = replace(before, views=views, next_id=max(before.next_id, first_id_above(ids)))
    with staged(root, before) as draft, staged(root, before) as staging:
        old, places = find_ids(root, views, before.segments, ids)
        # Views that share no id are in order if they complete stored rows.
        if batch.pairing_error and not len(old):
            raise InputError(f"{batch.pairing_error}; if that is right, ingest one view at a time")
        with_means = check_shared_gaps(pairs_with_stored(batch, old, places))
        after = _noting_means(after, with_means)
        # The batch is read once, into a draft. If none of its ids is known, that is the segment.
        segments = write_segments(draft, batch, views).segments
        if not len(old):
            after = _noting(after, files, segments)
            corpus = commit_append(draft, replace(after, segments=before.segments + segments))
            return Appended(corpus, added=batch.n_rows)

        new = Selection.of(root, views, segments)
        differences = compare(new.facts.take(places), old.facts)
        if batch.rows.unnamed_ids and not batch.text_ids:
            _refuse_row_numbers(ids[places], differences, before, overwrite)
        if differences.conflict and not overwrite:
            named_by_file = any(getattr(spec, "recipe", None) for spec in batch.views.values())
            advice = "; if these are other images of the same names, rename them" * named_by_file
            how = _REPLACING_IN_A_JOB if files else "Use replace=True (--replace) to overwrite them"
            raise InputError(f"{differences.conflict}; nothing was changed. {how}{advice}")
        needed = np.ones(batch.n_rows, bool)
        needed[places] = differences.changed
        if not needed.any():
            return Appended(StoredCorpus(root, before), unchanged=batch.n_rows)
        merged = write_batch(staging, before.version, new, old, places, differences.changed)
        after = _noting(after, files, merged)
        kept = old.where(differences.changed).dropped_from(before.segments, staging)
        return Appended(
            commit_append(staging, replace(after, segments=kept + merged)),
            added=batch.n_rows - len(old),
            completed=int(differences.completed.sum()),
            replaced=int(differences.replaced.sum()),
            unchanged=int((~needed).sum()),
        )


def _refuse_row_numbers(
    ids: pd.Index, differences: Differences, before: Manifest, overwrite: bool
) -> None:
    """An unnamed index may change neither rows whose ids were made up, nor any value unasked."""
    changed = ids[differences.changed]
    spans = before.batches.values()
    made_up = any(((changed >= start) & (changed < stop)).any() for start, stop, _ in spans)
    if made_up or (differences.conflict and not overwrite):
        raise InputError(
            f"the views' index has no name, and its numbers, such as {listing(changed[:3])}, are "
            "the ids of other stored data; to append, use reset_index(drop=True) or --by-position. "
            "If they are those ids, name the index, and use replace=True to overwrite values"
        )


def first_id_above(ids: pd.Index) -> int:
    """Return the first integer above these ids, counting text that spells a number."""
    if ids.dtype.kind != "i":
        ids = ids[ids.str.fullmatch("[0-9]{1,18}")].astype(np.int64)
    return int(ids.max()) + 1 if len(ids) else 0
