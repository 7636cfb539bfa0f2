"""What a ridge correlation method is asked to solve, and the route that suits the views."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting.fold_moments import FoldMoments
from mvdist.linalg.covariance import ViewPairs
from mvdist.linalg.criteria import Criterion
from mvdist.linalg.ridge import Setting
from mvdist.model.parameters import count_or_auto, number, one_of, per_view, seed_of
from mvdist.selection.components import FIRST_COMPONENTS, MOST_COMPONENTS
from mvdist.selection.folds import ENOUGH_HELD_OUT
from mvdist.selection.prediction_ridge import needs_ridge
from mvdist.selection.tuning import RidgeRequest
from mvdist.selection.validation import RidgeValidation, Settings

ROUTES = ("covariance", "rows", "subspace")
# So many held-out rows settle the ridge of `predict`.
_ENOUGH_FOR_PREDICTION = 500


@dataclass(frozen=True)
class Objective:
    """What to solve.

    Attributes
    ----------
    requests : for each view, its scale and shrinkage, or None where held-out rows are to choose
    criterion : the solver, from the whitened views' cross-covariances to their directions
    n_components : how many to keep or, if `most_components` is set, how many to try first
    seed : of the folds, and of any random directions
    validate : whether anything of the fit is chosen on held-out rows
    route : one of `ROUTES`, or None to go by the shape of the views
    trial : a rougher and quicker `criterion`, for the fits that only compare settings
    pairs : the pairs of views that the criterion links, if it does not link all
    most_components : if held-out rows choose the number of components, the most there may be
    holds_out : whether rows are held out even without `validate`, to choose how to predict
    is_judged_elsewhere : whether only the model's scores will be read. Its search is then not
        nested, as that changes only its held-out correlations
    """

    requests: Mapping[str, RidgeRequest]
    criterion: Criterion
    n_components: int
    seed: int = 0
    validate: bool = False
    route: str | None = None
    trial: Criterion | None = None
    pairs: ViewPairs = None
    most_components: int | None = None
    holds_out: bool = False
    is_judged_elsewhere: bool = False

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
        count = count_or_auto("n_components", n_components)
        return cls(
            requests,
            criterion,
            count or FIRST_COMPONENTS,
            seed_of(random_state),
            not count or any(request.is_open for request in requests.values()),
            one_of("auto", *ROUTES)("route", route),
            trial,
            most_components=None if count else MOST_COMPONENTS,
        )

    def for_prediction(self, passes: PassRunner, widths: Iterable[int]) -> "Objective":
        """Return it with `holds_out` and `is_judged_elsewhere` as a model of these rows needs.

        Rows are held out if predicting a view from features of such `widths` may need a ridge.
        """
        sizes, rows = list(widths), passes.corpus
        predicts = not (isinstance(rows, RowsInMemory) and rows.for_scores)
        is_judged = isinstance(rows, RowsInMemory) and rows.is_judged_elsewhere
        wanted = self.validate or not passes.source.keeps_rows
        wanted = wanted or (predicts and needs_ridge(passes.n_rows, sizes))
        # Remembered, because giving up the folds would make a retrain read every row again.
        before = passes.remember("holds_out", sizes, lambda _: (wanted, None))
        return replace(self, holds_out=wanted or before, is_judged_elsewhere=is_judged)

    @property
    def fold_seed(self) -> int | None:
        """The seed of the folds, or None if no rows are held out."""
        return self.seed if self.validate or self.holds_out else None

    def fixed_settings(self) -> Settings:
        """Return each view's setting, when nothing is left to choose."""
        requests = self.requests.values()
        return tuple(Setting.fixed(asked.scales[0], asked.shrinkage or 0) for asked in requests)

    def validation(self, moments: FoldMoments, enough: int = ENOUGH_HELD_OUT) -> RidgeValidation:
        """Return what scores this objective's settings on `enough` held-out rows."""
        enough = enough if self.validate else _ENOUGH_FOR_PREDICTION
        validation = moments.validation(
            self.trial or self.criterion, self.n_components, enough, self.pairs
        )
        validation.folds = replace(validation.folds, nests=not self.is_judged_elsewhere)
        return validation


def linear_requests(views: Collection[str], shrinkage: Any, scale: Any) -> dict[str, RidgeRequest]:
    """Check the `shrinkage` and `scale` parameters of a linear method, and return them by view."""
    share = number("from 0 to 1", lambda value: 0 <= value <= 1, auto=True)
    shrinkages = per_view("shrinkage", shrinkage, views, share)
    scales = per_view("scale", scale, views, one_of("auto", True, False, "view"))
    return {view: RidgeRequest(scales[view], shrinkages[view]) for view in views}


# With more rows and more columns than these, both exact routes are too dear.
_MOST_ROWS, _MOST_COLUMNS = 2000, 5000
# The exact routes cost the same at this many columns for each row, or at this width for few rows.
_COLUMNS_PER_ROW, _NARROW = 1.25, 200
_SMALLEST_SUBSPACE = 256


class Route(NamedTuple):
    """One of "covariance", "rows" and "subspace", and the views that it narrows."""

    name: str
    wide_views: list[str]


def choose_route(widths: Mapping[str, int], objective: Objective, n_rows: int) -> Route:
    """Return the route that the objective asks for, or else the one that suits this shape."""
    asked, requests = objective.route, objective.requests
    if asked == "covariance":
        return Route(asked, [])
    widest = max(widths.values())
    route = asked or ("subspace" if n_rows > _MOST_ROWS and widest > _MOST_COLUMNS else "rows")
    if route == "subspace":
        limit: float = _SMALLEST_SUBSPACE if asked else _MOST_COLUMNS
    elif asked:
        limit = n_rows
    else:
        # Once one view needs the rows gathered, they narrow the others at no further cost.
        limit = _COLUMNS_PER_ROW * n_rows if widest > _NARROW else _NARROW
    wide = [view for view, width in widths.items() if width > limit]
    if asked and not wide:
        wide = [max(widths, key=widths.__getitem__)]
    # A subspace that was fitted to the pairing is only a fair stand-in under shrinkage.
    if route == "subspace" and any(requests[view].shrinkage == 0 for view in wide):
        if asked:
            raise InputError("route='subspace' needs some shrinkage; leave it at 'auto'")
        wide = [view for view in wide if requests[view].shrinkage != 0]
    return Route(route if wide else "covariance", wide)
