"""The figures and tables of a report, and the page that holds them."""

import base64
import io
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from mvdist.data.base import Corpus
from mvdist.errors import InputError
from mvdist.inference.finding import Finding
from mvdist.inference.held_out_folds import quietly
from mvdist.metrics.accuracy import UNDECIDED
from mvdist.metrics.evaluate import evaluate
from mvdist.metrics.inputs import Model
from mvdist.metrics.row_sample import RowsInMemory
from mvdist.model.classifier import Classifier
from mvdist.model.display import as_text, view_settings
from mvdist.model.interpreting import largest
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting import plot_fit, plot_rows
from mvdist.reporting.plot_loadings import loading_bars, loading_circle
from mvdist.reporting.view_overlaps import count_overlaps
from mvdist.version import __version__

# By this, a later report knows that it may replace the file.
MARKER = '<meta name="generator" content="mvdist report">'

_DETAILED_COMPONENTS = 3
_DETAILED_VIEWS = 6
_TOP_LOADINGS = 10
_SHOWN_CLASSES = 20
_RETRIEVAL_QUERIES = 2000
_INCHES, _DOTS = 4.8, 170


class Picture(NamedTuple):
    png: str
    caption: str


def page(
    model: Model, corpus: Corpus, rows: RowsInMemory, finding: Finding, title: str | None
) -> str:
    """Return the HTML. Its plots show `rows`, which are a sample of the corpus."""
    with quietly():
        if isinstance(model, Classifier):
            parts = _classifier_parts(model, rows, finding)
        else:
            parts = _space_parts(model, rows, finding)
        overlap, (kinds, n_counted) = None, count_overlaps(corpus)
        if len(kinds) > 1:
            draw = partial(plot_rows.overlap_bars, corpus, kinds, n_counted)
            caption = "How many rows have each combination of views"
            overlap = _picture(draw, caption, 0.7 + 0.35 * min(len(kinds), 12))
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"text": as_text, "fixed": _fixed, "pvalue": _pvalue}
    template = files("mvdist.reporting").joinpath("report.html.j2").read_text("utf-8")
    return environment.from_string(template).render(
        title=title or default_title(model),
        finding=finding,
        model=model,
        is_classifier=isinstance(model, Classifier),
        settings=view_settings(model.fitted_),
        overlap=overlap,
        source=corpus.origin(),
        written=f"mvdist {__version__}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        **parts,
    )


def default_title(model: Model) -> str:
    """Return the method and its views, in words."""
    *others, last = (view for view in model.views_ if view != model.fitted_.confounds)
    return f"{type(model).__name__} of {', '.join(others)} and {last}"


def _classifier_parts(model: Classifier, rows: RowsInMemory, finding: Finding) -> dict[str, Any]:
    confusion, classes = finding.confusion, None
    if confusion is not None:
        hits = [row.get(label, 0) for label, row in confusion.iterrows()]
        classes = pd.DataFrame({"rows": confusion.sum(axis=1), "hits": hits})
    answers = pd.Series(model.fitted_.decider(rows).labels(rows.block), dtype=object)
    return {
        "learnt": model.summary(),
        "confusion": None
        if confusion is None or max(confusion.shape) > _SHOWN_CLASSES
        else confusion,
        "classes": classes,
        "answers": answers.where(answers.notna(), UNDECIDED).value_counts(),
    }


def _space_parts(model: SharedSpace, rows: RowsInMemory, finding: Finding) -> dict[str, Any]:
    parts: dict[str, Any] = dict.fromkeys(("correlations", "retrieval", "shares", "circle", "path"))
    parts |= {"scatters": [], "details": []}
    if not model.n_components_:
        return parts
    if finding.components is not None:
        caption = "Training against held-out correlations, with 95% intervals"
        parts["correlations"] = _picture(
            partial(plot_fit.correlations, model, finding), caption, 3.2
        )
        parts["retrieval"] = _retrieval(finding)
    if model.fitted_.shrinkage_path:
        caption = "The shrinkage path, on the fit's own folds. A ring marks the choice"
        parts["path"] = _picture(partial(plot_fit.shrinkage_path, model), caption, 3)
    return (
        parts | {"scatters": _scatters(model, rows, finding)} | _loading_parts(model, rows, finding)
    )


def _retrieval(finding: Finding) -> pd.DataFrame | None:
    fold = finding.folds[0]
    if not fold.model.n_components_:
        return None
    return evaluate(fold.model, fold.rows, k=(1, 10), n_queries=_RETRIEVAL_QUERIES).retrieval


def _scatters(model: SharedSpace, rows: RowsInMemory, finding: Finding) -> list[Picture]:
    are_new = finding.components is not None and not finding.n_refits
    kind = "held-out rows" if are_new else "the rows given. Training rows look tidier than new ones"
    views = list(model.fitted_.scorer(rows).maps)
    draw = partial(plot_rows.scores, model, finding.folds[0].rows if are_new else rows)
    across = partial(draw, view=(views[0], views[1]), components=0)
    pictures = [(across, f"The first component in two views, for {kind}")]
    if model.n_components_ > 1:
        pictures.append((draw, f"The first two components in one view, for {kind}"))
    drawn = []
    for plot, caption in pictures:
        # There may be no row with both views, or with any confounds too.
        with suppress(InputError):
            drawn.append(_picture(plot, caption, 3.6))
    return drawn


def _loading_parts(model: SharedSpace, rows: RowsInMemory, finding: Finding) -> dict[str, Any]:
    """Return the loadings of the components that hold: the fit's own, if it has them."""
    given = None if model.fitted_.structure else rows
    if given is not None and len(given) < 3:
        return {}
    loadings = dict(list(model.loadings(given).items())[:_DETAILED_VIEWS])
    holds = np.zeros(model.n_components_, bool)
    if finding.components is not None:
        holds = finding.components["holds"].to_numpy()
    shown = np.flatnonzero(holds)[:_DETAILED_COMPONENTS].tolist() or [0]
    details = [
        (number, holds[number], [_bars(table, view, number) for view, table in loadings.items()])
        for number in shown
    ]
    circle = None
    if model.n_components_ > 1:
        axes = (shown[0], shown[1]) if len(shown) > 1 else (0, max(1, shown[0]))
        caption = "The correlation circle: columns that point the same way go together"
        circle = _picture(lambda ax: loading_circle(loadings, axes, 6, ax), caption, 4.2)
    shares = model.summary(given).drop(columns="correlation", level=0)
    return {"details": details, "circle": circle, "shares": shares, "of_training": given is None}


def _bars(table: pd.DataFrame, view: str, component: int) -> tuple[str, Picture, pd.Series]:
    top = largest(table[component], _TOP_LOADINGS)
    draw = partial(loading_bars, table, view, component, _TOP_LOADINGS)
    caption = f"The largest loadings of {view} on component {component + 1}"
    return view, _picture(draw, caption, 0.8 + 0.21 * len(top)), top


def _picture(draw: Callable[..., Any], caption: str, height: float) -> Picture:
    figure, png = Figure((_INCHES, height), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(png, format="png", dpi=_DOTS, facecolor="white", metadata={"Software": None})
    return Picture(base64.b64encode(png.getvalue()).decode(), caption)


def _fixed(value: float, digits: int = 2) -> str:
    return "-" if pd.isna(value) else f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _pvalue(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"
