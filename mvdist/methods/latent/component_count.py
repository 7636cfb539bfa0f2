"""How many canonical pairs of two views correlate beyond chance.

The usual test takes rows to be independent and Gaussian. A few heavy rows, or rows that repeat,
give noise far larger correlations, so its count has to be confirmed: on a sample, where such rows
can be seen, or on held-out folds, where their correlations do not recur.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from mvdist.arrays import Array, Codes, reciprocal
from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.design.study import StudyDesign
from mvdist.design.units import independent_units
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.decompositions import svd
from mvdist.linalg.moments import Moments, total
from mvdist.linalg.whitening import spectrum
from mvdist.methods.latent.whitened import regress

_LEVEL = 0.01
# The percentile of the Tracy-Widom law of real matrices that has this level.
_ONE_IN_A_HUNDRED = 2.02
# Down to the 97.5th. A second test as strict as the first would lose real components by chance.
_LEEWAY = 0.57
# Rows are shortened to a length that this share of Gaussian rows would stay within.
_UNCLIPPED_SHARE = 0.95
# A wild row hides its own length, and shows it only as it is shortened.
_MOST_ROUNDS, _SETTLED = 50, 0.1


def n_beyond_chance(
    correlations: Array, ranks: Sequence[int], n_rows: float, leeway: float = 0
) -> int:
    """How many leading correlations exceed what Gaussian noise in the remaining directions gives.

    The logit of noise's largest squared correlation has about a Tracy-Widom law (Johnstone, 2008).
    `leeway` lowers the limit, in that law's units.
    """
    # Stricter on more rows, so that in the end no false component is kept.
    margin = max(_ONE_IN_A_HUNDRED, 0.4 * np.log(max(1, n_rows))) - leeway
    for index, correlation in enumerate(correlations):
        size = max(1, n_rows - 2 - index)
        angles = 2 * np.arcsin(np.sqrt(np.minimum((np.array(ranks) - index - 0.5) / size, 1)))
        if angles.sum() >= np.pi:
            return index
        centre = 2 * np.log(np.tan(angles.sum() / 2))
        spread = np.cbrt(16 / size**2 / np.sin(angles.sum()) ** 2 / np.sin(angles).prod())
        if correlation**2 <= expit(centre + margin * spread):
            return index
    return len(correlations)


def units_of(sample: Block, views: Sequence[str], design: StudyDesign) -> Codes:
    """Return a number for each row that it shares with its copies, its group or its stretch."""
    if stretches := design.stretches:
        # Long enough for most of a unit's rows to be beyond the next unit's reach.
        return pd.factorize(replace(stretches, length=3 * stretches.reach + 1).numbers(sample.ids))[
            0
        ]
    return independent_units(sample, views)


def n_shared_in_sample(
    views: Sequence[Array], units: Codes, shares: Array | float = 1.0, n_confounds: int = 0
) -> int:
    """Count the components in a way that neither heavy nor dependent rows mislead.

    Long rows are shortened in each view, and every unit weighs the same. The test is then given the
    number of independent Gaussian rows whose cross-products would vary as much as these units' do.

    Parameters
    ----------
    views : two arrays (rows, columns)
        The rows, less any confounds' part.
    units : array (rows,)
        Numbers from 0 that are equal for rows which may depend on each other.
    shares : array (rows,) or float
        How much of each row counts, such as its probability of being in a cluster.
    n_confounds : int
        The rank of the confounds, each of which takes one row's worth of freedom.
    """
    weights = shares / np.bincount(units)[units]
    first, second = (_clipped_and_white(view, weights / weights.sum()) for view in views)
    ranks = [first.shape[1], second.shape[1]]
    if not min(ranks):
        return 0
    left, correlations, right = svd(first.T @ second, full_matrices=True)
    squares = _squares_by_unit(first @ left, second @ right.T, units)
    most_rows = weights.sum() ** 2 / np.square(weights).sum()
    for index in range(len(correlations)):
        # Without the earlier components, whose own products are no noise.
        n_rows = min(most_rows, 1 / max(squares[index:, index:].mean(), 1 / len(units)))
        if (
            n_beyond_chance(correlations[: index + 1], ranks, n_rows - n_confounds, _LEEWAY)
            <= index
        ):
            return index
    return len(correlations)


def n_held_in_folds(folds: Sequence[Moments], widths: Sequence[int], most: int) -> int:
    """Count those of the first `most` components that correlate in every fold when it is held out.

    `folds` has the moments of the two views, of these widths, and then of any confounds.
    """
    folds = [moments for moments in folds if moments.n_rows > 2]
    if len(folds) < 2:
        return 0
    held_out = np.zeros((len(folds), most))
    for fold, moments in enumerate(folds):
        regression, training = regress(total(folds[:fold] + folds[fold + 1 :]), widths)
        first, second = _whitener(training, 0), _whitener(training, 1)
        left, _, right = svd(first.T @ training.block(0, 1) @ second)
        weights = [first @ left[:, :most], second @ right[:most].T]
        correlations = regress(moments, widths, regression.slopes)[1].correlations(weights)
        held_out[fold, : len(correlations)] = correlations
    # Every two folds train for each other, which doubles the variance of the mean.
    errors = np.sqrt(2) * stats.sem(held_out)
    least = stats.t.isf(_LEVEL / most, len(folds) - 1) * errors
    return int(np.sum(held_out.mean(axis=0) > least))


def _clipped_and_white(rows: Array, weights: Array) -> Array:
    """Return the centred rows with the long ones shortened, as orthonormal columns.

    Each row is multiplied by the root of its weight, and the weights add up to 1.
    """
    factors = np.ones(len(rows))
    for _ in range(_MOST_ROUNDS):
        moments = centred_products([rows], weights=weights * factors**2)
        white = (rows - moments.mean) @ _whitener(moments.covariance([rows.shape[1]]), 0)
        orthonormal = white * (factors * np.sqrt(weights / (len(rows) - 1)))[:, None]
        lengths = np.linalg.norm(white, axis=1)
        median = np.quantile(lengths, 0.5, weights=weights, method="inverted_cdf")
        longest = median * np.divide(*stats.chi.ppf([_UNCLIPPED_SHARE, 0.5], white.shape[1]))
        previous, factors = factors, np.where(lengths > longest, longest * reciprocal(lengths), 1)
        if np.allclose(factors, previous, rtol=_SETTLED, atol=0):
            break
    return orthonormal


def _squares_by_unit(first: Array, second: Array, units: Codes) -> Array:
    """Return the sum over the units of each squared entry of their cross-product."""
    is_single = np.bincount(units)[units] == 1
    squares = np.square(first[is_single]).T @ np.square(second[is_single])
    for unit in np.unique(units[~is_single]):
        squares += np.square(first[units == unit].T @ second[units == unit])
    return squares


def _whitener(covariance: Covariance, view: int) -> Array:
    principal = spectrum(covariance.block(view, view), reciprocal(covariance.deviations(view)))
    return principal.axes / np.sqrt(principal.variances)
