"""Maximise the mean product of many views' scores, by power iteration that forms no tensor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.features.maps import Projection, apply
from mvdist.linalg.ascent import unit_columns
from mvdist.linalg.decompositions import largest_eigenpairs
from mvdist.linalg.moments import BlockMoments
from mvdist.linalg.ridge import Setting
from mvdist.linalg.scaling import column_factors
from mvdist.linalg.whitening import spectrum
from mvdist.methods.tensor.alternation import Summarise
from mvdist.reductions.combined import After
from mvdist.reductions.cross_moments import CrossMoments
from mvdist.selection.search import best

# The start is sought among this many more directions of each view than there are components.
_SPARE_DIRECTIONS = 4
_N_STARTS, _START_ROUNDS = 16, 12
_TILE_ROWS = 256

# For each view, orthonormal columns (rank, components).
Directions = dict[str, Array]


@dataclass(frozen=True)
class HigherOrder:
    """The problem of Luo et al. (2015), whose directions are in each view's whitened coordinates.

    `whiteners` map each view to coordinates in which its shrunk covariance is the identity.
    """

    whiteners: dict[str, Projection]

    @staticmethod
    def moments(widths: Mapping[str, int]) -> CrossMoments:
        """Return the reduction whose summary `of` takes: each view's own covariance."""
        return CrossMoments(widths, tuple((index, index) for index in range(len(widths))))

    @classmethod
    def of(
        cls, views: Mapping[str, ViewSpec], moments: BlockMoments, settings: Sequence[Setting]
    ) -> "HigherOrder":
        """Return the problem of views with these moments, under each one's scale and shrinkage."""
        whiteners = {}
        for index, (view, setting) in enumerate(zip(views, settings, strict=True)):
            factors = column_factors(moments.deviations(index), setting.scale)
            principal = spectrum(moments.blocks[index, index] / (moments.n_rows - 1), factors)
            gains = (setting.retained * principal.variances + setting.shrinkage) ** -0.5
            whiteners[view] = Projection(moments.means[index], principal.axes * gains)
        return cls(whiteners)

    @property
    def ranks(self) -> dict[str, int]:
        return {view: whitener.width for view, whitener in self.whiteners.items()}

    @property
    def step_ranks(self) -> dict[str, int]:
        return self.ranks

    def maps(self, directions: Directions) -> dict[str, Projection]:
        return {
            view: Projection(whitener.mean, whitener.weights @ directions[view])
            for view, whitener in self.whiteners.items()
        }

    def start(self, sample: Block, count: int) -> Directions:
        """Find each component from several starts, within each view's most promising directions."""
        whitened = [whiten(sample.values[view]) for view, whiten in self.whiteners.items()]
        bases = _leading_directions(whitened, count + _SPARE_DIRECTIONS)
        views, found = list(map(np.matmul, whitened, bases)), []
        for _ in range(count):
            found.append(_best_component(views))
            views = [x - np.outer(x @ u, u) for x, u in zip(views, found[-1], strict=True)]
        return {
            view: _orthonormal(basis @ np.column_stack(directions))[0]
            for view, basis, *directions in zip(self.whiteners, bases, *found, strict=True)
        }

    def sweep(self, directions: Directions, summarise: Summarise) -> tuple[Directions, Array]:
        """Give each view in turn its best directions, in a pass each."""
        directions = dict(directions)
        for view, whitener in self.whiteners.items():
            # The view's covariance with its partners is the tensor times all their weights.
            widths = {"view": len(whitener.mean), "partners": directions[view].shape[1]}
            beside_partners = partial(_beside_partners, self.maps(directions), view)
            moments = summarise(After(CrossMoments(widths, ((0, 1),)), beside_partners))
            covariances = moments.blocks[0, 1] / (moments.n_rows - 1)
            directions[view], objective = _orthonormal(whitener.weights.T @ covariances)
        return directions, objective


def _beside_partners(maps: Mapping[str, Projection], view: str, block: Block) -> Block:
    """Return the complete rows of one view, beside the product of the other views' scores."""
    rows = block.complete()
    scores = [apply(maps[other], rows.values[other]) for other in maps if other != view]
    values = {"view": rows.values[view], "partners": np.prod(scores, axis=0)}
    return Block(rows.ids, values, dict.fromkeys(values, rows.present[view]))


def _orthonormal(columns: Array) -> tuple[Array, Array]:
    """Return each column less its part along the earlier ones, at unit length, and its length."""
    basis, triangle = np.linalg.qr(columns)
    lengths = np.diag(triangle)
    return basis * np.where(lengths < 0, -1, 1), np.abs(lengths)


def _leading_directions(views: Sequence[Array], count: int) -> list[Array]:
    """Return up to `count` left singular vectors of the tensor's unfolding along each view.

    An unfolding times its transpose is X'KX, where K is the elementwise product of the other views'
    inner products between rows. A row's product with itself is left out: it is large whatever the
    views share, and would lead to the outliers.
    """
    squares = [np.zeros((view.shape[1],) * 2) for view in views]
    for first in range(0, len(views[0]), _TILE_ROWS):
        tile = slice(first, first + _TILE_ROWS)
        # K is symmetric, so each row need only meet the later ones.
        inner = [view[tile] @ view[first:].T for view in views]
        for products in inner:
            products[:, :_TILE_ROWS] = np.triu(products[:, :_TILE_ROWS], 1)
        for index, (view, square) in enumerate(zip(views, squares, strict=True)):
            square += view[tile].T @ (_product_of_others(inner, index) @ view[first:])
    return [largest_eigenpairs(half + half.T, min(count, len(half)))[1] for half in squares]


def _best_component(views: Sequence[Array]) -> list[Array]:
    """Return each view's direction. The starts are rows, which rotate with the coordinates."""
    directions = [unit_columns(view[:_N_STARTS].T) for view in views]
    scores = list(map(np.matmul, views, directions))
    for _ in range(_START_ROUNDS):
        for index, view in enumerate(views):
            directions[index] = unit_columns(view.T @ _product_of_others(scores, index))
            scores[index] = view @ directions[index]
    moments = np.prod(scores, axis=0).mean(axis=0)
    winner = best(range(len(moments)), lambda start: moments[start] / (moments.max() or 1))
    return [of_view[:, winner] for of_view in directions]


def _product_of_others(arrays: Sequence[Array], index: int) -> Any:
    return reduce(np.multiply, [*arrays[:index], *arrays[index + 1 :]])
