"""Choose each view's shrinkage and scale by the correlations of held-out rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, floor, log10
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvdist.linalg.covariance import Array
from mvdist.linalg.ridge import Setting
from mvdist.linalg.scaling import Scale
from mvdist.selection.search import best, climb
from mvdist.selection.validation import Settings, Validation, decide

_SMOOTH_EXPONENTS = (-7, 3)

# Columns of a table: the shrinkage c, the ridge c / (1 - c), the correlation, and which was chosen.
Path = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Request:
    """What the user fixed for one view; None leaves it to the held-out rows."""

    scale: Scale | None
    shrinkage: float | None
    # Kernel features have no gap in their spectrum, so the search can climb and need not scan.
    smooth: bool = False
    # Whether the view is then brought to a total variance of 1.
    block: bool = False

    @property
    def scales(self) -> tuple[Scale, ...]:
        if self.block:
            return tuple("block" if own is True else "inertia" for own in self._column_scales)
        return self._column_scales

    @property
    def _column_scales(self) -> tuple[Scale, ...]:
        if self.shrinkage == 0:
            # Without shrinkage the scale cannot matter, and standardised columns round least.
            return (True,)
        if self.scale is not None:
            return (self.scale,)
        # A shrinkage that is given applies to the columns' own units. One that is chosen can be
        # free of units, so that no view outweighs another by them.
        return (True, "view" if self.shrinkage is None else False)

    @property
    def is_open(self) -> bool:
        return self.shrinkage is None or len(self.scales) > 1


def tune(validation: Validation, requests: Sequence[Request]) -> tuple[Settings, Array]:
    """The best settings, and the held-out correlations that choosing in this way reaches."""
    return tune_among([validation], requests)[1:]


def tune_among(
    validations: Sequence[Validation], requests: Sequence[Request]
) -> tuple[int, Settings, Array]:
    """The same, and which is best of several forms of the same folds."""

    def choose(hidden: frozenset[int]) -> tuple[int, Settings]:
        searches = [Search(own, requests, *hidden) for own in validations]
        found = enumerate(search.choose() for search in searches)
        return best(found, lambda own: searches[own[0]].score_of(own[1]))

    winner, held_out = decide(
        validations[0], choose, lambda own, fold: validations[own[0]].correlations(own[1], fold)
    )
    return *winner, held_out


def shrinkage_paths(validation: Validation, requests: Sequence[Request]) -> dict[int, Path]:
    """For each view whose shrinkage is open, the mean held-out correlation at each strength that
    all views tried together, and last at the choice. After `tune` it fits nothing."""
    search = Search(validation, requests)
    scales = [own.scale for own in search.common_point()]
    points = sorted(own for own in search.common if [view.scale for view in own] == scales)
    rows = [*map(search.settings, points), search.choose()]
    correlations = np.array(
        [search.score_of(own) / max(1, len(search.correlations_of(own))) for own in rows]
    )
    return {
        view: {
            "shrinkage": np.array([own[view].shrinkage for own in rows]),
            "ridge": np.array([own[view].shrinkage / own[view].retained for own in rows]),
            "correlation": correlations,
            "chosen": np.arange(len(rows)) == len(points),
        }
        for view, request in enumerate(requests)
        if request.shrinkage is None
    }


def clear_gain(n_components: int, n_rows: int) -> float:
    """A gain in the sum of the held-out correlations that is worth one more degree of freedom."""
    return 0.1 * np.sqrt(n_components / n_rows)


class _Choice(NamedTuple):
    """A scale, and the ridge as a power of ten of the view's typical variance."""

    scale: Scale
    exponent: float


_Point = tuple[_Choice, ...]


class Search:
    """A search that never sees the `hidden` folds."""

    def __init__(self, validation: Validation, requests: Sequence[Request], *hidden: int) -> None:
        self.validation = validation
        self.requests = requests
        self.hidden = hidden
        self.folds = [fold for fold in range(len(validation.held_out)) if fold not in hidden]
        self.reference = validation.problem(self.folds[0], *hidden)
        self.common: set[_Point] = set()

    def choose(self) -> Settings:
        """One strength of shrinkage for all views, and then each view's own."""
        point = self.common_point()
        # Views part ways only for a clear gain: on few rows, more freedom mostly fits the folds.
        n_rows = sum(self.validation.held_out[fold].n_rows for fold in self.folds)
        n_rows = min(n_rows, self.validation.n_independent)
        margin = clear_gain(self.validation.n_components, n_rows)
        for view in range(len(self.requests)):
            point = climb(point, partial(self._changes_to, view), self.score, margin)
        return self.settings(point)

    def common_point(self) -> _Point:
        options = range(max(len(request.scales) for request in self.requests))
        return best(map(self._best_common_strength, options), self.score)

    def score(self, point: _Point) -> float:
        return self.score_of(self.settings(point))

    def score_of(self, settings: Settings) -> float:
        return float(np.sum(self.correlations_of(settings)))

    def correlations_of(self, settings: Settings) -> Array:
        by_fold = {f: self.validation.correlations(settings, f, *self.hidden) for f in self.folds}
        return self.validation.combined(by_fold)

    def _best_common_strength(self, option: int) -> _Point:
        scales = [request.scales[min(option, len(request.scales) - 1)] for request in self.requests]
        ranges = [self._exponent_range(view, scale) for view, scale in enumerate(scales)]

        def point(exponent: float) -> _Point:
            return tuple(
                _Choice(scale, min(max(exponent, lowest), highest))
                for scale, (lowest, highest) in zip(scales, ranges, strict=True)
            )

        def score(exponent: float) -> float:
            self.common.add(point(exponent))
            return self.score(point(exponent))

        exponent = -1.0
        if not all(request.smooth for request in self.requests):
            highest, lowest = max(high for _, high in ranges), min(low for low, _ in ranges)
            exponent = best(range(highest, lowest - 2, -2), score)
        exponent = climb(exponent, lambda own: (own + 1, own - 1), score)
        return point(best((exponent, exponent + 0.5, exponent - 0.5), score))

    def _changes_to(self, view: int, point: _Point) -> Iterable[_Point]:
        scale, exponent = point[view]
        choices = [_Choice(other, exponent) for other in self.requests[view].scales]
        lowest, highest = self._exponent_range(view, scale)
        steps = (exponent + 1, exponent - 1)
        choices += [_Choice(scale, step) for step in steps if lowest <= step <= highest]
        return [(*point[:view], choice, *point[view + 1 :]) for choice in choices]

    def _unit(self, view: int, scale: Scale) -> float:
        # A power of ten, so that searches on different folds try the same settings.
        typical = self.reference.typical_variance(view) if scale is False else 1.0
        return 10.0 ** round(log10(typical))

    def _exponent_range(self, view: int, scale: Scale) -> tuple[int, int]:
        """From a ridge that no direction feels to one that outweighs them all."""
        variances = self.reference.spectrum(view, scale).variances / self._unit(view, scale)
        if self.requests[view].smooth or not len(variances):
            return _SMOOTH_EXPONENTS
        # Rounded, because a lone standardised column's variance is 1 give or take an ulp.
        return floor(round(log10(variances[-1]), 3)) - 3, ceil(round(log10(variances[0]), 3)) + 1

    def settings(self, point: _Point) -> Settings:
        return tuple(
            Setting.additive(scale, self._unit(view, scale) * 10.0**exponent)
            if request.shrinkage is None
            else Setting.fixed(scale, request.shrinkage)
            for view, (request, (scale, exponent)) in enumerate(
                zip(self.requests, point, strict=True)
            )
        )
