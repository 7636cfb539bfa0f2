"""The criteria that are eigenproblems on whitened views: sum of covariances, and MAXVAR.

A criterion returns each view's directions (whitened width, components) and each component's
objective.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.blas import threads_for
from mvdist.linalg.decompositions import largest_eigenpairs, svd
from mvdist.linalg.krylov import top_by_lanczos

# NumPy and SciPy each bring a thread pool whose idle threads spin. On short calls that alternate
# between the two, that costs more than the threads gain.
_WORTH_THREADS = 1500
_WORTH_ITERATING = 1500
# Less of a variance than this share is rounding.
_ROUNDING = 1e-10

# The arguments: each whitened view's variances (its covariance is diagonal), the covariances
# between views i < j, and the number of components.
Criterion = Callable[
    [Sequence[Array], Mapping[tuple[int, int], Array], int], tuple[list[Array], Array]
]


@runtime_checkable
class ShrinkageAware(Protocol):
    """A criterion that depends on 1 less each view's shrinkage, and is told it before a solve."""

    def given(self, retained: Sequence[float]) -> Criterion: ...


def sum_of_covariances(
    variances: Sequence[Array], between: Mapping[tuple[int, int], Array], n_components: int
) -> tuple[list[Array], Array]:
    """Maximise the mean covariance between views, given that Σ u'u is the number of views.

    For two views this is CCA, and the objective is a singular value. A block of a view with itself
    among `between` adds that view's own term.
    """
    n_views = len(variances)
    if n_views == 2 and len(between) == 1:
        left, singular_values, right = top_singular_triplets(between[0, 1], n_components)
        return [left, right], singular_values
    diagonal = [np.zeros_like(view_variances) for view_variances in variances]
    eigenvalues, directions = top_of_joint(diagonal, between, n_components)
    return [np.sqrt(n_views) * u for u in directions], eigenvalues / (n_views - 1)


def maxvar(
    variances: Sequence[Array], between: Mapping[tuple[int, int], Array], n_components: int
) -> tuple[list[Array], Array]:
    """Find the unit-variance scores that all views predict best, and each view's prediction.

    Where one view spans the others, as on fewer rows than it has columns, the eigenproblem is of
    that view's size and not of all the views'.
    """
    widest = int(np.argmax([len(view_variances) for view_variances in variances]))
    others = _regressed_on(widest, variances, between)
    if others is None or n_components > len(variances[widest]):
        eigenvalues, directions = top_of_joint(variances, between, n_components)
        return [u * np.sqrt(eigenvalues.clip(min=0)) for u in directions], eigenvalues
    # The joint matrix is R'R, where R has the widest view's deviations on a diagonal and the
    # others' slopes beside it. RR' has the same eigenvalues, and the scores as its vectors.
    gram = np.diag(variances[widest])
    for slopes in others:
        gram += slopes @ slopes.T
    eigenvalues, scores = _top_eigenpairs(gram, n_components)
    directions = [slopes.T @ scores for slopes in others]
    directions.insert(widest, np.sqrt(variances[widest])[:, None] * scores)
    return directions, eigenvalues


def _regressed_on(
    given: int, variances: Sequence[Array], between: Mapping[tuple[int, int], Array]
) -> list[Array] | None:
    """Return each other view's slopes (given rank, its rank) on the `given` view, standardised.

    The result is None unless that view explains all of their variance.
    """
    inverse_deviations, others = reciprocal(np.sqrt(variances[given]))[:, None], []
    for view, view_variances in enumerate(variances):
        if view == given:
            continue
        covariances = between[given, view] if given < view else between[view, given].T
        slopes = inverse_deviations * covariances
        unexplained = view_variances - np.einsum("ij,ij->j", slopes, slopes)
        if np.any(np.abs(unexplained) > _ROUNDING * view_variances):
            return None
        others.append(slopes)
    return others


def top_singular_triplets(matrix: Array, count: int) -> tuple[Array, Array, Array]:
    """Return the `count` largest singular values, between their left and right vectors.

    The vectors are columns.
    """
    if matrix.shape[0] > matrix.shape[1]:
        right, values, left = top_singular_triplets(matrix.T, count)
        return left, values, right
    if 3 * count < len(matrix):
        squares, basis = _top_eigenpairs(matrix @ matrix.T, count)
        # Squaring loses the small values, and then only the full decomposition will do.
        if squares[-1] > 1e-6 * squares[0]:
            rotation, values, right = svd(basis.T @ matrix)
            return basis @ rotation, values, right.T
    left, values, right = svd(matrix)
    return left[:, :count], values[:count], right[:count].T


def top_of_joint(
    diagonal: Sequence[Array], between: Mapping[tuple[int, int], Array], count: int
) -> tuple[Array, list[Array]]:
    """Return the largest eigenvalues of the views' joint matrix, and their vectors cut into views.

    The matrix has each view's `diagonal`, and the blocks `between` views.
    """
    edges = np.cumsum([0, *map(len, diagonal)])
    joint = np.diag(np.concatenate(diagonal))
    for (i, j), block in between.items():
        joint[edges[j] : edges[j + 1], edges[i] : edges[i + 1]] = block.T
    values, vectors = _top_eigenpairs(joint, count)
    return values, np.split(vectors, edges[1:-1])


def _top_eigenpairs(lower: Array, count: int) -> tuple[Array, Array]:
    size = len(lower)
    if size >= max(_WORTH_ITERATING, 20 * count) and (found := top_by_lanczos(lower, count)):
        return found
    with threads_for(size, _WORTH_THREADS):
        return largest_eigenpairs(lower, count)
