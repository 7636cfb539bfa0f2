"""Variational Bayes for group factor analysis, on the sums of the rows.

The loadings of view v on factor k have the prior N(0, 1/a_vk). A factor leaves a view as that
precision grows without bound.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from mvdist.arrays import Array, Mask
from mvdist.linalg.decompositions import eigh
from mvdist.methods.factor_analysis.posterior import (
    Cells,
    FactorSums,
    Loadings,
    RowFactors,
    ViewSums,
)
from mvdist.methods.factor_analysis.rotation import best_rotation

Model = tuple[Loadings, ...]

# Both parameters of the Gamma prior on a noise precision, as in MOFA. It also keeps the precision
# of a column that copies another finite.
_NOISE_PRIOR = 1e-3
# The factors first have to turn away from the principal components, which mix them.
_STEPS_BEFORE_DROPPING = 10
# A factor stays, in the model or in a view, if that makes the rows e³ = 20 times as likely.
_LOG_BAYES_FACTOR = 3


@dataclass(frozen=True)
class Solution:
    """A model, the lower bound on the log evidence after each step, and whether that settled."""

    model: Model
    bounds: tuple[float, ...]
    converged: bool

    @property
    def n_factors(self) -> int:
        return self.model[0].mean.shape[1]


@dataclass(frozen=True)
class Solver:
    """Alternates between the rows' factors and the columns' loadings.

    Attributes
    ----------
    n_regressed : how many terms were regressed out of each column beforehand, its mean included
    min_share : a factor that explains less than this of every view is dropped
    tolerance : the gain in the bound, for each observed cell, below which it stops
    max_iter : the most steps
    """

    n_regressed: int
    min_share: float
    tolerance: float
    max_iter: int

    def start(self, views: Sequence[Cells], n_factors: int) -> Model:
        """Return the regression of the columns on the principal components of these rows."""
        joined = np.hstack([cells.values for cells in views])
        scores = randomized_svd(joined, n_factors, random_state=0)[0] * np.sqrt(len(joined))
        factors = RowFactors(scores, 1e-3 * np.eye(n_factors)[None], np.zeros(len(joined), np.intp))
        model = []
        for sums in FactorSums.of(views, factors).views:
            # The residuals of many components are smaller than the noise, and a model that starts
            # from those keeps factors for it. So at first all of the variance counts as noise.
            precisions = np.ones(len(sums.counts))
            view = self._updated(sums, precisions, np.ones(n_factors))[0]
            model.append(replace(view, precisions=precisions))
        return tuple(model)

    def solve(self, model: Model, sums_under: Callable[[Model], FactorSums]) -> Solution:
        """Improve a model until its bound settles. `sums_under` reads the rows once a step."""
        bounds: list[float] = []
        last_bound = -np.inf
        while len(bounds) < self.max_iter:
            sums = sums_under(model)
            model, bound = self.step(model, sums)
            bounds.append(bound)
            n_cells = sum(view.counts.sum() for view in sums.views)
            settled, last_bound = bound - last_bound < self.tolerance * n_cells, bound
            shares = common_shares(model).max(axis=0)
            kept = shares >= self.min_share
            if settled and kept.all() and len(kept):
                # A factor that fits only noise can be a local maximum, so try without the weakest.
                smaller = _with_factors(model, others := shares > shares.min())
                if self.step(smaller, sums_under(smaller))[1] > bound - _LOG_BAYES_FACTOR:
                    kept = others
            if not kept.all() and (settled or len(bounds) > _STEPS_BEFORE_DROPPING):
                # Dropping a weak factor can lower the bound, which must not look like the end.
                model, last_bound = _with_factors(model, kept), -np.inf
            elif settled:
                return Solution(model, tuple(bounds), True)
        return Solution(model, tuple(bounds), False)

    def step(self, model: Model, sums: FactorSums) -> tuple[Model, float]:
        """Return the next model, and the lower bound up to a constant, before its rotation."""
        n_factors = len(sums.moment)
        bound = (sums.log_determinants + sums.n_rows * n_factors - np.trace(sums.moment)) / 2
        updated = []
        for view, view_sums in zip(model, sums.views, strict=True):
            view, view_bound = self._updated(view_sums, view.precisions, prior_precisions(view))
            updated.append(view)
            bound += view_bound
        moments = np.array([view.second_moment() for view in updated])
        widths = np.array([len(view.mean) for view in updated])
        rotation = best_rotation(sums.moment, moments, sums.n_rows, widths)
        return tuple(view.times(rotation) for view in updated), float(bound)

    def _updated(self, sums: ViewSums, precisions: Array, priors: Array) -> tuple[Loadings, float]:
        """Return a view's loadings and noise given the factors, and its terms of the bound."""
        # On these axes the prior is N(0, I), and the mean of the columns' moments is diagonal.
        roots = priors**-0.5
        axes = roots[:, None] * eigh(sums.moments.mean(axis=0) * np.outer(roots, roots))[1]
        diagonals = np.einsum("ckl,kl->cl", sums.moments @ axes, axes)
        variances = 1 / (1 + precisions[:, None] * diagonals)
        evidence = precisions[:, None] * sums.products
        if len(sums.moments) == 1:
            mean = (evidence @ axes * variances) @ axes.T
        else:
            systems = precisions[:, None, None] * sums.moments
            np.einsum("ckk->ck", systems)[:] += priors
            mean = np.linalg.solve(systems, evidence[:, :, None])[:, :, 0]
        # The mean solves (τA + diag a) w = τh, so w'Aw is w'h less the prior's part.
        errors = sums.squares - np.vecdot(mean, sums.products) - mean**2 @ priors / precisions
        errors += np.vecdot(variances, diagonals)
        shapes = _NOISE_PRIOR + np.maximum(sums.counts - self.n_regressed, 1) / 2
        precisions = shapes / (_NOISE_PRIOR + errors.clip(min=0) / 2)
        view = Loadings(mean, axes, variances, precisions)
        divergence = len(mean) * np.log(priors / prior_precisions(view)).sum()
        divergence -= np.log(variances).sum()
        return view, shapes @ np.log(precisions) - divergence / 2


