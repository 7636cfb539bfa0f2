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

from mvdist.arrays import Array, Positions
from mvdist.engine.resamples import require_room_for_resamples
from mvdist.errors import InputError, quietly
from mvdist.inference.columns import centred, orthonormal, unit_length, without_rounding
from mvdist.inference.held_out_folds import dealt, fold_size, with_n_columns
from mvdist.inference.nulls import nulls
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.inference.row_scales import without_scale
from mvdist.inference.statistics import ScoreProduct
from mvdist.inference.stepdown import Comparison, stepdown_statistics
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.model.agreement import compared_scores
from mvdist.model.review.private import order_of_testing
from mvdist.model.shared_space import SharedSpace

# The first third of the parts only train, so this takes four fits.
_MOST_PARTS = 6


def held_out_pvalues(
    rows: ResampledRows, n_components: int, n_permutations: int, seed: int
) -> tuple[Array, int]:
    """Return each component's p-value, and the number of refits that they rest on."""
    require_room_for_resamples("n_permutations", n_permutations, 64 * n_components)
    parts = _deal_parts(rows, n_components)
    n_parts = int(parts.max()) + 1
    by_pair: dict[tuple[str, str], dict[int, Array]] = {}
    n_refits, failure = 0, None
    for part in range(max(1, n_parts // 3), n_parts):
        try:
            with quietly():
                model = rows.fit(rows.subset(np.flatnonzero(parts < part)))
        except InputError as error:
            # This depends on the earlier parts alone, so to skip this one keeps the test valid.
            failure = error
            continue
        n_refits += 1
        scored = _scored_part(rows, model, parts, part, n_components, n_permutations, seed)
        for pair, values in scored.items():
            by_pair.setdefault(pair, {})[part] = values
    if not n_refits:
        raise InputError(f"the test fits the estimator to some of the rows, which fails: {failure}")
    if not by_pair:
        return np.ones(n_components), n_refits
    # Pairs that have a view in common depend on each other, so they cannot be added up.
    pvalues = len(by_pair) * stats.norm.sf(np.max(list(map(_total, by_pair.values())), axis=0))
    # No p-value is finer than the permutations can show.
    steps = np.ceil(pvalues * (1 + n_permutations)).clip(1, 1 + n_permutations)
    return np.maximum.accumulate(steps / (1 + n_permutations)), n_refits


def _total(by_part: Mapping[int, Array]) -> Array:
    """Add up the parts' normal scores, and return each component's under the least favourable null.

    A fit to more rows finds a factor better, and so counts for more.
    """
    weights = np.sqrt(np.array(list(by_part)) / sum(by_part))
    return np.tensordot(weights, np.array(list(by_part.values())), 1).min(axis=0)


def _scored_part(
    rows: ResampledRows,
    model: SharedSpace,
    parts: Positions,
    part: int,
    n_components: int,
    n_permutations: int,
    seed: int,
) -> dict[tuple[str, str], Array]:
    """Return one part's normal scores (nulls, components), for each pair that the model links."""
    if not len(order := order_of_testing(model.fitted_)):
        return {}
    scored = model.fitted_.scorer(rows.corpus).scored(rows.block).values
    scores = {
        view: with_n_columns(values[:, order], n_components) for view, values in scored.items()
    }

    def standardised(pair: tuple[str, str], sides: tuple[Positions, Positions]) -> list[Array]:
        compared = compared_scores(scores, pair, sides, model.fitted_.is_joint)
        return [unit_length(centred(values)) for values in compared]

    training, by_pair = rows.linked_pairs(model, parts < part), {}
    for number, (pair, sides) in enumerate(rows.linked_pairs(model, parts == part).items()):
        if pair in training:
            # Some criteria leave the sign between two views open, so the training rows set it.
            signs = np.sign(np.einsum("nk,nk->k", *standardised(pair, training[pair])))
            first, second = (
                without_scale(rows.scales.get(view), values, rows.layout.confounds, side)
                for view, values, side in zip(pair, standardised(pair, sides), sides, strict=True)
            )
            views, stream = [first, second * signs], (seed, part, number)
            by_pair[pair] = _normal_scores(rows, views, sides, n_permutations, stream)
    if not by_pair:
        return {}
    # A fit that missed a factor at one step must not count it as a further one at the next.
    ceiling = np.minimum.accumulate(np.max(list(by_pair.values()), axis=0), axis=1)
    return {pair: np.minimum(values, ceiling) for pair, values in by_pair.items()}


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
    wanted = fold_size(rows.layout.confounds.shape[1] - 1, n_components)
    n_parts = int(np.clip(n_paired // wanted, 2, _MOST_PARTS))
    is_paired = np.zeros(rows.n_groups, bool)
    for sides in rows.pairs().values():
        is_paired[rows.groups[np.concatenate(sides)]] = True
    parts = np.full(rows.n_groups, -1)
    parts[is_paired] = dealt(int(is_paired.sum()), n_parts, rows.layout.is_series)
    return parts[rows.groups]


def _normal_scores(
    rows: ResampledRows,
    views: list[Array],
    sides: tuple[Positions, Positions],
    n_permutations: int,
    seed: tuple[int, ...],
) -> Array:
    """Return (nulls, components): how these rows' scores agree, standard normal by chance."""
    # Rows that are matched by class have confounds of their own on either side.
    confounds = orthonormal(np.hstack([rows.layout.confounds[side] for side in sides]))
    by_null = []
    for residuals, rule in nulls(rows.layout.of_rows(sides[0], confounds), views):
        exchanged = [unit_length(without_rounding(residuals(view), view)) for view in views]
        comparison = Comparison(exchanged, ScoreProduct(), (0, 1))
        values = stepdown_statistics(comparison, rule, views[0].shape[1], n_permutations, seed)
        ranks = stats.rankdata(values.round(9), axis=1)[:, 0]
        by_null.append(stats.norm.ppf((ranks - 0.5) / (1 + n_permutations)))
    return np.array(by_null)
