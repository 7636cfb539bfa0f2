"""What all the candidates of one fit share. A pass is made when one first needs it, and once."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, cached_property, lru_cache

import numpy as np

from mvdist.data.base import Corpus
from mvdist.errors import InputError
from mvdist.features.nystroem import Nystroem
from mvdist.linalg.blas import threads_for
from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.decompositions import eigvalsh
from mvdist.linalg.scaling import Scale, column_factors
from mvdist.linalg.whitening import spectrum
from mvdist.methods.semi_paired.anchor_graphs import anchor_neighbourhoods
from mvdist.methods.semi_paired.evidence import Evidence
from mvdist.methods.semi_paired.exact_graphs import exact_neighbourhoods
from mvdist.methods.semi_paired.links import Links, of_folds, pool
from mvdist.methods.semi_paired.matching import Candidates
from mvdist.methods.semi_paired.neighbourhoods import GraphName, Neighbourhoods
from mvdist.methods.semi_paired.plan import Plan
from mvdist.methods.semi_paired.recipes import Recipe, Spread, solve_recipe
from mvdist.methods.semi_paired.samples import MOST_EXACT_ROWS, USUAL_EXACT_ROWS, Samples
from mvdist.reductions.folds import N_FOLDS

# Standardising columns whose deviations are this alike would change next to nothing.
_ALIKE = 1.5
# Rows are matched on at least this many components: on few, a match only repeats the model. The
# weak ones are mostly noise, so each counts as much as this power of its objective.
_MATCHING_COMPONENTS = 50
_MATCHING_POWER = 4
# The solver alternates between the thread pools of NumPy and SciPy, which slow each other.
_WORTH_THREADS = 1500

Fit = tuple[list[Array], Array]


class Study:
    """With `maps`, a view's scale has been applied before its kernel."""

    def __init__(
        self,
        corpus: Corpus,
        plan: Plan,
        samples: Samples,
        maps: Mapping[str, Nystroem] | None = None,
    ) -> None:
        self.corpus, self.plan, self.samples = corpus, plan, samples
        self.evidence = Evidence(corpus, maps or {}, plan.seed, N_FOLDS * plan.validate)
        self._spread = cache(self._measure_spread)
        self._pooled = lru_cache(N_FOLDS)(self._pool)
        self._fit = cache(self._solve)

    @cached_property
    def scale_options(self) -> list[tuple[Scale, ...]]:
        options: list[tuple[Scale, ...]] = []
        for request, covariance in zip(self.plan.requests, self.evidence.covariances, strict=True):
            deviations = covariance.deviations(0)
            alike = deviations.max() < _ALIKE * deviations[deviations > 0].min()
            # Without shrinkage, a scale that the user gave still decides who is a neighbour.
            scales = request.scales if request.scale is None else (request.scale,)
            options.append((True,) if alike and scales == (True, "view") else scales)
        return options

    @cached_property
    def ranks(self) -> list[int]:
        return [
            min(own.n_rows - 1, spectrum(own.matrix, column_factors(own.deviations(0), True)).rank)
            for own in self.evidence.covariances
        ]

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods:
        request = self.plan.graphs
        needs = (self.evidence, self.samples, self.scale_options, request)
        longest = max(covariance.n_rows for covariance in self.evidence.covariances)
        if request.route == "anchors" or (request.route is None and longest > USUAL_EXACT_ROWS):
            return anchor_neighbourhoods(self.corpus, *needs)
        if longest > MOST_EXACT_ROWS:
            raise InputError(
                f"graph='exact' takes up to {MOST_EXACT_ROWS:,} rows a view, but one has "
                f"{longest:,}; use graph='anchors'"
            )
        return exact_neighbourhoods(*needs)

    def fit(self, recipe: Recipe, left_out: Collection[int] = ()) -> Fit:
        """Weights and objective, from a fit that does not know the pairings in these folds."""
        return self._fit(recipe, frozenset(left_out), self.plan.n_components)

    def matches(self, recipe: Recipe, left_out: frozenset[int] = frozenset()) -> Links:
        """The unpaired rows that the previous round finds to be each other's nearest."""
        count = max(self.plan.n_components, _MATCHING_COMPONENTS)
        weights, objective = self._fit(replace(recipe, rounds=recipe.rounds - 1), left_out, count)
        emphasis = (objective / objective[:1]) ** _MATCHING_POWER
        return self._candidates.matches([own * emphasis for own in weights], left_out)

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates(self.evidence, self.samples)

    def _solve(self, recipe: Recipe, left_out: frozenset[int], count: int) -> Fit:
        graphs = graph_names(recipe)
        roughness = [self.neighbourhoods.roughness[name] for name in graphs]
        linking = graphs if recipe.terms.shared_neighbours else ()
        pooled, balance = self._pooled(linking, left_out)
        count = min(count, sorted(self.ranks)[-2], pooled.n_rows - 1)
        if recipe.rounds:
            links, matches = self._links(linking, left_out), self.matches(recipe, left_out)
            links = {ends: link.as_pairs() + matches[ends] for ends, link in links.items()}
            pooled, balance = pool(links, self.evidence.widths)
        spreads = [self._spread(view, scale) for view, scale in enumerate(recipe.scales)]
        with threads_for(max(self.evidence.widths), _WORTH_THREADS):
            weights, objective = solve_recipe(recipe, pooled, spreads, roughness, count)
        return [own * factor for own, factor in zip(weights, balance, strict=True)], objective

    def _links(self, graphs: tuple[GraphName, ...], left_out: frozenset[int]) -> Links:
        by_fold = self.evidence.pairs
        if graphs:
            by_fold = {
                (i, j): self.neighbourhoods.affinities[graphs[i], graphs[j]] for i, j in by_fold
            }
        return of_folds(by_fold, sorted(set(range(self.evidence.n_folds)) - left_out))

    def _pool(
        self, graphs: tuple[GraphName, ...], left_out: frozenset[int]
    ) -> tuple[Covariance, Array]:
        return pool(self._links(graphs, left_out), self.evidence.widths)

    def _measure_spread(self, view: int, scale: Scale) -> Spread:
        matrix = self.evidence.covariances[view].matrix
        scale = "view" if self.evidence.maps else scale
        factors = column_factors(np.sqrt(np.diag(matrix)), scale)
        return Spread(matrix, scale, eigvalsh(matrix * np.outer(factors, factors))[-1])


def graph_names(recipe: Recipe) -> tuple[GraphName, ...]:
    kind = recipe.terms.graph
    return tuple(GraphName(view, scale, kind) for view, scale in enumerate(recipe.scales) if kind)
