"""Plots of which columns go with each component."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from mvdist.data.inputs import Views
from mvdist.metrics.inputs import model_corpus
from mvdist.metrics.row_sample import sample_rows
from mvdist.model.interpreting import largest
from mvdist.model.parameters import positive_integer
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting.plot_parts import (
    COLOURS,
    FAINT,
    MAIN,
    MUTED,
    PLAIN,
    SECOND,
    check_components,
    chosen_view,
    for_both_axes,
    label,
    labelled_axes,
    legend,
    name_rows,
)

_MOST_POINTS = 1000
# About what a letter of a name takes in the circle, whose radius is 1.
_LETTER = (0.045, 0.095)


def top_loadings(
    model: SharedSpace,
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
    model : shared-space estimator
        A fitted model.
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
    check_components(model, component)
    loadings = _loadings(model, views)
    view = chosen_view(view, loadings)
    return loading_bars(loadings[view], view, component, positive_integer("n", n), ax)


def correlation_circle(
    model: SharedSpace,
    views: Views | None = None,
    *,
    components: tuple[int, int] = (0, 1),
    n: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """Plot each column at its loadings on two components. Of a view, the 1,000 outermost show.

    Parameters
    ----------
    model : shared-space estimator
        A fitted model.
    views : list, dict or Corpus, optional
        Rows on a sample of which to measure the loadings. By default, the fit's own are used.
    components : pair of int, default (0, 1)
        The component on each axis, counted from 0.
    n : int, default 6
        How many columns of each view are named, where there is room.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    components = for_both_axes("components", components)
    check_components(model, *components)
    return loading_circle(_loadings(model, views), components, n and positive_integer("n", n), ax)


def loading_bars(table: pd.DataFrame, view: str, component: int, n: int, ax: Axes | None) -> Axes:
    top = largest(table[component], n)
    ax = labelled_axes(ax, f"Loading on {label(view, 18)}, component {component + 1}", "")
    ax.barh(range(len(top)), top, 0.7, color=[SECOND if value < 0 else MAIN for value in top])
    ax.axvline(0, color=MUTED, lw=0.8)
    ax.set(xlim=(-1, 1), xticks=[-1, -0.5, 0, 0.5, 1])
    name_rows(ax, [label(name, 24) for name in top.index])
    return ax


def loading_circle(
    loadings: dict[str, pd.DataFrame], components: tuple[int, int], n: int, ax: Axes | None
) -> Axes:
    ax = labelled_axes(ax, *(f"Loading on component {number + 1}" for number in components))
    for radius in (0.5, 1):
        ax.add_patch(Circle((0, 0), radius, fill=False, color=MUTED if radius == 1 else FAINT))
    ax.axhline(0, color=FAINT, lw=1, zorder=0)
    ax.axvline(0, color=FAINT, lw=1, zorder=0)
    handles, names = [], []
    for index, table in enumerate(loadings.values()):
        points, colour = table[list(components)].dropna(), COLOURS[index % len(COLOURS)]
        points = points.iloc[np.argsort(-np.hypot(*points.to_numpy().T), kind="stable")]
        x, y = points.head(_MOST_POINTS).to_numpy().T
        size, marker = 18 if len(x) < 200 else 8, "o^sD"[index % 4]
        handles.append(ax.scatter(x, y, size, color=colour, marker=marker, alpha=0.6, lw=0))
        outer = np.flatnonzero(np.hypot(x, y) >= np.hypot(x, y).max(initial=0) / 2)[: 4 * n]
        names += [(at, label(points.index[at], 16), x[at], y[at], colour) for at in outer]
    _name_points(ax, sorted(names, key=lambda point: point[0]), n)
    ticks = [-1, -0.5, 0, 0.5, 1]
    ax.set(xlim=(-1.3, 1.3), ylim=(-1.1, 1.1), xticks=ticks, yticks=ticks, aspect="equal")
    legend(ax, handles, [label(view, 18) for view in loadings])
    return ax


def _name_points(ax: Axes, points: list[tuple[int, str, float, float, str]], n: int) -> None:
    """Each name lies outwards of its point if it fits there, and is skipped if it would collide."""
    taken: list[tuple[float, float, float, str]] = []
    for _, name, x, y, colour in points:
        width = _LETTER[0] * len(name)
        side = np.copysign(1, x) * (1 if abs(x) + width < 1.3 else -1)
        centre = x + side * (width / 2 + 0.04)
        collides = any(
            abs(centre - at) < (width + other) / 2 and abs(y - height) < _LETTER[1]
            for at, height, other, _ in taken
        )
        if not collides and sum(placed[3] == colour for placed in taken) < n:
            taken.append((centre, y, width, colour))
            style: dict[str, Any] = PLAIN | {"ha": "left" if side > 0 else "right", "va": "center"}
            ax.text(x + side * 0.04, y, name, color=colour, fontsize="x-small", **style)


def _loadings(model: SharedSpace, views: Views | None) -> dict[str, pd.DataFrame]:
    if views is None:
        return model.loadings()
    return model.loadings(sample_rows(model_corpus(model, views), list(model.views_)))
