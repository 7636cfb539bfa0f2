"""An image network's parameters, checked against the size of the images."""

from collections.abc import Callable
from dataclasses import dataclass
from math import floor
from typing import Any

import numpy as np

from mvdist.data.base import Corpus, ImageSpec, size_of
from mvdist.errors import InputError
from mvdist.linalg.covariance import Array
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
class Design:
    """Everything about a network but its filters. `stages` has each one's filters and size."""

    shape: tuple[int, int]
    stages: list[tuple[int, int]]
    mean_removal: str
    window: tuple[int, int]
    stride: tuple[int, int]

    def with_banks(self, banks: dict[str, list[Array]]) -> Network:
        return Network(banks, self.shape, self.mean_removal, self.window, self.stride)

    def outline(self, corpus: Corpus) -> Network:
        """A network of the right sizes, whose filters are blank."""
        blank = [np.broadcast_to(0.0, (count, size, size)) for count, size in self.stages]
        return self.with_banks(dict.fromkeys(corpus.views, blank))


def design_of(model: Any, corpus: Corpus) -> Design:
    shape = _image_shape(type(model).__name__, corpus)
    mean_removal = one_of("auto", "patch", "image", "none")("mean_removal", model.mean_removal)
    # Unless a trial on labelled rows finds better.
    mean_removal = mean_removal or "patch"
    overlap = number("from 0 to below 1", lambda value: 0 <= value < 1)("overlap", model.overlap)
    window = _window(model.block_size, shape)
    down, across = (max(1, floor((1 - overlap) * side + 0.5)) for side in window)
    design = Design(
        shape, _stages(model, shape, mean_removal), mean_removal, window, (down, across)
    )
    if (width := design.outline(corpus).width) > MAX_FEATURES:
        raise InputError(
            f"these settings give {width:,} features, and the limit is {MAX_FEATURES:,}; lower "
            "n_stages, n_filters or overlap, or raise block_size"
        )
    return design


def _image_shape(method: str, corpus: Corpus) -> tuple[int, int]:
    shapes = {}
    for view, spec in corpus.views.items():
        if not isinstance(spec, ImageSpec):
            raise InputError(
                f"{method} needs stacks of images (rows, height, width), but view {view!r} is a "
                f"table of {spec.width:,} columns; if they are pixels, use .reshape(-1, height, "
                "width)"
            )
        shapes[view] = spec.shape
    if len(set(shapes.values())) > 1:
        sizes = " and ".join(f"{view!r} has {size_of(own)}" for view, own in shapes.items())
        raise InputError(f"{method} needs images of one size in every view, but {sizes}")
    return next(iter(shapes.values()))


def _stages(model: Any, shape: tuple[int, int], mean_removal: str) -> list[tuple[int, int]]:
    if (n_stages := positive_integer("n_stages", model.n_stages)) > MAX_STAGES:
        raise InputError(f"n_stages must be at most {MAX_STAGES}, got {n_stages}")
    counts = _several("n_filters", model.n_filters, n_stages, "stage", positive_integer)
    sizes = _several("patch_size", model.patch_size, n_stages, "stage", count_or_auto)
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
        side or auto for side in _several("block_size", block_size, 2, "axis", count_or_auto)
    )
    if height > shape[0] or width > shape[1]:
        raise InputError(
            f"block_size gives blocks of {size_of((height, width))}, but the images have "
            f"{size_of(shape)}"
        )
    return height, width


def _several(
    name: str, value: Any, count: int, each: str, check: Callable[[str, Any], Any]
) -> list[Any]:
    listed = isinstance(value, list | tuple) or np.ndim(value) == 1
    if listed and len(value) != count:
        raise InputError(
            f"{name} has {len(value)} values; give one, or {count}: one for each {each}"
        )
    return [check(name, own) for own in (value if listed else [value] * count)]
