"""Learn in which directions an RBF kernel measures distance, from the gradients of a small fit.

A kernel spends its landmarks on every direction in which the rows differ. The mean outer product of
the scores' gradients says which directions the shared components depend on, and distances under it
ignore the rest. A fit under that metric has better gradients, so the step is repeated.

The metric has seen how its rows are paired. They come from the last folds, which such a fit never
holds out.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.features.kernels import Kernel, KernelColumns
from mvdist.features.landmarks import uniform_landmarks
from mvdist.features.maps import Projection, Rescale
from mvdist.features.nystroem import KernelMap, LearnedMetric, Nystroem
from mvdist.fitting.fold_moments import fold_moments_of
from mvdist.fitting.kernel_maps import DISTANCE_ROWS
from mvdist.fitting.kernel_search import TRIAL_HELD_OUT, TRIAL_ROWS, trial_maps
from mvdist.fitting.objective import Objective
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.ridge import RidgeProblem
from mvdist.reductions.folds import N_FOLDS, fold_numbers
from mvdist.selection.components import n_helpful
from mvdist.selection.folds import NESTED_BELOW_ROWS
from mvdist.selection.search import climb
from mvdist.selection.tuning import RidgeSearch
from mvdist.selection.validation import Settings

# How many of the leading folds stay unseen, and so can be held out.
UNSEEN_FOLDS = 2
# The rows of each round. The first is small, since it often shows that nothing is to be gained.
_ROWS_BY_ROUND = (TRIAL_ROWS, 15_000)
SAMPLE_ROWS = max(_ROWS_BY_ROUND) * N_FOLDS // (N_FOLDS - UNSEEN_FOLDS)
# Fewer rows give too rough a metric to pay for its trials.
FEWEST_ROWS = 10_000
# The metric serves at least this many components, if so many hold, however few are asked for.
_COMPONENTS = 50
# The directions that are kept account for this share of the squared distances.
_KEPT_SHARE = 0.998

Maps = dict[str, KernelMap]


class _Trial(NamedTuple):
    """Some maps, with the shrinkage and the held-out correlations of a small fit."""

    maps: Maps
    settings: Settings
    correlations: Array


def is_learned(kernel_map: KernelMap | Nystroem) -> bool:
    """Whether the map measures distance by a learned metric."""
    return isinstance(kernel_map.scaling, LearnedMetric)


@dataclass(frozen=True)
class MetricLearner:
    """Learns each view's metric on some sampled rows, and judges it on the others.

    Attributes
    ----------
    sample : rows that have every view, in a seeded random order
    objective : what is solved on the kernels' features
    confounds : the view that holds confounds, if any
    """

    sample: Block
    objective: Objective
    confounds: str | None

    def improved(self, given: Maps) -> Maps:
        """Return these RBF maps under a learned metric, or as they are if that gains too little."""
        keys = self.sample.fold_keys(self.confounds)
        unseen = fold_numbers(keys, self.objective.seed) < UNSEEN_FOLDS
        if len(np.unique(keys[~unseen])) < NESTED_BELOW_ROWS:
            return given
        learning, judging = self.sample.take(~unseen), self.sample.take(unseen)
        count = max(_COMPONENTS, self.objective.n_components)
        trial = partial(self._trial, judging.take(slice(TRIAL_ROWS)), count)
        best = first = trial(given)
        if not (n_holding := n_helpful(first.correlations, TRIAL_HELD_OUT)):
            return given
        n_asked = min(n_holding, self.objective.n_components)

        def quality(tried: _Trial) -> float:
            """The components that were asked for count as much as all that hold."""
            return sum(tried.correlations[:n].sum() / n for n in (n_asked, n_holding)) / 2

        # A standard error. A metric must gain that much, and a later round must not lose it.
        margin = (1 - quality(first) ** 2) / np.sqrt(TRIAL_HELD_OUT * n_asked)
        for n_rows in _ROWS_BY_ROUND:
            tried = trial(self._learned(learning.take(slice(n_rows)), given, best, n_holding))
            if quality(tried) <= max(quality(first) + margin, quality(best) - margin):
                break
            best = tried
        if best is first:
            return given

        @cache
        def at_octave(octave: int) -> float:
            return quality(trial(_narrowed(best.maps, 2.0**octave)) if octave else best)

        octave = climb(0, lambda start: (start + 1, start - 1), at_octave, margin)
        return _narrowed(best.maps, 2.0**octave)

    def _trial(self, rows: Block, count: int, maps: Maps) -> _Trial:
        """Tune and score `count` components of a fit to these rows, on a few of the landmarks."""
        small = trial_maps(rows, maps)
        moments = fold_moments_of(rows, self.objective.seed + 1, small, self.confounds)
        validation = self.objective.validation(moments, TRIAL_HELD_OUT).with_components(count)
        search = RidgeSearch(validation, list(self.objective.requests.values()))
        settings = search.settings(search.common_point())
        return _Trial(maps, settings, np.nan_to_num(validation.scores(settings)))

    def _learned(self, rows: Block, given: Maps, current: _Trial, count: int) -> Maps:
        """Return the `given` maps under the metric of a fit with the `current` ones."""
        small = trial_maps(rows, current.maps)
        problem = RidgeProblem(fold_moments_of(rows, None, small, self.confounds).covariance())
        solution = problem.solve(current.settings, self.objective.criterion, count)
        rng, maps = np.random.default_rng(0), {}
        for (view, features), weights in zip(small.items(), solution.weights, strict=True):
            values = rows.values[view][:TRIAL_ROWS]
            dual = features.whitening.weights @ (weights * solution.objective)
            gradients = _gradients(features.columns, features.scaling(values), dual, rng)
            if is_learned(features):
                gradients = gradients @ _metric_of(current.maps[view], given[view]).T
            maps[view] = _under_metric(given[view], gradients.T @ gradients, values)
        return maps


def _gradients(columns: KernelColumns, rows: Array, dual: Array, rng: np.random.Generator) -> Array:
    """Return, up to a factor, each scaled row's gradients of two random sums of the components.

    With random signs, their mean outer product is that of all the components' own gradients.
    """
    values, gradients = columns(rows), []
    for _ in range(2):
        terms = values * (rng.choice([-1.0, 1.0], (len(rows), dual.shape[1])) @ dual.T)
        gradients.append(terms @ columns.landmarks - terms.sum(axis=1, keepdims=True) * rows)
    return np.vstack(gradients)


def _metric_of(learned: KernelMap, given: KernelMap) -> Array:
    """Return the matrix that takes the given map's scaled rows to the learned one's."""
    assert isinstance(learned.scaling, LearnedMetric) and isinstance(given.scaling, Rescale)
    factors = given.scaling.factors[:, None]
    return learned.scaling.projection.weights / np.where(factors > 0, factors, 1)


def _under_metric(given: KernelMap, outer_products: Array, rows: Array) -> KernelMap:
    """Return the map whose metric is the square root of the gradients' outer products.

    Without the root, directions that only a larger fit can use would be lost.
    """
    assert isinstance(given.scaling, Rescale)
    values, axes = eigh(outer_products)
    axes = axes * (values.clip(min=0) / values[-1]) ** 0.25
    before = given.scaling(rows)
    scaled = before @ axes
    variances = scaled.var(axis=0)
    order = np.argsort(-variances, kind="stable")
    kept = order[: 1 + np.searchsorted(np.cumsum(variances[order]), _KEPT_SHARE * variances.sum())]
    # The kernel stays as wide beside the median distance as it was.
    kernel = given.columns.kernel
    old, new = (uniform_landmarks(both, DISTANCE_ROWS) for both in (before, scaled[:, kept]))
    gamma = kernel.gamma * kernel.natural_gamma(new) / kernel.natural_gamma(old)
    projection = Projection(given.scaling.shift, given.scaling.factors[:, None] * axes[:, kept])
    landmarks = given.columns.landmarks @ axes[:, kept]
    return KernelMap(LearnedMetric(projection), KernelColumns(Kernel("rbf", gamma), landmarks))


def _narrowed(maps: Maps, factor: float) -> Maps:
    """Return the maps with their gammas multiplied."""
    narrowed = {}
    for view, kernel_map in maps.items():
        kernel = Kernel("rbf", kernel_map.columns.kernel.gamma * factor)
        narrowed[view] = replace(kernel_map, columns=replace(kernel_map.columns, kernel=kernel))
    return narrowed
