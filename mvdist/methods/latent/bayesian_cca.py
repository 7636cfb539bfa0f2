"""Variational Bayesian canonical correlation analysis."""

from dataclasses import replace
from itertools import islice

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.errors import warn
from mvdist.fitting.fold_moments import fold_moments
from mvdist.linalg.blas import threads_for
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.covariance import Array, mean_pair_correlations
from mvdist.linalg.structure import structure_of
from mvdist.methods.latent.base import LatentSpace
from mvdist.methods.latent.factors import canonical
from mvdist.methods.latent.variational import steps, supported_start
from mvdist.methods.latent.whitened import refuse_unbounded, require_a_pair, whitened_pair
from mvdist.model.complete_rows import report_complete_rows, require_complete_rows
from mvdist.model.parameters import count_or_auto, stopping_rule
from mvdist.model.tags import Tags

_Settings = tuple[int | None, float, int]
# A component that the prior has pruned correlates far less than chance, which is 1 / √rows.
_PRUNED = 0.1


class BayesianCCA(LatentSpace):
    """Probabilistic CCA of two views that finds the number of components (Wang).

    It starts from the canonical pairs that correlate beyond chance. Each column of loadings has
    its own Gaussian prior, whose precision is learnt too and can prune it. The priors are on the
    whitened views, so no change of units or basis changes the result. It takes one pass.

    Parameters
    ----------
    n_components : the most components to keep, or "auto" for no limit
    tol, max_iter : it stops when an iteration gains less than `tol` a row in the lower bound, or
        with a warning after `max_iter` iterations

    Attributes
    ----------
    n_components_ : how many the rows support. It is 0, with a warning, if they support none.
    lower_bound_ : on the log evidence of all training rows; `lower_bounds_` has it by iteration
    n_iter_ : how many there were. `LatentSpace` and `SharedSpace` list the other attributes.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> z = rng.normal(size=(500, 3))
    >>> views = [z @ rng.normal(size=(3, d)) + rng.normal(size=(500, d)) for d in (10, 8)]
    >>> BayesianCCA().fit(views).n_components_
    3
    """

    tags = Tags(predicts_views=True, partial_fit=True)

    def __init__(
        self, n_components: int | str = "auto", *, tol: float = 1e-6, max_iter: int = 5000
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter

    def correlations(self, views: Views) -> Array:
        return super().correlations(views) if getattr(self, "n_components_", 1) else np.zeros(0)

    def score(self, views: Views, y: object = None) -> float:
        """The mean of `correlations(views)`, or 0 without a component."""
        correlations = self.correlations(views)
        return float(correlations.sum() / max(1, len(correlations)))

    def _settings(self, corpus: Corpus) -> _Settings:
        require_a_pair(self, corpus)
        return count_or_auto("n_components", self.n_components), *stopping_rule(self)

    def _fit(self, corpus: Corpus, settings: _Settings) -> None:
        most, tolerance, max_iter = settings
        gathered = fold_moments(corpus, None)
        moments = gathered.moments
        n_rows, covariance = moments.n_rows, moments.covariance(gathered.widths)
        require_complete_rows(n_rows, corpus)
        with threads_for(max(gathered.widths)):
            frames, between = whitened_pair(corpus, moments.mean, covariance)
            refuse_unbounded(corpus, covariance, frames)
            start = supported_start(between, n_rows, min(most or len(between), *between.shape))
            bounds = [-np.inf]
            for factors, bound in islice(steps(between, n_rows, start), max_iter):  # noqa: B007
                bounds.append(bound)
                if bound - bounds[-2] <= tolerance * n_rows:
                    break
            else:
                warn_unconverged("BayesianCCA", max_iter)
            factors, strengths = canonical(factors)
            kept = strengths > _PRUNED / np.sqrt(n_rows)
            factors = replace(factors, loadings=[own[:, kept] for own in factors.loadings])
            weights = self._adopt(frames, factors)

        report_complete_rows(n_rows, corpus)
        if not self.n_components_:
            warn("the rows support no shared component, so the scores have no columns")
        volume = sum(frame.log_determinant for frame in frames)
        self.lower_bounds_ = np.array(bounds[1:]) - n_rows * volume / 2
        self.lower_bound_, self.n_iter_ = float(self.lower_bounds_[-1]), len(self.lower_bounds_)
        self.n_rows_, self.n_rows_left_out_ = n_rows, corpus.n_rows - n_rows
        self.correlations_ = mean_pair_correlations(covariance.of_scores(weights))
        self.structure_ = structure_of(covariance, dict(zip(corpus.views, weights, strict=True)))
