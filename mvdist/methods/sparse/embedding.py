"""From a sparse decomposition of all rows to the fitted model."""

from collections.abc import Sequence

import numpy as np

from mvdist.arrays import Array
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.maps import Chain, Confounding, Projection
from mvdist.linalg.ridge import leading_signs
from mvdist.linalg.structure import structure_of, within_view_covariances, within_view_structure
from mvdist.methods.sparse.fold_covariances import FoldCovariances
from mvdist.methods.sparse.pairwise import PairwiseCovariances
from mvdist.methods.sparse.penalised import Decomposition
from mvdist.methods.sparse.problems import Rows
from mvdist.model.embedding import Embedding
from mvdist.model.scores import Scorer


def sparse_embedding(
    passes: PassRunner,
    covariances: FoldCovariances | PairwiseCovariances,
    found: Decomposition,
    n_rows: int,
) -> Embedding:
    """Return the embedding of one problem's components, as far as the views share any.

    Its detail `selected` names each component's columns, with the largest scaled weight first.
    """
    count = int(np.cumprod(found.objective[0] > 0).sum())
    if not count:
        raise InputError("no column of one view covaries with a column of another")
    signs = leading_signs((found.weights[0][0] * covariances.deviations(covariances.all_rows, 0)).T)
    # Adding zero turns -0.0 into 0.0.
    weights = [(of_view[0] * signs[:, None])[:count] + 0.0 for of_view in found.weights]
    scorer = linear_scorer(passes, covariances, weights, covariances.all_rows)
    by_view, deviations, selected = {}, {}, {}
    for v, (view, spec) in enumerate(passes.views.items()):
        by_view[view] = weights[v].T.copy()
        deviations[view] = covariances.deviations(covariances.all_rows, v)
        names = spec.columns or range(spec.width)
        selected[view] = [_largest_first(row, names) for row in found.selection[v][0, :count]]
    scores = covariances.score_covariances(weights, scorer)
    with_columns = {view: scores.with_columns[v].T for v, view in enumerate(passes.views)}
    if whole := covariances.whole():
        structure = structure_of(whole, by_view)
    else:
        structure = within_view_structure(by_view, with_columns, deviations)
    return Embedding(
        maps={view: Chain((projection,)) for view, projection in scorer.maps.items()},
        confounding=scorer.confounding,
        objective=found.objective[0, :count],
        correlations=scores.correlations,
        structure=structure,
        structure_covariances=within_view_covariances(by_view, with_columns),
        score_covariance=scores.matrix,
        column_covariances=with_columns,
        n_rows=n_rows,
        details={"selected": selected},
    )


def linear_scorer(
    passes: PassRunner,
    covariances: FoldCovariances | PairwiseCovariances,
    weights: Sequence[Array],
    rows: Rows,
) -> Scorer:
    """Return the scorer of each view's weights (components, width), as fitted to these rows."""
    maps, of_confounds = {}, {}
    for v, view in enumerate(passes.views):
        mean, part = covariances.centring(v, rows)
        maps[view] = Projection(mean, weights[v].T.copy())
        if passes.confounds:
            of_confounds[view] = Projection(part.mean, part.weights @ weights[v].T)
    return Scorer(maps, Confounding(passes.confounds, of_confounds) if passes.confounds else None)


def _largest_first(weights: Array, names: Sequence[object]) -> list[object]:
    order = np.argsort(-np.abs(weights), kind="stable")
    return [names[at] for at in order[: np.count_nonzero(weights)]]
