"""Training rows that answer passes from the cache, so that any estimator's fit is incremental."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.hashing import Keys
from mvdist.engine.sources import Pass, SummarySource, Value
from mvdist.lifecycle.holdout import TrainingRows
from mvdist.lifecycle.segments import Segments, Unversioned
from mvdist.lifecycle.survey import row_keys
from mvdist.records import storable
from mvdist.storage.serialiser import Packed, packed_if_possible

# A method with more passes than this iterates, and its steps will not recur.
_MOST_CACHED_PASSES = 6


@storable("choice")
@dataclass(frozen=True)
class Choice:
    """A kept value, the `row_keys` of the rows in it, and how many rows there were to pick from."""

    value: Any
    rows: Keys
    n_rows: int


# By name and a fingerprint of the settings, or by name alone for one that suits any settings.
Choices = dict[str, Choice]


def has_settings(key: str) -> bool:
    """Return whether a key of `Choices` says which settings its choice was made for."""
    return ":" in key


@storable("rows_found")
@dataclass(frozen=True)
class _Found:
    """Which of these row keys occur. Equal keys give the same cached pass in every run."""

    keys: Keys
    scratch_bytes: int = 0

    @property
    def summary_bytes(self) -> int:
        return len(self.keys)

    def summarise(self, block: Block) -> Any:
        return np.isin(self.keys, row_keys(block))

    def merge(self, first: Any, second: Any) -> Any:
        return first | second


class CachedSource(SummarySource):
    """Serves one fit, and records what it cost.

    Attributes
    ----------
    choices : what the fit kept or chose, by a fingerprint of its settings
    chosen_anew : the fingerprints of those that it chose
    lost_a_row : whether an earlier choice was given up because it held a deleted row
    rows_read : by each pass
    n_whole_passes : passes that no later run can take from the cache
    """

    grows = True

    def __init__(
        self,
        rows: TrainingRows,
        source: Segments | Unversioned,
        earlier: Sequence[Mapping[str, Choice]],
    ) -> None:
        super().__init__(rows)
        self.rows, self._source, self._earlier = rows, source, earlier
        self._n_cached_passes = 0
        self.choices: dict[str, Choice] = {}
        self.chosen_anew: set[str] = set()
        self.lost_a_row = False
        self.rows_read: list[int] = []
        self.n_whole_passes = 0

    def every_row(self, title: str) -> Corpus:
        self._count_whole_pass()
        return self.rows

    def summarise(self, wanted: Pass) -> Any:
        views, reduction, title = wanted.views, wanted.reduction, wanted.title
        if not (wanted.recurs and self._will_recur(reduction)):
            self._count_whole_pass()
            return super().summarise(wanted)
        self._n_cached_passes += 1
        summary, n_read = self._source.training_summary(self.rows, views, reduction, title)
        self.rows_read.append(n_read)
        self.n_whole_passes += not (self._source.caches and packed_if_possible(summary))
        return summary

    def remember(
        self, name: str, settings: object, choose: Callable[[], tuple[Value, Block | None]]
    ) -> Value:
        columns = {view: (spec.width, spec.columns) for view, spec in self.rows.views.items()}
        if not (
            packed := packed_if_possible(
                (settings, columns, self.rows.text_ids, self.rows.holdout.share)
            )
        ):
            return choose()[0]
        key = f"{name}:{packed.fingerprint()}"
        # A fit that chooses twice with the same settings may mean two different things.
        while key in self.choices:
            key += "+"
        earlier = [old[k] for old in self._earlier for k in (key, name) if k in old]
        choice = next((own for own in earlier if self._all_stored(own.rows)), None)
        if choice is None:
            self.lost_a_row |= bool(earlier)
            value, rows = choose()
            if not packed_if_possible(value):
                return value
            keys = np.zeros(0, np.uint64) if rows is None else row_keys(rows)
            choice = Choice(value, keys, self.n_rows)
            self.chosen_anew.add(key)
            # So that the next run finds the answer for these segments in the cache.
            self._all_stored(keys)
        self.choices[key] = choice
        return choice.value

    def _all_stored(self, keys: Keys) -> bool:
        if not len(keys):
            return True
        return bool(self._source.summary(_Found(keys), "Finding landmarks", values=False)[0].all())

    def _will_recur(self, reduction: Any) -> bool:
        """Arrays that were fitted to these rows, such as a mean, will differ in the next run."""
        # TRANSITION: once every family calls `uncached`, only being storable matters here.
        packed = packed_if_possible(reduction)
        if packed is None or self._n_cached_passes >= _MOST_CACHED_PASSES:
            return False
        kept = {id(array) for own in self.choices.values() for array in Packed(own.value).arrays}
        return all(id(array) in kept for array in packed.arrays)

    def _count_whole_pass(self) -> None:
        self.n_whole_passes += 1
        self.rows_read.append(self.n_rows)
