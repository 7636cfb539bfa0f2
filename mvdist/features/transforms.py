"""The usual transforms of counts, text and compositions. Each maps a view's rows, one by one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, Matrix, dense, reciprocal
from mvdist.records import storable


class Transform(ABC):
    """A function from float64 rows (rows, columns), which it leaves unchanged, to as many columns.

    Attributes
    ----------
    name : what `preprocess=` calls it
    keeps_sparse : whether sparse rows give sparse rows
    """

    name: ClassVar[str]
    keeps_sparse: ClassVar[bool] = True

    @property
    def needs(self) -> Literal["any", "non-negative", "positive"]:
        """The values for which it is defined."""
        return "non-negative"

    @abstractmethod
    def __call__(self, rows: Matrix) -> Matrix: ...


@storable("log1p")
@dataclass(frozen=True)
class Log1p(Transform):
    """log(1 + x)."""

    name = "log1p"

    def __call__(self, rows: Matrix) -> Matrix:
        return rows.log1p() if sparse.issparse(rows) else np.log1p(rows)


@storable("log_normalize")
@dataclass(frozen=True)
class LogNormalize(Transform):
    """log(1 + x), after each row is scaled to sum to `total`. A row of zeros stays so."""

    total: float = 1e4

    name = "log_normalize"

    def __call__(self, rows: Matrix) -> Matrix:
        return Log1p()(_times_rows(rows, self.total * reciprocal(rows.sum(axis=1))))


@storable("unit_length")
@dataclass(frozen=True)
class UnitLength(Transform):
    """Each row divided by its Euclidean length. A row of zeros stays so."""

    name = "unit_length"
    needs = "any"

    def __call__(self, rows: Matrix) -> Matrix:
        return _times_rows(rows, reciprocal(np.sqrt((rows * rows).sum(axis=1))))


@storable("occurrence")
@dataclass(frozen=True)
class Occurrence(Transform):
    """1 where a count is above zero, and 0 elsewhere."""

    name = "binary"

    def __call__(self, rows: Matrix) -> Matrix:
        return (rows > 0).astype(np.float64)


@storable("tfidf")
@dataclass(frozen=True)
class Tfidf(Transform):
    """Counts times their columns' inverse document frequencies `idf`, at unit length."""

    idf: Array

    name = "tfidf"

    @classmethod
    def of(cls, n_rows: int, n_occurrences: Array) -> "Tfidf":
        """Smooth the frequencies as if one more document had every word."""
        return cls(1 + np.log((1 + n_rows) / (1 + n_occurrences)))

    def __call__(self, rows: Matrix) -> Matrix:
        weighted = rows @ sparse.diags_array(self.idf) if sparse.issparse(rows) else rows * self.idf
        return UnitLength()(weighted)


@storable("centred_log_ratio")
@dataclass(frozen=True)
class CentredLogRatio(Transform):
    """log(x + `pseudocount`), less its mean over the row (Aitchison)."""

    pseudocount: float = 0.0

    name = "clr"
    keeps_sparse = False

    @property
    def needs(self) -> Literal["non-negative", "positive"]:
        return "non-negative" if self.pseudocount else "positive"

    def __call__(self, rows: Matrix) -> Array:
        logs = np.log(dense(rows) + self.pseudocount)
        logs -= logs.mean(axis=1, keepdims=True)
        return logs


@storable("pearson_residuals")
@dataclass(frozen=True)
class PearsonResiduals(Transform):
    """(x - m) / sqrt(m + m² / `theta`), cut off at ±`limit` (Lause, Berens and Kobak, 2021).

    The expected count m is the row's total times the column's share of all training counts, from
    `shares`. Where m is 0, so is the residual.
    """

    shares: Array
    limit: float
    theta: float = 100.0

    name = "pearson_residuals"
    keeps_sparse = False

    @classmethod
    def of(cls, n_rows: int, sums: Array, theta: float = 100.0) -> "PearsonResiduals":
        return cls(sums / (sums.sum() or 1), float(np.sqrt(n_rows)), theta)

    def __call__(self, rows: Matrix) -> Array:
        expected = np.outer(rows.sum(axis=1), self.shares)
        residuals: Array = np.subtract(dense(rows), expected, dtype=np.float64)
        residuals *= reciprocal(np.sqrt(expected * (1 + expected / self.theta)))
        return residuals.clip(-self.limit, self.limit, out=residuals)


def _times_rows(rows: Matrix, factors: Array) -> Matrix:
    if not sparse.issparse(rows):
        return rows * factors[:, None]
    cells = rows.data * np.repeat(factors, np.diff(rows.indptr))
    return sparse.csr_array((cells, rows.indices, rows.indptr), rows.shape)
