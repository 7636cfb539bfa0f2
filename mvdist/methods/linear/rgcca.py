"""Regularised generalised canonical correlation analysis."""

from dataclasses import replace
from typing import Any

from mvdist.engine.runner import PassRunner
from mvdist.fitting.connections import connection_matrix, linked_positions
from mvdist.fitting.declared import RidgeDeclaration
from mvdist.fitting.linear import fit_linear
from mvdist.fitting.objective import (
    Objective,
    linear_requests,
)
from mvdist.linalg.ascent import SCHEMES
from mvdist.methods.linear.stagewise import Regressing
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView, one_of, stopping_rule, true_or_false
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags


class RGCCA(SharedSpace):
    """CCA of any number of views along chosen links (Tenenhaus and Tenenhaus), as R's `rgcca`.

    Maximises Σ c_uv g(cov(X_u w_u, X_v w_v)) over ordered pairs of views, subject to
    w'((1 - τ) S + τ I) w = 1 in each, and keeps the best of several starts. Every view is then
    regressed on its score, so its scores are uncorrelated. `weights_` apply to the rows as given,
    not to what that leaves. Unless a view is wide it takes one pass, validation included, and
    memory of the order of the squared total width.

    Parameters
    ----------
    n_components : int or "auto"
        How many components to keep, at most the smallest rank.
        "auto" keeps those that help on held-out rows.
    connection : array (views, views), DataFrame or dict of dicts, optional
        c, symmetric and with a zero diagonal, in the order of the views or by their names. None
        links every pair.
    scheme : {"factorial", "horst", "centroid"}
        g, which is x², x or |x|.
    scale_blocks : bool
        Whether each view is brought to a total variance of 1, after `scale`.
    shrinkage : float or "auto", for all views or for each
        τ, from 0 (none) to 1 (partial least squares). "auto" is chosen on held-out rows.
    scale : bool, "view" or "auto", for all views or for each
        Before shrinkage, True standardises the columns, False leaves them, and "view" divides them
        all by their median deviation. "auto" is chosen on held-out rows.
    tol, max_iter : float, int
        A component is done when a cycle over the views moves no whitened direction by `tol`, or
        with a warning after `max_iter` cycles.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, to regress out of the others. Scoring
        new rows then needs it too.
    partial_rows : bool or "auto"
        Whether it also learns from rows that have two views but not all, as "auto" does if there
        are any. An absent view then counts
        as its mean.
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
        They are means over the `linked_pairs_`.
    linked_pairs_ : list of (str, str)
        The pairs of views that `connection` links.
    objective_ : array (components,)
        The maximum, in the order found. `criterion_` is the same, under its name in R.
    shrinkage_, scale_, ranks_ : dict
        For each view, the settings that were used, and its rank.
    route_ : str
        The route that was taken.
    n_components_, n_rows_, n_rows_left_out_ : int
        How many components were kept, and how many rows were used and were not.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> table = load_breast_cancer().data
    >>> views = {"mean": table[:, :10], "error": table[:, 10:20], "worst": table[:, 20:]}
    >>> model = RGCCA(connection={"worst": {"mean": 1, "error": 1}}, shrinkage=1, scale=True)
    >>> model.fit(views).criterion_.shape
    (2,)
    """

    tags = Tags(
        confounds="summaries",
        partial_rows=True,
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
        connection: Any = None,
        scheme: str = "factorial",
        scale_blocks: bool = True,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        tol: float = 1e-8,
        max_iter: int = 10_000,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        partial_rows: bool | str = "auto",
        route: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.connection = connection
        self.scheme = scheme
        self.scale_blocks = scale_blocks
        self.shrinkage = shrinkage
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
        self.confounds = confounds
        self.partial_rows = partial_rows
        self.route = route
        self.random_state = random_state

    @property
    def linked_pairs_(self) -> list[tuple[str, str]]:
        """The pairs of views that `connection` links."""
        views = list(self.maps_)
        positions = linked_positions(connection_matrix(self.connection, views))
        return [(views[first], views[second]) for first, second in positions]

    def resampling_problem(self, passes: PassRunner) -> RidgeDeclaration | None:
        if self.uses_partial_rows(passes):
            return None
        objective, links = self._settings(passes), connection_matrix(self.connection, passes.views)
        return RidgeDeclaration(objective.requests, objective.criterion, links)

    def _settings(self, passes: PassRunner) -> Objective:
        views = list(passes.views)
        scheme = SCHEMES[one_of(*SCHEMES)("scheme", self.scheme)]
        links = connection_matrix(self.connection, views)
        ascent = Regressing(scheme, links, *stopping_rule(self))
        self.uses_partial_rows(passes)
        block = true_or_false("scale_blocks", self.scale_blocks)
        requests = linear_requests(views, self.shrinkage, self.scale)
        requests = {view: replace(request, block=block) for view, request in requests.items()}
        trial = replace(ascent, trial=True)
        objective = Objective.checked(
            requests, ascent, self.n_components, self.random_state, self.route, trial
        )
        return replace(objective, pairs=linked_positions(links))

    def _fit(self, passes: PassRunner, settings: Objective) -> Embedding:
        embedding = fit_linear(passes, settings, self.uses_partial_rows(passes))
        # `scale_` tells what was done to the columns, before the view as a whole was scaled.
        of_columns: dict[Any, bool] = {"block": True, "inertia": False}
        scales = {view: of_columns.get(s, s) for view, s in embedding.details["scale"].items()}
        return embedding.with_details(scale=scales, criterion=embedding.objective.copy())
