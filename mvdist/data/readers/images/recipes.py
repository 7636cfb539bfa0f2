"""The steps after the # of a folder of images, which derive a view from each file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.data.readers.images.decoding import PLANES
from mvdist.errors import InputError, suggestion

MAX_VIEW_PIXELS = 1024 * 1024
_MAX_BLUR = 100

Plane = NDArray[Any]


@dataclass(frozen=True)
class Recipe:
    """A colour plane, brought to a (height, width) if there is one, and then filtered."""

    plane: str = "grey"
    shape: tuple[int, int] | None = None
    filters: tuple[str, ...] = ()

    @classmethod
    def of(cls, selectors: Sequence[str]) -> "Recipe":
        planes, shapes, filters = [], [], list[str]()
        for step in (selector.strip().lower().replace("gray", "grey") for selector in selectors):
            if step in PLANES:
                planes.append(step)
            elif size := re.fullmatch("([0-9]{1,9})x([0-9]{1,9})", step):
                shapes.append((int(size[2]), int(size[1])))
                if not 0 < int(size[1]) * int(size[2]) <= MAX_VIEW_PIXELS:
                    raise InputError(f"#{step} must be from 1 to {MAX_VIEW_PIXELS:,} pixels")
                if filters:
                    raise InputError(f"images are resized first, so put #{step} before the filters")
            else:
                filters.append(_checked_filter(step))
        if len(planes) > 1 or len(shapes) > 1:
            raise InputError(
                f"#{'#'.join(selectors)} has two planes or sizes; give each as a view of its own"
            )
        return cls(planes[0] if planes else "grey", shapes[0] if shapes else None, tuple(filters))

    def __str__(self) -> str:
        """Return the steps but for the size, which is in the view's shape."""
        return "#".join([self.plane, *self.filters])

    def apply(self, plane: Plane) -> Plane:
        if self.shape and plane.shape != self.shape:
            plane = _resized(plane, self.shape)
        for step in self.filters:
            name, _, amount = step.partition(":")
            plane = _FILTERS[name](plane.astype(np.float32), *[float(amount)] if amount else [])
        return plane


def _checked_filter(step: str) -> str:
    name, _, amount = step.partition(":")
    if name == "blur":
        if not (re.fullmatch(r"[0-9]*\.?[0-9]+|", amount) and 0 < float(amount or 1) <= _MAX_BLUR):
            raise InputError(f"#{step} needs a width above 0 and up to {_MAX_BLUR}, as in #blur:2")
        return f"blur:{float(amount or 1):g}"
    if step not in _FILTERS:
        hint = suggestion(step, [*PLANES, *_FILTERS, "WIDTHxHEIGHT"])
        raise InputError(f"images have no step #{step}; {hint}")
    return step


def _resized(plane: Plane, shape: tuple[int, int]) -> Plane:
    from PIL import Image

    image = Image.fromarray(plane.astype(np.float32))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR))


def _blur(plane: Plane, sigma: float) -> Plane:
    from skimage.filters import gaussian

    return gaussian(plane, sigma, mode="reflect", preserve_range=True)


def _gradient(plane: Plane) -> Plane:
    from skimage.filters import sobel

    return sobel(plane)


def _wavelet(plane: Plane) -> Plane:
    import pywt

    approximation, _ = pywt.dwt2(plane, "db2")
    return pywt.idwt2((approximation, (None,) * 3), "db2")[: plane.shape[0], : plane.shape[1]]


def _local_binary_patterns(plane: Plane) -> Plane:
    from skimage.feature import local_binary_pattern

    # Whole numbers, or rounding would decide between equal neighbours. 16 bits stay apart.
    levels = np.rint(plane.astype(np.float64) * 257).astype(np.int64)
    return local_binary_pattern(levels, 8, 1).astype(np.uint8)


_FILTERS: dict[str, Any] = {
    "blur": _blur,
    "gradient": _gradient,
    "wavelet": _wavelet,
    "lbp": _local_binary_patterns,
}
