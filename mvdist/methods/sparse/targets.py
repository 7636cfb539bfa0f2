"""Components of one or more predictor views that covary with a target view.

With one group of predictors this is PLS regression, and with several it is DIABLO (Singh and
others, 2019).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mvdist.arrays import Array, Positions, reciprocal
from mvdist.linalg.decompositions import eigh, svd
from mvdist.methods.sparse.deflation import RegressTarget
from mvdist.methods.sparse.iteration import Iteration
from mvdist.methods.sparse.penalised import Component, Decomposition, Threshold, solve_component
from mvdist.methods.sparse.problems import Covariances, Problems, Training
from mvdist.methods.sparse.view_groups import ViewGroups

_START_CYCLES = 3


@dataclass(frozen=True)
class TargetSolver:
    """Maximises Σ c_uv w_u' C_uv w_v, for the `links` c between the views, a component at a time.

    Attributes
    ----------
    groups : the views that count as one. Only counts of columns are for each of their members.
    target : the position of the target among the groups
    stop : the tolerance and the most cycles
    n_directions : how many directions of the target the start tries at once. It is exact for a
        target with no more columns.
    """

    groups: ViewGroups
    target: int
    links: Array
    stop: tuple[float, int]
    n_directions: int
    seed: int

    @property
    def predictors(self) -> list[int]:
        return [view for view in range(len(self.links)) if view != self.target]

    def decompose(
        self, covariances: Covariances, trainings: Sequence[Training], counts: Positions
    ) -> Decomposition:
        """Find the components that keep `counts` (problems, components, views) of the columns."""
        deflation = RegressTarget(Problems(covariances, trainings), self.target)
        components: list[Component] = []
        for of_component in counts.swapaxes(0, 1):
            if components:
                deflation.remove(*components[-1][:2])
            components.append(self.component(deflation, self.start(deflation), of_component))
        return Decomposition.of(components, deflation, self.links)

    def component(
        self, deflation: RegressTarget, start: Sequence[Array], counts: Positions
    ) -> Component:
        """Find the next component, which keeps `counts` (problems, views) of the columns."""
        thresholds: dict[int, Threshold] = {
            group: partial(self.groups.kept_directions, group, counts)
            for group in range(len(start))
        }
        keeps_all = (counts >= self.groups.widths).all()
        iteration = Iteration(*self.stop, is_ascent=bool(keeps_all) and len(start) == 2)
        # The predictors move together, so their order cannot matter.
        turns = [{view: thresholds[view] for view in self.predictors}]
        turns.append({self.target: thresholds[self.target]})
        return solve_component(deflation, self.links, turns, start, iteration)

    def start(self, deflation: RegressTarget) -> list[Array]:
        """Return the weights, on all columns, that covary most with one score of the target."""
        factors = deflation.problems.factors[self.target]
        n_problems, width = len(factors), factors.shape[2]
        if width <= self.n_directions:
            basis = np.tile(np.eye(width), (n_problems, 1, 1))
        else:
            random = np.random.default_rng(self.seed % 2**32)
            basis = random.normal(size=(self.n_directions, width)) * (factors > 0)
            for _ in range(_START_CYCLES):
                back = deflation.products(self.target, self._with_predictors(deflation, basis))
                basis = svd(np.sum([*back.values()], axis=0))[2]
        products = self._with_predictors(deflation, basis)
        gram = np.sum([product @ product.mT for product in products.values()], axis=0)
        leading = eigh(gram)[1][:, None, :, -1]
        weights = [leading @ products.get(view, basis) for view in range(len(self.links))]
        return [w * reciprocal(np.linalg.norm(w, axis=2, keepdims=True)) for w in weights]

    def _with_predictors(self, deflation: RegressTarget, basis: Array) -> Mapping[int, Array]:
        return {
            view: deflation.products(view, {self.target: basis})[self.target]
            for view in self.predictors
        }
