"""What the latent models share once fitted: the posterior of z, and the likelihood of rows."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, Self

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.features.preprocessing import Preprocessing
from mvdist.methods.latent.density import Density, RowPosteriors
from mvdist.model.embedding import Embedding
from mvdist.model.row_results import row_results
from mvdist.model.scores import Scorer
from mvdist.model.shared_space import SharedSpace


@dataclass(frozen=True, kw_only=True, eq=False)
class LatentEmbedding(Embedding):
    """An `Embedding` with each view's `loadings` A, and the `density` that evaluates rows."""

    density: Density
    loadings: dict[str, Array]

    def flipped(self, signs: Array) -> Self:
        after_map = {view: loadings * signs for view, loadings in self.density.loadings.items()}
        return replace(
            super().flipped(signs),
            density=replace(self.density, loadings=after_map),
            loadings={view: loadings * signs for view, loadings in self.loadings.items()},
        )


class LatentSpace(SharedSpace):
    """Base of the models z ~ N(0, I), x_v | z ~ N(A_v z + μ_v, Ψ_v). A view's score is E[z | x_v].

    Confounds c add B_v'(c - mean c) to μ_v. A density is on the subspace that the training rows
    span, so constant and duplicate columns do no harm.
    """

    fitted_type = LatentEmbedding
    fitted_: LatentEmbedding

    def posterior(self, views: Views) -> Any:
        """Estimate z from all of the views that each row has.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.

        Returns
        -------
        array (rows, components)
            E[z], or NaN for a row without a view. DataFrames give a DataFrame by id. A corpus,
            Dask array or Zarr array gives a Dask array, and nothing is read until it is computed.
        """
        return self._of_rows(views, attrgetter("mean"), (self.fitted_.n_components,))

    def posterior_covariance(self, names: Collection[str]) -> Array:
        """Return the covariance of z given some views, which is the same for every row.

        Parameters
        ----------
        names : str or list of str
            The views that are given.

        Returns
        -------
        array (components, components)
        """
        names = [names] if isinstance(names, str) else names
        given = {name: True for name in names if name != self.fitted_.confounds}
        return self.fitted_.density.posterior_covariance(self.fitted_.views_by_name(given))

    def score_samples(self, views: Views) -> Any:
        """Return the log-likelihood of the views that each row has, given any confounds.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.

        Returns
        -------
        array (rows,)
            NaN for a row without a view. DataFrames give a Series by id, and a corpus, Dask array
            or Zarr array a Dask array.
        """
        degrees = getattr(self, "degrees_of_freedom_", None)
        return self._of_rows(views, methodcaller("log_likelihood", degrees))

    def _of_rows(
        self,
        views: Views,
        result: Callable[[RowPosteriors], Array],
        row_shape: tuple[int, ...] = (),
    ) -> Any:
        corpus = self._new_corpus(views)
        density = self.fitted_.density
        scorer = Scorer.matching(density.maps, self.views_, corpus, density.confounding)
        matched = replace(density, maps=scorer.maps, confounding=scorer.confounding)
        steps = self.fitted_.preprocessing_for(corpus)
        of_block = partial(steps.by_slices, partial(_result, matched, result, steps))
        return row_results(views, corpus, scorer.views, of_block, row_shape)


def _result(
    density: Density, result: Callable[[RowPosteriors], Array], steps: Preprocessing, block: Block
) -> Array:
    return result(density.of_rows(steps.applied(block)))
