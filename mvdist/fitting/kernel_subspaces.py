"""Kernel CCA on many landmarks, by a block Davidson iteration that holds no joint covariance.

Each view has a subspace of its features. A pass multiplies the covariance by the subspaces' newest
directions. The usual search and solver then run within the subspaces, and what their solution
leaves unexplained gives the next directions. The subspaces first grow on the rows that are not held
out, until the shrinkage is settled, and then on all rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from mvdist.arrays import Array, dense
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import quietly, warn
from mvdist.features.kernels import KernelColumns
from mvdist.features.maps import FeatureMap, Rescale
from mvdist.features.nystroem import KernelMap, Nystroem
from mvdist.fitting.correlation import checked_embedding, for_any_count, solve
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.fitting.fold_moments import FoldMoments, fold_moments_of
from mvdist.fitting.kernel_features import FactoredKernel, orthonormal
from mvdist.fitting.kernel_search import TRIAL_ROWS, trial_maps
from mvdist.fitting.objective import Objective
from mvdist.fitting.ridge_choice import RidgeChoice, choose_ridge
from mvdist.linalg.confounds import Regression
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.moments import spans_of
from mvdist.linalg.ridge import RidgeProblem, Setting, Solution
from mvdist.linalg.score_sums import ScoreSums
from mvdist.model.complete_rows import require_complete_rows
from mvdist.model.embedding import Embedding
from mvdist.reductions.folds import ByFold, Folds, fair_seed, fold_numbers
from mvdist.reductions.score_sums import SumScoreProducts

_SMALLEST_BLOCK = 32
# A subspace of more blocks than this is cut back to its best directions.
_MOST_BLOCKS = 6
_MOST_PASSES = 60
# The iteration ends when a pass raises the objective by less than this share of it.
_TOLERANCE = 2e-4
# A looser share is enough to compare shrinkages.
_TUNING_TOLERANCE = 1e-3
# Beyond this error in the sums, float32 is given up. A correlation moves by about its square.
_MOST_ROUNDING = 0.03
_CHECKED_ROWS = 256
# The parts of the rows: the first fold is held out.
_TRAINING, _ALL = slice(1, None), slice(None)
# Of the fit that gives the first directions, as a share of its features' typical variance.
_FIRST_RIDGE = 0.01


def require_room_for_subspaces(widths: Sequence[int], n_components: int) -> None:
    """Refuse landmarks whose factors and subspaces would not fit in memory."""
    # The basis, and for two sets of rows its products with every view's features.
    vectors = (_MOST_BLOCKS + 2) * _block_size(n_components) * (1 + 2 * len(widths))
    require_local_memory(sum(12 * width**2 + 16 * width * vectors for width in widths))


def fit_in_subspaces(
    passes: PassRunner, objective: Objective, kernels: Mapping[str, KernelMap], sample: Block
) -> tuple[Embedding, FoldMoments]:
    """Tune and solve the objective on the kernels' features, in a pass for each step.

    `sample` has some of the rows. The moments that come with the embedding are the subspaces'.
    """
    # Only the first fold is held out, and of a few groups it may have got none.
    keys = np.unique(sample.fold_keys(passes.confounds))
    objective = replace(objective, seed=fair_seed(keys, objective.seed))
    subspaces = _Subspaces(passes, objective, kernels, sample)

    def choose() -> RidgeChoice:
        validation = partial(objective.validation, subspaces.moments)
        return choose_ridge(objective, [for_any_count(validation)])

    if objective.validate:
        subspaces.converge(choose, _TRAINING, _TUNING_TOLERANCE)
    elif objective.holds_out:
        given = RidgeChoice(objective.n_components, objective.fixed_settings())
        subspaces.converge(lambda: given, _TRAINING, _TUNING_TOLERANCE)
    choice = choose()
    subspaces.converge(lambda: choice, _ALL, _TOLERANCE)
    moments = subspaces.moments
    fit = solve(moments.covariance(), objective, choice)
    ranks = subspaces.feature_ranks(fit.solution.ranks)
    fit = fit._replace(solution=replace(fit.solution, ranks=ranks))
    return checked_embedding(passes, objective, moments, fit, subspaces.features()), moments


def _block_size(n_components: int) -> int:
    # Directions beyond those wanted speed up the last of them.
    return max(_SMALLEST_BLOCK, 2 * n_components)


def _small_fit(
    objective: Objective,
    kernels: Mapping[str, KernelMap],
    sample: Block,
    confounds: str | None,
    count: int,
) -> dict[str, tuple[KernelColumns, Array]]:
    """Return a few landmarks' columns and their weights, from sampled rows not held out."""
    rows = sample.take(fold_numbers(sample.fold_keys(confounds), objective.seed) > 0)
    rows = rows.take(slice(TRIAL_ROWS)) if len(rows) else sample
    maps = trial_maps(rows, kernels)
    problem = RidgeProblem(fold_moments_of(rows, None, maps, confounds).covariance())
    ridges = (_FIRST_RIDGE * problem.typical_variance(view) for view in range(len(maps)))
    settings = [Setting.additive(False, ridge) for ridge in ridges]
    weights = problem.solve(settings, objective.criterion, count).weights
    return {
        view: (features.columns, features.whitening.weights @ of_view)
        for (view, features), of_view in zip(maps.items(), weights, strict=True)
    }


