"""A permutation test of each component in turn, with the earlier ones taken out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from mvdist.inference.columns import ShuffledViews, squared_lengths
from mvdist.inference.exchange import Layout, orthonormal, theil
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.linalg.decompositions import eigh, eigvalsh

# A statistic need not converge to be valid, so long as every shuffle gets the same effort.
_LANCZOS_STEPS = 20
_SPARSE_START, _SPARSE_STOP = (1, 3), (0.0, 6)
_BATCH_CELLS = 2**17
_ROUNDING = 1e-9


class Statistic(Protocol):
    def values(self, views: ShuffledViews) -> Array:
        """The strength of the leading component under each shuffle."""

    def partners(self, views: Sequence[Array]) -> list[Array]:
        """For each view, the sum of the other views' scores on that component."""


@dataclass(frozen=True)
class LargestRoot:
    """The top eigenvalue of the products between whitened views, weighted by their `links`.

    For two views it is the objective of ridge CCA. On `tall` rows it pays to form the products.
    """

    links: Array
    tall: bool

    def values(self, views: ShuffledViews) -> Array:
        if not self.tall:
            return self._by_lanczos(views)
        places = range(len(self.links))
        shuffled = ([views.rows(view, own) for view in places] for own in range(views.count))
        return np.array([eigvalsh(self._joint(rows))[-1] for rows in shuffled])

    def partners(self, views: Sequence[Array]) -> list[Array]:
        edges = np.cumsum([own.shape[1] for own in views[:-1]])
        directions = np.split(eigh(self._joint(views))[1][:, -1:], edges)
        return list(self.links @ np.hstack(list(map(np.matmul, views, directions))).T)

    def _joint(self, views: Sequence[Array]) -> Array:
        """Only the lower triangle."""
        edges = np.cumsum([0, *(own.shape[1] for own in views)])
        joint = np.zeros((edges[-1], edges[-1]))
        for i, j in combinations(range(len(views)), 2):
            block = self.links[i, j] * (views[j].T @ views[i])
            joint[edges[j] : edges[j + 1], edges[i] : edges[i + 1]] = block
        return joint

    def _by_lanczos(self, views: ShuffledViews) -> Array:
        edges = np.cumsum(views.widths)
        start = np.random.default_rng(0).normal(size=edges[-1])
        current = np.tile(start / np.linalg.norm(start), (views.count, 1))
        size = min(_LANCZOS_STEPS, edges[-1])
        lower, previous = np.zeros((views.count, size + 1, size)), 0 * current
        for step in range(size):
            parts = enumerate(np.split(current, edges[:-1], axis=1))
            partners = np.tensordot(self.links, [views.scores(*own) for own in parts], 1)
            product = np.hstack([views.pull(*own) for own in enumerate(partners)])
            lower[:, step, step] = along = np.vecdot(product, current)
            product -= along[:, None] * current + previous
            length = np.sqrt(np.vecdot(product, product))
            # The views are at most 1 long, so what is this short is rounding, and ends the space.
            lower[:, step + 1, step] = length = length * (length > _ROUNDING)
            previous, current = length[:, None] * current, product * reciprocal(length)[:, None]
        return eigvalsh(lower[:, :size])[:, -1]


@dataclass(frozen=True)
class SparseRoot:
    """The objective of sparse CCA's first component, within each view's L1 bound."""

    bounds: Sequence[float]

    def values(self, views: ShuffledViews) -> Array:
        return views.sparse_components(self.bounds, 1, _SPARSE_START, _SPARSE_STOP)[1][:, 0]

    def partners(self, views: Sequence[Array]) -> list[Array]:
        found = ShuffledViews(views).sparse_components(self.bounds, 1, (10, 6), (1e-4, 100))[0]
        scores = np.array([rows @ own[0, 0] for rows, own in zip(views, found, strict=True)])
        return list(scores.sum(axis=0) - scores)


