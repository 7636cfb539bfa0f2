"""Components of a shared space from self-learning: the SVD of the half-whitened matches."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.linalg.ridge import Setting
from mvdist.linalg.scaling import Scale, column_factors
from mvdist.methods.semi_paired.alignment.link_sample import LinkSample
from mvdist.methods.semi_paired.alignment.maps import PrincipalAxes
from mvdist.methods.semi_paired.alignment.self_learning import (
    WHITENING,
    SelfLearner,
    can_self_learn,
)
from mvdist.methods.semi_paired.eigenproblem import component_signs
from mvdist.methods.semi_paired.links import Ends
from mvdist.methods.semi_paired.moments import PairMoments
from mvdist.methods.semi_paired.samples import Samples
from mvdist.selection.folds import NO_FOLDS, FoldSet

# Components beyond this share of the summed objective no longer raise recall.
_HELPFUL_SHARE = 0.9


class SelfLearnedComponents:
    """Fits the components from each link's pairs and matches, with or without some folds.

    A link with too few unpaired rows to match has only its pairs. `scales` has each view's scale.

    Attributes
    ----------
    links : for each link, its sampled rows
    settings : for each view, its scale and the ridge of its whitening
    """

    def __init__(
        self, moments: PairMoments, samples: Samples, scales: Sequence[Scale], seed: int
    ) -> None:
        self._deviations = [covariance.deviations(0) for covariance in moments.covariances]
        self._factors = list(map(column_factors, self._deviations, scales))
        self._axes = [
            PrincipalAxes.of(np.zeros(len(factors)), covariance.matrix * np.outer(factors, factors))
            for factors, covariance in zip(self._factors, moments.covariances, strict=True)
        ]
        self.settings = tuple(map(Setting.additive, scales, (axes.floor for axes in self._axes)))
        self.links: dict[Ends, LinkSample] = {}
        self._learners, self._moments = {}, moments
        to_scaled = moments.of_residuals(list(map(np.diag, self._factors)))
        for i, j in moments.pairs:
            rows = {moments.views[view]: samples.of_view[view] for view in (i, j)}
            self.links[i, j] = link = LinkSample.of(samples.of_link[i, j], rows, seed)
            self._learners[i, j] = SelfLearner(link.times(to_scaled[i], to_scaled[j]), seed)
        self._solution = cache(self._solve)

    @property
    def has_matches(self) -> bool:
        """Whether any link has unpaired rows to match."""
        return any(map(can_self_learn, self.links.values()))

    @property
    def n_helpful(self) -> int:
        """How many components help retrieval."""
        sums = np.cumsum(self._solution(NO_FOLDS)[1].clip(min=0))
        return int(np.searchsorted(sums, _HELPFUL_SHARE * sums[-1])) + 1

    def fit(self, left_out: FoldSet, count: int | None) -> tuple[list[Array], Array]:
        """Return each view's weights (columns and confounds, up to `count`), and the objective."""
        weights, objective = self._solution(left_out)
        return [view_weights[:, :count] for view_weights in weights], objective[:count]

    def _solve(self, left_out: FoldSet) -> tuple[list[Array], Array]:
        whiteners = [axes.axes * axes.factors(WHITENING) for axes in self._axes]
        between = {
            (i, j): np.zeros((first.rank, second.rank))
            for j, second in enumerate(self._axes)
            for i, first in enumerate(self._axes[:j])
        }
        for (i, j), learner in self._learners.items():
            alignment = learner.alignment(left_out)
            source = whiteners[i].T @ alignment.source.axes
            target = whiteners[j].T @ alignment.target.axes
            cross = source @ alignment.cross @ target.T
            between[i, j] = cross / (np.linalg.norm(cross, 2) or 1)
        ranks = [axes.rank for axes in self._axes]
        vectors, objective = sum_of_covariances([*map(np.zeros, ranks)], between, sorted(ranks)[-2])
        weights = [
            self._factors[view][:, None] * whiteners[view] @ vectors[view]
            for view in range(len(ranks))
        ]
        # Each view's first score gets a variance of 1, so that distances can be taken across views.
        for view, axes in enumerate(self._axes):
            variance = axes.variances @ (axes.factors(WHITENING) * vectors[view][:, 0]) ** 2
            weights[view] /= np.sqrt(variance or 1)
        signs = component_signs(weights, self._deviations)
        return self._moments.of_residuals([part * signs for part in weights], left_out), objective
