"""Find a mixture's clusters on a sample: split one at a time, while held-out rows gain by it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from mvdist.arrays import Array, Codes, Mask, dense
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.linalg.moments import spans_of
from mvdist.methods.latent.cluster_splits import splits
from mvdist.methods.latent.component_count import n_shared_in_sample
from mvdist.methods.latent.mixture import ClusterSums, Mixture, cluster_moments
from mvdist.methods.latent.mixture_steps import MixtureShape, next_degrees, quick_step

MOST_CLUSTERS = 20
# Steps of EM for every split, for the most promising, and in each fold.
_TRIAL_STEPS, _MOST_STEPS, _FOLD_STEPS = 8, 100, 5
# A step that changes the log-likelihood by less than this for each row is the last.
_TOLERANCE = 1e-4
# More clusters must gain this many standard errors. So many in a row may fail before it stops.
_CLEAR_GAIN, _PATIENCE = 2, 2
_FIRST_DEGREES, _FIRST_OUTLIER_SHARE = 4.0, 0.05
# A cluster with this many times the usual variance, whose views share nothing, is the outliers.
_SCATTERED = 3
_FEWEST_ROWS = 4
# A split is sought again once more than this share of its cluster's rows have changed.
_CHANGED = 0.1


class _Fit(NamedTuple):
    """A mixture, and the log-likelihood of the rows that it was fitted to."""

    mixture: Mixture
    log_likelihood: float


class _Split(NamedTuple):
    """The rows of a cluster, those that would leave it, and the `_preference` of the gain."""

    is_member: Mask
    is_moved: Mask
    preference: tuple[bool, float] = (False, -np.inf)


@dataclass(frozen=True)
class ClusterSearch:
    """The search among sampled `rows` (rows, rank) of two whitened views.

    Attributes
    ----------
    folds, units : (rows,), each row's fold, and a number from 0 that dependent rows share
    to_columns : (rank, columns), from the coordinates to the standardised columns
    """

    rows: Array
    folds: Codes
    units: Codes
    to_columns: Array
    shape: MixtureShape

    def with_clusters(self, count: int) -> Mixture:
        """Return a mixture of `count` clusters."""
        *_, mixture = self._growing(count)
        if mixture.n_clusters < count:
            raise InputError(
                f"n_clusters is {count}, but the rows split into only {mixture.n_clusters}"
            )
        return _largest_first(mixture)

    def best(self) -> tuple[Mixture, Array]:
        """Return the mixture that held-out rows choose, and each size's mean log-likelihood."""
        mixtures = self._growing(MOST_CLUSTERS)
        best = next(mixtures)
        tried = [self._held_out(best)]
        for mixture in mixtures:
            tried.append(self._held_out(mixture))
            gains = np.bincount(self.units, tried[-1] - tried[best.n_clusters - 1])
            is_clear = gains.mean() > _CLEAR_GAIN * gains.std() / np.sqrt(len(gains))
            if is_clear and not _has_scattered_cluster(mixture):
                best = mixture
            elif mixture.n_clusters - best.n_clusters == _PATIENCE:
                break
        return _largest_first(best), np.mean(tried, axis=1)

    def component_counts(self, mixture: Mixture, rows: Array) -> list[int]:
        """Return how many components each cluster has in the sample's `rows` without jitter."""
        mixture = self._fitted(mixture, rows, 1).mixture
        views = [rows[:, span] for span in spans_of(self.shape.ranks)]
        by_cluster = mixture.memberships(rows).probabilities.T
        return [
            count and min(count, n_shared_in_sample(views, self.units, probabilities))
            for count, probabilities in zip(mixture.counts, by_cluster, strict=False)
        ]

    def _growing(self, most: int) -> Iterator[Mixture]:
        """Yield mixtures of 1, 2, ... clusters, each from the last."""
        rank, degrees = self.rows.shape[1], self.shape.degrees or _FIRST_DEGREES
        shares = np.array([1 - _FIRST_OUTLIER_SHARE, _FIRST_OUTLIER_SHARE])
        start = Mixture(shares, np.zeros((1, rank)), np.eye(rank)[None], (0,), degrees)
        mixture = self._fitted(start, self.rows, _MOST_STEPS).mixture
        yield mixture
        known: list[_Split] = []
        while mixture.n_clusters < most:
            labels = mixture.memberships(self.rows).probabilities.argmax(axis=1)
            known = [
                _with_members(known, labels == cluster) or self._split(mixture, cluster, labels)
                for cluster in range(mixture.n_clusters)
            ]
            fits = [
                self._fitted(start, self.rows, _MOST_STEPS)
                for start in self._starts(mixture, labels, known)
            ]
            if not fits:
                return
            yield (mixture := max(fits, key=_preference).mixture)

    def _starts(self, mixture: Mixture, labels: Codes, known: list[_Split]) -> Iterator[Mixture]:
        """Yield mixtures with one more cluster: from the best split, and from like outliers."""
        count = mixture.n_clusters
        cluster = max(range(count), key=lambda cluster: known[cluster].preference)
        for is_moved in (
            known[cluster].is_moved & (labels == cluster),
            _densest(self.rows, labels == count),
        ):
            # The new cluster is numbered 0, so that the outliers stay last.
            new_labels = np.where(is_moved, 0, labels + 1)
            if is_moved.sum() >= _FEWEST_ROWS:
                yield self._from_labels(self.rows, new_labels, count + 1, mixture.degrees)

    def _split(self, mixture: Mixture, cluster: int, labels: Codes) -> _Split:
        """Return the split of a cluster's rows that gains most in a few steps of EM."""
        is_member, degrees = labels == cluster, mixture.degrees
        rows, best = self.rows[is_member], _Split(is_member, np.zeros_like(is_member))
        if len(rows) < 2 * _FEWEST_ROWS:
            return best
        whole = self._from_labels(rows, np.zeros(len(rows), np.intp), 1, degrees)
        before = self._fitted(whole, rows, _TRIAL_STEPS).log_likelihood
        weights = mixture.memberships(rows).in_clusters.weights(degrees)[:, [cluster]]
        shortened = (rows - mixture.means[cluster]) * np.sqrt(weights.clip(max=1))
        for side in splits(shortened, mixture.scales[cluster], self.shape.ranks, self.to_columns):
            halves = self._from_labels(rows, side.astype(np.intp), 2, degrees)
            fit = self._fitted(halves, rows, _TRIAL_STEPS)
            first, second, _ = fit.mixture.memberships(rows).probabilities.T
            is_moved = is_member.copy()
            is_moved[is_member] = first > second
            preference = _preference(_Fit(fit.mixture, fit.log_likelihood - before))
            is_split = _FEWEST_ROWS <= is_moved.sum() <= len(rows) - _FEWEST_ROWS
            if is_split and preference > best.preference:
                best = _Split(is_member, is_moved, preference)
        return best

    def _from_labels(self, rows: Array, labels: Codes, count: int, degrees: float) -> Mixture:
        """Return the mixture of rows in `count` known clusters. The label `count` is an outlier."""
        sizes = np.bincount(labels, minlength=count + 1).astype(np.float64)
        moments = [cluster_moments(rows, 1.0 * (labels == c)) for c in range(count)]
        return quick_step(ClusterSums(sizes, tuple(moments), 0, np.zeros(0)), degrees, self.shape)

    def _fitted(self, mixture: Mixture, rows: Array, most_steps: int) -> _Fit:
        """Run EM from this mixture."""
        sums = mixture.expected_sums(rows)
        for _ in range(most_steps):
            mixture = quick_step(sums, next_degrees(mixture, sums, self.shape), self.shape)
            previous, sums = sums.log_likelihood, mixture.expected_sums(rows)
            if abs(sums.log_likelihood - previous) <= _TOLERANCE * len(rows):
                break
        return _Fit(mixture, sums.log_likelihood)

    def _held_out(self, mixture: Mixture) -> Array:
        """Return each row's log-likelihood once the mixture is fitted again without its fold."""
        log_likelihoods = np.zeros(len(self.rows))
        for fold in np.unique(self.folds):
            if not (is_held_out := self.folds == fold).all():
                refitted = self._fitted(mixture, self.rows[~is_held_out], _FOLD_STEPS).mixture
                memberships = refitted.memberships(self.rows[is_held_out])
                log_likelihoods[is_held_out] = memberships.log_likelihoods
        return log_likelihoods


