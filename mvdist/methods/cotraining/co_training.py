"""Views that label their surest rows for one another, round by round."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mvdist.data.base import Corpus
from mvdist.data.block import Block, Mask, concatenate
from mvdist.data.hashing import Keys, hash_names
from mvdist.errors import InputError
from mvdist.linalg.covariance import Array
from mvdist.methods.cotraining.base import Bootstrapping
from mvdist.methods.cotraining.classroom import Classroom, Course
from mvdist.methods.cotraining.lessons import Committee
from mvdist.model.decider import class_codes, winners
from mvdist.model.parameters import PerView, count_or_auto, number, one_of
from mvdist.reductions.combined import Together
from mvdist.reductions.samples import Codes, Purpose, Sample, is_drawn

_SHARE_PER_ROUND = 0.02
_IF_EQUAL, _IF_UNEQUAL = 0.1, 1e-3
# Probabilities that differ only by rounding tie, so that chunking cannot choose between them.
_DIGITS = 9


class CoTraining(Bootstrapping):
    """Co-training (Blum and Mitchell, 1998), for two or more views and few labels.

    In each round, every view's classifier labels the unlabelled rows that it is surest of, in the
    classes' proportions, and all views learn from them. With the filter, a label
    does not pass between two views of a row that disagree.

    A round is one pass with a merged top-N, after three passes, or four with the filter. The client
    holds a sample of each view, and the features of the rows that the classifiers are fitted on.

    Parameters
    ----------
    estimator : for each view, a scikit-learn classifier, its name, or a dict of "name" and its
        parameters. None is class-balanced logistic regression
    filtered : whether to use `ViewDisagreement`, or a dict of its parameters
    n_rounds : the most rounds. 0 learns from the labelled rows alone
    n_per_round : how many rows a view labels in a round, and at least one of each class. "auto" is
        2% of the unlabelled rows, or what `max_rows` allows
    class_shares : of the rows that a round adds. "labels" is those of the given labels. "auto" is
        too, unless the classifiers find the classes in clearly other shares, and then follows those
    pool : a round picks from a fresh random pool of about `pool` x `n_per_round` rows. None picks
        from all, which gives extreme rows that teach little
    guess_weight : together, the guessed rows weigh at most this many times the labelled ones, for
        a classifier that takes `sample_weight`. None weighs all rows alike
    n_components : for each view, how many principal components its classifier sees, or None for
        its own columns. "auto" is None for a classifier of yours, and 20 or more for the default
    max_rows : the most rows with given labels, and the most with guessed ones, that are learnt from
    unlabelled : -1 if that marks a row without a label, or None if -1 is a class. "auto" refuses -1
    random_state : decides samples and ties, with the rows' ids, and seeds the classifiers

    Attributes
    ----------
    n_rounds_ : how many rounds added rows

    `Bootstrapping` lists the others.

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
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> Course:
        self._schedule()
        one_of("auto", "labels")("class_shares", self.class_shares)
        course = super()._settings(corpus)
        if course.frozen:
            raise InputError(
                "co-training fits every estimator again, so none can be frozen; use "
                "CrossViewBootstrap to teach from a trained one"
            )
        return course

    def _schedule(self) -> tuple[int, int | None, float | None, float | None]:
        whole = number("a whole number, 0 or more", lambda value: value >= 0 and value % 1 == 0)
        factor = number("None, or 1 or more", lambda value: value >= 1)
        weight = number("None or above 0", lambda value: value > 0)
        return (
            int(whole("n_rounds", self.n_rounds)),
            count_or_auto("n_per_round", self.n_per_round),
            None if self.pool is None else factor("pool", self.pool),
            None if self.guess_weight is None else weight("guess_weight", self.guess_weight),
        )

    def _findings(self) -> dict[str, Any]:
        return {"Rounds": self.n_rounds_, **super()._findings()}

    def _teach(self, room: Classroom) -> None:
        n_rounds, count, pool, guess_weight = self._schedule()
        views, most = list(room.maps), room.course.max_rows
        room.train(views)
        if count is None:
            allowed = most // max(1, n_rounds * len(views))
            count = min(round(_SHARE_PER_ROUND * room.n_unlabelled), allowed)
        count, sizes = min(count, most, room.n_unlabelled), room.class_sizes
        estimate = self.class_shares == "auto" and _unlike(sizes, room.predicted_shares())
        taken, self.n_rounds_ = np.empty(0, np.uint64), 0
        for index in range(n_rounds):
            n_free, n_allowed = room.n_unlabelled - len(taken), most - sum(map(len, room.guessed))
            if not (n_free and n_allowed):
                break
            # A balanced classifier gives a rare class too many of the rows that it is unsure of.
            quotas = in_proportion(
                count, room.predicted_shares(doubtful=0.5) if estimate else sizes
            )
            share = min(1, pool * quotas.sum() / n_free) if pool else 1
            lesson = _round(room, quotas, _Pool(taken, share, room.course.seed, index), n_allowed)
            if len(lesson):
                room.guessed.append(lesson)
                taken = np.union1d(taken, hash_names(lesson.ids))
                room.train(views, guess_weight)
                self.n_rounds_ += 1
            elif share == 1:
                break


