"""The formulas of the classical tests of canonical correlations, for independent normal rows.

`p` and `q` are the views' ranks, and `freedom` the rows less the mean and the confounds' rank.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from mvdist.arrays import Array, reciprocal


class FTest(NamedTuple):
    statistic: float
    F: float
    df1: float
    df2: float

    @property
    def pvalue(self) -> float:
        return float(stats.f.sf(self.F, self.df1, self.df2))


def rao(correlations: Array, p: int, q: int, freedom: int, step: int = 0) -> FTest:
    """Return Rao's F for the hypothesis that all but the first `step` correlations are zero."""
    a, b, logarithm = p - step, q - step, _log_wilks(correlations[step:])
    s = np.sqrt((a**2 * b**2 - 4) / (a**2 + b**2 - 5)) if a**2 + b**2 > 5 else 1.0
    df1, df2 = a * b, (freedom - (p + q + 1) / 2) * s - a * b / 2 + 1
    with np.errstate(over="ignore"):
        return FTest(np.exp(logarithm), np.expm1(-logarithm / s) * df2 / df1, df1, df2)


def bartlett(correlations: Array, p: int, q: int, freedom: int, step: int) -> tuple[float, float]:
    """Return Bartlett's chi-squared with Lawley's correction, and its p-value, for `step`."""
    factor = freedom - step - (p + q + 1) / 2 + reciprocal(correlations[:step] ** 2).sum()
    value = -factor * _log_wilks(correlations[step:])
    return value, float(stats.chi2.sf(value, (p - step) * (q - step)))


def overall(correlations: Array, p: int, q: int, freedom: int) -> dict[str, FTest]:
    """Return four tests that every correlation is zero, with the F values of R's `manova`."""
    fewer, more, spare = min(p, q), max(p, q), freedom - p - q
    squares = correlations**2
    roots, pillai = squares / _unexplained(correlations), squares.sum()
    pillai_df, trace_df = fewer * (spare + fewer), fewer * (spare - 1) + 2
    odds = pillai / _unexplained(correlations).sum()
    return {
        "Wilks": rao(correlations, p, q, freedom),
        "Pillai": FTest(pillai, odds * pillai_df / (p * q), p * q, pillai_df),
        "Hotelling-Lawley": FTest(
            roots.sum(), roots.sum() / fewer * trace_df / (p * q), p * q, trace_df
        ),
        "Roy": FTest(roots[0], roots[0] * (freedom - more) / more, more, freedom - more),
    }


def _unexplained(correlations: Array) -> Array:
    # Rounding alone decides how far a perfect correlation is from 1.
    return np.maximum(1 - correlations**2, np.finfo(float).eps)


def _log_wilks(correlations: Array) -> float:
    return float(np.log(_unexplained(correlations)).sum())
