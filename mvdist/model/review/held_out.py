"""The record of a model's correlations on rows that it was not fitted to."""

from dataclasses import dataclass

import numpy as np

from mvdist.arrays import Array
from mvdist.records import storable


@storable("held_out_correlations")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """Correlations on held-out rows, and where they come from.

    A method that holds out rows in a way of its own gives one as its detail "held_out".

    Attributes
    ----------
    basis : str
        A sentence on which rows they are of, or on why there are none.
    correlations : array (components,) or None
        Averaged over the linked pairs of views.
    by_pair : array (pairs, components) or None
        For three or more views, those of every pair, in the order of `itertools.combinations`.
        `pair_correlations_` has them as a table.
    needs_more_rows : bool
        Whether there are none only because the fit kept too few of its rows for a refit.
    """

    basis: str
    correlations: Array | None = None
    by_pair: Array | None = None
    needs_more_rows: bool = False

    @classmethod
    def of_pairs(cls, basis: str, by_pair: Array, is_linked: list[bool]) -> "HeldOut":
        """Return the record of these (pairs, components), which have NaN where they are unknown."""
        mean = np.ma.masked_invalid(by_pair[is_linked]).mean(axis=0).filled(np.nan)
        return cls(basis, mean, by_pair if len(by_pair) > 1 else None)

    @classmethod
    def lacking(cls, reason: str) -> "HeldOut":
        """Return the record that there are no such correlations, for this reason."""
        return cls(
            f"There is no held-out correlation, so the training one proves nothing: {reason}."
        )
