"""Classical canonical correlation analysis."""

from mvdist.corpus.base import Corpus
from mvdist.methods.correlation.fitting import (
    Objective,
    fit_correlations,
    linear_requests,
    require_two_views,
)
from mvdist.methods.shared_space import SharedSpace
from mvdist.solvers.criteria import sum_of_covariances


class CCA(SharedSpace):
    """Canonical correlation analysis of two views, without shrinkage, as R's `cancor`.

    Maximises corr(X a, Y b), with each component uncorrelated with the earlier ones. Scores have
    unit variance. It takes one pass, and memory of the order of the squared total width. It
    refuses views whose ranks add up to the number of different rows or more: use `RidgeCCA`.

    Parameters
    ----------
    n_components : how many components to keep, at most the smaller rank

    Attributes
    ----------
    ranks_ : each view's rank. `SharedSpace` lists the other attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> exercise, body = load_linnerud(return_X_y=True)
    >>> CCA(n_components=2).fit([exercise, body]).correlations_.round(3)
    array([0.796, 0.201])
    """

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def _settings(self, corpus: Corpus) -> Objective:
        require_two_views(self, corpus)
        return Objective.of(self, linear_requests(corpus.views, 0, True), sum_of_covariances)

    def _fit(self, corpus: Corpus, settings: Objective) -> None:
        self.ranks_ = fit_correlations(self, corpus, settings).ranks
