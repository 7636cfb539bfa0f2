"""The colours of rows by their labels, which are the same in every plot of those rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array

from mvdist.arrays import Array
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.reporting.plot_parts import COLOURS, MAIN, MUTED, colour_key


@dataclass(frozen=True)
class LabelColours:
    """Each row's label, with a colour for each of the commonest `classes`, or a numeric `scale`."""

    labels: pd.Series
    classes: dict[Any, str]
    scale: ScalarMappable | None = None

    @classmethod
    def of(cls, rows: RowsInMemory) -> "LabelColours":
        """Return the colours of these rows' labels. Many different fractions get a scale."""
        labels = pd.Series(rows.block.labels, range(rows.n_rows), object)
        counts, values = labels.value_counts(), labels.dropna().infer_objects()
        if len(counts) > len(COLOURS) and values.dtype.kind == "f":
            colours = colormaps["viridis"].with_extremes(bad=MUTED)
            return cls(labels, {}, ScalarMappable(Normalize(values.min(), values.max()), colours))
        shown = sorted(counts.index[: len(COLOURS)], key=lambda name: (isinstance(name, str), name))
        return cls(labels, dict(zip(shown, COLOURS, strict=False)))

    @property
    def has_labels(self) -> bool:
        """Whether any row has a label."""
        return bool(self.classes or self.scale)

    def of_rows(self) -> Array:
        """Return each row's colour, as (rows, 4)."""
        if self.scale:
            return self.scale.to_rgba(self.labels.to_numpy(np.float64, na_value=np.nan))
        other = MUTED if self.classes else MAIN
        return to_rgba_array([self.classes.get(name, other) for name in self.labels])

    def legend(self, ax: Axes, title: str | None = None) -> None:
        """Say beside the axes what the colours mean, if there are any labels."""
        if self.scale:
            ax.figure.colorbar(self.scale, ax=ax, label="Label")
        elif self.classes:
            entries = dict(self.classes)
            if not self.labels.isin(list(entries)).all():
                entries["(other)" if self.labels.nunique() > len(entries) else "(no label)"] = MUTED
            colour_key(ax, entries, title, loc="upper left", bbox_to_anchor=(1, 1), ncols=1)
