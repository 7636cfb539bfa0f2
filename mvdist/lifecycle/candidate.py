"""The model that a run has just fitted: what its fit read, and how it compares with the current."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mvdist.data.block import Block
from mvdist.engine.sources import Pass
from mvdist.lifecycle.cached_source import CachedSource
from mvdist.lifecycle.current_model import CurrentModel
from mvdist.lifecycle.gate.comparison import align_signs, shared_scores
from mvdist.lifecycle.gate.judges import EmbeddingJudge, Judge, judge_of
from mvdist.lifecycle.holdout import Holdout
from mvdist.lifecycle.survey import Survey
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.model.estimator import Estimator
from mvdist.storage.documents import Document

# Landmarks from a corpus that was this many times smaller may no longer cover it.
_OUTGROWN = 4
# As a share of all rows. The held-out share is meant to be a half at most.
_FEW_TRAINING_ROWS = 0.4


@dataclass
class Candidate:
    """A fitted `model`, with the `source` that it was fitted from and a `held_out` sample.

    Attributes
    ----------
    passes : whether it may replace the current model
    unchecked : whether too few rows were held out to compare the two
    record : its measures, for the registry
    notes : sentences for the run's report
    """

    model: Estimator
    source: CachedSource
    held_out: Block
    passes: bool = True
    unchecked: bool = False
    record: Document = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def judge(self) -> Judge[Any]:
        """The judge of the model as it now is."""
        return judge_of(self.model, self.source.training)

    def describe_fit(self, n_new_rows: int, why_read_again: str) -> None:
        """Record what the fit read and how it does, and note if it read more than the new rows."""
        source, training = self.source, self.source.training
        n_rereads = sum(n_read > n_new_rows for n_read in source.rows_read)
        landmarks = [choice for choice in source.reused if len(choice.rows)]
        self.record = {
            "n_training_rows": self.model.n_rows_,
            "n_held_out_rows": training.whole.n_rows - training.n_rows,
            "n_rows_read": sum(source.rows_read),
            "incremental": not (source.n_uncached_passes or n_rereads),
            "kept_landmarks": bool(landmarks),
            **self.judge.metrics(self.held_out),
        }
        self._note_refit(n_rereads, why_read_again)
        if training.has_groups and training.n_rows < training.whole.n_rows * _FEW_TRAINING_ROWS:
            self.notes.append(
                f"Only {training.n_rows:,} of {training.whole.n_rows:,} rows were trained on, "
                "because large groups are held out whole. Smaller groups, or a new corpus in place "
                "of one from mvdist 0.2, would leave more."
            )
        if source.lost_a_row:
            self.notes.append(
                "A landmark's row was deleted or replaced, so new landmarks were drawn. Earlier "
                "versions hold a copy of that row until they are pruned."
            )
        n_drawn_from = min((choice.n_rows for choice in landmarks), default=training.n_rows)
        if n_drawn_from * _OUTGROWN < training.n_rows:
            self.notes.append(
                f"The landmarks were drawn from only {n_drawn_from:,} rows; a refresh would draw "
                "them from all."
            )

    def align_with(self, current: CurrentModel) -> None:
        """Turn an embedding's signs to agree with the current one's, and record how it moved."""
        judge, training, rows = self.judge, self.source.training, self.held_out
        if not (isinstance(judge, EmbeddingJudge) and isinstance(current.judge, EmbeddingJudge)):
            return
        new, old = judge.scorer, current.judge.scorer
        if not (new.n_components and old.n_components):
            return
        if not any(scored.sum() >= FEWEST_ROWS for scored in new.scored(rows).present.values()):
            sampling = Survey.of(training.views, training.holdout).sampling
            rows = self.source.summarise(Pass(sampling, list(training.views), "Sampling")).rows
        if not (aligned := align_signs(*shared_scores(new, old, rows))):
            self.notes.append("The signs were not aligned: too few rows have a score in both.")
            return
        signs, movement = aligned
        signs = np.append(signs, np.ones(new.n_components - len(signs)))
        self.model.restore(self.model.fitted_.flipped(signs).state())
        self.record["movement"] = asdict(movement)

    def compare_with(self, current: CurrentModel, tolerance: float) -> None:
        """Decide on the held-out rows whether the candidate `passes`."""
        judge, holdout = self.judge, self.source.training.holdout
        number, record = current.version.number, current.version.record
        earlier = Holdout.of_version(record) if "holdout" in record else holdout
        if "holdout" not in record:
            self.notes.append(
                f"Version {number} was published by hand and may have been fitted to the held-out "
                "rows, which favours it."
            )
        # If the share has been raised, the current model was trained on the rows added to it.
        rows = self.held_out.take(earlier.is_held_out(self.held_out))
        if comparison := judge.compare(current.judge, rows, tolerance):
            self.passes, self.record["comparison"] = comparison.passes, asdict(comparison)
            return
        # A corpus may be too small to begin with, but one that has become so has lost something,
        # unless a giant group has just moved to the training side.
        self.passes = record.get(judge.metric) is None or earlier.exempt != holdout.exempt
        self.unchecked = judge.has_metric
        self.notes.append(
            f"The models were not compared: that takes {judge.needs}."
            if judge.has_metric
            else "The models were not compared, as no labels can judge the candidate."
        )

    def _note_refit(self, n_rereads: int, why_read_again: str) -> None:
        source, method = self.source, type(self.model).__name__
        if (route := getattr(self.model, "route_", "covariance")) != "covariance":
            method += f" on its {route!r} route"
        if not source.rows.is_cached:
            self.notes.append(
                "These rows are not an mvdist corpus, so each run reads them all, and no batch "
                "can be held back."
            )
        elif source.n_uncached_passes:
            self.notes.append(
                f"{method} cannot be updated from summaries alone, so it was refitted: "
                f"{source.n_uncached_passes:,} of its passes read every row."
            )
        elif n_rereads and not source.lost_a_row:
            self.notes.append(
                f"{method} was refitted: {n_rereads:,} of its passes read earlier rows again, as "
                f"{why_read_again}."
            )
