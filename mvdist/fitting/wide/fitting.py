"""A linear correlation method on views that are too wide for their joint covariance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import permutations

from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.fitting.correlation import FittedFeatures, checked_embedding, for_any_count
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.fitting.fold_moments import FoldMoments, fold_moments, fold_moments_of
from mvdist.fitting.objective import Objective, choose_route
from mvdist.fitting.partial_rows import partial_fold_moments, partial_fold_moments_of
from mvdist.fitting.ridge_choice import Validations
from mvdist.fitting.wide.columns import Columns, column_moments
from mvdist.fitting.wide.row_spans import RowsInSpans
from mvdist.fitting.wide.subspaces import SERVED_BY_SMALLEST, find_subspaces, subspace_vectors
from mvdist.fitting.wide.tuning import Scales, Tuned, tune_in_spans, tune_scales_together
from mvdist.linalg.ridge import leading_signs
from mvdist.linalg.structure import within_view_covariances, within_view_structure
from mvdist.model.column_scores import structure_of_rows
from mvdist.model.embedding import Embedding
from mvdist.model.scores import Scorer
from mvdist.reductions.folds import Folds, fair_seed
from mvdist.reductions.usable_rows import UsableRows
from mvdist.selection.folds import too_few_to_hold_out
from mvdist.selection.validation import RidgeValidation

# A fit in the span of the rows is dear, and this many held-out rows settle the shrinkage.
_ENOUGH_HELD_OUT = 600

# The moments of the views once the wide ones are narrowed, and the maps that narrowed them.
_Narrowed = tuple[FoldMoments, Mapping[str, FittedFeatures]]


def fit_wide(passes: PassRunner, objective: Objective, partial_rows: bool) -> Embedding:
    """Fit the objective after narrowing the wide views, in the span of the rows or a subspace."""
    views, widths = list(passes.views), passes.widths
    by_subspace = choose_route(widths, objective, passes.n_rows).name == "subspace"
    require_memory_for_wide_views(passes, objective)
    usable = UsableRows(2 if partial_rows else len(views), passes.confounds)
    folds = column_moments(passes, usable, objective.fold_seed if by_subspace else None)
    # Only the first fold is held out, and of a few groups it may have got none.
    if len(folds.keys) and (seed := fair_seed(folds.keys, objective.seed)) != objective.seed:
        objective = replace(objective, seed=seed)
        folds = column_moments(passes, usable, seed)
    columns = Columns(passes, usable, folds.parts, n_filled=sum(folds.sizes))
    refuse_constant_views(views, columns.deviations.values(), passes.confounds)
    # Only now is it known how many of the rows can be used.
    route, wide_views = choose_route(widths, objective, max(columns.n_rows.values()))

    narrowing: _InRowSpans | _InSubspaces
    if route == "rows":
        objective = objective.for_prediction(passes, widths.values())
        narrowing = _InRowSpans(columns, objective, partial_rows, wide_views)
    else:
        narrowing = _InSubspaces(columns, objective, partial_rows, wide_views, folds)
    tuned = narrowing.tune()
    moments, spans = narrowing.narrowed(tuned.scales, tuned.choice.n_components)
    fit = tuned.solve(moments.covariance())
    embedding = checked_embedding(passes, objective, moments, fit, spans)
    embedding = replace(embedding, score_covariance=moments.score_covariance(fit.solution.weights))
    scale = embedding.details["scale"] | dict(tuned.scales)
    embedding = _with_loadings(embedding.with_details(route=route, scale=scale), columns)
    return narrowing.with_cross_loadings(embedding)


def require_memory_for_wide_views(passes: PassRunner, objective: Objective) -> None:
    """Raise, without reading a row, if there are wide views and `fit_wide` cannot hold them."""
    route = choose_route(passes.widths, objective, passes.n_rows)
    if route.wide_views:
        _require_vectors(passes, objective.n_components, route.name == "subspace")


def _require_vectors(passes: PassRunner, n_components: int, by_subspace: bool) -> None:
    # Beside any subspaces: the columns' moments, and the weights and their products.
    n_vectors = 10 + 4 * n_components + subspace_vectors(n_components) * by_subspace
    require_local_memory(8 * sum(passes.widths.values()) * n_vectors)


class _InRowSpans:
    """Narrows the wide views to the spans of their rows, which serve validation too."""

    def __init__(
        self, columns: Columns, objective: Objective, partial_rows: bool, wide_views: list[str]
    ) -> None:
        self._objective, self._confounds = objective, columns.passes.confounds
        self._rows = RowsInSpans(columns, wide_views, objective.seed, objective.holds_out)
        self._moments_of = partial_fold_moments_of if partial_rows else fold_moments_of
        self._narrowed: dict[Scales, _Narrowed] = {}

    def narrowed(self, scales: Scales, n_components: int | None = None) -> _Narrowed:
        if scales not in self._narrowed:
            block, spans = self._rows.narrowed(dict(scales))
            moments = self._moments_of(block, self._objective.fold_seed, confounds=self._confounds)
            self._narrowed[scales] = moments, spans
        return self._narrowed[scales]

    def tune(self) -> Tuned:
        return tune_in_spans(self._objective, self._rows, cache(self._validations))

    def with_cross_loadings(self, embedding: Embedding) -> Embedding:
        """Add the correlations of each view's columns with the other views' scores."""
        views, scorer = list(embedding.maps), Scorer(embedding.maps, embedding.confounding)
        across = structure_of_rows(self._rows.rows, scorer, list(permutations(views, 2)))
        within = embedding.structure or {}
        return replace(embedding, structure={v: within[v] | across.get(v, {}) for v in views})

    def _validations(self, scales: Scales) -> Validations:
        validation = partial(self._objective.validation, enough=_ENOUGH_HELD_OUT)
        return for_any_count(lambda: validation(self.narrowed(scales)[0]))


@dataclass(frozen=True)
class _InSubspaces:
    """Narrows the wide views to subspaces. `folds` are those of `column_moments`."""

    columns: Columns
    objective: Objective
    partial_rows: bool
    wide_views: list[str]
    folds: Folds

    def narrowed(self, scales: Scales, n_components: int) -> _Narrowed:
        return self._narrow(self.columns, scales, n_components, fold_seed=None)

    def tune(self) -> Tuned:
        return tune_scales_together(self.objective, self.wide_views, self._validations)

    def with_cross_loadings(self, embedding: Embedding) -> Embedding:
        """Return it as it is, since they would cost another pass."""
        return embedding

    def _validations(self, scales: Scales) -> Validations:
        # More components need larger subspaces, and so their own passes.
        of_size = cache(partial(self._validation, scales))
        return cache(lambda count: of_size(max(count, SERVED_BY_SMALLEST)).with_components(count))

    def _validation(self, scales: Scales, n_components: int) -> RidgeValidation:
        if self.folds.sizes[1] < 3:
            raise too_few_to_hold_out()
        # A subspace is fitted to the pairing, so the held-out fold must have no part in it.
        seed, columns = self.objective.seed, self.columns
        parts, n_rows = self.folds.parts[1:], sum(self.folds.sizes[1:])
        training = Columns(columns.passes, columns.usable, parts, seed, n_rows)
        return self.objective.validation(self._narrow(training, scales, n_components, seed)[0])

    def _narrow(
        self, columns: Columns, scales: Scales, n_components: int, fold_seed: int | None
    ) -> _Narrowed:
        _require_vectors(columns.passes, n_components, by_subspace=True)
        spans = find_subspaces(columns, dict(scales), n_components, self.objective.seed)
        read_moments = partial_fold_moments if self.partial_rows else fold_moments
        return read_moments(columns.passes.uncached(), fold_seed, spans, most_folds=1), spans


def _with_loadings(embedding: Embedding, columns: Columns) -> Embedding:
    """Add each view's covariances with its scores, from one pass, and fix the signs by columns."""
    weights = embedding.linear_weights()
    products = columns.products(weights, list(weights), same_view=True)
    structure = within_view_structure(weights, products, columns.deviations)
    first = next(iter(weights))
    signs = leading_signs(weights[first] * columns.deviations[first][:, None])
    return replace(
        embedding,
        column_covariances=products,
        structure=structure,
        structure_covariances=within_view_covariances(weights, products),
    ).flipped(signs)