class _Subspaces:
    """Each view's orthonormal basis, with the sums along it for the held-out rows and the rest.

    Any confounds are a last view, whose basis is complete from the start.
    """

    def __init__(
        self,
        passes: PassRunner,
        objective: Objective,
        kernels: Mapping[str, KernelMap],
        sample: Block,
    ) -> None:
        self._passes, self._objective = passes.uncached(), objective
        self._allows_float32 = True
        rows = sample.take(slice(_CHECKED_ROWS)).values
        self.views = {view: FactoredKernel(kernels[view], rows[view]) for view in kernels}
        ranks = (np.array([view.factor.rank]) for view in self.views.values())
        refuse_constant_views(self.views, ranks)
        rng = np.random.default_rng(objective.seed % 2**64)
        block = _block_size(objective.n_components)
        starts = _small_fit(objective, kernels, sample, passes.confounds, block)
        self._bases = [
            view.first_basis(*starts[name], block, rng) for name, view in self.views.items()
        ]
        self._confounds: dict[str, FeatureMap] = {}
        if passes.confounds:
            means = dense(sample.values[passes.confounds]).mean(axis=0, dtype=np.float64)
            self._confounds[passes.confounds] = Rescale(means, np.ones_like(means))
            self._bases.append(np.eye(len(means)))
        self._folds = self._sums_along(self._bases)
        self.moments = self._moments()
        require_complete_rows(self.moments.moments.n_rows, passes)
        deviations = map(self.moments.covariance().deviations, range(len(self.views)))
        refuse_constant_views(self.views, deviations, passes.confounds)

    def features(self) -> dict[str, Nystroem]:
        """Return each view's map from rows to their coordinates in its subspace."""
        pairs = zip(self.views.items(), self._bases, strict=False)
        return {name: view.along(basis) for (name, view), basis in pairs}

    def feature_ranks(self, subspace_ranks: Sequence[int]) -> list[int]:
        """Return how many features each view has, less the directions found not to vary."""
        views = zip(self.views.values(), self.moments.widths, subspace_ranks, strict=False)
        most = self.moments.moments.n_rows - 1
        return [min(view.factor.rank - (width - rank), most) for view, width, rank in views]

    def converge(self, choose: Callable[[], RidgeChoice], parts: slice, tolerance: float) -> None:
        """Grow the subspaces on these parts of the rows, until what is chosen stops improving."""
        # The last objective under each choice, since those of different choices do not compare.
        reached: dict[object, float] = {}
        earlier: list[Array] = []
        for _ in range(_MOST_PASSES):
            with quietly():
                choice = choose()
            block = _block_size(choice.n_components)
            moments = replace(self.moments, folds=_only(self.moments.folds, parts))
            problem = RidgeProblem(moments.covariance())
            solution = problem.solve(choice.settings, self._objective.criterion, 2 * block)
            if self._allows_float32 and self._rounding(solution, choice) > _MOST_ROUNDING:
                self._sum_again_in_float64()
                reached.clear()
                continue
            value = float(solution.objective[: choice.n_components].sum())
            key = (choice.n_components, tuple(f"{s.shrinkage:.6g}" for s in choice.settings))
            if value - reached.get(key, -np.inf) <= tolerance * value:
                return
            reached[key] = value
            residuals = self._residuals(solution, block, choice, moments, parts)
            current = [
                basis @ weights[:, :block]
                for basis, weights in zip(self._bases, solution.weights, strict=False)
            ]
            if earlier and max(moments.widths[: len(self.views)]) >= _MOST_BLOCKS * block:
                self._cut_back(solution, earlier)
            earlier = current
            has_grown = self._extend(residuals, choice)
            self.moments = self._moments()
            if not has_grown:
                return
        warn(f"KernelCCA did not converge in {_MOST_PASSES} passes; try route='covariance'")

    def _rounding(self, solution: Solution, choice: RidgeChoice) -> float:
        """Return the sums' largest error along a component, in units of shrunk variance.

        Float32 is checked for each new direction before a pass, but a mixture of directions can
        vary far less than any of them. Under a small shrinkage its errors pass for a correlation.
        """
        sums: ScoreSums = reduce(add, self._folds.parts)
        covariance, largest = self.moments.covariance(), 0.0
        for view, setting in enumerate(choice.settings):
            variances, axes = eigh(covariance.block(view, view))
            whitening = axes / np.sqrt(setting.retained * variances.clip(min=0) + setting.shrinkage)
            weights = solution.weights[view][:, : choice.n_components]
            errors = whitening.T @ sums.rounding(view, self._bases[view]) @ weights
            largest = max(largest, np.linalg.norm(errors, axis=0).max(initial=0))
        return largest

    def _sum_again_in_float64(self) -> None:
        self._allows_float32 = False
        self._folds = self._sums_along(self._bases)
        self.moments = self._moments()

    def _residuals(
        self, solution: Solution, count: int, choice: RidgeChoice, rows: FoldMoments, parts: slice
    ) -> list[Array]:
        """Return, for each view, the gradient of the leading components in all its features."""
        sums: ScoreSums = reduce(add, self._folds.parts[parts])
        weights = [of_view[:, :count] for of_view in solution.weights]
        eigenvalues = solution.objective[:count] * (len(weights) - 1)
        spans, residuals = spans_of(map(len, weights)), []
        slopes = np.zeros((0, spans[-1].stop))
        if self._confounds:
            slopes = Regression.on_last_view(rows.moments.covariance(rows.widths)).slopes
        for view, setting in enumerate(choice.settings):
            # The other views' scores, less what this view's own scores account for.
            mixture = np.vstack(weights)
            mixture[spans[view]] *= -eigenvalues * setting.retained
            mixture = np.vstack([mixture, -slopes @ mixture])
            covariances = sums.scatter_with(view, self._bases, mixture) / (sums.n_rows - 1)
            penalty = self._bases[view] @ weights[view] * (eigenvalues * setting.shrinkage)
            residuals.append(covariances - penalty)
        return residuals

    def _extend(self, residuals: Sequence[Array], choice: RidgeChoice) -> bool:
        """Add the preconditioned residuals in one pass, and return whether any was new."""
        fresh = [np.zeros((len(basis), 0)) for basis in self._bases]
        for index, view in enumerate(self.views.values()):
            setting, steps = choice.settings[index], residuals[index]
            if setting.retained:
                steps = view.factor.precondition(steps, setting.shrinkage / setting.retained)
            fresh[index] = orthonormal(steps, self._bases[index])
        if not any(directions.size for directions in fresh):
            return False
        found = self._sums_along(fresh)
        self._bases = [np.hstack(both) for both in zip(self._bases, fresh, strict=True)]
        parts = tuple(map(ScoreSums.beside, self._folds.parts, found.parts))
        self._folds = replace(found, parts=parts)
        return True

    def _cut_back(self, solution: Solution, earlier: Sequence[Array]) -> None:
        """Keep the solution's directions and the last step's, as conjugate gradients would."""
        mixtures = [np.eye(basis.shape[1]) for basis in self._bases]
        for view, weights in enumerate(solution.weights):
            both = np.hstack([weights, self._bases[view].T @ earlier[view]])
            mixtures[view] = orthonormal(both)
        self._bases = list(map(np.matmul, self._bases, mixtures))
        parts = tuple(part.of_mixtures(mixtures) for part in self._folds.parts)
        self._folds = replace(self._folds, parts=parts)

    def _sums_along(self, directions: Sequence[Array]) -> Folds:
        """Make a pass, and return its `ScoreSums` for the features, with one fold kept apart."""
        weights = dict(zip([*self.views, *self._confounds], directions, strict=True))
        weights |= {name: view.factor.dual(weights[name]) for name, view in self.views.items()}
        columns = {
            name: view.columns_for(weights[name]) if self._allows_float32 else view.exact_columns
            for name, view in self.views.items()
        }
        reduction = SumScoreProducts({**columns, **self._confounds}, weights)
        seed = self._objective.fold_seed
        by_fold = ByFold(reduction, seed or 0, int(seed is not None), self._passes.confounds)
        folds = self._passes.run(by_fold, "Kernel products")
        whiten: list[Callable[[Array], Array]] = [
            view.factor.whiten for view in self.views.values()
        ]
        whiten += [np.asarray] * len(self._confounds)
        return replace(folds, parts=tuple(part.of_features(whiten) for part in folds.parts))

    def _moments(self) -> FoldMoments:
        parts = tuple(part.moments(self._bases) for part in self._folds.parts)
        widths = [basis.shape[1] for basis in self._bases]
        return FoldMoments(replace(self._folds, parts=parts), widths, bool(self._confounds))


def _only(folds: Folds, parts: slice) -> Folds:
    return replace(folds, parts=folds.parts[parts], sizes=folds.sizes[parts])
