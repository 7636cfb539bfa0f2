"""Cross-validation on the summaries of folds, for any way of fitting and of scoring."""

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import cache, reduce
from typing import Any, Generic, TypeVar

import numpy as np

from mvdist.arrays import Array
from mvdist.reductions.folds import Folds
from mvdist.selection.folds import NO_FOLDS, FoldSet, ScoredFolds, choose_folds
from mvdist.selection.search import best

Candidate = TypeVar("Candidate")
Key = TypeVar("Key", bound=Hashable)
Model = TypeVar("Model")


def cross_validate(
    folds: Folds,
    fit: Callable[[Any, Candidate], Model],
    score: Callable[[Model, Any], Array],
    candidates: Sequence[Candidate],
    *,
    merge: Callable[[Any, Any], Any] = operator.add,
) -> tuple[Candidate, Array]:
    """Choose the candidate whose model scores best on held-out folds.

    No row is read again: a fit gets the merged summaries of the other folds. With fewer than 1,000
    different rows or groups the search is nested, so that choosing does not inflate the scores.

    Parameters
    ----------
    folds : Folds
        What a pass of `ByFold(reduction, seed)` returned.
    fit : callable
        `fit(training_summary, candidate)` returns a model of any type.
    score : callable
        `score(model, held_out_summary)` returns a correlation, or a figure on a like scale, for
        each component. The candidate with the highest sum wins.
    candidates : sequence
        The settings to try, of any type. Of those that tie, the first wins.
    merge : callable, default `operator.add`
        Joins two summaries. Give `reduction.merge` if they do not support `+`.

    Returns
    -------
    best : one of `candidates`
    cv_scores : ndarray of shape (n_components,)
        The held-out scores that choosing in this way reaches.

    Raises
    ------
    InputError
        If there are too few different rows to hold some out.

    Examples
    --------
    >>> import numpy as np
    >>> from mvdist.data.inputs import as_corpus
    >>> from mvdist.reductions.folds import ByFold
    >>> from mvdist.reductions.moments import JointMoments
    >>> x = np.random.default_rng(0).normal(size=(200, 3))
    >>> rows = as_corpus({"x": x, "y": x[:, 1:2] + 0.1 * x[:, :1]}).first_rows(200)
    >>> folds = ByFold(JointMoments({"x": 3, "y": 1}), seed=0).summarise(rows)
    >>> def score(column, held_out):
    ...     scatter = held_out.scatter
    ...     return np.array([scatter[column, 3] / np.sqrt(scatter[column, column] * scatter[3, 3])])
    >>> column, cv_scores = cross_validate(folds, lambda training, column: column, score, range(3))
    >>> column, cv_scores.round(1)
    (1, array([1.]))
    """

    @cache
    def training(left_out: FoldSet) -> Any:
        return reduce(merge, (part for i, part in enumerate(folds.parts) if i not in left_out))

    validator = CrossValidator[int](
        choose_folds(folds.sizes, [1.0] * folds.n_apart, folds.n_independent),
        lambda index, left_out: fit(training(left_out), candidates[index]),
        lambda model, fold: np.atleast_1d(score(model, folds.parts[fold])),
    )
    index, cv_scores = validator.select(
        lambda hidden: best(range(len(candidates)), lambda index: validator.total(index, hidden))
    )
    return candidates[index], cv_scores


class CrossValidator(Generic[Key]):
    """Held-out scores of candidates, for searches that pick their next candidate as they go.

    No candidate is fitted twice to the same folds, and only scores are kept, not models. In every
    method, `hidden` are folds that a nested search must neither train on nor score on.

    Parameters
    ----------
    folds : ScoredFolds
        The folds to hold out.
    fit : callable
        `fit(candidate, left_out)` returns a model of all folds but those numbered in `left_out`.
        Candidates must be hashable.
    score : callable
        `score(model, fold)` returns each component's correlation on the fold with this number.
    """

    def __init__(
        self,
        folds: ScoredFolds,
        fit: Callable[[Key, FoldSet], Model],
        score: Callable[[Model, int], Array],
    ) -> None:
        self.folds = folds
        self._fit: Callable[[Key, FoldSet], Any] = fit
        self._score: Callable[[Any, int], Array] = score
        self._scores: dict[tuple[Key, FoldSet], dict[int, Array]] = {}
        self._means: dict[tuple[Key, FoldSet], Array] = {}

    def on_fold(self, candidate: Key, fold: int, hidden: FoldSet = NO_FOLDS) -> Array:
        """Return the (n_components,) scores on one fold, of a model that was fitted without it."""
        left_out = hidden | {fold}
        if (candidate, left_out) not in self._scores:
            model = self._fit(candidate, left_out)
            scored = left_out & self.folds.sizes.keys()
            self._scores[candidate, left_out] = {f: self._score(model, f) for f in scored}
        return self._scores[candidate, left_out][fold]

    def scores(self, candidate: Key, hidden: FoldSet = NO_FOLDS) -> Array:
        """Return the (n_components,) held-out scores, averaged over the folds."""
        if (candidate, hidden) not in self._means:
            by_fold = {f: self.on_fold(candidate, f, hidden) for f in self.folds.visible(hidden)}
            self._means[candidate, hidden] = self.folds.combine(by_fold)
        return self._means[candidate, hidden]

    def total(self, candidate: Key, hidden: FoldSet = NO_FOLDS) -> float:
        """Return the sum of the components' held-out scores."""
        return float(np.sum(self.scores(candidate, hidden)))

    def select(self, search: Callable[[FoldSet], Key]) -> tuple[Key, Array]:
        """Return what `search(hidden)` chooses, and the held-out scores of choosing in that way.

        The search is run with no fold hidden and, if the rows are few, again without each fold.
        """
        return self.folds.select(search, self.on_fold)
