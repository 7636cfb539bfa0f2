"""Reducing a view to a few principal components, fitted robustly to a sample of its rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from mvdist.arrays import Array, Matrix, dense, reciprocal
from mvdist.errors import InputError
from mvdist.features.maps import Chain, FeatureMap, Projection
from mvdist.features.principal_axes import principal_axes
from mvdist.linalg.covariance import TOO_EXTREME
from mvdist.records import storable

FEWEST_TERMS = 50
_DENSEST_TERMS = 0.15
# How far a column's standard deviation may lie above the median one before it is scaled down.
_WIDEST_SPREAD = 10
# A row is wild if it is this many times as far from the mean as all but a twentieth of the rows.
WILD, BULK = 5, 0.95


@storable("unit_rows")
@dataclass(frozen=True)
class UnitRows:
    """Scales rows to length 1. A row of zeros stays as it is, and sparse rows stay sparse."""

    width: int

    def __call__(self, rows: Matrix) -> Matrix:
        rows = rows.astype(np.float64, copy=False)
        return sparse.diags_array(reciprocal(row_norms(rows))) @ rows


@storable("within_reach")
@dataclass(frozen=True)
class WithinReach:
    """Shortens rows that are longer than `reach` to that length."""

    reach: float
    width: int

    def __call__(self, rows: Array) -> Array:
        return rows * (self.reach / np.maximum(row_norms(rows), self.reach))[:, None]


def principal_columns(
    view: str, sample: Matrix, count: int, seed: int, *, even: bool
) -> FeatureMap:
    """Return the map to at most `count` principal components, whose variances add up to 1.

    Counts of terms are first brought to unit length, since a text's length says little. With
    `even`, no column of another kind of view may dominate the rest by its units alone. A wild row,
    such as one with -9999 in a cell, has no say in the map, which brings it near the others.
    """
    sample = sample.astype(np.float64)
    steps: list[FeatureMap] = []
    checked_deviations(view, sample)
    if holds_terms(sample):
        steps.append(UnitRows(sample.shape[1]))
        sample = steps[0](sparse.csr_array(sample))
    typical = without_wild_rows(sample)
    deviations = checked_deviations(view, typical)
    factors = np.ones(len(deviations))
    if even and not steps:
        factors = np.minimum(
            1, _WIDEST_SPREAD * np.median(deviations[deviations > 0]) * reciprocal(deviations)
        )
        typical = without_wild_rows(typical @ sparse.diags_array(factors))
    mean, axes, variances = principal_axes(typical, count, seed)
    weights = factors[:, None] * axes / np.sqrt(variances.sum())
    longest = row_norms(Projection(mean, weights * reciprocal(factors)[:, None])(typical)).max()
    projection = Projection(mean * reciprocal(factors), weights)
    return Chain((*steps, projection, WithinReach(2 * float(longest), projection.width)))


def without_wild_rows(sample: Matrix) -> Matrix:
    """Return the sample less any rows that lie far beyond nearly all the others."""
    # Twice, because the wildest row hides the next.
    for _ in range(2):
        distances = distances_from(sample.mean(axis=0), sample)
        typical = sample[distances <= WILD * np.quantile(distances, BULK, method="lower")]
        # If all the other rows are alike, the wild ones are all that the view has to show.
        if typical.shape[0] and (typical.max(axis=0) != typical.min(axis=0)).sum():
            sample = typical
    return sample


def distances_from(point: Array, rows: Matrix) -> Array:
    """Return each row's distance from a point (columns,), without making sparse rows dense."""
    if not sparse.issparse(rows):
        return row_norms(rows - point)
    squares = row_norms(rows.astype(np.float64), squared=True) - 2 * (rows @ point) + point @ point
    return np.sqrt(squares.clip(min=0))


def checked_deviations(view: str, sample: Matrix) -> Array:
    """Return each column's standard deviation, or raise if the view is constant or too extreme."""
    highest, lowest = (dense(ends).ravel() for ends in (sample.max(axis=0), sample.min(axis=0)))
    varying = highest > lowest
    if not varying.any():
        raise InputError(f"view {view!r} is constant, so it tells no rows apart; leave it out")
    if not 1e-140 < max(highest.max(), -lowest.min()) < 1e140:
        raise InputError(TOO_EXTREME)
    if sparse.issparse(sample):
        variances = np.maximum(sample.power(2).mean(axis=0) - sample.mean(axis=0) ** 2, 0)
        return np.sqrt(variances) * varying
    return sample.std(axis=0) * varying


def holds_terms(sample: Matrix) -> bool:
    """Return whether it looks like counts of terms: wide, mostly zero and never negative."""
    n_rows, width = sample.shape
    mostly_zero = (sample != 0).sum() <= _DENSEST_TERMS * n_rows * width
    return bool(width >= FEWEST_TERMS and mostly_zero and sample.min() >= 0)
