"""Views that the solver takes side by side as one, as PLS does with its predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from mvdist.arrays import Array, Positions, reciprocal
from mvdist.methods.sparse.problems import Covariances, Rows
from mvdist.methods.sparse.thresholding import kept_directions


@dataclass(frozen=True)
class ViewGroups:
    """The `members` of each group, as positions among the views, and each view's width.

    A group has one score, which is the sum of its views' scores.
    """

    members: tuple[tuple[int, ...], ...]
    widths: tuple[int, ...]

    def parts(self, group: int, joined: Array) -> dict[int, Array]:
        """Cut an array (..., a group's columns) into one for each of its views."""
        parts = {}
        for view in self.members[group]:
            parts[view], joined = joined[..., : self.widths[view]], joined[..., self.widths[view] :]
        return parts

    def by_view(self, by_group: Sequence[Array]) -> list[Array]:
        """Return an array (..., columns) for each view, from one for each group."""
        parts = {v: part for of in enumerate(by_group) for v, part in self.parts(*of).items()}
        return [parts[view] for view in sorted(parts)]

    def kept_directions(self, group: int, counts: Positions, gradients: Array) -> Array:
        """Return unit weights that keep `counts` (problems, views) of each member's columns.

        Each member weighs as much as it covaries. The shapes are those of `kept_directions`.
        """
        parts = self.parts(group, gradients)
        kept = [kept_directions(part, counts[:, view]) for view, part in parts.items()]
        if len(kept) == 1:
            return kept[0]
        sizes = np.array(list(map(np.vecdot, kept, parts.values())))
        sizes *= reciprocal(np.linalg.norm(sizes, axis=0))
        return np.hstack([unit * size[:, None] for unit, size in zip(kept, sizes, strict=True)])


class GroupCovariances:
    """The `Covariances` of groups of views, from those of the views.

    Attributes
    ----------
    scales : whether each group's columns are to be divided by their `deviations`. Where only some
        of its views are to be standardised, the others' deviations are given as 1.
    """

    def __init__(self, of_views: Covariances, groups: ViewGroups, scales: Sequence[bool]) -> None:
        self._of_views, self._groups, self._view_scales = of_views, groups, scales
        self.widths = [sum(groups.widths[view] for view in views) for views in groups.members]
        self.scales = tuple(any(scales[view] for view in views) for views in groups.members)

    def deviations(self, rows: Rows, view: int) -> Array:
        """The deviations of the columns of the group `view`; 0 for a constant column."""
        found = []
        for member in self._groups.members[view]:
            deviations = self._of_views.deviations(rows, member)
            is_like_group = self._view_scales[member] == self.scales[view]
            found.append(deviations if is_like_group else np.sign(deviations))
        return np.concatenate(found)

    def products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> dict[int, Array]:
        """For each group in `weights`, its scores' covariances with the group `view`."""
        groups, members = self._groups, self._groups.members
        parts = {v: part for of in weights.items() for v, part in groups.parts(*of).items()}
        by_member = [self._of_views.products(member, parts, rows) for member in members[view]]
        return {
            other: np.concatenate(
                [reduce(add, (of[v] for v in members[other])) for of in by_member], axis=1
            )
            for other in weights
        }
