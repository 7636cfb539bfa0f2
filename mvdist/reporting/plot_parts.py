"""What the plots share: checks of their arguments, axes, colours, and text that stays text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import cycle
from numbers import Integral
from threading import current_thread, main_thread
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mvdist.data.inputs import Views
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError, listing, suggestion
from mvdist.metrics.inputs import Model, model_corpus
from mvdist.metrics.row_sample import MOST_ROWS, sample_rows
from mvdist.model.shared_space import SharedSpace
from mvdist.retrieval.similarity import require_components

# The first seven are Okabe and Ito's, which readers with colour blindness can tell apart.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#222222", "#7b52ab", "#8c5a3c", "#b5bd22", "#0b4f4a", "#e8337f"),
)
MAIN, SECOND, MUTED, FAINT = COLOURS[0], COLOURS[1], "#98a2ad", "#dde2e8"
_VIEW_COLOURS = ("#7b52ab", "#a6761d", "#0b4f4a", "#e8337f", "#b5bd22", "#56b4e9", "#777777")
# Neither mathtext nor TeX may read a name.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def space_of(model: Model) -> SharedSpace:
    """Return the fitted shared space that the model is, or that it holds as `DIABLO` does."""
    space: Any = getattr(model, "space_", model)
    require_components(space)
    return space


def check_components(model: SharedSpace, *components: object) -> None:
    """Raise unless the model has these components."""
    for number in components:
        if not (isinstance(number, Integral) and 0 <= int(number) < model.n_components_):
            last = model.n_components_ - 1
            raise InputError(f"the model's components are numbered 0 to {last}, got {number!r}")


def chosen_view(view: object, known: Collection[str]) -> str:
    """Return the view that is named, or else the first."""
    if view is None:
        return next(iter(known))
    if not (isinstance(view, str) and view in known):
        advice = suggestion(str(view), known)
        raise InputError(f"there is no view {listing([view])} to plot; {advice}")
    return view


def for_both_axes(name: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise InputError(f"{name} takes one value, or one for each axis, but got {len(value)}")
    return value[0], value[1]


def sampled(model: SharedSpace, views: Views, y: Any = None, size: int = MOST_ROWS) -> RowsInMemory:
    """Return up to `size` of a user's rows, with those of the model's views that they have."""
    return sample_rows(model_corpus(model, views, y), list(model.views_), size)


def labelled_axes(ax: Axes | None, x: str, y: str, size: tuple[float, float] | None = None) -> Axes:
    """Return these axes, or new ones of `size` inches that are pyplot's except in a thread."""
    if ax is None and current_thread() is main_thread():
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").subplots()
    elif ax is None:
        ax = Figure(size, layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    return ax


def label(name: object, limit: int = 28) -> str:
    """Return a name on one line, cut in the middle, as long names tend to differ at their ends."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(name))
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """Add a legend above the axes, where it hides nothing, unless the `options` place it."""
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3}
    # The names come later, as Matplotlib may skip those that start with an underscore.
    box = ax.legend(
        handles,
        ["name"] * len(handles),
        frameon=False,
        fontsize="small",
        handletextpad=0.4,
        columnspacing=1.2,
        borderaxespad=0.2,
        title_fontsize="small",
        alignment="left",
        **(place | options),
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)


def colour_key(ax: Axes, colours: Mapping[Any, str], title: str | None, **place: Any) -> None:
    """Add a legend of dots with these names and colours."""
    handles = [Line2D([], [], ls="", marker="o", color=colour) for colour in colours.values()]
    legend(ax, handles, [label(name, 18) for name in colours], title=title, **place)


def view_colours(views: Iterable[str]) -> dict[str, str]:
    """Return a colour for each view, other than those that the first few labels get."""
    return dict(zip(views, cycle(_VIEW_COLOURS)))


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name horizontal bars that lie at 0, 1, 2 and so on, from the top down."""
    ax.set_yticks(range(len(names)), names, fontsize="small", **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
