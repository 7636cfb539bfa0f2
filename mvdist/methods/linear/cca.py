"""Classical canonical correlation analysis."""

from mvdist.data.base import Corpus
from mvdist.fitting.objective import (
    Objective,
    linear_requests,
    two_views,
)
from mvdist.fitting.wide.fitting import fit_linear
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.methods.linear.base import LinearSpace


class CCA(LinearSpace):
    """Canonical correlation analysis of two views, without shrinkage, as R's `cancor`.

    Maximises corr(X a, Y b), with each component uncorrelated with the earlier ones. Scores have
    unit variance. It takes one pass, and memory of the order of the squared total width. It
    refuses views whose ranks add up to the number of different rows or more: use `RidgeCCA`.

    Parameters
    ----------
    n_components : how many components to keep, at most the smaller rank
    confounds : as for `RidgeCCA`; this is then partial CCA

    Attributes
    ----------
    ranks_ : each view's rank. `LinearSpace` and `SharedSpace` list the others.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> exercise, body = load_linnerud(return_X_y=True)
    >>> CCA(n_components=2).fit([exercise, body]).correlations_.round(3)
    array([0.796, 0.201])
    """

    def __init__(self, n_components: int = 2, *, confounds: str | None = None) -> None:
        self.n_components = n_components
        self.confounds = confounds

    def _settings(self, corpus: Corpus) -> Objective:
        views = two_views(self, corpus)
        return Objective.of(self, linear_requests(views, 0, True), sum_of_covariances)

    def _fit(self, corpus: Corpus, settings: Objective) -> None:
        self.ranks_ = fit_linear(self, corpus, settings).ranks
