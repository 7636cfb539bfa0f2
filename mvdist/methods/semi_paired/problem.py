"""Fits any candidate from the summaries of one set of features, with or without some folds."""

from dataclasses import replace
from functools import cache, cached_property, lru_cache

import numpy as np

from mvdist.arrays import Array, Positions
from mvdist.compute.neighbours import mutual_neighbours
from mvdist.compute.products import centred_products
from mvdist.errors import InputError
from mvdist.linalg.blas import threads_for
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.decompositions import eigvalsh
from mvdist.linalg.scaling import Scale, column_factors
from mvdist.linalg.whitening import spectrum
from mvdist.methods.semi_paired.alignment.shared_components import SelfLearnedComponents
from mvdist.methods.semi_paired.anchors import anchor_graph_terms
from mvdist.methods.semi_paired.confounds import residual
from mvdist.methods.semi_paired.eigenproblem import (
    SemiPairedCandidate,
    ViewCovariance,
    solve_candidate,
)
from mvdist.methods.semi_paired.features import Features, scale_options
from mvdist.methods.semi_paired.graph_terms import GraphKey, GraphTerms, exact_graph_terms
from mvdist.methods.semi_paired.links import Link, Links, of_folds
from mvdist.methods.semi_paired.moments import PairMoments
from mvdist.methods.semi_paired.samples import MOST_EXACT_ROWS
from mvdist.methods.semi_paired.settings import SELF_LEARNING, SemiPairedSettings
from mvdist.reductions.folds import N_FOLDS
from mvdist.reductions.usable_rows import count_views
from mvdist.selection.folds import NO_FOLDS, FoldSet

# The most rows of a view for which exact graphs are the default.
USUAL_EXACT_ROWS = 3000
# Rows are matched on at least this many components: on few, a match only repeats the model. The
# weak ones are mostly noise, so each counts as much as this power of its objective.
_MATCHING_COMPONENTS = 50
_MATCHING_POWER = 4
# The solver alternates between the thread pools of NumPy and SciPy, which slow each other.
_WORTH_THREADS = 1500


