"""The checked parameters of a method that maximises a criterion on ridge-whitened views."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mvdist.fitting.fold_moments import FoldMoments
from mvdist.linalg.criteria import Criterion
from mvdist.linalg.ridge import Setting
from mvdist.model.parameters import number, one_of, per_view, positive_integer, seed_of
from mvdist.selection.folds import ENOUGH_HELD_OUT
from mvdist.selection.tuning import RidgeRequest
from mvdist.selection.validation import RidgeValidation, Settings

ROUTES = ("covariance", "rows", "subspace")


@dataclass(frozen=True)
class Objective:
    """What to solve.

    Attributes
    ----------
    requests : for each view, its scale and shrinkage, or None where held-out rows are to choose
    criterion : the solver, from the whitened views' cross-covariances to their directions
    seed : of the folds, and of any random directions
    validate : whether rows are held out
    route : one of `ROUTES`, or None to go by the shape of the views
    trial : a rougher and quicker `criterion`, for the fits that only compare settings
    """

    requests: Mapping[str, RidgeRequest]
    criterion: Criterion
    n_components: int
    seed: int = 0
    validate: bool = False
    route: str | None = None
    trial: Criterion | None = None

    @classmethod
    def checked(
        cls,
        requests: Mapping[str, RidgeRequest],
        criterion: Criterion,
        n_components: Any,
        random_state: Any = 0,
        route: Any = "covariance",
        trial: Criterion | None = None,
    ) -> "Objective":
        """Return the objective for these parameters of an estimator, or raise `InputError`."""
        return cls(
            requests,
            criterion,
            positive_integer("n_components", n_components),
            seed_of(random_state),
            any(request.is_open for request in requests.values()),
            one_of("auto", *ROUTES)("route", route),
            trial,
        )

    @property
    def fold_seed(self) -> int | None:
        """The seed of the folds, or None if no rows are held out."""
        return self.seed if self.validate else None

    def fixed_settings(self) -> Settings:
        """Return each view's setting, when nothing is left to choose."""
        requests = self.requests.values()
        return tuple(Setting.fixed(asked.scales[0], asked.shrinkage or 0) for asked in requests)

    def validation(self, moments: FoldMoments, enough: int = ENOUGH_HELD_OUT) -> RidgeValidation:
        """Return what scores this objective's settings on `enough` held-out rows."""
        return moments.validation(self.trial or self.criterion, self.n_components, enough)


def linear_requests(views: Collection[str], shrinkage: Any, scale: Any) -> dict[str, RidgeRequest]:
    """Check the `shrinkage` and `scale` parameters of a linear method, and return them by view."""
    share = number("from 0 to 1", lambda value: 0 <= value <= 1, auto=True)
    shrinkages = per_view("shrinkage", shrinkage, views, share)
    scales = per_view("scale", scale, views, one_of("auto", True, False, "view"))
    return {view: RidgeRequest(scales[view], shrinkages[view]) for view in views}
