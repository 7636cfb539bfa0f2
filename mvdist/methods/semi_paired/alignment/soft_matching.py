"""Self-learning: alternate a Procrustes rotation with a soft matching of the unpaired rows.

No unpaired row need have its partner among the others, so each is matched with many near rows, by
entropic optimal transport. That also gives every row the same total weight, so that none becomes
a hub. Everything is in float32, and works on a stack of starts at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import reciprocal
from mvdist.linalg.procrustes import procrustes

Singles = NDArray[np.float32]

_SINKHORN_STEPS = 3
# All matches together weigh 1, and all pairs this much, as far as one pair stays within the bounds.
_PAIRS_WEIGHT, _PAIR_WEIGHT_BOUNDS = 0.1, (0.001, 0.01)


@dataclass(frozen=True)
class Points:
    """One view in principal coordinates, of which a round uses only the leading ones.

    Attributes
    ----------
    unpaired : (points, rank), the rows or cluster centres to be matched
    masses : (points,), which add up to 1
    paired : (pairs, rank), row for row with the other view's
    """

    unpaired: Singles
    masses: Singles
    paired: Singles


def matching_rounds(
    source: Points, target: Points, crosses: Singles, widths: Sequence[int], temperature: float
) -> tuple[Singles, Singles]:
    """Rotate and match once for each width but the last.

    Parameters
    ----------
    crosses : array (starts, any, any)
        Each start's mean product of matched rows, in the leading coordinates. The rest count as 0.
    widths : sequence of int
        How many coordinates each round uses, and lastly how many the result has.
    temperature : float
        The difference in cosine that makes a match e times as heavy.

    Returns
    -------
    crosses : array (starts, source coordinates, target coordinates)
        Of the last round's matches and the pairs together.
    objectives : array (starts,)
        What the rounds raise: the matches' mean cosine and entropy, and the pairs' cosines.
    """
    known = _pair_term(source, target, widths[0])
    shared = np.s_[..., : min(crosses.shape[1], len(known)), : min(crosses.shape[2], len(known.T))]
    started = np.tile(known, (len(crosses), 1, 1))
    started[shared] += crosses[shared]
    crosses, objectives = started, np.zeros(len(crosses), np.float32)
    kernel = np.empty((len(crosses), len(source.unpaired), len(target.unpaired)), np.float32)
    for width, next_width in pairwise(widths):
        rotations: Any = procrustes(crosses)  # type: ignore[arg-type]
        rotated = directions(source.unpaired, width) @ (rotations / temperature)
        np.matmul(rotated, directions(target.unpaired, width).T, out=kernel)
        np.exp(kernel, out=kernel)
        left, right = _sinkhorn(kernel, source.masses, target.masses)
        logs = np.log(left[..., 0]) @ source.masses + np.log(right[..., 0]) @ target.masses
        objectives = np.sum(rotations * known, axis=(1, 2)) - temperature * logs
        known = _pair_term(source, target, next_width)
        partners = kernel @ (directions(target.unpaired, next_width) * right)
        crosses = (directions(source.unpaired, next_width) * left).mT @ partners + known
    return crosses, objectives


def directions(rows: Any, width: int | None = None) -> Any:
    """Return the rows' first `width` coordinates, scaled to unit length."""
    rows = rows[:, :width]
    return rows * reciprocal(np.sqrt(np.einsum("ij,ij->i", rows, rows)))[:, None]


def _pair_term(source: Points, target: Points, width: int) -> Singles:
    weight = float(np.clip(_PAIRS_WEIGHT / max(1, len(source.paired)), *_PAIR_WEIGHT_BOUNDS))
    return weight * directions(source.paired, width).T @ directions(target.paired, width)


def _sinkhorn(kernel: Singles, rows: Singles, columns: Singles) -> tuple[Singles, Singles]:
    """Return factors (starts, points, 1) that give the rows and columns about these sums."""
    right = columns[:, None]
    for _ in range(_SINKHORN_STEPS):
        left = rows[:, None] / (kernel @ right)
        right = columns[:, None] / (kernel.mT @ left)
    return left, right
