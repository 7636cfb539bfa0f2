"""The vectors that `match` searches, `embed` returns and `export` describes, made from scores."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, reciprocal
from mvdist.errors import InputError
from mvdist.records import storable

Metric = Literal["cosine", "euclidean", "hamming"]

# If the weight lies on so few components, their lengths are needed too, which a cosine drops.
_FEW_COMPONENTS = 5
# One perfect component must not silence all the others.
_HIGHEST_CORRELATION = 0.99


@storable("search_space")
@dataclass(frozen=True)
class SearchSpace:
    """Turns each view's scores (rows, components) into vectors that are compared across views.

    Attributes
    ----------
    metric : {"cosine", "euclidean", "hamming"}
        How two vectors are compared. With "hamming" only their signs are kept.
    factors : dict of arrays (components,)
        For each view, what its scores are multiplied by.
    rotation : array (components, width), optional
        Applied to every view's weighted scores. Its rows or its columns are orthonormal.
    target : str, optional
        The view whose own space this is, if the user brought it, such as an encoder's. The other
        views then only supply queries.
    """

    metric: Metric
    factors: dict[str, Array]
    rotation: Array | None = None
    target: str | None = None

    @classmethod
    def weighted(
        cls, views: Iterable[str], correlations: Array, signs: Array | None = None
    ) -> Self:
        """Return the default space for components with these correlations (components,).

        A component of correlation r is multiplied by sqrt(r / (1 - r²)), its weight in the
        likelihood that two normal scores are a pair. `signs` (views, components) are -1 where a
        component runs backwards in a view.
        """
        correlations = np.clip(np.nan_to_num(correlations), 0, _HIGHEST_CORRELATION)
        squares = correlations / (1 - correlations**2)
        if not squares.any():
            squares = np.ones(len(correlations))
        are_few = squares.sum() ** 2 < _FEW_COMPONENTS * (squares @ squares)
        factors = {
            view: np.sqrt(squares) * (1 if signs is None else signs[position])
            for position, view in enumerate(views)
        }
        return cls("euclidean" if are_few else "cosine", factors)

    @property
    def rotatable(self) -> bool:
        """Whether the vectors may be turned, which those in a view's own space may not."""
        return self.target is None

    @property
    def width(self) -> int:
        """How many numbers a vector has, or how many bits a code has."""
        if self.rotation is None:
            return len(next(iter(self.factors.values())))
        return self.rotation.shape[1]

    def coordinates(self, view: str, scores: Array) -> Array:
        """Return the weighted and rotated scores (rows, width). This step is linear."""
        weighted = scores * self.factors[view]
        return weighted if self.rotation is None else weighted @ self.rotation

    def vectors(self, view: str, scores: Array) -> Array:
        """Return vectors (rows, width) whose Euclidean distances rank as the metric does.

        For a cosine they have unit length. Bits are -1/2 or 1/2, so that a squared distance is the
        Hamming distance. A row of NaN stays so.
        """
        coordinates = self.coordinates(view, scores)
        if self.metric == "hamming":
            return np.heaviside(coordinates, 0) - 0.5
        if self.metric == "cosine":
            lengths = np.sqrt(np.einsum("ij,ij->i", coordinates, coordinates))
            coordinates *= reciprocal(lengths)[:, None]
        return coordinates

    def embed(self, view: str, scores: Array) -> NDArray[Any]:
        """Return the `vectors` as an index stores them: float32, or eight bits to a uint8."""
        vectors = self.vectors(view, scores)
        if self.metric != "hamming":
            return vectors.astype(np.float32)
        if np.isnan(vectors).any():
            raise InputError(
                f"some rows lack the view {view!r} or its confounds, and no code can say so; leave "
                "them out, or use write_vectors (mvdist embed), which writes nulls for them"
            )
        return np.packbits(vectors > 0, axis=1)

    def flipped(self, signs: Array) -> Self:
        """Return the space for scores whose components have been multiplied by these signs."""
        if self.rotation is None:
            return self
        return replace(self, rotation=signs[:, None] * self.rotation)
