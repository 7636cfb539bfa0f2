"""A plot as the report embeds it."""

import base64
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

_INCHES, _DOTS = 4.8, 170
# Higher levels take half as long again, to save a fortieth of the bytes.
_COMPRESSION = 3


class Picture(NamedTuple):
    """A PNG in base 64, its caption, and whether it needs more than a column of the page."""

    png: str
    caption: str
    is_wide: bool = False


def picture(
    draw: Callable[..., Any], caption: str, height: float, width: float = _INCHES
) -> Picture:
    """Return what `draw(ax=...)` draws on a figure of so many inches."""
    figure = Figure((width, height), dpi=_DOTS, facecolor="white", layout="constrained")
    canvas, png = FigureCanvasAgg(figure), io.BytesIO()
    draw(ax=figure.subplots())
    # `savefig` would draw everything twice, the first time only for the layout.
    canvas.draw()
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    pixels.save(png, "png", compress_level=_COMPRESSION)
    return Picture(base64.b64encode(png.getvalue()).decode(), caption, width > _INCHES)
