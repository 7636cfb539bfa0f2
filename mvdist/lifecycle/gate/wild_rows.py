"""Find wild rows: single ones so far from all others, as with -9999, that they decide a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, Mask, Matrix
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.rows import filled
from mvdist.data.store.stored import StoredCorpus
from mvdist.errors import listing
from mvdist.features.preprocessing import Preprocessing
from mvdist.metrics.inputs import without_pairing_error
from mvdist.metrics.row_sample import sample_rows
from mvdist.metrics.wild_rows import BULK
from mvdist.records import storable

# A limit is drawn from at most so many rows, and from no fewer than so many.
_MOST_ROWS, _FEWEST_ROWS = 1000, 50
# A limit from fewer rows raises false alarms on heavy tails, so it does not replace a better one.
_ENOUGH_ROWS = 200
_GAP = 4


@storable("row_limit")
@dataclass(frozen=True)
class RowLimit:
    """A row of one view is wild if a value lies outside `low` to `high`, (columns,)."""

    low: Array
    high: Array

    @classmethod
    def of(cls, rows: Matrix) -> "RowLimit":
        """Draw the limit from usual rows (rows, columns), of which a twentieth may be wild."""
        rows = rows.astype(np.float64)
        if sparse.issparse(rows):
            centre, spreads = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
            distances = abs(filled(rows, 0)).max(axis=1).toarray().ravel()
        else:
            centre, spreads = _centre_and_spreads(rows)
            distances = np.fmax.reduce(np.abs(rows - centre) / spreads, axis=1)
        reach = spreads * _end_of_tail(np.sort(distances[distances > 0]))
        return cls(centre - reach, centre + reach)

    def exceeded_by(self, rows: Matrix) -> Mask:
        """Which of these rows, (rows, columns), are wild."""
        wild = np.zeros(rows.shape[0], bool)
        if sparse.issparse(rows):
            outside = (rows.data < self.low[rows.indices]) | (rows.data > self.high[rows.indices])
            wild[np.searchsorted(rows.indptr, np.flatnonzero(outside), "right") - 1] = True
        elif len(rows):
            # The columns' extremes are quick to find, and nearly always clear the whole block.
            suspect = ~((rows.min(axis=0) >= self.low) & (rows.max(axis=0) <= self.high))
            cells = rows[:, suspect]
            wild = ((cells < self.low[suspect]) | (cells > self.high[suspect])).any(axis=1)
        return wild


Limits = dict[str, RowLimit]


@storable("wild_rows")
@dataclass(frozen=True)
class WildRows:
    """The ids of wild rows, and the names of the views in which any of them is wild."""

    ids: NDArray[Any]
    views: list[str]

    def __add__(self, other: "WildRows") -> "WildRows":
        return WildRows(np.concatenate([self.ids, other.ids]), sorted({*self.views, *other.views}))

    @property
    def reason(self) -> str:
        # No id or value, because this is stored where erasing a row would not reach it.
        return f"values in {listing(self.views)} lie far outside the usual range"


@storable("wild_row_search")
@dataclass(frozen=True)
class WildRowSearch:
    """The reduction that checks every row against its views' limits.

    Its summary is the `WildRows`, and what `on_the_rest`, if given, makes of the other rows. A row
    that the model's `preprocessing` refuses, such as for a negative count, is wild too.
    """

    limits: Limits
    on_the_rest: Any = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)

    @property
    def summary_bytes(self) -> int:
        return 2**20 + (self.on_the_rest.summary_bytes if self.on_the_rest else 0)

    @property
    def scratch_bytes(self) -> int:
        return self.on_the_rest.scratch_bytes if self.on_the_rest else 0

    def summarise(self, block: Block) -> tuple[WildRows, Any]:
        anywhere, views = np.zeros(len(block), bool), []
        for view in sorted(block.values):
            wild = self.preprocessing.refused_rows(view, block)
            if limit := self.limits.get(view):
                wild |= block.present[view] & limit.exceeded_by(block.values[view])
            anywhere |= wild
            views += [view] if wild.any() else []
        rest = self.on_the_rest and self.on_the_rest.summarise(block.take(~anywhere))
        return WildRows(block.ids[anywhere], views), rest

    def merge(self, first: tuple[WildRows, Any], second: tuple[WildRows, Any]) -> Any:
        rest = self.on_the_rest and self.on_the_rest.merge(first[1], second[1])
        return first[0] + second[0], rest


def new_limits(corpus: Corpus, known: Mapping[str, RowLimit]) -> Limits:
    """Return limits, from a sample, for the views that have enough rows and no `known` limit."""
    lacking = [view for view in corpus.views if view not in known]
    if isinstance(corpus, StoredCorpus):
        lacking = [view for view in lacking if corpus.count_rows(view) >= _FEWEST_ROWS]
    if not lacking:
        return {}
    sample = sample_rows(without_pairing_error(corpus), lacking, 2 * _MOST_ROWS)
    return _limits_of(sample.block, _FEWEST_ROWS)


def updated_limits(limits: Mapping[str, RowLimit], held_out: Block) -> Limits:
    """The limits for the next run, which follow the held-out rows once there are enough."""
    # The rows of a few groups may be much more alike than the corpus is.
    varied = len(np.unique(held_out.fold_keys())) >= _ENOUGH_ROWS
    newer = _limits_of(held_out, _ENOUGH_ROWS) if varied and limits else {}
    return {view: newer.get(view, limit) for view, limit in limits.items()}


def _limits_of(rows: Block, fewest: int) -> Limits:
    return {
        view: RowLimit.of(rows.values[view][np.flatnonzero(present)[:_MOST_ROWS]])
        for view, present in rows.present.items()
        if present.sum() >= fewest
    }


def _centre_and_spreads(rows: Array) -> tuple[Array, Array]:
    """Each column's middle, and the distance from there that holds the bulk of its values."""
    # Not the median, which is one row's value and would outlast that row's erasure.
    counts = np.sum(~np.isnan(rows), axis=0)
    if (counts < len(rows)).any():
        return _of_observed_cells(rows, counts)
    lower, upper = np.quantile(rows, [0.25, 0.75], axis=0)
    centre = (lower + upper) / 2
    deviations = np.sort(np.abs(rows - centre), axis=0)
    spreads = deviations[int(BULK * (len(rows) - 1))].copy()
    # A column that is mostly the same, such as a rare category's, has no spread to speak of.
    constant = lower == upper
    widest = spreads.max() or deviations.max() or 1
    spreads[constant] = np.maximum(widest, deviations[-2, constant])
    return centre, spreads


def _of_observed_cells(rows: Array, counts: NDArray[np.intp]) -> tuple[Array, Array]:
    """`_centre_and_spreads` despite missing cells. A column that has few cells gets no limit."""
    # Spreading each column's cells over all the rows keeps its quantiles. NaN is sorted last.
    places = np.outer(np.arange(len(rows)), counts) // len(rows)
    spread_out = np.take_along_axis(np.sort(rows, axis=0), places, axis=0)
    has_enough = counts >= _FEWEST_ROWS / 2
    centre, spreads = _centre_and_spreads(np.where(has_enough, spread_out, 0))
    return centre, np.where(has_enough, spreads, np.inf)


def _end_of_tail(distances: Array) -> float:
    """Where sound rows end, from the rows' sorted distances.

    Sound rows thin out gradually, so that is in the first wide gap beyond the bulk. The heavier
    their tail has been up to there, the wider the gap has to be.
    """
    if len(distances) < _FEWEST_ROWS / 2:
        return np.inf
    tail = distances[int(BULK * (len(distances) - 1)) :]
    limits = _GAP * tail * np.sqrt(tail / np.median(distances))
    return float(limits[np.r_[tail[1:], np.inf] >= limits][0])
