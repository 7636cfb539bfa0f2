"""What a latent model says of rows, whichever of the views they have."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln

from mvdist.data.block import Block
from mvdist.data.patterns import patterns_in
from mvdist.features.maps import FeatureMap, Projection, apply
from mvdist.linalg.covariance import Array
from mvdist.methods.latent.factors import Factors, Frame
from mvdist.records import storable


class RowFacts(NamedTuple):
    """For each row: E z, the squared Mahalanobis distance, and its covariance's rank and log
    determinant. NaN for a row without a view."""

    posterior: Array
    distance: Array
    rank: Array
    log_determinant: Array

    def log_likelihood(self, degrees: float | None) -> Array:
        """Student's, or the Gaussian one without degrees of freedom."""
        if degrees is None:
            return -(self.rank * np.log(2 * np.pi) + self.log_determinant + self.distance) / 2
        # A difference of two log gammas would lose its digits for many degrees of freedom.
        ratio = gammaln(self.rank / 2) - betaln(degrees / 2, self.rank / 2)
        tail = (degrees + self.rank) * np.log1p(self.distance / degrees)
        return ratio - (self.rank * np.log(degrees * np.pi) + self.log_determinant + tail) / 2

    def weights(self, degrees: float) -> Array:
        return (degrees + self.rank) / (degrees + self.distance)


@storable("density")
@dataclass(frozen=True)
class Density:
    """For each view, a map that makes its noise white, the loadings after it, and log |Ψ|."""

    maps: Mapping[str, FeatureMap]
    loadings: Mapping[str, Array]
    log_determinants: Mapping[str, float]

    @classmethod
    def of(cls, views: Collection[str], frames: Sequence[Frame], factors: Factors) -> "Density":
        maps, loadings, log_determinants = {}, {}, {}
        for index, (view, frame) in enumerate(zip(views, frames, strict=True)):
            root = np.linalg.cholesky(factors.noises[index])
            mean = frame.mean + frame.back @ factors.means[index]
            maps[view] = Projection(mean, np.linalg.solve(root, frame.axes.T).T)
            loadings[view] = np.linalg.solve(root, factors.loadings[index])
            log_determinants[view] = frame.log_determinant + 2 * float(np.log(np.diag(root)).sum())
        return cls(maps, loadings, log_determinants)

    @property
    def n_components(self) -> int:
        return next(iter(self.loadings.values())).shape[1]

    def spread(self, views: Collection[str]) -> Array:
        """The covariance of z given these views."""
        precision = np.eye(self.n_components)
        for view in views:
            precision += self.loadings[view].T @ self.loadings[view]
        return np.linalg.inv(precision).astype(np.float64, copy=False)

    def of_rows(self, block: Block) -> RowFacts:
        n_rows = len(block)
        facts = RowFacts(
            np.full((n_rows, self.n_components), np.nan), *np.full((3, n_rows), np.nan)
        )
        for views, rows in patterns_in(block, list(self.maps)):
            own = block.take(rows)
            white = {view: apply(self.maps[view], own.values[view]) for view in views}
            spread = self.spread(views)
            posterior = sum(white[view] @ self.loadings[view] for view in views) @ spread
            # As residuals, so that a faint noise cancels no digits.
            parts = [posterior, *(white[v] - posterior @ self.loadings[v].T for v in views)]
            facts.posterior[rows] = posterior
            facts.distance[rows] = sum(np.vecdot(part, part) for part in parts)
            facts.rank[rows] = sum(len(self.loadings[view]) for view in views)
            noise = sum(self.log_determinants[view] for view in views)
            facts.log_determinant[rows] = noise - np.linalg.slogdet(spread)[1]
        return facts
