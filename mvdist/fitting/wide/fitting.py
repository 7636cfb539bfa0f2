"""A linear correlation method, by whichever route suits the shape of the views."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mvdist.data.base import Corpus
from mvdist.engine.memory import require_local_memory
from mvdist.fitting.correlation import Chosen, conclude, fit_correlations, solve_with
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.fitting.objective import Objective
from mvdist.fitting.wide.columns import Columns, column_moments
from mvdist.fitting.wide.narrowing import InRowSpans, InSubspaces
from mvdist.fitting.wide.routes import choose_route
from mvdist.fitting.wide.subspaces import subspace_vectors
from mvdist.linalg.blas import threads_for
from mvdist.linalg.moments import BlockMoments
from mvdist.linalg.ridge import leading_signs
from mvdist.linalg.scaling import Scale
from mvdist.linalg.structure import own_structure
from mvdist.model.complete_rows import require_complete_rows
from mvdist.reductions.folds import fair_seed
from mvdist.selection.folds import too_few_to_hold_out
from mvdist.selection.tuning import Request, shrinkage_paths, tune_among


def fit_linear(model: Any, corpus: Corpus, objective: Objective) -> Chosen:
    """Set the shared attributes of a `LinearSpace`."""
    views, confounds = list(objective.requests), objective.confounds
    widths = {view: corpus.views[view].width for view in views}
    model.route_, wide = choose_route(widths, objective.requests, corpus.n_rows, objective.route)
    if not wide:
        return fit_correlations(model, corpus, objective)
    by_subspace = model.route_ == "subspace"
    # Beside any subspaces: the columns' moments, and the weights and their products.
    n_vectors = (
        10 + 4 * objective.n_components + subspace_vectors(objective.n_components) * by_subspace
    )
    require_local_memory(8 * sum(widths.values()) * n_vectors)
    folds = column_moments(corpus, views, confounds, objective.fold_seed if by_subspace else None)
    # Only the first fold is held out, and of a few groups it may have got none.
    if len(folds.keys) and (seed := fair_seed(folds.keys, objective.seed)) != objective.seed:
        objective = replace(objective, seed=seed)
        folds = column_moments(corpus, views, confounds, seed)
    moments = sum(folds.parts, BlockMoments())
    require_complete_rows(moments.n_rows, corpus)
    columns = Columns(corpus, views, confounds, moments)
    refuse_constant_views(views, columns.deviations.values(), confounds)
    # Only now is it known how many of the rows are complete.
    model.route_, wide = choose_route(widths, objective.requests, moments.n_rows, objective.route)

    narrowing: InRowSpans | InSubspaces
    if model.route_ == "rows":
        narrowing = InRowSpans(columns, objective, wide)
    elif objective.validate:
        if folds.parts[1].n_rows < 3:
            raise too_few_to_hold_out()
        training = Columns(corpus, views, confounds, folds.parts[1], objective.seed)
        narrowing = InSubspaces(columns, training, objective)
    else:
        narrowing = InSubspaces(columns, None, objective)
    chosen = _fit_narrowed(model, corpus, objective, narrowing, wide)

    weights = {view: chain.steps[0].weights for view, chain in model.maps_.items()}
    model.column_covariances_ = columns.products(weights, views, own=True)
    model._flip(leading_signs(weights[views[0]] * columns.deviations[views[0]][:, None]))
    weights = {view: chain.steps[0].weights for view, chain in model.maps_.items()}
    model.structure_ = own_structure(weights, model.column_covariances_, columns.deviations)
    return chosen


def _fit_narrowed(
    model: Any,
    corpus: Corpus,
    objective: Objective,
    narrowing: InRowSpans | InSubspaces,
    wide: Sequence[str],
) -> Chosen:
    options = _scale_options({view: objective.requests[view] for view in wide})
    # A wide view is scaled before it is narrowed. With no shrinkage, its scale is free.
    requests = {
        view: Request(False, own.shrinkage) if view in wide else own
        for view, own in objective.requests.items()
    }
    narrow = replace(objective, requests=requests)
    winner, settings, held_out, paths = 0, narrow.fixed_settings(), None, {}
    if objective.validate:
        validations = [narrowing.validation(scales) for scales in options]
        with threads_for(max(validations[0].widths)):
            winner, settings, held_out = tune_among(validations, list(requests.values()))
            paths = shrinkage_paths(validations[winner], list(requests.values()))
        del validations
    gathered, spans = narrowing.narrowed(options[winner])
    solved = solve_with(gathered.covariance(), narrow, settings, held_out, paths)
    chosen = conclude(model, corpus, narrow, gathered, solved, spans)
    return chosen._replace(scale=chosen.scale | options[winner])


def _scale_options(requests: Mapping[str, Request]) -> list[dict[str, Scale]]:
    """Each costs its own passes, so the wide views try their scales together."""
    first, last = ({view: own.scales[end] for view, own in requests.items()} for end in (0, -1))
    return [first] if first == last else [first, last]
