"""From the chosen candidate's weights on the features to an `Embedding` of the views' columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from mvdist.arrays import Array
from mvdist.errors import InputError, warn
from mvdist.features.maps import Chain, Confounding, Projection
from mvdist.features.search_space import SearchSpace
from mvdist.fitting.correlation import padded_with_nan, report_components, with_choice_facts
from mvdist.fitting.degeneracy import refuse_forced_correlations
from mvdist.fitting.kernel_maps import gamma_of
from mvdist.fitting.partial_rows import likeliest_covariance
from mvdist.linalg.confounds import Regression
from mvdist.linalg.structure import within_view_covariances, within_view_structure
from mvdist.linalg.whitening import positive_eigenpairs
from mvdist.methods.semi_paired.eigenproblem import SemiPairedCandidate, component_signs
from mvdist.methods.semi_paired.links import link_correlations, of_folds
from mvdist.methods.semi_paired.problem import Problem
from mvdist.methods.semi_paired.search import held_out_facts
from mvdist.methods.semi_paired.settings import SELF_LEARNING
from mvdist.model.embedding import Embedding
from mvdist.reductions.presence import ByPattern


class _ViewFit(NamedTuple):
    """A view's map, its columns' slopes on the scores and, with a kernel, their intercepts."""

    chain: Chain
    slopes: Array
    origin: Array | None = None


def candidate_embedding(
    problem: Problem,
    candidate: SemiPairedCandidate,
    cv_correlations: Array | None,
    confounds: str | None,
) -> Embedding:
    """Fit the candidate to all rows, check the result, and return it with its details."""
    moments, kernels = problem.moments, problem.features.kernels
    _refuse_forced_correlations(problem, candidate)
    weights, objective = problem.fit(candidate)
    if not (count := len(objective)):
        raise InputError("the paired rows of the views have no covariance at all")
    report_components(count, problem.n_wanted(candidate), moments.views, problem.ranks)

    pairs = of_folds(moments.pairs, moments.training_folds())
    scores: ByPattern = {
        (i, j): pairs[i, j].times(block_diag(weights[i], weights[j])) for i, j in pairs
    }
    score_covariance = likeliest_covariance(scores, [count] * len(weights))

    fits, column_covariances = {}, {}
    for view, name in enumerate(moments.views):
        fits[name] = (_kernel_fit if kernels else _linear_fit)(problem, candidate, view)
        span = slice(view * count, (view + 1) * count)
        column_covariances[name] = fits[name].slopes.T @ score_covariance[span, span]
    embedding = Embedding(
        n_rows=moments.n_rows,
        details=_details(problem, candidate),
        maps={view: fit.chain for view, fit in fits.items()},
        correlations=link_correlations(pairs, weights),
        objective=objective,
        cv_correlations=None
        if cv_correlations is None
        else padded_with_nan(cv_correlations, count),
        confounding=_confounding(problem, weights, confounds) if confounds else None,
        score_covariance=score_covariance,
        column_covariances=column_covariances,
        column_origins={v: fit.origin for v, fit in fits.items() if fit.origin is not None} or None,
    )
    if candidate.terms == SELF_LEARNING:
        embedding = _with_loadings(embedding, problem, weights)
        return _as_self_learned(embedding, problem)
    plain_pairs = moments.pair_covariance(moments.training_folds())
    of_features = [weights[view][:width] for view, width in enumerate(plain_pairs.widths)]
    facts = held_out_facts(problem, candidate)
    embedding = with_choice_facts(embedding, facts, of_features, plain_pairs)
    return embedding if kernels else _with_loadings(embedding, problem, weights)


def unweighted_space(views: Sequence[str], count: int) -> SearchSpace:
    """Return the space of self-learned scores, whose sizes already say how much each counts."""
    metric = SearchSpace.weighted(views, np.zeros(count)).metric
    return SearchSpace(metric, {view: np.ones(count) for view in views})


def _as_self_learned(embedding: Embedding, problem: Problem) -> Embedding:
    """Return the embedding with what `match` and `predict` need of self-learned components.

    The pairs may be fewer than the components, too few for the covariance of their scores. Each
    view's own comes from all its rows, and the views are linked component by component.
    """
    within, views = embedding.structure_covariances or {}, list(embedding.maps)
    roots = {view: _square_root(within[view]) for view in views}
    linked = embedding.correlations.clip(0, 1)
    blocks = [[within[a] if a == b else roots[a] * linked @ roots[b] for b in views] for a in views]
    column_covariances = {
        view: covariance.matrix @ embedding.linear_weights()[view]
        for view, covariance in zip(views, problem.moments.covariances, strict=True)
    }
    n_helpful = problem.self_learned.n_helpful
    return replace(
        embedding.with_details(more_would_hold=2 * embedding.n_components <= n_helpful),
        chosen_space=unweighted_space(views, embedding.n_components),
        score_covariance=np.block(blocks),
        column_covariances=column_covariances,
    )


def _square_root(covariance: Array) -> Array:
    variances, axes = positive_eigenpairs(covariance)
    return axes * np.sqrt(variances) @ axes.T


def _linear_fit(problem: Problem, candidate: SemiPairedCandidate, view: int) -> _ViewFit:
    moments, width = problem.moments, problem.moments.covariances[view].widths[0]
    weights, origin = problem.fit(candidate)[0][view][:width], moments.origins[view][:width]
    covariance = moments.covariances[view].matrix
    if candidate.terms.pairs_only:
        covariance = moments.pair_covariance(moments.training_folds()).block(view, view)
    products = covariance @ weights
    slopes = Regression.of(weights.T @ products, products.T).slopes
    projection = Projection(origin, weights)
    if wide := problem.features.wide.get(moments.views[view]):
        return _ViewFit(wide.span.then(projection), wide.span.in_columns(slopes.T).T)
    return _ViewFit(Chain((projection,)), slopes)


def _kernel_fit(problem: Problem, candidate: SemiPairedCandidate, view: int) -> _ViewFit:
    """The moments are those of kernel values, so what concerns the columns is from the sample."""
    moments, samples = problem.moments, problem.features.samples
    kernel, weights = problem.features.kernels[moments.views[view]], problem.fit(candidate)[0][view]
    projection = Projection(moments.origins[view][: kernel.width], weights[: kernel.width])
    columns = samples.without_confounds(view)(samples.values(view))
    scores = moments.features(view, samples.of_view[view]) @ weights
    centred = scores - scores.mean(axis=0)
    slopes = Regression.of(centred.T @ centred, centred.T @ (columns - columns.mean(axis=0))).slopes
    return _ViewFit(kernel.then(projection), slopes, np.mean(columns - scores @ slopes, axis=0))


def _confounding(problem: Problem, weights: list[Array], confounds: str) -> Confounding:
    moments, in_scores, in_columns = problem.moments, {}, {}
    last = slice(-moments.n_confounds, None)
    for view, name in enumerate(moments.views):
        in_scores[name] = Projection(moments.origins[view][last], -weights[view][last])
        if problem.features.kernels:
            in_columns[name] = problem.features.samples.residuals(view).part
    return Confounding(confounds, in_scores, in_columns)


def _with_loadings(embedding: Embedding, problem: Problem, weights: list[Array]) -> Embedding:
    """Add each view's correlations with its scores on all rows, and fix the signs by columns."""
    moments, products, deviations = problem.moments, {}, {}
    for view, (name, covariance) in enumerate(zip(moments.views, moments.covariances, strict=True)):
        products[name] = covariance.matrix @ weights[view][: len(covariance.matrix)]
        deviations[name] = covariance.deviations(0)
        if wide := problem.features.wide.get(name):
            products[name], deviations[name] = wide.span.in_columns(products[name]), wide.deviations
    of_columns = embedding.linear_weights()
    embedding = replace(
        embedding,
        structure=within_view_structure(of_columns, products, deviations),
        structure_covariances=within_view_covariances(of_columns, products),
    )
    if not problem.features.wide:
        return embedding
    return embedding.flipped(component_signs([*of_columns.values()], [*deviations.values()]))