@dataclass(frozen=True)
class _Pool:
    """A round's seeded share of the rows whose ids' hashes are not `taken`."""

    taken: Keys
    share: float
    seed: int
    round: int

    def holds(self, block: Block, view: int) -> Mask:
        """Each view has a pool of its own, so that two seldom pick the same row."""
        purpose = Purpose.POOLS + self.round * len(block.present) + view
        drawn = is_drawn(block.ids, self.share, self.seed, purpose)
        return drawn & ~np.isin(hash_names(block.ids), self.taken)


def in_proportion(count: int, sizes: NDArray[Any]) -> NDArray[np.intp]:
    """Shares of `count` by largest remainder, and then at least 1 each."""
    whole, remainders = np.divmod(count * sizes, sizes.sum())
    shares = whole.astype(np.intp)
    shares[np.argsort(-remainders, kind="stable")[: count - shares.sum()]] += 1
    return np.maximum(shares, 1)


def _unlike(sizes: NDArray[Any], shares: Array) -> bool:
    """Whether labels of these sizes were not drawn at random from classes with these shares.

    Equal sizes take less evidence, as people often label so many of each class.
    """
    expected = sizes.sum() * (shares + 1e-3) / np.sum(shares + 1e-3)
    pvalue = stats.power_divergence(sizes, expected, lambda_="log-likelihood").pvalue
    return bool(pvalue < (_IF_EQUAL if sizes.min() == sizes.max() else _IF_UNEQUAL))


def _round(room: Classroom, quotas: Any, pool: _Pool, limit: int) -> Block:
    committee = room.committee
    # A view that has not met a class would give its rows to the others, and be sure of it.
    n_known = {view: len(own.classes_) for view, own in room.estimators.items()}
    teachers = [view for view in room.maps if n_known.get(view) == max(n_known.values())]
    picking = {
        view: room.top_rows(
            partial(_surest, committee, view, pool), partial(committee.taught, view), quotas
        )
        for view in teachers
    }
    return _settled(room.read(Together(picking), "Labelling rows"), limit)


def _surest(committee: Committee, view: str, pool: _Pool, block: Block) -> tuple[Codes, Array]:
    rows = block.present[view] & (class_codes(committee.classes, block) < 0)
    rows &= pool.holds(block, list(committee.maps).index(view))
    chances = committee.chances(view, block.take(rows))
    codes, costs = np.full(len(block), -1), np.zeros(len(block))
    codes[rows], costs[rows] = winners(chances), -chances.max(axis=1).round(_DIGITS)
    return codes, costs


def _settled(tops: Mapping[str, Sample], limit: int) -> Block:
    """One lesson, surest first. Of a row that several views picked, each keeps its own label, and
    any other view takes the first label that reaches it."""
    rows = concatenate([top.rows for top in tops.values()])
    teachers = np.repeat(list(tops), [len(top.rows) for top in tops.values()])
    ranks = np.concatenate([top.ranks for top in tops.values()])
    order = np.lexsort((ranks, np.concatenate([top.costs for top in tops.values()])))[:limit]
    rows, teachers, ranks = rows.take(order), teachers[order], ranks[order]
    present = {}
    for view, offered in rows.present.items():
        offers = np.flatnonzero(offered)
        offers = offers[np.argsort(teachers[offers] != view, kind="stable")]
        present[view] = np.zeros(len(rows), bool)
        present[view][offers[np.unique(ranks[offers], return_index=True)[1]]] = True
    return replace(rows, present=present)
