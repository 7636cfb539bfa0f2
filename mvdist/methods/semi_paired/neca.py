"""Neighbourhood correlation analysis."""

from dataclasses import replace

from mvdist.data.base import Corpus
from mvdist.methods.semi_paired.base import SemiPaired
from mvdist.methods.semi_paired.plan import GraphRequest, Plan
from mvdist.methods.semi_paired.recipes import NECA, Terms
from mvdist.model.parameters import PerView, one_of


class NeCA(SemiPaired):
    """CCA between rows that have paired neighbours in common, after Zhou, Chen and Chen (2013).

    With E the weights from a view's rows to its paired rows, every x is coupled with every y by
    S = E_x E_y'. This is ridge CCA on the covariance of those weighted couples. It takes two passes
    with exact graphs and four with anchors.

    Parameters
    ----------
    n_components : how many components to keep
    pca : whether shrinkage pulls towards the principal components, as in `SemiCCA`. That is the
        PCA-regularised form, PRNeCA
    shrinkage, scale, graph, n_neighbors, n_anchors, random_state : as for `I2SCCA`

    `SemiPaired` lists the attributes.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        pca: bool = False,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        graph: str = "auto",
        n_neighbors: int = 15,
        n_anchors: int = 500,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.pca = pca
        self.shrinkage = shrinkage
        self.scale = scale
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.n_anchors = n_anchors
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> tuple[Plan, Terms]:
        plan = Plan.of(self, corpus, GraphRequest.of(self, "plain"))
        pca = one_of(True, False)("pca", self.pca)
        return plan, replace(NECA, pca=pca)