class Problem:
    """Makes the pass for the moments at once, and those for graphs when they are first needed.

    A fit that leaves out some folds does not know which of their rows are pairs. The rows stay in
    the graphs, as unpaired rows.

    Attributes
    ----------
    scales : for each view, the scales to try
    ranks : for each view, the rank of its features on all rows
    """

    def __init__(self, features: Features, settings: SemiPairedSettings) -> None:
        self.features, self.settings = features, settings
        self.requests = list(features.requests.values())
        self.moments = PairMoments(
            features.passes, features.n_confounds, features.maps(), settings.seed, N_FOLDS
        )
        self.scales, self.ranks = [], []
        for request, covariance in zip(self.requests, self.moments.covariances, strict=True):
            deviations = covariance.deviations(0)
            rank = spectrum(covariance.matrix, column_factors(deviations, True)).rank
            self.scales.append(scale_options(request, deviations))
            self.ranks.append(min(rank, covariance.n_rows - 1))
        self._view_covariance = cache(self._scale_view)
        self._roughness = cache(self._residual_roughness)
        self._pooled = lru_cache(N_FOLDS)(self._pool)
        self._solution = cache(self._solve)

    @cached_property
    def graph_terms(self) -> GraphTerms:
        """The terms of every graph that a candidate may ask for."""
        route, longest = self.settings.graphs.route, max(m.n_rows for m in self.moments.whole)
        arguments = (self.moments, self.features.samples, self.scales, self.settings)
        if route == "anchors" or (route is None and longest > USUAL_EXACT_ROWS):
            return anchor_graph_terms(self.features.passes, *arguments)
        if longest > MOST_EXACT_ROWS:
            raise InputError(
                f"graph='exact' takes up to {MOST_EXACT_ROWS:,} rows a view, but one has "
                f"{longest:,}; use graph='anchors'"
            )
        return exact_graph_terms(*arguments)

    @cached_property
    def self_learned(self) -> SelfLearnedComponents:
        """What fits the candidate `SELF_LEARNING`. Unless asked to, it standardises no column."""
        scales = [request.scale or "view" for request in self.requests]
        samples, seed = self.features.samples, self.settings.seed
        return SelfLearnedComponents(self.moments, samples, scales, seed)

    def n_wanted(self, candidate: SemiPairedCandidate) -> int:
        """Return how many components to ask of the candidate."""
        if candidate.terms == SELF_LEARNING and self.settings.finds_components:
            return self.self_learned.n_helpful
        return self.settings.n_components

    def fit(
        self, candidate: SemiPairedCandidate, left_out: FoldSet = NO_FOLDS
    ) -> tuple[list[Array], Array]:
        """Return each view's weights (features and confounds, components), and the objective."""
        if candidate.terms == SELF_LEARNING:
            return self.self_learned.fit(left_out, self.n_wanted(candidate))
        count = self.settings.n_components
        # The next round of matching starts from this fit, so one solve serves both.
        solved = self._n_matching_components if candidate.rounds else count
        weights, objective = self._solution(candidate, left_out, solved)
        return [view_weights[:, :count] for view_weights in weights], objective[:count]

    def column_scales(self, candidate: SemiPairedCandidate) -> dict[str, Scale]:
        """Return how the candidate scales each view's columns."""
        settings = zip(self.moments.views, candidate.settings, strict=True)
        return {view: (self.features.wide.get(view) or setting).scale for view, setting in settings}

    def matches(self, candidate: SemiPairedCandidate, left_out: FoldSet = NO_FOLDS) -> Links:
        """Return the unpaired rows that the round before finds to be each other's nearest."""
        earlier = replace(candidate, rounds=candidate.rounds - 1)
        weights, objective = self._solution(earlier, left_out, self._n_matching_components)
        emphasis = (objective / objective[:1]) ** _MATCHING_POWER
        rows = [features for features, _ in self._unpaired]
        usable = [np.flatnonzero(~np.isin(folds, list(left_out))) for _, folds in self._unpaired]
        scores = [(rows[v] @ (weights[v] * emphasis))[usable[v]] for v in range(len(rows))]
        links = {}
        for i, j in self.moments.pairs:
            first, second = mutual_neighbours(scores[i], scores[j])
            matched = [rows[i][usable[i][first]], rows[j][usable[j][second]]]
            links[i, j] = Link.of(centred_products(matched))
        return links

    @property
    def _n_matching_components(self) -> int:
        return max(self.settings.n_components, _MATCHING_COMPONENTS)

    @cached_property
    def _unpaired(self) -> list[tuple[Array, Positions]]:
        """For each view, the features of the sampled rows that may be matched, and their folds.

        A held-out pair must not come back as a match. So a copy of a paired row does not qualify,
        and a row in a group is left out with that group's fold. Other rows have the fold -1.
        """
        samples, unpaired = self.features.samples, []
        for view, name in enumerate(self.moments.views):
            rows = samples.of_view[view]
            digests = rows.digest(name)
            paired = [pairs.digest(name) for ends, pairs in samples.of_link.items() if view in ends]
            taken = np.concatenate([digests[count_views(rows) > 1], *paired])
            distinct, first = np.unique(digests, return_index=True)
            rows = rows.take(first[~np.isin(distinct, taken)])
            grouped = np.zeros(len(rows), bool) if rows.groups is None else rows.groups != ""
            folds = np.where(grouped, self.moments.folds_of(rows), -1)
            unpaired.append((self.moments.features(view, rows), folds))
        return unpaired

    def _solve(
        self, candidate: SemiPairedCandidate, left_out: FoldSet, count: int
    ) -> tuple[list[Array], Array]:
        linking = candidate.graphs if candidate.terms.shared_neighbours else ()
        pairs, factors = self._pooled(linking, left_out)
        count = min(count, sorted(self.ranks)[-2], pairs.n_rows - 1)
        if candidate.rounds:
            matches = self.matches(candidate, left_out)
            links = {
                ends: link.weighted(link.n_rows / (link.weight or 1), link.n_rows) + matches[ends]
                for ends, link in self._links(linking, left_out).items()
            }
            pairs, factors = self.moments.pooled(links, left_out)
        views = [self._view_covariance(v, s.scale) for v, s in enumerate(candidate.settings)]
        roughness = list(map(self._roughness, candidate.graphs))
        with threads_for(max(pairs.widths), _WORTH_THREADS):
            weights, objective = solve_candidate(candidate, pairs, views, roughness, count)
        weights = list(map(np.multiply, factors, weights))
        return self.moments.of_residuals(weights, left_out), objective

    def _links(self, graphs: tuple[GraphKey, ...], left_out: FoldSet) -> Links:
        pairs, folds = self.moments.pairs, self.moments.training_folds(left_out)
        if not graphs:
            return of_folds(pairs, folds)
        links = self.graph_terms.links
        return {(i, j): links[graphs[i], graphs[j]].of_folds(folds) for i, j in pairs}

    def _pool(self, graphs: tuple[GraphKey, ...], left_out: FoldSet) -> tuple[Covariance, Array]:
        return self.moments.pooled(self._links(graphs, left_out), left_out)

    def _residual_roughness(self, graph: GraphKey) -> Array:
        matrix = self.graph_terms.roughness[graph]
        slopes = self.moments.slopes()[graph.view]
        return residual(Covariance(0, matrix, (len(matrix),)), [slopes]).matrix

    def _scale_view(self, view: int, scale: Scale) -> ViewCovariance:
        covariance = self.moments.covariances[view]
        # With a kernel, the view's scale was applied to its columns.
        scale = "view" if self.features.kernels else scale
        factors = column_factors(covariance.deviations(0), scale)
        largest = eigvalsh(covariance.matrix * np.outer(factors, factors))[-1]
        return ViewCovariance(covariance.matrix, scale, largest)
