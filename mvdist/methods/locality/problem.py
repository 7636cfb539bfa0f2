"""Ridge CCA on a graph's edges, with the graph and the ridge chosen on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mvdist.arrays import Array, Codes, reciprocal
from mvdist.compute.partner_ranks import partner_ranks
from mvdist.data.block import Block
from mvdist.features.maps import Projection, Rescale
from mvdist.fitting.correlation import RidgeFit, solve
from mvdist.fitting.fold_moments import FoldMoments
from mvdist.fitting.objective import Objective
from mvdist.fitting.ridge_choice import RidgeChoice
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.scaling import column_factors
from mvdist.methods.locality.edges import EdgeSums, LandmarkGraph, SumEdges
from mvdist.reductions.folds import fold_numbers
from mvdist.selection.folds import NO_FOLDS, FoldSet
from mvdist.selection.search import best
from mvdist.selection.tuning import RidgeSearch, shrinkage_paths, tune_among
from mvdist.selection.validation import RidgeValidation

_NEIGHBOURHOODS = 10, 50, 250


@dataclass(frozen=True)
class LocalProblem:
    """What a fit knows before its pass over the edges.

    Attributes
    ----------
    moments : of the rows themselves, by fold
    landmarks : a sample of the complete rows
    only_shared : as in `SumEdges`
    """

    objective: Objective
    moments: FoldMoments
    landmarks: Block
    only_shared: bool

    def edge_reduction(self, n_neighbors: int) -> SumEdges:
        """Return the reduction over the graphs that join each row to so many landmarks."""
        graphs = {
            view: LandmarkGraph.of(self.landmarks.values[view], scaling, n_neighbors)
            for view, scaling in self._scalings.items()
        }
        return SumEdges(graphs, self._landmark_folds, self.objective.seed, self.only_shared)

    def choose_n_neighbors(self) -> int:
        """Return the number under which held-out landmarks come nearest to their partners.

        Their correlation would not do: joining all rows gives CCA, which maximises that.
        """
        n_others = max(1, len(self.landmarks) - 1)
        counts = [n_others, *(count for count in _NEIGHBOURHOODS[::-1] if count < n_others)]
        return best(counts, self._partner_score)

    def solve(self, summing: SumEdges, edges: EdgeSums, chose_neighbors: bool) -> RidgeFit:
        """Solve on all edges, with any open shrinkage chosen first. Scores get unit variance."""
        objective, of_edges = self.objective, self._edge_covariance(summing, edges)
        if objective.validate:
            validation = self._validation.with_training(of_edges)
            requests = list(objective.requests.values())
            _, settings, validated = tune_among([validation], requests)
            # On few rows, the folds flatter a neighbourhood that they chose.
            is_flattered = chose_neighbors and validation.folds.is_nested
            choice = RidgeChoice(
                objective.n_components,
                settings,
                validated=None if is_flattered else validated,
                paths=shrinkage_paths(validation, requests),
            )
        else:
            choice = RidgeChoice(objective.n_components, objective.fixed_settings())
        fit = solve(of_edges(NO_FOLDS), objective, choice)
        weights = self._of_unit_variance(fit.solution.weights)
        return fit._replace(solution=replace(fit.solution, weights=weights))

    def _partner_score(self, n_neighbors: int) -> float:
        """Minus the mean logarithm of the partners' ranks, in fits to the other landmarks."""
        summing = self.edge_reduction(n_neighbors)
        of_edges = self._edge_covariance(summing, summing.summarise(self.landmarks))
        validation = self._validation.with_training(of_edges)
        search = RidgeSearch(validation, list(self.objective.requests.values()))
        fits = validation.fold_fits(search.settings(search.common_point()), validation.n_components)
        # A rank of 1 to start with, as a few landmarks may all miss the scored folds.
        ranks = [np.ones((2, 1), np.intp)]
        for fold, fit in fits.items():
            rows = self.landmarks.take(self._landmark_folds == fold).values
            by_view = zip(self._scalings.items(), self._of_unit_variance(fit.weights), strict=True)
            scores = (Projection(by.shift, weights)(rows[view]) for (view, by), weights in by_view)
            ranks.append(partner_ranks(*scores))
        return -float(np.log(np.hstack(ranks)).mean())

    def _edge_covariance(
        self, summing: SumEdges, edges: EdgeSums
    ) -> Callable[[FoldSet], Covariance]:
        """Return what gives the edges' covariance without some folds, in the columns' units."""
        units = reciprocal(np.concatenate([by.factors for by in self._scalings.values()]))
        factors, whole = np.outer(units, units) / max(1, edges.counts[2]), self.moments.covariance()
        return lambda left_out: replace(whole, matrix=summing.scatter(edges, left_out) * factors)

    def _of_unit_variance(self, weights: Sequence[Array]) -> list[Array]:
        variances = np.einsum("kvv->vk", self.moments.covariance().of_scores(weights))
        return list(map(np.multiply, weights, reciprocal(np.sqrt(variances))))

    @cached_property
    def _scalings(self) -> dict[str, Rescale]:
        covariance, mean = self.moments.covariance(), self.moments.moments.mean
        return {
            view: Rescale(
                mean[covariance.span(index)],
                column_factors(covariance.deviations(index), request.scale or False),
            )
            for index, (view, request) in enumerate(self.objective.requests.items())
        }

    @cached_property
    def _landmark_folds(self) -> Codes:
        return fold_numbers(self.landmarks.fold_keys(), self.objective.seed).astype(np.intp)

    @cached_property
    def _validation(self) -> RidgeValidation:
        return self.objective.validation(self.moments)
