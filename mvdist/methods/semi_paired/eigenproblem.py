"""The generalised eigenproblem A w = λ B w of every semi-paired method, with B block-diagonal.

With C the pairs' covariance, T a view's covariance on all rows, R its graph's roughness, c the
shrinkage and s the smoothness: A_xy = C_xy and B_xx = (1 - c)(C_xx + s R) + c I. A pull towards
the principal components multiplies A_xy by 1 - c, and adds A_xx = c T.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from mvdist.arrays import Array
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.linalg.ridge import Setting, leading_signs
from mvdist.linalg.scaling import Scale, column_factors
from mvdist.linalg.whitening import pivoted_cholesky
from mvdist.methods.semi_paired.graph_terms import GraphKey
from mvdist.methods.semi_paired.links import Ends
from mvdist.methods.semi_paired.settings import Terms

# An eigenvalue this far below the first belongs to a direction that no pair informs.
_NULL = 1e-9


@dataclass(frozen=True)
class SemiPairedCandidate:
    """A method's terms, each view's scale and shrinkage, and how many rounds of matching follow."""

    terms: Terms
    settings: tuple[Setting, ...]
    rounds: int = 0

    @property
    def graphs(self) -> tuple[GraphKey, ...]:
        """Each view's graph, or nothing if the method has none."""
        kind, settings = self.terms.graph, enumerate(self.settings)
        return tuple(GraphKey(view, setting.scale, kind) for view, setting in settings if kind)


class ViewCovariance(NamedTuple):
    """A view's covariance T on all rows, its scale, and T's largest eigenvalue once scaled."""

    matrix: Array
    scale: Scale
    largest: float


def solve_candidate(
    candidate: SemiPairedCandidate,
    pairs: Covariance,
    views: Sequence[ViewCovariance],
    roughness: Sequence[Array],
    count: int,
) -> tuple[list[Array], Array]:
    """Return each view's weights (features, components) for unscaled rows, and the objective."""
    terms, settings = candidate.terms, candidate.settings
    factors, deviations, metrics, within = [], [], [], []
    for view, (setting, whole) in enumerate(zip(settings, views, strict=True)):
        paired = pairs.block(view, view)
        deviations.append(np.sqrt(np.diag(paired if terms.pairs_only else whole.matrix)))
        factors.append(column_factors(deviations[view], whole.scale))
        if terms.pca:
            factors[view] /= np.sqrt(whole.largest)
        scaling = np.outer(factors[view], factors[view])
        if terms.pca:
            within.append(setting.shrinkage * scaling * whole.matrix)
        if terms.smoothness:
            paired = paired + terms.smoothness * roughness[view]
        ridge = setting.shrinkage * np.eye(len(paired))
        metrics.append(setting.retained * scaling * paired + ridge)
    shares = [np.sqrt(setting.retained) if terms.pca else 1.0 for setting in settings]
    between = {
        (i, j): np.outer(shares[i] * factors[i], shares[j] * factors[j]) * pairs.block(i, j)
        for i, j in combinations(range(len(settings)), 2)
    }
    vectors, objective = _leading_eigenvectors(between, within, metrics, count)
    weights = [factors[view][:, None] * part for view, part in enumerate(vectors)]
    signs = component_signs(weights, deviations)
    return [part * signs for part in weights], objective


def component_signs(weights: Sequence[Array], deviations: Sequence[Array]) -> Array:
    """Return the sign of each component. The first view decides, unless it has no part in it."""
    first, *others = (part * deviations[view][:, None] for view, part in enumerate(weights))
    return leading_signs(np.vstack([first, 1e-6 * np.vstack(others)]))


def _leading_eigenvectors(
    between: Mapping[Ends, Array], within: Sequence[Array], metrics: Sequence[Array], count: int
) -> tuple[list[Array], Array]:
    """Return up to `count` eigenvectors, by view, and λ over the number of views less one.

    A has the blocks `between`, and on its diagonal any `within`. B has the blocks `metrics`, and
    Σ w'Bw is the number of views.
    """
    whiteners = list(map(_whitener, metrics))
    ranks = [whitener.shape[1] for whitener in whiteners]
    count = min(count, sorted(ranks)[-2])
    if count < 1:
        return [whitener[:, :0] for whitener in whiteners], np.zeros(0)
    blocks = {**between, **{(i, i): block for i, block in enumerate(within)}}
    whitened = {(i, j): whiteners[i].T @ block @ whiteners[j] for (i, j), block in blocks.items()}
    vectors, objective = sum_of_covariances(list(map(np.zeros, ranks)), whitened, count)
    kept = objective > _NULL * objective[0]
    return [whiteners[view] @ part[:, kept] for view, part in enumerate(vectors)], objective[kept]


def _whitener(metric: Array) -> Array:
    """Return W with W'BW = I on B's range. A pivoted Cholesky factor costs far less than axes."""
    upper, order = pivoted_cholesky(metric)
    rank = len(upper)
    whitener = np.zeros((len(metric), rank))
    if rank:
        whitener[order[:rank]] = lapack.dtrtri(upper[:, :rank])[0]
    return whitener
