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
from mvdist.reductions.classes import Counts
from mvdist.reductions.samples import TopRows
from mvdist.reductions.usable_rows import count_views

_FEWEST_COLUMNS, _MOST_COLUMNS = 20, 200
_LABELS_PER_COLUMN = 10
# The part of a sample of labelled rows that the classes share equally.
_RESERVED = 0.1
# The size of the sample on which the classes' shares are measured.
_SAMPLE_ROWS, _SAMPLE_BYTES = 3_000, 2**28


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
    offsets : ndarray of shape (classes,) or None
        As in `ViewClassifiers`. Co-training sets them.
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
        samples, self.n_rows, _ = sample_views(passes, settings.seed)
        self.maps = {view: self._feature_map(view, rows) for view, rows in samples.items()}
        self.detector = None
        if settings.detector:
            self.detector = fit_detector(passes, samples, settings.detector, settings.seed)
        self.estimators = {view: settings.estimators[view] for view in settings.frozen}
        self.guessed: list[Block] = []
        self.offsets: Array | None = None
        self.given = self._read_labelled_rows()

    @property
    def classifiers(self) -> ViewClassifiers:
        """The classifiers as they are now, to be sent to the workers."""
        estimators = dict(self.estimators)
        return ViewClassifiers(self.classes, self.maps, self.detector, estimators, self.offsets)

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

    def train(self, views: Collection[str], guess_weights: Array | float = 1.0) -> None:
        """Fit the classifier of each of these views that has examples of two or more classes.

        A labelled row weighs 1, and the guessed rows have `guess_weights`, in their order.
        """
        parts, seed = [self.given, *self.guessed], self.settings.seed
        # The examples, their concatenation, and a classifier's own copy in float64.
        require_local_memory(int(4 * sum(map(len, parts)) * self._row_bytes))
        examples = concatenate(parts)
        all_weights = np.ones(len(examples))
        all_weights[len(self.given) :] = guess_weights
        for view in views:
            codes = codes_for(view, examples)
            if len(np.unique(codes)) < 2 or view in self.settings.frozen:
                continue
            estimator = self.settings.estimators[view]
            estimator = default_classifier() if estimator is None else estimator
            weights = all_weights[examples.present[view]]
            rows, labels = examples.values[view][examples.present[view]], targets(self.classes)
            self.estimators[view] = fitted_copy(view, estimator, rows, labels[codes], weights, seed)
        if not self.estimators:
            raise InputError(
                f"no classifier can start, since none of the views {listing(views)} has labelled "
                "rows of two classes" + ", besides those that disagree" * bool(self.detector)
            )

    def sample_features(self) -> Block:
        """Return the features of a uniform sample of the rows that have a view, in one pass."""
        size = min(_SAMPLE_ROWS, self.n_rows, _SAMPLE_BYTES // self._row_bytes + 1)
        sampler = self.sampler(_with_any_view, self.classifiers.features, [int(size)])
        return self.passes.run(sampler, "Sampling features").rows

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


def _with_any_view(block: Block) -> tuple[Codes, float]:
    """For `TopRows`: one group of the rows that have a view, at an equal cost."""
    return np.where(count_views(block) > 0, 0, -1), 0.0


def codes_for(view: str, examples: Block) -> Codes:
    """Return the class codes of the examples that a view learns from."""
    assert examples.labels is not None
    return examples.labels[examples.present[view]].astype(np.intp)
