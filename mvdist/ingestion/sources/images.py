"""One image file as a plane of numbers, as a viewer would show it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.errors import InputError
from mvdist.storage.location import Location

MAX_FILE_PIXELS = 64_000_000
PLANES = ("grey", "red", "green", "blue")

# Pillow knows more, but runs other programs for some of them.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")
_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".avif"),
    # These cannot be read, and must be named as such, not passed over.
    *(".heic", ".heif", ".jxl"),
}
_TOO_LARGE = f"more than the limit of {MAX_FILE_PIXELS:,} pixels"


def is_image(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _SUFFIXES


@contextmanager
def opened(file: Location) -> Iterator[Any]:
    """The image with only its header read. Any fault is an `InputError` that gives the reason."""
    from PIL import Image, UnidentifiedImageError

    filesystem, path = file.resolve()
    Image.init()
    formats = [own for own in _FORMATS if own in Image.OPEN]
    try:
        with filesystem.open(path, "rb") as stream, Image.open(stream, formats=formats) as image:
            if image.width * image.height > MAX_FILE_PIXELS:
                raise InputError(f"{image.width}x{image.height} is {_TOO_LARGE}")
            # A camera's JPEG may hold a preview as a second frame.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise InputError("it has several frames or pages; save the one that is meant")
            yield image
    except (InputError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"it has {_TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise InputError("it is damaged, or in another format than PNG, JPEG, TIFF, ...") from None
    except Exception as error:
        # Each decoder has exceptions of its own.
        raise InputError(str(error) or type(error).__name__) from error


def read_plane(image: Any, plane: str) -> NDArray[Any]:
    """Upright, on white where it is transparent, and from 0 to 255 unless it has no fixed range."""
    from PIL import Image, ImageOps

    sixteen_bits = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    ImageOps.exif_transpose(image, in_place=True)
    if sixteen_bits or image.mode in ("I", "F"):
        # Pillow's own conversion would clip these at 255.
        values = np.asarray(image).astype(np.float32) / (257 if sixteen_bits else 1)
        if not np.isfinite(values).all():
            raise InputError("it has pixels that are NaN or infinite")
        return values
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alphas = set(image.getchannel("A").getextrema())
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        if len(alphas) > 1 and np.min(image) == 255:
            raise InputError("it is white on a transparent ground; give it a ground of its own")
    colour = image.convert("RGB")
    return np.asarray(
        colour.convert("L") if plane == "grey" else colour.getchannel(plane[0].upper())
    )
