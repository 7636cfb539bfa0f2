"""The steps before and after a latent model's solver: the pass, the checks and the embedding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from mvdist.arrays import Array
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.maps import Chain, Confounding, Projection
from mvdist.fitting.connections import require_shared_rows, unlinked
from mvdist.fitting.degeneracy import (
    check_perfect_correlations,
    refuse_constant_views,
    refuse_forced_correlations,
)
from mvdist.fitting.partial_rows import residual_patterns
from mvdist.linalg.overlaps import marginal, overlap_counts
from mvdist.linalg.ridge import RidgeProblem, Setting, leading_signs
from mvdist.linalg.structure import structure_of
from mvdist.methods.latent.base import LatentEmbedding
from mvdist.methods.latent.density import Density
from mvdist.methods.latent.factors import Factors, canonical
from mvdist.methods.latent.whitened import WhitenedViews, regress
from mvdist.model.embedding import Embedding
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import After
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.presence import ByPattern, ByPresence, FilledMoments

# The moments, the frames, and the models and their steps.
_MATRICES = 12
_REMEDY = "use RidgeCCA, GCCA or SparseCCA, which take wide views"


def pattern_widths(passes: PassRunner) -> list[int]:
    """The width of each view and then of the confounds, which is 0 if there are none."""
    return [*passes.all_widths.values(), 0][: len(passes.views) + 1]


def with_confounds_last(patterns: ByPattern, passes: PassRunner) -> ByPattern:
    """Drop the patterns that lack the confounds or, without any, add a view of no columns."""
    last = len(passes.views)
    if passes.confounds:
        return {pattern: patterns[pattern] for pattern in patterns if last in pattern}
    return {(*pattern, last): moments for pattern, moments in patterns.items()}


def require_room(passes: PassRunner, by_pattern: bool) -> None:
    """Refuse views whose covariances would not fit, before any row is read."""
    width = sum(passes.all_widths.values())
    patterns = 2 * _by_presence(passes).summary_bytes * by_pattern
    require_local_memory(_MATRICES * 8 * width**2 + patterns)
    if width >= passes.n_rows and 8 * width**2 > summary_budget():
        raise InputError(
            f"the views have {width:,} columns but only {passes.n_rows:,} rows, and a latent model "
            f"needs their whole covariance, without shrinkage; {_REMEDY}"
        )


def pattern_moments(passes: PassRunner) -> ByPattern:
    """Summarise every row that has a view and any confounds, in one pass."""
    return with_confounds_last(passes.run(_by_presence(passes), "Covariances"), passes)


def _by_presence(passes: PassRunner) -> ByPresence:
    return ByPresence(passes.all_widths, 1 + bool(passes.confounds), summary_budget())


def checked_whitening(passes: PassRunner, patterns: ByPattern) -> WhitenedViews:
    """Whiten the views, or raise if the likelihood has no maximum or the views do not meet."""
    names, widths = list(passes.views), pattern_widths(passes)
    counts = overlap_counts(patterns, len(widths))[:-1, :-1]
    require_shared_rows(counts >= 2, names)
    views = WhitenedViews.of(patterns, widths)
    refuse_constant_views(names, (frame.axes for frame in views.frames), passes.confounds)
    ranks = views.ranks
    n_confounds = regress(marginal(patterns, widths, (len(names),)), [])[0].rank
    # Two views that seldom meet do no harm if others link them.
    if unlinked(counts > np.add.outer(ranks, ranks) + n_confounds, names):
        for i, j in sorted(combinations(range(len(names)), 2), key=lambda pair: -counts[pair]):
            pair = {names[i]: ranks[i], names[j]: ranks[j]}
            refuse_forced_correlations(
                pair, int(counts[i, j]), n_confounds, rows="rows in common", remedy=_REMEDY
            )
    complete = patterns.get(tuple(range(len(widths))))
    if complete and complete.n_rows > sum(sorted(ranks)[-2:]) + n_confounds:
        problem = RidgeProblem(regress(complete, widths[:-1])[1])
        unshrunk = [Setting.fixed(True, 0)] * len(names)
        by_name = dict(zip(names, ranks, strict=True))
        check_perfect_correlations(passes, problem, unshrunk, by_name, n_confounds)
    return views


def density_of(passes: PassRunner, views: WhitenedViews, factors: Factors) -> Density:
    """The model in the form that evaluates rows."""
    whiteners, loadings, log_determinants = [], {}, {}
    for index, (name, frame) in enumerate(zip(passes.views, views.frames, strict=True)):
        root = np.linalg.cholesky(factors.noises[index])
        whiteners.append(np.linalg.solve(root, frame.axes.T).T)
        loadings[name] = np.linalg.solve(root, factors.loadings[index])
        log_determinants[name] = frame.log_determinant + 2 * float(np.log(np.diag(root)).sum())
    maps, confounding = _projections(passes, views, factors, whiteners)
    return Density(maps, loadings, log_determinants, confounding)


def latent_embedding(passes: PassRunner, views: WhitenedViews, factors: Factors) -> LatentEmbedding:
    """The fitted model, in canonical form. Its `correlations` are only the model's own.

    The covariances of the scores are the model's too, so that `predict` gives the conditional mean.
    """
    factors, strengths = canonical(factors)
    first = views.frames[0].axes @ np.linalg.solve(factors.covariances[0], factors.loadings[0])
    deviations = np.linalg.norm(views.frames[0].back, axis=1)
    factors = factors.times(np.diag(leading_signs(first * deviations[:, None])))
    # E[z | x_v] is x_v times these weights, and z's variance given x_v falls by `explained`.
    weights = list(map(np.linalg.solve, factors.covariances, factors.loadings))
    explained = [w.T @ a for w, a in zip(weights, factors.loadings, strict=True)]
    in_columns = [frame.axes @ w for frame, w in zip(views.frames, weights, strict=True)]
    maps, confounding = _projections(passes, views, factors, in_columns)
    loadings, noises, slopes = {}, {}, {}
    for index, (name, frame) in enumerate(zip(passes.views, views.frames, strict=True)):
        loadings[name] = frame.back @ factors.loadings[index]
        noises[name] = frame.back @ factors.noises[index] @ frame.back.T
        slopes[name] = views.mean_and_slopes(index, factors.offsets[index])[1]
    return LatentEmbedding(
        maps={name: Chain((projection,)) for name, projection in maps.items()},
        confounding=confounding,
        objective=strengths,
        correlations=strengths,
        score_covariance=np.block([[u if u is v else u @ v for v in explained] for u in explained]),
        column_covariances=loadings,
        density=density_of(passes, views, factors),
        loadings=loadings,
        n_rows=views.n_rows,
        details={
            "means": {name: projection.mean.copy() for name, projection in maps.items()},
            "noise_covariances": noises,
            "ranks": dict(zip(passes.views, views.ranks, strict=True)),
            **({"confound_slopes": slopes} if passes.confounds else {}),
        },
    )


def with_correlations(embedding: LatentEmbedding, patterns: ByPattern) -> LatentEmbedding:
    """Add the correlations of the training scores and, for complete rows, with the columns."""
    weights = embedding.linear_weights()
    widths = list(map(len, weights.values()))
    slopes: Mapping[str, Array] = embedding.details.get("confound_slopes") or {
        view: np.zeros((0, len(weights[view]))) for view in weights
    }
    parts = [Projection(np.zeros(len(of_view)), of_view) for of_view in slopes.values()]
    covariance = FilledMoments.of(residual_patterns(patterns, parts), widths).covariance(widths)
    is_complete = list(patterns) == [tuple(range(len(widths) + 1))]
    return replace(
        embedding,
        correlations=covariance.correlations(list(weights.values())),
        structure=structure_of(covariance, weights) if is_complete else None,
        structure_covariances={
            view: weights[view].T @ covariance.block(v, v) @ weights[view]
            for v, view in enumerate(weights)
        },
    )


def score_correlations(passes: PassRunner, embedding: Embedding) -> Array:
    """Return the Pearson correlations (components,) of the training scores, in a pass."""
    if not (count := embedding.n_components):
        return np.zeros(0)
    scorer = Scorer(embedding.maps, embedding.confounding)
    scoring = After(JointMoments(dict.fromkeys(passes.views, count)), scorer.scored)
    return passes.uncached().run(scoring, "Scoring").covariance([count, count]).correlations()


def _projections(
    passes: PassRunner, views: WhitenedViews, factors: Factors, weights: Sequence[Array]
) -> tuple[dict[str, Projection], Confounding | None]:
    """The maps that multiply each view's residuals under the model by its `weights`."""
    maps, of_confounds = {}, {}
    for index, name in enumerate(passes.views):
        mean, slopes = views.mean_and_slopes(index, factors.offsets[index])
        maps[name] = Projection(mean, weights[index])
        of_confounds[name] = Projection(views.confound_mean, slopes @ weights[index])
    return maps, Confounding(passes.confounds, of_confounds) if passes.confounds else None