def _details(problem: Problem, candidate: SemiPairedCandidate) -> dict[str, Any]:
    views, kernels = problem.moments.views, problem.features.kernels
    details: dict[str, Any] = {
        "n_pairs": problem.moments.n_paired,
        "ranks": dict(zip(views, problem.ranks, strict=True)),
        "scale": problem.column_scales(candidate),
        "shrinkage": {views[i]: setting.shrinkage for i, setting in enumerate(candidate.settings)},
    }
    if kernels:
        details["n_landmarks"] = {view: kernel.width for view, kernel in kernels.items()}
        details["gamma"] = {view: gamma_of(kernels[view].columns.kernel) for view in views}
    if candidate.terms.graph:
        details["graph"] = problem.graph_terms.route
    if candidate.terms.graph == "clustered":
        counts = {views[key.view]: problem.graph_terms.n_clusters[key] for key in candidate.graphs}
        details["n_clusters"], asked = counts, problem.settings.graphs.n_clusters
        if asked and set(counts.values()) != {asked}:
            warn(f"the graphs have {counts} clusters, not {asked}")
    return details


def _refuse_forced_correlations(problem: Problem, candidate: SemiPairedCandidate) -> None:
    moments, terms = problem.moments, candidate.terms
    n_confounds = max(regression.rank for regression in moments.regressions())
    for ends, links in moments.pairs.items():
        n_rows = sum(link.n_rows for link in links)
        # Through a graph, unpaired rows hold the weights too.
        if terms.smoothness or terms.shared_neighbours:
            n_rows = sum(moments.whole[end].n_rows for end in ends) - n_rows
        if not any(candidate.settings[end].shrinkage for end in ends):
            ranks = {moments.views[end]: problem.ranks[end] for end in ends}
            remedy = "leave shrinkage at 'auto'"
            refuse_forced_correlations(ranks, n_rows, n_confounds, rows="rows", remedy=remedy)
