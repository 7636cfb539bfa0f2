"""Sparse canonical correlation analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil, sqrt
from typing import Any, NamedTuple, Self

import numpy as np

from mvdist.arrays import Array
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting.correlation import report_components, with_choice_facts, with_validated
from mvdist.fitting.declared import SparseDeclaration
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.fitting.ridge_choice import RidgeChoice, with_fold_fits
from mvdist.linalg.blas import threads_for
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.ridge import Setting
from mvdist.methods.sparse.embedding import sparse_embedding
from mvdist.methods.sparse.keep import kept_counts
from mvdist.methods.sparse.penalised import (
    DEFLATIONS,
    Decomposition,
    Keep,
    decompose,
    leading_directions,
    solve_batch,
)
from mvdist.methods.sparse.penalty_search import PenaltySearch
from mvdist.methods.sparse.problems import Covariances, Problems, Training
from mvdist.methods.sparse.routes import SparseRoute
from mvdist.model.complete_rows import report_complete_rows
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import (
    PerView,
    count_or_auto,
    number,
    one_of,
    per_view,
    seed_of,
    stopping_rule,
)
from mvdist.model.preprocess import Preprocess
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tags import Tags
from mvdist.selection.components import FIRST_COMPONENTS
from mvdist.selection.folds import choose_folds

# Spare directions and cycles that bring the start close to the singular vectors, where PMA starts.
_START_EFFORT = (10, 6)
_MOST_COMPONENTS = 128


class _Settings(NamedTuple):
    """None leaves a choice to held-out rows. `batch` is how many trials run at once."""

    penalties: dict[str, float | None]
    scales: dict[str, bool | None]
    keep: Keep
    deflation: str
    n_components: int | None
    stop: tuple[float, int]
    seed: int
    route: SparseRoute
    batch: int


class SparseCCA(SharedSpace):
    """CCA of two or more views that selects columns.

    Maximises the sum of the covariances between the views' scores, subject to ‖w‖₂ ≤ 1 and
    ‖w‖₁ ≤ c √width on the scaled columns (Witten, Tibshirani and Hastie, "A penalized matrix
    decomposition", 2009). Narrow views take one pass. Where the covariances between the views do
    not fit, each step is a pass, and memory grows only with the width.

    Parameters
    ----------
    n_components : int or "auto", default=2
        How many components to keep.
        "auto" keeps those that help on held-out rows, up to 128.
    penalty : float or "auto", or one for each view, default="auto"
        c, from 1 / √width, which keeps one column, to 1, which keeps all. "auto" is chosen on
        held-out rows.
    keep : int or list of int, or one for each view, optional
        In place of a view's penalty, how many of its columns each component selects. A view may
        have a list, with a count for each component, or None to go by its penalty.
    scale : bool or "auto", or one for each view, default="auto"
        Whether to standardise the columns. "auto" is chosen along with the penalty, and is True
        if every view has a given penalty or `keep`.
    deflation : {"scores", "pma"}, default="scores"
        With "scores" each view is regressed on its score before the next component is sought, so
        a view's scores are uncorrelated. "pma" gives the later components of R's PMA, which can
        repeat an earlier one.
    tol : float, default=1e-6
        A component is done when a cycle over the views moves no view's weights this far.
    max_iter : int, default=2000
        The most cycles for a component, after which it warns.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    confounds : str, optional
        The name of a further view, such as of age and site, to regress out of the others. Scores
        then need it too.
    partial_rows : bool or "auto", default="auto"
        Whether to learn also from rows that have two views but not all. Each pair of views then
        uses the rows that have both, and counts by its share of the rows. "auto" does so if there
        are any.
    random_state : int, default=0
        Seeds the folds and the start.

    Attributes
    ----------
    selected_ : dict of lists
        For each view and component, the names of the columns that it selects, or their positions if
        they have no names. The largest weight on the scaled columns comes first. To take out the
        earlier scores, a component's `weights_` also use the columns that those selected.
    objective_ : array (components,)
        The sum of covariances, in the order found. With "pma" it is PMA's d over n - 1.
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
        finds_components=True,
        predicts_views=True,
        column_moments=True,
    )

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        penalty: PerView[float | str] = "auto",
        keep: PerView[int | Sequence[int] | None] = None,
        scale: PerView[bool | str] = "auto",
        deflation: str = "scores",
        tol: float = 1e-6,
        max_iter: int = 2000,
        preprocess: Preprocess = None,
        confounds: str | None = None,
        partial_rows: bool | str = "auto",
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.keep = keep
        self.scale = scale
        self.deflation = deflation
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess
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
            None if rows lack a view, for which every resample is fitted anew.
        """
        if self.uses_partial_rows(passes):
            return None
        settings = self._settings(passes)
        solver = partial(solve_batch, settings.deflation, settings.keep)
        return SparseDeclaration(settings.penalties, settings.scales, solver)

    def restore(self, state: Mapping[str, Any]) -> Self:
        """Take on the fitted attributes that a model file holds.

        Parameters
        ----------
        state : dict
            The attributes by name. If they name no deflation they are from 0.2, which had PMA's.

        Returns
        -------
        self
        """
        self.deflation = state.get("deflation_", "pma")
        return super().restore({"deflation_": self.deflation, **state})

    def _settings(self, passes: PassRunner) -> _Settings:
        share = number("above 0 and at most 1", lambda value: 0 < value <= 1, auto=True)
        penalties = per_view("penalty", self.penalty, passes.views, share)
        count = count_or_auto("n_components", self.n_components)
        keep = kept_counts(self.keep, passes.widths, count or _MOST_COMPONENTS)
        for view, penalty in penalties.items():
            if keep[view] and penalty not in (None, 1):
                raise InputError(f"view {view!r} has both a penalty and keep; give one of them")
            least = 1 / sqrt(passes.widths[view])
            if penalty is not None and penalty < least * (1 - 1e-12):
                raise InputError(
                    f"penalty must be at least {ceil(least * 1e4) / 1e4:g} for view {view!r}, "
                    f"which keeps one of its columns, got {penalty:g}"
                )
        scales = per_view("scale", self.scale, passes.views, one_of("auto", True, False))
        penalties |= {view: 1.0 for view in keep if keep[view]}
        deflation = one_of(*DEFLATIONS)("deflation", self.deflation)
        stop, seed = stopping_rule(self), seed_of(self.random_state)
        # Of two views, a row that has two is complete.
        pairwise = self.uses_partial_rows(passes) and len(scales) > 2
        validate = None in (count, *penalties.values())
        route = SparseRoute.choose(passes, validate, pairwise)
        batch = route.trials_at_once(passes, count or FIRST_COMPONENTS, validate)
        return _Settings(
            penalties, scales, [*keep.values()], deflation, count, stop, seed, route, batch
        )

    def _fit(self, passes: PassRunner, settings: _Settings) -> Embedding:
        views, roots = list(passes.views), np.sqrt(list(passes.widths.values()))
        penalties, given_scales = [*settings.penalties.values()], [*settings.scales.values()]
        validate, seed = None in (settings.n_components, *penalties), settings.seed
        covariances, folds = settings.route.read(passes, seed if validate else None)
        n_rows, all_rows = sum(folds.sizes), covariances.all_rows
        deviations = [covariances.deviations(all_rows, view) for view in range(len(views))]
        refuse_constant_views(views, deviations, passes.confounds)
        ranks = [min(int(np.count_nonzero(of_view)), n_rows - 1) for of_view in deviations]
        most = sorted(ranks)[-2]
        count = min(settings.n_components or FIRST_COMPONENTS, most)
        is_judged = isinstance(passes.corpus, RowsInMemory) and passes.corpus.is_judged_elsewhere

        with threads_for(max(covariances.widths)):
            if validate:
                spreads = [covariances.spread(fold) for fold in sorted(all_rows)]
                remedy = "give a value for penalty, as in penalty=0.5"
                scored = choose_folds(
                    folds.sizes, spreads, folds.n_independent, fewest=3, remedy=remedy
                )
                scored = replace(scored, nests=not is_judged)
                search = PenaltySearch(
                    covariances,
                    scored,
                    penalties,
                    given_scales,
                    settings.keep,
                    settings.deflation,
                    count,
                    settings.batch,
                    seed,
                )
                if settings.n_components is None:
                    count = search.count_components(min(most, _MOST_COMPONENTS))
                    search = search.with_components(count)
                choice, held_out = search.run()
                further = search.with_components(min(count + 1, most))
                fits = {} if is_judged else further.fold_fits(choice)
                bounds, scales = np.array(search.bounds(choice)), choice.scales
            else:
                bounds, scales = roots * penalties, tuple(s is not False for s in given_scales)
            training = Training(all_rows, scales)
            found = _solve(covariances, training, bounds, count, settings)
        embedding = sparse_embedding(passes, covariances, found, n_rows)
        report_complete_rows(n_rows, passes)
        report_components(embedding.n_components, settings.n_components or count, views, ranks)
        if validate:
            embedding = with_validated(embedding, held_out)
        if validate and fits and (whole := covariances.whole()):
            facts = RidgeChoice(count, tuple(Setting.fixed(scale, 0) for scale in scales))
            facts = with_fold_fits(facts, fits, scored, settings.n_components is not None)
            weights = list(embedding.linear_weights().values())
            embedding = with_choice_facts(embedding, facts, weights, whole)
        return embedding.with_details(
            deflation=settings.deflation,
            penalty=dict(zip(views, np.minimum(bounds / roots, 1).tolist(), strict=True)),
            scale=dict(zip(views, scales, strict=True)),
            route=settings.route.name,
        )


def _solve(
    covariances: Covariances, training: Training, bounds: Array, count: int, settings: _Settings
) -> Decomposition:
    """The decomposition of all rows, into as many components as the views share."""
    problems = Problems(covariances, [training])
    starts = leading_directions(problems, count, _START_EFFORT, settings.seed)
    n_shared = int(np.any([start[0].any(axis=1) for start in starts], axis=0).sum())
    starts = [start[:, : max(1, n_shared)] for start in starts]
    deflation = DEFLATIONS[settings.deflation](problems)
    found = decompose(deflation, bounds[None], settings.keep, starts, settings.stop)
    if not found.converged:
        warn_unconverged("SparseCCA", settings.stop[1])
    return found
