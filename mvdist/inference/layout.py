"""`RowLayout`: what tests and intervals know of how the rows depend on each other."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt

import numpy as np
import pandas as pd

from mvdist.arrays import Array, Positions
from mvdist.data.hashing import scramble


@dataclass(frozen=True)
class RowLayout:
    """The groups, confounds, strata and order of some rows, which are sorted by group.

    Attributes
    ----------
    groups : array (rows,)
        Numbers from 0 that only dependent rows share, such as a family's or a row's copies.
    confounds : array (rows, rank)
        An orthonormal basis of the constant, the confounds and the strata's indicators.
    strata : array (rows,), optional
        Numbers that are equal for rows that may change places.
    is_series : bool
        Whether neighbouring groups depend on each other. They are then numbered in their order.
    """

    groups: Positions
    confounds: Array
    strata: Positions | None = None
    is_series: bool = False

    def of_rows(self, rows: Positions, confounds: Array) -> "RowLayout":
        """Return the layout of the rows at these positions, given a basis of their confounds."""
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        strata = None if self.strata is None else self.strata[rows]
        return replace(self, groups=groups, confounds=confounds, strata=strata)

    @cached_property
    def sizes(self) -> Positions:
        """Each group's number of rows."""
        return np.bincount(self.groups)

    @cached_property
    def starts(self) -> Positions:
        """The position of each group's first row."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def places(self) -> Positions:
        """Each row's place in its group, from 0."""
        return np.arange(len(self.groups)) - self.starts[self.groups]

    @cached_property
    def kinds(self) -> Positions:
        """A number for each group, equal for groups with as many rows in each stratum."""
        if self.strata is None:
            return pd.factorize(self.sizes)[0]
        keys = scramble(self.strata.astype(np.uint64) + np.uint64(1))
        return pd.factorize(np.add.reduceat(keys, self.starts))[0]

    @property
    def block_length(self) -> int:
        """How many consecutive groups of a filtered series change sign together."""
        return isqrt(len(self.sizes))
