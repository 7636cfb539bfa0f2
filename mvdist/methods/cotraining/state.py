"""The state of a fit on the client: each view's bounded set of examples, and its classifier."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator

from mvdist.arrays import Array, Codes, Matrix
from mvdist.data.block import Block, concatenate
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing, warn
from mvdist.features.maps import FeatureMap
from mvdist.features.principal_columns import checked_deviations, principal_columns
from mvdist.methods.cotraining.base_classifiers import default_classifier, fitted_copy, targets
from mvdist.methods.cotraining.detector_fitting import DetectorSettings, fit_detector
from mvdist.methods.cotraining.view_classifiers import ViewClassifiers
from mvdist.methods.cotraining.view_samples import sample_views
from mvdist.model.decider import winners
from mvdist.reductions.classes import Counts
from mvdist.reductions.samples import TopRows

_FEWEST_COLUMNS, _MOST_COLUMNS = 20, 200
_LABELS_PER_COLUMN = 10
# The part of a sample of labelled rows that the classes share equally.
_RESERVED = 0.1


@dataclass(frozen=True)
class CoTrainingSettings:
    """The checked parameters that `CoTraining` and `CrossViewBootstrap` share.

    By view, `estimators` has a classifier or None for the default, and `widths` has `n_components`.
    `detector` is None without the filter.
    """

    estimators: Mapping[str, Any]
    widths: Mapping[str, int | str | None]
    detector: DetectorSettings | None
    max_rows: int
    seed: int

    @property
    def frozen(self) -> list[str]:
        """The views whose classifiers are already trained."""
        return [
            view for view, given in self.estimators.items() if isinstance(given, FrozenEstimator)
        ]


class CoTrainingState:
    """The examples and classifiers so far. Making it takes two passes, or three with the filter.

    Attributes
    ----------
    passes : PassRunner
        For the further passes, which depend on fitted classifiers and so are not cached.
    class_sizes : ndarray of shape (classes,)
        How many labelled rows each class has.
    n_rows : int
        How many rows have any view.
    given : Block
        The examples that came with labels; see `ViewClassifiers`.
    guessed : list of Block
        The examples that views have labelled since. The methods append to it.
    """

    def __init__(
        self,
        passes: PassRunner,
        settings: CoTrainingSettings,
        classes: NDArray[Any],
        counts: Counts,
    ) -> None:
        self.passes, self.settings, self.classes = passes.uncached(), settings, classes
        self.class_sizes = np.array([counts.get(label, [0])[-1] for label in classes], int)
        self._samples, self.n_rows, _ = sample_views(passes, settings.seed)
        self.maps = {view: self._feature_map(view, rows) for view, rows in self._samples.items()}
        self.detector = None
        if settings.detector:
            self.detector = fit_detector(passes, self._samples, settings.detector, settings.seed)
        self.estimators = {view: settings.estimators[view] for view in settings.frozen}
        self.guessed: list[Block] = []
        self.given = self._read_labelled_rows()

    @property
    def classifiers(self) -> ViewClassifiers:
        """The classifiers as they are now, to be sent to the workers."""
        return ViewClassifiers(self.classes, self.maps, self.detector, dict(self.estimators))

    @property
    def n_unlabelled(self) -> int:
        return self.n_rows - int(self.class_sizes.sum())

    def sampler(
        self,
        classify: Callable[[Block], tuple[Codes, Array | float]],
        as_examples: Callable[[Block], Block],
        quotas: Iterable[int],
    ) -> TopRows:
        """Return the reduction that makes examples of each group's rows of lowest cost."""
        counts = tuple(map(int, quotas))
        return TopRows(classify, as_examples, counts, self.settings.seed, self._row_bytes)

    def train(self, views: Collection[str], guess_weight: float | None = None) -> None:
        """Fit the classifier of each of these views that has examples of two or more classes.

        Together, a view's guessed rows weigh at most `guess_weight` times the labelled rows.
        """
        parts, seed = [self.given, *self.guessed], self.settings.seed
        # The examples, their concatenation, and a classifier's own copy in float64.
        require_local_memory(int(4 * sum(map(len, parts)) * self._row_bytes))
        examples = concatenate(parts)
        for view in views:
            codes = codes_for(view, examples)
            if len(np.unique(codes)) < 2 or view in self.settings.frozen:
                continue
            estimator = self.settings.estimators[view]
            estimator = default_classifier() if estimator is None else estimator
            weights, n_given = np.ones(len(codes)), self.given.present[view].sum()
            if guess_weight and len(codes) > n_given:
                weights[n_given:] = min(1, guess_weight * len(self.given) / (len(codes) - n_given))
            rows, labels = examples.values[view][examples.present[view]], targets(self.classes)
            self.estimators[view] = fitted_copy(view, estimator, rows, labels[codes], weights, seed)
        if not self.estimators:
            raise InputError(
                f"no classifier can start, since none of the views {listing(views)} has labelled "
                "rows of two classes" + ", besides those that disagree" * bool(self.detector)
            )

    def predicted_shares(self, skipped: float = 0) -> Array:
        """Return each class's share of the predictions for a sample of rows, averaged over views.

        The `skipped` share of each view's sample, of which it is least sure, does not count.
        """
        classifiers, shares = self.classifiers, []
        for view in self.estimators:
            rows = self._samples[view]
            block = Block(np.arange(rows.shape[0]), {view: rows}, {})
            probabilities = classifiers.probabilities(view, block)
            confidence = probabilities.max(axis=1).round(6)
            is_sure = confidence >= np.quantile(confidence, skipped, method="lower")
            codes = winners(probabilities)[is_sure]
            shares.append(np.bincount(codes, minlength=len(self.classes)) / len(codes))
        return np.mean(shares, axis=0)

    def count_by_view(self, parts: Collection[Block]) -> dict[str, int]:
        """Return how many of these examples each view learns from."""
        return {view: sum(int(part.present[view].sum()) for part in parts) for view in self.maps}

    @property
    def _row_bytes(self) -> float:
        as_stored = self.passes.row_bytes if None in self.maps.values() else 0
        return as_stored + 8 * sum(each.width for each in self.maps.values() if each) + 64

    def _feature_map(self, view: str, sample: Matrix) -> FeatureMap | None:
        width = self.settings.widths[view]
        if width is None or (width == "auto" and self.settings.estimators[view] is not None):
            checked_deviations(view, sample.astype(np.float64))
            return None
        if isinstance(width, str):
            by_labels = min(_MOST_COLUMNS, self.class_sizes.sum() // _LABELS_PER_COLUMN)
            width = int(max(_FEWEST_COLUMNS, 2 * len(self.classes), by_labels))
        return principal_columns(view, sample, width, self.settings.seed, even=True)

    def _read_labelled_rows(self) -> Block:
        """Return all or, past `max_rows`, a sample in class proportion that spares rare classes."""
        sizes, classifiers = self.class_sizes, self.classifiers
        quotas, most = sizes, self.settings.max_rows
        if most < len(sizes):
            raise InputError(f"max_rows is {most}, which is less than one row of each class")
        if sizes.sum() > most:
            least = np.minimum(sizes, max(1, int(_RESERVED * most / len(sizes))))
            quotas = least + (sizes - least) * (most - least.sum()) // (sizes - least).sum()
            warn(
                f"the classifiers learn from a sample of {quotas.sum():,} of the {sizes.sum():,} "
                "labelled rows; raise max_rows to use more"
            )
        sampler = self.sampler(classifiers.given_codes, classifiers.given_examples, quotas)
        return self.passes.run(sampler, "Reading labelled rows").rows


def codes_for(view: str, examples: Block) -> Codes:
    """Return the class codes of the examples that a view learns from."""
    assert examples.labels is not None
    return examples.labels[examples.present[view]].astype(np.intp)
