"""The result of `evaluate`."""

from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A model's figures on some rows, each beside its chance level. What does not apply is None.

    Attributes
    ----------
    method : str
        The model's class.
    n_rows : int
        How many rows were given, or for a classifier how many of them have a label.
    seen, related : float or None
        The share of the rows that were in the training set, and of those whose group was. None
        if the model cannot tell, or there are no groups.
    correlations : DataFrame or None
        For each pair of views (`first`, `second`) and `component`, the `correlation` over so
        many `rows`. Unrelated scores exceed `chance` one time in twenty. `training` is the
        same pair's on the training rows.
    retrieval : DataFrame or None
        From `source` to `target`, each `measure`'s `value` and a random order's as `chance`,
        with the numbers of `queries` and of rows in the `gallery`.
    similarity : str or None
        What the retrieval ranked by.
    accuracy : DataFrame or None
        A classifier's accuracy and balanced accuracy, as `value` and `chance`. For a continuous
        outcome, R² and the root mean squared error, beside those of its mean.
    confusion : DataFrame or None
        A classifier's counts, with a row for each label and a column for each prediction.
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
        """What to know of the rows before trusting the figures, if anything."""
        if self.seen:
            rows = _amount(self.seen)
            return f"{rows} were in the training set, so the figures flatter the model."
        if self.related:
            rows = _amount(self.related)
            return f"{rows} have relatives in the training set, which can flatter the model."
        if self.seen is None:
            return "The model cannot tell whether these rows were in its training set."
        return None

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that have any rows, by name.

        Returns
        -------
        dict of DataFrame
        """
        names = ("correlations", "retrieval", "accuracy", "confusion")
        tables = {name: getattr(self, name) for name in names}
        return {name: table for name, table in tables.items() if table is not None and len(table)}

    def to_dict(self) -> dict[str, Any]:
        """Return everything as plain values, as JSON takes them.

        Returns
        -------
        dict
        """
        names = ("method", "n_rows", "seen", "related", "similarity")
        facts = {name: getattr(self, name) for name in names}
        for name, table in self.tables().items():
            if name == "confusion":
                facts[name] = table.to_dict("split")
            else:
                facts[name] = table.reset_index(drop=not table.index.name).to_dict("records")
        return facts

    def __repr__(self) -> str:
        tables = self.tables().items()
        parts = [f"{name.capitalize()}:\n{t.to_string(**_style(t))}" for name, t in tables]
        return "\n\n".join([self._heading(), *parts])

    def _repr_html_(self) -> str:
        tables = self.tables().items()
        parts = [f"<h4>{name.capitalize()}</h4>{t.to_html(**_style(t))}" for name, t in tables]
        return "".join([f"<p>{escape(self._heading())}</p>", *parts])

    def _heading(self) -> str:
        return " ".join(filter(None, [f"{self.method} on {self.n_rows:,} rows.", self.note]))


def _amount(share: float) -> str:
    return "These rows" if share == 1 else f"About {min(max(share, 0.01), 0.99):.0%} of these rows"


def _style(table: pd.DataFrame) -> dict[str, Any]:
    return {"index": table.index.name is not None, "float_format": "{:.4f}".format}
