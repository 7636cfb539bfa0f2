"""The base of the estimators that predict an outcome, of classes or of numbers, through scores.

Such a model is a classifier, or a regression, and it holds a shared space too. In that space the
outcome is one more view, so whatever tests or draws a shared space serves it as it is.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mvdist.arrays import Array
from mvdist.data.base import Corpus, Part
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.data.labelled import unpacked
from mvdist.engine.passes import reduce
from mvdist.engine.rows_in_memory import only_views
from mvdist.engine.runner import PassRunner
from mvdist.engine.sources import SummarySource
from mvdist.errors import InputError
from mvdist.model.classifier import Classifier
from mvdist.model.decider import Decider
from mvdist.model.decision_rule import DecisionRule
from mvdist.model.embedding import Embedding
from mvdist.model.fitted import FittedModel
from mvdist.model.review.cautions import Caution, describe_cautions
from mvdist.model.review.reviewing import cautions_of, with_review_sample
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tables import Table
from mvdist.reductions.outcomes import Outcome, RegressionErrors, error_figures
from mvdist.storage.location import PathLike


class WithOutcome(Corpus):
    """A corpus with its labels as one more view."""

    def __init__(self, whole: Corpus, outcome: Outcome) -> None:
        self._whole, self._outcome = whole, outcome
        self.views = whole.views | {outcome.view: outcome.spec}
        self.n_rows, self.n_blocks, self.block_bytes = len(whole), whole.n_blocks, whole.block_bytes
        self.text_ids, self.has_groups = whole.text_ids, whole.has_groups
        self.has_labels, self.design = whole.has_labels, whole.design
        self.pairing_error = whole.pairing_error

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        stored = [view for view in views if view in self._whole.views] or [*self._whole.views][:1]
        return [
            replace(part, read=partial(_read_with_outcome, part.read, self._outcome, views))
            for part in self._whole.split(stored, blocks_per_part)
        ]


def _read_with_outcome(
    read: Any, outcome: Outcome, views: Sequence[str], inputs: Mapping[str, Any]
) -> Iterator[Block]:
    return (only_views(outcome(block), views) for block in read(inputs))


@dataclass(frozen=True, kw_only=True, eq=False)
class OutcomeRule(DecisionRule):
    """A rule on the views' scores. For a continuous outcome it has no classes, and one column.

    Attributes
    ----------
    outcome : Outcome
        How the labels become a view.
    embedding_state : dict
        The `state` of the embedding of the views and the outcome.
    """

    outcome: Outcome
    embedding_state: dict[str, Any]

    @property
    def is_regression(self) -> bool:
        return self.outcome.classes is None

    @property
    def embedding(self) -> Embedding:
        """The embedding, with all that this model knows of its training rows."""
        known = {field.name: getattr(self, field.name) for field in fields(FittedModel)}
        known["views"] = self.views | {self.outcome.view: self.outcome.spec}
        del known["details"]
        embedding = replace(Embedding.from_state(self.embedding_state), **known)
        return embedding.with_details(cautions=self.details.get("cautions", ()))

    @property
    def confounds(self) -> str | None:
        return self.embedding.confounds

    def decider(self, corpus: Corpus) -> Decider:
        # It raises if the corpus lacks the confounds, or has nothing else.
        self.embedding.scorer(corpus)
        return replace(super().decider(corpus), confounds=self.confounds)

    def predictions(self, corpus: Corpus) -> Table:
        table = super().predictions(corpus)
        if not self.is_regression:
            return table
        return replace(table, of_block=partial(_numbers_by_id, self.decider(corpus)))


def _numbers(decider: Decider, block: Block) -> Array:
    return decider.decisions(block)[:, 0]


def _numbers_by_id(decider: Decider, block: Block) -> pd.DataFrame:
    return pd.DataFrame({"id": block.ids, "prediction": _numbers(decider, block)})


def is_regression(model: object) -> bool:
    """Return whether this is a model that has been fitted to a continuous outcome."""
    return getattr(getattr(model, "fitted_", None), "is_regression", False)


class OutcomeModel(Classifier):
    """Base of the methods whose fitted model is an `OutcomeRule`."""

    fitted_: OutcomeRule

    @property
    def space_(self) -> SharedSpace:
        """The shared space of the views and the outcome, with `loadings()` and all the rest."""
        fitted = self.fitted_
        return self._space(list(fitted.views), fitted.outcome).restore(fitted.embedding.state())

    @property
    def weights_(self) -> dict[str, Any]:
        """For each view, (columns, components), to be applied to its centred, unscaled rows."""
        return {view: w for view, w in self.space_.weights_.items() if view in self.views_}

    @property
    def cautions_(self) -> tuple[Caution, ...]:
        """The components that rest on a few rows, on one column a view, or on the rows' totals."""
        return self.fitted_.details.get("cautions", ())

    def summary(self) -> pd.Series:
        """Describe the fitted model, without reading any rows.

        Returns
        -------
        Series
            The classes, what the fit chose or learnt, and any `cautions_`, as text by heading.
        """
        summary = super().summary()
        if self.cautions_:
            summary["cautions"] = " ".join(describe_cautions(self.cautions_))
        return summary

    def as_shared_space(
        self, corpus: Corpus, views: Sequence[str] = ()
    ) -> tuple[SharedSpace, Corpus]:
        """Return the method as one of a shared space, and these rows with the outcome as a view.

        Parameters
        ----------
        corpus : Corpus
            Rows with labels. An estimator that is not fitted reads them to find their kind.
        views : sequence of str, optional
            The views to model, if the corpus has others too.

        Returns
        -------
        estimator : SharedSpace
            Fitted if this one is. It links each view with the outcome, and with no other view.
        corpus : Corpus
        """
        if not corpus.has_labels:
            raise InputError(f"{type(self).__name__} needs the rows' outcomes; give them as y")
        if hasattr(self, "fitted_"):
            return self.space_, WithOutcome(corpus, self.fitted_.outcome)
        outcome = self._outcome_of(corpus)
        return self._space(views or list(corpus.views), outcome), WithOutcome(corpus, outcome)

    def predict(self, views: Views) -> Any:
        """Predict each row's outcome, from whichever views it has.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them. In a list, None
            stands for a view that is not given.

        Returns
        -------
        array (rows,)
            Classes or numbers, with None or NaN for a row that has none of the views. DataFrames
            give a Series by id, and a corpus, Dask array or Zarr array a Dask array.
        """
        if not is_regression(self):
            return super().predict(views)
        return self._of_rows(views, lambda decider: partial(_numbers, decider), ())

    decision_function = available_if(lambda model: not is_regression(model))(
        Classifier.decision_function
    )

    def score(self, views: Views, y: Any = None) -> float:
        """Return the accuracy or, for a continuous outcome, R².

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.
        y : array (rows,) or Series, optional
            The true outcomes. A corpus has its own.

        Returns
        -------
        float
        """
        if not is_regression(self):
            return super().score(views, y)
        decider = self.fitted_.decider(corpus := self._new_corpus(views, y))
        errors = reduce(corpus, decider.views, RegressionErrors(decider.decisions), "Predicting")
        return error_figures(errors)[0]

    def transform(self, views: Views) -> Any:
        """Give the scores from which the outcome is predicted.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.

        Returns
        -------
        list or dict
            Each view's scores (rows, components), in the containers that `CCA.transform` gives.
        """
        check_is_fitted(self)
        scores = self.space_.transform(self.fitted_.new_rows(views))
        if not isinstance(unpacked(views), list | tuple):
            return scores
        return [scores.get(view) for view in self.views_ if view != self.fitted_.confounds]

    def fit_transform(self, views: Views, y: Any = None, **options: Any) -> Any:
        """Fit the model, and give the training rows' scores.

        Parameters
        ----------
        views : Corpus, list or dict
            A corpus, or an array or DataFrame (rows, columns) for each view.
        y : array (rows,) or Series, optional
            The outcomes. A corpus has its own.
        **options
            The other arguments of `fit`.

        Returns
        -------
        list or dict
            Each view's scores (rows, components), as `transform` gives them.
        """
        return self.fit(views, y, **options).transform(views)

    def write_scores(self, views: Views, path: PathLike, *, overwrite: bool = False) -> None:
        """Have the workers write each row's id and scores.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.
        path : str or Path
            Ends in `.zarr`, `.parquet` or `.csv`. An earlier folder of scores is replaced.
        overwrite : bool
            Whether an existing CSV file may be replaced.
        """
        self.space_.write_scores(self._new_corpus(views), path, overwrite=overwrite)

    def _runner(self, source: SummarySource) -> PassRunner:
        return with_review_sample(super()._runner(source), self.tags)

    def _reviewed(self, fitted: Any, passes: PassRunner) -> OutcomeRule:
        # The checks are of two measured views, whose correlation is not that with the outcome.
        embedding = fitted.embedding
        embedding = replace(embedding, correlations=np.zeros(embedding.n_components))
        pairs = list(combinations(passes.views, 2))
        cautions = cautions_of(embedding, pairs, passes.sample_for_review(), passes)
        return replace(fitted, details={**fitted.details, "cautions": cautions})

    @abstractmethod
    def _outcome_of(self, corpus: Corpus) -> Outcome:
        """Read the labels, and return how they become a view."""

    @abstractmethod
    def _space(self, views: Sequence[str], outcome: Outcome) -> SharedSpace:
        """Return the unfitted estimator of these views' and the outcome's shared space."""
