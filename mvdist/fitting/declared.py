"""The problems that an estimator can declare, so that resamples are solved without refitting it.

An estimator's `resampling_problem` returns one of these. `permutation_test` and `bootstrap` then
solve that problem on rows in memory, which takes a small fraction of a fit's time.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mvdist.arrays import Array
from mvdist.fitting.kernel_maps import KernelRequest
from mvdist.linalg.criteria import Criterion
from mvdist.selection.tuning import RidgeRequest

# From products with the covariances, L1 bounds (problems, views), the number of components, the
# effort of the start and the stopping rule; to each view's weights (problems, components, width)
# and the objectives (problems, components).
SparseSolver = Callable[
    [Any, Array, int, tuple[int, int], tuple[float, int]], tuple[list[Array], Array]
]


@dataclass(frozen=True)
class RidgeDeclaration:
    """The fit optimises a criterion of the covariances between shrunk, whitened views.

    Attributes
    ----------
    requests : dict of RidgeRequest
        Each view's scale and shrinkage. What is left open, the fitted estimator must report in
        `scale_` and `shrinkage_`.
    criterion : Criterion
        Finds the components from the whitened covariances.
    links : array (views, views), optional
        The weight of each pair of views. By default every pair has 1.
    kernels : dict of KernelRequest, optional
        If given, each view is first replaced by its Nyström features.
    """

    requests: Mapping[str, RidgeRequest]
    criterion: Criterion
    links: Array | None = None
    kernels: Mapping[str, KernelRequest] | None = None


@dataclass(frozen=True)
class SparseDeclaration:
    """The fit maximises the covariances between the views' scores, within L1 bounds.

    Attributes
    ----------
    penalties : dict of float or None
        Each view's bound, as a share of the root of its width. None leaves it open.
    scales : dict of bool or None
        Whether each view's columns are standardised. None leaves it open. The fitted estimator
        reports both in `penalty_` and `scale_`.
    solver : callable
        Solves a batch of such problems.
    """

    penalties: Mapping[str, float | None]
    scales: Mapping[str, bool | None]
    solver: SparseSolver


Declaration = RidgeDeclaration | SparseDeclaration
