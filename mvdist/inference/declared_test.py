"""The settings that a permutation test tries, none of which has seen how the rows are paired.

A value that held-out rows chose suits the true pairing better than any shuffle. So "auto" becomes a
short fixed ladder, on which every shuffle also picks its best.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from mvdist.data.hashing import scramble
from mvdist.errors import InputError
from mvdist.features.landmarks import uniform_landmarks
from mvdist.features.maps import apply, dense
from mvdist.features.nystroem import Nystroem, input_scaling
from mvdist.fitting.connections import connection_matrix
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.fitting.kernel_maps import KernelRequest
from mvdist.inference.columns import (
    centred,
    principal_coordinates,
    scaling_of,
    squared_lengths,
    without_rounding,
)
from mvdist.inference.exchange import Residuals
from mvdist.inference.resampled_rows import Study
from mvdist.inference.stepdown import Candidate, LargestRoot, SparseRoot, whitened
from mvdist.linalg.covariance import Array
from mvdist.methods.kernel.kernel_cca import KernelCCA
from mvdist.methods.sparse.sparse_cca import SparseCCA
from mvdist.selection.tuning import Request

# Ridges, as multiples of the mean variance along a view's principal axes.
_RIDGES = (0.03, 1.0, 30.0)
# L1 bounds, as powers of the loosest one, √width.
_SPARSITIES = (0.35, 0.65, 1.0)
# Multiples of a kernel's natural gamma.
_GAMMAS = (0.5, 4.0)
_DISTANCE_ROWS = 500
_TALL_ROWS_PER_COLUMN, _TALL_WIDTH, _TALL_ROWS = 20, 256, 1000


def candidates(study: Study, residuals: Residuals) -> Iterator[Candidate]:
    if isinstance(study.estimator, KernelCCA):
        objective, kernels, _ = study.settings
        for factor in _GAMMAS if any(own.finds_gamma for own in kernels.values()) else (1.0,):
            features = {
                view: residuals(_features(study, view, own, factor))
                for view, own in kernels.items()
            }
            yield from _ridges(features, objective.requests, connection_matrix(None, list(kernels)))
        return
    views = {view: without_rounding(residuals(own), own) for view, own in study.residuals.items()}
    refuse_constant_views(views, views.values(), study.design.confounds)
    if isinstance(study.estimator, SparseCCA):
        yield from _penalties(views, study.settings.penalties, study.settings.scales)
    else:
        links = connection_matrix(getattr(study.estimator, "connection", None), list(views))
        yield from _ridges(views, study.settings.requests, links / np.abs(links).max())


def _ridges(
    views: Mapping[str, Array], requests: Mapping[str, Request], links: Array
) -> Iterator[Candidate]:
    n_rows, asked = len(next(iter(views.values()))), list(requests.values())
    scalings = dict.fromkeys(tuple(own.scales[end] for own in asked) for end in (0, -1))
    for scales in scalings:
        axes = [
            principal_coordinates(rows, scaling_of(rows, scale))
            for rows, scale in zip(views.values(), scales, strict=True)
        ]
        ranks = [own.shape[1] for own in axes]
        _refuse_forced(
            [r for r, own in zip(ranks, asked, strict=True) if own.shrinkage == 0], n_rows
        )
        width = sum(ranks)
        tall = n_rows >= max(_TALL_ROWS, _TALL_ROWS_PER_COLUMN * width) and width <= _TALL_WIDTH
        is_open = any(own.shrinkage is None for own in asked)
        # With so many rows for each column, shrinkage has little to gain.
        for ridge in _RIDGES if is_open and not tall else _RIDGES[:1]:
            shrunk = [_shrunk(own, each, ridge) for own, each in zip(axes, asked, strict=True)]
            yield Candidate(shrunk, LargestRoot(links, tall), _sides(links), asked[0].smooth)
        if tall:
            return


def _sides(links: Array) -> list[int]:
    """Views that have no link may well be related, and only a joint shuffle keeps that."""
    sides = np.argmax(links == 0, axis=1)
    if not np.array_equal(links == 0, sides[:, None] == sides):
        raise InputError(
            "this connection has no valid permutation test: views that are not linked must be "
            "linked to the same others, as in a star; test a complete or a star-shaped connection"
        )
    return sides.tolist()


def _shrunk(coordinates: Array, request: Request, ridge: float) -> Array:
    if request.shrinkage is not None:
        return whitened(coordinates, 1 - request.shrinkage, request.shrinkage)
    squares = squared_lengths(coordinates)
    # Kernel features have many axes with next to no variance, which would make every ridge tiny.
    typical = squares @ squares / squares.sum() / 10 if request.smooth else squares.mean()
    return whitened(coordinates, 1, ridge * typical / (len(coordinates) - 1))


def _refuse_forced(unshrunk_ranks: Sequence[int], n_rows: int) -> None:
    for first, second in combinations(unshrunk_ranks, 2):
        if first + second > n_rows:
            raise InputError(
                f"views of ranks {first:,} and {second:,} correlate perfectly in the {n_rows:,} "
                "dimensions that the confounds leave; use RidgeCCA, or fewer confounds"
            )


def _penalties(
    views: Mapping[str, Array],
    penalties: Mapping[str, float | None],
    scales: Mapping[str, bool | None],
) -> Iterator[Candidate]:
    scaled = [rows * scaling_of(rows, scales[view] is not False) for view, rows in views.items()]
    for own in scaled:
        own /= np.linalg.norm(own)
    roots = {view: np.sqrt(rows.shape[1]) for view, rows in views.items()}
    for power in _SPARSITIES if None in penalties.values() else (1.0,):
        bounds = [roots[v] * own if own else roots[v] ** power for v, own in penalties.items()]
        yield Candidate(scaled, SparseRoot(bounds), range(len(views)))


def _features(study: Study, view: str, request: KernelRequest, factor: float) -> Array:
    """Landmarks follow this view's own values, since a row that is one in two views links them."""
    rows = dense(study.rows.values[view])
    scaling = input_scaling(
        rows, True if request.scale is None else request.scale, request.kernel.name
    )
    ranks = scramble(study.rows.digest(view), study.design.views.index(view))
    ordered = scaling(rows[np.argsort(ranks, kind="stable")])
    gamma = request.gamma or 1.0
    if request.finds_gamma:
        gamma = factor * request.kernel.natural_gamma(uniform_landmarks(ordered, _DISTANCE_ROWS))
    landmarks = uniform_landmarks(ordered, request.n_landmarks)
    study.require_room(len(landmarks) * len(study.design.views))
    return centred(
        apply(Nystroem.fit(scaling, replace(request.kernel, gamma=gamma), landmarks), rows)
    )
