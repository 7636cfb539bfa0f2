"""The report on a registry's version, on the rows that retraining held out."""

import os
from functools import partial
from typing import Any

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views
from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.inference.finding import Finding
from mvdist.inference.held_out_folds import why_not_held_out
from mvdist.ingestion.quarantine import without_quarantined
from mvdist.lifecycle.held_out_figures import FEWEST_HELD_OUT
from mvdist.lifecycle.holdout import Holdout
from mvdist.lifecycle.registry import Registry
from mvdist.lifecycle.saved_models import load_model
from mvdist.metrics.inputs import model_corpus
from mvdist.metrics.row_sample import sample_rows
from mvdist.model.estimator import Estimator
from mvdist.reporting.report import ReportFile
from mvdist.reporting.report_page import default_title
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import require


def report_version(
    registry: PathLike,
    corpus: PathLike | Views,
    path: PathLike | None = None,
    *,
    version: int | None = None,
    ordered: bool | None = None,
    held_out: bool = False,
    title: str | None = None,
    overwrite: bool = False,
) -> Finding:
    """Write the HTML report on a registry's version, as `report` does for a model.

    The version is judged on the rows that `retrain` held out, and never on its training rows or
    quarantined ones. With fewer than 50 such rows, or if regressed batches tie them to the others,
    it is refitted on folds of all the rows.

    Parameters
    ----------
    registry : str or Path
        The registry's folder or URL.
    corpus : str, Path, Corpus, list or dict
        The corpus that it was trained on or its path, or other rows with its views.
    path : str or Path, optional
        The `.html` file to write. By default it goes into the version's folder, and is pruned with
        it.
    version : int, optional
        The version. By default it is the current one.
    ordered : bool, optional
        Whether the rows are a series. By default as `retrain` was told, or they are inspected.
    held_out : bool, default=False
        Vouch that the rows are new, where the model cannot tell.
    title : str, optional
        The page's title. By default it names the method, the views and the version.
    overwrite : bool, default=False
        Whether to replace an earlier report at that path.

    Returns
    -------
    Finding
        What the page concludes.

    Raises
    ------
    InputError
        If there is no such version, or the file exists and may not be replaced.

    Examples
    --------
    >>> finding = mvdist.report_version("models", "corpus.zarr", "latest.html")  # doctest: +SKIP
    """
    root = Location.of(registry)
    require(root, "registry")
    entry = Registry.read(root).version(version)
    target = ReportFile(root / entry.folder / "report.html" if path is None else path, overwrite)
    model = load_model(registry, entry.number)
    views = open_corpus(corpus) if isinstance(corpus, str | os.PathLike) else corpus
    given = _without_quarantine(model_corpus(model, views))
    rows, vouched = _rows_to_judge(model, given, entry.record, held_out)
    title = title or f"{default_title(model)}, version {entry.number}"
    return target.write(model, given, rows, vouched, title, ordered)


def _without_quarantine(rows: Corpus) -> Corpus:
    return (
        without_quarantined(rows, GateDecisions.read(rows.root))
        if isinstance(rows, StoredCorpus)
        else rows
    )


def _rows_to_judge(
    model: Estimator, corpus: Corpus, record: dict[str, Any], given_as_new: bool
) -> tuple[RowsInMemory, str | None]:
    """Return a sample to judge the version on, and a clause on why it counts as held out, if so."""
    sample = partial(sample_rows, corpus, list(model.views_))
    claim = "that were given as held out" if given_as_new else None
    places = [(origin or {}).get("path") for origin in (corpus.origin(), record.get("corpus"))]
    # Which rows were held out follows from a hash of all their views, and of their groups.
    has_share = bool(record.get("holdout")) and corpus.views.keys() == model.views_.keys()
    is_the_same = has_share and places[0] == places[1] and corpus.views == model.views_
    everything = None if is_the_same and places[0] else sample()
    if everything is not None and not (
        has_share and why_not_held_out(model, everything, given_as_new)
    ):
        return everything, claim
    if (holdout := Holdout.of_version(record, model)) and holdout.is_independent:
        rows = sample(keep=holdout.is_held_out)
        if len(rows) >= FEWEST_HELD_OUT and not why_not_held_out(model, rows, is_the_same):
            return rows, "that retraining held out"
    return sample() if everything is None else everything, None
