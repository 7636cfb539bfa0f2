"""Covariances between two views at a time, for corpora in which few rows have every view."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import add

import numpy as np
from scipy.sparse.csgraph import connected_components

from mvdist.arrays import Array, reciprocal
from mvdist.errors import InputError, listing
from mvdist.features.maps import FeatureMap
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.moments import Moments
from mvdist.reductions.combined import OnViews, Together
from mvdist.reductions.moments import JointMoments

FEWEST_PAIRS = 10
# The positions of a link's two views, the lower first.
Ends = tuple[int, int]


@dataclass(frozen=True)
class Link(Moments):
    """The moments of weighted couples [x, y] of rows of two views.

    `n_rows` counts the paired rows that the couples come from. In a link of plain pairs, each pair
    is one couple of weight 1.
    """

    @classmethod
    def of(cls, moments: Moments) -> "Link":
        """Return the link of the plain pairs that have these moments."""
        return cls(moments.n_rows, moments.mean, moments.scatter, moments.weight)

    def weighted(self, factor: float, n_pairs: int) -> "Link":
        """Return the link with every weight multiplied by `factor`, and with `n_pairs` pairs."""
        return Link(n_pairs, self.mean, factor * self.scatter, factor * self.weight)

    @property
    def is_usable(self) -> bool:
        """Whether it has a covariance."""
        return self.n_rows > 1 and self.weight > 0

    def covariance(self, widths: Sequence[int]) -> Covariance:
        """Return the weighted covariance, which for plain pairs is the usual one."""
        factor = self.n_rows / (self.n_rows - 1) / self.weight
        return Covariance(self.n_rows, factor * self.scatter, tuple(widths))


Links = Mapping[Ends, Link]


def moments_by_views(
    widths: Mapping[str, int], maps: Mapping[str, FeatureMap], n_views: int
) -> Together:
    """Return a reduction to the moments of every `n_views` views, on the rows that have them.

    Its summary is keyed by tuples of the views' positions. `widths` are those after any `maps`.
    """
    names, parts = list(widths), {}
    for positions in combinations(range(len(names)), n_views):
        views = tuple(names[position] for position in positions)
        joint = JointMoments({v: widths[v] for v in views}, {v: maps[v] for v in views if maps})
        parts[positions] = OnViews(joint, views)
    return Together(parts)


def require_links(views: Sequence[str], n_pairs: Mapping[Ends, int]) -> None:
    """Raise unless links tie every view to every other, if only through a third."""
    shared = np.zeros((len(views), len(views)), int)
    for ends, count in n_pairs.items():
        shared[ends] = shared[ends[::-1]] = count
    labels = connected_components(shared >= FEWEST_PAIRS)[1]
    apart, names = labels != labels[0], np.array(views)
    if apart.any():
        raise InputError(
            f"{shared[apart][:, ~apart].max()} rows pair {listing(names[~apart])} with "
            f"{listing(names[apart])}, and semi-paired learning needs at least {FEWEST_PAIRS} "
            "pairs to tie the views together; check that the views share their ids"
        )


def of_folds(by_fold: Mapping[Ends, Sequence[Link]], folds: Collection[int]) -> dict[Ends, Link]:
    """Return each link with the pairs of these folds together."""
    return {ends: reduce(add, (links[fold] for fold in folds)) for ends, links in by_fold.items()}


def pool(links: Links, widths: Sequence[int]) -> tuple[Covariance, Array]:
    """Return one joint covariance for all links, and a factor for each view's resulting weights.

    A view's block is the mean of its covariances in its links, and a link counts as much as it has
    pairs. With two views, or if every paired row has all views, this is the usual covariance.
    """
    usable = {ends: link for ends, link in links.items() if link.is_usable}
    counts = np.zeros((len(widths), len(widths)))
    for (i, j), link in usable.items():
        counts[i, j] = counts[j, i] = link.n_rows
    inverse = reciprocal(counts.sum(axis=1))
    shares = counts * np.sqrt(np.outer(inverse, inverse))
    pooled = Covariance(int(counts.max()), np.zeros((sum(widths), sum(widths))), tuple(widths))
    for (i, j), link in usable.items():
        covariance = link.covariance([widths[i], widths[j]])
        pooled.block(i, i)[:] += covariance.block(0, 0) * (link.n_rows * inverse[i])
        pooled.block(j, j)[:] += covariance.block(1, 1) * (link.n_rows * inverse[j])
        pooled.block(i, j)[:] = covariance.block(0, 1) * (shares[i, j] / shares.max())
        pooled.block(j, i)[:] = pooled.block(i, j).T
    return pooled, np.sqrt(inverse * counts.sum(axis=1).max())


def link_correlations(links: Links, weights: Sequence[Array]) -> Array:
    """Return each component's Pearson correlation, averaged over the links."""
    by_link = []
    for (i, j), link in links.items():
        if link.is_usable:
            covariance = link.covariance([len(weights[i]), len(weights[j])])
            by_link.append(covariance.correlations([weights[i], weights[j]]))
    return np.mean(by_link, axis=0)
