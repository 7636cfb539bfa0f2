"""Covariances between two views at a time, for corpora in which few rows have every view."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from mvdist.compute.products import centred_products
from mvdist.linalg.covariance import Array, Covariance, mean_pair_correlations, reciprocal
from mvdist.linalg.moments import Moments
from mvdist.methods.semi_paired.graphs import Graph

# The positions of two views, the lower first.
Ends = tuple[int, int]


@dataclass(frozen=True)
class Link(Moments):
    """The moments of weighted couples [x, y] of rows of two views.

    `n_rows` counts the paired rows that the couples come from. In a link of plain pairs, each pair
    is one couple of weight 1.
    """

    @classmethod
    def of(cls, moments: Moments) -> "Link":
        return cls(moments.n_rows, moments.mean, moments.scatter, moments.weight)

    def weighted(self, factor: float, n_pairs: int) -> "Link":
        return Link(n_pairs, self.mean, factor * self.scatter, factor * self.weight)

    def as_pairs(self) -> "Link":
        """With the weight of as many plain pairs."""
        return self.weighted(self.n_rows / (self.weight or 1), self.n_rows)

    @property
    def is_usable(self) -> bool:
        return self.n_rows > 1 and self.weight > 0

    def covariance(self, widths: Sequence[int]) -> Covariance:
        """With the divisor that makes it the usual one for plain pairs."""
        factor = self.n_rows / (self.n_rows - 1) / self.weight
        return Covariance(self.n_rows, factor * self.scatter, tuple(widths))


Links = Mapping[Ends, Link]


def of_folds(by_fold: Mapping[Ends, Sequence[Link]], folds: Collection[int]) -> dict[Ends, Link]:
    return {ends: reduce(add, (own[fold] for fold in folds)) for ends, own in by_fold.items()}


def pool(links: Links, widths: Sequence[int]) -> tuple[Covariance, Array]:
    """One joint covariance for all links, and a factor for the weights that it gives each view.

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
        own = link.covariance([widths[i], widths[j]])
        pooled.block(i, i)[:] += own.block(0, 0) * (link.n_rows * inverse[i])
        pooled.block(j, j)[:] += own.block(1, 1) * (link.n_rows * inverse[j])
        pooled.block(i, j)[:] = own.block(0, 1) * (shares[i, j] / shares.max())
        pooled.block(j, i)[:] = pooled.block(i, j).T
    return pooled, np.sqrt(inverse * counts.sum(axis=1).max())


def link_correlations(links: Links, weights: Sequence[Array]) -> Array:
    """Each component's Pearson correlation, averaged over the links."""
    by_link = []
    for (i, j), link in links.items():
        if link.is_usable:
            covariance = link.covariance([len(weights[i]), len(weights[j])])
            by_link.append(mean_pair_correlations(covariance.of_scores([weights[i], weights[j]])))
    return np.mean(by_link, axis=0)


def neighbour_sums(weights: Graph, rows: Array) -> Array:
    """For each column of the weights, their sum and then the weighted sum of the rows."""
    return np.column_stack([weights.sum(axis=0), weights.T @ rows])


def weighted_products(weights: Array, rows: Array) -> Array:
    """Σ w x x' for each column of non-negative weights, (columns, width, width)."""
    products = np.zeros((weights.shape[1], rows.shape[1], rows.shape[1]))
    for product, column in zip(products, weights.T, strict=True):
        if column.any():
            moments = centred_products([rows], np.flatnonzero(column), weights=column)
            product[:] = moments.scatter + moments.weight * np.outer(moments.mean, moments.mean)
    return products


def shared_neighbour_links(
    sums: Sequence[Array], products: Sequence[Array], members: Array
) -> list[Link]:
    """The links whose couples are weighted by S = E_x E_y', with a column of E for each pair.

    S is a sum over the pairs, so `members` (pairs, folds) can split it into a link for each fold.
    For each side, `sums` are the `neighbour_sums` of E, and `products` the `weighted_products`
    with the row sums of each fold's S, both of rows that are about centred. The masses are scaled
    to add up to the number of pairs.
    """
    links = []
    for fold, own in enumerate(members.T > 0):
        cross = sums[0][own].T @ sums[1][own]
        between = cross[1:, 1:]
        joint = np.block([[products[0][fold], between], [between.T, products[1][fold]]])
        mass = cross[0, 0]
        mean = np.r_[cross[1:, 0], cross[0, 1:]] / (mass or 1)
        links.append(Link(int(own.sum()), mean, joint - mass * np.outer(mean, mean), mass))
    factor = len(members) / (sum(link.weight for link in links) or 1)
    return [link.weighted(factor, link.n_rows) for link in links]
