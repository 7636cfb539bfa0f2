"""What the plots share: their axes, their colours, and text that stays text."""

from collections.abc import Sequence
from threading import current_thread, main_thread
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The first seven are Okabe and Ito's, which readers with colour blindness can tell apart.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#222222", "#7b52ab", "#8c5a3c", "#b5bd22", "#0b4f4a", "#e8337f"),
)
MAIN, SECOND, MUTED, FAINT = COLOURS[0], COLOURS[1], "#98a2ad", "#dde2e8"
# Neither mathtext nor TeX may read a name.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def prepared(ax: Axes | None, x: str, y: str) -> Axes:
    """New axes belong to pyplot, so that they can be shown, except in a thread."""
    if ax is None and current_thread() is main_thread():
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").subplots()
    elif ax is None:
        ax = Figure(layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    return ax


def label(name: object, limit: int = 28) -> str:
    """On one line, and cut in the middle, as long names tend to differ at their ends."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(name))
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], beside: bool = False) -> None:
    """Above the axes or beside them, where it hides nothing."""
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3}
    if beside:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    # The names come later, as Matplotlib may skip those that start with an underscore.
    box = ax.legend(
        handles,
        ["name"] * len(handles),
        frameon=False,
        fontsize="small",
        handletextpad=0.4,
        columnspacing=1.2,
        borderaxespad=0.2,
        **place,
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """For horizontal bars at 0, 1, 2 and so on, from the top down."""
    ax.set_yticks(range(len(names)), names, fontsize="small", **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
