"""CCA on the pairs, with scores that vary smoothly over all rows."""

from dataclasses import replace

from mvdist.data.base import Corpus
from mvdist.methods.semi_paired.base import SemiPaired
from mvdist.methods.semi_paired.plan import GraphRequest, Plan, smoothness_of
from mvdist.methods.semi_paired.recipes import SEMI_LRCCA, Terms
from mvdist.model.parameters import PerView


class SemiLRCCA(SemiPaired):
    """Laplacian-regularised CCA, after Blaschko, Lampert and Gretton (2008), in its linear form.

    Maximises a'C_xy b over the pairs, subject to w'((1 - c)(C + s X'LX / n) + c I) w = 1 in each
    view, where L is the Laplacian of a neighbour graph of all its n rows. It takes two passes with
    exact graphs and three with anchors.

    Parameters
    ----------
    n_components : how many components to keep
    smoothness : s. With 0 this is ridge CCA
    shrinkage, scale, graph, n_neighbors, n_anchors, random_state : as for `I2SCCA`

    `SemiPaired` lists the attributes.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        smoothness: float = SEMI_LRCCA.smoothness,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        graph: str = "auto",
        n_neighbors: int = 15,
        n_anchors: int = 500,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.smoothness = smoothness
        self.shrinkage = shrinkage
        self.scale = scale
        self.graph = graph
        self.n_neighbors = n_neighbors
        self.n_anchors = n_anchors
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> tuple[Plan, Terms]:
        graphs = GraphRequest.of(self, "plain", affinities=False)
        plan = Plan.of(self, corpus, graphs)
        return plan, replace(SEMI_LRCCA, smoothness=smoothness_of(self))
