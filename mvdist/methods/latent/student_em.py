"""EM for two views with a Student-t density: a pass for the weights, then the closed form."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.passes import reduce
from mvdist.errors import InputError
from mvdist.features.maps import Projection, dense
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.blas import threads_for
from mvdist.linalg.covariance import TOO_EXTREME, Array, Covariance, reciprocal
from mvdist.methods.latent.density import Density
from mvdist.methods.latent.factors import Factors, Frame, closed_form
from mvdist.methods.latent.reweighted import Reweighted, WeightedSums
from mvdist.methods.latent.whitened import refuse_unbounded, whitened_pair
from mvdist.model.complete_rows import require_complete_rows
from mvdist.reductions.samples import RowSample

_SAMPLE_ROWS = 2000
_FIRST_DEGREES = 4.0
_DEGREES_TRIED = tuple(2.0 ** (np.arange(41) / 4))
# Of the variance that a single typical value gives a column.
_FLOOR = 0.01
# A gross outlier's squared distance from the medians, as a multiple of the usual one.
_FAR = 100


class Iterate(NamedTuple):
    frames: Sequence[Frame]
    factors: Factors
    degrees: float
    log_likelihood: float
    n_rows: int
    far_rows: Block


def iterates(corpus: Corpus, count: int, fixed_degrees: float | None) -> Iterator[Iterate]:
    """Models of rising likelihood, a pass each, without end."""
    views, widths = list(corpus.views), [spec.width for spec in corpus.views.values()]
    by_view = dict(zip(views, widths, strict=True))
    tried = (fixed_degrees,) if fixed_degrees else _DEGREES_TRIED
    degrees = fixed_degrees or _FIRST_DEGREES
    density, spreads, sample = _start(corpus)
    weights = density.of_rows(sample).weights(_FIRST_DEGREES)
    far_rows = sample.take(weights < np.median(weights) / _FAR)
    sums = reduce(corpus, views, Reweighted(by_view, density, degrees, ()), "Weighing rows")
    # A column that is mostly one value would shrink to it, while the likelihood grew without end.
    first = _covariance(sums, widths).matrix.diagonal()
    floors = _FLOOR * np.where(
        spreads > 0, np.minimum(spreads**2 / sums.moments.n_rows, first), first
    )
    checked = False
    while True:
        centre, covariance = sums.moments.mean, _covariance(sums, widths)
        np.fill_diagonal(covariance.matrix, np.maximum(covariance.matrix.diagonal(), floors))
        with threads_for(max(widths)):
            frames, between = whitened_pair(corpus, centre, covariance)
            if not checked:
                refuse_unbounded(corpus, covariance, frames)
            factors, checked = closed_form(between, min(count, *between.shape)), True
            density = Density.of(views, frames, factors)
        # Better degrees spend a pass on new weights, so that no step can lose likelihood.
        weighed_with = None
        while weighed_with != degrees:
            sums = reduce(
                corpus, views, Reweighted(by_view, density, degrees, tried), "Weighing rows"
            )
            weighed_with, degrees = degrees, float(tried[sums.log_likelihoods.argmax()])
        _refuse_collapse(sums)
        yield Iterate(
            frames,
            factors,
            degrees,
            float(sums.log_likelihoods.max()),
            sums.moments.n_rows,
            far_rows,
        )


def _start(corpus: Corpus) -> tuple[Density, Array, Block]:
    """Independent columns with a sample's medians and spreads, which no outlier can move."""
    widths = {view: spec.width for view, spec in corpus.views.items()}
    sampling = RowSample(widths, min(_SAMPLE_ROWS, corpus.n_rows), 0)
    sample = reduce(corpus, list(widths), sampling, "Sampling").rows
    require_complete_rows(len(sample), corpus)
    medians, spreads, maps = [], [], {}
    for view in widths:
        rows = np.asarray(dense(sample.values[view]), np.float64)
        medians.append(np.median(rows, axis=0))
        gaps = np.ma.masked_less_equal(np.abs(rows - medians[-1]), 8 * np.spacing(np.abs(rows)))
        spreads.append(np.ma.filled(np.ma.median(gaps, axis=0), 0))
        if ((spreads[-1] > 1e140) | ((spreads[-1] > 0) & (spreads[-1] < 1e-140))).any():
            raise InputError(TOO_EXTREME)
        maps[view] = Projection(medians[-1], np.diag(reciprocal(spreads[-1])))
    if len(sample) < _SAMPLE_ROWS:
        refuse_constant_views(widths, spreads)
    loadings = {view: np.zeros((width, 0)) for view, width in widths.items()}
    return (
        Density(maps, loadings, dict.fromkeys(widths, 0.0)),
        np.hstack(spreads),
        sample,
    )


def _covariance(sums: WeightedSums, widths: Sequence[int]) -> Covariance:
    # Dividing by the weights' sum, and not by n, reaches the same maximum in far fewer passes.
    moments = sums.moments
    scatter = moments.scatter * (moments.n_rows / moments.weight)
    return replace(moments, scatter=scatter).covariance(widths)


def _refuse_collapse(sums: WeightedSums) -> None:
    n_rows = sums.moments.n_rows
    if sums.n_negligible > n_rows / 2:
        raise InputError(
            f"{sums.n_negligible:,} of the {n_rows:,} rows count as outliers, because the "
            "model closes in on rows that repeat or are mostly zero; drop those, raise "
            "degrees_of_freedom, or use RidgeCCA"
        )
