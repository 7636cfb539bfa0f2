"""What held-out rows choose for a latent model: how many components, and how to predict a view.

Unshrunk CCA of the folds stands in for the model. For two complete views it is the model's own
maximum of the likelihood, and it needs no EM.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.fitting.correlation import for_any_count, with_choice_facts
from mvdist.fitting.objective import Objective, linear_requests
from mvdist.fitting.partial_rows import filled_fold_moments
from mvdist.fitting.ridge_choice import choose_ridge
from mvdist.linalg.criteria import maxvar, sum_of_covariances
from mvdist.methods.latent.base import LatentEmbedding
from mvdist.methods.latent.fitting import pattern_moments, with_confounds_last
from mvdist.reductions.folds import N_FOLDS, Folds
from mvdist.reductions.group_by import merge_by_key
from mvdist.reductions.presence import ByPattern, ByPresence, PartialRowsByFold


def stand_in(passes: PassRunner, n_components: int | None) -> Objective:
    """Return the objective of the CCA that stands in. None leaves the components to be chosen."""
    criterion = sum_of_covariances if len(passes.views) == 2 else maxvar
    requests = linear_requests(passes.views, 0, True)
    objective = Objective.checked(requests, criterion, n_components or "auto")
    return objective.for_prediction(passes, passes.widths.values())


def pattern_folds(passes: PassRunner, objective: Objective) -> tuple[ByPattern, Folds | None]:
    """Return `pattern_moments` and, from the same pass, each fold's if the objective needs them."""
    if objective.fold_seed is None:
        return pattern_moments(passes), None
    folds = passes.run(patterns_by_fold(passes, objective.seed), "Covariances")
    return all_patterns(folds, passes), folds


def patterns_by_fold(passes: PassRunner, seed: int) -> PartialRowsByFold:
    """Return the reduction that gives each fold's moments by pattern, if there is room for it."""
    n_confounds = int(passes.confounds is not None)
    by_presence = ByPresence(passes.all_widths, 1 + n_confounds, summary_budget())
    by_fold = PartialRowsByFold(
        by_presence, seed, N_FOLDS, passes.confounds, fewest=2 + n_confounds
    )
    require_local_memory(4 * by_fold.summary_bytes)
    return by_fold


def all_patterns(folds: Folds, passes: PassRunner) -> ByPattern:
    """Return what `pattern_moments` would, from the summary of `patterns_by_fold`."""
    return with_confounds_last(reduce(partial(merge_by_key, merge=add), folds.parts), passes)


class HeldOutChoice(NamedTuple):
    """How many components to fit, and what adds the rest of the choice to the fitted model."""

    n_components: int
    added_to: Callable[[LatentEmbedding], LatentEmbedding]


def choose_held_out(passes: PassRunner, objective: Objective, folds: Folds | None) -> HeldOutChoice:
    """Return what the objective chooses on the `folds` that `pattern_folds` gave."""
    if folds is None:
        return HeldOutChoice(objective.n_components, lambda embedding: embedding)
    fewest = 2 + (passes.confounds is not None)
    paired = tuple({p: part[p] for p in part if len(p) >= fewest} for part in folds.parts)
    moments = filled_fold_moments(replace(folds, parts=paired), passes.all_widths, passes.confounds)
    choice = choose_ridge(objective, [for_any_count(partial(objective.validation, moments))])

    def added_to(embedding: LatentEmbedding) -> LatentEmbedding:
        weights = list(embedding.linear_weights().values())
        return with_choice_facts(embedding, choice, weights, moments.covariance())

    return HeldOutChoice(choice.n_components, added_to)
