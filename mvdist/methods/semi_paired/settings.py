"""The checked parameters of a semi-paired estimator, and the memory that they need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.fitting.kernel_maps import KernelRequest
from mvdist.fitting.objective import linear_requests
from mvdist.model.parameters import count_or_auto, one_of, positive_integer, seed_of
from mvdist.reductions.folds import N_FOLDS
from mvdist.selection.components import FIRST_COMPONENTS
from mvdist.selection.tuning import RidgeRequest

# Whether a graph's edges are cut until it falls into clusters.
GraphKind = Literal["plain", "clustered"]
# Covariances are cheap up to this width, however few rows there are.
_NARROW = 1000


@dataclass(frozen=True)
class Terms:
    """What one method puts in the eigenproblem.

    Attributes
    ----------
    method : the method's name
    graph : the kind of neighbour graph, if it has one
    shared_neighbours : whether the graph links the views, in place of the plain pairs
    smoothness : the weight of the graph's Laplacian
    pca : whether shrinkage pulls towards each view's principal components
    pairs_only : whether even the columns' deviations come from the pairs alone
    """

    method: str
    graph: GraphKind | None = None
    shared_neighbours: bool = False
    smoothness: float = 0.0
    pca: bool = False
    pairs_only: bool = False


# It has an eigenproblem of its own, in `alignment.shared_components`.
SELF_LEARNING = Terms("SelfLearning")
SEMI_CCA = Terms("SemiCCA", pca=True)
SEMI_LRCCA = Terms("SemiLRCCA", "plain", smoothness=1.0)
NECA = Terms("NeCA", "plain", shared_neighbours=True)
PR_NECA = Terms("PRNeCA", "plain", shared_neighbours=True, pca=True)
I2S_CCA = Terms("I2SCCA", "clustered", shared_neighbours=True, smoothness=3.0)


@dataclass(frozen=True)
class GraphSettings:
    """The parameters `graph` (as `route`), `n_neighbors` and so on. None stands for "auto"."""

    route: str | None = None
    n_neighbors: int = 0
    n_anchors: int = 0
    n_clusters: int | None = None

    @classmethod
    def checked(
        cls, graph: object, n_neighbors: object, n_anchors: object, n_clusters: object = "auto"
    ) -> "GraphSettings":
        """Return the settings, or raise if a parameter is not valid."""
        return cls(
            one_of("auto", "exact", "anchors")("graph", graph),
            positive_integer("n_neighbors", n_neighbors),
            positive_integer("n_anchors", n_anchors),
            count_or_auto("n_clusters", n_clusters),
        )


@dataclass(frozen=True)
class SemiPairedSettings:
    """Everything that a semi-paired fit is told.

    Attributes
    ----------
    methods : the one method to fit, or those to compare
    requests : by view, the scale and shrinkage that the user fixed
    validate : whether anything is left to choose on held-out pairs
    kernels : by view, or empty for a linear model
    finds_components : whether held-out pairs choose a number in place of `n_components`
    """

    methods: tuple[Terms, ...]
    n_components: int
    requests: Mapping[str, RidgeRequest]
    validate: bool
    seed: int
    graphs: GraphSettings
    kernels: Mapping[str, KernelRequest] = field(default_factory=dict)
    finds_components: bool = False

    @classmethod
    def checked(
        cls,
        passes: PassRunner,
        methods: tuple[Terms, ...],
        n_components: object,
        shrinkage: object,
        scale: object,
        random_state: object,
        graphs: GraphSettings | None = None,
        kernels: Mapping[str, KernelRequest] | None = None,
    ) -> "SemiPairedSettings":
        """Return the settings, or raise if a parameter is not valid or the fit would not fit."""
        requests = linear_requests(passes.views, shrinkage, scale)
        count = count_or_auto("n_components", n_components)
        settings = cls(
            methods,
            count or FIRST_COMPONENTS,
            requests,
            not count
            or any(None in (request.scale, request.shrinkage) for request in requests.values()),
            seed_of(random_state),
            graphs or GraphSettings(),
            kernels or {},
            finds_components=not count,
        )
        require_local_memory(settings._bytes_needed(passes))
        return settings

    @property
    def graph_kinds(self) -> list[GraphKind]:
        """The kinds of graph that the methods need."""
        return sorted({terms.graph for terms in self.methods if terms.graph})

    @property
    def shares_neighbours(self) -> bool:
        """Whether any method links the views through their graphs."""
        return any(terms.shared_neighbours for terms in self.methods)

    def wide_views(self, passes: PassRunner) -> list[str]:
        """Return the views to fit in the span of their rows. Kernel features are never wide."""
        limit = max(passes.n_rows, _NARROW)
        return [view for view, width in passes.widths.items() if width > limit and not self.kernels]

    def _bytes_needed(self, passes: PassRunner) -> int:
        widths = passes.widths | dict.fromkeys(self.wide_views(passes), passes.n_rows)
        widths |= {view: min(k.n_landmarks, passes.n_rows) for view, k in self.kernels.items()}
        n_confounds = passes.all_widths[passes.confounds] if passes.confounds else 0
        sizes = [width + n_confounds for width in widths.values()]
        # Where the scale is open, each view has two graphs of a kind, and so a link has four.
        is_open = not self.kernels and any(r.scale is None for r in self.requests.values())
        n_graph_links = len(self.graph_kinds) * self.shares_neighbours * (4 if is_open else 1)
        n_links = 1 + n_graph_links * (2 if n_confounds else 1)
        link_cells = n_links * sum((i + j) ** 2 for i, j in combinations(sizes, 2))
        # Five folds at any width: a choice made on a fifth of a few pairs is mostly luck.
        # Even with every setting given, they choose how to predict.
        # The links and the sums that they are made of; pooled covariances; the solver's workspace.
        return 8 * (2 * N_FOLDS * link_cells + (2 * N_FOLDS + 6) * sum(sizes) ** 2)
