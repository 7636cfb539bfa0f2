"""Refuse rows on which Wilks' tests would find components too often."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from mvdist.arrays import dense
from mvdist.data.block import Block
from mvdist.design.columns import some_columns
from mvdist.design.study import StudyDesign
from mvdist.errors import InputError, warn
from mvdist.inference.columns import (
    centred,
    confound_basis,
    orthonormal,
    regressed_out,
    squared_lengths,
    unit_length,
)
from mvdist.reductions.samples import RowSample

# This share of copies overstates the evidence by about a tenth.
_MOST_COPIES = 0.05
# A shared spread is refused if a test at 5% would have more than the first of these as its level,
# and normal rows would show that spread less often than the second.
_HIGHEST_LEVEL, _FALSE_ALARMS = 0.075, 0.005
_SAMPLED_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**20, 500, 5000
# So many of a view's columns show a row's spread about as well as all do.
_MOST_COLUMNS = 100


def check_copies(share: float) -> None:
    """Refuse a large `share` of rows that are copies, and warn of a small one."""
    found = f"{100 * share:.2g}% of the rows are copies or near copies, in one view or both"
    if share > _MOST_COPIES:
        raise InputError(
            f"{found}, and Wilks' tests need independent rows; drop or average the copies, or use "
            "permutation_test, which keeps them together"
        )
    if share:
        warn(f"{found}, which makes the p-values a little too small")


def check_design(design: StudyDesign) -> None:
    """Refuse a series, and views from which batches were regressed."""
    if design.series:
        raise InputError(
            "the rows are a series, or drift as one does, and Wilks' tests need independent rows; "
            "use permutation_test, which allows for that, or give ordered=False if their order "
            "means nothing"
        )
    if design.batches:
        raise InputError(
            "batches or covariates seem to have been regressed out of both views, which leaves "
            "the rows dependent; give them as confounds, or use permutation_test"
        )


def spread_sample(widths: Mapping[str, int]) -> RowSample:
    """Return the reduction that samples the rows for `check_spread`."""
    size = np.clip(_SAMPLED_CELLS // sum(widths.values()), _FEWEST_ROWS, _MOST_ROWS)
    return RowSample(widths, int(size), seed=0)


def check_spread(rows: Block, views: Sequence[str], confounds: str | None) -> None:
    """Refuse rows that lie far out in both views at once, more than normal rows do.

    That raises every canonical correlation. If the rows are normal, one view's residuals on the
    other have the same spread whatever a row's leverage, as in Breusch and Pagan's test.
    """
    known = confound_basis(dense(rows.values[confounds]) if confounds else np.zeros((len(rows), 0)))
    n_columns = int(np.clip((len(rows) - known.shape[1]) // 3, 1, _MOST_COLUMNS))
    columns = [centred(some_columns(rows.values[view], n_columns)) for view in views]
    bases = [orthonormal(unit_length(regressed_out(values, known))) for values in columns]
    narrow, wide = sorted(bases, key=lambda basis: basis.shape[1])
    residuals = orthonormal(regressed_out(narrow, wide))
    leverages, rank = squared_lengths(wide.T), residuals.shape[1]
    unexplained = 1 - leverages - squared_lengths(known.T)
    is_free = unexplained > 1e-6
    if not (rank and is_free.any()) or np.ptp(leverages[is_free]) < 1e-9:
        return
    # Each is about chi-squared with `rank` degrees of freedom.
    distances = squared_lengths(residuals.T)[is_free] / unexplained[is_free]
    distances *= rank / distances.mean()
    weights = leverages[is_free] - leverages[is_free].mean()
    excess, variance = weights @ distances, 2 * rank * weights @ weights
    skewness = 8 * rank * np.sum(weights**3) / variance**1.5
    is_evident = stats.pearson3.sf(excess / np.sqrt(variance), skewness) < _FALSE_ALARMS
    # The test's chi-squared statistic is too large by this factor.
    degrees = rank * wide.shape[1]
    inflation = 1 + excess / degrees
    if is_evident and (level := _level(degrees, inflation)) > _HIGHEST_LEVEL:
        raise InputError(
            "the same rows lie far out in both views, as with heavy tails, outliers or a noisier "
            f"site, so a test at 5% would find about {level:.0%} of the components that are not "
            "there; use permutation_test, which allows for that"
        )


def _level(degrees: int, inflation: float) -> float:
    return float(stats.chi2.sf(stats.chi2.isf(0.05, degrees) / inflation, degrees))
