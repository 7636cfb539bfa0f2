"""EM for a Student-t model: a pass weighs the rows, and the Gaussian model is fitted to them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, dense, reciprocal
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, warn
from mvdist.features.maps import Confounding, Projection
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.blas import threads_for
from mvdist.linalg.confounds import EXPLAINED
from mvdist.linalg.covariance import TOO_EXTREME
from mvdist.linalg.overlaps import columns_of, marginal
from mvdist.methods.latent.base import LatentEmbedding
from mvdist.methods.latent.density import Density
from mvdist.methods.latent.em import maximum_likelihood
from mvdist.methods.latent.factors import Factors
from mvdist.methods.latent.fitting import (
    checked_whitening,
    density_of,
    pattern_widths,
    with_confounds_last,
)
from mvdist.methods.latent.reweighted import Reweighted, WeightedSums
from mvdist.methods.latent.whitened import WhitenedViews, regress
from mvdist.model.complete_rows import require_complete_rows
from mvdist.reductions.presence import ByPattern
from mvdist.reductions.samples import RowSample

_SAMPLE_ROWS = 2000
_FIRST_DEGREES = 4.0
_DEGREES_TRIED = tuple(2.0 ** (np.arange(41) / 4))
# The least variance of a column, as a share of what a single typical value gives it.
_FLOOR = 0.01
# A gross outlier's squared distance from the medians, as a multiple of the usual one.
_FAR = 100
# A row with more weight than this still moves the model.
_STILL_COUNTS = 0.1
# The regression on confounds is repeated until its weights change by less than this many rows'.
_SETTLED_ROWS, _MOST_REGRESSIONS = 0.01, 10


class StudentSettings(NamedTuple):
    """The checked parameters. `degrees` is None if they are to be found.

    With `finds_components`, `n_components` is only how many a first fit has.
    """

    n_components: int
    finds_components: bool
    degrees: float | None
    partial_rows: bool
    tolerance: float
    max_iter: int


class Step(NamedTuple):
    """The model after one step of EM, and the log-likelihood of the rows under it."""

    views: WhitenedViews
    factors: Factors
    degrees: float
    log_likelihood: float


class Start(NamedTuple):
    """Sampled rows, a density around their medians, and each view's median absolute deviations.

    With confounds, all are of the residuals under each view's `slopes`.
    """

    sample: Block
    density: Density
    spreads: list[Array]
    slopes: Sequence[Array] = ()


def robust_start(passes: PassRunner, settings: StudentSettings) -> Start:
    """Start from a sample of complete rows, and regress on any confounds.

    EM must not fit those slopes: in a small batch it would close in on one row, and take the others
    for outliers. They are least squares instead, in which only gross outliers lose weight.
    """
    sampling = RowSample(passes.all_widths, min(_SAMPLE_ROWS, passes.n_rows), 0)
    sample = passes.run(sampling, "Sampling").rows
    require_complete_rows(len(sample), passes)
    start, previous = _around_medians(passes, sample), 0.0
    if len(sample) < _SAMPLE_ROWS:
        refuse_constant_views(passes.views, start.spreads)
    for iteration in range(_MOST_REGRESSIONS if passes.confounds else 0):
        weighing = replace(_weighing(passes, settings, start.density), most_weight=_STILL_COUNTS)
        sums = passes.uncached().run(weighing, "Weighing rows")
        patterns = _normalised(sums, passes)
        if iteration:
            views = WhitenedViews.of(patterns, pattern_widths(passes))
        else:
            views = checked_whitening(passes, patterns)
        offsets = _most_likely(views, settings).offsets
        slopes = [views.mean_and_slopes(view, b)[1] for view, b in enumerate(offsets)]
        start = _around_medians(passes, sample, slopes)
        lost = views.n_rows - sum(m.weight for m in sums.patterns.values()) / _STILL_COUNTS
        if abs(lost - previous) <= _SETTLED_ROWS:
            break
        previous = lost
    return start


def student_steps(passes: PassRunner, start: Start, settings: StudentSettings) -> Iterator[Step]:
    """Yield models of rising likelihood, a pass each, without end."""
    widths, weighing = pattern_widths(passes), _weighing(passes, settings, start.density)
    tried = (settings.degrees,) if settings.degrees else _DEGREES_TRIED
    sums, degrees = passes.run(weighing, "Weighing rows"), weighing.degrees
    # A column that is mostly one value would shrink to it, while the likelihood grew without end.
    patterns, spread = _normalised(sums, passes), np.hstack(start.spreads)
    n_rows, first = sum(m.n_rows for m in patterns.values()), _variances(patterns, widths)
    floors = _FLOOR * np.where(spread > 0, np.minimum(spread**2 / n_rows, first), first)
    for iteration in itertools.count():
        patterns = _with_floors(_normalised(sums, passes), widths, floors)
        with threads_for(max(widths)):
            if iteration or start.slopes:
                views = WhitenedViews.of(patterns, widths, start.slopes)
            else:
                views = checked_whitening(passes, patterns)
            factors = _most_likely(views, settings)
            density = density_of(passes, views, factors)
        # Better degrees spend a pass on new weights, so that no step can lose likelihood.
        weighed_with = None
        while weighed_with != degrees:
            weighing = replace(weighing, density=density, degrees=degrees, tried=tried)
            sums = passes.run(weighing, "Weighing rows")
            weighed_with, degrees = degrees, float(tried[sums.log_likelihoods.argmax()])
        if sums.n_negligible > n_rows / 2:
            raise InputError(
                f"{sums.n_negligible:,} of the {n_rows:,} rows count as outliers, because the "
                "model closes in on rows that repeat or are mostly zero; drop those, raise "
                "degrees_of_freedom, or use RidgeCCA"
            )
        yield Step(views, factors, degrees, float(sums.log_likelihoods.max()))


def warn_of_followed_outliers(start: Start, embedding: LatentEmbedding, degrees: float) -> None:
    """Warn if rows that lie far from the medians, less any confounds' part, still have weight."""
    weights = start.density.of_rows(start.sample).weights(_FIRST_DEGREES)
    far_rows = start.sample.take(weights < np.median(weights) / _FAR)
    if n_followed := np.sum(embedding.density.of_rows(far_rows).weights(degrees) > _STILL_COUNTS):
        warn(
            f"{n_followed:,} sampled rows lie far from the rest, but are so many and so alike "
            "that the model follows them; look for a code for missing values or a faulty batch"
        )


