"""The pass that every semi-paired method makes: the moments of each view and of each link."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mvdist.arrays import Array, Positions
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.maps import Chain, FeatureMap, Rescale, apply
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.confounds import Regression, held_out_regression
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.moments import Moments, total
from mvdist.methods.semi_paired.confounds import residual
from mvdist.methods.semi_paired.links import (
    FEWEST_PAIRS,
    Ends,
    Link,
    Links,
    link_correlations,
    moments_by_views,
    of_folds,
    pool,
    require_links,
)
from mvdist.records import storable
from mvdist.reductions.combined import Together, Wrapper
from mvdist.reductions.folds import Folds, fold_numbers
from mvdist.reductions.presence import PartialRowsByFold
from mvdist.reductions.usable_rows import count_views
from mvdist.selection.folds import NO_FOLDS, FoldSet


@storable("on_pairs", version=2)
@dataclass(frozen=True)
class OnPairs(Wrapper):
    """The inner reduction of the rows that have two views or more."""

    def summarise(self, block: Block) -> Folds:
        return self.inner.summarise(block.take(count_views(block) > 1))


class PairMoments:
    """Makes the pass, and holds the moments of the views' features.

    Parameters
    ----------
    passes : PassRunner
        Each of its views ends in `n_confounds` columns of confounds, and so do its features.
    maps : dict of FeatureMap
        From each view's rows to its features, or empty if those are its columns.
    seed, n_apart : int
        The seed of the folds, and how many of them to keep apart.

    Attributes
    ----------
    pairs : for each link's ends, a `Link` of plain pairs for each fold
    origins : for each view, the mean of its paired rows, from which links and features are measured
    whole : for each view, the `Moments` of all its rows
    covariances : for each view, the `Covariance` of its residuals on all its rows
    n_rows, n_paired : how many rows have a view, and how many have two or more
    n_independent : how many different paired rows, or groups of them, there are
    """

    def __init__(
        self,
        passes: PassRunner,
        n_confounds: int,
        maps: Mapping[str, FeatureMap],
        seed: int,
        n_apart: int,
    ) -> None:
        widths = {view: maps.get(view, spec).width for view, spec in passes.views.items()}
        self.views, self.widths = list(widths), list(widths.values())
        self.n_confounds, self._maps, self._seed = n_confounds, maps, seed
        by_view, by_link = (moments_by_views(widths, maps, n_views) for n_views in (1, 2))
        reductions = {
            "views": PartialRowsByFold(by_view, seed, n_apart if n_confounds else 0),
            "links": OnPairs(PartialRowsByFold(by_link, seed, n_apart)),
        }
        runner = passes.uncached() if maps else passes
        views, links = runner.run(Together(reductions), "Moments").values()
        self.n_rows, self.n_paired = sum(views.sizes), sum(links.sizes)
        self.n_folds, self.n_independent = len(links.parts), links.n_independent

        by_fold = {ends: [part[ends] for part in links.parts] for ends in by_link.parts}
        totals = {ends: total(parts) for ends, parts in by_fold.items()}
        require_links(self.views, {ends: pairs.n_rows for ends, pairs in totals.items()})
        totals = {ends: pairs for ends, pairs in totals.items() if pairs.n_rows >= FEWEST_PAIRS}
        self.origins = [self._origin(view, totals) for view in range(len(widths))]
        self.pairs = {ends: self._links(ends, totals[ends], by_fold[ends]) for ends in totals}

        self._views_by_fold = [[part[key] for part in views.parts] for key in by_view.parts]
        self.whole = list(map(total, self._views_by_fold))
        self._regressions: dict[FoldSet, list[Regression]] = {}
        self._slopes_of_folds: dict[int, list[Array]] = {}
        self.covariances = [
            residual(moments.covariance([len(moments.mean)]), [slopes])
            for moments, slopes in zip(self.whole, self.slopes(), strict=True)
        ]
        self._refuse_constant_views()

    def training_folds(self, left_out: Collection[int] = ()) -> list[int]:
        """Return the numbers of the folds that are not left out."""
        return [fold for fold in range(self.n_folds) if fold not in left_out]

    def regressions(self, left_out: FoldSet = NO_FOLDS) -> list[Regression]:
        """Return each view's regression on the confounds, on all its rows outside these folds."""
        if left_out not in self._regressions:
            views = range(len(self.views))
            self._regressions[left_out] = [self._regress(view, left_out) for view in views]
        return self._regressions[left_out]

    def slopes(self, left_out: FoldSet = NO_FOLDS) -> list[Array]:
        """Return the slopes (confounds, features) of `regressions(left_out)`."""
        return [regression.slopes for regression in self.regressions(left_out)]

    def of_residuals(self, weights: Sequence[Array], left_out: FoldSet = NO_FOLDS) -> list[Array]:
        """Add weights for the confounds, so that features give the scores of their residuals."""
        both = zip(weights, self.slopes(left_out), strict=True)
        return [np.vstack([of_view, -slopes @ of_view]) for of_view, slopes in both]

    def pooled(self, links: Links, left_out: FoldSet = NO_FOLDS) -> tuple[Covariance, Array]:
        """Return what `pool` gives for the residuals that `regressions(left_out)` leave."""
        covariance, factors = pool(links, self.widths)
        return residual(covariance, self.slopes(left_out)), factors

    def pair_covariance(self, folds: Collection[int], left_out: FoldSet = NO_FOLDS) -> Covariance:
        """Return the `pooled` covariance of the plain pairs of these folds."""
        return self.pooled(of_folds(self.pairs, folds), left_out)[0]

    def held_out_covariance(self, fold: int) -> Covariance:
        """Return the pooled covariance of the residuals of a held-out fold's plain pairs."""
        covariance = pool(of_folds(self.pairs, [fold]), self.widths)[0]
        return residual(covariance, self._held_out_slopes(fold))

    def held_out_correlations(self, weights: Sequence[Array], fold: int) -> Array:
        """Return the correlations on a held-out fold of weights that `of_residuals` gave."""
        of_residuals = []
        for of_view, slopes in zip(weights, self._held_out_slopes(fold), strict=True):
            of_features = of_view[: slopes.shape[1]]
            of_residuals.append(np.vstack([of_features, -slopes @ of_features]))
        return link_correlations(of_folds(self.pairs, [fold]), of_residuals)

    def feature_map(self, view: int) -> FeatureMap:
        """Return the map from a view's rows to its features, measured from its origin."""
        centring = Rescale(self.origins[view], np.ones(self.widths[view]))
        return Chain((self._maps[self.views[view]], centring)) if self._maps else centring

    def features(self, view: int, rows: Block) -> Array:
        """Return the `feature_map` of sampled rows, which must all have the view."""
        return apply(self.feature_map(view), rows.values[self.views[view]])

    def folds_of(self, rows: Block) -> Positions:
        """Return the fold of each of these rows."""
        folds = fold_numbers(rows.fold_keys(), self._seed).astype(np.intp)
        return np.minimum(folds, self.n_folds - 1)

    def _regress(self, view: int, left_out: FoldSet) -> Regression:
        if not self.n_confounds:
            return Regression(np.zeros((0, self.widths[view])), 0)
        return Regression.on_last_view(self._with_confounds(view, self.training_folds(left_out)))

    def _held_out_slopes(self, fold: int) -> list[Array]:
        """Return each view's slopes for a held-out fold, whose pairs supply them where they can.

        Slopes from a view's few unpaired rows would take other parts of the signal from each view.
        """
        if not self.n_confounds:
            return self.slopes()
        if fold not in self._slopes_of_folds:
            pairs, slopes = pool(of_folds(self.pairs, [fold]), self.widths)[0], []
            for view in range(len(self.views)):
                training = self._with_confounds(view, self.training_folds([fold]))
                held_out = Covariance(pairs.n_rows, pairs.block(view, view), training.widths)
                slopes.append(held_out_regression(training, held_out).slopes)
            self._slopes_of_folds[fold] = slopes
        return self._slopes_of_folds[fold]

    def _with_confounds(self, view: int, folds: Collection[int]) -> Covariance:
        moments = total([self._views_by_fold[view][fold] for fold in folds])
        return moments.covariance([self.widths[view] - self.n_confounds, self.n_confounds])

    def _origin(self, view: int, totals: Mapping[Ends, Moments]) -> Array:
        linked = {ends: pairs for ends, pairs in totals.items() if view in ends}
        means = [
            np.split(pairs.mean, [self.widths[ends[0]]])[ends.index(view)]
            for ends, pairs in linked.items()
        ]
        counts = [pairs.n_rows for pairs in linked.values()]
        # Averaging the differences leaves a constant column exact.
        return means[0] + np.average(np.subtract(means, means[0]), axis=0, weights=counts)

    def _links(self, ends: Ends, whole: Moments, parts: Sequence[Moments]) -> list[Link]:
        origin = np.concatenate([self.origins[end] for end in ends])
        # Rounding between the folds' means must not make a constant column vary.
        varies = whole.covariance([len(origin)]).deviations(0) > 0
        links = []
        for part in parts:
            mean = np.where(varies, part.mean if part.n_rows else origin, whole.mean)
            scatter = part.covariance([len(origin)]).matrix * (part.n_rows - 1)
            links.append(Link(part.n_rows, mean - origin, scatter * np.outer(varies, varies)))
        return links

    def _refuse_constant_views(self) -> None:
        deviations = [covariance.deviations(0) for covariance in self.covariances]
        refuse_constant_views(self.views, deviations, "confounds" if self.n_confounds else None)
        pairs = self.pair_covariance(self.training_folds())
        for view, name in enumerate(self.views):
            if not pairs.deviations(view).any():
                raise InputError(
                    f"view {name!r} is constant on the paired rows, so nothing can correlate "
                    "with it"
                )
