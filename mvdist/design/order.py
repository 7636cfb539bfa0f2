"""Whether rows are a series, or only sorted.

Consecutive rows resemble each other in both cases. Rows are merely sorted if the likeness goes once
their classes, the column that sorts them, a repeating sequence of classes, or a few steps in their
mean are taken out. One view that is a series leaks nothing, so it takes two. In a series that
alternates between high and low, it is every second row that resembles the last.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import numpy as np
from scipy import fft
from scipy.special import ndtri

from mvdist.arrays import Array, Codes, Mask, reciprocal
from mvdist.design.columns import basis_of, less_means, standardised
from mvdist.design.runs import find_classes

Evidence = Literal["given", "found", "unsure"]

FEWEST_ROWS = 16
# How often independent rows of one view pass each test of serial dependence.
_CHANCE = 5e-4
# Once one view is surely a series, a second is likely to be one, and a little of it does harm.
_CHANCE_OF_SECOND = 0.025
# Weaker autocorrelation than this does no harm, in a view's columns on average or in one of them.
_HARMLESS_MEAN, _HARMLESS_COLUMN = 0.05, 0.15
# A weak trend shows only in many lags together.
_LAGS_TOGETHER = 12
# Dependence has gone when the autocorrelation is this share of that of consecutive rows.
_GONE = 0.1
_HIGHEST_COLUMNS, _SPREAD_COLUMNS = 4, 64
# Classes must explain all but this share of the dependence.
_HARMLESS_SHARE = 0.2


def series_evidence(
    views: Sequence[Array], classes: Codes | None, sorted_by: Array | None
) -> Evidence | None:
    """Return "found" for a series, "unsure" for a drift that sorting could give too, else None.

    Parameters
    ----------
    views : list of arrays (rows, columns)
        From `tamed`, with the rows in their order.
    classes : array (rows,), optional
        The number of each row's class.
    sorted_by : array (rows, columns), optional
        Any columns by which the rows are sorted.
    """
    if not (step := _serial_step(views)):
        return None
    views = [_telling_columns(view) for view in _thinned(views, step)]
    n_rows = len(views[0])
    places = np.linspace(-1, 1, n_rows)[:, None]
    if sorted_by is not None:
        # A column with few values sorts the rows into classes.
        if _are_sorted_classes(views):
            return None
        curves = basis_of(np.hstack([_powers(standardised(sorted_by[::step])), _powers(places)]))
        views = [standardised(view, curves) for view in views]
    if classes is not None:
        views = less_means(views, classes[::step])
    if period := _period_of_classes(views):
        views = less_means(views, np.arange(n_rows) % period)
    if not _are_serial(views):
        return None
    if _are_sorted_classes(views):
        return None
    drift = basis_of(_powers(places))
    return "found" if _are_serial([standardised(view, drift) for view in views], 4) else "unsure"


def dependence_length(views: Sequence[Array], classes: Codes | None) -> int:
    """Return how many rows apart two views' serial columns have lost their dependence."""
    step = _serial_step(views) or 1
    views = [_telling_columns(view) for view in _thinned(views, step)]
    if classes is not None:
        views = less_means(views, classes[::step])
    lengths = [1, 1]
    for view in views:
        if (serial := serial_columns(view, chance=_CHANCE_OF_SECOND)).any():
            correlations = autocorrelations(view[:, serial])
            lengths.append(1 + int(np.argmax(correlations[1:] < _GONE * correlations[1])))
    return step * sorted(lengths)[-2]


