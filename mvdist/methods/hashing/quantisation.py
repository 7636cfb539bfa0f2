"""Iterative quantisation: the rotation under which points lose least by keeping only signs."""

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.procrustes import procrustes


def quantising_rotation(points: Array, n_bits: int, n_rounds: int, seed: int) -> Array:
    """Return R (width, n_bits) that makes ||sign(SR) - SR|| small, for S the points (rows, width).

    From a random R, each round takes the signs, and then the rotation that best fits them.
    """
    rotation = procrustes(np.random.default_rng(seed).normal(size=(points.shape[1], n_bits)))
    for _ in range(n_rounds):
        rotation = procrustes(points.T @ np.sign(points @ rotation))
    return rotation
