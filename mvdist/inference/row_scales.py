"""Take out of a series a scale that multiplies each row in every view, such as a gain.

If row t is `origin + s[t] * u[t]` and u moves slowly, each jump of s moves every view along its own
u at once. Unrelated views then correlate for as long as u keeps its direction, and no filter helps.
A row's direction from the origin does not depend on s, so each view is divided by its own distances
from the origin. The origin is not the mean: a random walk stays to one side of it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import fft, optimize

from mvdist.arrays import Array, Mask, Matrix, Positions, reciprocal
from mvdist.design.columns import some_columns
from mvdist.errors import listing
from mvdist.inference.columns import (
    centred,
    confound_basis,
    principal_coordinates,
    regressed_out,
    squared_lengths,
    unit_length,
)
from mvdist.inference.series_filters import innovations
from mvdist.linalg.decompositions import lstsq
from mvdist.linalg.whitening import positive_eigenpairs

_MOST_COLUMNS, _MOST_AXES, _ROWS_PER_AXIS = 128, 10, 10
# The model's least deviation of log s from row to row. Growth and real factors change a row's
# distance more gently, and must not pass for a scale.
_LEAST_DEVIATION = 0.2
# In log-likelihood a row, over a constant scale. Normal rows gain up to about 0.15.
_LEAST_GAIN = 0.25
# A mean with this many times the power of the slowest waves is no accident of a long memory. The
# scale then moves all rows along one line, as sequencing depth does, and that is a real factor.
_STEADY_MEAN = 50
# Two views' scales that agree by less than this may do so by chance.
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class RowScale:
    """One view's `distances` (rows, 1) from its origin, and the other views' logarithms of theirs.

    The latter show the same scale with errors of their own, so they are an `instrument`.
    """

    distances: Array
    instrument: Array

    @property
    def may_be_shared(self) -> bool:
        """Whether the other views' scale jumps when this one does, or is unknown."""
        if not self.instrument.any():
            return True
        jumps = unit_length(np.diff(np.hstack([np.log(self.distances), self.instrument]), axis=0))
        return bool(jumps[:, 0] @ jumps[:, 1] > _STANDARD_ERRORS / np.sqrt(len(jumps)))

    def take(self, rows: Positions) -> "RowScale":
        """Return the scale of the rows at these positions."""
        return RowScale(self.distances[rows], self.instrument[rows])

    def removed_from(self, values: Array, confounds: Array) -> Array:
        """Return columns or scores (rows, columns) as they would be with one scale for all rows.

        The `confounds` (rows, columns) move each row's origin.
        """
        divided = _divided(values, confound_basis(confounds), self.distances)
        # A view's distances also follow its own noise, which biases that regression.
        filtered, inverse = innovations(centred(divided)), 1 / self.distances
        instrument = unit_length(centred(filtered(self.instrument)))[:, 0]
        regressor = centred(filtered(inverse))[:, 0]
        agreement = instrument @ regressor
        by_chance = _STANDARD_ERRORS**2 * np.mean(regressor**2)
        weight = agreement / ((agreement**2 + by_chance) or 1)
        return centred(divided - inverse * weight * (instrument @ filtered(divided)))


def without_scale(
    scale: RowScale | None, values: Array, confounds: Array, rows: Positions
) -> Array:
    """Return a view's scores at these `rows` of the `confounds`, divided by any `scale`."""
    return scale.take(rows).removed_from(values, confounds[rows]) if scale else values


def describe_scales(views: Collection[str]) -> list[str]:
    """Return a sentence on the views whose scale was taken out, if there are any."""
    if not views:
        return []
    return [
        f"The views share a scale that changes from row to row, so the rows of {listing(views)} "
        "were divided by it before the test. The correlations still include it."
    ]


def find_row_scales(
    views: Mapping[str, Matrix], present: Mapping[str, Mask], confounds: Array
) -> dict[str, RowScale]:
    """Return the scale of each view that shares one with the others.

    Parameters
    ----------
    views : dict of arrays (rows, columns)
        A series, in its order.
    present : dict of arrays (rows,)
        Which rows have each view.
    confounds : array (rows, columns)
        They move each row's origin.
    """
    logs, scaled = {view: np.zeros((len(confounds), 1)) for view in views}, []
    for view, values in views.items():
        if len(rows := np.flatnonzero(present[view])) < 2 * _ROWS_PER_AXIS:
            continue
        known = confound_basis(confounds[rows])
        columns = regressed_out(centred(some_columns(values[rows], _MOST_COLUMNS)), known)
        # One column has no direction to keep.
        if not columns.any() or (axes := _whitened_axes(columns)).shape[1] < 2:
            continue
        distances, gain = _distances(axes, known)
        logs[view][rows] = centred(np.log(distances))
        if gain > _LEAST_GAIN and not _has_steady_mean(columns, known, distances):
            scaled.append(view)
    total = sum(logs.values())
    scales = {view: RowScale(np.exp(logs[view]), total - logs[view]) for view in scaled}
    return {view: scale for view, scale in scales.items() if scale.may_be_shared}


