"""Tell training rows that were rounded or rescaled from new ones, by how well they correlate.

Such rows have other hashes. But where that flatters a model, it shows: they correlate as the
training rows did, and far better than held-out rows do.
"""

import numpy as np

from mvdist.arrays import Array
from mvdist.model.embedding import Embedding
from mvdist.model.review.refits import Refits
from mvdist.model.review.reviewing import held_out_of

_STANDARD_ERRORS = 3
_HIGHEST = 0.999


def correlate_as_in_training(
    fitted: Embedding, correlations: Array, n_rows: int, n_independent: float
) -> bool:
    """Return whether some rows correlate as a model's training rows did, and as no new ones do.

    It starts the refits for the model's held-out correlations only if nothing else settles it.

    Parameters
    ----------
    fitted : Embedding
        The model.
    correlations : array (components,)
        Its correlations on the rows in question.
    n_rows : int
        How many rows those are.
    n_independent : float
        How many independent rows they count as. The training rows are taken to be as dependent.
    """
    n_training = fitted.n_rows * n_independent / max(1, n_rows)
    if min(n_independent, n_training) <= 3:
        return False
    # The error of one component, since those of several need not be independent.
    margin = _STANDARD_ERRORS * np.sqrt(1 / (n_independent - 3) + 1 / (n_training - 3))
    of_rows, of_training = _mean_z(correlations), _mean_z(fitted.correlations)
    if of_rows < of_training - margin:
        return False
    if isinstance(fitted.details.get("held_out"), Refits) and _is_far_above_noise(fitted):
        return False
    if (held_out := held_out_of(fitted).correlations) is None:
        return False
    return bool(min(of_rows, of_training) > _mean_z(held_out) + margin)


def _mean_z(correlations: Array) -> float:
    """Return the mean of Fisher's z, which has the same standard error at every correlation."""
    return float(np.arctanh(correlations.clip(-_HIGHEST, _HIGHEST)).mean())


def _is_far_above_noise(fitted: Embedding) -> bool:
    """Whether the first correlation is twice what CCA finds in noise, which then adds little."""
    widest = sorted(fitted.views[view].width for view in fitted.maps)[-2:]
    return bool(fitted.correlations.max() > 2 * np.sqrt(np.divide(widest, fitted.n_rows)).sum())
