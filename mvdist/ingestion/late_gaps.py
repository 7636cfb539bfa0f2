"""Check a number in a late view's empty cells against the views that its rows have in store."""

from collections.abc import Iterator

import numpy as np

from mvdist.arrays import Positions
from mvdist.data.arrays import ArrayCorpus
from mvdist.data.missing_codes import without_codes
from mvdist.data.shared_gaps import FilledCells, FilledPair
from mvdist.ingestion.selection import Selection


def pairs_with_stored(
    batch: ArrayCorpus, stored: Selection, places: Positions
) -> Iterator[FilledPair]:
    """Pair each view of a batch that was filled with a number with each view that is only stored.

    A corpus does not record which cells were empty, so a stored cell with that number counts as
    one. `stored` are the rows that have one of the batch's ids, and `places` (len(stored),) their
    positions in the batch.
    """
    views = batch.rows.views
    for view, rows in views.items():
        if not (rows.filled_cells and len(stored)):
            continue
        number, positions = rows.filled_cells.number, np.asarray(rows.positions)[places]
        for other, spec in stored.views.items():
            both = (positions >= 0) & stored.facts.present[other]
            if other in views:
                both &= np.asarray(views[other].positions)[places] < 0
            # Missing cells that were kept get means in a fit, and not the number.
            if spec.missing_cells or not both.any():
                continue
            blocks = (block.values[other] for block in stored.where(both).blocks([other]))
            runs = ((without_codes(values, [number]), values) for values in blocks)
            yield FilledPair(
                {view: rows.filled_cells, other: FilledCells.of(number, runs)},
                np.array([positions[both], np.arange(both.sum())]),
            )
