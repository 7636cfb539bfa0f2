"""One view's classifier labels the rows that the other views learn from."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing, suggestion, warn
from mvdist.linalg.covariance import Array
from mvdist.methods.cotraining.base import Bootstrapping
from mvdist.methods.cotraining.classroom import Classroom, Course
from mvdist.methods.cotraining.lessons import Committee
from mvdist.model.decider import class_array, class_codes
from mvdist.model.parameters import PerView
from mvdist.reductions.classes import ClassCounts, Counts
from mvdist.reductions.combined import Together
from mvdist.reductions.samples import Codes


class CrossViewBootstrap(Bootstrapping):
    """Cross-view bootstrapping (Christoudias, Urtasun and Darrell, 2008).

    The source view's classifier learns from the labelled rows, and labels the others. Each other
    view learns from its own labelled rows, if it has any, and from those guesses, less the rows in
    which it disagrees with the source. A fit takes five passes, and four without the filter.

    Parameters
    ----------
    estimator : as for `CoTraining`. A classifier that is already trained can be the source's: wrap
        it in scikit-learn's `FrozenEstimator`, and no labels are needed
    source : the view that teaches. "auto" is the one with a frozen classifier, or else the first of
        those whose labelled rows cover most classes and are most
    filtered, n_components, max_rows, unlabelled, random_state : as for `CoTraining`

    Attributes
    ----------
    source_ : the view that taught

    `Bootstrapping` lists the others.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth = np.resize(["cat", "dog"], 200)
    >>> audio, video = (rng.normal(size=(200, 5)) + 3 * (truth == "cat")[:, None] for _ in range(2))
    >>> video[:4] = np.nan
    >>> labels = [*truth[:4], *[None] * 196]
    >>> model = CrossViewBootstrap().fit({"audio": audio, "video": video}, labels)
    >>> model.source_, model.score({"video": video[4:]}, truth[4:]) > 0.98
    ('audio', True)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        source: str = "auto",
        filtered: bool | Mapping[str, Any] = True,
        n_components: PerView[int | str | None] = "auto",
        max_rows: int = 20_000,
        unlabelled: int | str | None = "auto",
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.source = source
        self.filtered = filtered
        self.n_components = n_components
        self.max_rows = max_rows
        self.unlabelled = unlabelled
        self.random_state = random_state

    def _settings(self, corpus: Corpus) -> Course:
        if not isinstance(self.source, str) or self.source not in ("auto", *corpus.views):
            hint = suggestion(str(self.source), corpus.views)
            raise InputError(f"source must name a view, got {self.source!r}; {hint}")
        course = super()._settings(corpus)
        frozen = course.frozen
        if frozen and (len(frozen) > 1 or self.source not in ("auto", *frozen)):
            raise InputError(
                f"only the source's estimator can be frozen, but that of {listing(frozen)} is; "
                "give a list or dict with None for the views that are to learn"
            )
        for view in frozen:
            if isinstance(course.widths[view], int):
                raise InputError(f"n_components cannot reduce {view!r}, whose estimator is frozen")
            _check_trained_on(view, corpus.views[view], course.estimators[view])
        return course

    def _class_counts(self, corpus: Corpus, course: Course) -> Counts:
        if not course.frozen:
            return super()._class_counts(corpus, course)
        self.classes_ = class_array(course.estimators[course.frozen[0]].classes_.tolist())
        if not corpus.has_labels:
            return {}
        views = list(corpus.views)
        counts = reduce(corpus, views, ClassCounts(views), "Counting classes")
        if unknown := [own for own in counts if own not in (*self.classes_, *self._blanks())]:
            raise InputError(
                f"the labels {listing(unknown)} are not among the frozen estimator's classes "
                f"{listing(self.classes_)}; give None for no label, or set unlabelled=-1"
            )
        return counts

    def _findings(self) -> dict[str, Any]:
        return {"Source": self.source_, **super()._findings()}

    def _teach(self, room: Classroom) -> None:
        self.source_ = source = self._source(room)
        room.train([source])
        unseen = ~np.isin(np.arange(len(self.classes_)), room.given_codes(source))
        if unseen.any() and not room.course.frozen:
            warn(
                f"the source {source!r} has no labelled row that shows "
                f"{listing(self.classes_[unseen])}, so it teaches such rows as other classes; "
                "label some, or use CoTraining"
            )
        committee, pupils = room.committee, [view for view in room.maps if view != source]
        quota = min(room.course.max_rows, room.n_unlabelled)
        picking = {
            view: room.top_rows(
                partial(_teachable, committee, source, view),
                partial(_lesson, replace(committee, detector=None), source, view),
                [quota],
            )
            for view in pupils
        }
        room.guessed += [
            top.rows for top in room.read(Together(picking), "Labelling rows").values()
        ]
        room.train(pupils)

    def _source(self, room: Classroom) -> str:
        if self.source in room.maps:
            return self.source
        if room.course.frozen:
            return room.course.frozen[0]
        codes = {view: room.given_codes(view) for view in room.maps}
        return max(codes, key=lambda view: (len(np.unique(codes[view])), len(codes[view])))


def _check_trained_on(view: str, spec: ViewSpec, estimator: Any) -> None:
    if not hasattr(estimator, "classes_"):
        raise InputError(f"the frozen estimator of view {view!r} is not fitted")
    names = tuple(getattr(estimator, "feature_names_in_", ()))
    width = getattr(estimator, "n_features_in_", spec.width)
    if width != spec.width or (names and spec.columns not in (None, names)):
        raise InputError(
            f"the frozen estimator was fitted on other columns than those of view {view!r}, or on "
            f"another order: it expects {listing(names) or f'{width:,} columns'}"
        )


def _teachable(committee: Committee, source: str, view: str, block: Block) -> tuple[Codes, Array]:
    """Ranks at random the unlabelled rows that have both views and do not disagree."""
    rows = block.present[source] & block.present[view] & (class_codes(committee.classes, block) < 0)
    both = replace(block, present={own: block.present[own] for own in (source, view)})
    groups = np.full(len(block), -1)
    groups[rows] += committee.pupils(source, both.take(rows))[view]
    return groups, np.zeros(len(block))


def _lesson(committee: Committee, source: str, view: str, block: Block) -> Block:
    lesson = committee.taught(source, block)
    return replace(
        lesson, present={own: np.full(len(block), own == view) for own in lesson.present}
    )
