"""Find the rough rotation between two views, from many starts on a few cluster centres.

Self-learning only climbs to the nearest optimum, and with few pairs most optima are wrong. The
right one has a clearly higher objective, and a round on cluster centres takes well under a
millisecond. So many starts are tried, and the best are changed at random and tried again.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.cluster import k_means

from mvdist.methods.semi_paired.alignment.soft_matching import (
    Points,
    Singles,
    directions,
    matching_rounds,
)

COARSE_WIDTH = 32
_N_CLUSTERS, _KMEANS_ROUNDS = 128, 10
_TEMPERATURE = 0.1
# A new start begins at the first of these widths, and a changed one at the first of the later.
_EARLY_WIDTHS, _LATER_WIDTHS = [4] * 4 + [6] * 4, np.repeat([8, 12, 16, 24, COARSE_WIDTH], 4)
_MOST_STARTS, _MOST_GENERATIONS, _N_KEPT = 32, 12, 12
# Pairs point the way, so the number of starts is this over the square of their number.
_STARTS_FOR_ONE_PAIR = 10_000


def cluster_centres(points: Points) -> Points:
    """Return the points with k-means centres for their rows, which must differ and be shuffled."""
    rows = directions(points.unpaired, COARSE_WIDTH).astype(np.float64)
    # Different rows can have the same direction.
    distinct = np.sort(np.unique(rows.round(5), axis=0, return_index=True)[1])[:_N_CLUSTERS]
    labels = k_means(rows, len(distinct), init=rows[distinct], max_iter=_KMEANS_ROUNDS)[1]
    # Summed again, because the last bits of scikit-learn's centres vary with its threads.
    members = sparse.csr_array((np.ones(len(rows)), (labels, np.arange(len(rows)))))
    sizes = members.sum(axis=1)
    sums, masses = (members @ rows)[sizes > 0], sizes[sizes > 0] / len(rows)
    return replace(points, unpaired=sums.astype(np.float32), masses=masses.astype(np.float32))


def coarse_search(source: Points, target: Points, rng: np.random.Generator) -> Singles:
    """Return the best cross-product found, in up to `COARSE_WIDTH` coordinates of each view."""
    n_pairs = len(source.paired)
    effort = -(-_STARTS_FOR_ONE_PAIR // max(1, n_pairs) ** 2)
    n_starts, n_generations = min(effort, _MOST_STARTS), -(-effort // _MOST_STARTS)
    later = [*_LATER_WIDTHS, COARSE_WIDTH]
    found: list[tuple[Singles, Singles]] = []
    for _ in range(min(n_generations, _MOST_GENERATIONS)):
        starts = _random_starts(n_starts, rng)
        # The first start is the pairs alone.
        starts[0] *= bool(found) or not n_pairs
        found.append(matching_rounds(source, target, starts, _EARLY_WIDTHS + later, _TEMPERATURE))
        best = _best(found)[0]
        starts = _reflected(best[rng.integers(len(best), size=n_starts)], rng)
        found.append(matching_rounds(source, target, starts, later, _TEMPERATURE))
        found = [_best(found)]
    return found[0][0][0]


def _random_starts(count: int, rng: np.random.Generator) -> Singles:
    """Two views' leading axes tend to come in about the same order, so near ones are favoured."""
    places = np.arange(1, _EARLY_WIDTHS[0] + 1)
    nearness = np.minimum.outer(places, places) / np.maximum.outer(places, places)
    return (rng.normal(size=(count, *nearness.shape)) * nearness).astype(np.float32)


def _reflected(crosses: Singles, rng: np.random.Generator) -> Singles:
    """Mirror each in a random direction among the leading ones, which no round could do."""
    leading = crosses[:, : _LATER_WIDTHS[0]]
    normals = directions(rng.normal(size=leading.shape[:2]).astype(np.float32))[:, :, None]
    return leading - 2 * normals * (normals.mT @ leading)


def _best(found: list[tuple[Singles, Singles]]) -> tuple[Singles, Singles]:
    crosses, objectives = map(np.concatenate, zip(*found, strict=True))
    kept = np.argsort(-objectives, kind="stable")[:_N_KEPT]
    return crosses[kept], objectives[kept]
