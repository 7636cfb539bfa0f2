"""An image network's parameters, checked against the size of the images."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import floor
from typing import Any

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import ImageSpec, ViewSpec, size_of
from mvdist.errors import InputError
from mvdist.methods.networks.histograms import Network
from mvdist.model.parameters import count_or_auto, number, one_of, positive_integer

MAX_STAGES = 4
MAX_PATCH_SIZE = 31
# The last stage's filters are the bits of a code.
MAX_BITS = 16
MAX_FEATURES = 2**27
# "auto" sizes follow the shorter side. They were chosen on digits of 16, faces of 32 and objects of
# 64 pixels, and these lie between.
_SMALL_SIDE, _LARGE_SIDE = 24, 48


@dataclass(frozen=True)
class Architecture:
    """Everything about a network but the weights of its filters.

    Attributes
    ----------
    views : list of str
    shape : (int, int)
        The images' height and width.
    stages : list of (int, int)
        Each stage's number of filters, and their side.
    mean_removal : {"patch", "image", "none"}
    window, stride : (int, int)
        The height and width of a histogram's block, and the steps between blocks.
    """

    views: list[str]
    shape: tuple[int, int]
    stages: list[tuple[int, int]]
    mean_removal: str
    window: tuple[int, int]
    stride: tuple[int, int]

    def with_banks(self, banks: dict[str, list[Array]]) -> Network:
        """Return the network with these filters for each view and stage."""
        return Network(banks, self.shape, self.mean_removal, self.window, self.stride)

    def blank_network(self) -> Network:
        """Return a network of the right sizes whose filters are zero, to plan memory with."""
        blank = [np.broadcast_to(0.0, (count, size, size)) for count, size in self.stages]
        return self.with_banks(dict.fromkeys(self.views, blank))


def checked_architecture(
    method: str, views: Mapping[str, ViewSpec], params: Mapping[str, Any]
) -> Architecture:
    """Return the architecture that an estimator's `params` ask for, or raise InputError.

    A `mean_removal` of "auto" gives "patch", which a fit with labels may then replace.
    """
    shape = _image_shape(method, views)
    check_removal = one_of("auto", "patch", "image", "none")
    mean_removal = check_removal("mean_removal", params["mean_removal"]) or "patch"
    overlap = number("from 0 to below 1", lambda x: 0 <= x < 1)("overlap", params["overlap"])
    window = _window(params["block_size"], shape)
    down, across = (max(1, floor((1 - overlap) * side + 0.5)) for side in window)
    stages = _stages(params, shape, mean_removal)
    architecture = Architecture(list(views), shape, stages, mean_removal, window, (down, across))
    if (width := architecture.blank_network().width) > MAX_FEATURES:
        raise InputError(
            f"these settings give {width:,} features, and the limit is {MAX_FEATURES:,}; lower "
            "n_stages, n_filters or overlap, or raise block_size"
        )
    return architecture


def _image_shape(method: str, views: Mapping[str, ViewSpec]) -> tuple[int, int]:
    shapes = {}
    for view, spec in views.items():
        if not isinstance(spec, ImageSpec):
            raise InputError(
                f"{method} needs stacks of images (rows, height, width), but view {view!r} is a "
                f"table of {spec.width:,} columns; if they are pixels, use .reshape(-1, height, "
                "width)"
            )
        shapes[view] = spec.shape
    if len(set(shapes.values())) > 1:
        sizes = " and ".join(f"{view!r} has {size_of(shape)}" for view, shape in shapes.items())
        raise InputError(f"{method} needs images of one size in every view, but {sizes}")
    return next(iter(shapes.values()))


def _stages(
    params: Mapping[str, Any], shape: tuple[int, int], mean_removal: str
) -> list[tuple[int, int]]:
    if (n_stages := positive_integer("n_stages", params["n_stages"])) > MAX_STAGES:
        raise InputError(f"n_stages must be at most {MAX_STAGES}, got {n_stages}")
    counts = _one_or_each("n_filters", params["n_filters"], n_stages, "stage", positive_integer)
    sizes = _one_or_each("patch_size", params["patch_size"], n_stages, "stage", count_or_auto)
    sizes = [size or (7 if min(shape) >= _LARGE_SIDE else 5) for size in sizes]
    for count, size in zip(counts, sizes, strict=True):
        if size % 2 == 0 or not 3 <= size <= MAX_PATCH_SIZE:
            raise InputError(f"patch_size must be odd, from 3 to {MAX_PATCH_SIZE}, got {size}")
        if size > min(shape):
            hint = "; give each colour plane as a view" * (shape[1] in (3, 4))
            raise InputError(f"patch_size is {size}, but the images have {size_of(shape)}{hint}")
        if count > (most := size**2 - (mean_removal == "patch")):
            raise InputError(f"n_filters is {count}, but a patch_size of {size} allows {most}")
    if counts[-1] > MAX_BITS:
        raise InputError(
            f"n_filters of the last stage must be at most {MAX_BITS}, got {counts[-1]}"
        )
    return list(zip(counts, sizes, strict=True))


def _window(block_size: Any, shape: tuple[int, int]) -> tuple[int, int]:
    short = min(shape)
    auto = max(1, short // 2) if short < _SMALL_SIDE else 5 if short < _LARGE_SIDE else short // 4
    height, width = (
        side or auto for side in _one_or_each("block_size", block_size, 2, "axis", count_or_auto)
    )
    if height > shape[0] or width > shape[1]:
        raise InputError(
            f"block_size gives blocks of {size_of((height, width))}, but the images have "
            f"{size_of(shape)}"
        )
    return height, width


def _one_or_each(
    name: str, value: Any, count: int, each: str, check: Callable[[str, Any], Any]
) -> list[Any]:
    """Return `count` checked values, from one value or from one for `each` stage or axis."""
    listed = isinstance(value, list | tuple) or np.ndim(value) == 1
    if listed and len(value) != count:
        raise InputError(
            f"{name} has {len(value)} values; give one, or {count}: one for each {each}"
        )
    return [check(name, item) for item in (value if listed else [value] * count)]
