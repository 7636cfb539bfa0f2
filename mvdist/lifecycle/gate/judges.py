"""How the gate measures a fitted model: an `Embedding` by correlation, and others by prediction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Array, Mask
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.passes import Reduction
from mvdist.features.preprocessing import Preprocessing
from mvdist.lifecycle.gate.class_profile import ClassProfile, CountAgreement
from mvdist.lifecycle.gate.comparison import (
    Comparison,
    compare_accuracies,
    compare_answers,
    compare_correlations,
    held_out_correlations,
    shared_scores,
)
from mvdist.lifecycle.gate.profile import Profile
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.model.decider import Decider, Rule
from mvdist.model.decision_rule import DecisionRule
from mvdist.model.embedding import Embedding
from mvdist.model.estimator import Estimator
from mvdist.model.outcomes import OutcomeRule
from mvdist.model.scores import Scorer
from mvdist.reductions.classes import class_codes, labels_as_classes
from mvdist.reductions.combined import After
from mvdist.reductions.outcomes import numeric_labels
from mvdist.reductions.preprocessed import after_preprocessing

AnyProfile = Profile | ClassProfile
ItsProfile = TypeVar("ItsProfile", Profile, ClassProfile)


class Judge(ABC, Generic[ItsProfile]):
    """What the gate asks of one fitted model.

    Attributes
    ----------
    metric : the key under which a version's record has the held-out measure
    """

    metric: ClassVar[str]

    @property
    @abstractmethod
    def needs(self) -> str:
        """What a comparison takes, in words."""

    @property
    @abstractmethod
    def preprocessing(self) -> Preprocessing:
        """The model's steps. Rows are judged as these leave them."""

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
        if isinstance(fitted, OutcomeRule) and fitted.is_regression:
            return RegressionJudge.of(fitted, corpus, widths)
        has_metric = learns_labels and len(fitted.classes) > 0
        # A network without labels has no rule, but the gate still needs its order of columns.
        decider = (
            fitted.decider(corpus)
            if len(fitted.classes)
            else Decider.matching(_no_decisions, fitted.classes, fitted.views, corpus)
        )
        return ClassifierJudge(decider, widths, fitted.blanks or (), has_metric)
    series = fitted.design.series if fitted.design else None
    length = series.dependence_length if series else 1
    return EmbeddingJudge(fitted.scorer(corpus), fitted, learns_labels, length)


def _no_decisions(block: Block) -> Array:
    return np.empty((len(block), 0))


@dataclass(frozen=True)
class EmbeddingJudge(Judge[Profile]):
    """Judges by the correlations of the views' scores.

    With `pairs_by_class`, for a model that learnt from classes, rows of one class stand in for
    pairs.
    """

    scorer: Scorer
    embedding: Embedding
    pairs_by_class: bool
    dependence_length: int = 1

    metric = "held_out_correlations"

    @property
    def needs(self) -> str:
        return f"{FEWEST_ROWS} held-out rows that share a pair of views"

    @property
    def preprocessing(self) -> Preprocessing:
        return self.scorer.preprocessing

    def profile(self, held_out: Block) -> Profile | None:
        scorer, rows = self.scorer.without_preprocessing(), self.preprocessing(held_out)
        return Profile.of(scorer, rows, self.dependence_length)

    def measuring(self, profile: Profile) -> Reduction[Any]:
        measuring = profile.measuring(self.scorer.without_preprocessing())
        return after_preprocessing(measuring, self.preprocessing)

    def metrics(self, held_out: Block) -> dict[str, Any]:
        labels, is_joint = self._labels(held_out), self.embedding.is_joint
        correlations = held_out_correlations(self.scorer, held_out, labels, is_joint)
        return {"correlations": self.embedding.correlations, self.metric: correlations}

    def compare(self, current: Self, held_out: Block, tolerance: float) -> Comparison | None:
        matches = np.any(list(self.embedding.counterparts(current.embedding).values()), axis=0)
        new, old = shared_scores(self.scorer, current.scorer, held_out, matches)
        groups, labels = held_out.fold_keys(), self._labels(held_out)
        return compare_correlations(new, old, groups, tolerance, labels, self.embedding.is_joint)

    def _labels(self, rows: Block) -> NDArray[Any] | None:
        return rows.labels if self.pairs_by_class else None


