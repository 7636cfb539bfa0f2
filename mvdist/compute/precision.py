"""In which precision to multiply rows: chosen from a sample, and checked on the whole pass.

Float32 products take half the time, but each is off by about 1e-7 of its two columns' spreads.
That is harmless unless some mixture of columns hardly varies, as after layer normalisation. The
product kernel therefore carries such weak directions as extra columns, computed in float64, so
that their error is 1e-7 of their own spread.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from mvdist.arrays import Array, reciprocal
from mvdist.compute.products import centred_products
from mvdist.compute.shifted_rows import FLOAT64, Directions, Precision
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.moments import Moments
from mvdist.linalg.whitening import RANK_TOLERANCE

# Variances along unit mixtures of standardised columns. Below the first, a sample's direction is
# carried; below the second, a pass is refused. The gap allows for the sample's error.
_WEAK, _TOO_WEAK = 1e-3, 2.5e-4
# Past these shares of the columns and of the rows, float64 throughout is about as fast.
_MOST_CARRIED, _MOST_EXACT_ROWS = 1 / 8, 1 / 4
# A sample cannot show how a column behaves if no more of its rows than this leave the median.
_FEW_ROWS = 4
# Deviations whose squares float32 holds with room to spare.
_FLOAT32_RANGE = (1e-12, 1e12)


def choose_precision(sample: Sequence[Any], confounded: bool = False) -> Precision:
    """The fastest precision that rows like these can take.

    Parameters
    ----------
    sample : for each view, (rows, columns), dense, with several times as many rows as columns
    confounded : whether the last view is to be regressed out of the others
    """
    weak, rare, exact_rows = {}, {}, np.zeros(len(sample[0]), bool)
    for view, rows in enumerate(sample):
        departs = rows != np.quantile(rows[:: len(rows) // 32 + 1], 0.5, axis=0, method="lower")
        is_rare = departs.sum(axis=0) <= _FEW_ROWS
        covariance = centred_products([rows]).covariance([rows.shape[1]])
        deviations = covariance.deviations(0) * ~is_rare
        usable = (deviations > _FLOAT32_RANGE[0]) & (deviations < _FLOAT32_RANGE[1])
        if not (usable | is_rare).all():
            return FLOAT64
        if directions := _weak_directions(covariance.matrix, deviations):
            weak[view] = directions
        if is_rare.any():
            rare[view] = np.flatnonzero(is_rare)
            exact_rows |= departs[:, is_rare].any(axis=1)
    widths = [rows.shape[1] for rows in sample]
    n_carried = sum(directions.weights.shape[1] for directions in weak.values())
    if n_carried > _MOST_CARRIED * sum(widths) or exact_rows.mean() > _MOST_EXACT_ROWS:
        return FLOAT64
    precision = Precision("float32", weak, rare)
    if confounded and not suffices(precision, centred_products(sample), widths, confounded):
        return FLOAT64
    return precision


def suffices(
    precision: Precision, moments: Moments, widths: Sequence[int], confounded: bool = False
) -> bool:
    """Whether, in every direction of every view, the variance dwarfs the products' rounding.

    If `confounded`, the directions may also mix in the last view's columns, as its residuals do.
    Shrinkage is left aside, because the ranks and a search over shrinkage see every direction.
    """
    if precision.dtype == "float64":
        return True
    covariance = moments.covariance(widths)
    confounds = [len(widths) - 1] if confounded else []
    for modelled in range(len(widths) - len(confounds)):
        views = [modelled, *confounds]
        matrix = np.block([[covariance.block(i, j) for j in views] for i in views])
        scales = [_rounding_scale(precision, covariance.block(view, view), view) for view in views]
        factors = reciprocal(np.sqrt(np.diag(matrix)))
        margin = (matrix - _TOO_WEAK * linalg.block_diag(*scales)) * np.outer(factors, factors)
        # Null directions and constant columns pass, if they were kept clear of float32.
        if not _all_above(margin, -RANK_TOLERANCE * len(margin)):
            return False
    return True


def _weak_directions(covariance: Array, deviations: Array) -> Directions | None:
    """Among the columns whose deviation is given as positive."""
    factors = reciprocal(deviations)
    correlations = covariance * np.outer(factors, factors)
    np.fill_diagonal(correlations, 1)
    if _all_above(correlations, _WEAK):
        return None
    variances, vectors = eigh(correlations)
    vectors = vectors[:, variances <= _WEAK]
    return Directions(vectors * factors[:, None], vectors * deviations[:, None])


def _rounding_scale(precision: Precision, covariance: Array, view: int) -> Array:
    """N, for which the variance along any weights v is off by about 1e-7 v'Nv.

    v'Nv adds up the variances of the columns that were multiplied in float32, each times its
    squared share in v.
    """
    variances = np.diag(covariance).copy()
    variances[precision.rare.get(view, [])] = 0
    if view not in precision.weak:
        return np.diag(variances)
    weights, axes = precision.weak[view].weights, precision.weak[view].axes
    carried_variances = np.sum(weights * (covariance @ weights), axis=0).clip(min=0)
    rest = np.eye(len(variances)) - weights @ axes.T
    shares = np.vstack([rest * np.sqrt(variances)[:, None], (axes * np.sqrt(carried_variances)).T])
    return shares.T @ shares


def _all_above(symmetric: Array, bound: float) -> bool:
    """Whether all eigenvalues are above the bound, at a tenth of the cost of finding them."""
    try:
        np.linalg.cholesky(symmetric - bound * np.eye(len(symmetric)))
    except np.linalg.LinAlgError:
        return False
    return True
