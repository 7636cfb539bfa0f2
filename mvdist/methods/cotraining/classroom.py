"""A fit's state on the client: each view's bounded set of labelled rows, and its classifier."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator

from mvdist.data.base import Corpus
from mvdist.data.block import Block, Matrix, concatenate
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing, warn
from mvdist.features.maps import FeatureMap
from mvdist.linalg.covariance import Array
from mvdist.methods.cotraining.base_classifiers import default_classifier, fitted, targets
from mvdist.methods.cotraining.detection import Detection
from mvdist.methods.cotraining.leading import leading_columns, spreads
from mvdist.methods.cotraining.lessons import Committee
from mvdist.methods.cotraining.survey import Survey
from mvdist.model.decider import winners
from mvdist.reductions.classes import Counts
from mvdist.reductions.samples import TopRows

_FEWEST_COLUMNS, _MOST_COLUMNS = 20, 200
_LABELS_PER_COLUMN = 10
# The part of a sample of labelled rows that the classes share equally.
_RESERVED = 0.1


@dataclass(frozen=True)
class Course:
    """The checked parameters. By view: a classifier or None, and a width, "auto" or None."""

    estimators: Mapping[str, Any]
    widths: Mapping[str, int | str | None]
    detection: Detection | None
    max_rows: int
    seed: int

    @property
    def frozen(self) -> list[str]:
        """The views whose classifiers are already trained."""
        return [view for view, own in self.estimators.items() if isinstance(own, FrozenEstimator)]


class Classroom:
    """Reads the corpus for its samples, its filter and its labelled rows.

    Attributes
    ----------
    class_sizes : how many labelled rows each class has
    given, guessed : the lessons of the labelled rows, and those that views have taught since
    """

    def __init__(
        self, corpus: Corpus, course: Course, classes: NDArray[Any], counts: Counts
    ) -> None:
        self.corpus, self.course, self.classes = corpus, course, classes
        self.class_sizes = np.array(
            [counts[own][-1] if own in counts else 0 for own in classes], int
        )
        survey = Survey.of(corpus, course.seed)
        self.n_rows, self._samples = survey.n_rows, survey.samples
        self.maps = {view: self._features(view, own) for view, own in survey.samples.items()}
        self.detector = None
        if course.detection:
            self.detector = course.detection.fit(corpus, survey, course.seed)
        self.estimators = {view: course.estimators[view] for view in course.frozen}
        self.guessed: list[Block] = []
        self.given = self._labelled_rows()

    @property
    def committee(self) -> Committee:
        return Committee(self.classes, self.maps, self.detector, dict(self.estimators))

    @property
    def n_unlabelled(self) -> int:
        return self.n_rows - int(self.class_sizes.sum())

    @property
    def _row_bytes(self) -> float:
        as_stored = self.corpus.row_bytes if None in self.maps.values() else 0
        return as_stored + 8 * sum(own.width for own in self.maps.values() if own) + 64

    def top_rows(self, rank: Any, keep: Callable[[Block], Block], quotas: Iterable[int]) -> TopRows:
        return TopRows(rank, keep, tuple(map(int, quotas)), self.course.seed, self._row_bytes)

    def read(self, reduction: Any, title: str) -> Any:
        return reduce(self.corpus, list(self.corpus.views), reduction, title)

    def train(self, views: Collection[str], guess_weight: float | None = None) -> None:
        """Fit each of these views that has two or more classes to learn.

        Together, a view's guessed rows weigh at most `guess_weight` times the labelled rows.
        """
        lessons = [self.given, *self.guessed]
        # The lessons, their concatenation, and a classifier's own copy in float64.
        require_local_memory(int(4 * sum(map(len, lessons)) * self._row_bytes))
        rows = concatenate(lessons)
        for view in views:
            codes = _codes(rows, view)
            if len(np.unique(codes)) < 2 or view in self.course.frozen:
                continue
            own, values = self.course.estimators[view], rows.values[view][rows.present[view]]
            own = default_classifier() if own is None else own
            labels = targets(self.classes)[codes]
            weights, n_given = np.ones(len(codes)), self.given.present[view].sum()
            if guess_weight and len(codes) > n_given:
                weights[n_given:] = min(1, guess_weight * len(self.given) / (len(codes) - n_given))
            self.estimators[view] = fitted(view, own, values, labels, weights, self.course.seed)
        if not self.estimators:
            raise InputError(
                f"no classifier can start, since none of the views {listing(views)} has labelled "
                "rows of two classes" + ", besides those that disagree" * bool(self.detector)
            )

    def predicted_shares(self, doubtful: float = 0) -> Array:
        """How the views' classifiers share out their samples of all the rows, on average.

        The `doubtful` share of each sample, of which its classifier is least sure, does not count.
        """
        committee, shares = self.committee, []
        for view in self.estimators:
            rows = self._samples[view]
            chances = committee.chances(view, Block(np.arange(rows.shape[0]), {view: rows}, {}))
            sureness = chances.max(axis=1).round(6)
            codes = winners(chances)[sureness >= np.quantile(sureness, doubtful, method="lower")]
            shares.append(np.bincount(codes, minlength=len(self.classes)) / len(codes))
        return np.mean(shares, axis=0)

    def given_codes(self, view: str) -> NDArray[np.intp]:
        return _codes(self.given, view)

    def sizes(self) -> tuple[dict[str, int], ...]:
        """For each view, its rows with given labels, and with guessed ones."""
        return tuple(
            {view: sum(int(own.present[view].sum()) for own in lessons) for view in self.maps}
            for lessons in ([self.given], self.guessed)
        )

    def _features(self, view: str, sample: Matrix) -> FeatureMap | None:
        width = self.course.widths[view]
        if width is None or (width == "auto" and self.course.estimators[view] is not None):
            spreads(view, sample.astype(np.float64))
            return None
        if isinstance(width, str):
            by_labels = min(_MOST_COLUMNS, self.class_sizes.sum() // _LABELS_PER_COLUMN)
            width = int(max(_FEWEST_COLUMNS, 2 * len(self.classes), by_labels))
        return leading_columns(view, sample, width, self.course.seed, even=True)

    def _labelled_rows(self) -> Block:
        """All or, past `max_rows`, a sample in class proportion that spares rare classes."""
        sizes, committee = self.class_sizes, self.committee
        quotas, most = sizes, self.course.max_rows
        if most < len(sizes):
            raise InputError(f"max_rows is {most}, which is less than one row of each class")
        if sizes.sum() > most:
            least = np.minimum(sizes, max(1, int(_RESERVED * most / len(sizes))))
            quotas = least + (sizes - least) * (most - least.sum()) // (sizes - least).sum()
            warn(
                f"the classifiers learn from a sample of {quotas.sum():,} of the {sizes.sum():,} "
                "labelled rows; raise max_rows to use more"
            )
        sampling = self.top_rows(committee.labelled, committee.trusted, quotas)
        return self.read(sampling, "Reading labelled rows").rows


def _codes(lesson: Block, view: str) -> NDArray[np.intp]:
    assert lesson.labels is not None
    return lesson.labels[lesson.present[view]].astype(np.intp)
