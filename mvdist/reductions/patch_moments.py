"""The moments of the patches that lie at the same place in the views' images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import as_strided

from mvdist.corpus.block import Block
from mvdist.features.maps import dense
from mvdist.features.patches import as_maps, count_maps, filtered, images_at_once
from mvdist.reductions.moments import Moments
from mvdist.solvers.covariance import Array


@dataclass(frozen=True)
class PatchMoments:
    """Of every unpadded patch of the maps after the `earlier` banks, in rows with every view.

    The columns run over views and then over a patch's pixels, row by row.
    """

    earlier: Mapping[str, Sequence[Array]]
    shape: tuple[int, int]
    size: int
    mean_removal: str

    @property
    def summary_bytes(self) -> int:
        return 8 * (len(self.earlier) * self.size**2) ** 2

    @property
    def scratch_bytes(self) -> int:
        n_maps = self._images_at_once * sum(map(count_maps, self.earlier.values()))
        shifted = 8 * n_maps * self.shape[0] * self.shape[1] * (self.size + 3)
        return shifted + self.shape[0] * self.summary_bytes // self.size

    @property
    def _images_at_once(self) -> int:
        return images_at_once(self.shape, next(iter(self.earlier.values())))

    def summarise(self, block: Block) -> Moments:
        slices = block.complete().slices(self._images_at_once)
        return reduce(self.merge, map(self._of_slice, slices), Moments())

    def merge(self, first: Moments, second: Moments) -> Moments:
        return first + second

    def _of_slice(self, block: Block) -> Moments:
        views = [
            filtered(as_maps(dense(block.values[view]), self.shape), banks, self.mean_removal)
            for view, banks in self.earlier.items()
        ]
        n_places = (self.shape[0] - self.size + 1) * (self.shape[1] - self.size + 1)
        levels = [maps[self.shape[0] // 2, self.shape[1] // 2] for maps in views]
        # Measured from a pixel of its own, a map has no large mean to cancel digits.
        scatter, means = _sums([a - b for a, b in zip(views, levels, strict=True)], self.size)
        means /= n_places
        scatter -= n_places * (means @ means.T)
        if self.mean_removal == "image":
            means[:] = 0
        elif self.mean_removal == "none":
            means += np.repeat(levels, self.size**2, axis=0)
        mean = means.mean(axis=1)
        means -= mean[:, None]
        scatter += n_places * (means @ means.T)
        if self.mean_removal == "patch":
            mean, scatter = self._centred(mean), self._centred(self._centred(scatter).T)
        return Moments(n_places * means.shape[1], mean, scatter)

    def _centred(self, values: Array) -> Array:
        by_view = values.reshape(len(self.earlier), self.size**2, -1)
        return (by_view - by_view.mean(axis=1, keepdims=True)).reshape(values.shape)


def _sums(views: Sequence[Array], size: int) -> tuple[Array, Array]:
    """The patches' products (columns, columns), and each map's sum of patches (columns, maps).

    Each row is shifted once for each column of a patch, and a run of such rows is the matrix of
    one row of patches. Two rows meet in up to `size` patches, and are multiplied only once.
    """
    (height, width, n_maps), depth = views[0].shape, len(views) * size
    n_tops, n_lefts = height - size + 1, width - size + 1
    rows = np.empty((height + size - 1, depth, n_lefts * n_maps))
    rows[height:] = 0
    for index, maps in enumerate(views):
        for left in range(size):
            rows[:height, index * size + left] = maps[:, left : left + n_lefts].reshape(height, -1)
    runs = as_strided(rows, (height, size * depth, rows.shape[2]), rows.strides, writeable=False)
    with_later = rows[:height] @ runs.swapaxes(1, 2)
    row_sums = np.ones(n_lefts) @ rows[:height].reshape(height, depth, n_lefts, n_maps)
    products, sums = np.zeros((size, depth, size * depth)), np.empty((size, depth, n_maps))
    for row in range(size):
        own = with_later[row : row + n_tops, :, : (size - row) * depth]
        products[row, :, row * depth :] = own.sum(axis=0)
        sums[row] = row_sums[row : row + n_tops].sum(axis=0)
    upper = np.triu(products.reshape(size * depth, -1))
    order = np.arange(size * depth).reshape(size, len(views), size).swapaxes(0, 1).ravel()
    return (upper + np.triu(upper, 1).T)[np.ix_(order, order)], sums.reshape(-1, n_maps)[order]
