"""EM for probabilistic CCA, on the moments of each pattern of views. It reads no row."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np

from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.criteria import top_of_joint
from mvdist.linalg.decompositions import eigh, svd
from mvdist.linalg.moments import Moments
from mvdist.linalg.overlaps import Pattern, columns_of, filled, overlap_counts
from mvdist.methods.latent.factors import Factors

_STARTING_LOADINGS = (0.05, 0.95)
_LEAP_GROWTH = 4
# Views that agree perfectly would otherwise leave no noise to invert.
_LEAST_NOISE = 1e-9


class Likelihood:
    """Of groups of rows whose views are whitened, and have these widths."""

    def __init__(self, groups: Mapping[Pattern, Moments], widths: Sequence[int]) -> None:
        self._groups = groups
        self._columns = {pattern: columns_of(pattern, widths) for pattern in groups}
        self._counts = overlap_counts(groups, len(widths))
        everything = filled(groups, widths)
        self._joint = Covariance(everything.n_rows, everything.scatter, tuple(widths))
        self._mean, self._views = everything.mean, range(len(widths))

    def maximise(
        self, count: int, tolerance: float, max_iter: int
    ) -> tuple[Factors, list[float], bool]:
        """The model, each iteration's log-likelihood, and whether a row's gain became small.

        An iteration leaps along two EM steps (Varadhan and Roland), unless that would lose.
        """
        factors, history, reach = self._start(count), [], 1.0
        value, first = self.step(factors)
        for _ in range(max_iter):
            least, second = self.step(first)
            origin, middle, end = map(self._flat, (factors, first, second))
            move, bend = middle - origin, end - 2 * middle + origin
            length = np.clip(np.linalg.norm(move) / (np.linalg.norm(bend) or np.inf), 1, reach)
            # Rounded down, or each leap would magnify the rounding in the length of the last.
            length = 2 ** np.floor(np.log2(length))
            leap = self._unflat(origin + 2 * length * move + length**2 * bend, factors)
            reached = -np.inf
            # A leap may leave a noise covariance that is not one.
            with suppress(np.linalg.LinAlgError):
                factors = self.step(leap)[1]
                reached, first = self.step(factors)
            if reached < least:
                factors, (reached, first) = second, self.step(second)
                reach = max(1, reach / _LEAP_GROWTH)
            elif length == reach:
                reach *= _LEAP_GROWTH
            history.append(reached)
            if reached - value <= tolerance * self._joint.n_rows:
                return factors, history, True
            value = reached
        return factors, history, False

    def step(self, factors: Factors) -> tuple[float, Factors]:
        """The log-likelihood of a model, and the next model."""
        count, joint = factors.loadings[0].shape[1], self._joint
        offset = np.concatenate(factors.means) - self._mean
        loadings, gains, value = np.vstack(factors.loadings), np.zeros((len(offset), count)), 0.0
        for view, noise in enumerate(factors.noises):
            span, n_rows = joint.span(view), self._counts[view, view]
            root = np.linalg.cholesky(noise)
            inverse_root = np.linalg.inv(root)
            precision = inverse_root.T @ inverse_root
            gains[span] = precision @ loadings[span]
            scatter = joint.block(view, view) + n_rows * np.outer(offset[span], offset[span])
            value -= n_rows * np.log(np.diag(root) * np.sqrt(2 * np.pi)).sum()
            value -= np.vdot(precision, scatter) / 2

        # Sums of z, of z z' and of (x - mean) z': over each view's rows and, last, over all rows.
        sums, squares = (
            np.zeros((len(self._views) + 1, count)),
            np.zeros((len(self._views) + 1, count, count)),
        )
        products = np.zeros_like(loadings)
        for pattern, moments in self._groups.items():
            n_rows, mean, scatter = moments.n_rows, moments.mean, moments.scatter
            columns = self._columns[pattern]
            precision = np.eye(count) + loadings[columns].T @ gains[columns]
            spread = np.linalg.inv(precision)
            regression, gap = gains[columns] @ spread, mean - self._mean[columns]
            centre, moved = (gap - offset[columns]) @ regression, scatter @ regression
            of_means = regression.T @ moved + n_rows * np.outer(centre, centre)
            value += (np.vdot(precision, of_means) - n_rows * np.linalg.slogdet(precision)[1]) / 2
            sums[[*pattern, -1]] += n_rows * centre
            squares[[*pattern, -1]] += of_means + n_rows * spread
            products[columns] += moved + n_rows * np.outer(gap, centre)
        return value, self._regressions(sums, squares, products)

    def _regressions(self, sums: Array, squares: Array, products: Array) -> Factors:
        counts = np.append(self._counts.diagonal(), self._joint.n_rows)
        centres = sums / counts[:, None]
        spreads = squares / counts[:, None, None] - centres[:, :, None] * centres[:, None]
        # Fitting z's own mean and covariance, and then absorbing them, takes far fewer steps.
        values, vectors = eigh(spreads[-1])
        root = vectors * np.sqrt(values.clip(min=0)) @ vectors.T
        means, loadings, noises = [], [], []
        for view in self._views:
            span = self._joint.span(view)
            own = np.linalg.solve(spreads[view], products[span].T / counts[view]).T
            noise = (self._joint.block(view, view) - own @ products[span].T) / counts[view]
            means.append(self._mean[span] + own @ (centres[-1] - centres[view]))
            loadings.append(own @ root)
            noises.append((noise + noise.T) / 2 + _LEAST_NOISE * np.eye(len(noise)))
        return Factors(means, loadings, noises)

    def _start(self, count: int) -> Factors:
        """MAXVAR on the covariances of the rows that each pair of views shares."""
        between = {
            pair: self._joint.block(*pair) / max(1, self._counts[pair])
            for pair in combinations(self._views, 2)
        }
        zeros = [np.zeros(width) for width in self._joint.widths]
        values, directions = top_of_joint(zeros, between, count)
        lengths = np.sqrt(np.abs(values) * len(zeros) / (len(zeros) - 1))
        parts = [svd(own * lengths) for own in directions]
        return Factors.white([u * s.clip(*_STARTING_LOADINGS) @ v for u, s, v in parts])

    @staticmethod
    def _flat(factors: Factors) -> Array:
        return np.concatenate([*factors.means, *factors.loadings, *factors.noises], axis=None)

    @staticmethod
    def _unflat(flat: Array, like: Factors) -> Factors:
        shapes, n = [*like.means, *like.loadings, *like.noises], len(like.means)
        pieces = np.split(flat, np.cumsum([own.size for own in shapes])[:-1])
        arrays = [piece.reshape(own.shape) for piece, own in zip(pieces, shapes, strict=True)]
        return Factors(arrays[:n], arrays[n : 2 * n], arrays[2 * n :])
