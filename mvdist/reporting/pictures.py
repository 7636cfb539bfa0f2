"""A plot as the report embeds it."""

import base64
import io
from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

_INCHES, _DOTS = 4.8, 170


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
    canvas.print_png(png, metadata={"Software": None})
    return Picture(base64.b64encode(png.getvalue()).decode(), caption, width > _INCHES)
