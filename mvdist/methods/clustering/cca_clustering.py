"""Clustering in the space that the views share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, warn
from mvdist.fitting.kernel_correlation import fit_kernel_correlations
from mvdist.fitting.kernel_settings import kernel_settings
from mvdist.fitting.linear import fit_linear
from mvdist.fitting.objective import Objective, linear_requests
from mvdist.fitting.wide.fitting import require_memory_for_wide_views
from mvdist.linalg.criteria import maxvar, sum_of_covariances
from mvdist.methods.clustering.base import Clusterer, Clustering
from mvdist.methods.clustering.centres import (
    Points,
    cluster_shares,
    kmeans,
    nearest_centres,
    require_distinct,
)
from mvdist.methods.clustering.outliers import fit_without_outliers
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import (
    PerView,
    count_or_auto,
    per_view,
    positive_integer,
    positive_or_auto,
    seed_of,
)
from mvdist.model.preprocess import Preprocess
from mvdist.model.tags import Tags
from mvdist.reductions.usable_rows import UsableRows

# A cluster is tiny with less than this part of an even share of the rows.
_TINY = 0.02


class _Settings(NamedTuple):
    fit_space: Callable[[PassRunner], Embedding]
    n_clusters: int
    max_iter: int
    seed: int


@dataclass(frozen=True, kw_only=True, eq=False)
class ClusteredEmbedding(Clustering):
    """A `Clustering` whose points are means of scores, so that its centres turn with them."""

    def flipped(self, signs: Array) -> Self:
        return replace(super().flipped(signs), cluster_centers=self.cluster_centers * signs)


class CCAClustering(Clusterer):
    """k-means on the scores of CCA, which drop the noise that is private to one view.

    It follows Chaudhuri and others ("Multi-view clustering via canonical correlation analysis",
    2009) and, with a kernel, Blaschko and Lampert ("Correlational spectral clustering", 2008). A
    row's point is the mean of its views' standardised scores, at unit length if there is a kernel.
    The shared space is that of `RidgeCCA`, of `GCCA` for more views, or of `KernelCCA`, and takes
    their passes and memory. One more pass samples up to 200,000 points for k-means.
    If that shows outliers, both steps are repeated without them.

    `kernel`, `gamma`, `n_landmarks`, `shrinkage` and `scale` take one value or one for each view.

    Parameters
    ----------
    n_clusters : int, default=3
        How many clusters to find, 2 or more.
    n_components : int or "auto", default="auto"
        The size of the shared space. "auto" is `n_clusters` with a kernel, and else one less.
    kernel : {"rbf", "laplacian", "polynomial", "cosine", "linear"}, optional
        The kernel of a Nyström map of each view. Without one, the scores are linear.
    gamma : float or "auto", default="auto"
        The kernel's coefficient, for the scaled columns.
    n_landmarks : int, default=500
        The most landmarks that a view's kernel map has.
    shrinkage : float or "auto", default="auto"
        From 0 to 1, how far each view's covariance is shrunk towards the identity.
    scale : {"auto", True, False}, default="auto"
        Whether to standardise the columns. Linear scores also take "view", and kernels "range",
        "odd" and "shared", as `RidgeCCA` and `KernelCCA` describe them.
    max_iter : int, default=300
        The most rounds of k-means, after which it warns.
    preprocess : str or None, for all views or for each, default="auto"
        Steps that every row of a view goes through first (docs/guide/preprocessing.md). "auto" is
        "log1p+tfidf" for word counts, whose long texts would otherwise take the components.
    confounds : str, optional
        The name of a further view, such as of batches, to regress out of the others, so that the
        clusters do not follow it. Scores and clusters then need it too.
    partial_rows : bool or "auto", default="auto"
        Whether to learn also from rows that have two views but not all. "auto" does if any do.
    random_state : int, default=0
        Seeds the folds, the samples and the starts.

    Attributes
    ----------
    cluster_centers_ : array (clusters, components)
        The centres among the points, in rising order of the first component.
    cluster_shares_ : array (clusters,)
        The share of the sampled rows in each cluster.
    outliers_ : list
        The ids of the rows that the fit left out, because they lie far from all others.
    correlations_, cv_correlations_ : array (components,)
        The correlations of the training scores and, if anything was chosen, of held-out ones.
    shrinkage_, scale_, ranks_ : dict
        What was given or chosen for each view, and its rank.
    gamma_, n_landmarks_ : dict
        What each view's kernel map uses. They exist only with a kernel.

    Notes
    -----
    This is mvdist's own reading of the two papers. It was not checked against the texts, so results
    can differ from the authors'.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> sepals, petals = np.split(load_iris().data, 2, axis=1)
    >>> np.bincount(CCAClustering(n_clusters=2).fit_predict([sepals, petals])).size
    2
    """

    tags = Tags(confounds="summaries", partial_rows=True, wide_views=True)
    fitted_type = ClusteredEmbedding

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        n_components: int | str = "auto",
        kernel: PerView[str] | None = None,
        gamma: PerView[float | str] = "auto",
        n_landmarks: PerView[int] = 500,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        max_iter: int = 300,
        preprocess: Preprocess = "auto",
        confounds: str | None = None,
        partial_rows: bool | str = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.n_landmarks = n_landmarks
        self.shrinkage = shrinkage
        self.scale = scale
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds
        self.partial_rows = partial_rows
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> _Settings:
        n_clusters = self._checked_n_clusters(passes)
        count, seed = count_or_auto("n_components", self.n_components), seed_of(self.random_state)
        partial_rows = self.uses_partial_rows(passes)
        max_iter = positive_integer("max_iter", self.max_iter)
        if self.kernel is not None:
            settings = kernel_settings(
                passes,
                n_components=count or n_clusters,
                kernel=self.kernel,
                gamma=self.gamma,
                n_landmarks=self.n_landmarks,
                shrinkage=self.shrinkage,
                scale=self.scale,
                partial_rows=partial_rows,
                random_state=seed,
            )
            fit_space = partial(fit_kernel_correlations, settings=settings)
            return _Settings(fit_space, n_clusters, max_iter, seed)
        per_view("n_landmarks", self.n_landmarks, passes.views, positive_integer)
        if any(per_view("gamma", self.gamma, passes.views, positive_or_auto).values()):
            raise InputError("gamma needs a kernel, such as kernel='rbf'")
        requests = linear_requests(passes.views, self.shrinkage, self.scale)
        criterion = sum_of_covariances if len(requests) == 2 else maxvar
        objective = Objective.checked(requests, criterion, count or n_clusters - 1, seed, "auto")
        # Or preprocess="auto" would read the rows for a fit that is then refused.
        require_memory_for_wide_views(passes, objective)
        fit_space = partial(fit_linear, objective=objective, partial_rows=partial_rows)
        return _Settings(fit_space, n_clusters, max_iter, seed)

    def _fit(self, passes: PassRunner, settings: _Settings) -> ClusteredEmbedding:
        fit_space, n_clusters, max_iter, seed = settings
        usable = UsableRows(2 if self.uses_partial_rows(passes) else len(passes.views), None)
        space, scores = fit_without_outliers(fit_space, passes, usable, n_clusters, seed)
        factors = {view: reciprocal(np.nanstd(scores.values[view], axis=0)) for view in space.maps}
        to_points = Points(factors, unit_length=self.kernel is not None)
        points = to_points(scores)
        require_distinct(points, n_clusters, "points in the shared space")
        centres, converged = kmeans(points, n_clusters, max_iter, seed)
        if not converged:
            warn(f"k-means did not converge in {max_iter:,} iterations; raise max_iter")
        shares = cluster_shares(nearest_centres(points, centres), n_clusters)
        if shares.min() < _TINY / n_clusters:
            warn(
                f"a cluster holds only {shares.min() * len(points):,.0f} of {len(points):,} rows; "
                "if those are outliers, they have taken a cluster and a component from the others, "
                "so drop them"
            )
        clustering = ClusteredEmbedding(**vars(space), points=to_points, cluster_centers=centres)
        return clustering.with_details(cluster_shares=shares)
