"""Sparse canonical correlation analysis."""

from math import ceil, sqrt

import numpy as np

from mvdist.data.base import Corpus
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.maps import Chain, Projection
from mvdist.fitting.correlation import padded, report_components
from mvdist.fitting.declared import SparseDeclaration
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.blas import threads_for
from mvdist.linalg.structure import structure_of
from mvdist.methods.sparse.fitting import SparseRequest, choose, solve
from mvdist.methods.sparse.fold_covariances import FoldCovariances, plan
from mvdist.methods.sparse.penalised import solve_batch
from mvdist.methods.sparse.redundancy import component_correlations
from mvdist.model.complete_rows import report_complete_rows, require_complete_rows
from mvdist.model.parameters import (
    PerView,
    number,
    one_of,
    per_view,
    positive_integer,
    seed_of,
    stopping_rule,
)
from mvdist.model.shared_space import SharedSpace


class SparseCCA(SharedSpace):
    """CCA of two or more views that selects columns (Witten and Tibshirani), as R's PMA.

    Maximises the sum of the covariances between the views' scores, subject to ‖w‖₂ ≤ 1 and
    ‖w‖₁ ≤ c √width on the scaled columns. `objective_` is that sum, in the order found; it is
    PMA's d over n - 1. Narrow views take one pass. Where the covariances between the views do
    not fit, each step is a pass, and memory grows only with the width.

    Parameters
    ----------
    n_components : how many components to keep
    penalty : c, from 1 / √width (one column) to 1 (all), or "auto"; one value or one a view
    scale : True standardises the columns and False leaves them. "auto" is chosen along with the
        penalty, and is True if every penalty is given. One value or one a view.
    tol, max_iter : a component is done when a cycle over the views moves no weights by `tol`, or
        with a warning after `max_iter` cycles
    random_state : seeds the folds and the start

    Attributes
    ----------
    selected_ : for each view and component, the names of the columns with a weight, or their
        positions if they have none; the largest weight on the scaled columns comes first
    penalty_, scale_ : for each view
    route_ : "covariance", "cross-covariance" or "passes". `SharedSpace` lists the other attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> exercise, body = load_linnerud(return_X_y=True, as_frame=True)
    >>> SparseCCA(1, penalty=0.7).fit({"exercise": exercise, "body": body}).selected_["body"]
    [['Waist', 'Weight']]
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        penalty: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        tol: float = 1e-6,
        max_iter: int = 2000,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def resampling_problem(self, passes: PassRunner) -> SparseDeclaration:
        request = self._settings(passes)
        return SparseDeclaration(request.penalties, request.scales, solve_batch)

    def _settings(self, corpus: Corpus) -> SparseRequest:
        share = number("above 0 and at most 1", lambda value: 0 < value <= 1, auto=True)
        penalties = per_view("penalty", self.penalty, corpus.views, share)
        for view, penalty in penalties.items():
            least = 1 / sqrt(corpus.views[view].width)
            if penalty is not None and penalty < least * (1 - 1e-12):
                raise InputError(
                    f"penalty must be at least {ceil(least * 1e4) / 1e4:g} for view {view!r}, "
                    f"which keeps one of its columns, got {penalty:g}"
                )
        request = SparseRequest(
            penalties,
            per_view("scale", self.scale, corpus.views, one_of("auto", True, False)),
            positive_integer("n_components", self.n_components),
            stopping_rule(self),
            seed_of(self.random_state),
        )
        request.require_room(corpus)
        return request

    def _fit(self, corpus: Corpus, settings: SparseRequest) -> None:
        views, validate = list(corpus.views), settings.validate
        self.route_, moments = plan(corpus, validate)
        covariances = FoldCovariances(corpus, moments, settings.seed if validate else None)
        n_rows, rows, roots = (
            covariances.n_rows,
            covariances.everything,
            np.sqrt(covariances.widths),
        )
        require_complete_rows(n_rows, corpus)
        deviations = [covariances.deviations(rows, index) for index in range(len(views))]
        refuse_constant_views(views, deviations)
        ranks = [min(int(np.count_nonzero(own)), n_rows - 1) for own in deviations]
        count = min(settings.n_components, sorted(ranks)[-2])

        with threads_for(max(covariances.widths)):
            if validate:
                bounds, scales, held_out = choose(covariances, settings, count, self.route_)
            else:
                bounds = list(roots * list(settings.penalties.values()))
                scales = tuple(own is not False for own in settings.scales.values())
            weights, self.objective_ = solve(covariances, settings, count, bounds, scales)
        self.n_components_ = found = len(self.objective_)
        report_complete_rows(n_rows, corpus)
        report_components(found, settings.n_components, views, ranks)
        self.n_rows_, self.n_rows_left_out_ = n_rows, corpus.n_rows - n_rows
        self.correlations_ = component_correlations(
            covariances.of_scores([own[None] for own in weights], [rows])
        )[0]
        if validate:
            self.cv_correlations_ = padded(held_out, found)
        self.penalty_ = dict(zip(views, np.minimum(bounds / roots, 1).tolist(), strict=True))
        self.scale_ = dict(zip(views, scales, strict=True))
        if self.route_ == "covariance":
            named = {view: own.T for view, own in zip(views, weights, strict=True)}
            self.structure_ = structure_of(covariances.whole(), named)
        self.maps_, self.selected_ = {}, {}
        for v, view in enumerate(views):
            mean = covariances.moments(rows).means[v]
            self.maps_[view] = Chain((Projection(mean, weights[v].T.copy()),))
            sizes = np.abs(weights[v]) * (deviations[v] if scales[v] else 1)
            names = corpus.views[view].columns or range(len(mean))
            self.selected_[view] = [
                [names[at] for at in np.argsort(-own, kind="stable")[: np.count_nonzero(own)]]
                for own in sizes
            ]
