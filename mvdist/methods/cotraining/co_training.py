"""Co-training: views that label their surest rows together and learn from them, round by round."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Codes, Mask
from mvdist.data.block import Block
from mvdist.data.hashing import Keys, hash_names
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.methods.cotraining.base import PseudoLabelClassifier
from mvdist.methods.cotraining.class_shares import (
    in_proportion,
    is_random_draw,
    majority_offsets,
    predicted_shares,
)
from mvdist.methods.cotraining.state import CoTrainingSettings, CoTrainingState
from mvdist.methods.cotraining.view_classifiers import ViewClassifiers
from mvdist.model.decider import winners
from mvdist.model.parameters import PerView, count_or_auto, number, one_of
from mvdist.model.preprocess import Preprocess
from mvdist.reductions.classes import class_codes
from mvdist.reductions.samples import Purpose, is_drawn

_SHARE_PER_ROUND = 0.02
# Probabilities that differ only by rounding tie, so that chunking cannot choose between them.
_DIGITS = 9


class CoTraining(PseudoLabelClassifier):
    """Co-training (Blum and Mitchell, 1998), for two or more views and few labels.

    In each round, the views' classifiers together label the unlabelled rows that they are surest
    of, in the classes' proportions, and all views learn from them. In the paper each view labels
    rows alone, so that a weak view misleads a strong one. `predict_proba` is the normalised product
    of the probabilities from a row's views, which ranks rows well but is not calibrated.

    A round is one pass, after four passes, or five with the filter. The client holds a sample of
    each view, and the features of the rows that the classifiers are fitted on.

    Parameters
    ----------
    estimator : classifier, str, dict, or a list or dict of them by view, optional
        A scikit-learn classifier, its name, or a dict of "name" and its parameters. The default is
        class-balanced logistic regression.
    filtered : bool or dict, default=False
        Whether `ViewDisagreement` keeps labels from passing between views of a row that disagree;
        or a dict of its parameters.
    n_rounds : int, default=10
        The most rounds. 0 learns from the labelled rows alone.
    n_per_round : int or "auto", default="auto"
        A round labels this many rows times the number of views, with at least one of each class.
        "auto" is 2% of the unlabelled rows, or what `max_rows` allows.
    class_shares : {"auto", "labels"}, default="auto"
        The classes' shares of the rows that a round adds. "labels" is those of the given labels.
        "auto" is too, unless all classes have as many labels or the classifiers find clearly other
        shares, and then follows the classifiers. A class with over half of the rows keeps them.
    pool : float or None, default=2
        A round picks from a fresh random pool of about `pool` times as many rows. None picks from
        all, which gives extreme rows that add little.
    guess_weight : float or None, default=2
        Together, the guessed rows weigh at most this many times the labelled ones, for a classifier
        that takes `sample_weight`, and an unsure guess weighs less. None weighs all rows alike.
    n_components : int, None or "auto", or one for each view, default="auto"
        How many principal components a classifier sees, or None for the view's columns. "auto" is
        None for a classifier of yours, and 20 or more for the default.
    max_rows : int, default=20_000
        The most rows with given labels, and the most with guessed ones, that are learnt from.
    unlabelled : {-1, None, "auto"}, default="auto"
        -1 if that marks a row without a label, or None if -1 is a class. "auto" refuses -1.
    preprocess : str, for all views or for each, optional
        Steps that every row of a view goes through first, in the fit and afterwards, such as
        "log1p", "tfidf", "clr" or "pearson_residuals". See docs/guide/preprocessing.md.
    random_state : int, default=0
        Decides samples and ties, with the rows' ids, and seeds the classifiers.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels, in the order of `predict_proba`'s columns.
    n_rounds_ : int
        How many rounds added rows.
    estimators_ : dict
        Each view's fitted classifier, which takes that view's `features_`. In a loaded model it is
        a `SavedEstimator`, with the same parameters, arrays and predictions.
    features_ : dict
        Each view's map to the columns that its classifier sees, or None for the view's columns.
    n_labelled_, n_added_ : dict of int
        How many rows each view learnt from with given labels, and with guessed ones.
    offsets_ : ndarray of shape (classes,)
        What is added to each view's log-probabilities, so that a majority class keeps its share of
        the rows. It exists only if a round added rows.
    detector_ : Detector or None
        The fitted filter.
    n_rows_, n_rows_left_out_ : int
        How many rows have any view, and how many have none.

    Notes
    -----
    This is mvdist's own reading of the paper. It was not checked against the text, so results can
    differ from the authors'.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth = np.resize(["cat", "dog"], 200)
    >>> views = [rng.normal(size=(200, 5)) + 2 * (truth == "cat")[:, None] for _ in range(2)]
    >>> model = CoTraining().fit(views, [*truth[:4], *[None] * 196])
    >>> model.score(views, truth) > 0.98
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        filtered: bool | Mapping[str, Any] = False,
        n_rounds: int = 10,
        n_per_round: int | str = "auto",
        class_shares: str = "auto",
        pool: float | None = 2,
        guess_weight: float | None = 2,
        n_components: PerView[int | str | None] = "auto",
        max_rows: int = 20_000,
        unlabelled: int | str | None = "auto",
        preprocess: Preprocess = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.filtered = filtered
        self.n_rounds = n_rounds
        self.n_per_round = n_per_round
        self.class_shares = class_shares
        self.pool = pool
        self.guess_weight = guess_weight
        self.n_components = n_components
        self.max_rows = max_rows
        self.unlabelled = unlabelled
        self.preprocess = preprocess
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> CoTrainingSettings:
        self._schedule()
        one_of("auto", "labels")("class_shares", self.class_shares)
        settings = super()._settings(passes)
        if settings.frozen:
            raise InputError(
                "co-training fits every estimator again, so none can be frozen; use "
                "CrossViewBootstrap to teach from a trained one"
            )
        return settings

    def _schedule(self) -> tuple[int, int | None, float | None, float | None]:
        """Return `n_rounds`, `n_per_round`, `pool` and `guess_weight`, checked."""
        whole = number("a whole number, 0 or more", lambda value: value >= 0 and value % 1 == 0)
        factor = number("None, or 1 or more", lambda value: value >= 1)
        weight = number("None or above 0", lambda value: value > 0)
        return (
            int(whole("n_rounds", self.n_rounds)),
            count_or_auto("n_per_round", self.n_per_round),
            None if self.pool is None else factor("pool", self.pool),
            None if self.guess_weight is None else weight("guess_weight", self.guess_weight),
        )

    def _add_guesses(self, state: CoTrainingState) -> dict[str, Any]:
        n_rounds, per_round, pool_factor, guess_weight = self._schedule()
        views, max_rows, sizes = list(state.maps), state.settings.max_rows, state.class_sizes
        state.train(views)
        if per_round is None:
            allowed = max_rows // max(1, n_rounds * len(views))
            per_round = min(round(_SHARE_PER_ROUND * state.n_unlabelled), allowed)
        per_round = min(per_round * len(views), max_rows, state.n_unlabelled)
        if not (n_rounds and state.n_unlabelled):
            return {"n_rounds": 0}

        sample = _decidable(state.sample_features(), state)
        kept_shares = predicted_shares(state.classifiers.joint_probabilities(sample))
        follows_labels = self.class_shares == "labels" or is_random_draw(sizes, kept_shares)
        if follows_labels:
            kept_shares = np.minimum(kept_shares, sizes / sizes.sum())
        taken, margins = np.empty(0, np.uint64), np.empty(0)
        for index in range(n_rounds):
            n_free, n_allowed = state.n_unlabelled - len(taken), max_rows - len(taken)
            if not (n_free and n_allowed):
                break
            # A balanced classifier gives a rare class too many of the rows that it is unsure of.
            sure_shares = predicted_shares(state.classifiers.joint_probabilities(sample), 0.5)
            quotas = in_proportion(per_round, sizes if follows_labels else sure_shares)
            share = min(1, pool_factor * quotas.sum() / n_free) if pool_factor else 1
            pool = _Pool(taken, share, state.settings.seed, index)
            examples, new_margins = _label_surest_rows(state, quotas, pool, n_allowed)
            if len(examples):
                state.guessed.append(examples)
                taken, margins = np.r_[taken, hash_names(examples.ids)], np.r_[margins, new_margins]
                state.train(views, _guess_weights(margins, len(state.given), guess_weight))
                scores, _ = state.classifiers.mean_log_probabilities(sample)
                state.offsets = majority_offsets(scores, kept_shares, may_grow=follows_labels)
            elif share == 1:
                break
        return {"n_rounds": len(state.guessed)}


