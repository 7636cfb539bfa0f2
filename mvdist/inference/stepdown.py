"""A statistic and its permutations for each component in turn, with the earlier ones removed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.engine.resamples import map_resamples
from mvdist.inference.columns import orthonormal
from mvdist.inference.exchange import ExchangeRule
from mvdist.inference.residuals import theil
from mvdist.inference.statistics import ShuffledViews, Statistic

_BATCH_CELLS = 2**17


class Comparison(NamedTuple):
    """Residual `views`, and the `statistic` that is compared with its values under shuffles.

    Views with the same number in `sides` are shuffled together, and those with 0 stay. A shared
    factor also sets how far `local` features, such as a kernel's, vary in every view at once. Only
    changes of sign keep that, so they are used for the later components.
    """

    views: Sequence[Array]
    statistic: Statistic
    sides: Sequence[int]
    local: bool = False


def stepdown_statistics(
    comparison: Comparison,
    rule: ExchangeRule,
    n_components: int,
    n_permutations: int,
    seed: tuple[int, ...],
) -> Array:
    """Return (components, 1 + permutations): the observed statistic, and then the shuffled ones.

    After each component a view loses the one direction in which it covaries with its partners'
    scores. What is left is orthogonal to those scores, so it is shuffled in one dimension fewer:
    with the rows as they are, wide views would look more alike than their shuffles.
    """
    views, statistic, sides = list(comparison.views), comparison.statistic, comparison.sides
    removed = [np.zeros((len(rule), 0)) for _ in views]
    values = np.zeros((n_components, 1 + n_permutations))
    # A component that leaves no two rows to exchange keeps its zeros, and so a p-value of 1.
    for component in range(min(n_components, len(rule) - 1)):
        if component:
            for view, partner in enumerate(statistic.partners(views, component - 1)):
                direction = _unit(partner @ views[view])
                views[view] = views[view] - np.outer(views[view] @ direction, direction)
                removed[view] = np.column_stack([removed[view], _unit(partner)])
        shorter = list(map(_in_fewer_rows, views, removed))
        left = rule.without_first(component, signs_only=comparison.local and component > 0)
        null = _NullDistribution(statistic, component, shorter, sides, left, seed)
        shuffled = map_resamples(
            null, n_permutations, null.batch_size, null.task_bytes, "Permutations"
        )
        observed = statistic.values(ShuffledViews(views), component)
        values[component] = np.concatenate([observed, *shuffled])
    return values


def never_rising(scores: Array) -> Array:
    """Return standardised statistics with each observed one capped by the earlier components'.

    A fit that missed a factor at one step must not count it as a further one at the next.
    """
    observed = np.minimum.accumulate(scores[..., :1], axis=-2)
    return np.concatenate([observed, scores[..., 1:]], axis=-1)


def stepdown_pvalues(scores: Array) -> Array:
    """Return p-values that never fall, from statistics (components, 1 + permutations)."""
    return np.maximum.accumulate(np.mean(scores >= scores[:, :1] - 1e-6, axis=1))


@dataclass(frozen=True)
class _NullDistribution:
    """Gives the statistic under the shuffles with these numbers. It is sent to the workers."""

    statistic: Statistic
    component: int
    views: Sequence[Array]
    sides: Sequence[int]
    rule: ExchangeRule
    seed: tuple[int, ...]

    @property
    def batch_size(self) -> int:
        return int(np.clip(_BATCH_CELLS // max(max(view.shape) for view in self.views), 16, 256))

    @property
    def task_bytes(self) -> int:
        vectors = self.batch_size * sum(sum(view.shape) for view in self.views)
        return 2 * sum(view.nbytes for view in self.views) + 8 * 16 * vectors

    def __call__(self, numbers: range) -> Array:
        moved = {*self.sides} - {0}
        of_side = {side: self.rule.shuffles((*self.seed, side), numbers) for side in moved}
        shuffles = {view: of_side[side] for view, side in enumerate(self.sides) if side}
        views = ShuffledViews(self.views, shuffles, len(numbers))
        return self.statistic.values(views, self.component)


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1)


def _in_fewer_rows(rows: Array, directions: Array) -> Array:
    """Drop a row for each direction. One that is zero or a repeat still costs its row."""
    basis = orthonormal(directions)
    return theil(rows, basis)[directions.shape[1] - basis.shape[1] :]
