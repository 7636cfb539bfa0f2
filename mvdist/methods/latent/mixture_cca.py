"""A mixture of robust, Bayesian CCA models."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from mvdist.arrays import Array, reciprocal
from mvdist.data.inputs import Views
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.engine.runner import PassRunner
from mvdist.errors import warn
from mvdist.linalg.blas import threads_for
from mvdist.linalg.convergence import warn_unconverged
from mvdist.methods.latent.base import NO_COMPONENT, PrunedSpace, results_by_row
from mvdist.methods.latent.cluster_search import MOST_CLUSTERS, ClusterSearch, jittered
from mvdist.methods.latent.component_count import units_of
from mvdist.methods.latent.fitting import require_room, score_correlations
from mvdist.methods.latent.medians import sampled_start
from mvdist.methods.latent.mixture import ByCluster, coordinates
from mvdist.methods.latent.mixture_embedding import (
    MixtureEmbedding,
    mixture_embedding,
    whitening_of,
)
from mvdist.methods.latent.mixture_steps import MixtureShape, bayesian_step, next_degrees
from mvdist.methods.latent.student import whitened_sample
from mvdist.methods.latent.whitened import Frame
from mvdist.model.clusters import SpaceWithClusters
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.parameters import count_or_auto, positive_or_auto, seed_of, stopping_rule
from mvdist.model.preprocess import Preprocess
from mvdist.model.tags import Tags
from mvdist.reductions.folds import fold_numbers

_SAMPLE_ROWS = 4000
# For each cluster: its moments, its scale, that matrix's root and inverse, and a rival's.
_MATRICES = 8


class _Settings(NamedTuple):
    n_clusters: int | None
    most_components: int | None
    degrees: float | None
    seed: int
    tolerance: float
    max_iter: int


class MixtureCCA(PrunedSpace, SpaceWithClusters):
    """Clusters of rows, each with its own robust, Bayesian CCA of two views.

    A row of cluster c follows a t density whose scale matrix is that of x_v = A_cv z + μ_cv +
    noise, with the priors of `BayesianCCA` (Viinikanoja, Klami and Kaski, "Variational Bayesian
    mixture of robust CCA models", 2010). So clusters may differ only in how their views correlate.
    Unlike the paper, it assigns rows by the posterior means, gives outliers a broad density of
    their own, and finds the numbers of clusters and components on a sample of 4,000 rows or more.
    EM then takes a pass a step and two more in all, and holds a joint covariance for each cluster.
    A cluster needs several times as many rows as the views' ranks add up to.

    The scores have the components of every cluster side by side. A column is E[z | x_v] for a row
    of the cluster that `component_clusters_` names, so read it on the rows that `predict` puts
    there. `predict` gives an outlier -1.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        "auto" adds clusters, up to 20, while held-out rows become clearly more likely.
    n_components : int or "auto", default="auto"
        The most components of each cluster; "auto" sets no limit.
    degrees_of_freedom : float or "auto", default="auto"
        Of every cluster's t density. "auto" takes the most likely from 1 to 1,024.
    tol : float, default=1e-5
        EM stops when a step changes the log-likelihood by less than this for each row.
    max_iter : int, default=200
        The most steps over all the rows, after which it warns.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of batches, to regress out of the others by least
        squares, so that the clusters do not follow it. Scores and clusters then need it too.
    random_state : int, default=0
        Seeds the sample, its folds, and the jitter that hides the steps of rounded columns.

    Attributes
    ----------
    n_clusters_, n_components_ : int
        How many clusters there are, and how many components they have between them.
    component_clusters_ : array (components,)
        The cluster that each component belongs to.
    objective_ : array (components,)
        Each component's canonical correlation within its cluster.
    correlations_ : array (components,)
        Of the training scores within each component's cluster, as `correlations` gives them.
    pooled_correlations_ : array (components,)
        Pearson's over all rows, whatever their cluster. Only these help `match` and `embed`.
    shares_ : array (clusters,)
        The share of the rows in each cluster. With `outlier_share_` they add up to 1.
    means_ : dict of arrays (clusters, columns)
        For each view, the clusters' means.
    held_out_log_likelihoods_ : array (sizes,)
        The mean of a held-out row under 1, 2, ... clusters. It exists only with "auto".
    ranks_ : dict of int
        The rank of each view.
    degrees_of_freedom_ : float
        As given or found.
    log_likelihood_ : float
        Of all training rows together.
    n_iter_ : int
        How many steps there were over all the rows.

    Notes
    -----
    This is mvdist's own reading of the paper. It was not checked against the text, so results can
    differ from the authors'.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 600, 3))
    >>> y = np.where(np.arange(600)[:, None] % 2, x, -x) + 0.3 * noise
    >>> model = MixtureCCA().fit([x, y])
    >>> model.n_clusters_, np.bincount(model.component_clusters_)
    (2, array([3, 3]))
    """

    tags = Tags(two_views_only=True, confounds="rows", probabilities=True)
    fitted_type = MixtureEmbedding
    fitted_: MixtureEmbedding

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        n_components: int | str = "auto",
        degrees_of_freedom: float | str = "auto",
        tol: float = 1e-5,
        max_iter: int = 200,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.degrees_of_freedom = degrees_of_freedom
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def predict_proba(self, views: Views) -> Any:
        """Give each row its probability of being in each cluster.

        Parameters
        ----------
        views : Corpus, list or dict
            Either view or both, with the confounds if the model has them.

        Returns
        -------
        array (rows, clusters)
            What a row's sum lacks of 1 is its probability of being an outlier. It is NaN for a row
            without a view, and in the container that `predict` gives.
        """
        clusters = self.fitted_.row_clusters
        probabilities = partial(clusters.probabilities, self.fitted_.confounding)
        return results_by_row(self, views, probabilities, (clusters.mixture.n_clusters,))

    def score_samples(self, views: Views) -> Any:
        """Return the log-likelihood under the mixture of the views that each row has.

        Parameters
        ----------
        views : Corpus, list or dict
            Either view or both, with the confounds if the model has them.

        Returns
        -------
        array (rows,)
            NaN for a row without a view, in the container that `predict` gives.
        """
        log_likelihoods = partial(
            self.fitted_.row_clusters.log_likelihoods, self.fitted_.confounding
        )
        return results_by_row(self, views, log_likelihoods)

    def correlations(self, views: Views) -> Array:
        """Correlate each component's scores within its cluster, in one pass.

        A row counts by its probability of being in the cluster times its t weight there. A model
        of one cluster gives Pearson's correlations over all rows.

        Parameters
        ----------
        views : Corpus, list or dict
            Both views, with the confounds if the model has them. Rows that lack one are left out,
            with a warning.

        Returns
        -------
        array (components,)
            0 for a cluster that has none of these rows.
        """
        corpus = self._new_corpus(views)
        if not (self.fitted_.is_by_cluster and set(self.maps_) <= set(corpus.views)):
            return super().correlations(corpus)
        sums = reduce(corpus, *self.fitted_.cluster_sums(corpus), "Weighing rows")
        report_complete_rows(sums.n_rows, corpus)
        return self.fitted_.cluster_correlations(sums)

    def _settings(self, passes: PassRunner) -> _Settings:
        n_clusters = count_or_auto("n_clusters", self.n_clusters)
        require_room(passes, by_pattern=False)
        matrix_bytes = 8 * sum(passes.widths.values()) ** 2
        require_local_memory(_MATRICES * (n_clusters or MOST_CLUSTERS) * matrix_bytes)
        return _Settings(
            n_clusters,
            count_or_auto("n_components", self.n_components),
            positive_or_auto("degrees_of_freedom", self.degrees_of_freedom),
            seed_of(self.random_state),
            *stopping_rule(self),
        )

    def _fit(self, passes: PassRunner, settings: _Settings) -> MixtureEmbedding:
        start = sampled_start(passes, _SAMPLE_ROWS, settings.seed)
        views = whitened_sample(passes, start)
        frames = dict(zip(passes.views, views.frames, strict=True))
        shape = MixtureShape(views.ranks, settings.most_components, settings.degrees)
        whitening, log_volume = whitening_of(frames), views.log_volume / views.n_rows
        search = ClusterSearch(
            coordinates(whitening, jittered(start.sample, settings.seed)),
            fold_numbers(start.sample.fold_keys(), settings.seed).astype(np.intp),
            units_of(start.sample, list(frames), passes.design),
            linalg.block_diag(*map(_to_standardised_columns, views.frames)),
            shape,
        )
        details = {}
        with threads_for(sum(views.ranks)):
            if settings.n_clusters:
                mixture = search.with_clusters(settings.n_clusters)
            else:
                mixture, held_out = search.best()
                details["held_out_log_likelihoods"] = held_out - log_volume
            counts = search.component_counts(mixture, coordinates(whitening, start.sample))

        sums = passes.uncached().run(ByCluster(whitening, mixture), "Weighing rows")
        for n_iter in range(1, settings.max_iter + 1):  # noqa: B007
            with threads_for(sum(views.ranks)):
                degrees = next_degrees(mixture, sums, shape)
                mixture, loadings = bayesian_step(sums, degrees, views.ranks, counts)
            previous = sums.log_likelihood
            sums = passes.uncached().run(ByCluster(whitening, mixture), "Weighing rows")
            if abs(sums.log_likelihood - previous) <= settings.tolerance * sums.n_rows:
                break
        else:
            warn_unconverged("EM", settings.max_iter)

        report_complete_rows(sums.n_rows, passes)
        embedding = mixture_embedding(frames, mixture, loadings, sums.n_rows)
        if not embedding.n_components:
            warn(NO_COMPONENT)
        pooled = score_correlations(passes, embedding)
        correlations = embedding.cluster_correlations(sums) if embedding.is_by_cluster else pooled
        return replace(embedding, correlations=correlations).with_details(
            pooled_correlations=pooled,
            log_likelihood=sums.log_likelihood - sums.n_rows * log_volume,
            n_iter=n_iter,
            **details,
        )


def _to_standardised_columns(frame: Frame) -> Array:
    return frame.back.T * reciprocal(np.linalg.norm(frame.back, axis=1))
