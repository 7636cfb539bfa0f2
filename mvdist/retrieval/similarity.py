"""How alike two rows are in a model's shared space. Every similarity is an inner product."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvdist.compute.neighbours import ProductSearch
from mvdist.errors import InputError, listing
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.linalg.decompositions import eigh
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
    """`factors` multiply each view's scores. `references` are queries that show up the hubs."""

    kind: str
    factors: dict[str, Array]
    references: Array | None = None

    @classmethod
    def of(cls, model: Any, kind: str) -> "Similarity":
        require_shared_space(model)
        asked = one_of(*SIMILARITIES)("similarity", kind)
        correlations, signs = _strengths(model)
        squares = correlations / (1 - correlations**2)
        if asked == "cosine" or not squares.any():
            squares = np.ones(model.n_components_)
        weights, few = np.sqrt(squares), squares.sum() ** 2 / (squares @ squares) < _FEW_COMPONENTS
        kind = asked or ("distance" if few else "weighted")
        return cls(kind, dict(zip(model.maps_, signs * weights, strict=True)))

    def against_hubs(self, view: str, scores: Array) -> "Similarity":
        """Rows lose half of their mean similarity to the nearest of these queries."""
        if len(scores) < _FEWEST_REFERENCES:
            raise InputError(
                f"finding hubs takes at least {_FEWEST_REFERENCES} rows of {view!r}, but got "
                f"{len(scores)}"
            )
        return replace(self, references=self.queries(view, scores))

    def queries(self, view: str, scores: Array) -> Array:
        vectors, ones = self._vectors(view, scores), np.ones(len(scores))
        if self.kind == "distance":
            vectors = np.column_stack([2 * vectors, -ones, -np.sum(vectors**2, axis=1)])
        return vectors if self.references is None else np.column_stack([vectors, ones])

    def gallery(self, view: str, scores: Array) -> Array:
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


def require_shared_space(model: Any) -> None:
    if not isinstance(model, SharedSpace):
        raise InputError(
            f"this takes a shared space, such as RidgeCCA fits, not {other_model(model)}"
        )
    check_is_fitted(model)
    if not model.n_components_:
        raise InputError("the model has no components: it found nothing that the views share")


def other_model(model: Any) -> str:
    wraps = "; pass its estimator_, with the views apart" * hasattr(model, "estimator_")
    return f"a {type(model).__name__}{wraps}"


def require_view(model: SharedSpace, role: str, view: Any) -> None:
    if not (isinstance(view, str) and view in model.maps_):
        raise InputError(f"{role} must name one of the views {listing(model.maps_)}, got {view!r}")


def _strengths(model: SharedSpace) -> tuple[Array, Array]:
    """Each component's correlation, held out if known, and its sign in each view.

    Some criteria for three or more views let a component run backwards in one of them.
    """
    n_views, count = len(model.maps_), model.n_components_
    trained, signs = model.correlations_, np.ones((n_views, count))
    optimism = trained - np.nan_to_num(getattr(model, "cv_correlations_", trained))
    if (covariance := getattr(model, "score_covariance_", None)) is not None:
        scales = reciprocal(np.sqrt(np.diag(covariance).clip(min=0)))
        pairs = (covariance * np.outer(scales, scales)).reshape(n_views, count, n_views, count)
        by_component = np.einsum("ikjk->kij", pairs)
        leading = eigh(by_component)[1][:, :, -1].T
        signs = np.where(leading * leading[0] < 0, -1.0, 1.0)
        first, second = np.triu_indices(n_views, 1)
        trained = np.mean(by_component[:, first, second].T * signs[first] * signs[second], axis=0)
    return np.clip(trained - optimism, 0, _HIGHEST_CORRELATION), signs
