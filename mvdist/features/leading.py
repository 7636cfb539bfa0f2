"""A view's few leading columns, fitted to a sample of its rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from mvdist.corpus.block import Matrix
from mvdist.errors import InputError
from mvdist.features.maps import Chain, FeatureMap, Projection, dense
from mvdist.solvers.covariance import TOO_EXTREME, Array, reciprocal
from mvdist.solvers.principal import principal_axes

_FEWEST_TERMS = 50
_DENSEST_TERMS = 0.15
# How far a column's standard deviation may lie above the median one before it is held back.
_WIDEST_SPREAD = 10


@dataclass(frozen=True)
class UnitRows:
    """Rows at length 1. A row of zeros stays as it is, and sparse rows stay sparse."""

    width: int

    def __call__(self, rows: Matrix) -> Matrix:
        rows = rows.astype(np.float64, copy=False)
        return sparse.diags_array(reciprocal(row_norms(rows))) @ rows


def leading_columns(view: str, sample: Matrix, count: int, seed: int, *, even: bool) -> FeatureMap:
    """The map to at most `count` principal components, whose variances add up to 1.

    Counts of terms are first brought to unit length, since a text's length says little. With
    `even`, no column of another kind of view may drown the rest by its units alone.
    """
    sample = sample.astype(np.float64)
    steps: list[FeatureMap] = []
    spreads(view, sample)
    if _holds_terms(sample):
        steps.append(UnitRows(sample.shape[1]))
        sample = steps[0](sparse.csr_array(sample))
    own = spreads(view, sample)
    factors = np.ones(len(own))
    if even and not steps:
        factors = np.minimum(1, _WIDEST_SPREAD * np.median(own[own > 0]) * reciprocal(own))
        sample = sample @ sparse.diags_array(factors)
    mean, axes, variances = principal_axes(sample, count, seed)
    weights = factors[:, None] * axes / np.sqrt(variances.sum())
    return Chain((*steps, Projection(mean * reciprocal(factors), weights)))


def spreads(view: str, sample: Matrix) -> Array:
    """The standard deviation of each column, exactly 0 for a constant one."""
    highest, lowest = (dense(own).ravel() for own in (sample.max(axis=0), sample.min(axis=0)))
    varying = highest > lowest
    if not varying.any():
        raise InputError(f"view {view!r} is constant, so it tells no rows apart; leave it out")
    if not 1e-140 < max(highest.max(), -lowest.min()) < 1e140:
        raise InputError(TOO_EXTREME)
    if sparse.issparse(sample):
        variances = np.maximum(sample.power(2).mean(axis=0) - sample.mean(axis=0) ** 2, 0)
        return np.sqrt(variances) * varying
    return sample.std(axis=0) * varying


def _holds_terms(sample: Matrix) -> bool:
    """Wide, mostly zero and never negative, however it is stored."""
    n_rows, width = sample.shape
    mostly_zero = (sample != 0).sum() <= _DENSEST_TERMS * n_rows * width
    return bool(width >= _FEWEST_TERMS and mostly_zero and sample.min() >= 0)