def _whitened_axes(columns: Array) -> Array:
    """Return the first principal components, turned so that their innovations are white."""
    count = min(_MOST_AXES, len(columns) // _ROWS_PER_AXIS)
    axes = unit_length(principal_coordinates(columns, True)[:, :count])
    surprises = _first_order_residuals(axes)
    variances, vectors = positive_eigenpairs(surprises.T @ surprises / len(surprises))
    return axes @ (vectors / np.sqrt(variances))


def _distances(axes: Array, confounds: Array) -> tuple[Array, float]:
    """Return the distances (rows, 1) from the likeliest origin, and the log-likelihood's gain."""
    sizes = np.linalg.norm(_first_order_residuals(axes), axis=1, keepdims=True)
    # Rows with a large scale lie on the side of the mean that faces away from the origin.
    outwards = unit_length(centred(sizes))[:, 0] @ axes[1:] / np.sqrt(len(sizes))
    origin, misfit = _likeliest_origin(axes, [0 * outwards, -3 * outwards])
    if confounds.shape[1] > 1:
        slopes = _slopes(axes, confounds, _lengths(axes - origin))
        axes = axes - confounds[:, 1:] @ slopes[1:]
        origin, misfit = _likeliest_origin(axes, [origin])
    distances = _lengths(axes - origin)
    deviation = _first_order_residuals(centred(np.log(distances))).std()
    return distances, -misfit - np.log(max(deviation, _LEAST_DEVIATION))


def _likeliest_origin(axes: Array, starts: list[Array]) -> tuple[Array, float]:
    results = [
        optimize.minimize(_misfit, start, (axes,), "L-BFGS-B", jac=True, options={"maxiter": 30})
        for start in starts
    ]
    best = min(results, key=lambda result: result.fun)
    return best.x, float(best.fun)


def _misfit(origin: Array, axes: Array) -> tuple[float, Array]:
    """Return minus the log-likelihood a row, less that of white innovations, and its gradient.

    The directions from the origin follow a first-order autoregression, and the distances are free.
    """
    n_pairs, width = len(axes) - 1, axes.shape[1]
    distances = _lengths(axes - origin)
    directions = (axes - origin) / distances
    slope = np.vdot(directions[1:], directions[:-1]) / n_pairs
    padded = np.pad(directions, ((1, 1), (0, 0)))
    neighbours = padded[2:] + padded[:-2]
    neighbours -= directions * np.vecdot(directions, neighbours)[:, None]
    slope_gradient = -np.sum(neighbours / distances, axis=0) / n_pairs
    unexplained, n_angles = max(1 - slope**2, 1e-12), width - 1
    misfit = width * np.log(distances).mean() + n_angles / 2 * np.log(unexplained / n_angles)
    of_distances = -width * np.mean(directions / distances, axis=0)
    return misfit, of_distances - n_angles * slope / unexplained * slope_gradient


def _has_steady_mean(columns: Array, confounds: Array, distances: Array) -> bool:
    divided = _divided(columns, confounds, distances)
    waves = fft.dct(divided * reciprocal(divided.std(axis=0)), axis=0, norm="ortho")[:3]
    mean, *slowest = squared_lengths(waves.T)
    return bool(mean > _STEADY_MEAN * np.mean(slowest))


def _divided(values: Array, confounds: Array, distances: Array) -> Array:
    return (values - confounds @ _slopes(values, confounds, distances)) / distances


def _slopes(values: Array, confounds: Array, distances: Array) -> Array:
    """Return the slopes (rank, columns) on the confounds that leave the smoothest divided rows."""
    known, divided = confounds / distances, values / distances
    slopes = np.zeros((confounds.shape[1], values.shape[1]))
    # The filter is right only once the slopes about are.
    for _ in range(2):
        filtered = innovations(centred(divided - known @ slopes))
        slopes = lstsq(centred(filtered(known)), filtered(divided))
    return slopes


def _first_order_residuals(columns: Array) -> Array:
    slope = np.vdot(columns[1:], columns[:-1]) / (np.vdot(columns, columns) or 1)
    return columns[1:] - slope * columns[:-1]


def _lengths(axes: Array) -> Array:
    # The addition keeps an origin on top of a row from being infinitely likely.
    return np.sqrt(np.vecdot(axes, axes) + 1e-3)[:, None]
