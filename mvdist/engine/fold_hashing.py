"""Choose how a fit hashes rows into folds, so that the order of the columns does not matter.

A hash of a row's values in any order does that, and needs nothing but the row. It fails for a view
whose rows are rearrangements of one another: all one-hot or quantile-normalised rows would share a
fold. The columns of such a view get keys that move with them.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mvdist.arrays import Matrix
from mvdist.data.base import Corpus
from mvdist.data.block import Block, FoldHashing
from mvdist.data.hashing import Keys, digest_rows, hash_names, scramble
from mvdist.data.rows import as_matrix

_MOST_ROWS_INSPECTED, _FEWEST_ROWS_INSPECTED, _CELLS_INSPECTED = 1000, 50, 2**20
_SHARE_TOLD_APART = 0.95
# Past this, reading the rows twice costs more than folds that differ by chance are worth.
_MOST_BYTES_READ_AGAIN = 2**26
_HASHING_ROUNDS = 3


def choose_fold_hashing(corpus: Corpus, grows: bool) -> FoldHashing:
    """Inspect the first rows of a corpus, and key the columns of the views that need it.

    A column's key comes from its values. If the corpus is large, or is fitted again as it grows,
    when folds must stay as they are, it comes from the column's name or else its position.
    """
    widths = {view: spec.width for view, spec in corpus.views.items()}
    if not corpus.n_rows:
        return FoldHashing({})
    count = np.clip(
        _CELLS_INSPECTED // sum(widths.values()), _FEWEST_ROWS_INSPECTED, _MOST_ROWS_INSPECTED
    )
    rows = corpus.first_rows(int(count))
    keyed = [view for view in widths if _needs_keys(rows.values[view][rows.present[view]])]
    is_small = corpus.n_rows * corpus.row_bytes <= _MOST_BYTES_READ_AGAIN
    if keyed and is_small and not grows:
        rows = rows if len(rows) == corpus.n_rows else corpus.first_rows(corpus.n_rows)
        keys = _keys_of_values(rows, keyed)
    else:
        keys = {view: _keys_of_names(corpus.views[view].column_names) for view in keyed}
    return FoldHashing({view: _distinct(keys[view]) for view in keyed})


def _needs_keys(values: Matrix) -> bool:
    n_different = len(np.unique(digest_rows(values)))
    in_any_order = digest_rows(values, np.zeros(values.shape[1], np.uint64))
    # A view that the first rows lack may be anything.
    return not n_different or len(np.unique(in_any_order)) < _SHARE_TOLD_APART * n_different


def _keys_of_names(names: tuple[str, ...]) -> Keys:
    return hash_names(np.array([name.strip().casefold() for name in names], object))


def _keys_of_values(rows: Block, views: Sequence[str]) -> dict[str, Keys]:
    """A hash of each column of these views, whatever the order of the rows and columns.

    Columns with the same values, such as equally many ones, differ in the rows that hold them. So
    rows are hashed with their columns' keys, and columns with their rows' keys, in turn.
    """
    keys = {view: np.zeros(values.shape[1], np.uint64) for view, values in rows.values.items()}
    for _ in range(_HASHING_ROUNDS):
        row_keys = np.zeros(len(rows), np.uint64)
        for view, values in rows.values.items():
            row_keys += scramble(digest_rows(values, keys[view])) * rows.present[view]
        for view in views:
            present = rows.present[view]
            keys[view] = digest_rows(as_matrix(rows.values[view][present].T), row_keys[present])
        if all(len(np.unique(keys[view])) == len(keys[view]) for view in views):
            break
    return {view: keys[view] for view in views}


def _distinct(keys: Keys) -> tuple[int, ...]:
    """Columns with one key are numbered in the order in which they come."""
    occurrence = pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64)
    return tuple((scramble(keys) + occurrence).tolist())
