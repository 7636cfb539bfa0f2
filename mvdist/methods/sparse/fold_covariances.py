"""Covariances of any union of folds: as matrices where those fit, and else by passes."""

from collections.abc import Mapping, Sequence
from itertools import combinations, combinations_with_replacement

import numpy as np

from mvdist.data.base import Corpus
from mvdist.engine.memory import summary_budget
from mvdist.engine.passes import reduce
from mvdist.linalg.ascent import oriented
from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.moments import BlockMoments
from mvdist.methods.sparse.penalised import Rows
from mvdist.methods.sparse.score_products import ColumnProducts, FoldScores, ScoreProducts
from mvdist.reductions.cross_moments import CrossMoments
from mvdist.reductions.folds import COUNTED_KEYS, N_FOLDS, ByFold

# The folds, their 16 unions that nested validation fits, and room to merge; or only that room.
MATRIX_COPIES = {True: 24, False: 4}
# A product with so few entries is quicker than the overhead of a pass.
_CHEAP_ENTRIES = 2_000_000
# Implicit centring loses the square of a mean's size, in deviations, times the rounding.
_LARGE_MEAN = 30


def plan(corpus: Corpus, validate: bool) -> tuple[str, CrossMoments]:
    """The route, which follows from the shape alone, and its first pass."""
    widths = {view: spec.width for view, spec in corpus.views.items()}
    views, room = range(len(widths)), summary_budget() / MATRIX_COPIES[validate]
    # Past this, multiplying by the rows is less work than multiplying by the matrix.
    worthwhile = 8 * max(_CHEAP_ENTRIES, 2 * corpus.n_rows * sum(widths.values()))
    routes = {
        "covariance": tuple(combinations_with_replacement(views, 2)),
        "cross-covariance": tuple(combinations(views, 2)),
    }
    for route, pairs in routes.items():
        moments = CrossMoments(widths, pairs)
        if moments.summary_bytes <= min(room, worthwhile):
            return route, moments
    return "passes", CrossMoments(widths, ())


class FoldCovariances:
    """Makes the first pass at once. Without a seed for the folds, all rows are fold 0."""

    def __init__(self, corpus: Corpus, moments: CrossMoments, fold_seed: int | None) -> None:
        self._corpus, self._seed, self._pairs = corpus, fold_seed or 0, moments.pairs
        self._views, self.widths = list(moments.widths), list(moments.widths.values())
        by_fold = ByFold(moments, self._seed, 0 if fold_seed is None else N_FOLDS)
        folds = reduce(corpus, self._views, by_fold, "Covariances")
        self.parts: Sequence[BlockMoments] = folds.parts
        self.everything = frozenset(range(len(self.parts)))
        self._unions: dict[Rows, BlockMoments] = {}
        self._deviations: dict[tuple[Rows, int], Array] = {}
        self.n_rows = sum(part.n_rows for part in self.parts)
        self.n_independent = len(folds.keys) if len(folds.keys) < COUNTED_KEYS else self.n_rows

    def moments(self, rows: Rows) -> BlockMoments:
        if rows not in self._unions:
            self._unions[rows] = sum((self.parts[fold] for fold in sorted(rows)), BlockMoments())
        return self._unions[rows]

    def deviations(self, rows: Rows, view: int) -> Array:
        if (rows, view) not in self._deviations:
            self._deviations[rows, view] = self.moments(rows).deviations(view)
        return self._deviations[rows, view]

    def whole(self) -> Covariance:
        """Of all the rows, on the route that keeps every block."""
        views, blocks = range(len(self.widths)), self.moments(self.everything).blocks
        varies = np.concatenate([self.deviations(self.everything, view) > 0 for view in views])
        scatter = np.block([[oriented(blocks, i, j) for j in views] for i in views])
        matrix = scatter * np.outer(varies, varies) / (self.n_rows - 1)
        return Covariance(self.n_rows, matrix, tuple(self.widths))

    def products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> dict[int, Array]:
        if self._pairs:
            sums = np.empty((len(weights), len(rows), self.widths[view]))
            for own, places in _places(rows).items():
                for into, (other, values) in zip(sums, weights.items(), strict=True):
                    into[places] = values[places] @ oriented(self.moments(own).blocks, other, view)
        else:
            products = ColumnProducts(
                self._scores(weights, rows), self._views[view], self.widths[view]
            )
            sums = reduce(self._corpus, self._views, products, "Products")
            sums = sums.reshape(len(weights), len(rows), -1)
        return dict(
            zip(weights, np.divide(sums, self._divisors(rows)[:, None], order="C"), strict=True)
        )

    def of_scores(self, weights: Sequence[Array], rows: Sequence[Rows]) -> Array:
        count = weights[0].shape[1]
        sums = np.empty((len(rows), len(weights), count, len(weights), count))
        if (0, 0) in self._pairs:
            for own, places in _places(rows).items():
                for (i, j), block in self.moments(own).blocks.items():
                    product = np.tensordot(weights[i][places], block, 1) @ weights[j][places].mT
                    sums[places, i, :, j], sums[places, j, :, i] = product, product.mT
        else:
            flat = {view: own.reshape(-1, own.shape[2]) for view, own in enumerate(weights)}
            scores = self._scores(flat, [own for own in rows for _ in range(count)])
            sums = reduce(
                self._corpus, self._views, ScoreProducts(scores, count), "Scoring"
            ).reshape(sums.shape)
        # A score on columns that are constant in these rows is constant, whatever rounding says.
        varies = np.empty(sums.shape[:3], bool)
        for own, places in _places(rows).items():
            for view, values in enumerate(weights):
                varies[places, view] = np.abs(values[places]) @ self.deviations(own, view) > 0
        return np.einsum("mukvl,muk,mvl,m->mukvl", sums, varies, varies, 1 / self._divisors(rows))

    def _divisors(self, rows: Sequence[Rows]) -> Array:
        return np.array([self.moments(own).n_rows - 1.0 for own in rows])

    def _scores(self, weights: Mapping[int, Array], rows: Sequence[Rows]) -> FoldScores:
        shifts, offsets = {}, {}
        for view, mean in enumerate(self.moments(self.everything).means):
            deviations = self.deviations(self.everything, view)
            if ((np.abs(mean) > _LARGE_MEAN * deviations) & (deviations > 0)).any():
                shifts[self._views[view]] = mean
        for view, values in weights.items():
            name = self._views[view]
            offsets[name] = np.empty(len(rows))
            for own, places in _places(rows).items():
                mean = self.moments(own).means[view] - shifts.get(name, 0)
                offsets[name][places] = values[places] @ mean
        members = np.array([[fold in own for own in rows] for fold in sorted(self.everything)])
        named = {self._views[view]: values for view, values in weights.items()}
        return FoldScores(named, offsets, shifts, members, self._seed)


def _places(rows: Sequence[Rows]) -> dict[Rows, np.ndarray]:
    places: dict[Rows, list[int]] = {}
    for place, own in enumerate(rows):
        places.setdefault(own, []).append(place)
    return {own: np.array(found) for own, found in places.items()}
