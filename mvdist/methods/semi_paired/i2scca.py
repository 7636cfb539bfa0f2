"""Joint intermodal and intramodal correlation preservation."""

from dataclasses import replace
from typing import Any

from mvdist.data.base import Corpus
from mvdist.features.kernels import KERNELS, WITH_GAMMA, Kernel
from mvdist.fitting.kernel_maps import KernelRequest
from mvdist.methods.semi_paired.base import SemiPaired
from mvdist.methods.semi_paired.kernel_study import kernel_study
from mvdist.methods.semi_paired.plan import GraphRequest, Plan, smoothness_of
from mvdist.methods.semi_paired.recipes import I2S_CCA, Terms
from mvdist.model.parameters import PerView, number, one_of, per_view, positive_integer


class I2SCCA(SemiPaired):
    """Semi-paired CCA for data that have clusters, after Guo et al. (2018).

    Each view gets a neighbour graph that is cut into clusters, without labels. Rows of two views
    are coupled by the paired neighbours that they share within their clusters, which gives a
    covariance N. It maximises the sum of the N_xy between the views' scores, subject to
    Σ w'((1 - c)(N + s X'LX) + c I) w being the number of views, where L is the graph's Laplacian.
    Any two or more views will do, with any pattern of absent ones. It takes two passes with exact
    graphs and four with anchors. docs/semi-paired.md has the details.

    Parameters
    ----------
    n_components : how many components to keep. c clusters differ in c - 1 directions
    n_clusters : how many clusters each view's graph is cut into, or "auto"
    smoothness : s, the weight of keeping neighbours close
    shrinkage : c, from 0 to 1, or "auto"; one value or one a view
    scale : True standardises the columns over all rows, "view" divides them all by their median
        deviation, and False leaves them; or "auto"; one value or one a view
    graph : "exact" links rows to rows, and "anchors" to landmarks and paired rows. "auto" is exact
        while no view has more than 3,000 rows
    n_neighbors : how many neighbours a row has in an exact graph
    n_anchors : how many k-means landmarks an anchor graph has, at most
    kernel : None for a linear model, or a kernel of `KernelCCA` for Nyström features
    n_landmarks, gamma : of that kernel; "auto" is the reciprocal of the median distance
    random_state : seeds the samples and the folds

    `SemiPaired` lists the attributes.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> first, second = np.split(load_wine().data, [6], axis=1)
    >>> first[0::3] = second[1::3] = np.nan
    >>> I2SCCA(n_clusters=3).fit([first, second]).n_clusters_
    {'view0': 3, 'view1': 3}
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_clusters: int | str = "auto",
        smoothness: float = I2S_CCA.smoothness,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        graph: str = "auto",
        n_neighbors: int = 15,
        n_anchors: int = 500,
        kernel: PerView[str] | None = None,
        n_landmarks: PerView[int] = 500,
        gamma: PerView[float | str] = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_clusters = n_clusters
        self.smoothness = smoothness
        self.shrinkage = shrinkage
        self.scale = scale
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.n_anchors = n_anchors
        self.kernel = kernel
        self.n_landmarks = n_landmarks
        self.gamma = gamma
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> tuple[Plan, Terms, dict[str, KernelRequest]]:
        kernels = self._kernel_requests(corpus)
        widths = [min(own.n_landmarks, corpus.n_rows) for own in kernels.values()]
        plan = Plan.of(self, corpus, GraphRequest.of(self, "clustered"), widths)
        return plan, replace(I2S_CCA, smoothness=smoothness_of(self)), kernels

    def _fit(self, corpus: Corpus, settings: Any) -> None:
        plan, terms, kernels = settings
        if not kernels:
            super()._fit(corpus, (plan, terms))
            return
        study = kernel_study(corpus, plan, kernels)
        self._fit_terms(study, terms)
        self.n_landmarks_ = {view: own.width for view, own in study.evidence.maps.items()}
        self.gamma_ = {
            view: own.columns.kernel.gamma if own.columns.kernel.name in WITH_GAMMA else None
            for view, own in study.evidence.maps.items()
        }

    def _kernel_requests(self, corpus: Corpus) -> dict[str, KernelRequest]:
        positive = number("positive", lambda value: value > 0, auto=True)
        gammas = per_view("gamma", self.gamma, corpus.views, positive)
        counts = per_view("n_landmarks", self.n_landmarks, corpus.views, positive_integer)
        if self.kernel is None:
            return {}
        names = per_view("kernel", self.kernel, corpus.views, one_of(*KERNELS))
        return {
            view: KernelRequest(Kernel(name), gammas[view], None, counts[view])
            for view, name in names.items()
        }
