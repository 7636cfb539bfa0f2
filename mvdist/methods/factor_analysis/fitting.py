"""The passes of a fit: centre the columns, solve on a sample, and finish on all rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mvdist.arrays import Array, dense, reciprocal
from mvdist.data.block import Block
from mvdist.engine.memory import summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import Confounding, Projection
from mvdist.fitting.connections import require_shared_rows
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.confounds import EXPLAINED, Regression
from mvdist.linalg.covariance import ViewPairs, mean_pair_correlations
from mvdist.linalg.moments import is_constant
from mvdist.linalg.ridge import leading_signs
from mvdist.methods.factor_analysis.embedding import FactorEmbedding, factor_maps, uncertainty
from mvdist.methods.factor_analysis.posterior import FactorSums, Loadings
from mvdist.methods.factor_analysis.rows import Centring, Standardiser, SumFactors, sums_under
from mvdist.methods.factor_analysis.sharing import without_chance_sharing
from mvdist.methods.factor_analysis.variational import (
    Model,
    Solution,
    Solver,
    column_correlations,
    variance_shares,
    without_idle_loadings,
)
from mvdist.model.preprocess import fitted_fill
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import After, Together
from mvdist.reductions.presence import ByPresence, FilledMoments
from mvdist.reductions.samples import SampleByPresence

# The sample has about so many cells, within these bounds on its rows.
_SAMPLE_CELLS = 2**22
_FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 500, 4000
# "auto" starts with this many factors, and with twice as many whenever none is dropped.
FIRST_FACTORS = 25
# The factors' views are decided at so many times the tolerance, since more steps follow.
_ROUGHLY = 10
# A mean that is a sum of many rows has lost more than its last bits.
_ROUNDING = 1e6


@dataclass(frozen=True)
class Columns:
    """What the first passes find.

    Attributes
    ----------
    standardiser : centres and scales the columns
    sample : some rows, with every combination of views among them
    n_rows : how many rows have a view and any confounds
    n_regressed : how many terms the centring takes out of a column, its mean included
    """

    standardiser: Standardiser
    sample: Block
    n_rows: int
    n_regressed: int


def sample_size(passes: PassRunner) -> int:
    """Return how many rows the sample holds."""
    fitting = _SAMPLE_CELLS // sum(passes.widths.values())
    return min(passes.n_rows, max(_FEWEST_SAMPLE_ROWS, min(_MOST_SAMPLE_ROWS, fitting)))


def read_columns(passes: PassRunner, scale: bool) -> Columns:
    """Regress each column on the confounds over its observed cells, and measure what is left."""
    centring = Centring(
        {view: fitted_fill(passes, view) for view in passes.views}, passes.confounds
    )
    unscaled = Standardiser(centring, {view: np.ones(w) for view, w in passes.widths.items()})
    no_factors = tuple(
        Loadings(np.zeros((width, 0)), np.zeros((0, 0)), np.zeros((width, 0)), np.ones(width))
        for width in passes.widths.values()
    )
    sampler = SampleByPresence(sample_size(passes), sum(passes.all_widths.values()))
    both = Together({"sums": SumFactors(unscaled, no_factors, 0), "sample": sampler})
    found = passes.run(both, "Scaling columns")
    sample, scales = found["sample"].rows, {}
    confounds = _confounds_covariance(sample, passes.confounds)
    for (view, regression), sums in zip(
        centring.regressions.items(), found["sums"].views, strict=True
    ):
        variances = sums.squares / np.maximum(sums.counts - 1, 1)
        explained = np.sum(regression.slopes * (confounds @ regression.slopes), axis=0)
        varies = ~is_constant(variances / _ROUNDING, regression.means) & (
            variances > EXPLAINED * explained
        )
        refuse_constant_views([view], [varies], passes.confounds)
        scales[view] = np.sqrt(variances if scale else variances[varies].mean()) * varies
    has_view = np.column_stack([centring.present(view, sample) for view in passes.views])
    require_shared_rows(has_view.T.astype(int) @ has_view >= 2, list(passes.views))
    rank = Regression.of(confounds, confounds).rank if passes.confounds else 0
    return Columns(Standardiser(centring, scales), sample, found["sums"].n_rows, 1 + rank)


def _confounds_covariance(sample: Block, confounds: str | None) -> Array:
    if not confounds:
        return np.zeros((0, 0))
    rows = dense(sample.values[confounds][sample.present[confounds]])
    return np.atleast_2d(np.cov(rows, rowvar=False))


def solve(passes: PassRunner, columns: Columns, solver: Solver, most: int | None) -> Solution:
    """Solve on the sample, with up to `most` factors, and go on with any rows that it lacks."""
    views = columns.standardiser(columns.sample)
    n_rows = np.any([cells.present for cells in views], axis=0).sum()
    n_columns = sum(cells.values.shape[1] for cells in views)
    # With more, the factors could take in all of the noise.
    limit = max(1, min(n_rows - columns.n_regressed - 1, n_columns - 1))
    limit = min(limit, most) if most else max(1, min(limit, n_rows // 2, n_columns // 2))
    count = limit if most else min(limit, FIRST_FACTORS)
    of_sample = partial(sums_under, views=views)
    rough = replace(solver, tolerance=_ROUGHLY * solver.tolerance)
    while True:
        solution = rough.solve(solver.start(views, count), of_sample)
        if solution.n_factors < count or count == limit:
            break
        count = min(limit, 2 * count)
    solution = solver.solve(without_chance_sharing(solution.model, views, solver, limit), of_sample)
    if len(columns.sample) == passes.n_rows:
        return solution

    def read(model: Model) -> FactorSums:
        summing = SumFactors(columns.standardiser, model, n_gapped_columns(passes))
        return passes.run(summing, "Factors")

    return solver.solve(solution.model, read)


def n_gapped_columns(passes: PassRunner) -> int:
    """Return how many columns are in views that may have missing cells."""
    return sum(spec.width for spec in passes.views.values() if spec.missing_cells)


def factor_embedding(passes: PassRunner, columns: Columns, model: Model) -> FactorEmbedding:
    """Return the fitted model, with its factors in order. One pass correlates the views' scores."""
    standardiser, centring = columns.standardiser, columns.standardiser.centring
    model = _in_order(without_idle_loadings(model))
    posteriors = {
        view: standardiser.in_measured_units(view, loadings)
        for view, loadings in zip(passes.views, model, strict=True)
    }
    maps, confounding = factor_maps(centring, posteriors), None
    if passes.confounds:
        parts = {
            v: Projection(fill.centre, fill.slopes) for v, fill in centring.regressions.items()
        }
        confounding = Confounding(passes.confounds, {}, column_maps=parts)
    structure = {}
    for view, loadings in zip(passes.views, model, strict=True):
        correlations = np.full(posteriors[view].mean.shape, np.nan)
        correlations[standardiser.scales[view] > 0] = column_correlations(loadings)
        structure[view] = {view: correlations}
    identity = np.eye(model[0].mean.shape[1])
    # The covariances of the scores are the model's, so that `predict` gives the conditional mean.
    explained = [identity - uncertainty(loadings) for loadings in model]
    measured, pairs = _score_covariances(passes, Scorer(maps, confounding), len(identity))
    loadings_by_view = {view: posterior.mean for view, posterior in posteriors.items()}
    return FactorEmbedding(
        maps=maps,
        confounding=confounding,
        centring=centring,
        loadings=loadings_by_view,
        objective=variance_shares(model).mean(axis=0),
        correlations=mean_pair_correlations(measured, pairs),
        measured_covariances=measured,
        structure=structure,
        structure_covariances=dict.fromkeys(maps, identity),
        score_covariance=np.block([[u if u is v else u @ v for v in explained] for u in explained]),
        column_covariances=loadings_by_view,
        n_rows=columns.n_rows,
        details={
            "means": {view: fill.means for view, fill in centring.regressions.items()},
            "noise_variances": {v: reciprocal(found.precisions) for v, found in posteriors.items()},
        },
    )


def _in_order(model: Model) -> Model:
    """Sort the factors by the variance that they explain, and fix their signs."""
    shares = variance_shares(model).mean(axis=0)
    signs = leading_signs(np.vstack([loadings.mean for loadings in model]))
    order = np.diag(signs)[:, np.argsort(-shares, kind="stable")]
    return tuple(loadings.times(order) for loadings in model)


def _score_covariances(
    passes: PassRunner, scorer: Scorer, n_factors: int
) -> tuple[Array, ViewPairs]:
    """Return the scores' covariances (factors, views, views), and the pairs that share rows."""
    if not n_factors:
        return np.zeros((0, len(scorer.maps), len(scorer.maps))), None
    widths = dict.fromkeys(scorer.maps, n_factors)
    by_pattern = ByPresence(widths, 1, summary_budget())
    patterns = passes.run(After(by_pattern, scorer.scored), "Scoring")
    sizes = list(widths.values())
    covariance = FilledMoments.of(patterns, sizes).covariance(sizes)
    return covariance.of_scores(list(map(np.eye, sizes))), covariance.measured_pairs()
