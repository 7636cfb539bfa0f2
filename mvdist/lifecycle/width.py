"""Keep the number of components steady under "auto", since an index has a fixed width."""

from dataclasses import replace
from typing import Any

from sklearn.base import clone

from mvdist.lifecycle.cached_source import CachedSource
from mvdist.model.estimator import Estimator
from mvdist.model.shared_space import SharedSpace
from mvdist.selection.components import is_worth_widening


def fit_at_steady_width(
    estimator: Estimator[Any],
    source: CachedSource,
    current: Estimator[Any] | None,
    ordered: bool | None,
) -> Estimator[Any]:
    """Fit a copy of the estimator. "auto" keeps the current width unless more clearly gains."""
    model: Any = clone(estimator).fit_from(source, ordered)
    width = getattr(current, "n_components_", None)
    if not (width and model.tags.finds_components and model.n_components == "auto"):
        return model
    # An adapter's width is an encoder's, and no other model's queries can search its index.
    if isinstance(current, SharedSpace) and not current.fitted_.search_space.rotatable:
        return model
    correlations = getattr(model, "cv_correlations_", model.correlations_)
    if model.n_components_ == width or is_worth_widening(correlations, width):
        return model
    # The second fit asks to remember the same things, which must not count as further choices.
    source.choices.clear()
    steady = clone(estimator).set_params(n_components=width).fit_from(source, ordered)
    if isinstance(steady, SharedSpace):
        # A summary would otherwise advise "auto" to a user who has asked for it.
        details = dict(steady.fitted_.details)
        details.pop("more_would_hold", None)
        steady.fitted_ = replace(steady.fitted_, details=details)
    return steady.set_params(n_components="auto")
