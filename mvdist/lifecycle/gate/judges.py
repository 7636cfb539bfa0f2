"""How the gate measures a fitted model: an `Embedding` by correlation, a classifier by accuracy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Array, Mask
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.passes import Reduction
from mvdist.lifecycle.gate.class_profile import ClassProfile, CountAgreement
from mvdist.lifecycle.gate.comparison import (
    Comparison,
    compare_accuracies,
    compare_correlations,
    held_out_correlations,
    shared_scores,
)
from mvdist.lifecycle.gate.profile import Profile
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.model.decider import Decider
from mvdist.model.decision_rule import DecisionRule
from mvdist.model.estimator import Estimator
from mvdist.model.scores import Scorer
from mvdist.reductions.classes import class_codes

AnyProfile = Profile | ClassProfile
ItsProfile = TypeVar("ItsProfile", Profile, ClassProfile)


class Judge(ABC, Generic[ItsProfile]):
    """What the gate asks of one fitted model.

    Attributes
    ----------
    needs : the rows that a comparison takes, in words
    metric : the key under which a version's record has the held-out measure
    has_metric : False for a classifier whose classes are not the corpus's labels
    """

    needs: ClassVar[str]
    metric: ClassVar[str]
    has_metric = True

    @abstractmethod
    def profile(self, held_out: Block) -> ItsProfile | None:
        """Return what is usual among these rows, or None if they are too few."""

    @abstractmethod
    def measuring(self, profile: ItsProfile) -> Reduction[Any]:
        """Return the reduction whose summary of a batch `profile.find_faults` takes."""

    @abstractmethod
    def metrics(self, held_out: Block) -> dict[str, Any]:
        """Return the model's measures, for its version's record."""

    @abstractmethod
    def compare(self, current: Self, held_out: Block, tolerance: float) -> Comparison | None:
        """Compare this model with the current one, or return None if the rows are too few."""


def judge_of(model: Estimator, corpus: Corpus) -> Judge[Any]:
    """Return the judge of a fitted model, for blocks of this corpus."""
    fitted, learns_labels = model.fitted_, model.tags.needs_labels
    if isinstance(fitted, DecisionRule):
        widths = {view: spec.width for view, spec in fitted.views.items()}
        has_metric = learns_labels and len(fitted.classes) > 0
        return ClassifierJudge(fitted.decider(corpus), widths, fitted.blanks or (), has_metric)
    return EmbeddingJudge(fitted.scorer(corpus), fitted.correlations, learns_labels)


@dataclass(frozen=True)
class EmbeddingJudge(Judge[Profile]):
    """Judges by the correlations of the views' scores.

    With `pairs_by_class`, for a model that learnt from classes, rows of one class stand in for
    pairs.
    """

    scorer: Scorer
    training_correlations: Array
    pairs_by_class: bool

    needs = f"{FEWEST_ROWS} held-out rows that share a pair of views"
    metric = "held_out_correlations"

    def profile(self, held_out: Block) -> Profile | None:
        return Profile.of(self.scorer, held_out)

    def measuring(self, profile: Profile) -> Reduction[Any]:
        return profile.measuring(self.scorer)

    def metrics(self, held_out: Block) -> dict[str, Any]:
        correlations = held_out_correlations(self.scorer, held_out, self._labels(held_out))
        return {"correlations": self.training_correlations, self.metric: correlations}

    def compare(self, current: Self, held_out: Block, tolerance: float) -> Comparison | None:
        new, old = shared_scores(self.scorer, current.scorer, held_out)
        groups, labels = held_out.fold_keys(), self._labels(held_out)
        return compare_correlations(new, old, groups, tolerance, labels)

    def _labels(self, rows: Block) -> NDArray[Any] | None:
        return rows.labels if self.pairs_by_class else None


@dataclass(frozen=True)
class ClassifierJudge(Judge[ClassProfile]):
    """Judges by accuracy. `blanks` are the labels, besides None, that mean no label."""

    decider: Decider
    widths: dict[str, int]
    blanks: tuple[Any, ...]
    has_metric: bool

    needs = f"{FEWEST_ROWS} labelled held-out rows"
    metric = "held_out_accuracy"

    def profile(self, held_out: Block) -> ClassProfile | None:
        return ClassProfile.of(CountAgreement(self.decider, self.has_metric), held_out)

    def measuring(self, profile: ClassProfile) -> Reduction[Any]:
        return profile.measuring(CountAgreement(self.decider, self.has_metric), self.widths)

    def metrics(self, held_out: Block) -> dict[str, Any]:
        rows = self._labelled(held_out)
        return {self.metric: self._is_right(rows).mean() if rows else None}

    def compare(self, current: Self, held_out: Block, tolerance: float) -> Comparison | None:
        # Rows of new classes would hide a loss on the old ones, as when labels change spelling.
        known = held_out.take(class_codes(current.decider.classes, held_out) >= 0)
        if not (rows := self._labelled(known) or self._labelled(held_out)):
            return None
        new, old = self._is_right(rows), current._is_right(rows)
        return compare_accuracies(new, old, rows.fold_keys(), tolerance)

    def _is_right(self, rows: Block) -> Mask:
        if not self.has_metric:
            return np.zeros(len(rows), bool)
        return np.asarray(self.decider.labels(rows) == rows.labels)

    def _labelled(self, rows: Block) -> Block:
        """Return the rows that have a label, or no rows if those are too few to judge by."""
        labels = np.full(len(rows), None) if rows.labels is None else rows.labels
        labelled = ~pd.Series(labels, dtype=object).isin([None, *self.blanks]).to_numpy()
        return rows.take(labelled & (self.has_metric and labelled.sum() >= FEWEST_ROWS))
