"""Fit a candidate, turn its axes towards the current model's, and weigh the two."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from mvdist.corpus.block import Block
from mvdist.retraining.comparison import align, compare, held_out_correlations, shared_scores
from mvdist.retraining.faults import FEWEST_ROWS, Profile
from mvdist.retraining.holdout import TrainingRows, is_held_out
from mvdist.retraining.incremental import IncrementalRows
from mvdist.retraining.published import Current, Kept
from mvdist.retraining.segments import Segments, Unversioned
from mvdist.retraining.survey import Survey, Surveyed

# Landmarks from a corpus that was this many times smaller may no longer cover it.
_OUTGROWN = 4


@dataclass
class Candidate:
    model: Any
    rows: IncrementalRows
    held_out: Block
    passes: bool = True
    record: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def fitted(
        cls,
        estimator: Any,
        source: Segments | Unversioned,
        share: float,
        surveyed: Surveyed,
        earlier: Kept,
    ) -> "Candidate":
        training = TrainingRows(source.corpus, share, surveyed.tally)
        rows = IncrementalRows(training, source, list(earlier.values()))
        return cls(clone(estimator).fit(rows), rows, surveyed.held_out.rows)

    @property
    def profile(self) -> Profile | None:
        return Profile.of(self.model._scorer(self.rows), self.held_out)

    def align_with(self, current: Current, survey: Survey) -> None:
        rows = self.held_out
        if len(rows) < FEWEST_ROWS:
            rows = self.rows.summary(list(self.rows.views), survey.sampling, "Sampling").rows
        if len(rows) < 2:
            self.notes.append("The signs were not aligned: too few rows have every view.")
            return
        signs, movement = align(*shared_scores(self.model._scorer(self.rows), current.scorer, rows))
        self.model._flip(np.append(signs, np.ones(self.model.n_components_ - len(signs))))
        self.record["movement"] = asdict(movement)

    def compare_with(self, current: Current, tolerance: float) -> None:
        number, share = current.version.number, current.version.record.get("holdout")
        if share is None:
            self.notes.append(
                f"Version {number} was published by hand and may have been fitted to the held-out "
                "rows, which favours it."
            )
        # If the share has been raised, the current model has seen the rows that were added to it.
        rows = self.held_out.take(is_held_out(self.held_out, share or self.rows.share))
        if len(rows) < FEWEST_ROWS:
            self.notes.append(
                f"The models were not compared: that takes {FEWEST_ROWS} held-out rows with every "
                f"view, and there are {len(rows)}."
            )
            return
        new, old = shared_scores(self.model._scorer(self.rows), current.scorer, rows)
        comparison = compare(new, old, rows.fold_keys(), tolerance)
        self.passes, self.record["comparison"] = comparison.passes, asdict(comparison)

    def describe_fit(self, n_new_rows: int, caches: bool) -> None:
        """A fit is incremental by what it read, for a pass's settings can follow the rows too."""
        rows, method = self.rows, type(self.model).__name__
        n_repeated = sum(n_read > n_new_rows for n_read in rows.rows_read)
        reused = [
            own
            for key, own in rows.choices.items()
            if len(own.rows) and key not in rows.chosen_anew
        ]
        held_out = None
        if len(self.held_out) >= FEWEST_ROWS:
            held_out = held_out_correlations(self.model._scorer(rows), self.held_out)
        self.record = {
            "n_training_rows": rows.n_rows,
            "n_held_out_rows": rows.whole.n_rows - rows.n_rows,
            "n_rows_read": sum(rows.rows_read),
            "incremental": not (rows.n_whole_passes or n_repeated),
            "kept_landmarks": bool(reused),
            "correlations": self.model.correlations_,
            "held_out_correlations": held_out,
        }
        if not caches:
            self.notes.append(
                "These rows are not an mvdist corpus, so each run reads them all, and no batch "
                "can be held back."
            )
        elif rows.n_whole_passes:
            self.notes.append(
                f"{method} cannot be updated from summaries alone, so it was refitted: "
                f"{rows.n_whole_passes:,} of its passes read every row."
            )
        elif n_repeated and not rows.lost_a_row:
            self.notes.append(
                f"{method} was refitted: {n_repeated:,} of its passes read earlier rows again, as "
                "their settings have changed or their summaries are gone."
            )
        if rows.lost_a_row:
            self.notes.append(
                "A landmark's row was deleted or replaced, so new landmarks were drawn. Earlier "
                "versions hold a copy of that row until they are pruned."
            )
        if outgrown := [own.n_rows for own in reused if own.n_rows * _OUTGROWN < rows.n_rows]:
            self.notes.append(
                f"The landmarks were drawn from only {min(outgrown):,} rows; a refresh would draw "
                "them from all."
            )
