"""Canonical correlation analysis of views that are paired by class."""

from copy import copy
from dataclasses import replace
from functools import reduce as fold
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, warn
from mvdist.fitting.correlation import build_embedding, tune_and_solve
from mvdist.fitting.fold_moments import require_room
from mvdist.fitting.objective import Objective, linear_requests
from mvdist.linalg.covariance import Array, mean_pair_correlations
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.methods.clustering.class_pairs import by_fold, class_moments, of_pairs, validation
from mvdist.model.parameters import PerView
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags
from mvdist.model.unpaired import labelled_corpus
from mvdist.reductions.mapped import Mapped

_PERFECT = 1 - 1e-9


class ClusterCCA(SharedSpace):
    """Ridge CCA of two views over all pairs of rows that share a class (Rasiwasia and others).

    Rows need a label and no partner. `y` has a label a row, or it is a list or dict with an array
    for each view, and then the views may differ in length. It takes two passes, validation
    included. `correlations_` and `cv_correlations_` are over the same pairs.

    Parameters
    ----------
    n_components : how many components to keep, at most one less than the classes
    shrinkage, scale, random_state : as for `RidgeCCA`

    Attributes
    ----------
    classes_ : the labels that have rows in both views
    shrinkage_, scale_, ranks_ : for each view. `SharedSpace` lists the other attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> table, species = load_iris(return_X_y=True)
    >>> sepals, petals = table[::2, :2], table[1::3, 2:]
    >>> ClusterCCA(1).fit([sepals, petals], [species[::2], species[1::3]]).classes_
    [0, 1, 2]
    """

    tags = Tags(two_views_only=True, partial_rows=True, needs_labels=True)

    def __init__(
        self,
        n_components: int = 2,
        *,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.scale = scale
        self.random_state = random_state

    def fit(self, views: Views, y: Any = None, *, groups: Any = None) -> Self:
        """Fit to views and their labels, or to a corpus that has labels."""
        return super().fit(labelled_corpus(views, y, groups))

    def _check_views(self, corpus: Corpus) -> None:
        # Views with no id in common are what this method is for.
        trusted = copy(corpus)
        trusted.pairing_error = None
        super()._check_views(trusted)

    def correlations(self, views: Views, y: Any = None) -> Array:
        """Over the pairs that share a class if there are labels, and else row by row."""
        check_is_fitted(self)
        known = self._new_rows(views)
        corpus = labelled_corpus(known, y)
        maps = self._scorer(corpus).maps
        if not corpus.has_labels or len(maps) < 2:
            return super().correlations(corpus)
        moments, _ = class_moments(corpus, dict.fromkeys(maps, self.n_components_))
        spreads = reduce(corpus, list(maps), Mapped(moments, maps), "Scoring")
        identity = [np.eye(self.n_components_)] * 2
        return mean_pair_correlations(of_pairs(spreads, moments)[1].of_scores(identity))

    def score(self, views: Views, y: Any = None) -> float:
        """The mean of `correlations(views, y)`."""
        return float(np.mean(self.correlations(views, y)))

    def _settings(self, corpus: Corpus) -> tuple[Objective, int]:
        if len(corpus.views) != 2:
            raise InputError(f"ClusterCCA takes two views, but got {len(corpus.views)}")
        requests = linear_requests(corpus.views, self.shrinkage, self.scale)
        objective = Objective.checked(
            requests, sum_of_covariances, self.n_components, self.random_state
        )
        width = sum(spec.width for spec in corpus.views.values())
        n_folds = require_room(width, corpus.n_rows, objective.validate)
        if not corpus.has_labels:
            raise InputError("ClusterCCA needs labels, as in fit([X, Y], y), or ingest's --label")
        return objective, n_folds

    def _fit(self, corpus: Corpus, settings: tuple[Objective, int]) -> None:
        asked, n_folds = settings
        widths = {view: spec.width for view, spec in corpus.views.items()}
        moments, self.n_rows_ = class_moments(corpus, widths)
        folds = by_fold(corpus, moments, asked.seed, n_folds)
        mean, covariance = of_pairs(fold(moments.merge, folds.parts), moments)
        self.classes_ = list(moments.classes)
        objective = replace(asked, n_components=min(asked.n_components, len(self.classes_) - 1))
        solved = tune_and_solve(
            covariance, objective, lambda: validation(folds, moments, n_folds, objective)
        )
        unshrunk = not any(own.shrinkage for own in solved.settings)
        if unshrunk and solved.solution.objective[0] > _PERFECT:
            raise InputError(
                "without shrinkage both views tell the classes apart perfectly, as even pure noise "
                "does with as many columns as rows; leave shrinkage at 'auto'"
            )
        self.n_rows_left_out_ = corpus.n_rows - self.n_rows_
        if self.n_rows_left_out_:
            warn(
                f"left out {self.n_rows_left_out_:,} of {corpus.n_rows:,} rows, which have no "
                "label or no row of their class in the other view"
            )
        vars(self).update(build_embedding(objective, solved, mean, self.n_rows_, corpus).state())
        if self.n_components_ == objective.n_components < asked.n_components:
            warn(
                f"kept {self.n_components_} of the {asked.n_components} components asked for: "
                f"there are {len(self.classes_)} classes"
            )
