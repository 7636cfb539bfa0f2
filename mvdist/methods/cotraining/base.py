"""What the methods that pass labels between views share."""

from abc import abstractmethod
from collections import Counter
from typing import Any

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.errors import InputError, listing, warn
from mvdist.features.maps import FeatureMap
from mvdist.methods.cotraining.base_classifiers import base_classifiers
from mvdist.methods.cotraining.classroom import Classroom, Course
from mvdist.methods.cotraining.detection import Detection, findings
from mvdist.methods.cotraining.disagreement import Detector
from mvdist.methods.cotraining.lessons import Committee
from mvdist.model.classifier import Classifier
from mvdist.model.decider import Rule, class_array
from mvdist.model.parameters import count_or_auto, per_view, positive_integer, seed_of
from mvdist.model.predictors.base import class_name
from mvdist.reductions.classes import Counts

_MINUS_ONE = (-1, "-1")


class Bootstrapping(Classifier):
    """A scikit-learn classifier for each view, taught by the labels and by other views.

    Attributes
    ----------
    estimators_ : each view's fitted classifier, which takes that view's `features_`. In a loaded
        model it is a `SavedEstimator`, with the same parameters, arrays and predictions
    features_ : each view's map to the columns that its classifier sees; None if they are its own
    n_labelled_, n_added_ : for each view, how many rows it learnt from with given labels, and with
        guessed ones
    detector_ : the fitted filter, or None
    """

    estimator: Any
    n_components: Any
    filtered: Any
    max_rows: int
    unlabelled: int | str | None
    random_state: int

    estimators_: dict[str, Any]
    features_: dict[str, FeatureMap | None]
    detector_: Detector | None

    def predict_proba(self, views: Views) -> Any:
        """(rows, classes): the normalised product of the probabilities from a row's views.

        With a filter, a view that shows background where another shows a class has no say.
        """
        return self._by_class(views)

    @abstractmethod
    def _teach(self, room: Classroom) -> None:
        """Give the views their guessed labels, and leave their classifiers fitted."""

    def _settings(self, corpus: Corpus) -> Course:
        if str(self.unlabelled) not in ("None", "auto", "-1"):
            raise InputError(f"unlabelled must be -1, None or 'auto', got {self.unlabelled!r}")
        return Course(
            base_classifiers(self.estimator, corpus.views),
            per_view("n_components", self.n_components, corpus.views, _width),
            Detection.of_filter(self.filtered),
            positive_integer("max_rows", self.max_rows),
            seed_of(self.random_state),
        )

    def _fit(self, corpus: Corpus, settings: Course) -> None:
        counts = self._class_counts(corpus, settings)
        room = Classroom(corpus, settings, self.classes_, counts)
        self._teach(room)
        if untaught := [view for view in corpus.views if view not in room.estimators]:
            warn(
                f"no classifier was fitted for {listing(untaught)}, where fewer than two classes "
                "had a label or got one from another view"
            )
        self.estimators_ = {
            view: room.estimators[view] for view in corpus.views if view in room.estimators
        }
        self.features_, self.detector_ = room.maps, room.detector
        self.n_labelled_, self.n_added_ = room.sizes()
        self.n_rows_, self.n_rows_left_out_ = room.n_rows, corpus.n_rows - room.n_rows

    def _class_counts(self, corpus: Corpus, course: Course) -> Counts:
        counts = self._count_classes(corpus)
        if self.unlabelled == "auto" and any(own in _MINUS_ONE for own in counts):
            raise InputError(
                "some labels are -1, which may be a class or may mean no label; set unlabelled=-1 "
                "if it means no label, or unlabelled=None if it is a class"
            )
        counts = {label: own for label, own in counts.items() if label not in self._blanks()}
        if len(counts) < 2:
            raise InputError(
                f"{type(self).__name__} needs two or more classes besides -1, but got only "
                f"{listing(counts) or 'that'}"
            )
        self.classes_ = class_array(list(counts))
        return counts

    def _blanks(self) -> tuple[Any, ...]:
        return _MINUS_ONE if self.unlabelled in _MINUS_ONE else ()

    def _require_known_labels(self, confusion: Counter[tuple[Any, Any]]) -> None:
        if self.unlabelled == "auto" and any(label in _MINUS_ONE for label, _ in confusion):
            raise InputError(
                "some labels are -1, which is not among the model's classes; give None for no "
                "label, or set unlabelled=-1"
            )
        super()._require_known_labels(confusion)

    def _rule(self) -> Rule:
        return Committee(self.classes_, self.features_, self.detector_, self.estimators_)

    def _findings(self) -> dict[str, Any]:
        return {
            "Classifiers": {view: class_name(fitted) for view, fitted in self.estimators_.items()},
            "Rows with given labels": self.n_labelled_,
            "Rows with guessed labels": self.n_added_,
            **({"Background": findings(self.detector_)} if self.detector_ else {}),
        }


def _width(name: str, value: Any) -> int | str | None:
    return None if value is None else count_or_auto(name, value) or "auto"
