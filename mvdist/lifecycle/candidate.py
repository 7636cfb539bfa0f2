"""The model that a run has just fitted: what its fit read, and how it compares with the current."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from mvdist.arrays import Mask
from mvdist.data.block import Block, concatenate
from mvdist.engine.sources import Pass
from mvdist.lifecycle.cached_source import CachedSource
from mvdist.lifecycle.candidate_vectors import CandidateVectors
from mvdist.lifecycle.current_model import CurrentModel
from mvdist.lifecycle.gate.comparison import align_signs, shared_scores
from mvdist.lifecycle.gate.judges import Judge, judge_of
from mvdist.lifecycle.held_out_figures import with_held_out_figures
from mvdist.lifecycle.holdout import Holdout
from mvdist.lifecycle.registry import Registry
from mvdist.lifecycle.survey import Survey
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.model.embedding import Embedding
from mvdist.model.estimator import Estimator
from mvdist.model.review.cautions import describe_cautions
from mvdist.model.shared_space import SharedSpace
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
    unchecked : whether the two could not be compared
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
            **_vector_facts(self.model),
        }
        if isinstance(self.model, SharedSpace):
            if training.holdout.is_independent:
                self.model.fitted_ = with_held_out_figures(self.model, training, self.held_out)
            else:
                self.record[self.judge.metric] = self.model.held_out_.correlations
            self.notes += describe_cautions(self.model.cautions_)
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

    def compare_with(self, current: CurrentModel, registry: Registry, tolerance: float) -> None:
        """Make a shared space agree with the current one, and decide whether it `passes`."""
        self._compare_measure(current, tolerance)
        if not (_vector_facts(self.model) and _vector_facts(current.model)):
            return
        rows = self._sample_for_vectors(current)
        self._align_signs(current, self.held_out if self._scores_enough(self.held_out) else rows)
        self._compare_recall(current, registry, rows, tolerance)

    def _compare_measure(self, current: CurrentModel, tolerance: float) -> None:
        """Compare the judge's measure: the correlation, or the accuracy."""
        judge, number, record = self.judge, current.version.number, current.version.record
        if "holdout" not in record:
            self.notes.append(
                f"Version {number} was published by hand and may have been fitted to the held-out "
                "rows, which favours it."
            )
        rows = self.held_out.take(self._unseen_by(current))
        if comparison := judge.compare(current.judge, rows, tolerance):
            self.passes, self.record["comparison"] = comparison.passes, asdict(comparison)
            return
        # A corpus may be too small to begin with, but one that has become so has lost something,
        # unless a giant group has just moved to the training side, or a series is cut anew.
        before, now = self._holdout_of(current), self.source.training.holdout
        has_moved = (before.exempt, before.period) != (now.exempt, now.period)
        self.passes, self.unchecked = record.get(judge.metric) is None or has_moved, True
        self.notes.append(f"The models were not compared: that takes {judge.needs}.")

    def _align_signs(self, current: CurrentModel, rows: Block) -> None:
        """Turn the components' signs to agree with the current ones, and record how they moved."""
        embedding, training = self.model.fitted_, self.source.training
        if not embedding.search_space.rotatable:
            return
        new, old = embedding.scorer(training), current.model.fitted_.scorer(training)
        if not (aligned := align_signs(*shared_scores(new, old, rows))):
            self.notes.append("The signs were not aligned: too few rows have a score in both.")
            return
        signs, movement = aligned
        signs = np.append(signs, np.ones(new.n_components - len(signs)))
        self.model.fitted_ = embedding.flipped(signs)
        self.record["movement"] = asdict(movement)

    def _compare_recall(
        self, current: CurrentModel, registry: Registry, rows: Block, tolerance: float
    ) -> None:
        """Turn the vectors onto the earlier ones, and reject a candidate that retrieves worse."""
        may_ask = np.zeros(len(rows), bool)
        may_ask[: len(self.held_out)] = self._unseen_by(current)
        embedding = self.model.fitted_
        vectors = CandidateVectors(embedding, current, self.source.training, rows, may_ask)
        vectors.follow_index(registry)
        self.model.fitted_ = replace(embedding, chosen_space=vectors.new.space)
        recall, before = vectors.compare_recall(tolerance), _vector_facts(current.model)
        self.record |= vectors.record | _vector_facts(self.model) | {"parent_vectors": before}
        self.notes += vectors.notes
        if recall:
            if vectors.new.space.rotatable:
                # A fit is tuned for all of its components, at some cost to the few that both have.
                has_gained = self.record["width"] > before["width"] and recall.is_better
            else:
                # An adapter is chosen by retrieval, for which a whitened map gives up correlation.
                has_gained = recall.candidate > recall.current
            self.passes = recall.passes and (self.passes or has_gained)

    def _sample_for_vectors(self, current: CurrentModel) -> Block:
        """Return the held-out rows and, if those are too few, training rows after them.

        A rotation of k components has k² / 2 angles, and would fit itself to fewer rows than that.
        The training rows also make the gallery more like a real index in size.
        """
        training, held_out = self.source.training, self.held_out
        sampling = Survey.of(training.views, training.holdout).sampling
        count = min(model.fitted_.n_components for model in (self.model, current.model))
        if self._scores_enough(held_out) and len(held_out) >= min(sampling.size, count**2 / 2):
            return held_out
        sample = self.source.summarise(Pass(sampling, list(training.views), "Sampling"))
        return concatenate([held_out, sample.rows])

    def _scores_enough(self, rows: Block) -> bool:
        scored = self.model.fitted_.scorer(self.source.training).scored(rows)
        return any(present.sum() >= FEWEST_ROWS for present in scored.present.values())

    def _unseen_by(self, current: CurrentModel) -> Mask:
        """If the share has been raised, the current model was trained on the rows added to it."""
        before = self._holdout_of(current)
        # If a series was cut otherwise, the current model was trained on these rows' neighbours.
        is_cut_alike = before.period == self.source.training.holdout.period
        return before.is_held_out(self.held_out) & is_cut_alike

    def _holdout_of(self, current: CurrentModel) -> Holdout:
        holdout = Holdout.of_version(current.version.record, current.model)
        return holdout or self.source.training.holdout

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


def _vector_facts(model: Estimator) -> Document:
    """Return the `width` and `metric` of a model's vectors, or nothing if it gives none."""
    fitted = model.fitted_
    if not (isinstance(fitted, Embedding) and fitted.n_components):
        return {}
    return {"width": fitted.search_space.width, "metric": fitted.search_space.metric}
