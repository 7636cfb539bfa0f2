"""Probabilistic canonical correlation analysis."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from mvdist.data.base import Corpus
from mvdist.engine.memory import summary_budget
from mvdist.engine.passes import reduce
from mvdist.errors import InputError
from mvdist.fitting.connections import unlinked
from mvdist.fitting.correlation import report_components
from mvdist.linalg.blas import threads_for
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.covariance import mean_pair_correlations
from mvdist.linalg.moments import Moments
from mvdist.linalg.overlaps import overlap_counts
from mvdist.linalg.structure import structure_of
from mvdist.methods.latent.base import LatentSpace
from mvdist.methods.latent.factor_em import Likelihood
from mvdist.methods.latent.factors import Frame, closed_form
from mvdist.methods.latent.whitened import frames_of, refuse_unbounded, require_matrices
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.parameters import positive_integer, stopping_rule
from mvdist.model.tags import Tags
from mvdist.reductions.presence import ByPattern, ByPresence, FilledMoments

_Settings = tuple[ByPresence, int, float, int]


class ProbabilisticCCA(LatentSpace):
    """CCA as a Gaussian model of two or more views (Bach and Jordan), by maximum likelihood.

    z ~ N(0, I) and x_v | z ~ N(A_v z + μ_v, Ψ_v), with a full Ψ_v. Two complete views have a
    closed form. Otherwise EM uses every row, even one with a single view, and assumes that
    whether a view is absent does not depend on its own values. Either way it takes one pass.

    Parameters
    ----------
    n_components : the length of z, at most the second largest rank
    tol, max_iter : EM stops when an iteration gains less than `tol` a row in log-likelihood, or
        with a warning after `max_iter` iterations

    Attributes
    ----------
    log_likelihood_ : of all training rows together; `log_likelihoods_` has it by iteration
    n_iter_ : 0 for the closed form. `LatentSpace` and `SharedSpace` list the other attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> exercise, body = load_linnerud(return_X_y=True)
    >>> model = ProbabilisticCCA(n_components=1).fit([exercise, body])
    >>> model.objective_.round(3), model.posterior([exercise, body]).shape
    (array([0.796]), (20, 1))
    """

    tags = Tags(predicts_views=True, partial_fit=True)

    def __init__(self, n_components: int = 2, *, tol: float = 1e-7, max_iter: int = 2000) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter

    def _settings(self, corpus: Corpus) -> _Settings:
        widths = {view: spec.width for view, spec in corpus.views.items()}
        moments = ByPresence(widths, 1, summary_budget())
        require_matrices(corpus, 2 * moments.summary_bytes)
        return moments, positive_integer("n_components", self.n_components), *stopping_rule(self)

    def _fit(self, corpus: Corpus, settings: _Settings) -> None:
        by_presence, asked, tolerance, max_iter = settings
        views, widths = list(corpus.views), list(by_presence.widths.values())
        patterns = reduce(corpus, views, by_presence, "Covariances")
        counts = overlap_counts(patterns, len(views))
        if apart := unlinked(counts >= 2, views):
            raise InputError(f"the rows leave {apart}; check that the views share their ids")
        moments = FilledMoments.of(patterns, widths)
        covariance, complete = moments.covariance(widths), tuple(range(len(views)))

        with threads_for(max(widths)):
            factors = (moments.n_rows - 1) / counts.diagonal()
            frames = frames_of(corpus, moments.mean, covariance, factors.tolist())
            ranks = [frame.rank for frame in frames]
            if apart := unlinked(counts > np.add.outer(ranks, ranks), views):
                raise InputError(
                    "two views need more rows in common than their ranks "
                    f"({', '.join(map(str, ranks))}) add up to, or even pure noise would correlate "
                    f"perfectly, and that leaves {apart}; use RidgeCCA or GCCA"
                )
            if complete in patterns and patterns[complete].n_rows > sum(sorted(ranks)[-2:]):
                refuse_unbounded(corpus, patterns[complete].covariance(widths), frames)
            count, white = min(asked, sorted(ranks)[-2]), _in_frames(patterns, frames)
            likelihood = Likelihood(white, ranks)
            if list(patterns) == [(0, 1)]:
                between = white[0, 1].scatter[: ranks[0], ranks[0] :] / moments.n_rows
                model = closed_form(between, count)
                history, self.n_iter_ = [likelihood.step(model)[0]], 0
            else:
                model, history, converged = likelihood.maximise(count, tolerance, max_iter)
                self.n_iter_ = len(history)
                if not converged:
                    warn_unconverged("EM", max_iter)
            weights = self._adopt(frames, model)

        report_complete_rows(moments.n_rows, corpus)
        report_components(count, asked, views, ranks)
        volume = counts.diagonal() @ [frame.log_determinant for frame in frames]
        self.log_likelihoods_ = np.array(history) - volume / 2
        self.log_likelihood_ = float(self.log_likelihoods_[-1])
        self.n_rows_, self.n_rows_left_out_ = moments.n_rows, corpus.n_rows - moments.n_rows
        self.correlations_ = mean_pair_correlations(covariance.of_scores(weights))
        if list(patterns) == [complete]:
            self.structure_ = structure_of(covariance, dict(zip(views, weights, strict=True)))


def _in_frames(patterns: ByPattern, frames: Sequence[Frame]) -> ByPattern:
    white = {}
    for pattern, moments in patterns.items():
        axes = linalg.block_diag(*(frames[view].axes for view in pattern))
        origin = np.concatenate([frames[view].mean for view in pattern])
        mean, scatter = (moments.mean - origin) @ axes, axes.T @ moments.scatter @ axes
        white[pattern] = Moments(moments.n_rows, mean, scatter)
    return white
