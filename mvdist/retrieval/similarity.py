"""How alike two rows are in a model's shared space. Every similarity is an inner product."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvdist.arrays import Array
from mvdist.compute.neighbours import ProductSearch
from mvdist.errors import InputError, warn
from mvdist.features.search_space import SearchSpace
from mvdist.model.parameters import one_of
from mvdist.model.shared_space import SharedSpace

SIMILARITIES = ("auto", "weighted", "distance", "cosine")
N_HUB_REFERENCES = 5000
_HUB_NEIGHBOURS = 10
_FEWEST_REFERENCES = 100


@dataclass(frozen=True)
class Similarity:
    """Turns scores into vectors whose inner products are their cosines, or minus their distances.

    The distances are squared Euclidean or Hamming ones, by the metric of the `space`. If there are
    `references`, which are typical queries, the rows that are near to many of them (hubs) are
    marked down.
    """

    space: SearchSpace
    references: Array | None = None
    breaks_ties: bool = False

    @classmethod
    def of(cls, model: SharedSpace, kind: str) -> "Similarity":
        """Return one of the `SIMILARITIES`. "auto" compares the vectors that `embed` gives."""
        require_components(model)
        if model.fitted_.is_by_cluster:
            warn(
                "a search does not know a pair's cluster, so it uses only the mixture's "
                "pooled_correlations_; to match within a cluster, fit RidgeCCA to its rows"
            )
        if not (asked := one_of(*SIMILARITIES)("similarity", kind)):
            return cls(model.fitted_.search_space)
        factors = model.fitted_.weighted_space().factors
        if asked == "cosine":
            factors = {view: np.copysign(1, weights) for view, weights in factors.items()}
        return cls(SearchSpace("euclidean" if asked == "distance" else "cosine", factors))

    @property
    def kind(self) -> str:
        """Its name: "weighted", "distance", "cosine" or "hamming"."""
        if self.space.metric != "cosine":
            return "distance" if self.space.metric == "euclidean" else "hamming"
        is_plain = all((np.abs(weights) == 1).all() for weights in self.space.factors.values())
        return "cosine" if is_plain else "weighted"

    def against_hubs(self, view: str, scores: Array) -> "Similarity":
        """Return one in which rows lose half their mean similarity to the nearest such queries."""
        if len(scores) < _FEWEST_REFERENCES:
            raise InputError(
                f"finding hubs takes at least {_FEWEST_REFERENCES} rows of {view!r}, but got "
                f"{len(scores)}"
            )
        return replace(self, references=self.queries(view, scores))

    def with_ties_broken(self) -> "Similarity":
        """Return one that puts binary codes at equal distances in an arbitrary order.

        Most codes tie with others, so a measure that counts ties against them would understate
        what `match` finds. Copies of a row still tie.
        """
        return replace(self, breaks_ties=self.space.metric == "hamming")

    def queries(self, view: str, scores: Array) -> Array:
        """Return the vectors of rows that seek others."""
        vectors, ones = self.space.vectors(view, scores), np.ones(len(scores))
        if self.space.metric != "cosine":
            vectors = np.column_stack([2 * vectors, -ones, -np.sum(vectors**2, axis=1)])
        return vectors if self.references is None else np.column_stack([vectors, ones])

    def gallery(self, view: str, scores: Array) -> Array:
        """Return the vectors of rows that are sought."""
        vectors, ones = self.space.vectors(view, scores), np.ones(len(scores))
        if self.space.metric != "cosine":
            lengths = np.sum(vectors**2, axis=1)
            if self.breaks_ties:
                # Far less than a bit, unrelated to any query, and unmoved by rounding.
                lengths += 0.01 * np.sin(1e4 * scores.sum(axis=1))
            vectors = np.column_stack([vectors, lengths, ones])
        if self.references is None:
            return vectors
        search = ProductSearch(vectors, _HUB_NEIGHBOURS, np.int8)
        search.add(self.references, np.zeros(len(self.references), np.int8))
        return np.column_stack([vectors, -search.best.products.mean(axis=1) / 2])


def require_components(model: SharedSpace) -> None:
    """Raise unless this is a fitted shared space with at least one component."""
    if not isinstance(model, SharedSpace):
        got = describe_non_model(model)
        raise InputError(f"this takes a shared space, such as RidgeCCA fits, but got {got}")
    check_is_fitted(model)
    if not model.n_components_:
        raise InputError("the model has no components: it found nothing that the views share")


def describe_non_model(value: object) -> str:
    """Return words for what a user passed in place of a model."""
    if isinstance(value, type):
        return "a class"
    wraps = "; pass its estimator_, with the views apart" * hasattr(value, "estimator_")
    return f"a {type(value).__name__}{wraps}"
