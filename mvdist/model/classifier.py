"""The base of the estimators that give each row a class."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.engine.passes import reduce
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing
from mvdist.model.decider import Decider, class_array
from mvdist.model.decision_rule import DecisionRule
from mvdist.model.display import Displayed, as_text
from mvdist.model.estimator import Estimator
from mvdist.model.row_results import row_results
from mvdist.model.tags import Tags
from mvdist.reductions.classes import ClassCounts, Counts
from mvdist.reductions.combined import OnLabelled
from mvdist.reductions.confusion import Confusion
from mvdist.storage.location import Location, PathLike


class Classifier(Displayed, ClassifierMixin, Estimator[DecisionRule]):
    """Base of the methods whose fitted model is a `DecisionRule`, from a row's views to its class.

    Attributes
    ----------
    classes_ : array (classes,)
        The labels, in the order of `decision_function`'s columns.
    """

    tags = Tags(needs_labels=True)

    classes_: NDArray[Any]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The gate leaves a classifier without labels unchecked, which must not happen by chance.
        cls.tags = replace(cls.tags, needs_labels=not cls.tags.invents_classes)

    def predict(self, views: Views) -> Any:
        """Give each row a class, from whichever views it has.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views. In a list, None stands for a view that is not given.

        Returns
        -------
        array (rows,)
            None for a row whose views cannot decide it. DataFrames give a Series by id. A corpus,
            Dask array or Zarr array gives a Dask array of objects, and nothing is read until it is
            computed.
        """
        labels = self._of_rows(views, lambda decider: decider.labels, (), object)
        decided = isinstance(labels, np.ndarray | pd.Series) and not pd.isna(labels).any()
        return labels.astype(self.classes_.dtype) if decided else labels

    def decision_function(self, views: Views) -> Any:
        """Give each row a value for each class, of which the highest wins.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views.

        Returns
        -------
        array (rows, classes)
            NaN for a row that cannot be decided. With two classes it is (rows,), and 0 or more
            means the second. The containers are those of `predict`.
        """
        check_is_fitted(self)
        if len(self.classes_) == 2:
            return self._of_rows(views, lambda decider: partial(_margins, decider), ())
        return self._by_class(views, lambda decider: decider.decisions)

    @available_if(lambda estimator: estimator.tags.probabilities)
    def predict_proba(self, views: Views) -> Any:
        """Give each row a probability for each class.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views.

        Returns
        -------
        array (rows, classes)
            NaN for a row that cannot be decided. The containers are those of `predict`.
        """
        return self._by_class(
            views, lambda decider: replace(decider, rule=self.fitted_.probability_rule()).decisions
        )

    def score(self, views: Views, y: Any = None) -> float:
        """Return the accuracy on the labelled rows. A row that cannot be decided counts as wrong.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views.
        y : array (rows,) or Series, optional
            The true labels. A corpus has its own.

        Returns
        -------
        float
        """
        corpus = self._new_corpus(views, y)
        decider = self.fitted_.decider(corpus)
        counting = OnLabelled(Confusion(decider.labels, decider.classes), self.fitted_.blanks or ())
        confusion = reduce(corpus, decider.views, counting, "Predicting")
        self.fitted_.require_known_labels(confusion)
        right = sum(count for (label, guess), count in confusion.items() if label == guess)
        return right / confusion.total()

    def write_predictions(self, views: Views, path: PathLike, *, overwrite: bool = False) -> None:
        """Have the workers write each row's id, class and decision values.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views.
        path : str or Path
            Ends in `.parquet` or `.csv`. An earlier folder of predictions is replaced.
        overwrite : bool
            Whether an existing CSV file may be replaced.
        """
        corpus = self._new_corpus(views)
        self.fitted_.predictions(corpus).write(Location.of(path), overwrite)

    def summary(self) -> pd.Series:
        """Describe the fitted model, without reading any rows.

        Returns
        -------
        Series
            The classes, and what the fit chose or learnt, as text by heading.
        """
        check_is_fitted(self)
        facts = {"classes": self.classes_.tolist()} | self.fitted_.findings()
        return pd.Series({heading: as_text(value) for heading, value in facts.items()})

    def _tables(self) -> dict[str, Any]:
        return super()._tables() | {"What the fit learnt": self.summary()}

    def _by_class(self, views: Views, choose: Callable[[Decider], Callable[[Block], Array]]) -> Any:
        """Return (rows, classes), with the classes as the columns if it is a DataFrame."""
        check_is_fitted(self)
        values = self._of_rows(views, choose, (len(self.classes_),))
        return values.set_axis(self.classes_, axis=1) if hasattr(values, "set_axis") else values

    def _of_rows(
        self,
        views: Views,
        choose: Callable[[Decider], Callable[[Block], NDArray[Any]]],
        row_shape: tuple[int, ...],
        dtype: type = np.float64,
    ) -> Any:
        """Return the function of blocks that `choose` picks, of every row, in kind."""
        corpus = self._new_corpus(views)
        decider = self.fitted_.decider(corpus)
        return row_results(views, corpus, decider.views, choose(decider), row_shape, dtype)


def count_classes(passes: PassRunner, method: str) -> tuple[NDArray[Any], Counts]:
    """Find the classes in one pass, or raise, in the name of `method`, if they cannot be learnt.

    Returns the classes, and for each how many of its rows have each view and, last, any view.
    """
    counts: Counts = {}
    if passes.corpus.has_labels:
        counts = passes.run(ClassCounts(list(passes.views)), "Counting classes")
    counts = {label: by_view for label, by_view in counts.items() if by_view[-1]}
    return checked_classes(list(counts), method), counts


def checked_classes(labels: list[Any], method: str) -> NDArray[Any]:
    """Return these different labels as classes, or raise in the name of `method`."""
    if not labels:
        raise InputError(
            f"{method} needs labels, as in fit([X, Y], y), or a corpus ingested with --label"
        )
    if len(labels) < 2:
        raise InputError(f"{method} needs two or more classes, but got only {listing(labels)}")
    if blanks := [label for label in labels if label in ("", "nan")]:
        raise InputError(
            f"some labels are the text {listing(blanks)}; give None for a row without a label, "
            "in a list or an array of objects"
        )
    if fractions := [label for label in labels if isinstance(label, float)]:
        raise InputError(
            f"{method} needs classes, but the labels have fractions: {listing(fractions)}; "
            "give classes as text or whole numbers"
        )
    return class_array(labels)


def _margins(decider: Decider, block: Block) -> Array:
    return np.diff(decider.decisions(block))[:, 0]