def without_outliers(density: Density, degrees: float, block: Block) -> Block:
    """Return the rows that still move a model with this density."""
    return block.take(density.of_rows(block).weights(degrees) > _STILL_COUNTS)


def _weighing(passes: PassRunner, settings: StudentSettings, density: Density) -> Reweighted:
    required = tuple(passes.all_widths)[len(passes.views) if settings.partial_rows else 0 :]
    return Reweighted(passes.all_widths, required, density, settings.degrees or _FIRST_DEGREES, ())


def _most_likely(views: WhitenedViews, settings: StudentSettings) -> Factors:
    # Far finer than the passes, whose changes would otherwise be this solver's error.
    count, tolerance = min(settings.n_components, *views.ranks), settings.tolerance / 100
    return maximum_likelihood(views, count, tolerance, settings.max_iter).factors


def _around_medians(passes: PassRunner, sample: Block, slopes: Sequence[Array] = ()) -> Start:
    """Independent columns with the sample's medians and spreads, which no outlier can move."""
    name, spreads, maps, loadings, parts = str(passes.confounds), [], {}, {}, {}
    for index, view in enumerate(passes.views):
        rows = np.asarray(dense(sample.values[view]), np.float64)
        if slopes:
            parts[view] = Projection(sample.values[name].mean(axis=0), slopes[index])
            residuals = rows - parts[view](sample.values[name])
            # Only rounding is left of a column that is all confound.
            rows = residuals * (residuals.var(axis=0) > EXPLAINED * rows.var(axis=0))
        medians = np.median(rows, axis=0)
        gaps = np.ma.masked_less_equal(np.abs(rows - medians), 8 * np.spacing(np.abs(rows)))
        spreads.append(spread := np.ma.filled(np.ma.median(gaps, axis=0), 0))
        if ((spread > 1e140) | ((spread > 0) & (spread < 1e-140))).any():
            raise InputError(TOO_EXTREME)
        maps[view] = Projection(medians, np.diag(reciprocal(spread)))
        loadings[view] = np.zeros((len(spread), 0))
    confounding = Confounding(name, {}, parts) if slopes else None
    density = Density(maps, loadings, dict.fromkeys(maps, 0.0), confounding)
    return Start(sample, density, spreads, slopes)


def _normalised(sums: WeightedSums, passes: PassRunner) -> ByPattern:
    """With weights that average 1, EM reaches the same maximum in far fewer passes."""
    parts = sums.patterns.values()
    factor = sum(moments.n_rows for moments in parts) / sum(moments.weight for moments in parts)
    patterns = {
        pattern: replace(moments, scatter=moments.scatter * factor, weight=moments.weight * factor)
        for pattern, moments in sums.patterns.items()
    }
    return with_confounds_last(patterns, passes)


def _variances(patterns: ByPattern, widths: Sequence[int]) -> Array:
    """Each column's variance, less the confounds' part, over the rows that have it."""
    last = len(widths) - 1
    residuals = (
        regress(marginal(patterns, widths, (v, last)), [widths[v]])[1] for v in range(last)
    )
    return np.hstack([covariance.matrix.diagonal() for covariance in residuals])


def _with_floors(patterns: ByPattern, widths: Sequence[int], floors: Array) -> ByPattern:
    """Add independent noise to the columns whose variance is below its floor."""
    lacking = np.append(np.maximum(floors - _variances(patterns, widths), 0), np.zeros(widths[-1]))
    floored = {}
    for pattern, moments in patterns.items():
        noise = np.diag((moments.n_rows - 1) * lacking[columns_of(pattern, widths)])
        floored[pattern] = replace(moments, scatter=moments.scatter + noise)
    return floored
