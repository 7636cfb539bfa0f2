"""The base of the semi-paired estimators."""

from dataclasses import replace

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.engine.passes import reduce
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing
from mvdist.methods.semi_paired.embedding import candidate_embedding
from mvdist.methods.semi_paired.features import feature_options
from mvdist.methods.semi_paired.links import FEWEST_PAIRS, Link, link_correlations, moments_by_views
from mvdist.methods.semi_paired.problem import Problem
from mvdist.methods.semi_paired.search import (
    PairValidator,
    candidate_at,
    select_candidate,
    with_components,
)
from mvdist.methods.semi_paired.settings import SemiPairedSettings
from mvdist.model.embedding import Embedding
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags
from mvdist.reductions.combined import After
from mvdist.reductions.training_notes import TakeNotes


class SemiPaired(SharedSpace):
    """Base of the methods that use every row, whichever views it has."""

    tags = Tags(
        confounds="summaries",
        partial_rows=True,
        wide_views=True,
        finds_components=True,
        predicts_views=True,
    )

    def correlations(self, views: Views) -> Array:
        """Correlate the views' scores on these rows, in one pass.

        Parameters
        ----------
        views : Corpus, list or dict
            Two or more of the fitted views, with the confounds if the model has them. A row need
            not have every view.

        Returns
        -------
        array (components,)
            Pearson correlations, averaged over every two views that have ten rows in common, or
            else over those that have most.

        Raises
        ------
        InputError
            If fewer than two rows have two views.
        """
        corpus, count = self._new_corpus(views), self.n_components_
        scorer = self.fitted_.scorer(corpus)
        if len(maps := scorer.maps) < 2:
            raise InputError(f"a correlation needs two or more views, but got only {listing(maps)}")
        by_link = moments_by_views(dict.fromkeys(maps, count), {}, 2)
        moments = reduce(corpus, scorer.views, After(by_link, scorer.scored), "Scoring")
        if (most := max(pairs.n_rows for pairs in moments.values())) < 2:
            remedy = corpus.pairing_error or "check that the views share their ids"
            raise InputError(
                f"only {most} of the {corpus.n_rows:,} rows have two views, and a correlation "
                f"needs at least 2; {remedy}"
            )
        fewest = min(most, FEWEST_PAIRS)
        links = {ends: Link.of(pairs) for ends, pairs in moments.items() if pairs.n_rows >= fewest}
        return link_correlations(links, [np.eye(count)] * len(maps))

    def _fit(self, passes: PassRunner, settings: SemiPairedSettings) -> Embedding:
        (terms,) = settings.methods
        problems = [Problem(features, settings) for features in feature_options(passes, settings)]
        problems = list(with_components(problems))
        if not settings.validate:
            scales = [options[0] for options in problems[0].scales]
            candidate = candidate_at(problems[0], terms, scales)
            return candidate_embedding(problems[0], candidate, None, passes.confounds)
        validator, candidate, cv_correlations = select_candidate(
            list(map(PairValidator, problems)), lambda on, hidden: on.tuned(terms, hidden)
        )
        return candidate_embedding(validator.problem, candidate, cv_correlations, passes.confounds)

    def _notes_to_take(self, corpus: Corpus) -> TakeNotes:
        # The fit finds what `predict` needs, and from more than the complete rows.
        return replace(super()._notes_to_take(corpus), sample=False)
