"""Canonical correlation analysis with shrinkage."""

from mvdist.data.base import Corpus
from mvdist.fitting.objective import (
    Objective,
    linear_requests,
    two_views,
)
from mvdist.fitting.wide.fitting import fit_linear
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.methods.linear.base import LinearSpace
from mvdist.model.parameters import PerView


class RidgeCCA(LinearSpace):
    """CCA of two views whose covariances are shrunk towards the identity.

    Maximises a'S_xy b subject to w'((1 - c) S + c I) w = 1 in each view; `objective_` is that
    maximum. The ridge S + λI of mixOmics' `rcc` is c = λ / (1 + λ). Unless a view is wide, one
    pass serves the fit and all of its cross-validation.

    Parameters
    ----------
    n_components : how many components to keep, at most the smaller rank
    shrinkage : c, from 0 (CCA) to 1 (partial least squares), or "auto"; one value or one a view
    scale : before shrinkage, True standardises the columns, False leaves them, and "view"
        divides them all by their median deviation; or "auto"; one value or one a view
    confounds : the name of a further view, such as of age and site, to regress out of the others.
        Scores then need it too
    route : "covariance"; or, for wide views, "rows" (exact, for few rows) or "subspace"
        (approximate, in several passes). "auto" goes by the shape
    random_state : seeds the folds and the subspaces

    Attributes
    ----------
    shrinkage_, scale_, ranks_ : for each view. `LinearSpace` and `SharedSpace` list the others.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data
    >>> model = RidgeCCA(n_components=3).fit({"top": pixels[:, :32], "bottom": pixels[:, 32:]})
    >>> model.transform({"top": pixels[:5, :32]})["top"].shape
    (5, 3)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        confounds: str | None = None,
        route: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.scale = scale
        self.confounds = confounds
        self.route = route
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> Objective:
        views = two_views(self, corpus)
        requests = linear_requests(views, self.shrinkage, self.scale)
        return Objective.of(self, requests, sum_of_covariances)

    def _fit(self, corpus: Corpus, settings: Objective) -> None:
        self.shrinkage_, self.scale_, self.ranks_ = fit_linear(self, corpus, settings)
