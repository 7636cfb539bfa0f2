"""Delete rows by id."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.pairing import plain_names
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.errors import InputError, listing, warn
from mvdist.ingestion.change import commit, staged
from mvdist.ingestion.selection import find_ids
from mvdist.ingestion.undone_rows import forget_undone
from mvdist.storage.location import PathLike


def delete(path: PathLike, ids: Iterable[Any]) -> StoredCorpus:
    """Commit a version of a corpus without some rows. Their bytes stay until `compact`.

    Parameters
    ----------
    path : str or path
        The corpus's folder, local or an fsspec URL.
    ids : iterable of str or int
        The ids of the rows. One that the corpus does not have is reported with a warning.

    Returns
    -------
    StoredCorpus
        The new version, or the present one if it has none of the rows.

    Raises
    ------
    ConcurrentWriteError
        If another writer committed first. Nothing was changed.

    Examples
    --------
    >>> import mvdist, numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = mvdist.ingest(folder, [np.eye(4), np.eye(4, 2)])
    ...     len(mvdist.delete(folder, [0, 3]))
    2
    """
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise InputError(f"ids must be a list of ids, as in delete(path, [{ids!r}])")
    corpus = open_corpus(path)
    before = corpus.manifest
    wanted = plain_names(pd.Index(list(ids))).unique()
    forget_undone(corpus.root, wanted)
    with staged(corpus.root, before) as staging:
        rows, places = find_ids(corpus.root, before.views, before.segments, wanted)
        if len(unknown := wanted.delete(places)):
            warn(f"the corpus has no row with the id {listing(unknown, 3)}")
        if not len(rows):
            return corpus
        after = replace(
            before,
            segments=rows.dropped_from(before.segments, staging),
            batches=still_stored(before.batches, wanted[places]),
        )
        return commit(staging, after, "delete")


def still_stored(batches: dict[str, list[int]], deleted: pd.Index) -> dict[str, list[int]]:
    """Forget a batch without ids once all its rows are gone, so that it can be ingested again."""
    if deleted.dtype.kind != "i":
        deleted = deleted[deleted.str.fullmatch("0|[1-9][0-9]{0,17}")].astype(np.int64)
    numbers = np.sort(deleted)
    left = {
        digest: [start, stop, count - int(np.ptp(np.searchsorted(numbers, [start, stop])))]
        for digest, (start, stop, count) in batches.items()
    }
    return {digest: record for digest, record in left.items() if record[2] > 0}
