"""What the latent models share: their parameters, and the posterior of the hidden vector."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.features.maps import Chain, Projection
from mvdist.linalg.covariance import Array
from mvdist.linalg.ridge import leading_signs
from mvdist.methods.latent.density import Density, RowFacts
from mvdist.methods.latent.factors import Factors, Frame, canonical
from mvdist.model.row_results import row_results
from mvdist.model.scores import Scorer
from mvdist.model.shared_space import SharedSpace


class LatentSpace(SharedSpace):
    """Base of the models z ~ N(0, I), x_v | z ~ N(A_v z + μ_v, Ψ_v). A view's score is E[z | x_v].

    Attributes
    ----------
    means_, loadings_, noise_covariances_ : μ, A (columns, components) and Ψ of each view
    objective_ : (components,) the share of z's variance that a view explains on average. For two
        views these are the canonical correlations of the model.
    ranks_ : each view's rank. A density is on the subspace that the training rows span.
    density_ : the model in the form that evaluates rows
    """

    density_: Density
    _signed = ("loadings_",)

    def posterior(self, views: Views) -> Any:
        """E z (rows, components), given all of these views that each row has.

        Arrays give an array and DataFrames a DataFrame by id. A corpus, Dask array or Zarr array
        gives a Dask array, and reads nothing until that is computed.
        """
        check_is_fitted(self)
        return self._of_rows(views, attrgetter("posterior"), (self.n_components_,))

    def posterior_covariance(self, names: Collection[str]) -> Array:
        """The covariance of z given the views of these names, which is the same for every row."""
        check_is_fitted(self)
        named = dict.fromkeys([names] if isinstance(names, str) else names, True)
        return self.density_.spread(self._known_views(named))

    def score_samples(self, views: Views) -> Any:
        """The log-likelihood of the views that each row has, in the containers of `posterior`."""
        degrees = getattr(self, "degrees_of_freedom_", None)
        return self._of_rows(views, methodcaller("log_likelihood", degrees))

    def _flip(self, signs: Array) -> None:
        super()._flip(signs)
        loadings = {view: own * signs for view, own in self.density_.loadings.items()}
        self.density_ = replace(self.density_, loadings=loadings)

    def _of_rows(
        self, views: Views, result: Callable[[RowFacts], Array], row_shape: tuple[int, ...] = ()
    ) -> Any:
        corpus = self._corpus(views)
        maps = Scorer.matching(self.density_.maps, self.views_, corpus).maps
        of_block = partial(_result, replace(self.density_, maps=maps), result)
        return row_results(views, corpus, list(maps), of_block, row_shape)

    def _adopt(self, frames: Sequence[Frame], factors: Factors) -> list[Array]:
        """Set what follows from the parameters, and return each view's weights."""
        factors, self.objective_ = canonical(factors)
        first = _weights(frames[0], factors.loadings[0], factors.noises[0])
        signs = leading_signs(first * np.linalg.norm(frames[0].back, axis=1)[:, None])
        factors = replace(factors, loadings=[own * signs for own in factors.loadings])
        weights = list(map(_weights, frames, factors.loadings, factors.noises))
        self.n_components_ = len(self.objective_)
        self.density_ = Density.of(self.views_, frames, factors)
        self.means_, self.loadings_, self.noise_covariances_ = {}, {}, {}
        self.maps_, self.ranks_ = {}, {}
        for index, (view, frame) in enumerate(zip(self.views_, frames, strict=True)):
            self.means_[view] = frame.mean + frame.back @ factors.means[index]
            self.loadings_[view] = frame.back @ factors.loadings[index]
            self.noise_covariances_[view] = frame.back @ factors.noises[index] @ frame.back.T
            self.maps_[view] = Chain((Projection(self.means_[view].copy(), weights[index]),))
            self.ranks_[view] = frame.rank
        return weights


def _weights(frame: Frame, loadings: Array, noise: Array) -> Array:
    return frame.axes @ np.linalg.solve(loadings @ loadings.T + noise, loadings)


def _result(density: Density, result: Callable[[RowFacts], Array], block: Block) -> Array:
    return result(density.of_rows(block))
