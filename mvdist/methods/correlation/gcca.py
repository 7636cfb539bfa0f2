"""Generalised canonical correlation analysis."""

from mvdist.corpus.base import Corpus
from mvdist.methods.correlation.fitting import Objective, fit_correlations, linear_requests
from mvdist.methods.parameters import PerView, one_of
from mvdist.methods.shared_space import SharedSpace
from mvdist.solvers.criteria import maxvar

_CRITERIA = {"maxvar": maxvar}


class GCCA(SharedSpace):
    """CCA of any number of views, by the MAXVAR criterion.

    With B = (1 - c) S + c I in each view, the shared scores T are the top eigenvectors of
    Σ X B⁻¹ X' / (n - 1), with unit variance, and a view's weights are B⁻¹ X' T / (n - 1).
    `objective_` holds the eigenvalues. It takes one pass, cross-validation included.

    Parameters
    ----------
    n_components : how many components to keep, at most the second largest rank
    criterion : "maxvar"
    shrinkage, scale, random_state : as for `RidgeCCA`

    Attributes
    ----------
    shrinkage_, scale_, ranks_ : for each view. `SharedSpace` lists the other attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> table = load_breast_cancer().data
    >>> mean, error, worst = table[:, :10], table[:, 10:20], table[:, 20:]
    >>> [scores.shape for scores in GCCA().fit_transform([mean, error, worst])]
    [(569, 2), (569, 2), (569, 2)]
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        criterion: str = "maxvar",
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.criterion = criterion
        self.shrinkage = shrinkage
        self.scale = scale
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> Objective:
        criterion = _CRITERIA[one_of(*_CRITERIA)("criterion", self.criterion)]
        requests = linear_requests(corpus.views, self.shrinkage, self.scale)
        return Objective.of(self, requests, criterion)

    def _fit(self, corpus: Corpus, settings: Objective) -> None:
        self.shrinkage_, self.scale_, self.ranks_ = fit_correlations(self, corpus, settings)
