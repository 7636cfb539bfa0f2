"""A mixture of Student-t densities, and the reduction that is its E step.

Its coordinates are those of the two whitened views side by side, in which all but the outliers have
about unit variance.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, Positions
from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.features.maps import Projection, apply
from mvdist.linalg.covariance import TOO_EXTREME
from mvdist.linalg.moments import Moments
from mvdist.methods.latent.density import RowPosteriors
from mvdist.records import storable

# Outliers follow a Cauchy density of this scale, under which no row is very unlikely.
_OUTLIER_SCALE = 3.0
_DEGREES_FACTORS, _DEGREES_RANGE = 2.0 ** np.array([0, -1, -0.25, 0.25, 1]), (1, 1024)
_NEGLIGIBLE = 1e-12
_SLICE_BYTES = 16 * 2**20


class Memberships(NamedTuple):
    """What a mixture says of each row.

    Attributes
    ----------
    probabilities : (rows, clusters + 1), of each cluster and, last, of being an outlier
    log_likelihoods : (rows,)
    in_clusters : each row's distance (rows, clusters) from each cluster, and what else its t
        density needs
    """

    probabilities: Array
    log_likelihoods: Array
    in_clusters: RowPosteriors


@storable("cluster_sums")
@dataclass(frozen=True)
class ClusterSums:
    """What the M step needs to know of some rows. `+` joins two sets.

    Attributes
    ----------
    sizes : (clusters + 1,), the expected number of rows in each cluster and among the outliers
    moments : for each cluster, of the rows weighted by their probability and their t weight
    log_likelihood : of the rows under the mixture
    by_degrees : the clusters' expected log-likelihood under each of the mixture's `nearby_degrees`
    """

    sizes: Array
    moments: tuple[Moments, ...]
    log_likelihood: float
    by_degrees: Array

    @property
    def n_rows(self) -> int:
        return self.moments[0].n_rows

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        return ClusterSums(
            self.sizes + other.sizes,
            tuple(map(add, self.moments, other.moments)),
            self.log_likelihood + other.log_likelihood,
            self.by_degrees + other.by_degrees,
        )


@storable("mixture")
@dataclass(frozen=True)
class Mixture:
    """Clusters that each have a t density, and outliers that have a broad, fixed one.

    Attributes
    ----------
    shares : (clusters + 1,), the prior probability of each cluster and, last, of an outlier
    means, scales : (clusters, rank) and (clusters, rank, rank)
    counts : how many components each cluster's views share
    degrees : the degrees of freedom of every cluster
    """

    shares: Array
    means: Array
    scales: Array
    counts: tuple[int, ...]
    degrees: float

    @property
    def n_clusters(self) -> int:
        return len(self.means)

    @property
    def nearby_degrees(self) -> Array:
        """The degrees of freedom that the next step can choose among, the present ones first."""
        return np.clip(self.degrees * _DEGREES_FACTORS, *_DEGREES_RANGE)

    def marginal(self, columns: Positions) -> "Mixture":
        """Return the mixture of only these coordinates."""
        scales = self.scales[:, columns][:, :, columns]
        return Mixture(self.shares, self.means[:, columns], scales, self.counts, self.degrees)

    def memberships(self, rows: Array) -> Memberships:
        """Evaluate rows (rows, rank)."""
        roots, rank = np.linalg.cholesky(self.scales), rows.shape[1]
        distances = np.empty((len(rows), self.n_clusters))
        for cluster, inverse_root in enumerate(np.linalg.inv(roots)):
            white = (rows - self.means[cluster]) @ inverse_root.T
            distances[:, cluster] = np.vecdot(white, white)
        log_determinants = 2 * np.log(np.linalg.diagonal(roots)).sum(axis=1)
        in_clusters = _at_distances(distances, rank, log_determinants)
        among_outliers = _at_distances(
            np.vecdot(rows, rows) / _OUTLIER_SCALE**2, rank, 2 * rank * np.log(_OUTLIER_SCALE)
        )
        joint = np.log(self.shares) + np.column_stack(
            [in_clusters.log_likelihood(self.degrees), among_outliers.log_likelihood(1)]
        )
        highest = joint.max(axis=1, keepdims=True)
        odds = np.exp(joint - highest)
        totals = odds.sum(axis=1, keepdims=True)
        return Memberships(odds / totals, (highest + np.log(totals))[:, 0], in_clusters)

    def expected_sums(self, rows: Array) -> ClusterSums:
        """Return the E step's sums over rows (rows, rank)."""
        probabilities, log_likelihoods, in_clusters = self.memberships(rows)
        if not np.isfinite(log_likelihoods).all():
            raise InputError(TOO_EXTREME)
        shares = np.where(probabilities > _NEGLIGIBLE, probabilities, 0)[:, :-1]
        weights = shares * in_clusters.weights(self.degrees)
        by_degrees = [
            np.vdot(probabilities[:, :-1], in_clusters.log_likelihood(degrees))
            for degrees in self.nearby_degrees
        ]
        return ClusterSums(
            probabilities.sum(axis=0),
            tuple(cluster_moments(rows, of_cluster) for of_cluster in weights.T),
            float(log_likelihoods.sum()),
            np.array(by_degrees),
        )


@storable("by_cluster")
@dataclass(frozen=True)
class ByCluster:
    """Gives the `ClusterSums` of the complete rows. `whitening` maps each view to coordinates."""

    whitening: Mapping[str, Projection]
    mixture: Mixture

    @property
    def summary_bytes(self) -> int:
        return self.mixture.scales.nbytes

    @property
    def scratch_bytes(self) -> int:
        return 5 * _SLICE_BYTES + 4 * self.summary_bytes

    def summarise(self, block: Block) -> ClusterSums:
        block = block.complete()
        step = max(1, _SLICE_BYTES // (8 * sum(len(m.mean) for m in self.whitening.values())))
        slices = (coordinates(self.whitening, some) for some in [*block.slices(step)] or [block])
        with np.errstate(all="ignore"):
            return reduce(add, map(self.mixture.expected_sums, slices))

    def merge(self, first: ClusterSums, second: ClusterSums) -> ClusterSums:
        return first + second


def cluster_moments(rows: Array, weights: Array) -> Moments:
    """Return the weighted moments of rows (rows, rank), most of which may weigh nothing."""
    # Those of other clusters would set the origin of the products, which may then lose every digit.
    if not len(members := np.flatnonzero(weights)):
        return Moments(len(rows), np.zeros(rows.shape[1]), np.zeros([rows.shape[1]] * 2), 0.0)
    return replace(centred_products([rows], members, weights=weights), n_rows=len(rows))


def coordinates(whitening: Mapping[str, Projection], block: Block) -> Array:
    """Return the whitened views side by side, for rows that have all of them."""
    return np.hstack([apply(of_view, block.values[view]) for view, of_view in whitening.items()])


def _at_distances(distances: Array, rank: int, log_determinants: Array) -> RowPosteriors:
    return RowPosteriors(np.zeros(0), distances, np.array(rank, np.float64), log_determinants)
