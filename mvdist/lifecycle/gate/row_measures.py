"""Measures of single rows, under the current model, that tell a sound batch from a faulty one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, Mask, Matrix, reciprocal
from mvdist.data.block import Block
from mvdist.data.hashing import Keys
from mvdist.features.filling import Fill, mean_filled
from mvdist.features.maps import Rescale, apply
from mvdist.metrics.wild_rows import is_wild
from mvdist.model.scores import Scorer
from mvdist.records import storable
from mvdist.reductions.samples import Purpose, id_ranks

# The names of one view, or of a pair.
ViewSet = tuple[str, ...]

# How many rows are measured for each view and pair. All share a total, as pairs can be many.
_MOST_ROWS, _FEWEST_ROWS, _TOTAL_ROWS = 5000, 100, 2**19
# A component in which the views agree almost exactly must not drown the others in its rounding.
_LEAST_GAP = 0.02


@storable("reference_statistics")
@dataclass(frozen=True)
class ReferenceStatistics:
    """The means, deviations and correlations of a version's held-out rows, to measure rows by.

    Attributes
    ----------
    columns, scores : for each view, the map that standardises its columns, and its scores
    correlations : for each pair of views, the correlations of their scores (components,)
    """

    columns: dict[str, Rescale]
    scores: dict[str, Rescale]
    correlations: dict[ViewSet, Array]

    @classmethod
    def of(
        cls, scorer: Scorer, rows: Block, view_sets: Collection[ViewSet]
    ) -> "ReferenceStatistics":
        """Take them from the rows that are not wild. `view_sets` has both views of each pair."""
        views = [view for view in scorer.maps if (view,) in view_sets]
        raw, ordinary = {view: scorer.scores(view, rows) for view in views}, {}
        for view in views:
            kept = ordinary[view] = rows_with((view,), scorer, rows)
            # A kernel's scores are bounded, so there only its length shows a wild row.
            lengths = _lengths(mean_filled(rows.values[view][kept]))
            kept[kept] = ~is_wild(np.column_stack([raw[view][kept], lengths]))
        scores = {view: _standardising(raw[view][ordinary[view]]) for view in views}
        correlations: dict[ViewSet, Array] = {}
        for a, b in (pair for pair in view_sets if len(pair) == 2):
            both = ordinary[a] & ordinary[b]
            first, second = (_standardising(raw[v][both])(raw[v][both]) for v in (a, b))
            correlations[a, b] = np.sum(first * second, axis=0) / max(both.sum(), 1)
        columns = {view: _standardising(rows.values[view][ordinary[view]]) for view in views}
        return cls(columns, scores, correlations)

    def measure(
        self, scorer: Scorer, rows: Block, positions: Mapping[ViewSet, NDArray[np.intp]]
    ) -> dict[ViewSet, Array]:
        """Return, for each view and pair, the measures (rows, measures) of its `positions`.

        A view has two: the row's length, and its distance from the usual mean. A pair has three:
        the squared difference between the views' scores, their product, and their mean square. A
        view or pair that has no reference statistics has none.
        """
        measures = {view_set: np.empty((len(at), 0)) for view_set, at in positions.items()}
        with np.errstate(all="ignore"):
            scores = {
                view: standardise(scorer.scores(view, rows))
                for view, standardise in self.scores.items()
            }
            for view, standardise in self.columns.items():
                measures[view,] = apply(_RowSizes(standardise), rows.values[view][positions[view,]])
            for (a, b), usual in self.correlations.items():
                first = scores[a][positions[a, b]]
                second = scores[b][positions[a, b]] * np.copysign(1, usual)
                terms = (first - second) ** 2, first * second, (first**2 + second**2) / 2
                measures[a, b] = (np.array(terms) @ _weights(usual)).T
        return measures


def n_measured(scorer: Scorer) -> int:
    """How many rows are measured, at most, for each view and each pair of views."""
    return int(np.clip(_TOTAL_ROWS // len(view_sets_of(scorer)), _FEWEST_ROWS, _MOST_ROWS))


def view_sets_of(scorer: Scorer) -> list[ViewSet]:
    """Return each of the model's views alone, and then each pair of them."""
    return [*combinations(scorer.maps, 1), *combinations(scorer.maps, 2)]


