"""Variational Bayesian canonical correlation analysis."""

from dataclasses import replace

import numpy as np

from mvdist.arrays import dense
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import warn
from mvdist.features.maps import Projection
from mvdist.linalg.blas import threads_for
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.decompositions import svdvals
from mvdist.linalg.moments import Moments, total
from mvdist.methods.latent.base import NO_COMPONENT, LatentEmbedding, LatentSpace, PrunedSpace
from mvdist.methods.latent.component_count import (
    n_beyond_chance,
    n_held_in_folds,
    n_shared_in_sample,
    units_of,
)
from mvdist.methods.latent.fitting import (
    checked_whitening,
    latent_embedding,
    pattern_widths,
    require_room,
    with_confounds_last,
    with_correlations,
)
from mvdist.methods.latent.held_out import (
    all_patterns,
    choose_held_out,
    patterns_by_fold,
    stand_in,
)
from mvdist.methods.latent.variational import posterior_means
from mvdist.methods.latent.whitened import WhitenedViews, regress
from mvdist.model.complete_rows import report_complete_rows, require_complete_rows
from mvdist.model.parameters import count_or_auto, stopping_rule, true_or_false
from mvdist.model.preprocess import Preprocess
from mvdist.model.tags import Tags
from mvdist.reductions.combined import Together
from mvdist.reductions.folds import Folds
from mvdist.reductions.samples import RowSample
from mvdist.reductions.training_notes import sample_size

_Settings = tuple[int | None, float, int]
# The pattern of both views and the confounds.
_COMPLETE = (0, 1, 2)


class BayesianCCA(PrunedSpace, LatentSpace):
    """Probabilistic CCA of two views that finds the number of components.

    z ~ N(0, I) and x_v | z ~ N(A_v z + μ_v, Ψ_v). Each column of A_v has a Gaussian prior whose
    precision is learnt too, and can prune it (Wang, "Variational Bayesian approach to canonical
    correlation analysis", 2007). Unlike the paper it starts from only the canonical pairs that
    correlate beyond chance, even if rows are heavy-tailed or repeat. Its priors are on the whitened
    views, so that no change of units or basis changes the result. It takes one pass, and holds five
    folds' joint covariances and a sample. It needs more complete rows than the views' ranks add up
    to.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The most components to keep; "auto" sets no limit.
    tol : float, default=1e-6
        It stops when an iteration raises the lower bound by less than this for each row.
    max_iter : int, default=5000
        The most iterations, after which it warns.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, on which the mean of every view
        depends linearly. Scores and likelihoods then need it too.
    partial_rows : bool, default=False
        Whether to learn also from rows that have only one view. That assumes that whether a view
        is absent does not depend on its own values.

    Attributes
    ----------
    n_components_ : int
        How many components the rows support. It is 0, with a warning, if they support none.
    objective_, correlations_ : array (components,)
        The model's canonical correlations, and the Pearson correlations of the training scores.
    means_, loadings_, noise_covariances_ : dict of arrays
        For each view, μ (columns,), A (columns, components) and Ψ (columns, columns).
    confound_slopes_ : dict of arrays (confounds, columns)
        For each view, B. It exists only with confounds.
    ranks_ : dict of int
        The rank of each view.
    lower_bound_ : float
        On the log evidence of all training rows. `lower_bounds_` has it after each iteration.
    n_iter_ : int
        How many iterations there were.

    Notes
    -----
    The updates are mvdist's own reading of the paper. They were not checked against the text, so
    results can differ from the author's.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> z = rng.normal(size=(500, 3))
    >>> views = [z @ rng.normal(size=(3, d)) + rng.normal(size=(500, d)) for d in (10, 8)]
    >>> BayesianCCA().fit(views).n_components_
    3
    """

    tags = Tags(
        two_views_only=True,
        confounds="summaries",
        partial_rows=True,
        predicts_views=True,
        partial_fit=True,
        column_moments=True,
    )

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        tol: float = 1e-6,
        max_iter: int = 5000,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        partial_rows: bool = False,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds
        self.partial_rows = partial_rows

    def _settings(self, passes: PassRunner) -> _Settings:
        require_room(passes, by_pattern=true_or_false("partial_rows", self.partial_rows))
        return count_or_auto("n_components", self.n_components), *stopping_rule(self)

    def _fit(self, passes: PassRunner, settings: _Settings) -> LatentEmbedding:
        most, tolerance, max_iter = settings
        # The priors decide on the components, so the stand-in only chooses how to predict.
        objective = stand_in(passes, 1)
        size, row_bytes = sample_size(passes.all_views)
        sampling = RowSample(passes.all_widths, size, 0, row_bytes)
        both = Together({"folds": patterns_by_fold(passes, objective.seed), "sample": sampling})
        summary = passes.run(both, "Covariances")
        folds, sample = summary["folds"], summary["sample"].rows
        require_complete_rows(len(sample), passes)
        patterns = all_patterns(folds, passes)
        patterns = {p: patterns[p] for p in patterns if self.partial_rows or p == _COMPLETE}
        with threads_for(max(passes.widths.values())):
            views = checked_whitening(passes, patterns)
            # Left to the priors, chance components would take a number of steps that grows with
            # the rows, and with under about six rows a column they would stay.
            count = _n_supported(passes, folds, sample, most)
            factors, bounds, converged = posterior_means(views, count, tolerance, max_iter)
            embedding = with_correlations(latent_embedding(passes, views, factors), patterns)
        if not converged:
            warn_unconverged("BayesianCCA", max_iter)
        report_complete_rows(views.n_rows, passes)
        if not embedding.n_components:
            warn(NO_COMPONENT)
        elif objective.holds_out:
            objective = replace(objective, n_components=embedding.n_components)
            embedding = choose_held_out(passes, objective, folds).added_to(embedding)
        lower_bounds = np.array(bounds) - views.log_volume
        return embedding.with_details(
            lower_bound=float(lower_bounds[-1]), lower_bounds=lower_bounds, n_iter=len(lower_bounds)
        )


def _n_supported(passes: PassRunner, folds: Folds, sample: Block, most: int | None) -> int:
    """How many canonical pairs of the complete rows correlate beyond chance, up to `most`."""
    widths = pattern_widths(passes)
    by_fold = [with_confounds_last(part, passes).get(_COMPLETE, Moments()) for part in folds.parts]
    complete = total(by_fold)
    views = WhitenedViews.of({_COMPLETE: complete}, widths)
    correlations = svdvals(views.products(0, 1) / views.n_rows)[:most]
    # Each confound takes one row's worth of freedom from the residuals.
    n_confounds = regress(complete, widths[:-1])[0].rank
    if not (count := n_beyond_chance(correlations, views.ranks, views.n_rows - n_confounds)):
        return 0
    residuals = []
    for view, frame in zip(passes.views, views.frames, strict=True):
        rows = np.asarray(dense(sample.values[view]), np.float64) - frame.mean
        if passes.confounds:
            rows -= Projection(views.confound_mean, frame.slopes)(sample.values[passes.confounds])
        residuals.append(rows @ frame.axes)
    units = units_of(sample, list(passes.views), passes.design)
    confirmed = n_shared_in_sample(residuals, units, n_confounds=n_confounds)
    # Faint components show only in all the rows.
    if confirmed < count and len(sample) < complete.n_rows:
        confirmed = max(confirmed, n_held_in_folds(by_fold, widths[:-1], count))
    return min(count, confirmed)
