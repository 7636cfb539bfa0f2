"""The source of summaries for a fit in `retrain`, which makes any estimator's fit incremental.

It answers passes from the cache, and `remember` from the choices of earlier versions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvdist.arrays import Mask
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.hashing import Keys
from mvdist.engine.sources import Pass, SummarySource, Value
from mvdist.lifecycle.holdout import TrainingRows
from mvdist.lifecycle.run_rows import RunRows
from mvdist.lifecycle.survey import row_keys
from mvdist.records import storable
from mvdist.storage.serialiser import packed_if_possible


@storable("choice")
@dataclass(frozen=True)
class Choice:
    """Something that a fit chose and later fits reuse, such as landmarks.

    Attributes
    ----------
    value : what was chosen
    rows : the `row_keys` of the rows that it holds copies of
    n_rows : how many training rows there were when it was chosen
    """

    value: Any
    rows: Keys
    n_rows: int


# By name and a fingerprint of the settings. Those of mvdist 0.2 are by name alone.
Choices = dict[str, Choice]


def has_settings(key: str) -> bool:
    """Return whether a key of `Choices` says which settings its choice was made for."""
    return ":" in key


@storable("rows_found")
@dataclass(frozen=True)
class FindRows:
    """The reduction that tells which of these `row_keys` occur in the corpus."""

    keys: Keys
    scratch_bytes: int = 0

    @property
    def summary_bytes(self) -> int:
        return len(self.keys)

    def summarise(self, block: Block) -> Mask:
        return np.isin(self.keys, row_keys(block))

    def merge(self, first: Mask, second: Mask) -> Mask:
        return first | second


class CachedSource(SummarySource):
    """Serves one fit to the `training` rows, and records what it read and chose.

    Attributes
    ----------
    choices : all that the fit asked to remember, whether reused or new
    reused : those of them that came from an `earlier` version
    lost_a_row : whether an earlier choice was given up because one of its rows is gone
    rows_read : how many rows each pass read
    n_uncached_passes : how many passes no later run can take from the cache
    """

    grows = True

    def __init__(self, training: TrainingRows, rows: RunRows, earlier: Sequence[Choices]) -> None:
        super().__init__(training)
        self.training, self.rows, self._earlier = training, rows, earlier
        self.choices: Choices = {}
        self.reused: list[Choice] = []
        self.lost_a_row = False
        self.rows_read: list[int] = []
        self.n_uncached_passes = 0

    def summarise(self, wanted: Pass) -> Any:
        """Return the summary of the training rows, from the cache as far as possible."""
        if not (wanted.recurs and packed_if_possible(wanted.reduction)):
            return SummarySource(self.every_row(wanted.title)).summarise(wanted)
        summary, n_read = self.rows.summarise_training(self.training, wanted)
        self.rows_read.append(n_read)
        self.n_uncached_passes += not (self.rows.is_cached and packed_if_possible(summary))
        return summary

    def every_row(self, title: str) -> Corpus:
        """Return the training rows, and count a pass that reads them all."""
        self.n_uncached_passes += 1
        self.rows_read.append(self.n_rows)
        return self.training

    def remember(
        self, name: str, settings: object, choose: Callable[[], tuple[Value, Block | None]]
    ) -> Value:
        """Return an earlier choice whose rows are all still stored, or else a new one."""
        training = self.training
        columns = {view: (spec.width, spec.columns) for view, spec in training.views.items()}
        packed = packed_if_possible((settings, columns, training.text_ids, training.holdout.share))
        if packed is None:
            return choose()[0]
        key = f"{name}:{packed.fingerprint()}"
        # A fit that chooses twice with the same settings may mean two different things.
        while key in self.choices:
            key += "+"
        earlier = list(filter(None, (old.get(key) or old.get(name) for old in self._earlier)))
        if choice := next((old for old in earlier if self._all_stored(old.rows)), None):
            self.reused.append(choice)
        else:
            self.lost_a_row |= bool(earlier)
            value, rows = choose()
            if not packed_if_possible(value):
                return value
            keys = np.zeros(0, np.uint64) if rows is None else row_keys(rows)
            choice = Choice(value, keys, self.n_rows)
            # So that the next run finds the answer for these segments in the cache.
            self._all_stored(keys)
        self.choices[key] = choice
        return choice.value

    def _all_stored(self, keys: Keys) -> bool:
        if not len(keys):
            return True
        found, _ = self.rows.summarise(FindRows(keys), "Finding landmarks", values=False)
        return bool(found.all())
