"""One self-contained HTML page on a fitted model."""

from dataclasses import replace
from functools import partial
from typing import Any

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.inference.finding import Finding, find_in
from mvdist.metrics.row_sample import RowsAtHand, sample_rows
from mvdist.model.estimator import Estimator
from mvdist.model.parameters import one_of
from mvdist.model.tables import check_target, write_whole
from mvdist.reporting.plot_inputs import given_rows
from mvdist.reporting.report_page import MARKER, page
from mvdist.storage.location import Location, PathLike


def report(
    model: Estimator,
    views: Views,
    path: PathLike,
    y: Any = None,
    *,
    groups: Any = None,
    held_out: bool = False,
    title: str | None = None,
    overwrite: bool = False,
) -> Finding:
    """Write an HTML page that leads with what holds on held-out rows, and return that finding.

    New rows are judged as they are. If the model may have seen them, the method is fitted again
    on folds of them, up to five times. Of many rows, a sample is used.

    Parameters
    ----------
    views, y, groups : as for `fit`
    path : ends in .html. An earlier report there is replaced; any other file only if `overwrite`.
    held_out : vouch that these rows and their groups were not in the training set, where the model
        cannot tell. Rows that it recognises never count as held out.
    title : of the page; by default, the method and the views
    """
    corpus, target = given_rows(model, views, y, groups), ReportFile(path, overwrite)
    vouched = "that were given as held out" if one_of(True, False)("held_out", held_out) else None
    return target.write(model, corpus, sample_rows(corpus, list(model.views_)), vouched, title)


class ReportFile:
    """A path that is checked before the work starts."""

    def __init__(self, path: PathLike | Location, overwrite: bool) -> None:
        self._target, self._overwrite = Location.of(path), overwrite
        check_target(self._target, "report", ("html", "htm"), self._may_replace())

    def write(
        self, model: Any, corpus: Corpus, rows: RowsAtHand, vouched: str | None, title: str | None
    ) -> Finding:
        finding = find_in(model, rows, vouched)
        content = page(model, corpus, rows, finding, title).encode(errors="backslashreplace")
        writers = dict.fromkeys(("html", "htm"), partial(_write, content))
        write_whole(self._target, "report", writers, self._may_replace())
        return replace(finding, path=str(self._target))

    def _may_replace(self) -> bool:
        if self._overwrite or not self._target.is_file():
            return self._overwrite
        filesystem, path = self._target.resolve()
        return MARKER.encode() in filesystem.cat_file(path, 0, 200)


def _write(content: bytes, draft: Location) -> None:
    draft.write(content)
