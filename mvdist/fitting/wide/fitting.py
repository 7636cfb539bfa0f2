"""A linear correlation method on views that are too wide for their joint covariance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.fitting.correlation import checked_embedding, score_covariance, solve
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.fitting.objective import Objective
from mvdist.fitting.routes import choose_route
from mvdist.fitting.wide.columns import Columns, column_moments
from mvdist.fitting.wide.narrowing import InRowSpans, InSubspaces
from mvdist.fitting.wide.subspaces import subspace_vectors
from mvdist.linalg.blas import threads_for
from mvdist.linalg.moments import BlockMoments
from mvdist.linalg.ridge import leading_signs
from mvdist.linalg.scaling import Scale
from mvdist.linalg.structure import own_structure
from mvdist.model.complete_rows import require_complete_rows
from mvdist.model.embedding import Embedding
from mvdist.reductions.folds import fair_seed
from mvdist.selection.folds import too_few_to_hold_out
from mvdist.selection.tuning import Request, shrinkage_paths, tune_among


def fit_wide(passes: PassRunner, objective: Objective) -> Embedding:
    """Fit the objective after narrowing the wide views, in the span of the rows or a subspace."""
    views, widths = list(passes.views), passes.widths
    by_subspace = choose_route(widths, objective, passes.n_rows).name == "subspace"
    # Beside any subspaces: the columns' moments, and the weights and their products.
    n_vectors = (
        10 + 4 * objective.n_components + subspace_vectors(objective.n_components) * by_subspace
    )
    require_local_memory(8 * sum(widths.values()) * n_vectors)
    folds = column_moments(passes, objective.fold_seed if by_subspace else None)
    # Only the first fold is held out, and of a few groups it may have got none.
    if len(folds.keys) and (seed := fair_seed(folds.keys, objective.seed)) != objective.seed:
        objective = replace(objective, seed=seed)
        folds = column_moments(passes, seed)
    moments = sum(folds.parts, BlockMoments())
    require_complete_rows(moments.n_rows, passes)
    columns = Columns(passes, moments)
    refuse_constant_views(views, columns.deviations.values(), passes.confounds)
    # Only now is it known how many of the rows are complete.
    route, wide = choose_route(widths, objective, moments.n_rows)

    narrowing: InRowSpans | InSubspaces
    if route == "rows":
        narrowing = InRowSpans(columns, objective, wide)
    elif objective.validate:
        if folds.parts[1].n_rows < 3:
            raise too_few_to_hold_out()
        training = Columns(passes, folds.parts[1], objective.seed)
        narrowing = InSubspaces(columns, training, objective)
    else:
        narrowing = InSubspaces(columns, None, objective)
    embedding = _fit_narrowed(passes, objective, narrowing, wide).with_details(route=route)

    weights = embedding.linear_weights()
    embedding = replace(embedding, column_covariances=columns.products(weights, views, own=True))
    embedding = embedding.flipped(
        leading_signs(weights[views[0]] * columns.deviations[views[0]][:, None])
    )
    products = embedding.column_covariances or {}
    structure = own_structure(embedding.linear_weights(), products, columns.deviations)
    return replace(embedding, structure=structure)


def _fit_narrowed(
    passes: PassRunner,
    objective: Objective,
    narrowing: InRowSpans | InSubspaces,
    wide: Sequence[str],
) -> Embedding:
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
    moments, spans = narrowing.narrowed(options[winner])
    fit = solve(moments.covariance(), narrow, settings, held_out, paths)
    embedding = checked_embedding(passes, narrow, moments, fit, spans)
    embedding = embedding.with_details(scale=embedding.details["scale"] | options[winner])
    scores = score_covariance(moments.covariance(), fit.solution.weights)
    return replace(embedding, score_covariance=scores)


def _scale_options(requests: Mapping[str, Request]) -> list[dict[str, Scale]]:
    """Each costs its own passes, so the wide views try their scales together."""
    first, last = ({view: own.scales[end] for view, own in requests.items()} for end in (0, -1))
    return [first] if first == last else [first, last]
