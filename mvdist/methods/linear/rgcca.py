"""Regularised generalised canonical correlation analysis."""

from dataclasses import replace
from typing import Any

from mvdist.engine.runner import PassRunner
from mvdist.fitting.connections import connection_matrix
from mvdist.fitting.linear import fit_linear
from mvdist.fitting.objective import (
    Objective,
    linear_requests,
)
from mvdist.linalg.ascent import SCHEMES
from mvdist.methods.linear.stagewise import Regressing
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import PerView, one_of, stopping_rule
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags


class RGCCA(SharedSpace):
    """CCA of any number of views along chosen links (Tenenhaus and Tenenhaus), as R's `rgcca`.

    Maximises Σ c_uv g(cov(X_u w_u, X_v w_v)) over ordered pairs of views, subject to
    w'((1 - τ) S + τ I) w = 1 in each. Every view is then regressed on its own score, so its
    scores are uncorrelated. `weights_` apply to the rows as given, not to what that leaves. It
    takes one pass, validation included, and keeps the best of several starts.

    Parameters
    ----------
    n_components : how many components to keep, at most the smallest rank
    connection : c, a symmetric matrix with a zero diagonal, in the order of the views; or a
        DataFrame or a dict of dicts by their names. None links every pair.
    scheme : g, which is x for "horst", x² for "factorial" and |x| for "centroid"
    scale_blocks : whether each view is brought to a total variance of 1, after `scale`
    shrinkage, scale, confounds, route, random_state : as for `RidgeCCA`. `shrinkage` is τ.
    tol, max_iter : a component is done when a cycle over the views moves no whitened direction by
        `tol`, or with a warning after `max_iter` cycles

    Attributes
    ----------
    criterion_ : (components,) the maximum, in the order found, which is `objective_` too
    shrinkage_, scale_, ranks_ : for each view. `SharedSpace` lists the others.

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
        wide_views=True,
        predicts_views=True,
        partial_fit=True,
        column_moments=True,
    )

    def __init__(
        self,
        n_components: int = 2,
        *,
        connection: Any = None,
        scheme: str = "factorial",
        scale_blocks: bool = True,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        tol: float = 1e-8,
        max_iter: int = 10_000,
        confounds: str | None = None,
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
        self.confounds = confounds
        self.route = route
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> Objective:
        views = list(passes.views)
        scheme = SCHEMES[one_of(*SCHEMES)("scheme", self.scheme)]
        links = connection_matrix(self.connection, views)
        ascent = Regressing(scheme, links, *stopping_rule(self))
        block = one_of(True, False)("scale_blocks", self.scale_blocks)
        requests = linear_requests(views, self.shrinkage, self.scale)
        requests = {view: replace(request, block=block) for view, request in requests.items()}
        trial = replace(ascent, trial=True)
        return Objective.checked(
            requests, ascent, self.n_components, self.random_state, self.route, trial
        )

    def _fit(self, passes: PassRunner, settings: Objective) -> Embedding:
        embedding = fit_linear(passes, settings)
        # `scale_` tells what was done to the columns, before the view as a whole was scaled.
        of_columns: dict[Any, bool] = {"block": True, "inertia": False}
        scales = {view: of_columns.get(s, s) for view, s in embedding.details["scale"].items()}
        return embedding.with_details(scale=scales, criterion=embedding.objective.copy())
