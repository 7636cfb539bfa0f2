"""What the semi-paired estimators share: from a winning recipe to a fitted model."""

from functools import partial

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing, warn
from mvdist.features.maps import Chain, Projection
from mvdist.fitting.correlation import padded, report_components
from mvdist.linalg.covariance import Array
from mvdist.linalg.structure import structure_of
from mvdist.methods.semi_paired.contest import Contest, Hidden, recipe_at
from mvdist.methods.semi_paired.evidence import FEWEST_PAIRS, moments_by_link
from mvdist.methods.semi_paired.links import Link, link_correlations, of_folds
from mvdist.methods.semi_paired.plan import Plan
from mvdist.methods.semi_paired.recipes import Recipe, Terms
from mvdist.methods.semi_paired.samples import Samples
from mvdist.methods.semi_paired.study import Study, graph_names
from mvdist.model.shared_space import SharedSpace


class SemiPaired(SharedSpace):
    """Base of the methods that use every row, whichever views it has.

    Attributes
    ----------
    n_rows_, n_pairs_ : how many rows have a view, and how many of them have two or more
    correlations_ : on the pairs, averaged over every two views that have ten or more
    shrinkage_, scale_, ranks_ : for each view
    graph_ : "exact" or "anchors", if the method has a graph
    n_clusters_ : for each view, if the graph keeps to clusters

    `SharedSpace` lists the others.
    """

    def correlations(self, views: Views) -> Array:
        """Each component's correlation, averaged over every two views that share some rows."""
        corpus = self._corpus(views)
        maps = self._scorer(corpus).maps
        if len(maps) < 2:
            raise InputError(f"a correlation needs two or more views, but got only {listing(maps)}")
        by_link = moments_by_link(dict.fromkeys(maps, self.n_components_), maps)
        found = reduce(corpus, list(maps), by_link, "Scoring")
        most = max(own.n_rows for own in found.values())
        if most < 2:
            raise InputError(
                f"only {most} of the {corpus.n_rows:,} rows have two views, and a correlation "
                "needs at least 2; "
                + (corpus.pairing_error or "check that the views share their ids")
            )
        links = {
            ends: Link.of(own)
            for ends, own in found.items()
            if own.n_rows >= min(most, FEWEST_PAIRS)
        }
        return link_correlations(links, [np.eye(self.n_components_)] * len(maps))

    def _fit(self, corpus: Corpus, settings: tuple[Plan, Terms]) -> None:
        plan, terms = settings
        self._fit_terms(Study(corpus, plan, Samples(corpus, plan)), terms)

    def _fit_terms(self, study: Study, terms: Terms) -> None:
        if not study.plan.validate:
            scales = tuple(own[0] for own in study.scale_options)
            self._adopt(study, recipe_at(study, terms, scales), None)
            return
        contest = Contest(study)

        def choose(hidden: Hidden) -> Recipe:
            return contest.tuned(terms, partial(contest.correlation, hidden=hidden))

        self._adopt(study, *contest.decide(choose))

    def _adopt(self, study: Study, recipe: Recipe, held_out: Array | None) -> None:
        evidence, views = study.evidence, list(self.views_)
        ranks = study.ranks
        _refuse_forced_correlations(study, recipe)
        weights, self.objective_ = study.fit(recipe)
        found, asked = len(self.objective_), study.plan.n_components
        if not found:
            raise InputError("the paired rows of the views have no covariance at all")
        report_components(found, asked, views, ranks)

        self.maps_ = {}
        for view, origin, own in zip(views, evidence.origins, weights, strict=True):
            projection, kernel = Projection(origin, own), evidence.maps.get(view)
            self.maps_[view] = kernel.then(projection) if kernel else Chain((projection,))
        self.n_components_, self.n_pairs_ = found, evidence.n_paired
        self.n_rows_ = evidence.n_paired + evidence.n_unpaired
        self.n_rows_left_out_ = study.corpus.n_rows - self.n_rows_
        pairs = of_folds(evidence.pairs, range(evidence.n_folds))
        self.correlations_ = link_correlations(pairs, weights)
        if not evidence.maps:
            named = dict(zip(views, weights, strict=True))
            self.structure_ = {
                view: structure_of(own, {view: named[view]})[view]
                for view, own in zip(views, evidence.covariances, strict=True)
            }
        if held_out is not None:
            self.cv_correlations_ = padded(held_out, found)
        self.ranks_ = dict(zip(views, ranks, strict=True))
        self.scale_ = dict(zip(views, recipe.scales, strict=True))
        self.shrinkage_ = {v: own.shrinkage for v, own in zip(views, recipe.settings, strict=True)}
        if recipe.terms.graph:
            graphs, names = study.neighbourhoods, graph_names(recipe)
            self.graph_ = graphs.route
            if recipe.terms.graph == "clustered":
                self.n_clusters_ = {views[name.view]: graphs.n_clusters[name] for name in names}
                asked_for = study.plan.graphs.n_clusters
                if asked_for and set(self.n_clusters_.values()) != {asked_for}:
                    warn(f"the graphs have {self.n_clusters_} clusters, not {asked_for}")


def _refuse_forced_correlations(study: Study, recipe: Recipe) -> None:
    """Unshrunk views must meet if they have as many directions as there are rows to hold them."""
    evidence, ranks = study.evidence, study.ranks
    for (i, j), folds in evidence.pairs.items():
        n_rows = sum(link.n_rows for link in folds)
        if recipe.terms.smoothness or recipe.terms.shared_neighbours:
            n_rows = evidence.covariances[i].n_rows + evidence.covariances[j].n_rows - n_rows
        unshrunk = not (recipe.settings[i].shrinkage or recipe.settings[j].shrinkage)
        if unshrunk and ranks[i] + ranks[j] >= n_rows:
            raise InputError(
                f"views {evidence.views[i]!r} and {evidence.views[j]!r} have ranks {ranks[i]:,} "
                f"and {ranks[j]:,} but only {n_rows:,} rows to fit them to, so without shrinkage "
                "even pure noise would correlate perfectly; leave shrinkage at 'auto'"
            )
