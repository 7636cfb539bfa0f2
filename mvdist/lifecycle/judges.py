"""What the gate asks of a fitted model, for shared spaces and for classifiers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.lifecycle.class_faults import Agreeing, ClassProfile
from mvdist.lifecycle.comparison import (
    Comparison,
    compare,
    compare_hits,
    held_out_correlations,
    shared_scores,
)
from mvdist.lifecycle.faults import Profile
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.model.classifier import Classifier
from mvdist.model.decider import class_codes
from mvdist.model.scores import Scorer


def judge_of(model: Any, corpus: Corpus) -> "SpaceJudge | ClassJudge":
    if isinstance(model, Classifier):
        comparable = model._learns_labels and len(model.classes_) > 0
        widths = {view: spec.width for view, spec in model.views_.items()}
        return ClassJudge(Agreeing(model._decider(corpus), comparable), widths, model._blanks())
    return SpaceJudge(model, model._scorer(corpus))


@dataclass(frozen=True)
class SpaceJudge:
    model: Any
    scorer: Scorer

    needs = f"{FEWEST_ROWS} held-out rows that share a pair of views"
    figure = "held_out_correlations"
    comparable = True

    def profile(self, rows: Block) -> Profile | None:
        return Profile.of(self.scorer, rows)

    def measuring(self, profile: Any) -> Any:
        return profile.measuring(self.scorer)

    def figures(self, rows: Block) -> dict[str, Any]:
        held_out = held_out_correlations(self.scorer, rows, self._classes(rows))
        return {"correlations": self.model.correlations_, self.figure: held_out}

    def against(self, current: Any, rows: Block, tolerance: float) -> Comparison | None:
        new, old = shared_scores(self.scorer, current.scorer, rows)
        return compare(new, old, rows.fold_keys(), tolerance, self._classes(rows))

    def _classes(self, rows: Block) -> NDArray[Any] | None:
        """Only a model that learnt from classes can be judged on rows that share no more."""
        return rows.labels if hasattr(self.model, "classes_") else None


@dataclass(frozen=True)
class ClassJudge:
    agreeing: Agreeing
    widths: dict[str, int]
    blanks: tuple[Any, ...] = ()

    needs = f"{FEWEST_ROWS} labelled held-out rows"
    figure = "held_out_accuracy"

    @property
    def comparable(self) -> bool:
        return self.agreeing.comparable

    def profile(self, rows: Block) -> ClassProfile | None:
        return ClassProfile.of(self.agreeing, rows)

    def measuring(self, profile: Any) -> Any:
        return profile.measuring(self.agreeing, self.widths)

    def figures(self, rows: Block) -> dict[str, Any]:
        rows = self._labelled(rows)
        return {self.figure: self._hits(rows).mean() if rows else None}

    def against(self, current: Any, rows: Block, tolerance: float) -> Comparison | None:
        # Rows of new classes would hide a loss on the old ones, as when labels change spelling.
        known = rows.take(class_codes(current.agreeing.decider.classes, rows) >= 0)
        if not (rows := self._labelled(known) or self._labelled(rows)):
            return None
        return compare_hits(self._hits(rows), current._hits(rows), rows.fold_keys(), tolerance)

    def _hits(self, rows: Block) -> NDArray[np.bool_]:
        if not self.comparable:
            return np.zeros(len(rows), bool)
        return np.asarray(self.agreeing.decider.labels(rows) == rows.labels)

    def _labelled(self, rows: Block) -> Block:
        """No rows, if they are too few to judge by."""
        labels = np.full(len(rows), None) if rows.labels is None else rows.labels
        has = ~pd.Series(labels, dtype=object).isin([None, *self.blanks]).to_numpy()
        return rows.take(has & (self.comparable and has.sum() >= FEWEST_ROWS))
