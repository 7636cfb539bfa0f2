"""Numbers for each row that tell a sound batch from a broken one, under the current model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.data.block import Block, Mask, Matrix
from mvdist.data.hashing import Keys
from mvdist.features.maps import Rescale, apply
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.metrics.wild_rows import is_wild
from mvdist.model.scores import Scorer
from mvdist.records import storable
from mvdist.reductions.samples import Purpose, id_ranks

# The names of one view, or of a pair.
Subject = tuple[str, ...]

# The rows measured for each view and pair. They share a total, as there can be many pairs.
_MOST_ROWS, _FEWEST_ROWS, _TOTAL_ROWS = 5000, 100, 2**19
# A component in which the views agree almost exactly must not drown the others in its rounding.
_LEAST_GAP = 0.02


@storable("reference_statistics")
@dataclass(frozen=True)
class Yardstick:
    """What is usual among the held-out rows of one version.

    Attributes
    ----------
    columns, scores : for each view, what standardises its columns and its scores
    correlations : for each pair of views, (components,)
    """

    columns: dict[str, Rescale]
    scores: dict[str, Rescale]
    correlations: dict[Subject, Array]

    @classmethod
    def of(cls, scorer: Scorer, rows: Block, subjects: Collection[Subject]) -> "Yardstick":
        """The subjects include the views of each pair."""
        views = [view for view in scorer.maps if (view,) in subjects]
        raw, tame = {view: scorer.scores(view, rows) for view in views}, {}
        for view in views:
            has = tame[view] = rows_with((view,), scorer, rows)
            # A kernel's scores are bounded, so there only its length shows a wild row.
            lengths = _lengths(rows.values[view][has])
            has[has] = ~is_wild(np.column_stack([raw[view][has], lengths]))
        scores = {view: _standardising(raw[view][tame[view]]) for view in views}
        correlations: dict[Subject, Array] = {}
        for a, b in (own for own in subjects if len(own) == 2):
            both = tame[a] & tame[b]
            first, second = (_standardising(raw[v][both])(raw[v][both]) for v in (a, b))
            correlations[a, b] = np.sum(first * second, axis=0) / max(both.sum(), 1)
        columns = {view: _standardising(rows.values[view][tame[view]]) for view in views}
        return cls(columns, scores, correlations)

    def measure(
        self, scorer: Scorer, rows: Block, positions: Mapping[Subject, NDArray[np.intp]]
    ) -> dict[Subject, Array]:
        """For each view and pair in `positions`, the measures of those rows, (rows, measures).

        For a view: the row's length, and its distance from the usual mean. For a pair: the squared
        difference between the views' scores, their product, and their mean square. For one that
        the yardstick lacks: none.
        """
        measures = {subject: np.empty((len(at), 0)) for subject, at in positions.items()}
        with np.errstate(all="ignore"):
            scores = {view: unit(scorer.scores(view, rows)) for view, unit in self.scores.items()}
            for view, standardise in self.columns.items():
                measures[view,] = apply(_Sizes(standardise), rows.values[view][positions[view,]])
            for (a, b), usual in self.correlations.items():
                first = scores[a][positions[a, b]]
                second = scores[b][positions[a, b]] * np.copysign(1, usual)
                terms = (first - second) ** 2, first * second, (first**2 + second**2) / 2
                measures[a, b] = (np.array(terms) @ _weights(usual)).T
        return measures


def n_measured(scorer: Scorer) -> int:
    """How many rows are measured, at most, for each view and each pair of views."""
    return int(np.clip(_TOTAL_ROWS // len(subjects_of(scorer)), _FEWEST_ROWS, _MOST_ROWS))


def subjects_of(scorer: Scorer) -> list[Subject]:
    return [*combinations(scorer.maps, 1), *combinations(scorer.maps, 2)]


def rows_with(subject: Subject, scorer: Scorer, rows: Block) -> Mask:
    """Those that can be scored in these views, which takes any confounds too."""
    return np.all([rows.present[view] for view in scorer.only(subject).views], axis=0)


def _lengths(rows: Matrix) -> Array:
    rows = rows.astype(np.float64)
    return np.sqrt((rows * rows).sum(axis=1))


def _weights(correlations: Array) -> Array:
    """As in the likelihood ratio of paired to unrelated normal scores: strong components count."""
    weights = np.abs(correlations) / np.maximum(1 - correlations**2, _LEAST_GAP)
    return weights / (weights.sum() or 1)


def _standardising(values: Matrix) -> Rescale:
    if not values.shape[0]:
        return Rescale(np.zeros(values.shape[1]), np.zeros(values.shape[1]))
    values = values.astype(np.float64)
    mean = values.mean(axis=0)
    if sparse.issparse(values):
        variances = values.power(2).mean(axis=0) - mean**2
        # What the subtraction leaves of a constant column is rounding.
        variances[variances < 1e-10 * mean**2] = 0
    else:
        variances = (values - values[0]).var(axis=0)
    return Rescale(mean, reciprocal(np.sqrt(variances)))


@dataclass(frozen=True)
class _Sizes:
    standardise: Rescale
    width: int = 2

    def __call__(self, rows: Matrix) -> Array:
        rows = rows.astype(np.float64)
        if not sparse.issparse(rows):
            return np.column_stack(
                [np.linalg.norm(x, axis=1) for x in (rows, self.standardise(rows))]
            )
        mean, weights, squares = self.standardise.shift, self.standardise.factors**2, rows.power(2)
        distances = squares @ weights - 2 * (rows @ (mean * weights)) + mean**2 @ weights
        return np.sqrt(np.column_stack([squares.sum(axis=1), np.maximum(distances, 0)]))


Measured = dict[Subject, tuple[Keys, Array]]


@dataclass(frozen=True)
class Measuring:
    """For each view and pair, the measures of a sample of the rows that have it.

    Where the yardstick lacks it, those rows have no columns.
    """

    yardstick: Yardstick
    scorer: Scorer

    @property
    def summary_bytes(self) -> int:
        return 32 * n_measured(self.scorer) * len(subjects_of(self.scorer))

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes

    def summarise(self, block: Block) -> Measured:
        ranks, count = id_ranks(block.ids, 0, Purpose.MEASURES), n_measured(self.scorer)
        order = np.argsort(ranks, kind="stable")
        has = {view: rows_with((view,), self.scorer, block)[order] for view in self.scorer.maps}
        positions = {
            subject: order[np.flatnonzero(has[subject[0]] & has[subject[-1]])[:count]]
            for subject in subjects_of(self.scorer)
        }
        measures = self.yardstick.measure(self.scorer, block, positions)
        return {subject: (ranks[at], measures[subject]) for subject, at in positions.items()}

    def merge(self, first: Measured, second: Measured) -> Measured:
        merged, count = {}, n_measured(self.scorer)
        for subject in first:
            ranks = np.concatenate([first[subject][0], second[subject][0]])
            measures = np.concatenate([first[subject][1], second[subject][1]])
            lowest = np.argsort(ranks, kind="stable")[:count]
            merged[subject] = ranks[lowest], measures[lowest]
        return merged
