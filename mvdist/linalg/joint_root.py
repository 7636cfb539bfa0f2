"""The Cholesky factor of the views' joint covariance, with no more rows than its rank."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import linalg

from mvdist.arrays import Array, reciprocal

# Less of a variance than this share is rounding.
_ROUNDING = 1e-10


def joint_root(
    variances: Sequence[Array], between: Mapping[tuple[int, int], Array], first: int
) -> list[Array] | None:
    """Return a Cholesky factor R of the joint covariance R'R, cut into views.

    The views are factored one by one, until those so far explain all the variance of the rest.

    Parameters
    ----------
    variances : list of ndarray of shape (width,)
        Each view's covariance is diagonal, with these values.
    between : dict
        For views i < j, the covariance between them.
    first : int
        The view to begin with. Its part of R is its deviations on a diagonal, above zeros.

    Returns
    -------
    list of ndarray of shape (rank, width), or None
        The other views' parts of R. None if rounding keeps R'R from reproducing the variances.
    """

    def covariance(i: int, j: int) -> Array:
        if i == j:
            return np.diag(variances[i])
        return between[i, j] if i < j else between[j, i].T

    def is_explained(view: int) -> bool:
        unexplained = variances[view] - np.einsum("ij,ij->j", root[view], root[view])
        return bool(np.all(np.abs(unexplained) <= _ROUNDING * variances[view]))

    inverse_deviations = [reciprocal(np.sqrt(view_variances)) for view_variances in variances]
    others = [view for view in range(len(variances)) if view != first]
    root = {view: inverse_deviations[first][:, None] * covariance(first, view) for view in others}
    for view in others:
        if is_explained(view):
            continue
        known, factors = root[view], inverse_deviations[view]
        remaining = (covariance(view, view) - known.T @ known) * np.outer(factors, factors)
        upper, pivots, rank, _ = linalg.lapack.dpstrf(remaining, _ROUNDING)
        columns = pivots[:rank] - 1
        lower = upper[:rank, :rank].T / factors[columns, None]
        for other in others:
            left = covariance(view, other)[columns] - known[:, columns].T @ root[other]
            added = linalg.solve_triangular(lower, left, lower=True, check_finite=False)
            root[other] = np.vstack([root[other], added])
    return list(root.values()) if all(map(is_explained, others)) else None
