"""`report`: one self-contained HTML page on a fitted model."""

from dataclasses import replace
from typing import Any

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.inference.finding import Finding, find_in
from mvdist.metrics.inputs import Model, as_judged, model_corpus
from mvdist.metrics.row_sample import sample_rows
from mvdist.model.parameters import one_of
from mvdist.model.tables import check_target, write_whole
from mvdist.reporting.report_page import MARKER, default_title, page
from mvdist.storage.location import Location, PathLike


def report(
    model: Model,
    views: Views,
    path: PathLike,
    y: Any = None,
    *,
    groups: Any = None,
    ordered: bool | None = None,
    held_out: bool = False,
    title: str | None = None,
    overwrite: bool = False,
) -> Finding:
    """Write an HTML page that leads with what holds on held-out rows, and return that finding.

    New rows are judged as they are. If the model may have been trained on them, the method is
    fitted again on folds of them, up to five times. Of many rows, a sample is used.

    Parameters
    ----------
    model : estimator
        A fitted shared space or classifier.
    views : list, dict or Corpus
        The rows to judge it on, in any form that `fit` takes.
    path : str or Path
        Ends in `.html`. An earlier report there is replaced.
    y : array (rows,), or a list or dict with one for each view, optional
        Labels. They judge a classifier, and colour a shared space's plots.
    groups : array (rows,) or Series, optional
        Equal for rows that are not independent. A corpus has its own labels and groups.
    ordered : bool, optional
        True if the rows are a series, and False if their order means nothing. By default the
        rows are inspected.
    held_out : bool, default False
        Vouches that these rows and their groups were not in the training set, where the model
        cannot tell. Rows that it recognises never count as held out.
    title : str, optional
        Of the page. By default, the method and the views.
    overwrite : bool, default False
        Whether a file that is not a report may be replaced.

    Returns
    -------
    Finding

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from mvdist import RidgeCCA
    >>> top, bottom = load_digits().data[:, :32], load_digits().data[:, 32:]
    >>> model = RidgeCCA(1).fit([top[::2], bottom[::2]])
    >>> report(model, [top[1::2], bottom[1::2]], "digits.html").n_holding  # doctest: +SKIP
    1
    """
    corpus, target = model_corpus(model, views, y, groups), ReportFile(path, overwrite)
    vouched = "that were given as held out" if one_of(True, False)("held_out", held_out) else None
    rows = sample_rows(corpus, list(model.views_))
    return target.write(model, corpus, rows, vouched, title, ordered)


class ReportFile:
    """The path of a report, which is checked before the work starts."""

    def __init__(self, path: PathLike | Location, overwrite: bool) -> None:
        self._target, self._overwrite = Location.of(path), overwrite
        check_target(self._target, "report", ("html", "htm"), self._may_replace())

    def write(
        self,
        model: Model,
        corpus: Corpus,
        rows: RowsInMemory,
        vouched: str | None,
        title: str | None,
        ordered: bool | None = None,
    ) -> Finding:
        """Judge the model on `rows`, a sample of the corpus, and write the page."""
        title = title or default_title(model)
        model, rows = as_judged(model, rows)
        finding = find_in(model, rows, vouched, ordered)
        content = page(model, corpus, rows, finding, title).encode(errors="backslashreplace")
        writers = dict.fromkeys(("html", "htm"), lambda draft: draft.write(content))
        write_whole(self._target, "report", writers, self._may_replace())
        return replace(finding, path=str(self._target))

    def _may_replace(self) -> bool:
        if self._overwrite or not self._target.is_file():
            return self._overwrite
        filesystem, path = self._target.resolve()
        return MARKER.encode() in filesystem.cat_file(path, 0, 200)
