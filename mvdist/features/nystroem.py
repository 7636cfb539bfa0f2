"""Nyström features: K_LL^(-1/2) k(L, x), whose inner products approximate the kernel."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mvdist.corpus.block import Matrix
from mvdist.errors import InputError
from mvdist.features.kernels import SHIFT_INVARIANT, Kernel, KernelColumns
from mvdist.features.maps import Chain, Projection, Rescale
from mvdist.solvers.covariance import Array, reciprocal
from mvdist.solvers.whitening import inverse_square_root

InputScale = bool | Literal["range"]


def input_scaling(sample: Matrix, scale: InputScale, kernel: str) -> Rescale:
    """Divide the columns by their deviation (True) or their range ("range"), or leave them."""
    rows = np.asarray(sample, np.float64)
    # Measured from a row of its own, a constant column is exactly zero.
    offsets = rows - rows[0]
    mean = rows[0] + offsets.mean(axis=0)
    if scale is False:
        return Rescale(mean if kernel in SHIFT_INVARIANT else 0 * mean, np.ones_like(mean))
    spread = np.ptp(offsets, axis=0) if scale == "range" else offsets.std(axis=0, ddof=1)
    spread[spread <= 16 * np.spacing(np.abs(mean))] = 0
    return Rescale(mean, reciprocal(spread))


@dataclass(frozen=True)
class Nystroem:
    scaling: Rescale
    columns: KernelColumns
    whitening: Projection

    @classmethod
    def fit(cls, scaling: Rescale, kernel: Kernel, landmarks: Array) -> "Nystroem":
        """`landmarks` are already scaled."""
        with np.errstate(over="ignore", invalid="ignore"):
            gram = kernel(landmarks, landmarks)
        if not np.isfinite(gram).all():
            raise InputError(f"the {kernel.name} kernel overflows; lower gamma or set scale=True")
        whitening = Projection(gram.mean(axis=0), inverse_square_root(gram))
        return cls(scaling, KernelColumns(kernel, landmarks), whitening)

    def __call__(self, rows: Matrix) -> Array:
        return self.whitening(self.columns(self.scaling(rows)))

    @property
    def width(self) -> int:
        return self.columns.width

    def then(self, projection: Projection) -> Chain:
        """This map followed by a projection, without the landmarks-by-landmarks matrix."""
        weights = self.whitening.weights @ projection.weights
        centring = Rescale(projection.mean @ projection.weights, np.ones(projection.width))
        dual = Projection(self.whitening.mean, weights)
        return Chain((self.scaling, self.columns, dual, centring))
