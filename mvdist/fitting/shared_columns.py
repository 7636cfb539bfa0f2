"""Column weights for `scale="shared"`, which favour the columns that other views predict."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mvdist.arrays import Array, Mask, reciprocal
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.features.nystroem import input_scaling
from mvdist.fitting.kernel_maps import DENSE_WIDTH, KernelRequest, stays_sparse
from mvdist.reductions.folds import fold_numbers
from mvdist.selection.folds import NESTED_BELOW_ROWS

_MOST_COLUMNS = 4096
_POWER = 2
# No column drops out, since it may be related in a way that is not linear.
_LEAST_SHARE = 0.05
# Chance gives a share of a few over the number of rows, and must not pick columns.
_CHANCE = 50
# As a share of the predictors' mean variance. It grows with their number for each row.
_RIDGE = 0.1


def can_share(specs: Collection[ViewSpec], requests: Mapping[str, KernelRequest]) -> bool:
    """Whether the views are narrow enough for the weights. If not, asking for them is an error."""
    if sum(spec.width for spec in specs) <= _MOST_COLUMNS and not any(map(stays_sparse, specs)):
        return True
    if any(request.scale == "shared" for request in requests.values()):
        raise InputError(
            f"scale='shared' takes up to {_MOST_COLUMNS:,} columns in all, and up to "
            f"{DENSE_WIDTH:,} in a sparse view; use scale='auto'"
        )
    return False


def shared_weights(
    rows: Block, requests: Mapping[str, KernelRequest], seed: int, extra: Sequence[Array] = ()
) -> dict[str, Array] | None:
    """For each view, a weight for each column, of which the largest is 1.

    `extra` has further centred predictors (rows, columns), such as indicators of the classes.
    The result is None if no view asks for the weights, and they are not worth a trial either.
    """
    keys, scales = rows.fold_keys(), [request.scale for request in requests.values()]
    n_independent = len(np.unique(keys))
    # On few rows, weights that were fitted to them would flatter the held-out correlations.
    if not ("shared" in scales or (None in scales and n_independent >= NESTED_BELOW_ROWS)):
        return None
    if n_independent < 2:
        raise InputError("scale='shared' needs rows that have every view; use scale='auto'")
    views = [rows.values[view] for view in requests]
    scaled = [input_scaling(values, "range", "rbf")(values) for values in views]
    shares = predicted_shares(scaled, fold_numbers(keys, seed) % 2 == 0, extra)
    least = max(_LEAST_SHARE, _CHANCE / n_independent)
    powers = [np.maximum(share, least) ** _POWER for share in shares]
    weights = {view: power / power.max() for view, power in zip(requests, powers, strict=True)}
    matter = "shared" in scales or any(weight.min() < 1 for weight in weights.values())
    return weights if matter else None


def predicted_shares(
    views: Sequence[Array], in_half: Mask, extra: Sequence[Array] = ()
) -> list[Array]:
    """Return, for each centred view, each column's held-out R² from the other views and `extra`.

    The rows `in_half` are predicted from the rest by ridge regression, and the other way round. A
    constant column gets 0, and one that is not predicted gets about 0 or less.
    """
    shares = []
    for index, target in enumerate(views):
        others = np.hstack([*views[:index], *views[index + 1 :], *extra])
        errors = sum(_squared_errors(others, target, held_out) for held_out in (in_half, ~in_half))
        squares = np.sum(target**2, axis=0)
        shares.append((squares - errors) * reciprocal(squares))
    return shares


def _squared_errors(predictors: Array, target: Array, held_out: Mask) -> Array:
    rows = predictors[~held_out]
    scatter, width = rows.T @ rows, rows.shape[1]
    ridge = (_RIDGE + width / max(1, len(rows))) * np.trace(scatter) / width
    slopes = np.linalg.solve(scatter + (ridge or 1) * np.eye(width), rows.T @ target[~held_out])
    return np.sum((target[held_out] - predictors[held_out] @ slopes) ** 2, axis=0)
