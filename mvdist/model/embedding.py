"""The fitted model of a method that maps each view into one shared space."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import Corpus
from mvdist.features.maps import Chain, Confounding, FeatureMap, Projection, Rescale
from mvdist.linalg.structure import Structure
from mvdist.model.fitted import FittedModel
from mvdist.model.scores import Scorer


@dataclass(frozen=True, kw_only=True, eq=False)
class Embedding(FittedModel):
    """A map from each view's rows to scores, and what is known of those scores.

    A method with more fitted parts than these subclasses it, and extends `flipped` for those that
    change sign with a component.

    Attributes
    ----------
    maps : dict of Chain
        For each view, the steps from its rows to their scores (rows, components).
    correlations : array (components,)
        Pearson correlations of the training scores, averaged over pairs of views.
    objective : array (components,)
        What the method maximises.
    cv_correlations : array (components,), optional
        The correlations on held-out rows, if anything was chosen on them.
    shrinkage_path : dict, optional
        For each view whose ridge was tuned, the values tried, as the columns of a table.
    confounding : Confounding, optional
        The confounds' part in the scores or in the columns, which scoring subtracts.
    structure : dict of dicts of arrays (columns, components), optional
        For each view and each view's scores, their correlations, as far as the fit gives them.
    score_covariance : array (views * components, views * components), optional
        Between all the scores, the first view's coming first. `predict` needs it.
    column_covariances : dict of arrays (columns, components), optional
        For each view, between its columns and its scores. `predict` needs them.
    column_origins : dict of arrays (columns,), optional
        For a kernel model, each view's columns where its scores are 0, if not the training means.
    """

    maps: dict[str, Chain]
    correlations: Array
    objective: Array
    cv_correlations: Array | None = None
    shrinkage_path: dict[str, dict[str, Any]] | None = None
    confounding: Confounding | None = None
    structure: Structure | None = None
    score_covariance: Array | None = None
    column_covariances: dict[str, Array] | None = None
    column_origins: dict[str, Array] | None = None

    @property
    def n_components(self) -> int:
        """How many components the fit kept."""
        return len(self.objective)

    @property
    def confounds(self) -> str | None:
        return self.confounding.confounds if self.confounding else None

    def state(self) -> dict[str, Any]:
        return super().state() | {"n_components_": self.n_components}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return super().from_state({name: state[name] for name in state if name != "n_components_"})

    def with_details(self, **details: Any) -> Self:
        """Return a copy that also reports these values, each as the estimator's `name_`."""
        return replace(self, details={**self.details, **details})

    def linear_weights(self) -> dict[str, Array]:
        """Return each view's (columns, components), if its map is one projection."""
        return {view: chain.steps[0].weights for view, chain in self.maps.items()}  # type: ignore[attr-defined]

    def scorer(self, corpus: Corpus) -> Scorer:
        """Return what scores this corpus's blocks, whichever views and column order it has."""
        return Scorer.matching(self.maps, self.views, corpus, self.confounding)

    def training_means(self, view: str) -> Array:
        """A linear model keeps the means in its projections."""
        first = self.maps[view].steps[0] if view in self.maps else None
        if self.confounding and view == self.confounds:
            first = next(iter(self.confounding.maps.values()), None)
        if view not in (self.column_means or {}) and isinstance(first, Projection):
            return first.mean
        return super().training_means(view)

    def flipped(self, signs: Array) -> Self:
        """Return a copy with each component multiplied by its sign, 1 or -1, in every view."""
        covariance, every_sign = self.score_covariance, np.tile(signs, len(self.maps))
        return replace(
            self,
            maps={view: _flipped_chain(chain, signs) for view, chain in self.maps.items()},
            confounding=self.confounding and _flipped_confounding(self.confounding, signs),
            structure=self.structure
            and {view: _times(by_scores, signs) for view, by_scores in self.structure.items()},
            score_covariance=(
                None if covariance is None else covariance * np.outer(every_sign, every_sign)
            ),
            column_covariances=self.column_covariances and _times(self.column_covariances, signs),
        )


def _times(arrays: Mapping[str, Array], signs: Array) -> dict[str, Array]:
    return {name: array * signs for name, array in arrays.items()}


def _flipped_confounding(confounding: Confounding, signs: Array) -> Confounding:
    maps = {view: _flipped_map(part, signs) for view, part in confounding.maps.items()}
    return replace(confounding, maps=maps)


def _flipped_map(part: FeatureMap, signs: Array) -> FeatureMap:
    if isinstance(part, Projection):
        return Projection(part.mean, part.weights * signs)
    return _flipped_chain(part if isinstance(part, Chain) else Chain((part,)), signs)


def _flipped_chain(chain: Chain, signs: Array) -> Chain:
    """The signs go into the last projection if they can, so that `weights_` shows them."""
    steps = list(chain.steps)
    for index, step in reversed(list(enumerate(steps))):
        if isinstance(step, Projection):
            steps[index] = Projection(step.mean, step.weights * signs)
            return Chain(tuple(steps))
        if not isinstance(step, Rescale):
            break
        steps[index] = Rescale(step.shift * signs, step.factors)
    return Chain((*chain.steps, Rescale(np.zeros(len(signs)), signs)))
