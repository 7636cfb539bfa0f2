"""What the latent models share once fitted: the posterior of z, and the likelihood of rows."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Positions
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.features.preprocessing import Preprocessing
from mvdist.features.search_space import SearchSpace
from mvdist.methods.latent.density import Density, RowPosteriors
from mvdist.model.display import as_text
from mvdist.model.embedding import Embedding
from mvdist.model.row_results import row_results
from mvdist.model.shared_space import SharedSpace

NO_COMPONENT = "the rows support no shared component, so the scores have no columns"
# Robust and Pearson correlations of ordinary rows differ by less than this.
_MOVED_BY_OUTLIERS = 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class LatentEmbedding(Embedding):
    """An `Embedding` with each view's `loadings` A, and the `density` that evaluates rows.

    A model that discounts outliers has `robust_correlations` (components,). They weight the
    components in a search, since one outlier can make Pearson's `correlations` anything.
    """

    density: Density
    loadings: dict[str, Array]
    robust_correlations: Array | None = None

    def weighted_space(self) -> SearchSpace:
        if self.robust_correlations is None:
            return super().weighted_space()
        return Embedding.weighted_space(replace(self, correlations=self.robust_correlations))

    def describe_figures(self) -> list[str]:
        robust = self.robust_correlations
        if robust is None or np.allclose(robust, self.correlations, 0, _MOVED_BY_OUTLIERS):
            return []
        return [
            "The correlations shown are Pearson's, over all the rows, and outliers have moved "
            f"them. The model's own, robust correlations are {as_text(robust.tolist())}."
        ]

    def flipped(self, signs: Array) -> Self:
        after_map = {view: loadings * signs for view, loadings in self.density.loadings.items()}
        return replace(
            super().flipped(signs),
            density=replace(self.density, loadings=after_map),
            loadings={view: loadings * signs for view, loadings in self.loadings.items()},
        )


class PrunedSpace(SharedSpace):
    """Base of the models that keep only the components which the rows support, and maybe none."""

    def correlations(self, views: Views) -> Array:
        """Correlate the views' scores on these rows, in one pass.

        Parameters
        ----------
        views : Corpus, list or dict
            Both views, with the confounds if the model has them.

        Returns
        -------
        array (components,)
            Pearson correlations. It is empty if the model has no component.
        """
        return super().correlations(views) if getattr(self, "n_components_", 1) else np.zeros(0)

    def score(self, views: Views, y: object = None) -> float:
        """Return the mean of `correlations(views)`.

        Parameters
        ----------
        views : Corpus, list or dict
            Both views, with the confounds if the model has them.
        y : None
            Ignored.

        Returns
        -------
        float
            It is 0 if the model has no component.
        """
        correlations = self.correlations(views)
        return float(correlations.sum() / max(1, len(correlations)))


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
        return results_by_row(
            self, views, partial(_result, self.fitted_.density, result), row_shape
        )


def results_by_row(
    model: SharedSpace,
    views: Views,
    of_block: Callable[[Block], NDArray[Any]],
    row_shape: tuple[int, ...] = (),
) -> Any:
    """Return a function's result for each new row, in the kind of container that the rows came in.

    `of_block` gets blocks of the model's views that are given, in the form in which it was fitted.
    """
    corpus = model.fitted_.as_corpus(views)
    return row_results(views, corpus, *as_fitted(model.fitted_, corpus, of_block), row_shape)


def as_fitted(
    fitted: Embedding, corpus: Corpus, of_block: Callable[[Block], NDArray[Any]]
) -> tuple[list[str], Callable[[Block], NDArray[Any]]]:
    """Return the views to read, and `of_block` after the preprocessing and order of the fit."""
    scorer = fitted.scorer(corpus)
    orders = {view: fitted.views[view].order_of(corpus.views[view], view) for view in scorer.views}
    steps = scorer.preprocessing
    return scorer.views, partial(steps.by_slices, partial(_in_order, of_block, steps, orders))


def _in_order(
    of_block: Callable[[Block], NDArray[Any]],
    steps: Preprocessing,
    orders: Mapping[str, Positions | None],
    block: Block,
) -> NDArray[Any]:
    values = {
        view: rows if orders[view] is None else rows[:, orders[view]]
        for view, rows in steps.applied(block).values.items()
    }
    return of_block(replace(block, values=values))


def _result(density: Density, result: Callable[[RowPosteriors], Array], block: Block) -> Array:
    return result(density.of_rows(block))
