"""Views that come with no pairing, and perhaps with their own labels, as one corpus."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mvdist.data.arrays import AlignedRows, ArrayCorpus
from mvdist.data.base import Corpus
from mvdist.data.inputs import Views, as_corpus, named_views
from mvdist.data.pairing import ids_of
from mvdist.errors import InputError
from mvdist.model.parameters import per_view


def labelled_corpus(views: Views, y: Any, groups: Any = None) -> Corpus:
    """Return views and their labels as a corpus.

    `y` has a label a row, or is a list or dict with an array of labels for each view. In that case
    the views are stacked, so that every row has only one view, and `groups` must be per view too.
    """
    if isinstance(views, Corpus) or not is_per_view(y):
        return as_corpus(views, y, groups)
    named = named_views(views)
    if groups is not None and not is_per_view(groups):
        raise InputError("y has an array for each view, so groups must have one for each too")
    labels, grouping = (
        per_view(name, value, named, lambda _, entry: entry)
        for name, value in (("y", y), ("groups", groups))
    )
    alone = [as_corpus({view: named[view]}, labels[view], grouping[view]) for view in named]
    if not all(corpus.has_labels for corpus in alone):
        raise InputError("y must have an array of labels for each view")
    return _stacked(alone)


def stacked_if_unequal(views: Views) -> Views:
    """Return arrays without ids and of different lengths as a corpus that has no pairs.

    Any other views are returned as they are.
    """
    if isinstance(views, Corpus):
        return views
    named = named_views(views)
    if any(ids_of(data, f"view {view!r}") is not None for view, data in named.items()):
        return named
    alone = [as_corpus({view: data}) for view, data in named.items()]
    return _stacked(alone) if len(set(map(len, alone))) > 1 else named


def is_per_view(labels: Any) -> bool:
    """Return whether these are an array of labels for each view, and not a label a row."""
    entries = list(labels.values()) if isinstance(labels, Mapping) else labels
    return isinstance(entries, list | tuple) and bool(entries) and np.ndim(entries[0]) > 0


def _stacked(corpora: Sequence[Any]) -> ArrayCorpus:
    n_rows, start, views = sum(map(len, corpora)), 0, {}
    for corpus in corpora:
        ((view, rows),) = corpus.rows.views.items()
        if not (isinstance(rows.data, np.ndarray) or rows.spec.sparse) or corpus.is_lazy:
            raise InputError(
                f"view {view!r} is not in memory, so it cannot stand beside the others unpaired; "
                "ingest the views one at a time, under different ids"
            )
        positions = np.full(n_rows, -1)
        positions[start : start + len(corpus)] = np.arange(len(corpus))
        views[view], start = rows.take(positions), start + len(corpus)
    labels = _joined([corpus.rows.labels for corpus in corpora])
    groups = _joined([corpus.rows.groups for corpus in corpora])
    return ArrayCorpus(AlignedRows(views, range(n_rows), labels, groups))


def _joined(arrays: Sequence[Any]) -> Any:
    return None if any(array is None for array in arrays) else np.concatenate(arrays)
