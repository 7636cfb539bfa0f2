"""A semi-paired estimator's parameters, checked, and the memory that they need."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from mvdist.data.base import Corpus
from mvdist.engine.memory import require_local_memory
from mvdist.fitting.objective import linear_requests
from mvdist.methods.semi_paired.anchors import Kind
from mvdist.model.parameters import number, one_of, positive_integer, seed_of
from mvdist.reductions.folds import N_FOLDS
from mvdist.selection.tuning import Request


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
    """Pairs are held out only if `validate`, which is so if something is left to choose."""

    n_components: int
    seed: int
    requests: Sequence[Request]
    graphs: GraphRequest
    validate: bool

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
        _require_room(widths, n_linkings, validate)
        return cls(count, seed_of(model.random_state), requests, graphs, validate)


def smoothness_of(model: Any) -> float:
    return number("0 or more", lambda value: value >= 0)("smoothness", model.smoothness)


def _require_room(widths: Sequence[int], n_linkings: int, validate: bool) -> None:
    link_bytes = 8 * sum((first + second) ** 2 for first, second in combinations(widths, 2))
    # All five folds, whatever the width: a choice made on a fifth of a few pairs is mostly luck.
    n_parts, fold_bytes = N_FOLDS if validate else 1, link_bytes * (1 + n_linkings)
    # The links and the sums that they are made of; pooled covariances, and the solver's workspace.
    require_local_memory(2 * n_parts * fold_bytes + 8 * sum(widths) ** 2 * (2 * n_parts + 6))
