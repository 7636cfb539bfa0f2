"""EM for a Student-t model: a pass weighs the rows, and the Gaussian model is fitted to them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, dense, reciprocal
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, warn
from mvdist.features.maps import Projection
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.blas import threads_for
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
    read_widths,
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


class StudentSettings(NamedTuple):
    """The checked parameters. `degrees` is None if they are to be found."""

    n_components: int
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
    """Sampled rows, a density around their medians, and each view's median absolute deviations."""

    sample: Block
    density: Density
    spreads: list[Array]


def robust_start(passes: PassRunner) -> Start:
    """Start from a sample of complete rows, which takes one pass."""
    sampling = RowSample(read_widths(passes), min(_SAMPLE_ROWS, passes.n_rows), 0)
    sample = passes.run(sampling, "Sampling").rows
    require_complete_rows(len(sample), passes)
    start = _around_medians(sample, passes.views)
    if len(sample) < _SAMPLE_ROWS:
        refuse_constant_views(passes.views, start.spreads)
    return start


def student_steps(passes: PassRunner, start: Start, settings: StudentSettings) -> Iterator[Step]:
    """Yield models of rising likelihood, a pass each, without end."""
    widths, read = pattern_widths(passes), read_widths(passes)
    required = tuple(read)[len(passes.views) if settings.partial_rows else 0 :]
    tried = (settings.degrees,) if settings.degrees else _DEGREES_TRIED
    degrees = settings.degrees or _FIRST_DEGREES
    sums = passes.run(Reweighted(read, required, start.density, degrees, ()), "Weighing rows")
    # A column that is mostly one value would shrink to it, while the likelihood grew without end.
    patterns, spread = _normalised(sums, passes), np.hstack(start.spreads)
    n_rows, first = sum(m.n_rows for m in patterns.values()), _variances(patterns, widths)
    floors = _FLOOR * np.where(spread > 0, np.minimum(spread**2 / n_rows, first), first)
    for iteration in count():
        patterns = _with_floors(_normalised(sums, passes), widths, floors)
        with threads_for(max(widths)):
            if iteration:
                views = WhitenedViews.of(patterns, widths)
            else:
                views = checked_whitening(passes, patterns)
            # Far finer than the steps, whose changes would otherwise be this solver's error.
            stop = settings.tolerance / 100, settings.max_iter
            size = min(settings.n_components, *views.ranks)
            factors = maximum_likelihood(views, size, *stop).factors
            density = density_of(passes, views, factors)
        # Better degrees spend a pass on new weights, so that no step can lose likelihood.
        weighed_with = None
        while weighed_with != degrees:
            sums = passes.run(Reweighted(read, required, density, degrees, tried), "Weighing rows")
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
    sample = start.sample
    if name := embedding.confounds:
        slopes = embedding.details["confound_slopes"]
        values = {v: dense(sample.values[v]) - sample.values[name] @ slopes[v] for v in slopes}
        start = _around_medians(replace(sample, values=values), values)
    weights = start.density.of_rows(start.sample).weights(_FIRST_DEGREES)
    far_rows = sample.take(weights < np.median(weights) / _FAR)
    if n_followed := np.sum(embedding.density.of_rows(far_rows).weights(degrees) > _STILL_COUNTS):
        warn(
            f"{n_followed:,} sampled rows lie far from the rest, but are so many and so alike "
            "that the model follows them; look for a code for missing values or a faulty batch"
        )


def _around_medians(sample: Block, views: Collection[str]) -> Start:
    """Independent columns with the sample's medians and spreads, which no outlier can move."""
    spreads, maps, loadings = [], {}, {}
    for view in views:
        rows = np.asarray(dense(sample.values[view]), np.float64)
        medians = np.median(rows, axis=0)
        gaps = np.ma.masked_less_equal(np.abs(rows - medians), 8 * np.spacing(np.abs(rows)))
        spreads.append(spread := np.ma.filled(np.ma.median(gaps, axis=0), 0))
        if ((spread > 1e140) | ((spread > 0) & (spread < 1e-140))).any():
            raise InputError(TOO_EXTREME)
        maps[view] = Projection(medians, np.diag(reciprocal(spread)))
        loadings[view] = np.zeros((len(spread), 0))
    return Start(sample, Density(maps, loadings, dict.fromkeys(views, 0.0)), spreads)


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
