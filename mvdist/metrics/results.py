"""What `evaluate` returns."""

from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from mvdist.metrics.train_overlap import seen_note


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A model's figures on some rows, each beside its chance level.

    Attributes
    ----------
    seen : the share of the rows that were in the training set, or None if the model cannot tell
    related : the same for the rows' groups; None without groups
    correlations : for each pair of views (`first`, `second`) and `component`, the `correlation`
        over so many `rows`. Unrelated scores exceed `chance` one time in twenty.
    retrieval : from `source` to `target`, each `measure`'s `value`. `chance` is a random order's.
    similarity : what the retrieval ranked by
    accuracy : a classifier's measures, as `value` and `chance`, by name
    confusion : its counts, with a row for each label and a column for each prediction

    Those that do not apply to the model are None.
    """

    method: str
    n_rows: int
    seen: float | None
    related: float | None
    correlations: pd.DataFrame | None = None
    retrieval: pd.DataFrame | None = None
    similarity: str | None = None
    accuracy: pd.DataFrame | None = None
    confusion: pd.DataFrame | None = None

    @property
    def note(self) -> str | None:
        """What to know of the rows before trusting the figures."""
        return seen_note(self.seen, self.related)

    def tables(self) -> dict[str, pd.DataFrame]:
        names = ("correlations", "retrieval", "accuracy", "confusion")
        tables = {name: getattr(self, name) for name in names}
        return {name: own for name, own in tables.items() if own is not None and len(own)}

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as JSON takes them."""
        facts = {
            name: getattr(self, name)
            for name in ("method", "n_rows", "seen", "related", "similarity")
        }
        for name, table in self.tables().items():
            if name == "confusion":
                facts[name] = table.to_dict("split")
            else:
                facts[name] = table.reset_index(drop=not table.index.name).to_dict("records")
        return facts

    def __repr__(self) -> str:
        parts = [
            f"{name.capitalize()}:\n{table.to_string(**_style(table))}"
            for name, table in self.tables().items()
        ]
        return "\n\n".join([self._heading(), *parts])

    def _repr_html_(self) -> str:
        parts = [
            f"<h4>{name.capitalize()}</h4>{table.to_html(**_style(table))}"
            for name, table in self.tables().items()
        ]
        return "".join([f"<p>{escape(self._heading())}</p>", *parts])

    def _heading(self) -> str:
        return " ".join(filter(None, [f"{self.method} on {self.n_rows:,} rows.", self.note]))


def _style(table: pd.DataFrame) -> dict[str, Any]:
    return {"index": table.index.name is not None, "float_format": "{:.4f}".format}
