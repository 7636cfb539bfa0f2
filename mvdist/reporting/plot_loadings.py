"""Plots of which columns go with each component."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.transforms import ScaledTranslation
from sklearn.isotonic import isotonic_regression

from mvdist.data.inputs import Views
from mvdist.metrics.inputs import Model
from mvdist.model.interpreting import largest
from mvdist.model.parameters import positive_integer
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting.plot_parts import (
    FAINT,
    MUTED,
    PLAIN,
    check_components,
    chosen_view,
    for_both_axes,
    label,
    labelled_axes,
    legend,
    name_rows,
    sampled,
    space_of,
    view_colours,
)

_MOST_POINTS = 1000
# From one name to the next, in points.
_LINE = 9.5
# Not a colour of the classes, whose bars may stand beside these.
_SLATE = "#3b4f63"
CIRCLE_SIZE = (7.0, 4.6)


def top_loadings(
    model: Model,
    views: Views | None = None,
    *,
    view: str | None = None,
    component: int = 0,
    n: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Plot the columns of one view that correlate most with its score.

    Parameters
    ----------
    model : estimator
        A fitted shared space, or a `DIABLO`.
    views : list, dict or Corpus, optional
        Rows on a sample of which to measure the loadings. By default, the fit's own are used.
    view : str, optional
        The view's name. By default, the first.
    component : int, default 0
        The component, counted from 0.
    n : int, default 15
        How many columns to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = space_of(model)
    check_components(model, component)
    loadings = _loadings(model, views)
    view = chosen_view(view, loadings)
    top = largest(loadings[view][component], positive_integer("n", n))
    ax = labelled_axes(ax, f"Loading on {label(view, 18)}, component {component + 1}", "")
    ax.barh(range(len(top)), top, 0.7, color=[MUTED if value < 0 else _SLATE for value in top])
    ax.axvline(0, color=MUTED, lw=0.8)
    ax.set(xlim=(-1, 1), xticks=[-1, -0.5, 0, 0.5, 1])
    name_rows(ax, [label(name, 24) for name in top.index])
    return ax


def correlation_circle(
    model: Model,
    views: Views | None = None,
    *,
    components: tuple[int, int] = (0, 1),
    n: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """Plot each column at its loadings on two components. Of a view, the 1,000 outermost show.

    Parameters
    ----------
    model : estimator
        A fitted shared space, or a `DIABLO`.
    views : list, dict or Corpus, optional
        Rows on a sample of which to measure the loadings. By default, the fit's own are used.
    components : pair of int, default (0, 1)
        The component on each axis, counted from 0.
    n : int, default 6
        How many columns of each view are named: the outermost.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = space_of(model)
    components = for_both_axes("components", components)
    check_components(model, *components)
    return loading_circle(_loadings(model, views), components, n and positive_integer("n", n), ax)


def loading_circle(
    loadings: dict[str, pd.DataFrame], components: tuple[int, int], n: int, ax: Axes | None
) -> Axes:
    across, up = (f"Loading on component {number + 1}" for number in components)
    ax = labelled_axes(ax, across, up, CIRCLE_SIZE)
    for radius in (0.5, 1):
        ax.add_patch(Circle((0, 0), radius, fill=False, color=MUTED if radius == 1 else FAINT))
    ax.plot([-1, 1, np.nan, 0, 0], [0, 0, np.nan, -1, 1], color=FAINT, lw=1, zorder=0)
    handles, named, colours = [], [], view_colours(loadings)
    for index, (view, table) in enumerate(loadings.items()):
        points = table[list(components)].dropna()
        points = points.iloc[np.argsort(-np.hypot(*points.to_numpy().T), kind="stable")]
        x, y = points.head(_MOST_POINTS).to_numpy().T
        size, marker = 18 if len(x) < 100 else 9, "o^sD"[index % 4]
        handles.append(ax.scatter(x, y, size, colours[view], marker=marker, alpha=0.8, lw=0))
        named += [
            _Name(points.index[at], x[at], y[at], colours[view]) for at in range(min(n, len(x)))
        ]
    ticks = [-1, -0.5, 0, 0.5, 1]
    ax.set(xlim=(-1.9, 1.9), ylim=(-1.1, 1.1), xticks=ticks, yticks=ticks, aspect="equal")
    ax.spines[["left", "bottom"]].set_bounds(-1, 1)
    _list_names(ax, [name for name in named if name.x < 0], side=-1)
    _list_names(ax, [name for name in named if name.x >= 0], side=1)
    legend(
        ax,
        handles,
        [label(view, 18) for view in loadings],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
    )
    return ax


class _Name(NamedTuple):
    column: object
    x: float
    y: float
    colour: str


def _list_names(ax: Axes, names: list[_Name], side: int) -> None:
    """List names beside the circle, each as near to its point's height as the others allow.

    Their heights are in points and not in the data's units, so that no layout makes them overlap.
    """
    if not names:
        return
    names = sorted(names, key=lambda name: np.arctan2(name.y, abs(name.x)))
    ax.apply_aspect()
    radius = 72 * ax.bbox.height / ax.figure.dpi / 2.2
    lines, wanted = _LINE * np.arange(len(names)), radius * np.array([name.y for name in names])
    # Less a line for each name below it, a height must not fall: that is isotonic regression.
    lowest, highest = -radius, max(-radius, radius - lines[-1])
    heights = lines + isotonic_regression(wanted - lines, y_min=lowest, y_max=highest)
    for name, height in zip(names, heights, strict=True):
        leader = {"arrowstyle": "-", "color": name.colour, "lw": 0.5, "alpha": 0.6}
        ax.annotate(
            label(name.column, 16),
            (name.x, name.y),
            (1.12 * side, 0),
            textcoords=ax.transData + ScaledTranslation(0, height / 72, ax.figure.dpi_scale_trans),
            arrowprops=leader | {"relpos": (float(side < 0), 0.5), "patchA": None},
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="x-small",
            **PLAIN,
        )


def _loadings(model: SharedSpace, views: Views | None) -> dict[str, pd.DataFrame]:
    if views is None:
        return model.loadings()
    return model.loadings(sampled(model, views))
