"""How alike two rows are in a model's shared space. Every similarity is an inner product."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvdist.arrays import Array, reciprocal
from mvdist.compute.neighbours import ProductSearch
from mvdist.errors import InputError
from mvdist.linalg.decompositions import eigh
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import one_of
from mvdist.model.shared_space import SharedSpace

SIMILARITIES = ("auto", "weighted", "distance", "cosine")
N_HUB_REFERENCES = 5000
# If the weight lies on so few components, their lengths are needed too, which a cosine drops.
_FEW_COMPONENTS = 5
# One perfect component must not silence all the others.
_HIGHEST_CORRELATION = 0.99
_HUB_NEIGHBOURS = 10
_FEWEST_REFERENCES = 100


@dataclass(frozen=True)
class Similarity:
    """Turns scores into vectors whose inner products are the similarity of this `kind`.

    `factors` multiply each view's scores. If there are `references`, which are typical queries,
    the rows that are near to many of them (hubs) are marked down.
    """

    kind: str
    factors: dict[str, Array]
    references: Array | None = None

    @classmethod
    def of(cls, model: SharedSpace, kind: str) -> "Similarity":
        require_components(model)
        asked = one_of(*SIMILARITIES)("similarity", kind)
        correlations, signs = _strengths(model.fitted_)
        squares = correlations / (1 - correlations**2)
        if asked == "cosine" or not squares.any():
            squares = np.ones(model.n_components_)
        weights, few = np.sqrt(squares), squares.sum() ** 2 / (squares @ squares) < _FEW_COMPONENTS
        kind = asked or ("distance" if few else "weighted")
        return cls(kind, dict(zip(model.maps_, signs * weights, strict=True)))

    def against_hubs(self, view: str, scores: Array) -> "Similarity":
        """Return one in which rows lose half their mean similarity to the nearest such queries."""
        if len(scores) < _FEWEST_REFERENCES:
            raise InputError(
                f"finding hubs takes at least {_FEWEST_REFERENCES} rows of {view!r}, but got "
                f"{len(scores)}"
            )
        return replace(self, references=self.queries(view, scores))

    def queries(self, view: str, scores: Array) -> Array:
        """Return the vectors of rows that seek others."""
        vectors, ones = self._vectors(view, scores), np.ones(len(scores))
        if self.kind == "distance":
            vectors = np.column_stack([2 * vectors, -ones, -np.sum(vectors**2, axis=1)])
        return vectors if self.references is None else np.column_stack([vectors, ones])

    def gallery(self, view: str, scores: Array) -> Array:
        """Return the vectors of rows that are sought."""
        vectors, ones = self._vectors(view, scores), np.ones(len(scores))
        if self.kind == "distance":
            vectors = np.column_stack([vectors, np.sum(vectors**2, axis=1), ones])
        if self.references is None:
            return vectors
        search = ProductSearch(vectors, _HUB_NEIGHBOURS, np.int8)
        search.add(self.references, np.zeros(len(self.references), np.int8))
        return np.column_stack([vectors, -search.best.products.mean(axis=1) / 2])

    def _vectors(self, view: str, scores: Array) -> Array:
        vectors = scores * self.factors[view]
        if self.kind != "distance":
            vectors *= reciprocal(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))[:, None]
        return vectors


def pair_correlations(embedding: Embedding) -> dict[tuple[str, str], Array]:
    """Return the training correlations (components,) of every two views, or {} if unknown."""
    if (covariance := embedding.score_covariance) is None:
        return {}
    positions = np.arange(len(covariance)).reshape(len(embedding.maps), -1)
    of_view = dict(zip(embedding.maps, positions, strict=True))
    scales = reciprocal(np.sqrt(np.diag(covariance).clip(min=0)))
    correlations = covariance * np.outer(scales, scales)
    return {(a, b): correlations[of_view[a], of_view[b]] for a, b in product(of_view, repeat=2)}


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


def _strengths(embedding: Embedding) -> tuple[Array, Array]:
    """Return each component's correlation, held out if known, and its signs (views, components).

    Some criteria for three or more views let a component run backwards in one of them.
    """
    views, trained, held_out = (
        list(embedding.maps),
        embedding.correlations,
        embedding.cv_correlations,
    )
    optimism = 0 if held_out is None else trained - np.nan_to_num(held_out)
    signs = np.ones((len(views), embedding.n_components))
    if pairs := pair_correlations(embedding):
        matrices = np.array([[pairs[a, b] for b in views] for a in views])
        leading = eigh(matrices.transpose(2, 0, 1))[1][:, :, -1].T
        signs = np.where(leading * leading[0] < 0, -1.0, 1.0)
        first, second = np.triu_indices(len(views), 1)
        turned = np.mean(matrices[first, second] * signs[first] * signs[second], axis=0)
        trained = np.where((signs < 0).any(axis=0), turned, trained)
    return np.clip(trained - optimism, 0, _HIGHEST_CORRELATION), signs
