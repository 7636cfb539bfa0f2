"""Checks of what the plots and the report are given."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views, as_corpus
from mvdist.errors import InputError, listing, suggestion
from mvdist.methods.clustering.cluster_cca import ClusterCCA
from mvdist.metrics.row_sample import without_pairing_error
from mvdist.model.classifier import Classifier
from mvdist.model.shared_space import SharedSpace
from mvdist.model.unpaired import labelled_corpus
from mvdist.retrieval.similarity import other_model


def given_rows(model: Any, views: Views, y: Any = None, groups: Any = None) -> Corpus:
    """As the model's own `fit` would pair and label them."""
    if not isinstance(model, SharedSpace | Classifier):
        raise InputError(f"expected a fitted mvdist model, got {other_model(model)}")
    check_is_fitted(model)
    known = model._new_rows(views)
    if isinstance(model, ClusterCCA):
        return without_pairing_error(labelled_corpus(known, y, groups))
    return as_corpus(known, y, groups)


def require_components(model: Any, *components: Any) -> None:
    if not isinstance(model, SharedSpace):
        raise InputError(f"expected a model with a shared space, got a {type(model).__name__}")
    check_is_fitted(model)
    count = model.n_components_
    if not count:
        raise InputError("the model has no components to plot")
    for own in components:
        if not (isinstance(own, Integral) and 0 <= int(own) < count):
            raise InputError(f"the model's components are numbered 0 to {count - 1}, got {own!r}")


def chosen_view(view: Any, known: Collection[str]) -> str:
    """The first unless one is named."""
    if view is None:
        return next(iter(known))
    if not (isinstance(view, str) and view in known):
        raise InputError(
            f"there is no view {listing([view])} to plot; {suggestion(str(view), known)}"
        )
    return view


def both(name: str, value: Any) -> tuple[Any, Any]:
    """For the two axes."""
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise InputError(f"{name} takes one value, or one for each axis, but got {len(value)}")
    return value[0], value[1]
