"""Sparse canonical correlation analysis."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.maps import Chain, Confounding, Projection
from mvdist.fitting.correlation import padded_with_nan, report_components
from mvdist.fitting.declared import SparseDeclaration
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.blas import threads_for
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.ridge import leading_signs
from mvdist.linalg.structure import structure_of, within_view_structure
from mvdist.methods.sparse.fold_covariances import FoldCovariances
from mvdist.methods.sparse.pairwise import PairwiseCovariances
from mvdist.methods.sparse.penalised import (
    Covariances,
    Training,
    decompose,
    leading_directions,
    solve_batch,
)
from mvdist.methods.sparse.penalty_search import PenaltySearch
from mvdist.methods.sparse.routes import SparseRoute
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import (
    PerView,
    number,
    one_of,
    per_view,
    positive_integer,
    seed_of,
    stopping_rule,
    true_or_false,
)
from mvdist.model.scores import Scorer
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags
from mvdist.selection.folds import NESTED_BELOW_ROWS, choose_folds

# Spare directions and cycles that bring the start close to the singular vectors, where PMA starts.
_START_EFFORT = (10, 6)


class _Settings(NamedTuple):
    """None leaves a penalty or scale to held-out rows. `batch` is how many trials run at once."""

    penalties: dict[str, float | None]
    scales: dict[str, bool | None]
    n_components: int
    stop: tuple[float, int]
    seed: int
    route: SparseRoute
    batch: int


class SparseCCA(SharedSpace):
    """CCA of two or more views that selects columns, as R's PMA does.

    Maximises the sum of the covariances between the views' scores, subject to ‖w‖₂ ≤ 1 and
    ‖w‖₁ ≤ c √width on the scaled columns (Witten, Tibshirani and Hastie, "A penalized matrix
    decomposition", 2009). Narrow views take one pass. Where the covariances between the views do
    not fit, each step is a pass, and memory grows only with the width.

    Parameters
    ----------
    n_components : int, default=2
        How many components to keep.
    penalty : float or "auto", or one for each view, default="auto"
        c, from 1 / √width, which keeps one column, to 1, which keeps all. "auto" is chosen on
        held-out rows.
    scale : bool or "auto", or one for each view, default="auto"
        Whether to standardise the columns. "auto" is chosen along with the penalty, and is True
        if every penalty is given.
    tol : float, default=1e-6
        A component is done when a cycle over the views moves no view's weights this far.
    max_iter : int, default=2000
        The most cycles for a component, after which it warns.
    confounds : str, optional
        The name of a further view, such as of age and site, to regress out of the others. Scores
        then need it too.
    partial_rows : bool, default=False
        Whether to learn also from rows that have two views but not all. Each pair of views then
        uses the rows that have both, and counts by its share of the rows.
    random_state : int, default=0
        Seeds the folds and the start.

    Attributes
    ----------
    selected_ : dict of lists
        For each view and component, the names of the columns with a weight, or their positions if
        they have no names. The largest weight on the scaled columns comes first.
    objective_ : array (components,)
        The sum of covariances, in the order found. It is PMA's d over n - 1.
    correlations_, cv_correlations_ : array (components,)
        The correlations of the training scores and, if a penalty was chosen, of held-out ones.
    penalty_, scale_ : dict
        What was given or chosen for each view.
    route_ : {"covariance", "cross-covariance", "passes"}
        Which covariances were kept as matrices: all, those between views, or none.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> exercise, body = load_linnerud(return_X_y=True, as_frame=True)
    >>> SparseCCA(1, penalty=0.7).fit({"exercise": exercise, "body": body}).selected_["body"]
    [['Waist', 'Weight']]
    """

    tags = Tags(
        confounds="summaries",
        partial_rows=True,
        wide_views=True,
        predicts_views=True,
        column_moments=True,
    )

    def __init__(
        self,
        n_components: int = 2,
        *,
        penalty: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        tol: float = 1e-6,
        max_iter: int = 2000,
        confounds: str | None = None,
        partial_rows: bool = False,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.confounds = confounds
        self.partial_rows = partial_rows
        self.random_state = random_state

    def resampling_problem(self, passes: PassRunner) -> SparseDeclaration | None:
        """Describe the fit, so that `permutation_test` and `bootstrap` can solve it in memory.

        Parameters
        ----------
        passes : PassRunner
            The rows that would be fitted. None of them is read.

        Returns
        -------
        SparseDeclaration or None
            None with `partial_rows`, for which every resample is fitted anew.
        """
        if self.partial_rows:
            return None
        settings = self._settings(passes)
        return SparseDeclaration(settings.penalties, settings.scales, solve_batch)

    def _settings(self, passes: PassRunner) -> _Settings:
        share = number("above 0 and at most 1", lambda value: 0 < value <= 1, auto=True)
        penalties = per_view("penalty", self.penalty, passes.views, share)
        for view, penalty in penalties.items():
            least = 1 / sqrt(passes.widths[view])
            if penalty is not None and penalty < least * (1 - 1e-12):
                raise InputError(
                    f"penalty must be at least {ceil(least * 1e4) / 1e4:g} for view {view!r}, "
                    f"which keeps one of its columns, got {penalty:g}"
                )
        scales = per_view("scale", self.scale, passes.views, one_of("auto", True, False))
        count = positive_integer("n_components", self.n_components)
        stop, seed = stopping_rule(self), seed_of(self.random_state)
        # Of two views, a row that has two is complete.
        pairwise = true_or_false("partial_rows", self.partial_rows) and len(scales) > 2
        validate = None in penalties.values()
        route = SparseRoute.choose(passes, validate, pairwise)
        batch = _trials_at_once(passes, route, count, validate)
        return _Settings(penalties, scales, count, stop, seed, route, batch)

    def _fit(self, passes: PassRunner, settings: _Settings) -> Embedding:
        views, roots = list(passes.views), np.sqrt(list(passes.widths.values()))
        penalties, given_scales = [*settings.penalties.values()], [*settings.scales.values()]
        validate, seed = None in penalties, settings.seed
        covariances, folds = settings.route.read(passes, seed if validate else None)
        n_rows, all_rows = sum(folds.sizes), covariances.all_rows
        deviations = [covariances.deviations(all_rows, view) for view in range(len(views))]
        refuse_constant_views(views, deviations, passes.confounds)
        ranks = [min(int(np.count_nonzero(of_view)), n_rows - 1) for of_view in deviations]
        count = min(settings.n_components, sorted(ranks)[-2])

        with threads_for(max(covariances.widths)):
            if validate:
                spreads = [covariances.spread(fold) for fold in sorted(all_rows)]
                remedy = "give a value for penalty, as in penalty=0.5"
                scored = choose_folds(
                    folds.sizes, spreads, folds.n_independent, fewest=3, remedy=remedy
                )
                search = PenaltySearch(
                    covariances, scored, penalties, given_scales, count, settings.batch, seed
                )
                choice, held_out = search.run()
                bounds, scales = np.array(search.bounds(choice)), choice.scales
            else:
                bounds, scales = roots * penalties, tuple(s is not False for s in given_scales)
            training = Training(all_rows, scales)
            weights, objective = _solve(covariances, training, bounds, count, settings)
        report_complete_rows(n_rows, passes)
        report_components(len(objective), settings.n_components, views, ranks)

        selected = {}
        for v, (view, spec) in enumerate(passes.views.items()):
            sizes = np.abs(weights[v]) * (deviations[v] if scales[v] else 1)
            selected[view] = [
                _largest_first(row, spec.columns or range(spec.width)) for row in sizes
            ]
        embedding = _embedding(passes, covariances, weights, objective, n_rows)
        return replace(
            embedding,
            cv_correlations=padded_with_nan(held_out, len(objective)) if validate else None,
        ).with_details(
            selected=selected,
            penalty=dict(zip(views, np.minimum(bounds / roots, 1).tolist(), strict=True)),
            scale=dict(zip(views, scales, strict=True)),
            route=settings.route.name,
        )


def _trials_at_once(passes: PassRunner, route: SparseRoute, count: int, validate: bool) -> int:
    """Refuse a fit that would not fit in memory, and return how many trials make a batch."""
    vector_bytes = 8 * sum(passes.widths.values())
    # Starts, weights and their copies for scoring; the working vectors of one component.
    trial_bytes = vector_bytes * (4 * count + 6)
    # A pass should serve many trials. A matrix is at hand, so a few will do.
    batch_bytes = summary_budget() // (2 if route.name == "passes" else 16)
    n_starts = (30 if passes.n_rows < NESTED_BELOW_ROWS else 10) * validate
    start_bytes = vector_bytes * (count * n_starts + 6 * (count + _START_EFFORT[0]))
    search_bytes = min(batch_bytes, 16 * n_starts * trial_bytes)
    require_local_memory(route.matrix_bytes + start_bytes + search_bytes)
    return max(1, batch_bytes // trial_bytes)


def _solve(
    covariances: Covariances, training: Training, bounds: Array, count: int, settings: _Settings
) -> tuple[list[Array], Array]:
    """Each view's weights (components, width) and the objective, for as many as the views share."""
    starts = leading_directions(covariances, [training], count, _START_EFFORT, settings.seed)
    n_shared = int(np.any([start[0].any(axis=1) for start in starts], axis=0).sum())
    if not n_shared:
        raise InputError("no column of one view covaries with a column of another")
    starts = [start[:, :n_shared] for start in starts]
    found = decompose(covariances, [training], bounds[None], starts, settings.stop)
    if not found.converged:
        warn_unconverged("SparseCCA", settings.stop[1])
    signs = leading_signs((found.weights[0][0] * covariances.deviations(training.rows, 0)).T)
    # Adding zero turns -0.0 into 0.0.
    return [weights[0] * signs[:, None] + 0.0 for weights in found.weights], found.objective[0]


def _largest_first(sizes: Array, names: Sequence[object]) -> list[object]:
    return [names[at] for at in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]


def _embedding(
    passes: PassRunner,
    covariances: FoldCovariances | PairwiseCovariances,
    weights: Sequence[Array],
    objective: Array,
    n_rows: int,
) -> Embedding:
    by_view, maps, of_confounds, deviations = {}, {}, {}, {}
    for v, view in enumerate(passes.views):
        mean, part = covariances.centring(v)
        by_view[view] = weights[v].T.copy()
        maps[view] = Chain((Projection(mean, by_view[view]),))
        deviations[view] = covariances.deviations(covariances.all_rows, v)
        if passes.confounds:
            of_confounds[view] = Projection(part.mean, part.weights @ by_view[view])
    confounding = Confounding(passes.confounds, of_confounds) if passes.confounds else None
    scores = covariances.score_covariances(weights, Scorer(maps, confounding))
    with_columns = {view: scores.with_columns[v].T for v, view in enumerate(passes.views)}
    if whole := covariances.whole():
        structure = structure_of(whole, by_view)
    else:
        structure = within_view_structure(by_view, with_columns, deviations)
    return Embedding(
        maps=maps,
        confounding=confounding,
        objective=objective,
        correlations=scores.correlations,
        structure=structure,
        score_covariance=scores.matrix,
        column_covariances=with_columns,
        n_rows=n_rows,
    )
