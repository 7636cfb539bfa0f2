"""The leading principal axes of some rows, dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from mvdist.arrays import Array
from mvdist.compute.products import centred_products
from mvdist.linalg.decompositions import eigh

_WIDEST_EXACT = 512
_SPARE_AXES = 10
_POWER_STEPS = 6
_NULL_VARIANCE = 1e-12


def principal_axes(rows: Any, count: int, seed: int) -> tuple[Array, Array, Array]:
    """Return the mean (width,), up to `count` axes (width, axes), and the variance along each.

    Axes without variance are left out. Wide rows take subspace iteration from random columns, which
    depend on `seed` and not on the rows' order.
    """
    n_rows, width = rows.shape
    if width <= max(_WIDEST_EXACT, count + _SPARE_AXES):
        moments = centred_products([rows])
        mean, (variances, axes) = moments.mean, eigh(moments.scatter / n_rows)
    else:
        mean = np.asarray(rows.mean(axis=0))
        rows, shift = (rows, mean) if sparse.issparse(rows) else (rows - mean, np.zeros(width))
        basis = np.random.default_rng(seed % 2**32).normal(size=(width, count + _SPARE_AXES))
        for _ in range(_POWER_STEPS):
            # The scores add up to zero, so the second product needs no centring.
            basis = np.linalg.qr(rows.T @ (rows @ basis - shift @ basis))[0]
        variances, rotation = eigh(centred_products([rows @ basis]).scatter / n_rows)
        axes = basis @ rotation
    kept = np.flatnonzero(variances > _NULL_VARIANCE * variances[-1])[::-1][:count]
    axes = axes[:, kept]
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(kept))])
    return mean, axes * signs, variances[kept]
