"""A user's model and rows, checked for `evaluate`, the report and the plots."""

from copy import copy
from typing import Any

from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError
from mvdist.model.classifier import Classifier
from mvdist.model.outcomes import OutcomeModel
from mvdist.model.shared_space import SharedSpace
from mvdist.model.unpaired import labelled_corpus
from mvdist.retrieval.similarity import describe_non_model

Model = SharedSpace | Classifier


def model_corpus(model: Model, views: Views, y: Any = None, groups: Any = None) -> Corpus:
    """Return the rows as the fitted model's own `fit` would pair and label them."""
    if not isinstance(model, Model):
        raise InputError(f"expected a fitted mvdist model, got {describe_non_model(model)}")
    check_is_fitted(model)
    corpus = labelled_corpus(model.fitted_.new_rows(views), y, groups)
    corpus = model.fitted_.with_missing_cells(corpus)
    pairs_by_class = isinstance(model, SharedSpace) and model.tags.needs_labels
    return without_pairing_error(corpus) if pairs_by_class else corpus


def without_pairing_error(corpus: Corpus) -> Corpus:
    """Return a copy for work that needs no pairs, to which views with no id in common are fine."""
    trusted = copy(corpus)
    trusted.pairing_error = None
    return trusted


def as_judged(model: Model, rows: RowsInMemory) -> tuple[Model, RowsInMemory]:
    """Return a model of a continuous outcome as its shared space, with the outcome as a view.

    Any other model and its rows are returned as they are.
    """
    if not (isinstance(model, OutcomeModel) and model.fitted_.is_regression):
        return model, rows
    space, corpus = model.as_shared_space(rows)
    return space, RowsInMemory(model.fitted_.outcome(rows.block), corpus.views, rows.n_sampled_from)
