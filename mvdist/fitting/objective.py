"""A correlation method's parameters, checked."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mvdist.data.base import Corpus
from mvdist.errors import InputError, listing
from mvdist.fitting.fold_moments import Gathered
from mvdist.fitting.wide.routes import ROUTES
from mvdist.linalg.criteria import Criterion
from mvdist.linalg.ridge import Setting
from mvdist.model.parameters import number, one_of, per_view, positive_integer, seed_of
from mvdist.selection.folds import ENOUGH_HELD_OUT
from mvdist.selection.tuning import Request
from mvdist.selection.validation import Settings, Validation


@dataclass(frozen=True)
class Objective:
    """What to solve. Rows are held out only if `validate`, and `trial` may stand in for them.

    `confounds` names a view to regress out. A `route` of None is left to the shape of the views.
    """

    requests: Mapping[str, Request]
    criterion: Criterion
    n_components: int
    seed: int = 0
    validate: bool = False
    confounds: str | None = None
    route: str | None = None
    trial: Criterion | None = None

    @classmethod
    def of(cls, model: Any, requests: Mapping[str, Request], criterion: Criterion) -> "Objective":
        return cls(
            requests,
            criterion,
            positive_integer("n_components", model.n_components),
            seed_of(getattr(model, "random_state", 0)),
            any(own.is_open for own in requests.values()),
            getattr(model, "confounds", None),
            one_of("auto", *ROUTES)("route", getattr(model, "route", "covariance")),
        )

    @property
    def fold_seed(self) -> int | None:
        return self.seed if self.validate else None

    def fixed_settings(self) -> Settings:
        requests = self.requests.values()
        return tuple(Setting.fixed(own.scales[0], own.shrinkage or 0) for own in requests)

    def validation(self, gathered: Gathered, enough: int = ENOUGH_HELD_OUT) -> Validation:
        return gathered.validation(self.trial or self.criterion, self.n_components, enough)


def modelled_views(model: Any, corpus: Corpus) -> list[str]:
    """The corpus's views, but for the model's confounds."""
    confounds = model.confounds
    if confounds is not None and not (isinstance(confounds, str) and confounds in corpus.views):
        got = repr(confounds) if isinstance(confounds, str) else f"a {type(confounds).__name__}"
        raise InputError(
            f"confounds must be the name of one of the views {listing(corpus.views)}, got {got}; "
            "pass them as a view, as in fit({'x': X, 'y': Y, 'covariates': Z})"
        )
    views = [view for view in corpus.views if view != confounds]
    if len(views) < 2:
        raise InputError(f"two or more views are needed besides the confounds {confounds!r}")
    return views


def two_views(model: Any, corpus: Corpus) -> list[str]:
    if len(views := modelled_views(model, corpus)) != 2:
        raise InputError(f"{type(model).__name__} takes two views, but got {len(views)}; use GCCA")
    return views


def linear_requests(views: Collection[str], shrinkage: Any, scale: Any) -> dict[str, Request]:
    share = number("from 0 to 1", lambda value: 0 <= value <= 1, auto=True)
    shrinkages = per_view("shrinkage", shrinkage, views, share)
    scales = per_view("scale", scale, views, one_of("auto", True, False, "view"))
    return {view: Request(scales[view], shrinkages[view]) for view in views}
