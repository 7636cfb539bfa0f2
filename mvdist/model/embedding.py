"""The fitted model of a method that maps each view into one shared space."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from mvdist.arrays import Array, Mask, reciprocal
from mvdist.data.base import Corpus
from mvdist.features.maps import Chain, Confounding, FeatureMap, Projection, Rescale
from mvdist.features.search_space import SearchSpace
from mvdist.linalg.decompositions import eigh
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
    structure_covariances : dict of arrays (components, components), optional
        Between each view's scores on the rows of `structure`, if not as in `score_covariance`.
    score_covariance : array (views * components, views * components), optional
        Between all the scores, the first view's coming first. `predict` needs it.
    column_covariances : dict of arrays (columns, components), optional
        For each view, between its columns and its scores. `predict` needs them.
    target_slopes : dict of arrays (components, columns), optional
        For a view that the method itself regresses on the sum of the others' scores, the slopes.
        `predict` then uses them, and takes that view for its target by default.
    column_origins : dict of arrays (columns,), optional
        For a kernel model, each view's columns where its scores are 0, if not the training means.
    prediction_ridge : dict of float, optional
        For each view as the target, the ridge of `predict`'s regression on the others' scores.
    score_penalties : dict of arrays (components, components), optional
        For each view, what that ridge multiplies before it is added to its scores' covariance.
    chosen_space : SearchSpace, optional
        What `embed` and `match` use in place of the `weighted_space`. A method sets it for vectors
        of another kind, and `retrain` for vectors that agree with an earlier version's.
    """

    maps: dict[str, Chain]
    correlations: Array
    objective: Array
    cv_correlations: Array | None = None
    shrinkage_path: dict[str, dict[str, Any]] | None = None
    confounding: Confounding | None = None
    structure: Structure | None = None
    structure_covariances: dict[str, Array] | None = None
    score_covariance: Array | None = None
    column_covariances: dict[str, Array] | None = None
    target_slopes: dict[str, Array] | None = None
    column_origins: dict[str, Array] | None = None
    prediction_ridge: dict[str, float] | None = None
    score_penalties: dict[str, Array] | None = None
    chosen_space: SearchSpace | None = None

    @property
    def n_components(self) -> int:
        """How many components the fit kept."""
        return len(self.objective)

    @property
    def confounds(self) -> str | None:
        return self.confounding.confounds if self.confounding else None

    @property
    def search_space(self) -> SearchSpace:
        """The map from scores to the vectors that `embed` gives and `match` searches."""
        return self.chosen_space or self.weighted_space()

    def weighted_space(self) -> SearchSpace:
        """Return the space that weights each component by its correlation, held out if known."""
        views, trained, held_out = list(self.maps), self.correlations, self.cv_correlations
        optimism = 0 if held_out is None else trained - np.nan_to_num(held_out)
        if not (pairs := self.pair_correlations()):
            return SearchSpace.weighted(views, trained - optimism)
        # Some criteria for three or more views let a component run backwards in one of them.
        matrices = np.array([[pairs[a, b] for b in views] for a in views])
        leading = eigh(matrices.transpose(2, 0, 1))[1][:, :, -1].T
        signs = np.where(leading * leading[0] < 0, -1.0, 1.0)
        first, second = np.triu_indices(len(views), 1)
        turned = np.mean(matrices[first, second] * signs[first] * signs[second], axis=0)
        trained = np.where((signs < 0).any(axis=0), turned, trained)
        return SearchSpace.weighted(views, trained - optimism, signs)

    def pair_correlations(self) -> dict[tuple[str, str], Array]:
        """Return the training correlations (components,) of every two views, or {} if unknown."""
        if (covariance := self.score_covariance) is None:
            return {}
        positions = np.arange(len(covariance)).reshape(len(self.maps), -1)
        of_view = dict(zip(self.maps, positions, strict=True))
        scales = reciprocal(np.sqrt(np.diag(covariance).clip(min=0)))
        correlations = covariance * np.outer(scales, scales)
        return {(a, b): correlations[of_view[a], of_view[b]] for a, b in product(of_view, repeat=2)}

    @property
    def is_joint(self) -> bool:
        """Whether components are judged by all views at once, as `model.agreement` describes."""
        return False

    @property
    def is_by_cluster(self) -> bool:
        """Whether each component holds only within a cluster, as `model.agreement` describes."""
        return False

    def compared_correlations(self) -> dict[tuple[str, str], Array]:
        """Return each pair's training correlations of its `compared_scores`, or {} if unknown."""
        return self.pair_correlations()

    def has_components(self) -> dict[str, Mask]:
        """Return which components (components,) each view has. By default, that is all of them."""
        return dict.fromkeys(self.maps, np.ones(self.n_components, bool))

    def counterparts(self, other: "Embedding") -> dict[str, Array]:
        """Say which of these components stands for which of another fit's, to compare the two.

        Returns, for each view, the matrix (components, the other's components) of 0 and 1 that
        puts its scores in the other's order. By default components correspond by their numbers.
        """
        return dict.fromkeys(self.maps, np.eye(self.n_components, other.n_components))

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
        scorer = Scorer.matching(self.maps, self.views, corpus, self.confounding)
        return replace(scorer, preprocessing=self.preprocessing_for(corpus))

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
            structure_covariances=self.structure_covariances
            and _times(self.structure_covariances, np.outer(signs, signs)),
            score_covariance=(
                None if covariance is None else covariance * np.outer(every_sign, every_sign)
            ),
            target_slopes=self.target_slopes and _times(self.target_slopes, signs[:, None]),
            column_covariances=self.column_covariances and _times(self.column_covariances, signs),
            score_penalties=self.score_penalties
            and _times(self.score_penalties, np.outer(signs, signs)),
            chosen_space=self.chosen_space and self.chosen_space.flipped(signs),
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
