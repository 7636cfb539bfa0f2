"""A semi-paired estimator's parameters, checked, and the memory that they need."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from mvdist.corpus.base import Corpus
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.features.anchors import Kind
from mvdist.methods.correlation.fitting import linear_requests
from mvdist.methods.parameters import number, one_of, positive_integer, seed_of
from mvdist.reductions.folds import N_FOLDS
from mvdist.solvers.tuning import Request


@dataclass(frozen=True)
class GraphRequest:
    """Graphs to build, and whether they link the views. None leaves a choice to the data."""

    kinds: tuple[Kind, ...] = ()
    affinities: bool = False
    route: str | None = None
    n_neighbors: int = 0
    n_anchors: int = 0
    n_clusters: int | None = None

    @classmethod
    def of(cls, model: Any, *kinds: Kind, affinities: bool = True) -> "GraphRequest":
        n_clusters = model.n_clusters if "clustered" in kinds else "auto"
        guess = isinstance(n_clusters, str) and n_clusters == "auto"
        return cls(
            kinds,
            affinities,
            one_of("auto", "exact", "anchors")("graph", model.graph),
            positive_integer("n_neighbors", model.n_neighbors),
            positive_integer("n_anchors", model.n_anchors),
            None if guess else positive_integer("n_clusters", n_clusters),
        )


@dataclass(frozen=True)
class Plan:
    """`n_apart` folds can be held out: none, if nothing is left to choose."""

    n_components: int
    seed: int
    requests: Sequence[Request]
    graphs: GraphRequest
    n_apart: int

    @classmethod
    def of(
        cls, model: Any, corpus: Corpus, graphs: GraphRequest, widths: Sequence[int] = ()
    ) -> "Plan":
        """`widths` are those of the features, if they are not the views' own."""
        count = positive_integer("n_components", model.n_components)
        shrinkage = getattr(model, "shrinkage", "auto")
        requests = list(linear_requests(corpus.views, shrinkage, model.scale).values())
        validate = any(own.scale is None or own.shrinkage is None for own in requests)
        # Where the scale is open, each view has two graphs of a kind, and a link has four.
        n_linkings = len(graphs.kinds) * graphs.affinities
        n_linkings *= 4 if any(own.scale is None for own in requests) and not widths else 1
        widths = widths or [spec.width for spec in corpus.views.values()]
        n_apart = _require_room(widths, n_linkings, validate)
        return cls(count, seed_of(model.random_state), requests, graphs, n_apart)


def smoothness_of(model: Any) -> float:
    return number("0 or more", lambda value: value >= 0)("smoothness", model.smoothness)


def _require_room(widths: Sequence[int], n_linkings: int, validate: bool) -> int:
    link_bytes = 8 * sum((first + second) ** 2 for first, second in combinations(widths, 2))
    fold_bytes = link_bytes * (1 + n_linkings)
    n_apart = (N_FOLDS if N_FOLDS * fold_bytes <= summary_budget() else 1) * validate
    n_parts = min(n_apart + 1, N_FOLDS)
    # The links and the sums that they are made of; pooled covariances, and the solver's workspace.
    require_local_memory(2 * n_parts * fold_bytes + 8 * sum(widths) ** 2 * (2 * n_parts + 6))
    return n_apart
