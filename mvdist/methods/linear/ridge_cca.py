"""Canonical correlation analysis with shrinkage."""

from mvdist.engine.runner import PassRunner
from mvdist.fitting.linear import fit_linear
from mvdist.fitting.objective import (
    Objective,
    linear_requests,
)
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags


class RidgeCCA(SharedSpace):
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
    shrinkage_, scale_, ranks_ : for each view. `SharedSpace` lists the others.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> pixels = load_digits().data
    >>> model = RidgeCCA(n_components=3).fit({"top": pixels[:, :32], "bottom": pixels[:, 32:]})
    >>> model.transform({"top": pixels[:5, :32]})["top"].shape
    (5, 3)
    """

    tags = Tags(
        two_views_only=True,
        confounds="summaries",
        wide_views=True,
        predicts_views=True,
        partial_fit=True,
        column_moments=True,
    )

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

    def _settings(self, passes: PassRunner) -> Objective:
        views = list(passes.views)
        requests = linear_requests(views, self.shrinkage, self.scale)
        return Objective.checked(
            requests, sum_of_covariances, self.n_components, self.random_state, self.route
        )

    def _fit(self, passes: PassRunner, settings: Objective) -> Embedding:
        return fit_linear(passes, settings)
