"""Kernel CCA's choice of kernels on a sample of rows, and the held-out figure of so choosing."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from mvdist.arrays import Mask
from mvdist.data.block import Block
from mvdist.features.nystroem import Nystroem
from mvdist.fitting.fold_moments import FoldMoments
from mvdist.fitting.kernel_maps import KernelRequest
from mvdist.fitting.kernel_metric import MetricLearner
from mvdist.fitting.kernel_search import (
    TRIAL_HELD_OUT,
    TRIAL_ROWS,
    KernelChoice,
    search_kernels,
    whitened,
)
from mvdist.fitting.objective import Objective
from mvdist.fitting.shared_columns import shared_weights
from mvdist.linalg.blas import threads_for
from mvdist.reductions.folds import fold_numbers
from mvdist.selection.folds import NO_FOLDS, FoldSet
from mvdist.selection.tuning import RidgeSearch, Validated
from mvdist.selection.validation import RidgeValidation

Maps = dict[str, Nystroem]


@dataclass(frozen=True)
class KernelSelection:
    """Chooses each view's scale, column weights and gamma by held-out correlations.

    Attributes
    ----------
    rows : the sample, in a seeded random order
    objective : what is solved on the kernels' features
    kernels : what the user asked of each view's kernel
    kmeans : whether the landmarks are k-means centres
    can_weight : whether the views are narrow enough for the column weights of `scale="shared"`
    moments_of : `moments_of(rows, fold_seed, maps=maps)` gives the features' moments by fold
    confounds : the view that holds confounds, if any
    learn_metric : whether to try a learned metric on top of the best scale
    """

    rows: Block
    objective: Objective
    kernels: Mapping[str, KernelRequest]
    kmeans: bool
    can_weight: bool
    moments_of: Callable[..., FoldMoments]
    confounds: str | None
    learn_metric: bool = False

    def choose(self) -> tuple[KernelChoice, Mask]:
        """Return each view's map and scale, and the rows that the landmarks reveal."""
        # Other folds than the fit's, so that the choice flatters its held-out rows less.
        seed = self.objective.seed + 1
        (maps, scales), revealed = self._search(
            self.rows, lambda rows, maps: self._quality(self._on(rows, maps, seed))
        )
        if self.learn_metric:
            learner = MetricLearner(self.rows, self.objective, self.confounds)
            maps = learner.improved(maps)
        return (maps, scales), revealed

    def nested(self, n_components: int) -> Validated:
        """Return so many held-out correlations, with each fold's kernels chosen without it.

        The searches share their trials, and a fit without two folds serves the search of each.
        """
        seed, trials = self.objective.seed, dict[Hashable, RidgeValidation]()
        fold_of_row = fold_numbers(self.rows.fold_keys(self.confounds), seed)

        def maps_without(fold: int) -> Maps:
            def quality(rows: Block, maps: Maps) -> float:
                if (key := _identity(maps)) not in trials:
                    trials[key] = self._on(rows, maps, seed)
                return self._quality(trials[key], frozenset([fold]))

            return whitened(self._search(self.rows.take(fold_of_row != fold), quality)[0][0])

        choices = defaultdict[Hashable, dict[int, Maps]](dict)
        for fold in map(int, sorted(set(fold_of_row))):
            maps = maps_without(fold)
            choices[_identity(maps)][fold] = maps
        by_fold, pairs_by_fold, requests = {}, {}, list(self.objective.requests.values())
        for maps_of_fold in choices.values():
            maps = next(iter(maps_of_fold.values()))
            moments = self.moments_of(self.rows, seed, maps=maps)
            validation = self.objective.validation(moments).with_components(n_components)
            with threads_for(max(validation.widths)):
                for fold in maps_of_fold.keys() & validation.folds.sizes.keys():
                    settings = RidgeSearch(validation, requests, frozenset([fold])).choose()
                    by_fold[fold] = validation.on_fold(settings, fold)
                    pairs_by_fold[fold] = validation.pairs_on_fold(settings, fold)
            folds = validation.folds
        return Validated(folds.combine(by_fold), folds.combine_pairs(pairs_by_fold))

    def _search(
        self, weighing_rows: Block, quality: Callable[[Block, Maps], float]
    ) -> tuple[KernelChoice, Mask]:
        """Only the column weights and the quality depend on the pairing; the landmarks do not."""
        weights = None
        if self.can_weight:
            complete = weighing_rows.complete().take(slice(TRIAL_ROWS))
            weights = shared_weights(complete, self.kernels, self.objective.seed)
        return search_kernels(self.rows, self.kernels, quality, self.kmeans, weights)

    def _on(self, rows: Block, maps: Maps, seed: int) -> RidgeValidation:
        moments = self.moments_of(rows, seed, maps=maps)
        return self.objective.validation(moments, TRIAL_HELD_OUT)

    def _quality(self, validation: RidgeValidation, hidden: FoldSet = NO_FOLDS) -> float:
        search = RidgeSearch(validation, list(self.objective.requests.values()), hidden)
        return search.score(search.common_point())


def _identity(maps: Maps) -> Hashable:
    """Maps that are built from the same rows differ only in these."""
    return tuple(
        (one.columns.kernel, one.scaling.factors.tobytes())  # type: ignore[union-attr]
        for one in maps.values()
    )