def serial_columns(view: Array, n_means: int = 1, chance: float = _CHANCE) -> Mask:
    """Return which standardised columns resemble themselves in the rows that follow.

    All do if they show it together. `n_means` is how many means were taken from each column, which
    lowers its autocorrelation. `chance` is how often independent rows may pass each test.
    """
    n_rows, width = view.shape
    serial = np.zeros(width, bool)
    if not width:
        return serial
    totals = np.cumsum(view, axis=0)
    for n_lags in (1, min(_LAGS_TOGETHER, n_rows // (8 * n_means))):
        if not n_lags:
            continue
        products = view[:-n_lags] * (totals[n_lags:] - totals[:-n_lags])
        products += n_lags * n_means / n_rows
        together = products.mean(axis=1, keepdims=True)
        if _is_positive(together, n_lags / width, chance, n_lags * _HARMLESS_MEAN)[0]:
            return ~serial
        serial |= _is_positive(products, n_lags, chance / width, n_lags * _HARMLESS_COLUMN)
    return serial


def _telling_columns(view: Array) -> Array:
    """Return a view's few most autocorrelated columns, and an even spread of all."""
    highest = np.argsort(np.einsum("ij,ij->j", view[:-1], view[1:]))[-_HIGHEST_COLUMNS:]
    spread = np.arange(view.shape[1])[:: 1 + view.shape[1] // _SPREAD_COLUMNS]
    return view[:, np.union1d(highest, spread)]


def _is_positive(products: Array, variance: float, chance: float, least: float) -> Mask:
    """Whether each column's mean is over `least`, and beyond chance for uncorrelated terms.

    Their variance is measured, as rows may differ in scale, but is taken to be at least `variance`.
    """
    means = products.mean(axis=0)
    variances = np.einsum("ij,ij->j", products, products) / len(products) - means**2
    errors = np.sqrt(np.maximum(variances, variance) / len(products))
    return means > np.maximum(least, -ndtri(chance) * errors)


def _are_serial(
    views: Sequence[Array], n_means: int = 1, second: float = _CHANCE_OF_SECOND
) -> bool:
    """Whether one view is surely serial, and another beyond what chance gives a `second` one."""
    likely: list[Array] = []
    for index, view in enumerate(views):
        # Independent rows are the usual case, and then the last view need not be looked at.
        if len(likely) + len(views) - index < 2:
            return False
        likely += [view] if serial_columns(view, n_means, second).any() else []
    return len(likely) > 1 and any(serial_columns(view, n_means).any() for view in likely)


def _serial_step(views: Sequence[Array]) -> int | None:
    """Return 1 if the rows are serial, 2 if only every second row is, and else None.

    A negative autocorrelation would be no sign of alternation: regressing out batches leaves one.
    """
    if _are_serial(views):
        return 1
    return 2 if len(views[0]) >= 2 * FEWEST_ROWS and _are_serial(_thinned(views, 2)) else None


def _thinned(views: Sequence[Array], step: int) -> list[Array]:
    """Return every `step`-th row of standardised views, standardised."""
    return [standardised(view[::step]) if step > 1 else view for view in views]


def _are_sorted_classes(views: Sequence[Array]) -> bool:
    """Whether a few steps in the mean describe the rows, with little dependence between steps."""
    serial = [view[:, serial_columns(view)] for view in views]
    if (classes := find_classes(np.hstack(serial))) is None:
        return False
    is_serial_within = _are_serial(less_means(views, classes), classes[-1] + 1, _CHANCE)
    return not is_serial_within or _share_within(serial, classes) < _HARMLESS_SHARE


def _share_within(views: Sequence[Array], runs: Codes) -> float:
    """Return the share of the serial dependence that is left within the runs.

    Dependence is measured as in Bartlett's formula, by what it adds to the variance of a
    correlation between two views: the sum over lags of the product of their autocorrelations.
    """

    def dependence(views: Sequence[Array], bias: float) -> float:
        lags = slice(1, len(runs) // (runs[-1] + 1))
        each = [autocorrelations(view)[lags] + bias for view in views if view.size]
        return max((float(one @ other) for one, other in combinations(each, 2)), default=0)

    # Taking out a mean lowers every autocorrelation.
    within = dependence(less_means(views, runs), (runs[-1] + 1) / len(runs))
    return within / whole if (whole := dependence(views, 0)) > 0 else 1


def _period_of_classes(views: Sequence[Array]) -> int:
    """Return the period of rows that go through classes in turn, or 0.

    A season repeats too, but its consecutive rows are nearly as alike as those a period apart.
    """
    columns = np.hstack(views)
    if not columns.size:
        return 0
    correlations = autocorrelations(columns)[: len(columns) // 3]
    highest = correlations[2:].max()
    if highest < max(2 * correlations[1], 4 / np.sqrt(len(columns))):
        return 0
    return 2 + int(np.argmax(correlations[2:] > 0.75 * highest))


def autocorrelations(columns: Array) -> Array:
    """Return the columns' mean autocorrelation at each lag from 0."""
    n_rows = len(columns)
    size = fft.next_fast_len(2 * n_rows, real=True)
    power = np.sum(np.abs(fft.rfft(columns.T.astype(np.float32), size)) ** 2, axis=0)
    sums = fft.irfft(power, size)[:n_rows]
    return sums * reciprocal(sums[:1])


def _powers(columns: Array) -> Array:
    return np.hstack([columns, columns**2, columns**3])
