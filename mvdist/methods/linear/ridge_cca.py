"""Canonical correlation analysis with shrinkage."""

from mvdist.engine.runner import PassRunner
from mvdist.fitting.declared import RidgeDeclaration
from mvdist.fitting.linear import fit_linear
from mvdist.fitting.objective import (
    Objective,
    linear_requests,
)
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags


class RidgeCCA(SharedSpace):
    """CCA of two views whose covariances are shrunk towards the identity.

    Maximises a'S_xy b subject to w'((1 - c) S + c I) w = 1 in each view, where S is a covariance.
    The ridge S + λI of mixOmics' `rcc` is c = λ / (1 + λ). Unless a view is wide, one pass serves
    the fit and all of its cross-validation, in memory of the order of the squared total width.

    Parameters
    ----------
    n_components : int or "auto"
        How many components to keep, at most the smaller rank.
        "auto" keeps those that help on held-out rows.
    shrinkage : float or "auto", for all views or for each
        c, from 0 (none) to 1 (partial least squares). "auto" is chosen on held-out rows.
    scale : bool, "view" or "auto", for all views or for each
        Before shrinkage, True standardises the columns, False leaves them, and "view" divides them
        all by their median deviation. "auto" is chosen on held-out rows.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, to regress out of the others. Scoring
        new rows then needs it too.
    route : {"auto", "covariance", "rows", "subspace"}
        For wide views, "rows" is exact and suits few rows, and "subspace" is approximate and takes
        several passes. "auto" goes by the shape of the views.
    random_state : int
        Seeds the folds and the subspaces.

    Attributes
    ----------
    weights_ : dict of arrays (columns, components)
        For each view, to be applied to its centred rows. Named columns give DataFrames.
    correlations_, cv_correlations_ : array (components,)
        Of the views' scores on the training rows, and on held-out rows if anything was chosen.
    objective_ : array (components,)
        The maximum, which is not a correlation.
    shrinkage_, scale_, ranks_ : dict
        For each view, the settings that were used, and its rank.
    route_ : str
        The route that was taken.
    n_components_, n_rows_, n_rows_left_out_ : int
        How many components were kept, and how many rows were used and were not.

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
        finds_components=True,
        predicts_views=True,
        partial_fit=True,
        column_moments=True,
    )

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        preprocess: Preprocess = None,
        confounds: str | None = None,
        route: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.scale = scale
        self.preprocess = preprocess
        self.confounds = confounds
        self.route = route
        self.random_state = random_state

    def resampling_problem(self, passes: PassRunner) -> RidgeDeclaration:
        objective = self._settings(passes)
        return RidgeDeclaration(objective.requests, objective.criterion)

    def _settings(self, passes: PassRunner) -> Objective:
        views = list(passes.views)
        requests = linear_requests(views, self.shrinkage, self.scale)
        return Objective.checked(
            requests, sum_of_covariances, self.n_components, self.random_state, self.route
        )

    def _fit(self, passes: PassRunner, settings: Objective) -> Embedding:
        return fit_linear(passes, settings)
