"""Criteria that find one component at a time: Kettenring's, other than MAXVAR, and RGCCA's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.ascent import (
    DETERMINANT,
    Between,
    Scheme,
    agreeing_signs,
    ascend,
    block_between,
    score_covariances,
    unit_columns,
)
from mvdist.linalg.convergence import warn_unconverged
from mvdist.linalg.criteria import Criterion, top_of_joint, top_singular_triplets
from mvdist.methods.linear.deflation import Deflated
from mvdist.selection.search import best

# The tolerance and the most cycles, for comparing starts and for comparing settings.
_ROUGH = (1e-4, 200)
_TRIAL = (1e-3, 30)
_EIGENVECTOR_STARTS = 3


@dataclass(frozen=True)
class Stagewise:
    """Maximise a scheme's value over the links of a symmetric `connection` matrix.

    A `trial` takes a few steps from one start, which is enough to compare settings. `retained`,
    1 less each view's shrinkage, asks for RGCCA's deflation in place of orthogonal directions.
    """

    scheme: Scheme
    connection: Array
    tolerance: float
    max_iter: int
    trial: bool = False
    retained: Sequence[float] | None = None

    def __call__(
        self, variances: Sequence[Array], between: Between, n_components: int
    ) -> tuple[list[Array], Array]:
        count = min(n_components, *map(len, variances))
        views = Deflated(variances, between, self.retained)
        guesses = self._eigenvectors(between, count) if self.trial else []
        found, values, converged = [], [], True
        for component in range(count):
            if self.trial:
                start = [views.carry(v, guess[:, [component]]) for v, guess in enumerate(guesses)]
                directions, _ = ascend(views.between, self.connection, self.scheme, start, *_TRIAL)
            else:
                directions, settled = self._best_optimum(views.between)
                converged &= settled
            phi = score_covariances(views.between, directions)
            values.append(self.scheme.value(phi, self.connection)[0])
            signs = np.ones(len(directions))
            if self.scheme.even:
                signs = agreeing_signs(phi[0], self.connection)
            found.append([views.restore(v, unit) * signs[v] for v, unit in enumerate(directions)])
            if component + 1 < count:
                views.remove(directions)
        if not converged:
            warn_unconverged("the ascent", self.max_iter)
        return [np.hstack(of_view) for of_view in zip(*found, strict=True)], np.array(values)

    def _best_optimum(self, between: Between) -> tuple[list[Array], bool]:
        """Return the best of several local optima. No start is random."""
        starts = [self._eigenvectors(between, _EIGENVECTOR_STARTS)]
        starts += [self._from_pair(between, i, j) for i, j in between if self.connection[i, j]]
        stacked = [np.hstack(of_view) for of_view in zip(*starts, strict=True)]
        tolerance, cycles = _ROUGH
        rough, _ = ascend(
            between, self.connection, self.scheme, stacked, tolerance, min(cycles, self.max_iter)
        )
        values = self.scheme.value(score_covariances(between, rough), self.connection)
        relative = values / (np.abs(values).max() or 1)
        winner = best(range(len(values)), relative.__getitem__)
        start = [of_view[:, [winner]] for of_view in rough]
        return ascend(between, self.connection, self.scheme, start, self.tolerance, self.max_iter)

    def _eigenvectors(self, between: Between, count: int) -> list[Array]:
        linked = {pair: self.connection[pair] * block for pair, block in between.items()}
        zeros = _zero_diagonal(between)
        return top_of_joint(zeros, linked, min(count, sum(map(len, zeros))))[1]

    def _from_pair(self, between: Between, i: int, j: int) -> list[Array]:
        left, _, right = top_singular_triplets(between[i, j], 1)
        pair = {i: left, j: right}

        def response(view: int) -> Array:
            return block_between(between, view, i) @ left + block_between(between, view, j) @ right

        return [pair[v] if v in pair else response(v) for v in range(len(self.connection))]


class Regressing(Stagewise):
    """With RGCCA's deflation, which depends on each view's shrinkage."""

    def given(self, retained: Sequence[float]) -> Criterion:
        return replace(self, retained=retained)


def genvar(stagewise: Stagewise) -> Criterion:
    """Minimise det Φ, which the objective holds."""

    def criterion(
        variances: Sequence[Array], between: Between, n_components: int
    ) -> tuple[list[Array], Array]:
        solve = replace(stagewise, scheme=DETERMINANT)
        directions, values = solve(variances, _bounded(variances, between), n_components)
        return directions, -values

    return criterion


def minvar(
    variances: Sequence[Array], between: Between, n_components: int
) -> tuple[list[Array], Array]:
    """Minimise the smallest eigenvalue of Φ, which the objective holds."""
    views = Deflated(variances, _bounded(variances, between), None)
    complete = 1 - np.eye(len(variances))
    found, values = [], []
    for _ in range(min(n_components, *map(len, variances))):
        negated = {pair: -block for pair, block in views.between.items()}
        value, blocks = top_of_joint(_zero_diagonal(between), negated, 1)
        directions = [unit_columns(views.restore(v, block)) for v, block in enumerate(blocks)]
        signs = agreeing_signs(score_covariances(views.between, directions)[0], complete)
        found.append([unit * sign for unit, sign in zip(directions, signs, strict=True)])
        values.append(1 - value[0])
        views.remove(directions)
    return [np.hstack(of_view) for of_view in zip(*found, strict=True)], np.array(values)


def _bounded(variances: Sequence[Array], between: Between) -> Between:
    """As if no score had a variance above 1, which keeps Φ positive semi-definite."""
    largest = np.sqrt([of_view.max() for of_view in variances])
    return {(i, j): block / (largest[i] * largest[j]) for (i, j), block in between.items()}


def _zero_diagonal(between: Between) -> list[Array]:
    n_views = 1 + max(j for _, j in between)
    return [np.zeros(len(block_between(between, view, int(view == 0)))) for view in range(n_views)]
