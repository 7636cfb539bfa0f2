"""Nyström features: K_LL^(-1/2) k(L, x), whose inner products approximate the kernel."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from mvdist.arrays import Array, Matrix, reciprocal
from mvdist.errors import InputError
from mvdist.features.kernels import SHIFT_INVARIANT, Kernel, KernelColumns
from mvdist.features.maps import Chain, Projection, Rescale, ScaleColumns, apply
from mvdist.linalg.covariance import TOO_EXTREME
from mvdist.linalg.whitening import positive_eigenpairs
from mvdist.records import storable

InputScale = bool | Literal["range", "odd", "shared"]

# A column whose range is this far from the median, either way, is taken to be in other units.
_ODD_RATIO = 300
# Whitening the moments halves a pass's work, but multiplies rounding by the square of the ratio
# between the kernel matrix's eigenvalues. Larger ones are damped in each row, if they are few.
_LATE_SPREAD = 1e5
_DAMPED_SHARE = 1 / 8


@storable("learned_metric")
@dataclass(frozen=True)
class LearnedMetric:
    """Maps rows to the coordinates in which a kernel measures their distances.

    It is not itself a `Projection`, since a map that starts with one is taken to be linear.
    """

    projection: Projection

    def __call__(self, rows: Matrix) -> Array:
        return self.projection(rows)

    @property
    def width(self) -> int:
        return self.projection.width


Scaling = Rescale | ScaleColumns | LearnedMetric


def input_scaling(sample: Matrix, scale: InputScale, kernel: str) -> Rescale | ScaleColumns:
    """Divide the columns by their deviation (True) or range ("range"), or leave them (False).

    "odd" leaves them too, but gives those in other units the range of the widest ordinary one.
    "shared" is "range" here, as its weights need the other views. Sparse rows are never centred.
    """
    mean, deviations, ranges = _column_facts(sample)
    if not ((ranges == 0) | ((ranges > 1e-140) & (ranges < 1e140))).all():
        raise InputError(TOO_EXTREME)
    ranges[ranges <= 16 * np.spacing(np.abs(mean))] = 0
    factors = np.ones_like(mean)
    if scale is True or scale in ("range", "shared"):
        factors = reciprocal(deviations * (ranges > 0) if scale is True else ranges)
    elif kernel not in SHIFT_INVARIANT:
        mean = 0 * mean
    if scale == "odd" and ranges.any():
        usual = np.quantile(ranges[ranges > 0], 0.5, method="lower")
        ordinary = (ranges > usual / _ODD_RATIO) & (ranges < usual * _ODD_RATIO)
        odd = ~ordinary & (ranges > 0)
        factors[odd] = ranges[ordinary].max() / ranges[odd]
    return ScaleColumns(factors) if sparse.issparse(sample) else Rescale(mean, factors)


def _column_facts(sample: Matrix) -> tuple[Array, Array, Array]:
    """The means, standard deviations and ranges."""
    rows, n_rows = sample.astype(np.float64), sample.shape[0]
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(rows):
            mean, variances = mean_variance_axis(rows, axis=0)
            lowest, highest = min_max_axis(rows, axis=0)
            return mean, np.sqrt(variances * n_rows / (n_rows - 1)), highest - lowest
        # Less the first row, a constant column is exactly zero.
        first = rows[0].copy()
        rows -= first
        return first + rows.mean(axis=0), rows.std(axis=0, ddof=1), np.ptp(rows, axis=0)


@dataclass(frozen=True)
class KernelMap:
    """One view's kernel: the `scaling` of its rows, and their `columns` with the landmarks."""

    scaling: Scaling
    columns: KernelColumns

    def gram(self) -> Array:
        """Return the kernel between the landmarks."""
        with np.errstate(over="ignore", invalid="ignore"):
            gram = apply(self.columns, self.columns.landmarks)
        if not np.isfinite(gram).all():
            name = self.columns.kernel.name
            raise InputError(f"the {name} kernel overflows; lower gamma or set scale=True")
        return gram

    def nystroem(self) -> "Nystroem":
        """Return the map that also whitens the columns."""
        return Nystroem.fit(self.scaling, self.columns.kernel, self.columns.landmarks)


@storable("damping")
@dataclass(frozen=True)
class Damping:
    """Multiplies the rows' parts along a few orthonormal `axes` by `factors`."""

    axes: Array
    factors: Array

    def __call__(self, rows: Array) -> Array:
        change = ((rows @ self.axes) * (self.factors - 1)) @ self.axes.T
        change += rows
        return change

    @property
    def width(self) -> int:
        return len(self.axes)


@storable("nystroem")
@dataclass(frozen=True)
class Nystroem:
    """The Nyström map of one view: scale the rows, take their kernel columns, and whiten those.

    Attributes
    ----------
    scaling : of the view's columns, before the kernel
    columns : the kernel and the scaled landmarks
    whitening : centres the kernel columns, and multiplies them by K_LL^(-1/2)
    damping : shrinks the few largest directions of the kernel columns. It is there only if it
        makes it safe to whiten the moments instead of every row; see `in_two_steps`.
    """

    scaling: Scaling
    columns: KernelColumns
    whitening: Projection
    damping: Damping | None = None

    @classmethod
    def fit(cls, scaling: Scaling, kernel: Kernel, landmarks: Matrix) -> "Nystroem":
        """Return the map for `landmarks` (landmarks, columns), which are already scaled."""
        gram = KernelMap(scaling, KernelColumns(kernel, landmarks)).gram()
        values, axes = positive_eigenpairs(gram)
        large, damping = values > _LATE_SPREAD * values[-1:], None
        if len(values) == len(gram) and large.mean() <= _DAMPED_SHARE:
            damping = Damping(axes[:, large], _LATE_SPREAD * values[-1] / values[large])
        axes *= values**-0.25
        whitening = Projection(gram.mean(axis=0), axes @ axes.T)
        return cls(scaling, KernelColumns(kernel, landmarks), whitening, damping)

    @property
    def can_whiten_late(self) -> bool:
        return self.damping is not None

    def in_two_steps(self) -> tuple[Chain, Projection]:
        """Split the map into a cheap step for the rows, and a projection for their moments."""
        assert self.damping
        undoing = Damping(self.damping.axes, 1 / self.damping.factors)
        rest = Projection(self.damping(self.whitening.mean), undoing(self.whitening.weights.T).T)
        return Chain((self.scaling, self.columns, self.damping)), rest

    def __call__(self, rows: Matrix) -> Array:
        return self.whitening(self.columns(self.scaling(rows)))

    @property
    def width(self) -> int:
        return self.columns.width

    def then(self, projection: Projection) -> Chain:
        """Return this map and a projection as one chain, with no landmarks-by-landmarks matrix."""
        weights = self.whitening.weights @ projection.weights
        centring = Rescale(projection.mean @ projection.weights, np.ones(projection.width))
        dual = Projection(self.whitening.mean, weights)
        return Chain((self.scaling, self.columns, dual, centring))
