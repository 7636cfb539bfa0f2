"""Maximise the correlation of a'Xb with c'Ye for pairs of matrices X and Y, an axis at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from mvdist.arrays import Array, Matrix
from mvdist.data.base import ImageSpec, ViewSpec
from mvdist.data.block import Block
from mvdist.features.maps import Projection, Rescale
from mvdist.linalg.ascent import unit_columns
from mvdist.linalg.confounds import EXPLAINED
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.linalg.decompositions import pinv, svd
from mvdist.linalg.moments import BlockMoments
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.linalg.scaling import column_factors
from mvdist.methods.tensor.alternation import Summarise
from mvdist.reductions.cross_moments import CrossMoments
from mvdist.reductions.moments import JointMoments

_START_ROUNDS = 6


class AxisWeights(NamedTuple):
    """One view's unknowns.

    Attributes
    ----------
    axes : a (height, components) and b (width, components), which give the raw scores a'Xb
    mixture : (components, components), from the raw scores to each one's residual on those before
    """

    axes: tuple[Array, ...]
    mixture: Array


Directions = dict[str, AxisWeights]


@dataclass(frozen=True)
class _AlongAxis:
    """Maps matrices to (rows, components * size): Xb along axis 0, or X'a along axis 1."""

    scaling: Rescale
    axes: tuple[Array, ...]
    axis: int

    def __call__(self, rows: Matrix) -> Array:
        matrices = self.scaling(rows).reshape(-1, *map(len, self.axes))
        features = np.tensordot(matrices, self.axes[1 - self.axis], (2 - self.axis, 0))
        return features.mT.reshape(-1, self.width)

    @property
    def width(self) -> int:
        return self.axes[self.axis].size


@dataclass(frozen=True)
class ModeWise:
    """The problem of Kim, Wong and Cipolla (2007), for two views. A table is a stack of columns.

    Attributes
    ----------
    scalings : for each view, what centres and scales its cells
    shapes : for each view, the height and width of a matrix
    settings : for each view, its shrinkage. The cells are scaled already.
    """

    scalings: dict[str, Rescale]
    shapes: dict[str, tuple[int, int]]
    settings: Sequence[Setting]

    @staticmethod
    def moments(widths: Mapping[str, int]) -> CrossMoments:
        """Return the reduction whose summary `of` takes: each cell's mean and variance."""
        return CrossMoments(widths, ())

    @classmethod
    def of(
        cls, views: Mapping[str, ViewSpec], moments: BlockMoments, settings: Sequence[Setting]
    ) -> "ModeWise":
        """Return the problem of views with these moments, under each one's scale and shrinkage."""
        scalings, shapes = {}, {}
        for index, (view, spec) in enumerate(views.items()):
            factors = column_factors(moments.deviations(index), settings[index].scale)
            scalings[view] = Rescale(moments.means[index], factors)
            shapes[view] = spec.shape if isinstance(spec, ImageSpec) else (spec.width, 1)
        return cls(scalings, shapes, [Setting(False, s.shrinkage, s.retained) for s in settings])

    @property
    def ranks(self) -> dict[str, int]:
        return {view: int(np.count_nonzero(by.factors)) for view, by in self.scalings.items()}

    @property
    def step_ranks(self) -> dict[str, int]:
        return {view: max(shape) for view, shape in self.shapes.items()}

    def maps(self, directions: Directions) -> dict[str, Projection]:
        maps = {}
        for view, (axes, mixture) in directions.items():
            scaling = self.scalings[view]
            cells = np.einsum("hk,wk->hwk", *axes).reshape(scaling.width, -1)
            maps[view] = Projection(scaling.shift, scaling.factors[:, None] * cells @ mixture)
        return maps

    def start(self, sample: Block, count: int) -> Directions:
        """Take the leading directions of the cells' cross-covariance, each cut to rank one."""
        x, y = (scaling(sample.values[view]) for view, scaling in self.scalings.items())
        in_y = y[:count].T
        for _ in range(_START_ROUNDS):
            in_x = np.linalg.qr(x.T @ (y @ in_y))[0]
            in_y = np.linalg.qr(y.T @ (x @ in_x))[0]
        directions = {}
        for (view, shape), cells in zip(self.shapes.items(), (in_x, in_y), strict=True):
            left, _, right = svd(cells.T.reshape(count, *shape))
            directions[view] = AxisWeights((left[:, :, 0].T, right[:, 0].T), np.eye(count))
        return directions

    def sweep(self, directions: Directions, summarise: Summarise) -> tuple[Directions, Array]:
        """Solve ridge CCA for both views' weights along each axis in turn, in a pass each."""
        for axis in (0, 1):
            # With the other axis at unit length, the ridge is on the weights of the cells.
            units = {v: tuple(map(unit_columns, found.axes)) for v, found in directions.items()}
            maps = {view: _AlongAxis(self.scalings[view], units[view], axis) for view in units}
            widths = {view: along.width for view, along in maps.items()}
            covariance = summarise(JointMoments(widths, maps)).covariance(list(widths.values()))
            sizes = [shape[axis] for shape in self.shapes.values()]
            weights, mixtures, objective = _components_in_turn(covariance, sizes, self.settings)
            directions = {
                view: AxisWeights((axes[0], new) if axis else (new, axes[1]), mixture)
                for (view, axes), new, mixture in zip(units.items(), weights, mixtures, strict=True)
            }
        return directions, objective


def _components_in_turn(
    covariance: Covariance, sizes: Sequence[int], settings: Sequence[Setting]
) -> tuple[list[Array], list[Array], Array]:
    """Solve each component on its own features, less their regression on the earlier scores.

    Each view has `size` features for each component. Returns each view's weights (size,
    components) and mixture, and the objectives. A component with nothing left has zeros.
    """
    count = covariance.widths[0] // sizes[0]
    weights, mixtures = [np.zeros((size, count)) for size in sizes], [np.eye(count) for _ in sizes]
    objective = np.zeros(count)
    for component in range(count):
        slopes, to_residuals = zip(
            *(
                _less_earlier(covariance.block(view, view), weights[view], component)
                for view in (0, 1)
            ),
            strict=True,
        )
        both = block_diag(*to_residuals)
        residual = Covariance(covariance.n_rows, both.T @ covariance.matrix @ both, tuple(sizes))
        solution = RidgeProblem(residual).solve(settings, sum_of_covariances, 1)
        if len(solution.objective):
            objective[component] = solution.objective[0]
            for view, found in enumerate(solution.weights):
                weights[view][:, component] = found[:, 0]
                mixtures[view][:component, component] = -slopes[view] @ found[:, 0]
    return weights, mixtures, objective


def _less_earlier(covariance: Array, weights: Array, component: int) -> tuple[Array, Array]:
    """Regress one component's features on the earlier raw scores.

    Returns the slopes (earlier, size), and the map (all features, size) to the residuals.
    """
    size = len(weights)
    to_scores = block_diag(*weights.T).T[:, :component]
    to_features = np.eye(len(covariance), size, -component * size)
    with_scores = to_scores.T @ covariance
    slopes = pinv(with_scores @ to_scores, hermitian=True) @ with_scores @ to_features
    to_residuals = to_features - to_scores @ slopes
    before, after = (np.diag(m.T @ covariance @ m) for m in (to_features, to_residuals))
    # Only rounding is left of a feature that the scores explain, which whitening would blow up.
    return slopes, to_residuals * (after > EXPLAINED * before)
