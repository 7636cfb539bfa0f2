"""The permutation test of an estimator that declares its problem, which every shuffle solves.

A value that held-out rows chose suits the true pairing better than any shuffle. So "auto" becomes a
short fixed list of settings, among which every shuffle also picks its best.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import log

import numpy as np

from mvdist.arrays import Array, dense, reciprocal
from mvdist.data.hashing import scramble
from mvdist.engine.resamples import require_room_for_resamples
from mvdist.errors import InputError
from mvdist.features.maps import apply
from mvdist.fitting.declared import Declaration, RidgeDeclaration, SparseDeclaration
from mvdist.fitting.degeneracy import refuse_constant_views, refuse_forced_correlations
from mvdist.fitting.kernel_maps import KernelBuilder, KernelRequest
from mvdist.inference.columns import (
    centred,
    principal_coordinates,
    scale_factors,
    squared_lengths,
    without_rounding,
)
from mvdist.inference.exchange import ExchangeRule
from mvdist.inference.nulls import nulls
from mvdist.inference.resampled_rows import ResampledRows, require_room
from mvdist.inference.residuals import Residuals
from mvdist.inference.statistics import ROUNDING, LargestRoot, SparseRoot
from mvdist.inference.stepdown import (
    Comparison,
    never_rising,
    stepdown_pvalues,
    stepdown_statistics,
)
from mvdist.selection.tuning import RidgeRequest

# Ridges, as multiples of the mean variance along a view's principal axes.
_RIDGES = (0.03, 1.0, 30.0)
# L1 bounds, as powers of the loosest one, √width.
_SPARSITIES = (0.35, 0.65, 1.0)
# Multiples of a kernel's natural gamma.
_GAMMAS = (0.5, 4.0)
_TALL_ROWS_PER_COLUMN, _TALL_WIDTH, _TALL_ROWS = 20, 256, 1000
# With fewer, no p-value can reach 0.05.
_FEWEST_SHUFFLES = 20
_FEW_GROUPS = 7


def declared_pvalues(
    rows: ResampledRows, problem: Declaration, n_components: int, n_permutations: int, seed: int
) -> Array:
    """Return each component's p-value: the largest of those under the `nulls`."""
    views = rows.residuals | {
        view: scale.removed_from(rows.residuals[view], rows.layout.confounds)
        for view, scale in rows.scales.items()
    }
    ways = nulls(rows.layout, views.values())
    for null in ways:
        _require_shuffles(null.rule, rows)
    by_null = []
    for residuals, rule in ways:
        comparisons = _comparisons(rows, views, problem, residuals)
        by_null.append(_pvalues(comparisons, rule, n_components, n_permutations, seed))
    return np.max(by_null, axis=0)


def _pvalues(
    comparisons: Iterator[Comparison],
    rule: ExchangeRule,
    n_components: int,
    n_permutations: int,
    seed: int,
) -> Array:
    """Return each component's p-value, for the setting at which it stands out most."""
    by_setting = []
    for number, comparison in enumerate(comparisons, 1):
        # Every setting's statistics are kept, and combining them takes four copies more.
        require_room_for_resamples("n_permutations", n_permutations, 40 * n_components * number)
        by_setting.append(
            stepdown_statistics(comparison, rule, n_components, n_permutations, (seed,))
        )
    values = np.array(by_setting)
    spreads, levels = values.std(axis=2, keepdims=True), values.mean(axis=2, keepdims=True)
    varies = spreads > ROUNDING * np.maximum(np.abs(levels), 1e-3)
    scores = never_rising((values - levels) * reciprocal(spreads * varies))
    return stepdown_pvalues(np.where(varies, scores, -np.inf).max(axis=0))


def _require_shuffles(rule: ExchangeRule, rows: ResampledRows) -> None:
    if len(rule) and rule.log_n_shuffles >= log(_FEWEST_SHUFFLES):
        return
    advice = "use fewer confounds" if rows.tested.confounds else "more rows are needed"
    if rows.n_groups < min(len(rows.block), _FEW_GROUPS):
        advice = "a few large groups, such as sites, belong among the confounds, as indicators"
    elif rows.layout.is_series:
        advice = "a series needs more rows, and ordered=False says that these are none"
    raise InputError(
        f"{rows.description()} has fewer than {_FEWEST_SHUFFLES} different permutations, so "
        f"nothing could be significant; {advice}"
    )