def jittered(sample: Block, seed: int) -> Block:
    """Return the rows with noise of half of each column's smallest step.

    A density on counts or rounded values would otherwise gain by a cluster for each value.
    """
    rng, values = np.random.default_rng(seed % 2**32), {}
    for view, rows in sample.values.items():
        rows = np.asarray(dense(rows), np.float64)
        gaps = np.ma.masked_equal(np.diff(np.sort(rows, axis=0), axis=0), 0)
        values[view] = rows + rng.normal(size=rows.shape) * gaps.min(axis=0).filled(0) / 2
    return replace(sample, values=values)


def _with_members(known: list[_Split], is_member: Mask) -> _Split | None:
    """Return the known split of a cluster that had nearly these rows, if there is one."""
    most = _CHANGED * is_member.sum()
    return next((split for split in known if np.sum(split.is_member != is_member) < most), None)


def _densest(rows: Array, is_outlier: Mask) -> Mask:
    """Return the most outliers that lie near enough to one of them to be a cluster."""
    is_near = cdist(*[rows[is_outlier]] * 2, "sqeuclidean") < 2 * _SCATTERED * rows.shape[1]
    is_chosen = is_outlier.copy()
    is_chosen[is_outlier] = max(is_near, key=np.sum, default=False)
    return is_chosen


def _preference(fit: _Fit) -> tuple[bool, float]:
    """Rank fits by their likelihood, but last those that make a cluster of scattered outliers."""
    return not _has_scattered_cluster(fit.mixture), fit.log_likelihood


def _has_scattered_cluster(mixture: Mixture) -> bool:
    log_variances = np.linalg.slogdet(mixture.scales)[1] / mixture.means.shape[1]
    is_scattered = (log_variances > np.log(_SCATTERED)) & (np.array(mixture.counts) == 0)
    return bool(is_scattered.any())


def _largest_first(mixture: Mixture) -> Mixture:
    order = np.argsort(-mixture.shares[:-1])
    shares, counts = mixture.shares[[*order, -1]], tuple(mixture.counts[c] for c in order)
    return Mixture(shares, mixture.means[order], mixture.scales[order], counts, mixture.degrees)
