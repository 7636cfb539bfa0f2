"""How sure it is that one candidate leads another on held-out folds."""

from collections.abc import Sequence

import numpy as np

# A candidate that trails by this many standard errors on all folds will not win on all but one,
# so nested searches need not fit it.
FAR_AHEAD = 4.0


def error_of_correlation(correlation: float, n_values: int) -> float:
    """Return the standard error of a mean correlation. `n_values` is rows times components."""
    return float((1 - correlation**2) / np.sqrt(n_values))


def error_of_lead(first: Sequence[float], second: Sequence[float], score_error: float) -> float:
    """Return the standard error of the mean difference between two candidates' scores by fold.

    A few folds can agree by chance, so it is at least half of `score_error`, that of one score.
    """
    leads = np.subtract(first, second)
    error = leads.std(ddof=1) / np.sqrt(len(leads)) if len(leads) > 1 else 0.0
    return float(max(error, score_error / 2))
