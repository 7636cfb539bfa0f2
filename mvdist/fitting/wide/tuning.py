"""Choose the shrinkage and scale of views that are scaled first and then narrowed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mvdist.fitting.correlation import RidgeFit, for_any_count, solve
from mvdist.fitting.objective import Objective
from mvdist.fitting.ridge_choice import RidgeChoice, Validations, choose_ridge, with_fold_fits
from mvdist.fitting.wide.row_spans import RowsInSpans
from mvdist.linalg.blas import threads_for
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.ridge import RidgeProblem
from mvdist.linalg.scaling import Scale, typical_variance
from mvdist.linalg.whitening import Spectrum
from mvdist.selection.folds import FoldSet
from mvdist.selection.tuning import RidgeRequest
from mvdist.selection.validation import RidgeValidation

# Each wide view with its scale. It is a tuple so that what follows from it can be cached.
Scales = tuple[tuple[str, Scale], ...]


class Tuned(NamedTuple):
    """The wide views' `scales`, and the `choice` for the views that are narrowed with those."""

    scales: Scales
    choice: RidgeChoice
    objective: Objective

    def solve(self, covariance: Covariance) -> RidgeFit:
        """Solve on the covariance of the views that are narrowed with these `scales`."""
        return solve(covariance, self.objective, self.choice)


def tune_scales_together(
    objective: Objective, wide_views: Sequence[str], validations: Callable[[Scales], Validations]
) -> Tuned:
    """Choose what the objective leaves open, with the same scale for all the wide views.

    That suits subspaces, for which every set of scales costs passes of its own.
    """
    options = _first_and_last(objective, wide_views)
    # A wide view is scaled before it is narrowed, and not again.
    requests = {
        view: RidgeRequest(False, request.shrinkage) if view in wide_views else request
        for view, request in objective.requests.items()
    }
    choice = choose_ridge(replace(objective, requests=requests), list(map(validations, options)))
    return Tuned(options[choice.features], choice, objective)


def tune_in_spans(
    objective: Objective, rows: RowsInSpans, validations: Callable[[Scales], Validations]
) -> Tuned:
    """Choose what the objective leaves open, by the search that the views' own columns would get.

    `validations(scales)` scores settings on `rows.narrowed(scales)`, and must cache its results.
    """
    if not objective.validate:
        return tune_scales_together(objective, rows.wide_views, validations)
    views, count = list(objective.requests), objective.n_components
    options = {
        scales: validations(scales)(count) for scales in _first_and_last(objective, rows.wide_views)
    }
    first = next(iter(options.values()))
    any_scale = first.with_training(partial(_AnyScaleProblem, views, rows, options))
    choice = choose_ridge(objective, [for_any_count(lambda: any_scale)])

    chosen = dict(zip(views, choice.settings, strict=True))
    scales = tuple((view, chosen[view].scale) for view in rows.wide_views)
    chosen |= {view: replace(chosen[view], scale=False) for view in rows.wide_views}
    choice = replace(choice, settings=tuple(chosen.values()))
    if objective.is_judged_elsewhere:
        return Tuned(scales, choice, objective)
    # Errors of prediction are measured in the chosen units, so they need the chosen coordinates.
    validation = validations(scales)(choice.n_components)
    with threads_for(max(validation.widths)):
        fits = validation.fold_fits(choice.settings, choice.n_components + 1)
        choice = with_fold_fits(choice, fits, validation.folds, is_count_given=False)
    return Tuned(scales, choice, objective)


class _AnyScaleProblem(RidgeProblem):
    """The problem without some folds, in which each wide view can take either of its scales.

    A view's coordinates under one scale are a linear map of those under the other. So the
    covariance of the first of the `options` serves all, and only the principal axes differ.
    """

    def __init__(
        self,
        views: Sequence[str],
        rows: RowsInSpans,
        options: Mapping[Scales, RidgeValidation],
        left_out: FoldSet,
    ) -> None:
        self._views, self._rows = views, rows
        problems = [validation.problem(left_out) for validation in options.values()]
        self._first, self._last = problems[0], problems[-1]
        self._first_scales = dict(next(iter(options)))
        self._found: dict[tuple[int, Scale], Spectrum] = {}
        super().__init__(self._first.covariance)

    def typical_variance(self, view: int) -> float:
        if self._views[view] in self._rows.wide_views:
            return typical_variance(self._rows.deviations(self._views[view]) ** 2)
        return super().typical_variance(view)

    def spectrum(self, view: int, scale: Scale) -> Spectrum:
        name = self._views[view]
        if name not in self._first_scales:
            return self._first.spectrum(view, scale)
        if scale == self._first_scales[name]:
            return self._first.spectrum(view, False)
        if (view, scale) not in self._found:
            found = self._last.spectrum(view, False)
            axes = self._rows.rescaling(name, self._first_scales[name], scale) @ found.axes
            self._found[view, scale] = Spectrum(axes, found.variances)
        return self._found[view, scale]


def _first_and_last(objective: Objective, wide_views: Sequence[str]) -> list[Scales]:
    """Return the first scale that each wide view may take and, if any differ, the last."""
    ends = [tuple((v, objective.requests[v].scales[end]) for v in wide_views) for end in (0, -1)]
    return list(dict.fromkeys(ends))
