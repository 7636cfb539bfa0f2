"""A linear correlation method, by whichever route suits the shape of the views."""

from dataclasses import replace

from mvdist.engine.runner import PassRunner
from mvdist.fitting.correlation import fit_moments, with_column_covariances
from mvdist.fitting.fold_moments import fold_moments
from mvdist.fitting.objective import Objective, choose_route
from mvdist.fitting.partial_rows import partial_fold_moments
from mvdist.fitting.wide.fitting import fit_wide
from mvdist.model.embedding import Embedding


def fit_linear(passes: PassRunner, objective: Objective, partial_rows: bool = False) -> Embedding:
    """Fit linear maps that maximise the objective, with any confounds regressed out.

    Its details are the `route`, and each view's `shrinkage`, `scale` and `ranks`. With
    `partial_rows` it also learns from rows that have two views but not all.
    """
    if choose_route(passes.widths, objective, passes.n_rows).wide_views:
        return fit_wide(passes, objective, partial_rows)
    objective = objective.for_prediction(passes, passes.widths.values())
    if not partial_rows:
        moments = fold_moments(passes, objective.fold_seed)
        embedding = fit_moments(passes, objective, moments).with_details(route="covariance")
        return with_column_covariances(embedding, moments.covariance())
    overlaps = partial_fold_moments(passes, objective.fold_seed)
    embedding = fit_moments(passes, objective, overlaps).with_details(route="covariance")
    weights = list(embedding.linear_weights().values())
    return replace(
        embedding,
        structure=overlaps.structure(embedding.linear_weights()),
        score_covariance=overlaps.score_covariance(weights),
        column_covariances=dict(
            zip(passes.views, overlaps.column_covariances(weights), strict=True)
        ),
    )
