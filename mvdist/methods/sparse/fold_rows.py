"""The scatter of any union of folds, from rows that are fewer than their columns.

One matrix product with the rows serves all unions, where each union's scatter matrix would serve
only its own few problems.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from mvdist.arrays import Array, Positions
from mvdist.methods.sparse.problems import Rows


class FoldRows:
    """Writes a union's scatter as Z' diag(c) Z, with the same Z for every union.

    Z has the rows, each centred on its own fold, and then the difference between the means of each
    two folds. In a union of n rows, c is 1 for each of its rows, n_f n_g / n for each two of its
    folds f and g, and else 0. So the other folds' values cost it no digits, however large.

    Parameters
    ----------
    views : for each view, (rows, width)
    folds : (rows,), the fold of each row
    """

    def __init__(self, views: Sequence[Array], folds: Positions) -> None:
        self._folds, self._sizes = folds, np.bincount(folds)
        filled = np.flatnonzero(self._sizes)
        self._pairs = np.array([*combinations(filled, 2)], np.intp).reshape(-1, 2).T
        self._coefficients: dict[Rows, Array] = {}
        self._centred = []
        for rows in views:
            means = np.zeros((len(self._sizes), rows.shape[1]))
            for fold in filled:
                means[fold] = rows[folds == fold].mean(axis=0)
            differences = means[self._pairs[0]] - means[self._pairs[1]]
            self._centred.append(np.vstack([rows - means[folds], differences]))

    def column_products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> Array:
        """Return the scatter between some views' scores and the columns of `view`.

        `weights` holds (problems, width) for those views, and `rows` each problem's folds. The
        result is (those views, problems, width).
        """
        scores = np.empty((len(weights), len(rows), len(self._centred[view])))
        for into, other in zip(scores, weights, strict=True):
            np.matmul(weights[other], self._centred[other].T, out=into)
        scores *= self._coefficients_of(rows)
        return np.tensordot(scores, self._centred[view], 1)

    def score_products(self, weights: Sequence[Array], rows: Sequence[Rows]) -> Array:
        """Return the scatter between all scores, (problems, scores, scores), view after view.

        `weights` holds (problems, components, width) for each view, and `rows` each problem's
        folds.
        """
        views = zip(weights, self._centred, strict=True)
        scores = np.hstack([np.tensordot(of_view, centred.T, 1) for of_view, centred in views])
        return (scores * self._coefficients_of(rows)[:, None]) @ scores.mT

    def _coefficients_of(self, rows: Sequence[Rows]) -> Array:
        """Each union's c, as (unions, rows of Z)."""
        for union in set(rows).difference(self._coefficients):
            sizes = self._sizes * [fold in union for fold in range(len(self._sizes))]
            of_pairs = sizes[self._pairs].prod(axis=0) / max(1, sizes.sum())
            self._coefficients[union] = np.concatenate([sizes[self._folds] > 0, of_pairs])
        return np.array([self._coefficients[union] for union in rows])
