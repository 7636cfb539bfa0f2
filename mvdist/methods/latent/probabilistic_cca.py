"""Probabilistic canonical correlation analysis."""

import numpy as np

from mvdist.engine.runner import PassRunner
from mvdist.fitting.correlation import report_components
from mvdist.linalg.blas import threads_for
from mvdist.linalg.convergence import warn_unconverged
from mvdist.methods.latent.base import LatentEmbedding, LatentSpace
from mvdist.methods.latent.em import em_step, maximum_likelihood
from mvdist.methods.latent.fitting import (
    checked_whitening,
    latent_embedding,
    require_room,
    with_correlations,
)
from mvdist.methods.latent.held_out import choose_held_out, pattern_folds, stand_in
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.parameters import count_or_auto, stopping_rule
from mvdist.model.preprocess import Preprocess
from mvdist.model.tags import Tags

_Settings = tuple[int | None, float, int]


class ProbabilisticCCA(LatentSpace):
    """CCA as a Gaussian model of two or more views, fitted by maximum likelihood.

    z ~ N(0, I) and x_v | z ~ N(A_v z + μ_v, Ψ_v), with a full Ψ_v (Bach and Jordan, "A
    probabilistic interpretation of canonical correlation analysis", 2005). Two complete views have
    a closed form. Otherwise EM uses every row, even one with a single view, and assumes that
    whether a view is absent does not depend on its own values. Either way it takes one pass, and
    holds a covariance matrix for each set of views that occurs. There is no shrinkage, so two
    views need more rows in common than their ranks add up to.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The length of z, at most the second largest rank.
        "auto" keeps those that help on held-out rows.
    tol : float, default=1e-7
        EM stops when an iteration gains less log-likelihood than this for each row.
    max_iter : int, default=2000
        The most iterations of EM, after which it warns.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, on which the mean of every view
        depends linearly. Scores and likelihoods then need it too.

    Attributes
    ----------
    objective_ : array (components,)
        The share of z's variance that a view explains on average. For two views these are the
        model's canonical correlations.
    correlations_ : array (components,)
        Pearson correlations of the training scores, averaged over pairs of views.
    means_, loadings_, noise_covariances_ : dict of arrays
        For each view, μ (columns,), A (columns, components) and Ψ (columns, columns).
    confound_slopes_ : dict of arrays (confounds, columns)
        For each view, B. It exists only with confounds.
    ranks_ : dict of int
        The rank of each view.
    log_likelihood_ : float
        Of all training rows together. `log_likelihoods_` has it after each iteration.
    n_iter_ : int
        The iterations of EM; 0 for the closed form.

    Notes
    -----
    This is mvdist's own reading of the paper, and was not checked against the text.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> exercise, body = load_linnerud(return_X_y=True)
    >>> model = ProbabilisticCCA(n_components=1).fit([exercise, body])
    >>> model.objective_.round(3), model.posterior([exercise, body]).shape
    (array([0.796]), (20, 1))
    """

    tags = Tags(
        confounds="summaries",
        partial_rows=True,
        finds_components=True,
        predicts_views=True,
        partial_fit=True,
        column_moments=True,
    )

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        tol: float = 1e-7,
        max_iter: int = 2000,
        preprocess: Preprocess = None,
        confounds: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds

    def _settings(self, passes: PassRunner) -> _Settings:
        require_room(passes, by_pattern=True)
        return count_or_auto("n_components", self.n_components), *stopping_rule(self)

    def _fit(self, passes: PassRunner, settings: _Settings) -> LatentEmbedding:
        asked, tolerance, max_iter = settings
        objective = stand_in(passes, asked)
        patterns, folds = pattern_folds(passes, objective)
        with threads_for(max(passes.widths.values())):
            views = checked_whitening(passes, patterns)
            choice = choose_held_out(passes, objective, folds)
            count = min(choice.n_components, sorted(views.ranks)[-2])
            factors, history, converged = maximum_likelihood(views, count, tolerance, max_iter)
            log_likelihoods = np.array(history or [em_step(views, factors)[0]]) - views.log_volume
            embedding = with_correlations(latent_embedding(passes, views, factors), patterns)
        if not converged:
            warn_unconverged("EM", max_iter)
        report_complete_rows(views.n_rows, passes)
        report_components(count, choice.n_components, passes.views, views.ranks)
        return choice.added_to(embedding).with_details(
            log_likelihood=float(log_likelihoods[-1]),
            log_likelihoods=log_likelihoods,
            n_iter=len(history),
        )
