"""How near each row is to its partner in another view, as a rank among a sample of rows."""

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Positions

# Of a squared distance in float32, relative to the two squared lengths.
_ROUNDING = 4e-6
_TILE_CELLS = 2**20


def partner_ranks(first: Array, second: Array) -> Positions:
    """Rank each row's partner by Euclidean distance, in both directions, from one product.

    Row i of `first` and row i of `second` are partners. A tie counts against the partner.

    Parameters
    ----------
    first, second : arrays (rows, width)
        About centred or of unit length, as `SearchSpace.vectors` gives them. Unpaired rows may
        follow the pairs in one of the two, and are then only searched.

    Returns
    -------
    array (2, pairs)
        From 1: the ranks among the rows of `second` and then, for its queries, among `first`.
    """
    n_pairs = min(len(first), len(second))
    n_behind = np.zeros((2, n_pairs), np.intp)
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.vecdot(first, first), np.vecdot(second, second)
        # The product of these two is the squared distance.
        left = _as_singles(first, lengths[0], np.ones(len(first)))
        right = _as_singles(-2 * second, np.ones(len(second)), lengths[1])
        gaps = first[:n_pairs] - second[:n_pairs]
        slack = _ROUNDING * (lengths[0][:n_pairs] + lengths[1][:n_pairs])
        limits = (np.vecdot(gaps, gaps) + slack).astype(np.float32)
        step = max(1, _TILE_CELLS // max(1, len(second)))
        for start in range(0, len(first), step):
            tile = slice(start, start + step)
            distances, of_tile = left[tile] @ right.T, limits[tile, None]
            n_behind[0, tile] = (distances[: len(of_tile)] > of_tile).sum(axis=1, dtype=np.int32)
            n_behind[1] += (distances[:, :n_pairs] > limits).sum(axis=0, dtype=np.int32)
    return np.maximum(np.array([[len(second)], [len(first)]]) - n_behind, 1)


def _as_singles(*columns: Array) -> NDArray[np.float32]:
    return np.column_stack(columns).astype(np.float32)
