"""The generalised eigenproblem A w = λ B w of the semi-paired methods, with B block-diagonal."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import lapack

from mvdist.linalg.covariance import Array, reciprocal
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.linalg.whitening import RANK_TOLERANCE
from mvdist.methods.semi_paired.links import Ends

# An eigenvalue this far below the first belongs to a direction that no pair informs.
_NULL = 1e-9


def solve_pencil(
    between: Mapping[Ends, Array], within: Sequence[Array], metrics: Sequence[Array], count: int
) -> tuple[list[Array], Array]:
    """Up to `count` eigenvectors, by view and with Σ w'Bw the number of views, and their objective.

    A has the blocks `between`, and on its diagonal `within`, which may be empty for none. The
    objective is the eigenvalue over the number of views less one.
    """
    whiteners = [_whitener(metric) for metric in metrics]
    ranks = [own.shape[1] for own in whiteners]
    count = min(count, sorted(ranks)[-2])
    if count < 1:
        return [own[:, :0] for own in whiteners], np.zeros(0)
    blocks = {(i, j): whiteners[i].T @ own @ whiteners[j] for (i, j), own in between.items()}
    blocks |= {(i, i): whiteners[i].T @ own @ whiteners[i] for i, own in enumerate(within)}
    directions, objective = sum_of_covariances(list(map(np.zeros, ranks)), blocks, count)
    kept = objective > _NULL * objective[0]
    weights = [own @ u[:, kept] for own, u in zip(whiteners, directions, strict=True)]
    return weights, objective[kept]


def _whitener(metric: Array) -> Array:
    """T with T'BT = I on the range of B. A pivoted Cholesky factor costs far less than axes."""
    factors = reciprocal(np.sqrt(np.diag(metric).clip(min=0)))
    upper, pivots, rank, _ = lapack.dpstrf(metric * np.outer(factors, factors), RANK_TOLERANCE)
    whitener = np.zeros((len(metric), rank))
    if rank:
        whitener[pivots[:rank] - 1] = np.triu(lapack.dtrtri(upper[:rank, :rank])[0])
    return factors[:, None] * whitener
