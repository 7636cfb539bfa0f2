"""Canonical correlation analysis that gives outliers little weight."""

from itertools import islice
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.errors import warn
from mvdist.fitting.correlation import report_components
from mvdist.linalg.convergence import warn_unconverged
from mvdist.methods.latent.base import LatentSpace
from mvdist.methods.latent.student_em import iterates
from mvdist.methods.latent.whitened import require_a_pair
from mvdist.model.parameters import number, positive_integer, stopping_rule

_STILL_COUNTS = 0.1
_Settings = tuple[int, float | None, float, int]


class RobustCCA(LatentSpace):
    """Probabilistic CCA of two views with Student-t tails (Archambeau, Delannay and Verleysen).

    A row at a squared Mahalanobis distance δ in D dimensions weighs (nu + D) / (nu + δ). EM takes
    a pass a step, and three more in all. `objective_` holds the robust correlations, whereas
    `correlations_` count every row alike. Covariances are scale matrices of the t density.

    Parameters
    ----------
    n_components : the length of z, at most the smaller rank
    degrees_of_freedom : nu, or "auto" for the most likely from 1 to 1,024
    tol, max_iter : EM stops when a step changes the log-likelihood by less than `tol` a row, or
        with a warning after `max_iter` steps

    Attributes
    ----------
    degrees_of_freedom_ : as given or found
    log_likelihood_ : of all training rows together; `log_likelihoods_` has it by step
    n_iter_ : how many there were. `LatentSpace` and `SharedSpace` list the other attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> sepals, petals = np.split(load_iris().data, 2, axis=1)
    >>> petals[17] *= 10
    >>> int(RobustCCA().fit([sepals, petals]).row_weights([sepals, petals]).argmin())
    17
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        degrees_of_freedom: float | str = 4.0,
        tol: float = 1e-8,
        max_iter: int = 200,
    ) -> None:
        self.n_components = n_components
        self.degrees_of_freedom = degrees_of_freedom
        self.tol = tol
        self.max_iter = max_iter

    def row_weights(self, views: Views) -> Any:
        """About 1 for an ordinary row and near 0 for an outlier, given as `posterior` is."""
        check_is_fitted(self)
        return self._of_rows(views, methodcaller("weights", self.degrees_of_freedom_))

    def _settings(self, corpus: Corpus) -> _Settings:
        require_a_pair(self, corpus)
        positive = number("positive", lambda value: value > 0, auto=True)
        degrees = positive("degrees_of_freedom", self.degrees_of_freedom)
        return positive_integer("n_components", self.n_components), degrees, *stopping_rule(self)

    def _fit(self, corpus: Corpus, settings: _Settings) -> None:
        asked, degrees, tolerance, max_iter = settings
        history = [-np.inf]
        for last in islice(iterates(corpus, asked, degrees), max_iter):
            history.append(last.log_likelihood)
            if abs(history[-1] - history[-2]) <= tolerance * last.n_rows:
                break
        else:
            warn_unconverged("EM", max_iter)
        self._adopt(last.frames, last.factors)
        far = self.density_.of_rows(last.far_rows).weights(last.degrees)
        if n_absorbed := np.count_nonzero(far > _STILL_COUNTS):
            warn(
                f"{n_absorbed:,} sampled rows lie far from the rest, but are so many and so alike "
                "that the model follows them; look for a code for missing values or a faulty batch"
            )
        report_components(self.n_components_, asked, corpus.views, list(self.ranks_.values()))
        self.degrees_of_freedom_, self.n_iter_ = last.degrees, len(history) - 1
        self.log_likelihoods_, self.log_likelihood_ = np.array(history[1:]), last.log_likelihood
        self.n_rows_, self.n_rows_left_out_ = last.n_rows, corpus.n_rows - last.n_rows
        self.correlations_ = np.zeros(0)
        self.fitted_ = self._ported(None)
        self.correlations_ = self.correlations(corpus.uncached().corpus)
        del self.fitted_