def prior_precisions(view: Loadings) -> Array:
    """Return the prior precisions (factors,) that suit a view's loadings best."""
    return len(view.mean) / np.diag(view.second_moment())


def column_correlations(view: Loadings) -> Array:
    """Return the correlations (columns, factors) that the model gives columns and factors."""
    variances = np.vecdot(view.mean, view.mean) + 1 / view.precisions
    return view.mean / np.sqrt(variances)[:, None]


def variance_shares(model: Model) -> Array:
    """Return the share (views, factors) of a view's standardised variance that is each factor's."""
    return np.array([np.mean(column_correlations(view) ** 2, axis=0) for view in model])


def _with_factors(model: Model, kept: Mask) -> Model:
    return tuple(view.times(np.eye(len(kept))[:, kept]) for view in model)


def common_shares(model: Model) -> Array:
    """Return `variance_shares` without each factor's best column: alone, that would be noise."""
    squares = [column_correlations(view) ** 2 for view in model]
    best = np.vstack(squares).max(axis=0)
    return np.array([np.mean(of_view * (of_view < best), axis=0) for of_view in squares])


def active_loadings(model: Model) -> Mask:
    """Return (views, factors), whether the rows give evidence for a factor's loadings in a view.

    The Bayes factor is the prior's density at 0 over the posterior's (the Savage-Dickey ratio).
    Each factor stays in the view where that is largest.
    """
    evidence = np.empty((len(model), model[0].mean.shape[1]))
    for of_view, view in zip(evidence, model, strict=True):
        variances = view.variances @ view.axes.T**2
        terms = view.mean**2 / variances + np.log(variances * prior_precisions(view))
        of_view[:] = terms.sum(axis=0) / 2
    return np.logical_or(evidence > _LOG_BAYES_FACTOR, evidence == evidence.max(axis=0))


def without_idle_loadings(model: Model) -> Model:
    """Set the loadings that are not active to 0."""
    return tuple(
        view.times(np.diag(is_active.astype(float)))
        for view, is_active in zip(model, active_loadings(model), strict=True)
    )