def rows_with(view_set: ViewSet, scorer: Scorer, rows: Block) -> Mask:
    """Return which rows can be scored in these views, which takes any confounds too."""
    return np.all([rows.present[view] for view in scorer.only(view_set).views], axis=0)


def _lengths(rows: Matrix) -> Array:
    rows = rows.astype(np.float64)
    return np.sqrt((rows * rows).sum(axis=1))


def _weights(correlations: Array) -> Array:
    """Weigh components as the likelihood ratio of paired to unrelated normal scores does."""
    weights = np.abs(correlations) / np.maximum(1 - correlations**2, _LEAST_GAP)
    return weights / (weights.sum() or 1)


def _standardising(values: Matrix) -> Rescale:
    if not values.shape[0]:
        return Rescale(np.zeros(values.shape[1]), np.zeros(values.shape[1]))
    values = mean_filled(values.astype(np.float64))
    mean = values.mean(axis=0)
    if sparse.issparse(values):
        variances = values.power(2).mean(axis=0) - mean**2
        # What the subtraction leaves of a constant column is rounding.
        variances[variances < 1e-10 * mean**2] = 0
    else:
        variances = (values - values[0]).var(axis=0)
    return Rescale(mean, reciprocal(np.sqrt(variances)))


@dataclass(frozen=True)
class _RowSizes:
    """The map from rows to their length and their standardised distance from the mean."""

    standardise: Rescale
    width: int = 2

    def __call__(self, rows: Matrix) -> Array:
        rows = Fill.with_means(self.standardise.shift)(rows.astype(np.float64))
        if not sparse.issparse(rows):
            return np.column_stack(
                [np.linalg.norm(x, axis=1) for x in (rows, self.standardise(rows))]
            )
        mean, weights, squares = self.standardise.shift, self.standardise.factors**2, rows.power(2)
        distances = squares @ weights - 2 * (rows @ (mean * weights)) + mean**2 @ weights
        return np.sqrt(np.column_stack([squares.sum(axis=1), np.maximum(distances, 0)]))


Measured = dict[ViewSet, tuple[Keys, Array]]


@dataclass(frozen=True)
class MeasureRows:
    """The reduction that measures a sample of the rows that have each view and each pair.

    Its summary has the sampled rows' ranks, and their measures from `ReferenceStatistics`.
    """

    reference: ReferenceStatistics
    scorer: Scorer

    @property
    def summary_bytes(self) -> int:
        return 32 * n_measured(self.scorer) * len(view_sets_of(self.scorer))

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes

    def summarise(self, block: Block) -> Measured:
        ranks, count = id_ranks(block.ids, 0, Purpose.MEASURES), n_measured(self.scorer)
        order = np.argsort(ranks, kind="stable")
        scorable = {
            view: rows_with((view,), self.scorer, block)[order] for view in self.scorer.maps
        }
        positions = {
            view_set: order[np.flatnonzero(scorable[view_set[0]] & scorable[view_set[-1]])[:count]]
            for view_set in view_sets_of(self.scorer)
        }
        measures = self.reference.measure(self.scorer, block, positions)
        return {view_set: (ranks[at], measures[view_set]) for view_set, at in positions.items()}

    def merge(self, first: Measured, second: Measured) -> Measured:
        merged, count = {}, n_measured(self.scorer)
        for view_set in first:
            ranks = np.concatenate([first[view_set][0], second[view_set][0]])
            measures = np.concatenate([first[view_set][1], second[view_set][1]])
            lowest = np.argsort(ranks, kind="stable")[:count]
            merged[view_set] = ranks[lowest], measures[lowest]
        return merged
