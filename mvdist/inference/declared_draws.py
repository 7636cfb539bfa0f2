"""The bootstrap of an estimator that declares its problem, which every draw solves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mvdist.arrays import Array, Positions
from mvdist.features.maps import apply
from mvdist.features.nystroem import Nystroem
from mvdist.fitting.declared import Declaration, SparseDeclaration, SparseSolver
from mvdist.fitting.degeneracy import refuse_forced_correlations
from mvdist.inference.columns import (
    centred,
    correlations_between,
    orthonormal,
    principal_coordinates,
    regressed_out,
    scale_factors,
    unit_length,
)
from mvdist.inference.draws import Draw, alignment, bootstrap_counts, centred_scores
from mvdist.inference.held_out_folds import with_n_columns
from mvdist.inference.resampled_rows import FEWEST_PAIRS, ResampledRows, require_room
from mvdist.inference.statistics import ShuffledViews
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.criteria import Criterion
from mvdist.linalg.decompositions import pinv
from mvdist.linalg.ridge import RidgeProblem, Setting

# A draw holds 63% of the rows on average, and seldom less than this.
_SURELY_DRAWN = 0.55

# From views with the products of a draw's rows, the draw's size and the number of components, to
# each view's weights.
Solve = Callable[[Sequence[Array], int, int], list[Array]]


@dataclass(frozen=True)
class DeclaredDraws:
    """Solves the draws with the given numbers. It is sent to the workers.

    `features` are what `solve` gets of the views' `columns`, and `reference` the scores of the fit
    to all rows. All are residuals on `confounds`, an orthonormal basis with the constant.
    `pairs` are the linked views, and a draw picks whole `units`.
    """

    solve: Solve
    features: Sequence[Array]
    columns: Sequence[Array]
    reference: Sequence[Array]
    confounds: Array
    pairs: Sequence[tuple[int, int]]
    units: Positions
    seed: int

    @classmethod
    def of(
        cls, rows: ResampledRows, problem: Declaration, units: Positions, seed: int
    ) -> "DeclaredDraws":
        """Fix what the problem leaves open at the values that the fit to all rows chose."""
        solve, features = _fixed_problem(rows, problem)
        columns, reference = list(rows.residuals.values()), centred_scores(rows.model, rows)
        place = rows.tested.views.index
        pairs = [(place(first), place(second)) for first, second in rows.model.linked_pairs_]
        return cls(solve, features, columns, reference, rows.layout.confounds, pairs, units, seed)

    @property
    def task_bytes(self) -> int:
        return 4 * sum(array.nbytes for array in (*self.features, *self.columns))

    def __call__(self, numbers: range) -> list[Draw]:
        return [self._draw(bootstrap_counts(self.units, self.seed, number)) for number in numbers]

    def _draw(self, counts: Positions) -> Draw:
        drawn, roots = counts > 0, np.sqrt(counts[counts > 0])[:, None]
        confounds = self.confounds[drawn] * roots
        basis = orthonormal(confounds)

        def in_draw(rows: Array) -> Array:
            return regressed_out(rows[drawn] * roots, basis)

        count = self.reference[0].shape[1]
        weights = self.solve(list(map(in_draw, self.features)), int(counts.sum()), count)
        scores = [x @ with_n_columns(w, count) for x, w in zip(self.features, weights, strict=True)]
        order, signs = alignment(scores, self.reference)
        scores = [values[:, order] * signs for values in scores]
        inside, held_out = list(map(in_draw, scores)), np.zeros(count) + np.nan
        if np.sum(~drawn) >= FEWEST_PAIRS:
            # The other rows lose what the rows drawn say that the confounds explain.
            explained = self.confounds[~drawn] @ pinv(basis.T @ confounds)
            outside = [s[~drawn] - explained @ (basis.T @ (s[drawn] * roots)) for s in scores]
            held_out = self._mean_correlations([values - values.mean(axis=0) for values in outside])
        loadings = list(map(correlations_between, map(in_draw, self.columns), inside))
        return Draw(
            self._mean_correlations(inside), held_out, np.vstack(loadings, dtype=np.float32)
        )

    def _mean_correlations(self, scores: Sequence[Array]) -> Array:
        columns = list(map(unit_length, scores))
        return np.mean([np.vecdot(columns[i].T, columns[j].T) for i, j in self.pairs], axis=0)


def _fixed_problem(rows: ResampledRows, problem: Declaration) -> tuple[Solve, list[Array]]:
    """Return how a draw is solved, and the rows in the form that every draw shares."""
    chosen, views = rows.model.fitted_.details, rows.residuals
    if isinstance(problem, SparseDeclaration):
        bounds = [chosen["penalty"][v] * np.sqrt(values.shape[1]) for v, values in views.items()]
        scaled = [values * scale_factors(values, chosen["scale"][v]) for v, values in views.items()]
        return partial(_solve_sparse, problem.solver, np.array([bounds])), scaled
    if problem.kernels:
        views = {view: _kernel_features(rows, view) for view in views}
    settings, axes, unshrunk = [], [], dict[str, int]()
    for view, request in problem.requests.items():
        shrinkage = chosen["shrinkage"][view] if request.shrinkage is None else request.shrinkage
        if len(request.scales) > 1:
            request = replace(request, scale=chosen["scale"][view])
        settings.append(Setting.fixed(False, shrinkage))
        axes.append(principal_coordinates(views[view], request.scales[0]))
        unshrunk |= {} if shrinkage else {view: axes[-1].shape[1]}
    n_different, n_confounds = (
        int(_SURELY_DRAWN * len(rows.block)),
        rows.layout.confounds.shape[1] - 1,
    )
    refuse_forced_correlations(unshrunk, n_different, n_confounds, rows="different rows in a draw")
    return partial(_solve_ridge, settings, problem.criterion), axes


def _kernel_features(rows: ResampledRows, view: str) -> Array:
    scaling, columns = rows.model.fitted_.maps[view].steps[:2]
    require_room(len(rows.block), columns.width * len(rows.tested.views))
    features = Nystroem.fit(scaling, columns.kernel, columns.landmarks)  # type: ignore
    return centred(apply(features, rows.columns[view]))


def _solve_ridge(
    settings: Sequence[Setting], criterion: Criterion, views: Sequence[Array], size: int, count: int
) -> list[Array]:
    joint, widths = np.hstack(views), tuple(view.shape[1] for view in views)
    problem = RidgeProblem(Covariance(size, joint.T @ joint / (size - 1), widths))
    return problem.solve(settings, criterion, count).weights


def _solve_sparse(
    solver: SparseSolver, bounds: Array, views: Sequence[Array], size: int, count: int
) -> list[Array]:
    weights, _ = solver(ShuffledViews(views), bounds, count, (5, 3), (1e-3, 50))
    return [by_problem[0].T for by_problem in weights]
