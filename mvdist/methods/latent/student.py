"""EM for a Student-t model: a pass weighs the rows, and the Gaussian model is fitted to them."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, warn
from mvdist.features.maps import Projection
from mvdist.linalg.blas import threads_for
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
from mvdist.methods.latent.like_outliers import GROSS, LikeOutliers, find_like_outliers
from mvdist.methods.latent.medians import Start, around_medians, sampled_start
from mvdist.methods.latent.reweighted import Reweighted, WeightedSums
from mvdist.methods.latent.whitened import WhitenedViews, regress
from mvdist.reductions.presence import ByPattern

_SAMPLE_ROWS = 2000
_FIRST_DEGREES = 4.0
_DEGREES_TRIED = tuple(2.0 ** (np.arange(41) / 4))
# The least variance of a column, as a share of what a single typical value gives it.
_FLOOR = 0.01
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
    drops_like_outliers: bool
    tolerance: float
    max_iter: int


class Step(NamedTuple):
    """The model after one step of EM, and the log-likelihood of the rows under it."""

    views: WhitenedViews
    factors: Factors
    degrees: float
    log_likelihood: float
    n_like_outliers: int


def robust_start(passes: PassRunner, settings: StudentSettings) -> Start:
    """Start from a sample of complete rows, less any confounds' part and any like outliers."""
    start = _regressed(passes, settings, sampled_start(passes, _SAMPLE_ROWS, 0))
    if not settings.drops_like_outliers:
        return start
    sample, density = start.sample, start.density
    scaling = cast(Mapping[str, Projection], density.maps)
    degrees = settings.degrees or _FIRST_DEGREES
    with threads_for(sum(passes.widths.values())):
        found = find_like_outliers(
            sample, scaling, density.confounding, degrees, settings.n_components
        )
    if found is None:
        return start
    start = around_medians(passes, sample.take(~found.among(sample)), start.slopes)
    return _regressed(passes, settings, start._replace(like_outliers=found))


def whitened_sample(passes: PassRunner, start: Start) -> WhitenedViews:
    """Whiten the sampled rows, in which those far from the medians hardly count."""
    weighing = Reweighted(passes.all_widths, (), start.density, _FIRST_DEGREES, ())
    return checked_whitening(passes, _normalised(weighing.summarise(start.sample), passes))


def _regressed(passes: PassRunner, settings: StudentSettings, start: Start) -> Start:
    """Return the start with the slopes on any confounds.

    EM must not fit those slopes: in a small batch it would close in on one row, and take the others
    for outliers. They are least squares instead, in which only gross outliers lose weight.
    """
    previous, left_out = 0.0, start.like_outliers
    for iteration in range(_MOST_REGRESSIONS if passes.confounds else 0):
        weighing = replace(_weighing(passes, settings, start), most_weight=_STILL_COUNTS)
        sums = passes.uncached().run(weighing, "Weighing rows")
        patterns = _normalised(sums, passes)
        if iteration:
            views = WhitenedViews.of(patterns, pattern_widths(passes))
        else:
            views = checked_whitening(passes, patterns)
        offsets = _most_likely(views, settings).offsets
        slopes = [views.mean_and_slopes(view, b)[1] for view, b in enumerate(offsets)]
        start = around_medians(passes, start.sample, slopes)._replace(like_outliers=left_out)
        lost = views.n_rows - sum(m.weight for m in sums.patterns.values()) / _STILL_COUNTS
        if abs(lost - previous) <= _SETTLED_ROWS:
            break
        previous = lost
    return start


def student_steps(passes: PassRunner, start: Start, settings: StudentSettings) -> Iterator[Step]:
    """Yield models of rising likelihood, a pass each, without end."""
    widths, weighing = pattern_widths(passes), _weighing(passes, settings, start)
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
        yield Step(views, factors, degrees, float(sums.log_likelihoods.max()), sums.n_like_outliers)


def warn_of_followed_outliers(start: Start, embedding: LatentEmbedding, degrees: float) -> None:
    """Warn if rows that lie far from the medians, less any confounds' part, still have weight."""
    weights = start.density.of_rows(start.sample).weights(_FIRST_DEGREES)
    far_rows = start.sample.take(weights < np.median(weights) / GROSS)
    if n_followed := np.sum(embedding.density.of_rows(far_rows).weights(degrees) > _STILL_COUNTS):
        warn(
            f"{n_followed:,} sampled rows lie far from the rest, but are so many and so alike "
            "that the model follows them; look for a code for missing values or a faulty batch"
        )


def row_weights(
    density: Density, degrees: float, like_outliers: LikeOutliers | None, block: Block
) -> Array:
    """Return each row's weight under the t density, or 0 if it is one of the like outliers."""
    weights = density.of_rows(block).weights(degrees)
    return weights * ~like_outliers.among(block) if like_outliers else weights


def without_outliers(weights: Callable[[Block], Array], block: Block) -> Block:
    """Return the rows whose `weights` still move a model."""
    return block.take(weights(block) > _STILL_COUNTS)


def _weighing(passes: PassRunner, settings: StudentSettings, start: Start) -> Reweighted:
    required = tuple(passes.all_widths)[len(passes.views) if settings.partial_rows else 0 :]
    degrees = settings.degrees or _FIRST_DEGREES
    return Reweighted(
        passes.all_widths, required, start.density, degrees, (), like_outliers=start.like_outliers
    )


def _most_likely(views: WhitenedViews, settings: StudentSettings) -> Factors:
    # Far finer than the passes, whose changes would otherwise be this solver's error.
    count, tolerance = min(settings.n_components, *views.ranks), settings.tolerance / 100
    return maximum_likelihood(views, count, tolerance, settings.max_iter).factors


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
