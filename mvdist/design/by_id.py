"""Values for some rows, which any block can look up by its ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.data.hashing import Keys, hash_names
from mvdist.records import storable


@storable("by_id")
@dataclass(frozen=True, eq=False)
class ById:
    """`values` (rows, ...) for the rows whose ids have these `hashes`, in rising order."""

    hashes: Keys
    values: NDArray[Any]

    @classmethod
    def of(cls, ids: NDArray[Any], values: NDArray[Any]) -> "ById":
        """Return the table that gives `values[i]` for `ids[i]`. There must be at least one."""
        hashes = hash_names(ids)
        order = np.argsort(hashes)
        return cls(hashes[order], values[order])

    def get(self, ids: NDArray[Any], default: Any) -> NDArray[Any]:
        """Return the value of each id, or `default` where the table lacks it."""
        hashes = hash_names(ids)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        is_known = self.hashes[places] == hashes
        return np.where(is_known, self.values[places].T, default).T
