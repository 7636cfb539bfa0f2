"""Find the values of a confound at which the views jump, as at an age of retirement.

No spline follows a jump. What it leaves is the same function of the confound in every view, which
a kernel would take for a component. Steps are added one at a time, as a regression tree splits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import chi2

from mvdist.arrays import Array, Mask, Matrix, Positions, reciprocal
from mvdist.data.block import Block
from mvdist.design.columns import basis_of, some_columns, standardised
from mvdist.features.splines import SplineBasis
from mvdist.linalg.decompositions import eigh

# A jump is sought in the leading principal components of so many of a view's columns.
_COLUMNS, _COMPONENTS = 128, 16
_MOST_STEPS, _ROWS_PER_STEP = 20, 20
# How often chance may add a step. A needless one costs only a degree of freedom.
_CHANCE = 0.01
# A step with a smaller sum of squares outside the basis than this is in the basis already.
_SPANNED = 1e-6


def with_steps(basis: SplineBasis, sample: Block, confounds: str) -> SplineBasis:
    """Return the basis with a step wherever the other views jump by more than chance allows.

    All rows of the `sample` have the confounds.
    """
    if not basis.knots:
        return basis
    scaled = basis.scaling(sample.values[confounds])
    for _ in range(min(_MOST_STEPS, len(sample) // _ROWS_PER_STEP)):
        terms = basis(sample.values[confounds])
        residuals = [
            _Residuals.of(sample.values[view], terms, present)
            for view, present in sample.present.items()
            if view != confounds and present.any()
        ]
        gain, column, threshold = max(
            _best_step(scaled, column, residuals) for column in basis.knots
        )
        n_directions = sum(view.directions.shape[1] for view in residuals)
        if not gain > chi2.isf(_CHANCE / (len(sample) * len(basis.knots)), n_directions):
            break
        basis = replace(basis, steps=(*basis.steps, (column, threshold)))
    return basis


@dataclass(frozen=True)
class _Residuals:
    """What the basis leaves of one view. The arrays are zero in rows that lack the view.

    Attributes
    ----------
    present : (rows,), which rows have the view
    span : (rows, rank), orthonormal columns that span the terms and a constant
    directions : (rows, components), the residuals' orthonormal principal components
    """

    present: Mask
    span: Array
    directions: Array

    @classmethod
    def of(cls, values: Matrix, terms: Array, present: Mask) -> "_Residuals":
        n_rows, known = int(present.sum()), basis_of(terms[present])
        columns = standardised(some_columns(values[present], _COLUMNS), known)
        if columns.shape[1] > _COMPONENTS:
            variances, axes = eigh(columns.T @ columns)
            columns = columns @ axes[:, np.argsort(variances)[-_COMPONENTS:]]

        def in_all_rows(some_rows: Array) -> Array:
            padded = np.zeros((len(present), some_rows.shape[1]))
            padded[present] = some_rows
            return padded

        span = np.column_stack([known, np.full(n_rows, n_rows**-0.5)])
        return cls(present, in_all_rows(span), in_all_rows(basis_of(columns)))

    def gains(self, order: Positions) -> Array:
        """Return for a step after each row of this `order` the score statistic, a χ² by chance."""
        spanned = np.square(np.cumsum(self.span[order], axis=0)).sum(axis=1)
        unspanned = np.cumsum(self.present[order]) - spanned
        explained = np.square(np.cumsum(self.directions[order], axis=0)).sum(axis=1)
        n_free = self.present.sum() - self.span.shape[1]
        return n_free * explained * reciprocal(unspanned * (unspanned > _SPANNED))


def _best_step(
    scaled: Array, column: int, residuals: Sequence[_Residuals]
) -> tuple[float, int, float]:
    """Return the gain, column and threshold of the step in this confound that explains most."""
    order = np.argsort(scaled[:, column])
    values = scaled[order, column]
    gains = np.sum([view.gains(order) for view in residuals], axis=0)[:-1] * (np.diff(values) > 0)
    best = int(gains.argmax())
    return float(gains[best]), column, float(values[best : best + 2].mean())
