"""The criteria that are eigenproblems on whitened views: sum of covariances, and MAXVAR.

A criterion returns each view's directions (whitened width, components) and each component's
objective.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import linalg

from mvdist.arrays import Array
from mvdist.linalg.blas import threads_for
from mvdist.linalg.decompositions import largest_eigenpairs, svd
from mvdist.linalg.joint_root import joint_root
from mvdist.linalg.krylov import top_by_lanczos

# NumPy and SciPy each bring a thread pool whose idle threads spin. On short calls that alternate
# between the two, that costs more than the threads gain.
_WORTH_THREADS = 1500
_WORTH_ITERATING = 1500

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
    """Find the unit-variance scores that all views predict best, and each view's prediction."""
    eigenvalues, directions = top_of_joint(variances, between, n_components)
    return [u * np.sqrt(eigenvalues.clip(min=0)) for u in directions], eigenvalues


def maxvar_for(n_rows: int, widths: Iterable[int]) -> Criterion:
    """Return `maxvar`, in the form that is quickest for so many rows of views of these widths."""
    return _maxvar_by_root if n_rows < sum(widths) else maxvar


def _maxvar_by_root(
    variances: Sequence[Array], between: Mapping[tuple[int, int], Array], n_components: int
) -> tuple[list[Array], Array]:
    """Return what `maxvar` does, from an eigenproblem no larger than the number of rows."""
    widest = int(np.argmax([len(view_variances) for view_variances in variances]))
    others, width = joint_root(variances, between, widest), len(variances[widest])
    if others is None:
        return maxvar(variances, between, n_components)
    # The joint matrix is R'R. RR' has the same eigenvalues, and the scores as its vectors.
    gram = np.zeros((len(others[0]),) * 2, order="F")
    gram[np.diag_indices(width)] = variances[widest]
    for part in filter(np.size, others):
        gram = linalg.blas.dsyrk(1, part.T, 1, gram, trans=True, lower=True, overwrite_c=True)
    eigenvalues, scores = _top_eigenpairs(gram, n_components)
    directions = [part.T @ scores for part in others]
    directions.insert(widest, np.sqrt(variances[widest])[:, None] * scores[:width])
    return directions, eigenvalues


def top_singular_triplets(matrix: Array, count: int) -> tuple[Array, Array, Array]:
    """Return the `count` largest singular values, between their left and right vectors.

    The vectors are columns.
    """
    if matrix.shape[0] > matrix.shape[1]:
        right, values, left = top_singular_triplets(matrix.T, count)
        return left, values, right
    if count and (size := np.abs(matrix).max(initial=0)):
        scaled = matrix / size
        squares, left = _top_eigenpairs(scaled @ scaled.T, min(count, len(matrix)))
        # Squaring loses the small values, and then only the full decomposition will do.
        if squares[-1] > 1e-6 * squares[0]:
            values = np.sqrt(squares)
            return np.ascontiguousarray(left), size * values, scaled.T @ (left / values)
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