@dataclass(frozen=True)
class Null:
    """Gives the statistic under the shuffles with these numbers."""

    statistic: Statistic
    views: Sequence[Array]
    sides: Sequence[int]
    layout: Layout
    seed: int

    @property
    def batch_size(self) -> int:
        return int(np.clip(_BATCH_CELLS // max(max(own.shape) for own in self.views), 16, 256))

    @property
    def task_bytes(self) -> int:
        vectors = self.batch_size * sum(sum(own.shape) for own in self.views)
        return 2 * sum(own.nbytes for own in self.views) + 8 * 16 * vectors

    def __call__(self, numbers: range) -> Array:
        moves = {
            own: self.layout.shuffles((self.seed, own), numbers) for own in {*self.sides} - {0}
        }
        shuffles = {view: moves[side] for view, side in enumerate(self.sides) if side}
        return self.statistic.values(ShuffledViews(self.views, shuffles, len(numbers)))


class Candidate(NamedTuple):
    """One setting of a method: the views' residuals as it weighs them, and its statistic.

    Views on one of the `sides` are shuffled together, and those on side 0 stay. A factor sets how
    far `local` features vary, in every view at once, and only changes of sign keep that.
    """

    views: Sequence[Array]
    statistic: Statistic
    sides: Sequence[int]
    local: bool = False


def steps(
    candidate: Candidate, layout: Layout, count: int, seed: int
) -> Iterator[tuple[float, Null]]:
    """Each component's observed statistic, and its null given the earlier components.

    A view loses the one direction in which it covaries with its partners' scores, and keeps all the
    others. What is left is orthogonal to those scores, so it is shuffled in one dimension fewer:
    with the rows as they are, wide views would look more alike than their shuffles.
    """
    views, statistic = list(candidate.views), candidate.statistic
    earlier = [np.zeros((len(layout), 0)) for _ in views]
    for step in range(count):
        if step:
            for view, partner in enumerate(statistic.partners(views)):
                direction = _unit(partner @ views[view])
                views[view] = views[view] - np.outer(views[view] @ direction, direction)
                earlier[view] = np.column_stack([earlier[view], _unit(partner)])
        null = [_in_fewer_rows(own, gone) for own, gone in zip(views, earlier, strict=True)]
        observed = statistic.values(ShuffledViews(views))[0]
        left = layout.without_first(step, in_place=candidate.local and step > 0)
        yield observed, Null(statistic, null, candidate.sides, left, seed)


def combined_pvalues(values: Array) -> Array:
    """Of the candidate that stands out most. `values` is (candidates, steps, 1 + shuffles).

    Every shuffle gets to pick its best candidate too, which pays for the choice.
    """
    spreads, levels = values.std(axis=2, keepdims=True), values.mean(axis=2, keepdims=True)
    varies = spreads > _ROUNDING * np.maximum(np.abs(levels), 1e-3)
    scores = (values - levels) * reciprocal(spreads * varies)
    # A candidate that missed a factor at one step must not count it as a further one at the next.
    scores[..., 0] = np.minimum.accumulate(scores[..., 0], axis=1)
    best = np.where(varies, scores, -np.inf).max(axis=0)
    return np.maximum.accumulate(np.mean(best >= best[:, :1] - 1e-6, axis=1))


def whitened(coordinates: Array, retained: float, ridge: float) -> Array:
    """Principal coordinates under the metric `retained` S + `ridge` I, the longest 1 long."""
    squares = squared_lengths(coordinates)
    gains = (retained * squares / (len(coordinates) - 1) + ridge) ** -0.5
    return coordinates * (gains / np.sqrt(np.max(squares * gains**2)))


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1)


def _in_fewer_rows(rows: Array, directions: Array) -> Array:
    """Without a row for each direction. One that is zero or a repeat still costs its row."""
    basis = orthonormal(directions)
    return theil(rows, basis)[directions.shape[1] - basis.shape[1] :]
