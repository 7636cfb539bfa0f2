"""What a fitted model shows in a notebook. It reads no rows."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import pandas as pd

from mvdist.model.fitted import FittedModel
from mvdist.model.review.cautions import describe_cautions

# Fitted attributes that hold one value a view, and their headings.
PER_VIEW = {
    "ranks_": "rank",
    "n_landmarks_": "landmarks",
    "gamma_": "gamma",
    "scale_": "scale",
    "shrinkage_": "shrinkage",
    "penalty_": "penalty",
    "n_clusters_": "clusters",
}
_SHOWN_ROWS = 12


def view_settings(fitted: FittedModel) -> pd.DataFrame:
    """Return each view's width, and what was given or chosen for it."""
    state = fitted.state()
    columns: dict[str, Any] = {"columns": {view: spec.width for view, spec in fitted.views.items()}}
    for name, heading in PER_VIEW.items():
        if isinstance(values := state.get(name), Mapping):
            columns[heading] = {view: values.get(view) for view in fitted.views}
    if fitted.preprocessing:
        columns["preprocess"] = dict.fromkeys(fitted.views) | fitted.preprocessing.names()
    return pd.DataFrame(columns, dtype=object)


def fit_notes(fitted: FittedModel) -> list[str]:
    """Return sentences on what ties the rows together, on the figures, and on any cautions."""
    design = fitted.design.describe() if fitted.design else []
    cautions = describe_cautions(fitted.details.get("cautions", ()))
    return [*design, *fitted.describe_figures(), *cautions]


def notes_as_html(notes: Iterable[str]) -> str:
    """Return a paragraph for each sentence, which a notebook will not typeset as mathematics."""
    return "".join(f'<p class="tex2jax_ignore mathjax_ignore">{escape(note)}</p>' for note in notes)


def as_text(value: Any) -> str:
    """Return a value, or a list or dict of values, in a short form for a table."""
    if isinstance(value, Mapping):
        value = [f"{name}: {as_text(entry)}" for name, entry in value.items()]
    if isinstance(value, list | tuple):
        rest = f" and {len(value) - 30:,} more" if len(value) > 30 else ""
        return ", ".join(map(as_text, value[:30])) + rest
    if isinstance(value, float):
        return "-" if value != value else f"{value:.3g}"
    return "-" if value is None else str(value)


class Displayed:
    """Shows a fitted estimator as tables. An unfitted one keeps scikit-learn's diagram."""

    fitted_: Any
    n_rows_: int

    def _tables(self) -> dict[str, Any]:
        """Return the DataFrames and Series to show, by caption."""
        return {"Views": view_settings(self.fitted_)}

    def _notes(self) -> list[str]:
        """Return the sentences to show below the tables."""
        return fit_notes(self.fitted_)

    @property
    def _repr_html_(self) -> Any:
        unfitted: Any = super()
        return self._fitted_html if hasattr(self, "views_") else unfitted._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        html = getattr(self, "_repr_html_", None)
        return {"text/plain": repr(self)} | ({"text/html": html()} if html else {})

    def _fitted_html(self) -> str:
        parts = [f"<p><code>{escape(repr(self))}</code> fitted to {self.n_rows_:,} rows</p>"]
        for caption, table in self._tables().items():
            cells = pd.DataFrame(table).head(_SHOWN_ROWS).astype(object).map(as_text)
            if len(table) > _SHOWN_ROWS:
                caption += f" (the first {_SHOWN_ROWS} of {len(table):,})"
            html = cells.to_html(header=table.ndim == 2, border=0, escape=True)
            parts.append(f"<p><b>{escape(caption)}</b></p>{html}")
        parts.append(notes_as_html(self._notes()))
        # Without these classes, a notebook would typeset what lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
