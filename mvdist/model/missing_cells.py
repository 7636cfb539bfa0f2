"""Which views of a fit may have single missing cells, and the refusal of the others."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.rows import WAYS_WITH_MISSING_CELLS
from mvdist.errors import InputError, listing
from mvdist.model.preprocess import FILL, Steps, checked_steps, take_missing_cells
from mvdist.model.tags import Tags

if TYPE_CHECKING:
    from mvdist.model.estimator import Estimator


def missing_cell_views(views: Collection[str], steps: Steps, tags: Tags) -> tuple[str, ...]:
    """Return the `views` whose missing cells a step fills or the method models."""
    return tuple(
        view
        for view in views
        if FILL in (of_view := steps.get(view, ()))
        or (tags.missing_cells and take_missing_cells(of_view))
    )


def for_fit(estimator: "Estimator[Any]", corpus: Corpus, confounds: str | None) -> Corpus:
    """Return the corpus with its NaN cells let through wherever the estimator can take them.

    Files opened with `missing="mean"` are filled as they are read. That mean is the wrong one under
    a transform or with confounds, so there the cells are let through too, for `with_fills`.
    """
    views = [view for view in corpus.views if view != confounds]
    steps, tags = checked_steps(getattr(estimator, "preprocess", None), views), estimator.tags
    unfilled = [view for view in views if view in steps or confounds]
    _refuse_stored_means([view for view in corpus.check_filling() if view in unfilled])
    return corpus.with_missing_cells(missing_cell_views(views, steps, tags), unfilled)


def _refuse_stored_means(views: list[str]) -> None:
    """Such cells are all off in the same way, so rows that have them in two views would agree."""
    if len(views) > 1:
        raise InputError(
            f"the views {listing(views)} have means in their empty cells, and with confounds or "
            "preprocess those can make unrelated views agree; read the files, or ingest them into "
            "a new corpus with --missing keep, and fit with the step 'fill' in preprocess"
        )


def with_fills(steps: Steps, views: Mapping[str, ViewSpec]) -> Steps:
    """Return the steps, with a fill at the end wherever `missing="mean"` asked for one."""
    asked = [view for view, spec in views.items() if spec.missing_cells == "mean"]
    earlier = {view: steps.get(view, ()) for view in asked}
    return steps | {
        view: (*of_view, FILL)
        for view, of_view in earlier.items()
        if FILL not in of_view and take_missing_cells(of_view)
    }


def refuse_missing_cells(
    views: Mapping[str, ViewSpec], accepted: Collection[str], confounds: str | None = None
) -> None:
    """Raise if a view has missing cells and is not among those `accepted`."""
    for view, spec in views.items():
        if spec.missing_cells and view == confounds:
            raise InputError(
                f"the confounds {view!r} have missing cells; fill them in, or read them with "
                f"--missing {view}=absent, which leaves out those rows"
            )
        if spec.missing_cells and view not in accepted:
            raise InputError(
                f"view {view!r} has missing cells; {WAYS_WITH_MISSING_CELLS}, or their rows with "
                "--missing absent. Of the other steps of preprocess, only log1p takes them"
            )
