"""Fit a candidate, turn its axes towards the current model's, and weigh the two."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from mvdist.data.block import Block
from mvdist.engine.sources import Pass
from mvdist.lifecycle.comparison import align, shared_scores
from mvdist.lifecycle.holdout import Holdout, TrainingRows
from mvdist.lifecycle.incremental import CachedSource, Choices
from mvdist.lifecycle.judges import ClassJudge, SpaceJudge, judge_of
from mvdist.lifecycle.published import Current
from mvdist.lifecycle.segments import Segments, Unversioned
from mvdist.lifecycle.survey import Survey, Surveyed
from mvdist.metrics.held_out_pairs import FEWEST_ROWS

# Landmarks from a corpus that was this many times smaller may no longer cover it.
_OUTGROWN = 4
# As a share of all rows. The held-out share is meant to be a half at most.
_FEW_TRAINING_ROWS = 0.4


@dataclass
class Candidate:
    model: Any
    rows: CachedSource
    held_out: Block
    passes: bool = True
    unchecked: bool = False
    record: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def fitted(
        cls,
        estimator: Any,
        source: Segments | Unversioned,
        holdout: Holdout,
        surveyed: Surveyed,
        earlier: dict[str, Choices],
    ) -> "Candidate":
        training = TrainingRows(source.corpus, holdout, surveyed.tally)
        rows = CachedSource(training, source, list(earlier.values()))
        return cls(clone(estimator).fit_from(rows), rows, surveyed.held_out.rows)

    @property
    def judge(self) -> SpaceJudge | ClassJudge:
        return judge_of(self.model, self.rows.rows)

    def align_with(self, current: Current, survey: Survey) -> None:
        if not isinstance(current.judge, SpaceJudge):
            return
        scorer, earlier, rows = (
            self.model._scorer(self.rows.rows),
            current.judge.scorer,
            self.held_out,
        )
        if not (scorer.n_components and earlier.n_components):
            return
        if not any(has.sum() >= FEWEST_ROWS for has in scorer.scored(rows).present.values()):
            rows = self.rows.summarise(
                Pass(survey.sampling, list(self.rows.rows.views), "Sampling")
            ).rows
        if not (aligned := align(*shared_scores(scorer, earlier, rows))):
            self.notes.append("The signs were not aligned: too few rows have a score in both.")
            return
        signs, movement = aligned
        self.model._flip(np.append(signs, np.ones(self.model.n_components_ - len(signs))))
        self.record["movement"] = asdict(movement)

    def compare_with(self, current: Current, tolerance: float) -> None:
        judge = self.judge
        number, record = current.version.number, current.version.record
        earlier = Holdout.of_version(record) if "holdout" in record else self.rows.rows.holdout
        if "holdout" not in record:
            self.notes.append(
                f"Version {number} was published by hand and may have been fitted to the held-out "
                "rows, which favours it."
            )
        # If the share has been raised, the current model has seen the rows that were added to it.
        rows = self.held_out.take(earlier.holds(self.held_out))
        if comparison := judge.against(current.judge, rows, tolerance):
            self.passes, self.record["comparison"] = comparison.passes, asdict(comparison)
            return
        # A corpus may be too small to begin with, but one that has become so has lost something.
        lost_a_giant = earlier.exempt != self.rows.rows.holdout.exempt
        self.passes = record.get(judge.figure) is None or lost_a_giant
        self.unchecked = judge.comparable
        self.notes.append(
            f"The models were not compared: that takes {judge.needs}."
            if judge.comparable
            else "The models were not compared, as no labels can judge the candidate."
        )

    def describe_fit(self, n_new_rows: int, caches: bool, why_read_again: str) -> None:
        """A fit is incremental by what it read, for a pass's settings can follow the rows too."""
        rows, method = self.rows, type(self.model).__name__
        n_repeated = sum(n_read > n_new_rows for n_read in rows.rows_read)
        reused = [
            own
            for key, own in rows.choices.items()
            if len(own.rows) and key not in rows.chosen_anew
        ]
        self.record = {
            "n_training_rows": self.model.n_rows_,
            "n_held_out_rows": rows.rows.whole.n_rows - rows.n_rows,
            "n_rows_read": sum(rows.rows_read),
            "incremental": not (rows.n_whole_passes or n_repeated),
            "kept_landmarks": bool(reused),
            **self.judge.figures(self.held_out),
        }
        if (route := getattr(self.model, "route_", "covariance")) != "covariance":
            method += f" on its {route!r} route"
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
                f"{why_read_again}."
            )
        if rows.rows.whole.has_groups and rows.n_rows < rows.rows.whole.n_rows * _FEW_TRAINING_ROWS:
            self.notes.append(
                f"Only {rows.n_rows:,} of {rows.rows.whole.n_rows:,} rows were trained on, because "
                "large groups are held out whole. Smaller groups, or a new corpus in place of one "
                "from mvdist 0.2, would leave more."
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
