"""The covariances of any union of folds: from few rows, from matrices that fit, or by passes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple, TypeVar

import numpy as np

from mvdist.arrays import Array, dense
from mvdist.features.maps import Projection
from mvdist.linalg.ascent import block_between
from mvdist.linalg.confounds import ColumnRegression, Regression, scatter_of_last_view
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.moments import BlockMoments, Moments
from mvdist.methods.sparse.fold_rows import FoldRows
from mvdist.methods.sparse.problems import Rows
from mvdist.methods.sparse.redundancy import Correlations, score_correlations
from mvdist.methods.sparse.repeated_passes import RepeatedPasses
from mvdist.methods.sparse.score_products import ColumnProducts, FoldScores, ScoreProducts
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import Together
from mvdist.reductions.folds import fold_numbers

Key = TypeVar("Key", bound=Hashable)

# Implicit centring loses the square of a mean's size, in deviations, times the rounding.
_LARGE_MEAN = 30
# About how much faster BLAS runs one product for all unions of folds than a thin one for each.
_GAIN_OF_ONE_PRODUCT = 2


class ScoreCovariances(NamedTuple):
    """The scores' covariance `matrix`, each view's `with_columns`, and their `correlations`."""

    matrix: Array
    with_columns: list[Array]
    correlations: Array


class FoldCovariances:
    """Products with the covariances of some views, over the rows that have all of those.

    Confounds are regressed out of each union of folds by itself. Their part in a product is a
    correction of low rank, which is the same whether rows, a matrix or a pass gave the product.

    Parameters
    ----------
    passes : reads the rows, for the products whose matrices `parts` lacks or that few rows give
        faster
    views : the views' names
    parts : for each fold, the moments of these views and then of any confounds
    seed : of the folds
    """

    def __init__(
        self, passes: RepeatedPasses, views: Sequence[str], parts: Sequence[BlockMoments], seed: int
    ) -> None:
        # Closures and not methods: a reference cycle would keep the matrices in memory.
        @cache
        def moments(rows: Rows) -> BlockMoments:
            return sum((parts[fold] for fold in sorted(rows)), BlockMoments())

        without_blocks = [replace(part, blocks={}) for part in parts]

        @cache
        def column_moments(rows: Rows) -> BlockMoments:
            return sum((without_blocks[fold] for fold in sorted(rows)), BlockMoments())

        @cache
        def columns(rows: Rows, view: int) -> ColumnRegression:
            if passes.confounds:
                return ColumnRegression.on_last_view(moments(rows), view)
            return ColumnRegression(np.zeros(0), column_moments(rows).deviations(view))

        self.moments, self.column_moments, self.columns = moments, column_moments, columns
        self.widths = [passes.widths[view] for view in views]
        self.all_rows = frozenset(range(len(parts)))
        self._passes, self._views, self._seed = passes, tuple(views), seed

    @property
    def is_whole(self) -> bool:
        """Whether the blocks within the views are kept too, and so the whole covariance."""
        return (0, 0) in self.moments(self.all_rows).blocks

    def deviations(self, rows: Rows, view: int) -> Array:
        """The standard deviations of a view's columns on these folds, less the confounds."""
        return self.columns(rows, view).deviations

    def products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> dict[int, Array]:
        """For each view in `weights`, its scores' covariances (problems, width) with `view`."""
        blocks = self.moments(self.all_rows).blocks
        if self._fold_rows:
            sums = self._fold_rows.column_products(view, weights, rows)
        elif all((min(view, other), max(view, other)) in blocks for other in weights):
            sums = self._matrix_products(view, weights, rows)
        else:
            sums = self._passes.run(self._column_products(view, weights, rows), "Products")
        return self._finished(view, weights, rows, sums)

    def column_covariances(self, weights: Sequence[Array]) -> list[Array]:
        """For each view, the covariances (components, width) of its scores with its columns."""
        rows = [self.all_rows] * len(weights[0])
        if self._fold_rows or self.is_whole:
            return [self.products(v, {v: w}, rows)[v] for v, w in enumerate(weights)]
        products = {v: self._column_products(v, {v: w}, rows) for v, w in enumerate(weights)}
        sums = self._passes.run(Together(products), "Products")
        return [self._finished(v, {v: w}, rows, sums[v])[v] for v, w in enumerate(weights)]

    def score_covariances(self, weights: Sequence[Array], scorer: Scorer) -> ScoreCovariances:
        """Of each view's weights (components, width), on all rows. It needs no `scorer`."""
        with_columns, rows = self.column_covariances(weights), [self.all_rows] * len(weights[0])
        blocks = {(v, v): w @ with_columns[v].T for v, w in enumerate(weights)}
        for view in range(1, len(weights)):
            for other, product in self.products(
                view, dict(enumerate(weights[:view])), rows
            ).items():
                blocks[other, view] = product @ weights[view].T
        views = range(len(weights))
        matrix = np.block([[block_between(blocks, i, j) for j in views] for i in views])
        by_view = matrix.reshape(1, len(weights), len(rows), len(weights), len(rows))
        return ScoreCovariances(matrix, with_columns, score_correlations(by_view).plain[0])

    def whole(self, folds: Rows | None = None) -> Covariance | None:
        """The joint covariance of these folds or all, less the confounds, if it is all kept."""
        if not self.is_whole:
            return None
        moments = self.moments(folds or self.all_rows)
        blocks, views = moments.blocks, range(len(moments.widths))
        rows = [
            [blocks[i, j] if (i, j) in blocks else blocks[j, i].T for j in views] for i in views
        ]
        joint = Moments(moments.n_rows, moments.mean, np.block(rows)).covariance(moments.widths)
        return Regression.on_last_view(joint).residual(joint) if self._passes.confounds else joint

    def centring(self, view: int, rows: Rows) -> tuple[Array, Projection]:
        """On these folds, a view's mean and the map from any confounds to their part in it."""
        means, slopes = self.column_moments(rows).means, self.columns(rows, view).slopes
        return means[view], Projection(means[-1], slopes)

    def spread(self, fold: int) -> float:
        """The mean squared distance of a fold's rows from their mean, in these views."""
        moments = self.moments(frozenset([fold]))
        return moments.scatter[: sum(self.widths)].sum() / max(1, moments.n_rows)

    def correlations(
        self, weights: Sequence[Array], trained: Sequence[Rows], scored: Sequence[Rows]
    ) -> Correlations:
        """Each problem's correlations on its `scored` rows, for weights from its `trained` rows.

        `weights` holds (problems, components, width) for each view.
        """
        scatters = self._score_scatters(weights, scored)
        # A score on columns that are constant in these rows is constant, whatever rounding says.
        varies = np.empty(scatters.shape[:3], bool)
        for (training, union), places in _places(zip(trained, scored, strict=True)).items():
            some, moments = [of_view[places] for of_view in weights], self.column_moments(union)
            for view, of_view in enumerate(some):
                varies[places, view] = np.abs(of_view) @ moments.deviations(view) > 0
            if self._passes.confounds:
                explained = self._explained(some, training, union)
                scatters[places] -= explained.reshape(-1, *scatters.shape[1:])
        return score_correlations(np.einsum("mukvl,muk,mvl->mukvl", scatters, varies, varies))

    @cached_property
    def _fold_rows(self) -> FoldRows | None:
        """The rows, if there are folds and the rows multiply faster than the folds' matrices."""
        blocks, n_views = self.moments(self.all_rows).blocks, len(self.widths)
        # The multiplications of one problem in a cycle over the views, either way.
        by_matrices = 2 * sum(block.size for (i, j), block in blocks.items() if i < j < n_views)
        by_rows = 2 * (n_views - 1) * self._passes.n_rows * sum(self.widths)
        if len(self.all_rows) == 1 or by_rows >= _GAIN_OF_ONE_PRODUCT * by_matrices:
            return None
        if (block := self._passes.rows) is None:
            return None
        confounds = self._passes.confounds
        needed = [*self._views, *filter(None, [confounds])]
        block = block.take(np.all([block.present[view] for view in needed], axis=0))
        views = [dense(block.values[view]).astype(np.float64) for view in self._views]
        folds = fold_numbers(block.fold_keys(confounds), self._seed).astype(np.intp)
        return FoldRows(views, folds)

    def _column_products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> ColumnProducts:
        return ColumnProducts(self._scores(weights, rows), self._views[view], self.widths[view])

    def _matrix_products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> Array:
        sums = np.empty((len(weights), len(rows), self.widths[view]))
        for union, places in _places(rows).items():
            blocks = self.moments(union).blocks
            for into, other in zip(sums, weights, strict=True):
                into[places] = weights[other][places] @ block_between(blocks, other, view)
        return sums

    def _finished(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows], sums: Array
    ) -> dict[int, Array]:
        """Covariances less the confounds, from the `sums` of products, which it overwrites."""
        sums = np.ascontiguousarray(sums).reshape(len(weights), len(rows), self.widths[view])
        for union, places in _places(rows).items() if self._passes.confounds else ():
            with_confounds = self.moments(union).blocks[len(self.widths), view]
            for into, other in zip(sums, weights, strict=True):
                slopes = weights[other][places] @ self.columns(union, other).slopes.T
                into[places] -= slopes @ with_confounds
        divisors = {union: self.column_moments(union).n_rows - 1.0 for union in set(rows)}
        sums /= np.array([divisors[union] for union in rows])[:, None]
        return dict(zip(weights, sums, strict=True))

    def _score_scatters(self, weights: Sequence[Array], rows: Sequence[Rows]) -> Array:
        """Between all scores: (problems, views, components, views, components)."""
        count = weights[0].shape[1]
        sums = np.empty((len(rows), len(weights), count, len(weights), count))
        if self._fold_rows:
            return self._fold_rows.score_products(weights, rows).reshape(sums.shape)
        if not self.is_whole:
            flat = {v: of_view.reshape(-1, self.widths[v]) for v, of_view in enumerate(weights)}
            scores = self._scores(flat, [union for union in rows for _ in range(count)])
            return self._passes.run(ScoreProducts(scores, count), "Scoring").reshape(sums.shape)
        for union, places in _places(rows).items():
            for i, j in combinations_with_replacement(range(len(weights)), 2):
                halfway = np.tensordot(weights[i][places], self.moments(union).blocks[i, j], 1)
                product = halfway @ weights[j][places].mT
                sums[places, i, :, j], sums[places, j, :, i] = product, product.mT
        return sums

    def _explained(self, weights: Sequence[Array], trained: Rows, scored: Rows) -> Array:
        """What the scores' scatter on the `scored` rows loses with the confounds."""
        moments, views = self.moments(scored), range(len(weights))
        within = scatter_of_last_view(moments)
        # Both are (problems, confounds, scores).
        slopes = np.dstack([self.columns(trained, v).slopes @ weights[v].mT for v in views])
        between = np.dstack([moments.blocks[len(views), v] @ weights[v].mT for v in views])
        in_training = scatter_of_last_view(self.moments(trained))
        slopes = Regression(slopes, 0).extended(in_training, within, between, moments.n_rows).slopes
        half = slopes.mT @ (between - within @ slopes / 2)
        return half + half.mT

    def _scores(self, weights: Mapping[int, Array], rows: Sequence[Rows]) -> FoldScores:
        shifts, offsets, moments = {}, {}, self.moments(self.all_rows)
        for view, name in enumerate(self._views):
            mean, deviations = moments.means[view], moments.deviations(view)
            if ((np.abs(mean) > _LARGE_MEAN * deviations) & (deviations > 0)).any():
                shifts[name] = mean
            if view in weights:
                offsets[name] = np.empty(len(rows))
                for union, places in _places(rows).items():
                    shifted_mean = self.moments(union).means[view] - shifts.get(name, 0)
                    offsets[name][places] = weights[view][places] @ shifted_mean
        members = np.array([[fold in union for union in rows] for fold in sorted(self.all_rows)])
        named = {self._views[view]: of_view for view, of_view in weights.items()}
        confounds = self._passes.confounds
        return FoldScores(named, offsets, shifts, members, self._seed, self._views, confounds)


def _places(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """The positions at which each key occurs."""
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return places