@dataclass(frozen=True)
class ClassifierJudge(Judge[ClassProfile]):
    """Judges by accuracy. `blanks` are the labels, besides None, that mean no label.

    `has_metric` is False if the model's classes are not the corpus's labels.
    """

    decider: Decider
    widths: dict[str, int]
    blanks: tuple[Any, ...]
    has_metric: bool

    metric = "held_out_accuracy"

    @property
    def needs(self) -> str:
        if self.has_metric:
            return f"{FEWEST_ROWS} labelled held-out rows"
        if len(self.decider.classes):
            return "nearly the same answers on held-out rows, since no labels say which are right"
        return "a candidate that has learnt from labels"

    @property
    def preprocessing(self) -> Preprocessing:
        return self.decider.preprocessing

    def profile(self, held_out: Block) -> ClassProfile | None:
        return ClassProfile.of(CountAgreement(self.decider, self.has_metric), held_out)

    def measuring(self, profile: ClassProfile) -> Reduction[Any]:
        return profile.measuring(CountAgreement(self.decider, self.has_metric), self.widths)

    def metrics(self, held_out: Block) -> dict[str, Any]:
        rows = self._labelled(held_out)
        return {self.metric: self._is_right(rows).mean() if rows else None}

    def compare(self, current: Self, held_out: Block, tolerance: float) -> Comparison | None:
        if not self.has_metric:
            if current.has_metric or len(held_out) < FEWEST_ROWS or not len(self.decider.classes):
                return None
            return compare_answers(self.decider.codes(held_out), current.decider.codes(held_out))
        # Rows of new classes would hide a loss on the old ones, as when labels change spelling.
        known = held_out.take(class_codes(current.decider.classes, held_out) >= 0)
        if not (rows := self._labelled(known) or self._labelled(held_out)):
            return None
        new, old = self._is_right(rows), current._is_right(rows)
        return compare_accuracies(new, old, rows.fold_keys(), tolerance)

    def _is_right(self, rows: Block) -> Mask:
        if not self.has_metric:
            return np.zeros(len(rows), bool)
        return np.asarray(
            self.decider.labels(rows) == labels_as_classes(self.decider.classes, rows)
        )

    def _labelled(self, rows: Block) -> Block:
        """Return the rows that have a label, or no rows if those are too few to judge by."""
        labels = np.full(len(rows), None) if rows.labels is None else rows.labels
        labelled = ~pd.Series(labels, dtype=object).isin([None, *self.blanks]).to_numpy()
        return rows.take(labelled & (self.has_metric and labelled.sum() >= FEWEST_ROWS))


@dataclass(frozen=True)
class RegressionJudge(ClassifierJudge):
    """Judges by R² the `numbers` that a model predicts for a continuous outcome.

    A batch is checked as for two classes: below and above the outcome's `mean`.
    """

    numbers: Decider
    mean: float

    metric = "held_out_r2"

    @classmethod
    def of(cls, fitted: OutcomeRule, corpus: Corpus, widths: dict[str, int]) -> "RegressionJudge":
        numbers, mean = fitted.decider(corpus), fitted.embedding.training_means(fitted.outcome.view)
        sides = replace(numbers, rule=partial(_sides, numbers.rule, mean), classes=np.arange(2))
        return cls(sides, widths, (), True, numbers, mean.item())

    def profile(self, held_out: Block) -> ClassProfile | None:
        return super().profile(_labelled_by_side(self.mean, held_out))

    def measuring(self, profile: ClassProfile) -> Reduction[Any]:
        return After(super().measuring(profile), partial(_labelled_by_side, self.mean))

    def metrics(self, held_out: Block) -> dict[str, Any]:
        rows = self._labelled(held_out)
        return {self.metric: self._explained(rows).mean() if rows else None}

    def compare(self, current: Self, held_out: Block, tolerance: float) -> Comparison | None:
        if not (isinstance(current, RegressionJudge) and (rows := self._labelled(held_out))):
            return None
        new, old = self._explained(rows), current._explained(rows)
        return replace(compare_accuracies(new, old, rows.fold_keys(), tolerance), measure="R²")

    def _explained(self, rows: Block) -> Array:
        """A value for each row whose mean is R². A row without a prediction is given the mean."""
        truth = numeric_labels(rows)
        errors = truth - np.nan_to_num(self.numbers.decisions(rows)[:, 0], nan=self.mean)
        return 1 - errors**2 / (truth.var() or np.inf)


def _sides(rule: Rule, mean: Array, block: Block) -> Array:
    return (rule(block) - mean) * [-1, 1]


def _labelled_by_side(mean: float, block: Block) -> Block:
    numbers = numeric_labels(block)
    sides = np.array([0, 1, None], object)[np.where(np.isnan(numbers), 2, numbers >= mean)]
    return replace(block, labels=sides)
