"""How the results of tests and intervals print, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from html import escape

import numpy as np
import pandas as pd

from mvdist.linalg.covariance import Array
from mvdist.model.parameters import number

_MOST_ROWS = 30
share = number("between 0 and 1", lambda value: 0 < value < 1)


class Printed(ABC):
    @abstractmethod
    def _parts(self) -> list[str | pd.DataFrame]:
        """Lines and tables."""

    def __repr__(self) -> str:
        return "\n".join(
            part
            if isinstance(part, str)
            else part.reset_index().to_string(index=False, float_format=_short, max_rows=_MOST_ROWS)
            for part in self._parts()
        )

    def _repr_html_(self) -> str:
        return "\n".join(
            f"<p>{escape(part)}</p>"
            if isinstance(part, str)
            else part.to_html(float_format=_short, max_rows=_MOST_ROWS)
            for part in self._parts()
        )


def components(count: int) -> pd.Index:
    return pd.RangeIndex(1, count + 1, name="component")


def leading_run(pvalues: Array, level: float) -> int:
    return int(np.logical_and.accumulate(pvalues <= share("level", level)).sum())


def _short(value: float) -> str:
    return f"{value:.4g}"
