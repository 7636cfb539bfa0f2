"""Estimators that give each row a class."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing
from mvdist.linalg.covariance import Array
from mvdist.model.decisions import Decider, Rule, class_array
from mvdist.model.display import Displayed, classifier_facts
from mvdist.model.estimator import Estimator
from mvdist.model.row_results import row_results
from mvdist.model.tables import Table
from mvdist.reductions.classes import ClassCounts, Counts
from mvdist.reductions.combined import OnLabelled
from mvdist.reductions.confusion import Confusion
from mvdist.storage.location import Location, PathLike


class Classifier(Displayed, ClassifierMixin, Estimator):
    """Base of the methods whose fitted model is a rule from a row's views to its class.

    Attributes
    ----------
    classes_ : the labels, in the order of `decision_function`'s columns
    n_rows_, n_rows_left_out_ : how many rows the fit learnt from, and how many it could not use
    """

    classes_: NDArray[Any]
    n_rows_: int
    n_rows_left_out_: int

    # False if the classes are the method's own, so that a corpus's labels cannot judge it.
    _learns_labels: ClassVar[bool] = True

    def predict(self, views: Views) -> Any:
        """Each row's class, from whichever views it has; None if they cannot decide it.

        Arrays give an array and DataFrames a Series by id. A corpus, Dask array or Zarr array
        gives a Dask array of objects, and reads nothing until it is computed.
        """
        labels = self._of_rows(views, lambda decider: decider.labels, (), object)
        decided = isinstance(labels, np.ndarray | pd.Series) and not pd.isna(labels).any()
        return labels.astype(self.classes_.dtype) if decided else labels

    def decision_function(self, views: Views) -> Any:
        """(rows, classes), in which the highest wins; NaN for a row that cannot be decided.

        With two classes it is (rows,), and 0 or more means the second.
        """
        check_is_fitted(self)
        if len(self.classes_) == 2:
            return self._of_rows(views, lambda decider: partial(_margins, decider), ())
        return self._by_class(views)

    def score(self, views: Views, y: Any = None) -> float:
        """Accuracy on the labelled rows. A row that cannot be decided counts as wrong."""
        corpus = self._corpus(views, y)
        decider = self._decider(corpus)
        counting = OnLabelled(Confusion(decider.labels), self._blanks())
        confusion = reduce(corpus, decider.views, counting, "Predicting")
        self._require_known_labels(confusion)
        right = sum(count for (label, guess), count in confusion.items() if label == guess)
        return right / confusion.total()

    def write_predictions(self, views: Views, path: PathLike, *, overwrite: bool = False) -> None:
        """Have the workers write ids, classes and decision values to `.parquet` or `.csv`."""
        self._predictions(self._corpus(views)).write(Location.of(path), overwrite)

    def summary(self) -> pd.Series:
        """The classes, and what the fit chose or learnt, as text."""
        check_is_fitted(self)
        return classifier_facts(self)

    @abstractmethod
    def _rule(self) -> Rule:
        """The fitted rule. It is sent to the workers, so it must pickle and hold little else."""

    def _findings(self) -> dict[str, Any]:
        """What the fit chose or learnt, for commands and reports: headings with a plain value
        each, or with a dict of plain values by name."""
        return {}

    def _tables(self) -> dict[str, Any]:
        return super()._tables() | {"What the fit learnt": self.summary()}

    def _blanks(self) -> tuple[Any, ...]:
        """The labels, besides None, that the user has said mean no label."""
        return ()

    def _count_classes(self, corpus: Corpus) -> Counts:
        """Set `classes_`. Gives each class's rows that have each view and, last, any view."""
        name, views = type(self).__name__, list(corpus.views)
        counts: Counts = {}
        if corpus.has_labels:
            counts = reduce(corpus, views, ClassCounts(views), "Counting classes")
        counts = {label: own for label, own in counts.items() if own[-1]}
        if not counts:
            raise InputError(
                f"{name} needs labels, as in fit([X, Y], y), or a corpus ingested with --label"
            )
        if len(counts) < 2:
            raise InputError(f"{name} needs two or more classes, but got only {listing(counts)}")
        if blanks := [label for label in counts if label in ("", "nan")]:
            raise InputError(
                f"some labels are the text {listing(blanks)}; give None for a row without a label, "
                "in a list or an array of objects"
            )
        if fractions := [label for label in counts if isinstance(label, float)]:
            raise InputError(
                f"{name} needs classes, but the labels have fractions: {listing(fractions)}; "
                "give classes as text or whole numbers"
            )
        self.classes_ = class_array(list(counts))
        return counts

    def _decider(self, corpus: Corpus) -> Decider:
        if corpus.pairing_error:
            raise InputError(corpus.pairing_error)
        return Decider.matching(self._rule(), self.classes_, self.views_, corpus)

    def _predictions(self, corpus: Corpus) -> Table:
        decider = self._decider(corpus)
        return Table(corpus, decider.views, decider.table, "predictions", "Predicting")

    def _require_known_labels(self, confusion: Counter[tuple[Any, Any]]) -> None:
        labels = {label for label, _ in confusion}
        if not labels:
            raise InputError("accuracy needs labels, as in score([X, Y], y), but no row has one")
        if labels.isdisjoint(self.classes_.tolist()):
            alike = not set(map(str, labels)).isdisjoint(map(str, self.classes_.tolist()))
            hint = "; one side has them as text and the other as numbers" * alike
            raise InputError(
                f"none of the labels {listing(sorted(labels, key=str))} is among the model's "
                f"classes {listing(self.classes_.tolist())}{hint}"
            )

    def _by_class(self, views: Views) -> Any:
        """The rule's values, with the classes as the columns of a DataFrame."""
        check_is_fitted(self)
        values = self._of_rows(views, lambda decider: decider.decisions, (len(self.classes_),))
        return values.set_axis(self.classes_, axis=1) if hasattr(values, "set_axis") else values

    def _of_rows(
        self,
        views: Views,
        choose: Callable[[Decider], Callable[[Block], NDArray[Any]]],
        row_shape: tuple[int, ...],
        dtype: type = np.float64,
    ) -> Any:
        corpus = self._corpus(views)
        decider = self._decider(corpus)
        return row_results(views, corpus, decider.views, choose(decider), row_shape, dtype)


def _margins(decider: Decider, block: Block) -> Array:
    return np.diff(decider.decisions(block))[:, 0]
