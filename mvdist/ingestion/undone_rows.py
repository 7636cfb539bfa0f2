"""Which rows each dropped batch took out, so that reading its files again brings back no others.

The files may also hold rows that have since been deleted, or given other values.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from mvdist.data.arrays import ArrayCorpus
from mvdist.data.hashing import Keys, hash_names
from mvdist.storage.documents import Document, encode_document, read_document
from mvdist.storage.location import Location

FORMAT_VERSION = 1


def record_undone(root: Location, batch: str, segments: Collection[str], ids: pd.Index) -> None:
    """Note the rows of a batch that is being dropped. `segments` name it in the files' records."""
    _write(root / "undone" / f"{batch}.json", sorted(segments), _hashes(ids))


def forget_undone(root: Location, ids: pd.Index) -> None:
    """Take deleted rows out of every note, so that they stay deleted and leave no trace."""
    deleted = _hashes(ids)
    for file, note in _notes(root):
        hashes = np.array(note["id_hashes"], np.uint64)
        if (found := np.isin(hashes, deleted)).any():
            _write(file, note["segments"], hashes[~found])


def undone_hashes(root: Location, segments: Collection[str]) -> Keys | None:
    """The hashed ids of these dropped segments' rows. None if mvdist 0.2 dropped one of them."""
    notes = [note for _, note in _notes(root) if set(note["segments"]).intersection(segments)]
    if set(segments).difference(*(note["segments"] for note in notes)):
        return None
    return np.array([key for note in notes for key in note["id_hashes"]], np.uint64)


def changed_or_undone(batch: ArrayCorpus, changed: ArrayCorpus, undone: Keys) -> ArrayCorpus:
    """Return the `undone` rows of `batch`, and those that its `changed` files give, by id."""
    rows, hashes = batch.rows, _hashes(pd.Index(batch.rows.ids))
    changed_hashes = _hashes(pd.Index(changed.rows.ids))
    wanted = {view: np.isin(hashes, undone) for view in rows.views}
    for view, source in changed.rows.views.items():
        wanted[view] |= np.isin(hashes, changed_hashes[np.asarray(source.positions) >= 0])
    kept = np.flatnonzero(np.any(list(wanted.values()), axis=0))
    rows = replace(
        rows,
        views={v: rows.views[v].take(np.where(has[kept], kept, -1)) for v, has in wanted.items()},
        ids=pd.Index(rows.ids)[kept],
        labels=None if rows.labels is None else rows.labels[kept],
        groups=None if rows.groups is None else rows.groups[kept],
    )
    return ArrayCorpus(rows, batch.block_rows, batch.pairing_error)


def _hashes(ids: pd.Index) -> Keys:
    # As text, because a corpus's ids turn from integers to text with the first text id.
    return hash_names(ids.astype(str).to_numpy(object))


def _notes(root: Location) -> Iterator[tuple[Location, Document]]:
    for name in (root / "undone").names():
        file = root / "undone" / name
        yield file, read_document(file, FORMAT_VERSION)


def _write(file: Location, segments: list[str], hashes: Keys) -> None:
    note = {"segments": segments, "id_hashes": hashes.tolist()}
    file.publish(encode_document(note, FORMAT_VERSION, indent=None), replace=True)
