"""The parameter `preprocess`: check it, and fit the steps that it names to the training rows."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, Matrix
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, listing, suggestion
from mvdist.features.filling import Fill
from mvdist.features.preprocessing import Preprocessing
from mvdist.features.principal_columns import FEWEST_TERMS, holds_terms
from mvdist.features.transforms import (
    CentredLogRatio,
    Log1p,
    LogNormalize,
    Occurrence,
    PearsonResiduals,
    Tfidf,
    Transform,
    UnitLength,
)
from mvdist.model.parameters import PerView, per_view
from mvdist.reductions.combined import Together
from mvdist.reductions.observed_cells import ObservedProducts
from mvdist.reductions.preprocessed import after_preprocessing
from mvdist.reductions.samples import RowSample
from mvdist.reductions.training_notes import ColumnSums, sample_size

Preprocess: TypeAlias = PerView[str | None]

_AUTO = "auto"
_INSPECTED_ROWS = 100
_FIXED = {
    kind.name: kind for kind in (Log1p, LogNormalize, CentredLogRatio, UnitLength, Occurrence)
}
_LEARNT = (Tfidf.name, PearsonResiduals.name, Fill.name)
_WITH_A_NUMBER = (LogNormalize.name, CentredLogRatio.name, PearsonResiduals.name)


class Step(NamedTuple):
    """A step as it was asked for: "clr:0.5" has the name "clr" and the numbers (0.5,)."""

    name: str
    numbers: tuple[float, ...] = ()


Steps = dict[str, tuple[Step, ...]]
FILL = Step(Fill.name)
_FOR_WORD_COUNTS = (Step(Log1p.name), Step(Tfidf.name))


def checked_steps(preprocess: Any, views: Collection[str]) -> Steps:
    """Return the steps of each view that has any. A dict may leave out the other views."""
    steps = {view: _parsed("preprocess", text) for view, text in _asked(preprocess, views).items()}
    return {view: of_view for view, of_view in steps.items() if of_view}


def _asked(preprocess: Any, views: Collection[str]) -> dict[str, Any]:
    if isinstance(preprocess, Mapping) and preprocess.keys() <= set(views):
        preprocess = dict.fromkeys(views) | dict(preprocess)
    return per_view("preprocess", preprocess, views, lambda _, text: text)


def automatic_steps(preprocess: Any, passes: PassRunner) -> Steps:
    """Return the steps that "auto" stands for: "log1p+tfidf" for word counts, and else none.

    A sample decides. It takes a pass, unless the first rows show that no view holds counts.
    """
    specs = passes.views
    views = [
        view
        for view, text in _asked(preprocess, specs).items()
        if text == _AUTO and specs[view].width >= FEWEST_TERMS and not specs[view].missing_cells
    ]
    if views and passes.n_rows:
        first = passes.first_rows(_INSPECTED_ROWS)
        views = [view for view in views if _are_counts(first.values[view][first.present[view]])]
    if not views:
        return {}

    def choose(runner: PassRunner) -> tuple[list[str], None]:
        samplers = {}
        for view in views:
            size, row_bytes = sample_size({view: specs[view]})
            samplers[view] = RowSample({view: specs[view].width}, size, 0, row_bytes)
        samples = runner.uncached().run(Together(samplers), "Looking for word counts", views)
        rows = {view: samples[view].rows.values[view] for view in views}
        counts = [view for view in views if _are_counts(rows[view]) and rows[view].sum()]
        return [view for view in counts if holds_terms(rows[view])], None

    return dict.fromkeys(passes.remember("word_counts", views, choose), _FOR_WORD_COUNTS)


def _are_counts(rows: Matrix) -> bool:
    cells = (rows.data if sparse.issparse(rows) else rows).astype(np.float64)
    return bool(np.all((cells >= 0) & (cells == cells.round())))


def _parsed(parameter: str, text: Any) -> tuple[Step, ...]:
    if text is None or (isinstance(text, str) and (text.lower() == "none" or text == _AUTO)):
        return ()
    if not isinstance(text, str):
        raise InputError(
            f"{parameter} must be None or the name of a step, such as 'log1p' or 'log1p+tfidf', "
            f"got {text!r}"
        )
    steps = tuple(_step(parameter, part) for part in re.split(r"\+(?!\d)", text))
    if FILL in steps[:-1]:
        raise InputError(
            f"{parameter}: fill must be the last step, as in 'log1p+fill', got {text!r}"
        )
    if FILL in steps and not take_missing_cells(steps):
        raise InputError(
            f"{parameter}: only log1p can come before fill, got {text!r}. The other steps need all "
            "of a row's cells, and guesses at its total would be alike in every view"
        )
    return steps


def take_missing_cells(steps: tuple[Step, ...]) -> bool:
    """Return whether rows with missing cells can go through all of these steps."""
    return all(step.name in (Log1p.name, Fill.name) for step in steps)


def _step(parameter: str, text: str) -> Step:
    name, colon, number = (part.strip() for part in text.partition(":"))
    if name not in (known := [*_FIXED, *_LEARNT]):
        raise InputError(f"{parameter} has no step {name!r}; {suggestion(name, known)}")
    if not colon:
        return Step(name)
    if name not in _WITH_A_NUMBER:
        raise InputError(f"{parameter}: only {listing(_WITH_A_NUMBER)} take a number, got {text!r}")
    try:
        if 0 < float(number) < inf:
            return Step(name, (float(number),))
    except ValueError:
        pass
    raise InputError(f"{parameter}: {name} takes a positive number, got {text!r}")


def refuse_learnt_steps(steps: Steps) -> None:
    """Raise if a step learns from all the rows, which `partial_fit` never has together."""
    if learnt := {step.name for of_view in steps.values() for step in of_view} - _FIXED.keys():
        raise InputError(
            f"{listing(sorted(learnt))} learns from all the rows before the first is fitted, and "
            f"partial_fit keeps none; use fit or retrain, or one of {listing(_FIXED)}"
        )


def with_fitted_steps(passes: PassRunner, steps: Steps) -> PassRunner:
    """Fit the steps, and return the runner that reads the rows after them.

    A step that learns from the rows takes one pass, in which it sees no other view but
    the confounds.
    """
    transforms: dict[str, tuple[Transform, ...]] = {}
    fills = {}
    for view, of_view in steps.items():
        for step in of_view:
            earlier = transforms.get(view, ())
            if step == FILL:
                fills[view] = fitted_fill(passes, view, earlier)
            else:
                transforms[view] = (*earlier, _fitted(passes, view, earlier, step))
    # With old shares or means, the depth or the missing cells would show alike in every view. So
    # each fit finds them again, and the passes after them are never the same twice.
    names = {step.name for of_view in steps.values() for step in of_view}
    passes = passes.uncached() if names & {PearsonResiduals.name, Fill.name} else passes
    confounds = passes.confounds if fills else None
    return replace(passes, preprocessing=Preprocessing(transforms, fills, confounds))


def fitted_fill(passes: PassRunner, view: str, earlier: tuple[Transform, ...] = ()) -> Fill:
    """Regress a view's columns on any confounds over their observed cells, after some steps."""
    views, centre = [view], np.zeros(0)
    if confounds := passes.confounds:
        n_rows, sums = _column_sums(passes, confounds, ())
        views, centre = [view, confounds], sums / max(n_rows, 1)
    products = ObservedProducts(view, passes.widths[view], confounds, centre)
    return products.fill(passes.run(_after(products, view, earlier), "Missing cells", views))


def _fitted(passes: PassRunner, view: str, earlier: tuple[Transform, ...], step: Step) -> Transform:
    if step.name == PearsonResiduals.name:
        return PearsonResiduals.of(*_column_sums(passes, view, earlier), *step.numbers)
    if step.name != Tfidf.name:
        return _FIXED[step.name](*step.numbers)

    def choose(runner: PassRunner) -> tuple[Tfidf, None]:
        return Tfidf.of(*_column_sums(runner, view, (*earlier, Occurrence()))), None

    # `retrain` keeps the frequencies until the rows have about doubled, and so reads only new rows.
    return passes.remember("idf", (view, earlier, passes.n_rows.bit_length()), choose)


def _column_sums(
    passes: PassRunner, view: str, transforms: tuple[Transform, ...]
) -> tuple[int, Array]:
    """Return how many rows have the view, and the sums of its columns after these transforms."""
    summing = _after(ColumnSums({view: passes.all_widths[view]}), view, transforms)
    return passes.run(summing, "Summing columns", [view])[view]


def _after(reduction: Any, view: str, transforms: tuple[Transform, ...]) -> Any:
    return after_preprocessing(reduction, Preprocessing({view: transforms} if transforms else {}))
