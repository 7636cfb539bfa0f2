"""What the methods that pass labels between views share: their parameters and fitted model."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing, warn
from mvdist.features.maps import FeatureMap
from mvdist.methods.cotraining.base_classifiers import base_classifiers
from mvdist.methods.cotraining.detector import Detector
from mvdist.methods.cotraining.detector_fitting import DetectorSettings
from mvdist.methods.cotraining.state import CoTrainingSettings, CoTrainingState
from mvdist.methods.cotraining.view_classifiers import ViewClassifiers
from mvdist.model.classifier import Classifier, count_classes
from mvdist.model.decider import Rule, class_array
from mvdist.model.decision_rule import DecisionRule
from mvdist.model.parameters import count_or_auto, per_view, positive_integer, seed_of
from mvdist.model.predictors.base import class_name
from mvdist.model.tags import Tags
from mvdist.model.unlabelled import MINUS_ONE, blank_labels, refuse_unexplained_minus_one
from mvdist.reductions.classes import Counts

# How `findings` heads the details that one method or the other adds.
_HEADINGS = {"n_rounds": "Rounds", "source": "Source"}


@dataclass(frozen=True, kw_only=True, eq=False)
class ProductRule(DecisionRule):
    """Decides a row by the normalised product of the probabilities from its views.

    With a filter, a view that shows background where another shows a class has no say. The fields
    are described with the attributes of `CoTraining`. `blanks` is None if the user has not said
    what a label of -1 means.
    """

    estimators: dict[str, Any]
    features: dict[str, FeatureMap | None]
    detector: Detector | None
    n_labelled: dict[str, int]
    n_added: dict[str, int]
    offsets: Array | None = None

    def rule(self) -> Rule:
        return ViewClassifiers(
            self.classes, self.features, self.detector, self.estimators, self.offsets
        )

    def probability_rule(self) -> Rule:
        return self.rule()

    def state(self) -> dict[str, Any]:
        # Without a filter, the attribute is None and not absent.
        return super().state() | {"detector_": self.detector}

    def findings(self) -> dict[str, Any]:
        return {
            **{_HEADINGS[name]: value for name, value in self.details.items() if name in _HEADINGS},
            "Classifiers": {view: class_name(fitted) for view, fitted in self.estimators.items()},
            "Rows with given labels": self.n_labelled,
            "Rows with guessed labels": self.n_added,
            **({"Background": self.detector.findings()} if self.detector else {}),
        }

    def require_known_labels(self, confusion: Counter[tuple[Any, Any]]) -> None:
        unexplained = self.blanks is None and any(label in MINUS_ONE for label, _ in confusion)
        if unexplained:
            raise InputError(
                "some labels are -1, which is not among the model's classes; give None for no "
                "label, or fit with unlabelled=-1"
            )
        super().require_known_labels(confusion)


class PseudoLabelClassifier(Classifier):
    """A scikit-learn classifier for each view, which learns from labels and other views' guesses.

    A subclass defines `_add_guesses`, and documents the parameters and attributes.
    """

    tags = Tags(needs_labels=True, partial_rows=True, wide_views=True, probabilities=True)
    fitted_type = ProductRule

    estimator: Any
    n_components: Any
    filtered: Any
    max_rows: int
    unlabelled: int | str | None
    random_state: int

    def restore(self, state: Mapping[str, Any]) -> Self:
        # Release 0.2.0 saved the parameter alone.
        return super().restore({"blanks_": blank_labels(self.unlabelled), **state})

    @abstractmethod
    def _add_guesses(self, state: CoTrainingState) -> dict[str, Any]:
        """Add guessed examples to the state and train on them. Return the details to report."""

    def _settings(self, passes: PassRunner) -> CoTrainingSettings:
        blank_labels(self.unlabelled)
        return CoTrainingSettings(
            base_classifiers(self.estimator, passes.views),
            per_view("n_components", self.n_components, passes.views, _width),
            DetectorSettings.of_filter(self.filtered),
            positive_integer("max_rows", self.max_rows),
            seed_of(self.random_state),
        )

    def _fit(self, passes: PassRunner, settings: CoTrainingSettings) -> ProductRule:
        state = CoTrainingState(passes, settings, *self._classes(passes, settings))
        details = self._add_guesses(state)
        estimators = state.estimators
        if untrained := [view for view in passes.views if view not in estimators]:
            warn(
                f"no classifier was fitted for {listing(untrained)}, where fewer than two classes "
                "had a label or got one from another view"
            )
        return ProductRule(
            n_rows=state.n_rows,
            classes=state.classes,
            blanks=blank_labels(self.unlabelled),
            estimators={view: estimators[view] for view in passes.views if view in estimators},
            features=state.maps,
            detector=state.detector,
            n_labelled=state.count_by_view([state.given]),
            n_added=state.count_by_view(state.guessed),
            offsets=state.offsets,
            details=details,
        )

    def _classes(
        self, passes: PassRunner, settings: CoTrainingSettings
    ) -> tuple[NDArray[Any], Counts]:
        """Return the classes, and how many labelled rows each has. It takes one pass."""
        _, counts = count_classes(passes, type(self).__name__)
        refuse_unexplained_minus_one(counts, self.unlabelled)
        blanks = blank_labels(self.unlabelled) or ()
        counts = {label: sizes for label, sizes in counts.items() if label not in blanks}
        if len(counts) < 2:
            raise InputError(
                f"{type(self).__name__} needs two or more classes besides -1, but got only "
                f"{listing(counts) or 'that'}"
            )
        return class_array(list(counts)), counts


def _width(name: str, value: Any) -> int | str | None:
    return None if value is None else count_or_auto(name, value) or "auto"
