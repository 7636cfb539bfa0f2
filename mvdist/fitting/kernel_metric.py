"""Learn in which directions an RBF kernel measures distance, from the gradients of a small fit.

A kernel spends its landmarks on every direction in which the rows differ. The mean outer product of
the scores' gradients says which directions the shared components depend on, and distances under it
ignore the rest. A fit under that metric has better gradients, so the step is repeated.

The metric has seen how its rows are paired. They come from the last folds, which such a fit never
holds out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from mvdist.arrays import Array, dense
from mvdist.data.block import Block
from mvdist.features.kernels import Kernel, KernelColumns
from mvdist.features.landmarks import uniform_landmarks
from mvdist.features.maps import Projection, Rescale
from mvdist.features.nystroem import KernelMap, Nystroem
from mvdist.fitting.fold_moments import FoldMoments
from mvdist.fitting.kernel_maps import DISTANCE_ROWS
from mvdist.fitting.kernel_search import ROWS_PER_LANDMARK, TRIAL_ROWS
from mvdist.fitting.objective import Objective
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.ridge import RidgeProblem
from mvdist.reductions.folds import N_FOLDS, fold_numbers
from mvdist.selection.components import n_helpful
from mvdist.selection.folds import NESTED_BELOW_ROWS
from mvdist.selection.search import climb
from mvdist.selection.tuning import RidgeSearch

# How many of the leading folds stay unseen, and so can be held out.
UNSEEN_FOLDS = 3
# A sample of this size has a trial's worth of rows in the other folds.
SAMPLE_ROWS = TRIAL_ROWS * N_FOLDS // (N_FOLDS - UNSEEN_FOLDS)
# Fewer rows give too rough a metric to pay for its trials.
FEWEST_ROWS = 10_000
_MOST_ROUNDS = 3
# The metric serves at least this many components, if so many hold, however few are asked for.
_COMPONENTS = 50
# The directions that are kept account for this share of the squared distances.
_KEPT_SHARE = 0.995
_HELD_OUT = 900

Maps = dict[str, KernelMap]


def is_learned(kernel_map: KernelMap | Nystroem) -> bool:
    """Whether the map measures distance by a learned metric."""
    return isinstance(kernel_map.scaling, Projection)


@dataclass(frozen=True)
class MetricLearner:
    """Learns each view's metric on some sampled rows, and judges it on the others.

    Attributes
    ----------
    sample : rows that have every view, in a seeded random order
    objective : what is solved on the kernels' features
    moments_of : `moments_of(rows, fold_seed, maps=maps)` gives the features' moments by fold
    confounds : the view that holds confounds, if any
    """

    sample: Block
    objective: Objective
    moments_of: Callable[..., FoldMoments]
    confounds: str | None

    def improved(self, given: Maps) -> Maps:
        """Return these RBF maps under a learned metric, or as they are if that gains too little."""
        keys = self.sample.fold_keys(self.confounds)
        unseen = fold_numbers(keys, self.objective.seed) < UNSEEN_FOLDS
        if len(np.unique(keys[~unseen])) < NESTED_BELOW_ROWS:
            return given
        learning, judging = (self.sample.take(m).take(slice(TRIAL_ROWS)) for m in (~unseen, unseen))
        count = max(_COMPONENTS, self.objective.n_components)
        before = self._held_out(judging, given, count)
        if not (n_holding := n_helpful(before, _HELD_OUT)):
            return given
        n_asked = min(n_holding, self.objective.n_components)

        def quality_of(correlations: Array) -> float:
            return (correlations[:n_holding].sum() / n_holding + correlations[:n_asked].mean()) / 2

        def quality(maps: Maps) -> float:
            return quality_of(self._held_out(judging, maps, count))

        standard_error = (1 - quality_of(before) ** 2) / np.sqrt(_HELD_OUT * n_asked)
        best_maps, best_quality = given, quality_of(before) + standard_error
        for _ in range(_MOST_ROUNDS):
            maps = self._learned(learning, given, best_maps, n_holding)
            if (reached := quality(maps)) <= best_quality:
                break
            best_maps, best_quality = maps, reached
        if best_maps is given:
            return given

        @cache
        def at_octave(octave: int) -> float:
            return quality(_narrowed(best_maps, 2.0**octave)) if octave else best_quality

        octave = climb(0, lambda start: (start + 1, start - 1), at_octave, standard_error)
        return _narrowed(best_maps, 2.0**octave)

    def _held_out(self, rows: Block, maps: Maps, count: int) -> Array:
        search = self._search(self._moments(rows, _trial_maps(rows, maps)), count)
        return np.nan_to_num(search.validation.scores(search.settings(search.common_point())))

    def _learned(self, rows: Block, given: Maps, current: Maps, count: int) -> Maps:
        """Return the `given` maps under the metric of a fit with the `current` ones."""
        trial_maps = _trial_maps(rows, current)
        moments = self._moments(rows, trial_maps)
        search = self._search(moments, count)
        settings = search.settings(search.common_point())
        problem = RidgeProblem(moments.covariance())
        solution = problem.solve(settings, self.objective.criterion, count)
        rng, maps = np.random.default_rng(0), {}
        for (view, features), weights in zip(trial_maps.items(), solution.weights, strict=True):
            dual = features.whitening.weights @ (weights * solution.objective)
            gradients = _gradients(features.columns, features.scaling(rows.values[view]), dual, rng)
            if isinstance(features.scaling, Projection):
                gradients = gradients @ _metric_of(current[view], given[view]).T
            maps[view] = _under_metric(given[view], gradients.T @ gradients, rows.values[view])
        return maps

    def _moments(self, rows: Block, maps: Mapping[str, Nystroem]) -> FoldMoments:
        return self.moments_of(rows, self.objective.seed + 1, maps=maps)

    def _search(self, moments: FoldMoments, count: int) -> RidgeSearch:
        validation = self.objective.validation(moments, _HELD_OUT).with_components(count)
        return RidgeSearch(validation, list(self.objective.requests.values()))


def _trial_maps(rows: Block, maps: Maps) -> dict[str, Nystroem]:
    """Return the maps with no more landmarks than suit a fit to these rows."""
    count = len(rows) // ROWS_PER_LANDMARK
    return {
        view: Nystroem.fit(one.scaling, one.columns.kernel, one.columns.landmarks[:count])
        for view, one in maps.items()
    }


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
    assert isinstance(learned.scaling, Projection)
    factors = given.scaling.factors[:, None]  # type: ignore[union-attr]
    return learned.scaling.weights / np.where(factors > 0, factors, 1)


def _under_metric(given: KernelMap, metric: Array, rows: Array) -> KernelMap:
    """Return the map whose squared distances are d' `metric` d, for scaled differences d."""
    assert isinstance(given.scaling, Rescale)
    values, axes = eigh(metric)
    axes = axes * np.sqrt(values.clip(min=0) / values[-1])
    scaled = given.scaling(dense(rows)) @ axes
    variances = scaled.var(axis=0)
    order = np.argsort(-variances, kind="stable")
    kept = order[: 1 + np.searchsorted(np.cumsum(variances[order]), _KEPT_SHARE * variances.sum())]
    gamma = Kernel("rbf").natural_gamma(uniform_landmarks(scaled[:, kept], DISTANCE_ROWS))
    scaling = Projection(given.scaling.shift, given.scaling.factors[:, None] * axes[:, kept])
    landmarks = given.columns.landmarks @ axes[:, kept]
    return KernelMap(scaling, KernelColumns(Kernel("rbf", gamma), landmarks))


def _narrowed(maps: Maps, factor: float) -> Maps:
    """Return the maps with their gammas multiplied."""
    kernels = {view: Kernel("rbf", one.columns.kernel.gamma * factor) for view, one in maps.items()}
    return {
        view: KernelMap(one.scaling, KernelColumns(kernels[view], one.columns.landmarks))
        for view, one in maps.items()
    }
