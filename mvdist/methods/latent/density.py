"""A latent model in the form that evaluates rows, whichever of the views they have."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.data.patterns import patterns_in
from mvdist.features.maps import Confounding, FeatureMap
from mvdist.model.scores import Scorer
from mvdist.records import storable


class RowPosteriors(NamedTuple):
    """What a model says of each row. It is NaN for a row without a view.

    Attributes
    ----------
    mean : (rows, components), E[z]
    distance : (rows,), the squared Mahalanobis distance of the views that the row has
    rank, log_determinant : (rows,), of the covariance of those views
    """

    mean: Array
    distance: Array
    rank: Array
    log_determinant: Array

    def log_likelihood(self, degrees: float | None) -> Array:
        """Under Student's t with these degrees of freedom, or under the Gaussian for None."""
        if degrees is None:
            return -(self.rank * np.log(2 * np.pi) + self.log_determinant + self.distance) / 2
        # A difference of two log gammas would lose its digits for many degrees of freedom.
        ratio = gammaln(self.rank / 2) - betaln(degrees / 2, self.rank / 2)
        tail = (degrees + self.rank) * np.log1p(self.distance / degrees)
        return ratio - (self.rank * np.log(degrees * np.pi) + self.log_determinant + tail) / 2

    def weights(self, degrees: float) -> Array:
        """The weights that EM gives the rows under Student's t."""
        return (degrees + self.rank) / (degrees + self.distance)


@storable("density")
@dataclass(frozen=True)
class Density:
    """The model after each view is mapped so that its noise is white.

    Attributes
    ----------
    maps, loadings, log_determinants : for each view, that map, A after it, and log |Ψ|
    confounding : the confounds' part in the mapped views, if there are confounds
    """

    maps: Mapping[str, FeatureMap]
    loadings: Mapping[str, Array]
    log_determinants: Mapping[str, float]
    confounding: Confounding | None = None

    @property
    def n_components(self) -> int:
        return next(iter(self.loadings.values())).shape[1]

    def posterior_covariance(self, views: Collection[str]) -> Array:
        """The covariance of z given these views."""
        precision = np.eye(self.n_components)
        for view in views:
            precision += self.loadings[view].T @ self.loadings[view]
        return np.linalg.inv(precision).astype(np.float64, copy=False)

    def of_rows(self, block: Block) -> RowPosteriors:
        """Evaluate each row on the views that it has."""
        mean = np.full((len(block), self.n_components), np.nan)
        distance, rank, log_determinant = np.full((3, len(block)), np.nan)
        given = [view for view in self.maps if view in block.values]
        mapped = Scorer(self.maps, self.confounding).only(given).scored(block)
        for views, rows in patterns_in(mapped, given):
            white, covariance = mapped.take(rows).values, self.posterior_covariance(views)
            mean[rows] = z = sum(white[view] @ self.loadings[view] for view in views) @ covariance
            # As residuals, so that a faint noise cancels no digits.
            parts = [z, *(white[view] - z @ self.loadings[view].T for view in views)]
            distance[rows] = sum(np.vecdot(part, part) for part in parts)
            rank[rows] = sum(len(self.loadings[view]) for view in views)
            of_noise = sum(self.log_determinants[view] for view in views)
            log_determinant[rows] = of_noise - np.linalg.slogdet(covariance)[1]
        return RowPosteriors(mean, distance, rank, log_determinant)
