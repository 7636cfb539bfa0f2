"""The permutation test for any estimator: fit it to some rows, and shuffle the scores of others.

Fitting again under every shuffle would take hours, and ordinary cross-validation gives folds that
depend on each other. So the rows are dealt into parts, and each part is scored by a fit to the
parts before it alone. Whatever that fit learnt or tuned, the part's rows are still exchangeable if
the views are unrelated. The rank of its statistic among its shuffles is therefore uniform, and
independent of the earlier parts' ranks, so the parts can be added up.
"""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from mvdist.arrays import Array, Positions, reciprocal
from mvdist.engine.resamples import require_room_for_resamples
from mvdist.errors import InputError
from mvdist.inference.columns import centred, orthonormal, unit_length, without_rounding
from mvdist.inference.exchange import Residuals
from mvdist.inference.held_out_folds import fold_size, quietly, with_n_columns
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.inference.statistics import ScoreProduct
from mvdist.inference.stepdown import (
    Comparison,
    never_rising,
    stepdown_pvalues,
    stepdown_statistics,
)
from mvdist.metrics.held_out_pairs import FEWEST_ROWS

# The first third of the parts only train, so this takes four fits.
_MOST_PARTS = 6


def held_out_pvalues(
    rows: ResampledRows, n_components: int, n_permutations: int, seed: int
) -> tuple[Array, int]:
    """Return each component's p-value, and the number of refits that they rest on."""
    require_room_for_resamples("n_permutations", n_permutations, 64 * n_components)
    parts = _deal_parts(rows, n_components)
    n_parts = int(parts.max()) + 1
    total, n_refits, failure = np.zeros((n_components, 1 + n_permutations)), 0, None
    for part in range(max(1, n_parts // 3), n_parts):
        try:
            with quietly():
                model = rows.fit(rows.subset(np.flatnonzero(parts < part)))
        except InputError as error:
            # This depends on the earlier parts alone, so to skip this one keeps the test valid.
            failure = error
            continue
        n_refits += 1
        if model.n_components_:
            scored = model.fitted_.scorer(rows.corpus).scored(rows.block).values
            scores = _normal_scores(rows, scored, parts, part, total.shape, seed)
            # A fit to more rows finds a factor better, and so counts for more.
            total += np.sqrt(part) * never_rising(scores)
    if not n_refits:
        raise InputError(f"the test fits the estimator to some of the rows, which fails: {failure}")
    return stepdown_pvalues(total), n_refits


def _deal_parts(rows: ResampledRows, n_components: int) -> Positions:
    """Return each row's part. Groups with no pair to test are in part -1, and always train."""
    n_paired = rows.n_paired_groups
    if n_paired < 2 * FEWEST_ROWS:
        advice = "; a few large groups, such as sites, belong among the confounds, as indicators"
        raise InputError(
            f"{rows.description()} is tested on held-out rows, which takes {2 * FEWEST_ROWS} "
            f"independent rows or groups that pair two views, and there are {n_paired}"
            + advice
            * (rows.n_groups < min(len(rows.block), FEWEST_ROWS))
        )
    wanted = fold_size(rows.confounds.shape[1] - 1, n_components)
    n_parts = int(np.clip(n_paired // wanted, 2, _MOST_PARTS))
    is_paired = np.zeros(rows.n_groups, bool)
    for sides in rows.pairs().values():
        is_paired[rows.groups[np.concatenate(sides)]] = True
    return np.where(is_paired, (np.cumsum(is_paired) - 1) % n_parts, -1)[rows.groups]


def _normal_scores(
    rows: ResampledRows,
    scored: Mapping[str, Array],
    parts: Positions,
    part: int,
    shape: tuple[int, ...],
    seed: int,
) -> Array:
    """Return one part's statistics (components, 1 + permutations), standard normal by chance.

    Each pair of views counts as far as it correlated in training, and with that sign.
    """
    n_components, n_values = shape
    scores = {view: with_n_columns(values, n_components) for view, values in scored.items()}
    training = rows.pairs(parts < part)
    total, squares = np.zeros(shape), np.zeros(n_components)
    for number, (pair, sides) in enumerate(rows.pairs(parts == part).items()):
        if pair not in training:
            continue
        groups = np.unique(rows.groups[sides[0]], return_inverse=True)[1]
        views = _standardised(scores, pair, sides)
        # Rows that are matched by class have confounds of their own on either side.
        confounds = orthonormal(np.hstack([rows.confounds[side] for side in sides]))
        residuals = Residuals.for_views(views, confounds, groups)
        views = [unit_length(without_rounding(residuals(view), view)) for view in views]
        comparison = Comparison(views, ScoreProduct(), (0, 1))
        values = stepdown_statistics(
            comparison, residuals.rule, n_components, n_values - 1, (seed, part, number)
        )
        ranks = stats.rankdata(values.round(9), axis=1)
        trained = np.prod(_standardised(scores, pair, training[pair]), axis=0).sum(axis=0)
        weights = trained * np.sqrt(len(residuals.rule))
        total += weights[:, None] * stats.norm.ppf((ranks - 0.5) / n_values)
        squares += weights**2
    return total * reciprocal(np.sqrt(squares))[:, None]


def _standardised(
    scores: Mapping[str, Array], pair: tuple[str, str], sides: tuple[Positions, Positions]
) -> list[Array]:
    return [unit_length(centred(scores[v][side])) for v, side in zip(pair, sides, strict=True)]
