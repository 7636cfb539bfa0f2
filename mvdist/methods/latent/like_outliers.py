"""Groups of outliers that are alike, found from a high-breakdown estimate on a sample.

A t likelihood has one maximum, and in D dimensions it follows any such group of more than one row
in D + nu, wherever EM starts. So these groups are found first. A rare class lies apart too, so a
group is left out only if it is gross or would change the components.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import median_abs_deviation

from mvdist.arrays import Array, Mask, reciprocal
from mvdist.data.block import Block
from mvdist.features.maps import Confounding, Projection
from mvdist.linalg.decompositions import largest_eigenpairs, svd
from mvdist.linalg.moments import spans_of
from mvdist.linalg.whitening import positive_eigenpairs
from mvdist.model.scores import Scorer
from mvdist.records import storable

# The share of the rows that the estimate rests on. It resists the rest, however they lie.
_CORE_SHARE = 0.75
# How many robust deviations along a group's direction make a row one of the group.
_FAR = 5
# A group stretches the model if a step of EM adds this much to a unit variance in its direction.
_STRETCH = 0.5
_MOST_GROUPS, _REFINEMENTS = 10, 5
# A gross outlier's squared distance from the medians, as a multiple of the usual one.
GROSS = 100
# A group changes a component if it costs the other rows this much of its correlation.
_LOST_CORRELATION = 0.05
_EM_STEPS = 15


@storable("like_outliers")
@dataclass(frozen=True)
class LikeOutliers:
    """Recognises the rows of some groups, by how far they lie in each group's direction.

    Attributes
    ----------
    together : for each view, the map to its part in the distances (rows, groups) of complete rows
    alone : for each view, the map to the distances of rows that have no other. A row with a
        distance beyond 1 is in the group.
    confounding : the confounds' part in the columns, if there are confounds
    """

    together: Mapping[str, Projection]
    alone: Mapping[str, Projection]
    confounding: Confounding | None = None

    def among(self, block: Block) -> Mask:
        """Return which rows are in a group, judged by the views that each has."""
        views = [view for view in self.together if view in block.values]
        parts = self._distances(self.together, views, block)
        is_complete = np.sum(~np.isnan(parts[..., 0]), axis=0) == len(self.together)
        distances = parts.sum(axis=0)
        if not is_complete.all():
            alone = np.nansum(self._distances(self.alone, views, block), axis=0)
            distances = np.where(is_complete[:, None], distances, alone)
        return (np.abs(distances) > 1).any(axis=1)

    def _distances(self, maps: Mapping[str, Projection], views: list[str], block: Block) -> Array:
        return np.array([Scorer(maps, self.confounding).scores(view, block) for view in views])


class _Group(NamedTuple):
    """Far rows: their `direction`, the distance along it where they begin, and which they are."""

    direction: Array
    reach: float
    members: Mask


def find_like_outliers(
    sample: Block,
    scaling: Mapping[str, Projection],
    confounding: Confounding | None,
    degrees: float,
    n_components: int,
) -> LikeOutliers | None:
    """Return the groups in a sample of complete rows that would mislead a t model, if any.

    Parameters
    ----------
    sample : Block
        The rows.
    scaling : dict of Projection
        For each view, the map that takes off the columns' medians and divides by their spreads.
    confounding : Confounding, optional
        The confounds' part in the columns.
    degrees, n_components : float and int
        The model's degrees of freedom and number of components.
    """
    views = list(Scorer(scaling, confounding).scored(sample).values.values())
    rows, spans = np.hstack(views), spans_of(view.shape[1] for view in views)
    in_core = np.zeros(len(rows), bool)
    in_core[np.argsort(_outlyingness(views))[: int(np.ceil(_CORE_SHARE * len(rows)))]] = True
    centre = rows[in_core].mean(axis=0)
    covariance = (rows[in_core] - centre).T @ (rows[in_core] - centre) / in_core.sum()
    # The core may lack a column's rarer values, which are no outliers for that.
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), rows.any(axis=0)))
    whitener = _whitener(covariance)
    groups = _far_groups((rows - centre) @ whitener, in_core, degrees)
    if not (groups := _misleading(groups, rows, spans, degrees, n_components)):
        return None
    directions = whitener @ np.array([group.direction for group in groups]).T
    reaches = [group.reach for group in groups]
    together, alone = {}, {}
    for (view, scaled), span in zip(scaling.items(), spans, strict=True):
        mean = scaled.mean + centre[span] * reciprocal(scaled.weights.diagonal())
        of_view = _whitener(covariance[span, span])
        shifts = _unit_rows((covariance @ directions)[span].T @ of_view)
        together[view] = Projection(mean, scaled.weights @ directions[span] / reaches)
        alone[view] = Projection(mean, scaled.weights @ of_view @ shifts.T / reaches)
    return LikeOutliers(together, alone, confounding)


def _outlyingness(views: Sequence[Array]) -> Array:
    """Each row's most robust deviations in any of a few directions (Stahel, 1981; Donoho, 1982).

    The directions are the principal axes and the canonical pairs of the rows' spatial signs, in
    which like outliers stand out however far they lie. The distance from the medians counts too.
    """
    rows = np.hstack(views)
    signs, spans = _unit_rows(rows), spans_of(view.shape[1] for view in views)
    products = signs.T @ signs
    pairs = _canonical_pairs(products, spans)[0]
    scores = np.c_[rows @ _whitener(products), rows @ pairs, np.linalg.norm(rows, axis=1)]
    return np.abs((scores - np.median(scores, axis=0)) * reciprocal(_deviation(scores))).max(axis=1)


def _far_groups(rows: Array, in_core: Mask, degrees: float) -> list[_Group]:
    """Return the groups that lie apart, and would stretch the model.

    `rows` are in coordinates in which the core is white.
    """
    n_rows, rank = rows.shape
    groups: list[_Group] = []
    if in_core.sum() <= rank:
        return []
    # Rows outside the core seem farther than they are, the more so the fewer rows it has.
    cutoff = _FAR / (1 - rank / in_core.sum())
    signs, is_suspect = _unit_rows(rows), ~in_core
    weights = (degrees + rank) / (degrees + np.vecdot(rows, rows))
    for _ in range(_MOST_GROUPS):
        is_far = is_suspect
        for _ in range(_REFINEMENTS):
            direction = largest_eigenpairs(signs[is_far].T @ signs[is_far], 1)[1][:, 0]
            distances = np.abs(rows @ direction)
            reach = cutoff * max(1.0, float(_deviation(rows @ direction)))
            if not (is_far := is_suspect & (distances > reach)).any():
                return groups
        # Less the strongest row, which alone is no group.
        pull = np.sort((weights * distances**2)[is_far])[:-1].sum() / n_rows
        if pull > _STRETCH and _lies_apart(distances, is_far):
            groups.append(_Group(direction, reach, is_far))
        is_suspect = is_suspect & ~is_far
    return groups


def _misleading(
    groups: list[_Group], rows: Array, spans: Sequence[slice], degrees: float, n_components: int
) -> list[_Group]:
    """Return the groups that are gross, or would turn a component or make most of one."""
    if not groups:
        return []
    is_rest, lengths = ~np.any([group.members for group in groups], axis=0), np.vecdot(rows, rows)
    of_rest = _t_scale(rows[is_rest], degrees)
    attainable = _canonical_pairs(of_rest, spans)[1]

    def changes_components(group: _Group) -> bool:
        pairs, claimed = _canonical_pairs(_t_scale(rows[is_rest | group.members], degrees), spans)
        first, second = spans
        between, of_first, of_second = (
            np.sum(pairs[a] * (of_rest[a, b] @ pairs[b]), axis=0)
            for a, b in [(first, second), (first, first), (second, second)]
        )
        held = between * reciprocal(np.sqrt(np.abs(of_first * of_second)))
        best = np.r_[attainable, np.zeros(len(held))][: len(held)]
        # A class that lies along a real factor raises its correlation too, but does not make it.
        best = np.where(claimed > 2 * held, np.maximum(best, claimed), best)
        return bool(np.any((best - held)[:n_components] > _LOST_CORRELATION))

    return [
        group
        for group in groups
        if np.median(lengths[group.members]) > GROSS * np.median(lengths)
        or changes_components(group)
    ]


def _t_scale(rows: Array, degrees: float) -> Array:
    """Return about the scale matrix of the rows' most likely t density."""
    weights = np.ones(len(rows))
    for _ in range(_EM_STEPS):
        centred = rows - weights @ rows / weights.sum()
        scale = (centred.T * weights) @ centred / weights.sum()
        white = centred @ _whitener(scale)
        weights = 1 / (degrees + np.vecdot(white, white))
    return scale


def _canonical_pairs(products: Array, spans: Sequence[slice]) -> tuple[Array, Array]:
    """Return both views' weights (columns, pairs) and their correlations, from joint products."""
    first, second = (_whitener(products[span, span]) for span in spans)
    left, correlations, right = svd(first.T @ products[spans[0], spans[1]] @ second)
    return np.vstack([first @ left, second @ right.T]), correlations


def _lies_apart(distances: Array, is_far: Mask) -> bool:
    """Whether the far rows are about equally far, and few rows lie halfway to them.

    A long tail fails the first test, and a short one the second.
    """
    shares = distances / np.median(distances[is_far])
    n_halfway = np.sum((shares > 1 / 3) & (shares < 2 / 3))
    return bool(_deviation(shares[is_far]) < 1 / 3 and n_halfway < is_far.sum() / 2)


def _deviation(scores: Array) -> Array:
    return median_abs_deviation(scores, scale="normal")


def _unit_rows(rows: Array) -> Array:
    return rows * reciprocal(np.linalg.norm(rows, axis=1))[:, None]


def _whitener(covariance: Array) -> Array:
    variances, axes = positive_eigenpairs(covariance)
    return axes / np.sqrt(variances)
