"""Each row's weights Z to its nearest anchors, which give the graph Z Λ⁻¹ Z' between rows.

Λ has the column sums of Z. A row of Z adds up to 1, and so does the row's degree in the graph.
Blocks here hold coordinates, as `choose_coordinates` gives them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, Mask, Matrix, reciprocal
from mvdist.data.block import Block
from mvdist.data.patterns import patterns_in
from mvdist.features.graphs import Graph, Nearest
from mvdist.features.landmarks import kmeans_landmarks
from mvdist.features.maps import FeatureMap
from mvdist.methods.clustering.centres import distinct
from mvdist.records import storable
from mvdist.reductions.usable_rows import count_views

_ROWS_PER_ANCHOR = 5
_FILLING_NEIGHBOURS = 3
# Few enough that their distances to the anchors stay in the processor's cache.
_SLICE_ROWS = 256


@storable("joint_anchors")
@dataclass(frozen=True)
class JointAnchors:
    """One graph, whose distances add up over the views that a row has.

    `anchors` has each view's coordinates (anchors, width) of the same anchors.
    """

    anchors: Mapping[str, Array]
    n_neighbors: int

    def weights(self, block: Block) -> Graph:
        """Return Z (rows, anchors), with zeros for a row without a view."""
        total = sparse.csr_array((len(block), len(next(iter(self.anchors.values())))))
        for views, rows in patterns_in(block, list(block.values)):
            anchors = np.hstack([self.anchors[view] for view in views])
            points = np.hstack([block.values[view] for view in views])
            total += _weights(anchors, self.n_neighbors, points, rows)
        return total


@storable("view_anchors")
@dataclass(frozen=True)
class ViewAnchors:
    """The mean of a graph for each view, whose `anchors` (anchors, width) are its own."""

    anchors: Mapping[str, Array]
    n_neighbors: int

    def by_view(self, block: Block) -> dict[str, Graph]:
        """Return each view's Z (rows, its anchors), with zeros for a row that lacks the view."""
        return {
            view: _weights(anchors, self.n_neighbors, block.values[view], block.present[view])
            if view in block.values
            else sparse.csr_array((len(block), len(anchors)))
            for view, anchors in self.anchors.items()
        }

    def weights(self, block: Block) -> Graph:
        """Return Z (rows, all anchors)."""
        return side_by_side(self.by_view(block), block)


def side_by_side(by_view: Mapping[str, Graph], block: Block) -> Graph:
    """Return the views' weights as one Z, in which the views that a row has count alike."""
    shares = sparse.diags_array(reciprocal(count_views(block).astype(np.float64)))
    return shares @ sparse.hstack(list(by_view.values()), format="csr")


@storable("anchor_weights")
@dataclass(frozen=True)
class AnchorWeights:
    """The feature map from one view's rows, through their `coordinates`, to that view's Z."""

    coordinates: FeatureMap
    anchors: Array
    n_neighbors: int

    def __call__(self, rows: Matrix) -> Graph:
        every_row = np.ones(rows.shape[0], bool)
        return _weights(self.anchors, self.n_neighbors, self.coordinates(rows), every_row)

    @property
    def width(self) -> int:
        return len(self.anchors)


def _weights(anchors: Array, n_neighbors: int, points: Array, rows: Mask) -> Graph:
    """Return Z of the points that `rows` marks, and zeros for the others."""
    nearest, positions = Nearest(anchors, n_neighbors, by_rank=True), np.flatnonzero(rows)
    slices = [
        nearest(points[positions[start : start + _SLICE_ROWS]])
        for start in range(0, len(positions), _SLICE_ROWS)
    ]
    found = sparse.vstack([sparse.csr_array((0, len(anchors))), *slices], format="csr")
    return sparse.eye_array(len(rows), format="csc")[:, positions].tocsr() @ found


def anchor_means(weights: Graph, values: Array) -> Array:
    """Return Λ⁻¹ Z' values: for each anchor, the weighted mean of its rows' values."""
    return reciprocal(weights.sum(axis=0))[:, None] * (weights.T @ values)


def choose_anchors(sample: Block, count: int) -> dict[str, Array]:
    """Return each view's part of up to `count` anchors: the distinct rows, or k-means centres."""
    filled = _with_every_view(sample.take(slice(_ROWS_PER_ANCHOR * count)))
    anchors = kmeans_landmarks(distinct(np.hstack(list(filled.values()))), count)
    ends = np.cumsum([values.shape[1] for values in filled.values()])
    return dict(zip(filled, np.split(anchors, ends[:-1], axis=1), strict=True))


def _with_every_view(rows: Block) -> dict[str, Array]:
    """Fill each absent view from the rows that are nearest in the other views, or else with 0."""
    sums = {view: np.nan_to_num(values) for view, values in rows.values.items()}
    counts = {view: present.astype(np.float64) for view, present in rows.present.items()}
    for view, other in permutations(rows.values, 2):
        lacking = rows.present[other] & ~rows.present[view]
        donors, known = rows.present[other] & rows.present[view], rows.values[other]
        if lacking.any() and donors.any():
            weights = _weights(known[donors], _FILLING_NEIGHBOURS, known, lacking)
            sums[view] += weights @ rows.values[view][donors]
            counts[view] += lacking
    return {view: sums[view] * reciprocal(counts[view])[:, None] for view in sums}
