"""How the results of tests and intervals print, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Array
from mvdist.model.parameters import number

check_share = number("between 0 and 1", lambda value: 0 < value < 1)
_STYLE: dict[str, Any] = {"float_format": "{:.4g}".format, "max_rows": 30}


class Printed(ABC):
    """A result that shows as some lines and tables."""

    @abstractmethod
    def _parts(self) -> list[str | pd.DataFrame]:
        """Return the lines and tables, in order."""

    def __repr__(self) -> str:
        return "\n".join(
            part if isinstance(part, str) else part.reset_index().to_string(index=False, **_STYLE)
            for part in self._parts()
        )

    def _repr_html_(self) -> str:
        return "\n".join(
            f"<p>{escape(part)}</p>" if isinstance(part, str) else part.to_html(**_STYLE)
            for part in self._parts()
        )


class StepwiseTest(Printed):
    """A result with a p-value for each component, to be read from the first on."""

    pvalues: Array

    def n_significant(self, level: float = 0.05) -> int:
        """Return how many components pass before the first that does not.

        Parameters
        ----------
        level : float, default 0.05
            The largest p-value that passes.
        """
        return int(np.logical_and.accumulate(self.pvalues <= check_share("level", level)).sum())

    def _conclusion(self) -> str:
        counts = f"{self.n_significant()} of {len(self.pvalues)}"
        return f"Significant at the 5% level: {counts} components"


def component_index(count: int) -> pd.Index:
    return pd.RangeIndex(1, count + 1, name="component")
