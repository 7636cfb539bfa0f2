"""DIABLO's passes after the scores are found: the rule on them, and its nested held-out error."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.engine.memory import summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.methods.sparse.embedding import linear_scorer
from mvdist.methods.sparse.outcome_rules import Combination, RuleOnScores
from mvdist.methods.sparse.target_fit import TargetFit
from mvdist.model.decider import winners
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import After, Together
from mvdist.reductions.confusion import Confusion
from mvdist.reductions.folds import fold_numbers
from mvdist.reductions.outcomes import Outcome, RegressionErrors, error_figures
from mvdist.reductions.presence import ByPresence

# In place of a fold's number, for the fit that left out none.
NO_FOLD = -1


@dataclass(frozen=True)
class _Folding:
    seed: int
    confounds: str | None

    def __call__(self, block: Block) -> NDArray[np.intp]:
        return fold_numbers(block.fold_keys(self.confounds), self.seed).astype(np.intp)


@dataclass(frozen=True)
class _TrainingScores:
    """Gives the scores and the `outcome` of the rows outside a `fold`."""

    scorer: Scorer
    outcome: str
    fold: int
    folding: _Folding

    def __call__(self, block: Block) -> Block:
        rows = block.take(self.folding(block) != self.fold)
        scored = self.scorer.scored(rows)
        return replace(
            scored,
            values=scored.values | {self.outcome: rows.values[self.outcome]},
            present=scored.present | {self.outcome: rows.present[self.outcome]},
        )


@dataclass(frozen=True)
class _HeldOutAnswers:
    """Answers for each row with the rule that was fitted without its fold."""

    rules: Mapping[int, RuleOnScores]
    outcome: Outcome
    folding: _Folding

    def __call__(self, block: Block) -> Array:
        answers, folds = np.full((len(block), self.outcome.spec.width), np.nan), self.folding(block)
        for fold, rule in self.rules.items():
            answers[folds == fold] = rule(block.take(folds == fold))
        return answers

    def classes(self, block: Block) -> NDArray[np.object_]:
        return np.array([*(self.outcome.classes or ()), None], object)[winners(self(block))]


def fit_rules(
    passes: PassRunner, fit: TargetFit, outcome: Outcome, kind: type[Combination], seed: int
) -> tuple[Combination, dict[str, Any]]:
    """Return this `kind` of rule for all rows and, if folds were held out, the nested figures.

    `passes` reads the outcome as the last view. One pass fits every rule, and one more scores them.
    """
    views, folding = list(passes.views)[:-1], _Folding(seed, passes.confounds)
    final = [weights.T for weights in fit.embedding.linear_weights().values()]
    weights, scorers, parts = {NO_FOLD: final, **fit.fold_weights}, {}, {}
    for fold, of_fit in weights.items():
        rows = fit.covariances.all_rows - {fold}
        scorers[fold] = linear_scorer(passes, fit.covariances, of_fit, rows).only(views)
        widths = dict.fromkeys(views, len(of_fit[0])) | {outcome.view: outcome.spec.width}
        scoring = _TrainingScores(scorers[fold], outcome.view, fold, folding)
        parts[fold] = After(ByPresence(widths, 2, summary_budget()), scoring)
    moments = passes.uncached().run(After(Together(parts), Block.with_digests), "Scoring")
    rules = {
        fold: RuleOnScores(scorers[fold], kind.of(views, moments[fold], of_fit[-1]))
        for fold, of_fit in weights.items()
    }
    combination = rules.pop(NO_FOLD).combination
    if not rules:
        return combination, {}
    return combination, _nested_figures(passes, _HeldOutAnswers(rules, outcome, folding))


def _nested_figures(passes: PassRunner, answers: _HeldOutAnswers) -> dict[str, float]:
    if answers.outcome.classes is None:
        r2, error, _ = error_figures(passes.uncached().run(RegressionErrors(answers), "Predicting"))
        return {"cv_r2": r2, "cv_error": error}
    sizes, misses = Counter[Any](), Counter[Any]()
    confusion = passes.uncached().run(Confusion(answers.classes), "Predicting")
    for (label, answer), count in confusion.items():
        if answer is not None:
            sizes[label] += count
            misses[label] += count * (answer != label)
    balanced = np.mean([misses[label] / size for label, size in sizes.items()])
    return {"cv_error": misses.total() / sizes.total(), "cv_balanced_error": float(balanced)}
