"""The figures and tables of a report, and the page that holds them."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined

from mvdist.data.base import Corpus
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError, quietly
from mvdist.inference.finding import Finding
from mvdist.metrics.accuracy import UNDECIDED
from mvdist.metrics.evaluate import evaluate
from mvdist.metrics.inputs import Model
from mvdist.metrics.row_sample import sample_rows
from mvdist.model.classifier import Classifier
from mvdist.model.display import as_text, fit_notes, view_settings
from mvdist.model.review.pairs import training_by_pair
from mvdist.model.review.private import private_components, views_by_component
from mvdist.model.review.summary import notes_on
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting import plot_fit, plot_rows
from mvdist.reporting.pictures import Picture, picture
from mvdist.reporting.report_columns import DETAILED_VIEWS, column_parts
from mvdist.reporting.retrieval_lead import retrieval_headline
from mvdist.reporting.view_overlaps import count_overlaps
from mvdist.version import __version__

# By this, a later report knows that it may replace the file.
MARKER = '<meta name="generator" content="mvdist report">'

_SHOWN_CLASSES = 20
_RETRIEVAL_QUERIES = 2000


def page(
    model: Model, corpus: Corpus, rows: RowsInMemory, finding: Finding, title: str | None
) -> str:
    """Return the HTML. Its plots show `rows`, which are a sample of the corpus."""
    with quietly():
        if isinstance(model, Classifier):
            parts = _classifier_parts(model, rows, finding)
        else:
            parts = _space_parts(model, finding)
        parts |= _score_parts(model, rows, finding)
        overlap, (kinds, n_counted) = None, count_overlaps(corpus)
        if len(kinds) > 1:
            draw = partial(plot_rows.overlap_bars, corpus, kinds, n_counted)
            caption = "How many rows have each combination of views"
            overlap = picture(draw, caption, 0.7 + 0.35 * min(len(kinds), 12))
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
        notes=fit_notes(model.fitted_) if isinstance(model, Classifier) else notes_on(model),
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
        "retrieval_lead": None,
        "private": {},
        "learnt": model.summary().drop("cautions", errors="ignore"),
        "confusion": None
        if confusion is None or max(confusion.shape) > _SHOWN_CLASSES
        else confusion,
        "classes": classes,
        "answers": answers.where(answers.notna(), UNDECIDED).value_counts(),
    }


def _space_parts(model: SharedSpace, finding: Finding) -> dict[str, Any]:
    parts: dict[str, Any] = dict.fromkeys(("correlations", "retrieval", "retrieval_lead", "path"))
    parts["views_with"] = views_by_component(model.fitted_)
    parts["private"] = private_components(model.fitted_)
    if not model.n_components_:
        return parts
    if finding.components is not None:
        caption = "Training against held-out correlations, with 95% intervals"
        caption += ", as means over the pairs of views" * (finding.pairs is not None)
        parts["correlations"] = picture(
            partial(plot_fit.correlations, model, finding), caption, 3.2
        )
        parts["retrieval"] = _retrieval(finding)
        parts["retrieval_lead"] = retrieval_headline(model.fitted_, parts["retrieval"])
    if model.fitted_.shrinkage_path:
        caption = "The shrinkage path, on the fit's own folds. A ring marks the choice"
        parts["path"] = picture(partial(plot_fit.shrinkage_path, model), caption, 3)
    return parts


def _score_parts(model: Model, rows: RowsInMemory, finding: Finding) -> dict[str, Any]:
    """Return the pictures of the rows' scores and of the columns, if the model has scores."""
    parts: dict[str, Any] = {"scatters": [], "details": []}
    model = getattr(model, "space_", None) or model
    if not (isinstance(model, SharedSpace) and model.n_components_):
        return parts
    return (
        parts | {"scatters": _scatters(model, rows, finding)} | column_parts(model, rows, finding)
    )


def _retrieval(finding: Finding) -> pd.DataFrame | None:
    fold = finding.folds[0]
    if not fold.model.n_components_:
        return None
    return evaluate(fold.model, fold.rows, k=(1, 10), n_queries=_RETRIEVAL_QUERIES).retrieval


def _scatters(model: SharedSpace, rows: RowsInMemory, finding: Finding) -> list[Picture]:
    are_new = bool(finding.folds) and not finding.n_refits
    kind = "held-out rows" if are_new else "the rows given. Training rows look tidier than new ones"
    views = list(model.fitted_.scorer(rows).maps)
    rows = finding.folds[0].rows if are_new else rows
    shown = [view for view in rows.views if view not in views[DETAILED_VIEWS:]]
    private = private_components(model.fitted_)
    first = next((at for at in range(model.n_components_) if at + 1 not in private), None)
    held_out = {} if are_new else _held_out_by_pair(model, finding, views, first or 0)
    some = sample_rows(rows, shown, plot_rows.MOST_POINTS)
    draw = partial(plot_rows.score_panels, model, some, first or 0, held_out)
    caption = f"The first {'shared ' * bool(private)}component in each pair of views, for {kind}"
    size = plot_rows.panels_size(min(len(views), DETAILED_VIEWS))[::-1] if len(views) > 2 else [3.6]
    drawn = [picture(draw, caption, *size)] if len(views) > 1 and first is not None else []
    of_first_view = np.flatnonzero(model.fitted_.has_components()[views[0]])[:2].tolist()
    if len(of_first_view) > 1:
        # There may be no row with the first view, or with any confounds too.
        with suppress(InputError):
            caption = f"The first two components in one view, for {kind}"
            drawn.append(
                picture(
                    partial(plot_rows.scores, model, rows, components=tuple(of_first_view)),
                    caption,
                    3.6,
                )
            )
    return drawn


def _held_out_by_pair(
    model: SharedSpace, finding: Finding, views: list[str], component: int
) -> dict[Any, float]:
    """Return a component's held-out correlation for each pair of views that has one."""
    if model.fitted_.is_joint:
        # The panels show two views' scores, whose correlation the finding is not about.
        return {}
    if finding.pairs is not None:
        # The finding turns a pair that runs backwards, and the panels do not.
        training = training_by_pair(model.fitted_)
        held_out: Any = finding.pairs.xs(component + 1, level="component")["held_out"].dropna()
        return {
            pair: -value if training[pair][component] < 0 else value
            for pair, value in held_out.items()
        }
    if finding.components is not None and len(views) == 2:
        return {tuple(views): finding.components["held_out"].iloc[component]}
    # The finding of a classifier has no correlations, but its refits have scores.
    by_fold = [
        plot_rows.scores_by_view(fold.model.space_, fold.rows, component)
        .corr(min_periods=3)
        .stack()
        for fold in finding.folds
        if hasattr(fold.model, "space_")
    ]
    return pd.concat(by_fold, axis=1).mean(axis=1).dropna().to_dict() if by_fold else {}


def _fixed(value: float, digits: int = 2) -> str:
    return "-" if pd.isna(value) else f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _pvalue(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"