def _comparisons(
    rows: ResampledRows, columns: Mapping[str, Array], problem: Declaration, residuals: Residuals
) -> Iterator[Comparison]:
    if isinstance(problem, RidgeDeclaration) and (kernels := problem.kernels):
        for factor in _GAMMAS if any(kernel.finds_gamma for kernel in kernels.values()) else (1.0,):
            features = [residuals(_features(rows, *named, factor)) for named in kernels.items()]
            yield from _ridge_comparisons(features, problem)
        return
    views = {v: without_rounding(residuals(values), values) for v, values in columns.items()}
    refuse_constant_views(views, views.values(), rows.tested.confounds)
    if isinstance(problem, SparseDeclaration):
        yield from _sparse_comparisons(views, problem)
    else:
        yield from _ridge_comparisons(list(views.values()), problem)


def _ridge_comparisons(views: Sequence[Array], problem: RidgeDeclaration) -> Iterator[Comparison]:
    n_rows, requests = len(views[0]), list(problem.requests.values())
    links = 1 - np.eye(len(views)) if problem.links is None else problem.links / problem.links.max()
    for scales in dict.fromkeys(tuple(asked.scales[end] for asked in requests) for end in (0, -1)):
        axes = list(map(principal_coordinates, views, scales))
        ranks = dict(zip(problem.requests, (view.shape[1] for view in axes), strict=True))
        unshrunk = {v: rank for v, rank in ranks.items() if problem.requests[v].shrinkage == 0}
        refuse_forced_correlations(unshrunk, n_rows + 1, rows="rows once the confounds are removed")
        width = sum(ranks.values())
        tall = n_rows >= max(_TALL_ROWS, _TALL_ROWS_PER_COLUMN * width) and width <= _TALL_WIDTH
        is_open = any(asked.shrinkage is None for asked in requests)
        # With so many rows for each column, shrinkage has little to gain.
        for ridge in _RIDGES if is_open and not tall else _RIDGES[:1]:
            whitened = [_whitened(*view, ridge) for view in zip(axes, requests, strict=True)]
            yield Comparison(whitened, LargestRoot(links, tall), _sides(links), requests[0].smooth)
        if tall:
            return


def _sparse_comparisons(
    views: Mapping[str, Array], problem: SparseDeclaration
) -> Iterator[Comparison]:
    scaled = [
        rows * scale_factors(rows, problem.scales[v] is not False) for v, rows in views.items()
    ]
    for rows in scaled:
        rows /= np.linalg.norm(rows)
    roots = {view: np.sqrt(rows.shape[1]) for view, rows in views.items()}
    for power in _SPARSITIES if None in problem.penalties.values() else (1.0,):
        bounds = [roots[v] * c if c else roots[v] ** power for v, c in problem.penalties.items()]
        yield Comparison(scaled, SparseRoot(problem.solver, bounds), range(len(views)))


def _sides(links: Array) -> list[int]:
    """Views that have no link may well be related, and only a joint shuffle keeps that."""
    sides = np.argmax(links == 0, axis=1)
    if not np.array_equal(links == 0, sides[:, None] == sides):
        raise InputError(
            "this connection has no valid permutation test: views that are not linked must be "
            "linked to the same others, as in a star; test a complete or a star-shaped connection"
        )
    return sides.tolist()


def _whitened(coordinates: Array, request: RidgeRequest, ridge: float) -> Array:
    """Return principal coordinates under the shrunk covariance, with the longest 1 long."""
    squares = squared_lengths(coordinates)
    variances = squares / (len(coordinates) - 1)
    if request.shrinkage is not None:
        shrunk = (1 - request.shrinkage) * variances + request.shrinkage
    elif request.smooth:
        # Kernel features have many axes with next to no variance, so their mean is tiny.
        shrunk = variances + ridge * (variances @ variances) / variances.sum() / 10
    else:
        shrunk = variances + ridge * variances.mean()
    return coordinates / np.sqrt(shrunk * np.max(squares / shrunk))


def _features(rows: ResampledRows, view: str, request: KernelRequest, gamma_factor: float) -> Array:
    """Landmarks follow this view's values alone: a row that is one in two views links them."""
    values, views = dense(rows.columns[view]), rows.tested.views
    order = np.argsort(scramble(rows.block.digest(view), views.index(view)), kind="stable")
    require_room(len(values), min(request.n_landmarks, len(values)) * len(views))
    builder = KernelBuilder(
        request, values[order], True if request.scale is None else request.scale
    )
    return centred(apply(builder.build(gamma_factor).nystroem(), values))
