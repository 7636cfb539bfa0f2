"""Maximum likelihood for probabilistic CCA: the closed form, or else EM. It reads no row."""

from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.criteria import top_of_joint
from mvdist.linalg.decompositions import eigh, svd
from mvdist.methods.latent.factors import Factors, closed_form
from mvdist.methods.latent.whitened import WhitenedViews

_STARTING_LOADINGS = (0.05, 0.95)
_STEP_GROWTH = 4
# Views that agree perfectly would otherwise leave no noise to invert.
_LEAST_NOISE = 1e-9


class EMResult(NamedTuple):
    """A model, and the whitened rows' log-likelihood after each iteration of EM, if any."""

    factors: Factors
    log_likelihoods: list[float]
    converged: bool


def maximum_likelihood(
    views: WhitenedViews, count: int, tolerance: float, max_iter: int
) -> EMResult:
    """The most likely model of `count` components. EM stops on a gain under `tolerance` a row.

    An iteration extrapolates along two EM steps, unless that would lose likelihood (SQUAREM;
    Varadhan and Roland, 2008).
    """
    if list(views.patterns) == [(0, 1)] or not count:
        between = views.products(0, 1) / views.n_rows
        return EMResult(closed_form(between, count, views.n_regressors), [], True)
    factors, history, longest = _start(views, count), [], 1.0
    previous, first = em_step(views, factors)
    for _ in range(max_iter):
        at_first, second = em_step(views, first)
        origin, middle, end = map(_flattened, (factors, first, second))
        move, bend = middle - origin, end - 2 * middle + origin
        length = np.clip(np.linalg.norm(move) / (np.linalg.norm(bend) or np.inf), 1, longest)
        # Rounded down, or each step would magnify the rounding in the length of the last.
        length = 2 ** np.floor(np.log2(length))
        extrapolated = _unflattened(origin + 2 * length * move + length**2 * bend, factors)
        reached = -np.inf
        # Extrapolation may leave a noise covariance that is not positive definite.
        with suppress(np.linalg.LinAlgError):
            factors = em_step(views, extrapolated)[1]
            reached, first = em_step(views, factors)
        if reached < at_first:
            factors, (reached, first) = second, em_step(views, second)
            longest = max(1, longest / _STEP_GROWTH)
        elif length == longest:
            longest *= _STEP_GROWTH
        history.append(reached)
        if reached - previous <= tolerance * views.n_rows:
            return EMResult(factors, history, True)
        previous = reached
    return EMResult(factors, history, False)


def em_step(views: WhitenedViews, factors: Factors) -> tuple[float, Factors]:
    """The whitened rows' log-likelihood under a model, and the next model."""
    counts, gains, log_likelihood = views.counts.diagonal(), [], 0.0
    for view, noise in enumerate(factors.noises):
        root = np.linalg.cholesky(noise)
        inverse_root = np.linalg.inv(root)
        precision = inverse_root.T @ inverse_root
        gains.append(precision @ factors.loadings[view])
        log_likelihood -= counts[view] * np.log(np.diag(root) * np.sqrt(2 * np.pi)).sum()
        residuals = views.residual_products(view, factors.offsets[view])
        log_likelihood -= np.vdot(precision, residuals) / 2
    precisions = [a.T @ gain for a, gain in zip(factors.loadings, gains, strict=True)]
    sums = views.posterior_sums(factors.offsets, gains, precisions)
    log_likelihood += (sums.fit - sums.log_determinant) / 2

    # The M step regresses each view on z and the regressors. Fitting z's own mean and covariance,
    # and then absorbing them, takes far fewer steps (parameter expansion).
    z_slopes = views.regressor_inverses @ sums.uz
    z_scatters = sums.zz - sums.uz.mT @ z_slopes
    values, vectors = eigh(z_scatters[-1] / views.n_rows)
    z_root = vectors * np.sqrt(values.clip(min=0)) @ vectors.T
    offsets, loadings, noises = [], [], []
    for view, products in enumerate(sums.xz):
        slopes = np.linalg.solve(z_scatters[view], products.T)
        noise = (views.products(view, view) - products @ slopes) / counts[view]
        offsets.append((z_slopes[-1] - z_slopes[view]) @ slopes)
        loadings.append(slopes.T @ z_root)
        noises.append((noise + noise.T) / 2 + _LEAST_NOISE * np.eye(len(noise)))
    return log_likelihood, Factors(offsets, loadings, noises)


def _start(views: WhitenedViews, count: int) -> Factors:
    """MAXVAR on the covariances of the rows that each pair of views shares."""
    n_views = len(views.ranks)
    between = {
        pair: views.products(*pair) / max(1, views.counts[pair])
        for pair in combinations(range(n_views), 2)
    }
    values, directions = top_of_joint(list(map(np.zeros, views.ranks)), between, count)
    lengths = np.sqrt(np.abs(values) * n_views / (n_views - 1))
    parts = [svd(direction * lengths) for direction in directions]
    loadings = [u * s.clip(*_STARTING_LOADINGS) @ v for u, s, v in parts]
    return Factors.of_loadings(loadings, views.n_regressors)


def _flattened(factors: Factors) -> Array:
    return np.concatenate([*factors.offsets, *factors.loadings, *factors.noises], axis=None)


def _unflattened(flat: Array, like: Factors) -> Factors:
    arrays, n = [*like.offsets, *like.loadings, *like.noises], len(like.offsets)
    pieces = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
    arrays = [piece.reshape(array.shape) for piece, array in zip(pieces, arrays, strict=True)]
    return Factors(arrays[:n], arrays[n : 2 * n], arrays[2 * n :])
