"""From a method's kernel parameters and a sample of rows to a view's Nyström map.

`kernel_requests` checks the parameters, and `KernelBuilder` scales the columns, sets gamma and
picks the landmarks. `kernel_search` compares such maps where the user left a choice open.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mvdist.arrays import Array, Matrix, dense
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.data.rows import as_matrix
from mvdist.data.similarities import SimilaritySpec
from mvdist.errors import InputError
from mvdist.features.kernels import (
    KERNELS,
    PRECOMPUTED,
    WITH_GAMMA,
    Kernel,
    KernelColumns,
    PrecomputedKernel,
)
from mvdist.features.landmarks import kmeans_landmarks, uniform_landmarks
from mvdist.features.nystroem import InputScale, KernelMap, input_scaling
from mvdist.model.parameters import (
    non_negative,
    one_of,
    per_view,
    positive_integer,
    positive_or_auto,
)
from mvdist.records import storable

SCALES = ("auto", True, False, "range", "odd", "shared")
# Up to this width, dense rows are about as small as their kernel values.
DENSE_WIDTH = 1000
# Distances are measured between this many different rows, found among the first few thousand.
DISTANCE_ROWS, _SEARCHED_ROWS = 500, 5000


@storable("kernel_request")
@dataclass(frozen=True)
class KernelRequest:
    """What the user asked of one view's kernel. None stands for "auto"."""

    kernel: Kernel
    gamma: float | None
    scale: InputScale | None
    n_landmarks: int

    @property
    def finds_gamma(self) -> bool:
        """Whether the kernel has a gamma that the data must set."""
        return self.gamma is None and self.kernel.name in WITH_GAMMA

    @property
    def is_open(self) -> bool:
        """Whether the scale or gamma is left to be chosen."""
        return self.scale is None or self.finds_gamma


def kernel_requests(
    views: Mapping[str, ViewSpec],
    *,
    n_landmarks: Any,
    kernel: Any = "rbf",
    gamma: Any = "auto",
    degree: Any = 3,
    coef0: Any = 1.0,
    scale: Any = "auto",
) -> dict[str, KernelRequest]:
    """Check an estimator's kernel parameters, each of which is one value or one for each view."""
    names = per_view("kernel", kernel, views, one_of(*KERNELS, PRECOMPUTED))
    gammas = per_view("gamma", gamma, views, positive_or_auto)
    degrees = per_view("degree", degree, views, positive_integer)
    offsets = per_view("coef0", coef0, views, non_negative)
    scales = per_view("scale", scale, views, one_of(*SCALES))
    counts = per_view("n_landmarks", n_landmarks, views, positive_integer)
    kernels = {view: Kernel(names[view], 1.0, degrees[view], offsets[view]) for view in views}
    requests = {
        view: KernelRequest(kernels[view], gammas[view], scales[view], counts[view])
        for view in views
    }
    return requests | {
        view: _precomputed(view, views[view], requests[view])
        for view in views
        if names[view] == PRECOMPUTED
    }


def precomputed_views(kernel: Any, views: Collection[str]) -> list[str]:
    """Return the views for which the parameter `kernel` is "precomputed"."""
    names = per_view("kernel", kernel, views, one_of(*KERNELS, PRECOMPUTED))
    return [view for view in views if names[view] == PRECOMPUTED]


def _precomputed(view: str, spec: ViewSpec, request: KernelRequest) -> KernelRequest:
    if not isinstance(spec, SimilaritySpec):
        raise InputError(
            "kernel='precomputed' is for KernelCCA and the kernel classifiers, fitted once to rows "
            "in memory; it cannot be retrained, since each new row would need a new column"
        )
    if request.scale or request.gamma:
        raise InputError(
            f"the kernel of view {view!r} is precomputed, so it has no scale or gamma; leave them "
            "'auto'"
        )
    return replace(request, kernel=PrecomputedKernel(row_digests=spec.row_digests), scale=False)


class KernelBuilder:
    """Builds one view's kernel maps at one scaling of its columns.

    Parameters
    ----------
    request : KernelRequest
        The kernel, and the gamma if the user gave one.
    sample : array or sparse array of shape (rows, columns)
        Rows of the view in a seeded random order. The first different ones become landmarks.
    scale : bool or str
        How to scale the columns (see `input_scaling`), in place of the request's scale.
    column_weights : array of shape (columns,), optional
        Multiplies the scaled columns.
    """

    def __init__(
        self,
        request: KernelRequest,
        sample: Matrix,
        scale: InputScale,
        column_weights: Array | None = None,
    ) -> None:
        self.request, self._sample = request, sample
        self.scaling = input_scaling(sample, scale, request.kernel.name)
        if column_weights is not None:
            self.scaling = replace(self.scaling, factors=self.scaling.factors * column_weights)

    def kernel(self, gamma_factor: float = 1.0) -> Kernel:
        """The kernel with the user's gamma, or else `gamma_factor` over the median distance."""
        request = self.request
        gamma = gamma_factor * self._natural_gamma if request.finds_gamma else request.gamma or 1.0
        return replace(request.kernel, gamma=gamma)

    def largest_gamma_factor(self, n_landmarks: int) -> float:
        """The factor beyond which a typical row would be near none of so many landmarks."""
        largest = self.request.kernel.largest_gamma(self._distinct_rows, n_landmarks)
        return largest / self._natural_gamma

    def build(
        self,
        gamma_factor: float = 1.0,
        *,
        rows: Matrix | None = None,
        n_landmarks: int | None = None,
        kmeans: bool = False,
    ) -> KernelMap:
        """The map whose landmarks are the first different `rows`, or their k-means centres.

        By default the rows are the sample, and the number of landmarks is the request's.
        """
        pick = kmeans_landmarks if kmeans else uniform_landmarks
        scaled = self.scaling(self._sample if rows is None else rows)
        landmarks = pick(scaled, n_landmarks or self.request.n_landmarks)
        return KernelMap(self.scaling, KernelColumns(self.kernel(gamma_factor), landmarks))

    @cached_property
    def _distinct_rows(self) -> Matrix:
        return uniform_landmarks(self.scaling(self._sample[:_SEARCHED_ROWS]), DISTANCE_ROWS)

    @cached_property
    def _natural_gamma(self) -> float:
        return self.request.kernel.natural_gamma(self._distinct_rows)


def gamma_of(kernel: Kernel) -> float | None:
    """The gamma to report to the user: None for a kernel that has none."""
    return kernel.gamma if kernel.name in WITH_GAMMA else None


def stays_sparse(spec: ViewSpec) -> bool:
    """Whether a view is too wide for its sampled rows and landmarks to be made dense."""
    return spec.sparse and spec.width > DENSE_WIDTH


def for_kernels(sample: Block, specs: Mapping[str, ViewSpec]) -> Block:
    """The sample with every view as a dense array, except for the wide sparse ones."""
    values = {
        view: as_matrix(rows) if stays_sparse(specs[view]) else np.ascontiguousarray(dense(rows))
        for view, rows in sample.values.items()
    }
    return replace(sample, values=values)
