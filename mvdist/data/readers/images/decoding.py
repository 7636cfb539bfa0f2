"""One image file as a plane of numbers, as a viewer would show it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.data.readers.opening import raise_if_passing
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
# TIFF's tags.
_BITS, _COMPRESSION, _PHOTOMETRIC, _PLANAR, _SAMPLE_FORMAT = 258, 259, 262, 284, 339
_TOO_LARGE = f"more than the limit of {MAX_FILE_PIXELS:,} pixels"


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in _SUFFIXES


@contextmanager
def opened(file: Location) -> Iterator[Any]:
    """The image with only its header read. Any fault is an `InputError` that gives the reason."""
    from PIL import Image, UnidentifiedImageError

    filesystem, path = file.resolve()
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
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
        raise InputError(
            "it is damaged, or in another format or pixel type than Pillow reads"
        ) from None
    except Exception as error:
        # Each decoder has exceptions of its own.
        raise_if_passing(file, error)
        raise InputError(str(error) or type(error).__name__) from error


def read_plane(image: Any, plane: str) -> NDArray[Any]:
    """Return one plane of an image, upright and on white where it is transparent.

    Its values run from 0 to 255, unless the file's type has no fixed range.
    """
    from PIL import Image, ImageOps

    sixteen_bits = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    tags = dict(image.tag_v2) if image.format == "TIFF" else {}
    is_signed = tags.get(_SAMPLE_FORMAT, (1,))[0] == 2
    if tags:
        _refuse_misread_tiff(image, tags)
    ImageOps.exif_transpose(image, in_place=True)
    if sixteen_bits or is_signed or image.mode in ("I", "F"):
        # Pillow's own conversion would clip these at 255.
        values = _grey_levels(np.asarray(image), tags).astype(np.float32)
        values /= 257 if sixteen_bits else 1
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


def _refuse_misread_tiff(image: Any, tags: Mapping[int, Any]) -> None:
    """Refuse the TIFFs whose bytes Pillow swaps twice, or reads as if they had 8 bits."""
    is_compressed, bits = tags.get(_COMPRESSION, 1) != 1, tags.get(_BITS, (1,))
    if image.mode in ("I", "F") and is_compressed and image.tag_v2.prefix == b"MM":
        raise InputError("it is big-endian and compressed; save it without compression")
    if tags.get(_PLANAR) == 2 and len(image.getbands()) > 1 and bits[0] > 8 and not is_compressed:
        raise InputError("it has 16-bit colours in separate planes; save them interleaved")


def _grey_levels(pixels: NDArray[Any], tags: Mapping[int, Any]) -> NDArray[Any]:
    """Apply what Pillow ignores in a TIFF: the sign of 8 and 32 bits, and WhiteIsZero past 8."""
    if not tags:
        return pixels
    bits, kind = tags[_BITS][0], "uif"[tags.get(_SAMPLE_FORMAT, (1,))[0] - 1]
    if (kind, bits) in (("i", 8), ("u", 32)):
        pixels = pixels.view(f"{kind}{bits // 8}")
    if tags.get(_PHOTOMETRIC) != 0:
        return pixels
    if kind != "u":
        raise InputError("its white is 0, and its black has no set value; save it with 0 as black")
    return 2**bits - 1 - pixels
