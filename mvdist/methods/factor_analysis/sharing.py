"""Which views share each factor.

The model's own odds overstate that. It picks a factor, and the loadings in both views, from many
directions, so with few rows even unrelated views agree on some. The agreement must therefore also
beat the best that those directions reach when one view's rows are shuffled.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.utils.extmath import randomized_svd

from mvdist.arrays import Array, Mask, reciprocal
from mvdist.linalg.decompositions import eigvalsh
from mvdist.methods.factor_analysis.posterior import Cells, Loadings, RowFactors
from mvdist.methods.factor_analysis.variational import Model, Solver, active_loadings, common_shares

_SHUFFLES = 100
# How many principal components stand for a view, unless the factors are more.
_COMPONENTS = 32
# Loadings that shrink by so much get a prior that no later step loosens. Zeros would have none.
_SILENCED = 1e-6


class _Components(NamedTuple):
    """A view's leading principal components.

    Attributes
    ----------
    scores : (rows, components), of unit length
    weights : (components,), how much of each a ridge regression on the view can fit
    factors : (components, factors), the view's own estimates of the factors, of unit length, as
        far as the components span them
    present : (rows,), which rows have the view
    """

    scores: Array
    weights: Array
    factors: Array
    present: Mask

    @classmethod
    def of(cls, loadings: Loadings, cells: Cells, n_regressed: int) -> "_Components":
        factors = RowFactors.of([loadings], [cells]).mean
        factors *= reciprocal(np.linalg.norm(factors, axis=0))
        rank = min(max(1, cells.present.sum() - n_regressed), cells.values.shape[1])
        count = min(rank, max(_COMPONENTS, factors.shape[1]))
        scores, sizes, _ = randomized_svd(cells.values, count, n_iter=4, random_state=0)
        weights = sizes**2 / (sizes**2 + cells.squares.sum() / rank)
        return cls(scores, weights, scores.T @ factors, cells.present)


def without_chance_sharing(
    model: Model, views: Sequence[Cells], solver: Solver, most: int
) -> Model:
    """Split each factor into one for every group of views that agree on it beyond chance.

    Of the parts that explain enough for the `solver`, the `most` strongest are kept. Each is all
    but absent from the other views, and stays so when the model is solved further.
    """
    active, shares = active_loadings(model), common_shares(model)
    components = [
        _Components.of(*view, solver.n_regressed) for view in zip(model, views, strict=True)
    ]
    links = np.zeros((active.shape[1], len(model), len(model)), bool)
    for u, v in combinations(range(len(model)), 2):
        if (in_both := active[u] & active[v]).any():
            links[:, u, v] = in_both & _agree(components[u], components[v], solver.n_regressed)
    parts = []
    for factor, of_factor in enumerate(links):
        groups = connected_components(of_factor, directed=False)[1]
        for group in np.unique(groups[active[:, factor]]):
            if (share := shares[groups == group, factor].max()) >= solver.min_share:
                parts.append((share, factor, np.where(groups == group, 1, _SILENCED)))
    parts = sorted(parts, key=lambda part: -part[0])[:most]
    matrices = np.zeros((len(model), len(links), len(parts)))
    for at, (_, factor, scales) in enumerate(parts):
        matrices[:, factor, at] = scales
    return tuple(map(Loadings.times, model, matrices))


def _agree(first: _Components, second: _Components, n_regressed: int) -> Mask:
    """Return (factors,), whether either view predicts the other's estimate beyond chance."""
    in_both = first.present & second.present
    n_rows, random = int(in_both.sum()), np.random.default_rng(0)
    if n_rows <= n_regressed:
        return np.zeros(first.factors.shape[1], bool)
    left, right = first.scores[in_both].T, second.scores[in_both]
    shuffled = np.array([left @ random.permutation(right) for _ in range(_SHUFFLES)])
    # Residuals on the same confounds have fewer directions in which to differ than shuffled ones.
    shuffled *= np.sqrt((n_rows - 1) / (n_rows - n_regressed))
    observed = left @ right
    return _predicted(first.factors, observed, shuffled, second.weights) | _predicted(
        second.factors, observed.T, shuffled.mT, first.weights
    )


def _predicted(factors: Array, observed: Array, shuffled: Array, weights: Array) -> Mask:
    """Return which of a view's factors the other view fits better than any shuffle lets it.

    `observed` (components, other view's components) and `shuffled` (shuffles, ...) are products
    of their scores, and `weights` are the other view's. A strong factor lies in few components and
    so was picked from few directions. So the factors' parts in the first 1, 2, 4, ... components
    are each compared with the best direction that a shuffle has in as many.
    """
    fitted, by_chance = ((products * weights) @ products.mT for products in (observed, shuffled))
    usual = np.einsum("skk->sk", by_chance).mean()
    predicted = np.zeros(factors.shape[1], bool)
    for count in 2 ** np.arange((len(factors) - 1).bit_length() + 1):
        parts, best = factors[:count], eigvalsh(by_chance[:, :count, :count]).max()
        gains = np.sum(parts * (fitted[:count, :count] @ parts - usual * parts), axis=0)
        predicted |= gains > best - usual
    return predicted
