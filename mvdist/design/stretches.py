"""The stretches of consecutive rows in which a series is held out.

A block does not know where it lies in its corpus, so a row's place in the series follows from its
id. Then neither chunking, nor appending or deleting other rows, moves it to another stretch.
"""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Array, Codes, Mask
from mvdist.data.hashing import Keys, hash_names
from mvdist.design.by_id import ById
from mvdist.records import storable
from mvdist.reductions.folds import N_FOLDS, keys_in_folds

# In dependence lengths. The borders of a stretch this long leak too little to matter.
_LONG = 200
# A search among settings is told that each fold has at least this many independent rows.
_FEWEST_UNITS = 20
# Ids that leap over more than this share of their span would leave a fold short of rows.
_LEAP = 0.02
_MOST_STRETCHES_A_FOLD, _SHORTEST_PERIOD = 10, 1000


@storable("clock")
@dataclass(frozen=True)
class Clock:
    """The places of ids that are numbers or times, rising from `start` by about `step` a row."""

    start: float
    step: float

    @classmethod
    def of(cls, ids: NDArray[Any]) -> "Clock | None":
        """Return the clock of consecutive rows' ids, or None if they do not rise about evenly."""
        times = _as_numbers(ids)
        steps = np.diff(times)
        if not (len(steps) and (steps > 0).all()):
            return None
        if steps.max() > max(_LEAP * steps.sum(), 3 * steps.min()):
            return None
        return cls(float(times[0]), float(steps.mean()))

    def get(self, ids: NDArray[Any], default: Codes) -> Codes:
        """Return the place of each id, or `default` for one that is no number or time."""
        places = np.round((_as_numbers(ids) - self.start) / self.step)
        return np.where(np.isnan(places), default, places).astype(np.intp)


def _as_numbers(ids: NDArray[Any]) -> Array:
    if ids.dtype != object:
        return ids.astype(np.float64)
    times = pd.to_datetime(ids, format="ISO8601", errors="coerce", utc=True)
    return (times - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()


def listed_places(ids: NDArray[Any], units: Keys | None) -> ById:
    """Return the places of all the rows, in their order. The rows of a unit share the first's."""
    if units is None:
        return ById.of(ids, np.arange(len(ids)))
    numbers = pd.factorize(units)[0]
    sizes = np.bincount(numbers)
    return ById.of(ids, (np.cumsum(sizes) - sizes)[numbers])


@storable("stretches")
@dataclass(frozen=True, eq=False)
class Stretches:
    """How a series is cut for cross-validation, and for the holdout of `retrain`.

    Attributes
    ----------
    places : gives each id its place in the series, counted in rows
    length : the rows in a stretch. The folds take the stretches in turn.
    reach : how many rows on either side a row depends on
    unit : how many consecutive rows share a fold key
    period : `retrain` holds out the last part of every so many rows
    """

    places: Clock | ById
    length: int
    reach: int
    unit: int
    period: int

    @classmethod
    def of(
        cls, places: Clock | ById, n_rows: int, dependence_length: int, for_classes: bool
    ) -> "Stretches":
        """Cut `n_rows` into one stretch for each fold, so that there are few borders.

        A method that learns classes gets several, in case the rows come class by class.
        """
        a_fold = np.clip(n_rows // (10 * N_FOLDS * dependence_length), 2, _MOST_STRETCHES_A_FOLD)
        length = ceil(n_rows / (N_FOLDS * a_fold if for_classes else N_FOLDS))
        # Classifiers deal out the keys themselves, so theirs must be whole stretches.
        unit = length if for_classes else max(1, min(dependence_length, length // _FEWEST_UNITS))
        period = min(n_rows, max(_SHORTEST_PERIOD, _LONG * dependence_length))
        return cls(places, length, dependence_length - 1, unit, period)

    @property
    def are_short(self) -> bool:
        """Whether the stretches depend on each other enough to flatter held-out rows."""
        return self.length < _LONG * self.reach

    def numbers(self, ids: NDArray[Any]) -> Codes:
        """Return the number of each row's stretch."""
        return self._places(ids) // self.length

    def times(self, ids: NDArray[Any]) -> Array:
        """Return how far each row is into its stretch, from 0 to 1."""
        return self._places(ids) % self.length / self.length

    def fold_keys(self, ids: NDArray[Any]) -> Keys:
        """Return keys by which `fold_numbers` puts a whole stretch in one fold."""
        places = self._places(ids)
        return keys_in_folds(places // self.unit, places // self.length % N_FOLDS)

    def is_border(self, ids: NDArray[Any]) -> Mask:
        """Return which rows end a stretch. Without them, the next one hardly depends on it."""
        return self._places(ids) % self.length >= self.length - min(self.reach, self.length // 2)

    def is_held_out(self, ids: NDArray[Any], share: float, *, inner: bool = False) -> Mask:
        """Return which rows are in the last `share` of a period, or `inner` to that part."""
        count = max(1, round(share * self.period))
        margin = min(self.reach, count // 4) if inner else 0
        to_end = self.period - self._places(ids) % self.period
        return (margin < to_end) & (to_end <= count - margin)

    def _places(self, ids: NDArray[Any]) -> Codes:
        # A row that has no place gets a random one.
        return self.places.get(ids, (hash_names(ids) >> np.uint64(40)).astype(np.intp))
