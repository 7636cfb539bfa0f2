"""The moments of the patches that lie at the same place in the views' images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mvdist.arrays import Array, dense
from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.linalg.moments import Moments, total
from mvdist.methods.networks.patches import as_maps, count_maps, filtered, images_at_once
from mvdist.records import storable


@storable("patch_moments")
@dataclass(frozen=True)
class PatchMoments:
    """Gives the moments of every unpadded patch of the maps after the `earlier` banks.

    Only rows with every view count. The columns run over views and then over a patch's pixels, row
    by row.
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
        return 2 * shifted + 16 * self.summary_bytes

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
        if self.mean_removal != "none":
            # Measured from a pixel of its own, a map has no large mean to cancel digits.
            views = [maps - maps[self.shape[0] // 2, self.shape[1] // 2] for maps in views]
        moments = _patch_moments(views, self.size)
        mean, scatter = moments.mean, moments.scatter
        if self.mean_removal == "patch":
            mean, scatter = self._centred(mean), self._centred(self._centred(scatter).T)
        elif self.mean_removal == "image":
            between = centred_products([_mean_patches(maps, self.size) for maps in views])
            mean, scatter = 0 * mean, scatter - between.scatter * moments.n_rows / between.n_rows
        return Moments(moments.n_rows, mean, scatter)

    def _centred(self, values: Array) -> Array:
        by_view = values.reshape(len(self.earlier), self.size**2, -1)
        return (by_view - by_view.mean(axis=1, keepdims=True)).reshape(values.shape)


def _patch_moments(views: Sequence[Array], size: int) -> Moments:
    """Return the moments of the patches of views that are (height, width, maps).

    Patches that lie above one another share rows of pixels. So a taller patch is multiplied once,
    and the moments of each patch within it are a window on its moments.
    """
    (height, width, n_maps), depth = views[0].shape, len(views) * size
    strips = np.empty((width - size + 1, n_maps, height, len(views), size))
    for index, maps in enumerate(views):
        strips[:, :, :, index] = sliding_window_view(maps, size, axis=1).transpose(1, 2, 0, 3)
    pixels, by_top = strips.reshape(-1, height * depth), []
    for top in range(0, height - size + 1, size):
        tall = centred_products([pixels[:, top * depth : (top + 2 * size - 1) * depth]])
        for start in range(0, len(tall.mean) - size * depth + 1, depth):
            window = slice(start, start + size * depth)
            by_top.append(Moments(tall.n_rows, tall.mean[window], tall.scatter[window, window]))
    moments = total(by_top)
    order = np.arange(size * depth).reshape(size, len(views), size).swapaxes(0, 1).ravel()
    return Moments(moments.n_rows, moments.mean[order], moments.scatter[np.ix_(order, order)])


def _mean_patches(maps: Array, size: int) -> Array:
    """Return each map's mean patch, (maps, pixels of a patch)."""
    for axis in (0, 1):
        maps = sliding_window_view(maps, maps.shape[axis] - size + 1, axis=axis).mean(axis=-1)
    return maps.reshape(size**2, -1).T
