"""Choose tensor CCA's scale and shrinkage on the folds of a sample."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from mvdist.arrays import Array
from mvdist.compute.products import centred_products
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.features.maps import Projection
from mvdist.linalg.moments import BlockMoments
from mvdist.linalg.ridge import Setting
from mvdist.linalg.scaling import typical_variance
from mvdist.methods.tensor.alternation import Problem, solve_in_memory
from mvdist.model.agreement import compared_scores
from mvdist.reductions.folds import N_FOLDS, fold_numbers
from mvdist.selection.cross_validation import CrossValidator
from mvdist.selection.folds import NESTED_BELOW_ROWS, FoldSet, choose_folds
from mvdist.selection.search import best
from mvdist.selection.tuning import RidgeRequest
from mvdist.selection.validation import Settings

# Times a view's typical variance. Each costs a fit on every fold, so they are few.
_RIDGES = (10, 1, 0.1, 1e-3)
_TRIAL_TOLERANCE, _TRIAL_SWEEPS = 1e-2, 10


def choose_settings(
    form: type[Problem],
    views: Mapping[str, ViewSpec],
    requests: Sequence[RidgeRequest],
    sample: Block,
    count: int,
    seed: int,
) -> Settings:
    """Return each view's setting: first one ridge for all open views, and then their scale."""
    if not any(request.is_open for request in requests):
        return tuple(Setting.fixed(asked.scales[0], asked.shrinkage or 0) for asked in requests)
    moments = form.moments({view: spec.width for view, spec in views.items()})
    keys = sample.fold_keys()
    fold_of_row = fold_numbers(keys, seed).astype(np.intp)
    sizes = np.bincount(fold_of_row, minlength=N_FOLDS).tolist()
    folds = choose_folds(sizes, [1.0] * N_FOLDS, len(np.unique(keys)), enough=NESTED_BELOW_ROWS)

    @cache
    def training(left_out: FoldSet) -> tuple[Block, BlockMoments]:
        rows = sample.take(~np.isin(fold_of_row, list(left_out)))
        return rows, moments.summarise(rows)

    def fit(settings: Settings, left_out: FoldSet) -> dict[str, Projection] | None:
        rows, of_rows = training(left_out)
        problem = form.of(views, of_rows, settings)
        if not all(problem.ranks.values()):
            return None
        found = solve_in_memory(problem, rows, count, _TRIAL_TOLERANCE, _TRIAL_SWEEPS)
        return problem.maps(found.directions)

    def score(maps: dict[str, Projection] | None, fold: int) -> Array:
        return _correlations(maps, sample.take(fold_of_row == fold)) if maps else np.zeros(0)

    of_sample = moments.summarise(sample)

    def candidate(option: int, ridge: float) -> Settings:
        settings = []
        for index, request in enumerate(requests):
            scale = request.scales[min(option, len(request.scales) - 1)]
            unit = 1 if scale else typical_variance(of_sample.deviations(index) ** 2)
            settings.append(
                Setting.additive(scale, unit * ridge)
                if request.shrinkage is None
                else Setting.fixed(scale, request.shrinkage)
            )
        return tuple(settings)

    total = CrossValidator[Settings](folds, fit, score).total
    ridge = best(_RIDGES, lambda ridge: total(candidate(0, ridge)))
    return best([candidate(0, ridge), candidate(1, ridge)], total)


def _correlations(maps: Mapping[str, Projection], rows: Block) -> Array:
    """Return each component's joint correlation on these complete rows."""
    scores = {view: project(rows.values[view]) for view, project in maps.items()}
    every_row, by_pair = np.arange(len(rows)), []
    for pair in combinations(scores, 2):
        sides = compared_scores(scores, pair, (every_row, every_row), is_joint=True)
        by_pair.append(centred_products(sides).covariance([s.shape[1] for s in sides]))
    return np.mean([covariance.correlations() for covariance in by_pair], axis=0)
