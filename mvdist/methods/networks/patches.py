"""Convolving images with banks of filters.

Maps are stored as (height, width, maps), so that a row of all of them is one long run of numbers,
whatever the images' size, and a filter is a weighted sum of such runs. No patch is ever copied.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.compiled import compiled
from mvdist.errors import InputError
from mvdist.linalg.covariance import TOO_EXTREME

# The pixels of one stage's input that are worked on at once.
_PIXELS_IN_CACHE = 2**15
# A flat patch's response is zero but for rounding, whose sign must not decide a bit.
_ROUNDING = 1e-12
# The inner loop keeps so many filters' and pixels' weights in registers, over a strip of a row.
_FILTERS, _TAPS, _STRIP = 4, 5, 512


def images_at_once(shape: Sequence[int], earlier: Sequence[Array]) -> int:
    """Return how many images to filter together, in the stage after the `earlier` banks."""
    return max(1, _PIXELS_IN_CACHE // (prod(shape) * count_maps(earlier)))


def count_maps(banks: Sequence[Array]) -> int:
    """Return how many maps these banks make of one image."""
    return prod(map(len, banks))


def as_maps(rows: NDArray[Any], shape: Sequence[int]) -> Array:
    """Return rows of pixels as (height, width, images), in float64."""
    maps = np.ascontiguousarray(rows.T, np.float64).reshape(*shape, len(rows))
    if np.abs(maps).max() > 1e140:
        raise InputError(TOO_EXTREME)
    return maps


def filtered(maps: Array, banks: Sequence[Array], mean_removal: str) -> Array:
    """Return the maps after each bank in turn. Those that come from one map lie side by side."""
    for bank in banks:
        responses = np.empty((maps.size, len(bank)))
        _filter(*_laid_out(maps, bank, mean_removal, 0.0), responses, np.empty(0, np.uint16))
        maps = responses.reshape(*maps.shape[:2], -1)
    return maps


def binary_codes(images: Array, banks: Sequence[Array], mean_removal: str) -> NDArray[np.uint16]:
    """Return the last bank's signs as codes (images, maps, height, width).

    The first filter gives the top bit.
    """
    height, width, n_images = images.shape
    floors = np.repeat(_ROUNDING * np.abs(images).max(axis=(0, 1)), count_maps(banks[:-1]))
    maps = filtered(images, banks[:-1], mean_removal)
    codes, no_responses = np.zeros(maps.size, np.uint16), np.empty((0, len(banks[-1])))
    _filter(*_laid_out(maps, banks[-1], mean_removal, floors), no_responses, codes)
    return codes.reshape(height * width, -1).T.reshape(n_images, -1, height, width)


def _laid_out(maps: Array, bank: Array, mean_removal: str, floors: Any) -> tuple[Any, ...]:
    """Return the first arguments of `_filter`. `floors` are taken off each map's responses."""
    (height, width, n_maps), (n_filters, size, _) = maps.shape, bank.shape
    margin = size // 2
    padded = np.zeros((height + 2 * margin, width + 2 * margin, n_maps))
    padded[margin : margin + height, margin : margin + width] = maps
    weights = np.zeros((n_filters + -n_filters % _FILTERS, size**2 + -(size**2) % _TAPS))
    unpadded = weights[:n_filters, : size**2]
    unpadded[:] = bank.reshape(n_filters, -1)
    starts = np.zeros((len(weights), n_maps)) - floors
    # Either mean can be taken off the filters or the responses, without a look at the patches.
    if mean_removal == "patch":
        unpadded -= unpadded.mean(axis=1, keepdims=True)
    elif mean_removal == "image":
        rows = [padded[y : y + height].mean(axis=0) for y in range(size)]
        starts[:n_filters] -= unpadded @ [
            row[x : x + width].mean(0) for row in rows for x in range(size)
        ]
    down, across = np.divmod(np.arange(weights.shape[1]) % size**2, size)
    offsets = down * padded[0].size + across * n_maps
    return padded.ravel(), height, padded[0].size, offsets, weights, np.tile(starts, width)


@compiled
def _filter(
    pixels: Array,
    height: int,
    pitch: int,
    offsets: NDArray[np.intp],
    weights: Array,
    starts: Array,
    responses: Array,
    codes: NDArray[np.uint16],
) -> None:
    """Fill `responses` (pixels, filters) or, if it has no rows, `codes` with their signs.

    A response is its start, plus the weights times the pixels at these offsets from its own place.
    """
    length, space = starts.shape[1], np.empty(len(weights) * _STRIP + 8)
    # Sums that start on a cache line are stored a fifth faster.
    skip = 8 - np.int64(space.ctypes.data) % 64 // 8
    sums = space[skip : skip + len(weights) * _STRIP].reshape(len(weights), _STRIP)
    for y in range(height):
        for left in range(0, length, _STRIP):
            n, source, target = min(_STRIP, length - left), y * pitch + left, y * length + left
            for f in range(len(weights)):
                total, start = sums[f], starts[f, left:]
                for i in range(n):
                    total[i] = start[i]
            for f in range(0, len(weights), _FILTERS):
                a, b, c, d = sums[f], sums[f + 1], sums[f + 2], sums[f + 3]
                for t in range(0, len(offsets), _TAPS):
                    a0, a1, a2, a3, a4 = weights[f, t : t + _TAPS]
                    b0, b1, b2, b3, b4 = weights[f + 1, t : t + _TAPS]
                    c0, c1, c2, c3, c4 = weights[f + 2, t : t + _TAPS]
                    d0, d1, d2, d3, d4 = weights[f + 3, t : t + _TAPS]
                    run0 = pixels[source + offsets[t] :]
                    run1 = pixels[source + offsets[t + 1] :]
                    run2 = pixels[source + offsets[t + 2] :]
                    run3 = pixels[source + offsets[t + 3] :]
                    run4 = pixels[source + offsets[t + 4] :]
                    for i in range(n):
                        x0, x1, x2, x3, x4 = run0[i], run1[i], run2[i], run3[i], run4[i]
                        a[i] = a[i] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3 + a4 * x4
                        b[i] = b[i] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3 + b4 * x4
                        c[i] = c[i] + c0 * x0 + c1 * x1 + c2 * x2 + c3 * x3 + c4 * x4
                        d[i] = d[i] + d0 * x0 + d1 * x1 + d2 * x2 + d3 * x3 + d4 * x4
            for f in range(responses.shape[1]):
                total, kept, bits = sums[f], responses[target:], codes[target:]
                if len(responses):
                    for i in range(n):
                        kept[i, f] = total[i]
                else:
                    for i in range(n):
                        bits[i] = 2 * bits[i] + (total[i] > 0)