@dataclass(frozen=True)
class _Pool:
    """The rows that a round picks from: a seeded `share` of those whose ids are not `taken`."""

    taken: Keys
    share: float
    seed: int
    round: int

    def contains(self, block: Block) -> Mask:
        drawn = is_drawn(block.ids, self.share, self.seed, Purpose.POOLS + self.round)
        return drawn & ~np.isin(hash_names(block.ids), self.taken)


def _decidable(sample: Block, state: CoTrainingState) -> Block:
    """Return the sampled rows that have a view with a classifier, or else such labelled rows."""
    for rows in (sample, state.given):
        has_classifier = np.any([rows.present[view] for view in state.estimators], axis=0)
        if has_classifier.any():
            break
    return rows.take(has_classifier)


def _guess_weights(margins: Array, n_labelled: int, guess_weight: float | None) -> Array | float:
    """Return the weights of guesses whose probabilities lead the next class's by `margins`.

    Where the labels alone are mostly wrong, so are the guesses, and their margins are small.
    """
    if guess_weight is None:
        return 1.0
    return min(1, guess_weight * n_labelled / len(margins)) * margins**2


def _label_surest_rows(
    state: CoTrainingState, quotas: NDArray[np.intp], pool: _Pool, limit: int
) -> tuple[Block, Array]:
    """Return up to `limit` examples, the surest of each class, and their margins, in one pass."""
    # A view that has not met a class would give its rows to the others, and be sure of it.
    n_known = max(len(fitted.classes_) for fitted in state.estimators.values())
    complete = {
        view: fitted for view, fitted in state.estimators.items() if len(fitted.classes_) == n_known
    }
    teachers = replace(state.classifiers, estimators=complete)
    sampler = state.sampler(partial(_guess, teachers, pool), teachers.guessed_examples, quotas)
    picks = state.passes.run(sampler, "Labelling rows")
    surest = np.lexsort((picks.ranks, picks.costs))[:limit]
    return picks.rows.take(surest), -picks.costs[surest]


def _guess(teachers: ViewClassifiers, pool: _Pool, block: Block) -> tuple[Codes, Array]:
    """For `TopRows`: put each unlabelled row of the pool in its likeliest class, surest first."""
    rows = pool.contains(block) & (class_codes(teachers.classes, block) < 0)
    probabilities = teachers(block.take(rows))
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    codes, margins = np.full(len(block), -1), np.zeros(len(block))
    codes[rows], margins[rows] = winners(probabilities), (first - second).round(_DIGITS)
    return np.where(margins > 0, codes, -1), -margins
