"""Joint intermodal and intramodal correlation preservation."""

from dataclasses import replace

from mvdist.engine.runner import PassRunner
from mvdist.fitting.kernel_maps import kernel_requests
from mvdist.methods.semi_paired.base import SemiPaired
from mvdist.methods.semi_paired.settings import I2S_CCA, GraphSettings, SemiPairedSettings
from mvdist.model.parameters import PerView, non_negative
from mvdist.model.preprocess import Preprocess


class I2SCCA(SemiPaired):
    """Semi-paired CCA for data that have clusters, after Guo et al. (2018).

    Each view gets a neighbour graph that is cut into clusters, without labels. Rows of two views
    are coupled by the paired neighbours that they share within their clusters, which gives a
    covariance N. It maximises the sum of the N_xy between the views' scores, subject to
    Σ w'((1 - c)(N + s X'LX) + c I) w being the number of views, where L is the graph's Laplacian.
    It takes two passes with exact graphs and four with anchors, in memory of the order of the
    squared total width.

    Parameters
    ----------
    n_components : int or "auto"
        How many components to keep. k clusters differ in k - 1 directions.
        "auto" keeps those that help on held-out rows.
    n_clusters : int or "auto"
        How many clusters each view's graph is cut into.
    smoothness : float
        s, the weight of keeping neighbours' scores close.
    shrinkage : float or "auto", for all views or for each
        c, from 0 to 1. "auto" is chosen on held-out pairs.
    scale : bool, "view" or "auto", for all views or for each
        True standardises the columns over all rows, False leaves them, and "view" divides them all
        by their median deviation. "auto" is chosen on held-out pairs.
    graph : {"auto", "exact", "anchors"}
        Whether rows are linked to rows, or to landmarks and paired rows. "auto" is exact while no
        view has more than 3,000 rows.
    n_neighbors, n_anchors : int
        How many neighbours a row has in an exact graph, and the most landmarks of an anchor graph.
    kernel : str, optional, for all views or for each
        "rbf" or another kernel that `KernelCCA` takes, to fit Nyström features. None is linear.
    n_landmarks : int, for all views or for each
        How many rows the kernel's features are made from.
    gamma : float or "auto", for all views or for each
        The kernel's scale. "auto" is the reciprocal of the median distance.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of batches, to regress out of each other view on all
        rows that have both. Scoring new rows then needs it too.
    random_state : int
        Seeds the samples and the folds.

    Attributes
    ----------
    weights_ : dict of arrays (columns, components)
        For each view, to be applied to its rows less the mean of its paired rows.
    correlations_, cv_correlations_ : array (components,)
        On the training pairs, and on held-out pairs if anything was chosen.
    objective_ : array (components,)
        The eigenvalues, over the number of views less one.
    shrinkage_, scale_, ranks_ : dict
        For each view, the settings that were used, and its rank.
    n_rows_, n_pairs_ : int
        How many rows have a view, and how many of them have two or more.
    graph_ : str
        "exact" or "anchors".
    n_clusters_, n_landmarks_, gamma_ : dict
        For each view, its graph's number of clusters and, with a kernel, what that used.

    Notes
    -----
    The formulas are mvdist's own reading of the paper's abstract and its first author's summary,
    which give none. Results can differ from the authors'.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> first, second = np.split(load_wine().data, [6], axis=1)
    >>> first[0::3] = second[1::3] = np.nan
    >>> model = I2SCCA(n_clusters=3).fit([first, second])
    >>> model.n_clusters_
    {'view0': 3, 'view1': 3}
    """

    def __init__(
        self,
        n_components: int | str = 2,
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
        preprocess: Preprocess = None,
        confounds: str | None = None,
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
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> SemiPairedSettings:
        terms = replace(I2S_CCA, smoothness=non_negative("smoothness", self.smoothness))
        graphs = GraphSettings.checked(
            self.graph, self.n_neighbors, self.n_anchors, self.n_clusters
        )
        kernels = kernel_requests(
            passes.views,
            n_landmarks=self.n_landmarks,
            kernel="rbf" if self.kernel is None else self.kernel,
            gamma=self.gamma,
        )
        return SemiPairedSettings.checked(
            passes,
            (terms,),
            self.n_components,
            self.shrinkage,
            self.scale,
            self.random_state,
            graphs,
            None if self.kernel is None else kernels,
        )
