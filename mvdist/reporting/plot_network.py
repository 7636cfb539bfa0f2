"""The network of the selected columns across views, drawn on a circle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from mvdist.arrays import Array
from mvdist.data.inputs import Views
from mvdist.errors import InputError
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.metrics.inputs import Model
from mvdist.model.parameters import number, positive_integer
from mvdist.reporting.plot_parts import (
    PLAIN,
    label,
    labelled_axes,
    legend,
    sampled,
    space_of,
    view_colours,
)
from mvdist.reporting.selected_columns import chosen_components, selected_columns

SIZE = (7.0, 7.2)
# More lines than this hide each other.
_MOST_LINKS = 80
_WEAKEST = 0.3
# The ends of the heat map's scale.
_POSITIVE, _NEGATIVE = "#c0392b", "#2166ac"


def network(
    model: Model,
    views: Views,
    *,
    components: int | Sequence[int] | None = None,
    n: int = 15,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the selected columns on a circle, and link those of different views that correlate.

    The columns are those of `heat_map`. A link is their Pearson correlation on the rows that have
    both, after any preprocessing and less any confounds. It is not a test.

    Parameters
    ----------
    model : estimator
        A fitted shared space, or a `DIABLO`.
    views : list, dict or Corpus
        Rows of two or more views, on a sample of which to measure the correlations.
    components : int or list of int, optional
        Whose columns to show, counted from 0. By default, the first two.
    n : int, default 15
        The most columns of each view.
    threshold : float, optional
        The smallest size of a correlation that is drawn. By default, the lowest multiple of 0.05
        from 0.3 on that leaves at most 80 links.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = space_of(model)
    numbers = chosen_components(model, components)
    if threshold is not None:
        threshold = number("from 0 to 1", lambda value: 0 <= value <= 1)("threshold", threshold)
    table = selected_columns(model, sampled(model, views), numbers, positive_integer("n", n))
    return column_network(table, threshold, ax)


def column_network(table: pd.DataFrame, threshold: float | None, ax: Axes | None) -> Axes:
    """Draw the network of a table of `selected_columns`."""
    view_of_column, views = pd.factorize(table.columns.get_level_values(0))
    if len(views) < 2:
        raise InputError("a network needs selected columns in two or more views")
    first, second = np.nonzero(view_of_column[:, None] < view_of_column)
    correlations = np.nan_to_num(table.corr(min_periods=FEWEST_ROWS).to_numpy()[first, second])
    sizes = np.abs(correlations)
    if threshold is None:
        steps = np.arange(_WEAKEST, 0.96, 0.05).round(2)
        threshold = next((step for step in steps if np.sum(sizes >= step) <= _MOST_LINKS), 0.95)

    ax = labelled_axes(ax, "", "", SIZE)
    # An empty place is left between two views.
    places = np.arange(len(view_of_column)) + view_of_column + 1
    angles = np.pi / 2 - 2 * np.pi * places / (len(places) + len(views))
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    for link in np.argsort(sizes):
        if sizes[link] >= threshold and sizes[link] > 0:
            strength = (sizes[link] - threshold) / max(sizes.max() - threshold, 0.05)
            # `add_patch` would work out each curve's extent, and the limits are set below.
            ax.add_artist(_curve(points[[first[link], second[link]]], correlations[link], strength))
    colours = view_colours(views)
    ax.scatter(
        points[:, 0], points[:, 1], 38, [colours[view] for view, _ in table.columns], zorder=3, lw=0
    )
    for (_, name), point, angle in zip(table.columns, points, np.degrees(angles), strict=True):
        # Names on the left are turned over, so that none is upside down.
        side: dict[str, Any] = {"ha": "left", "rotation": angle}
        if point[0] < 0:
            side = {"ha": "right", "rotation": angle + 180}
        side |= PLAIN | {"va": "center", "rotation_mode": "anchor", "fontsize": "x-small"}
        ax.text(1.05 * point[0], 1.05 * point[1], label(name, 18), **side)
    ax.set(xlim=(-1.42, 1.42), ylim=(-1.42, 1.42), aspect="equal")
    ax.set_axis_off()
    handles = [Line2D([], [], ls="", marker="o", color=colour) for colour in colours.values()]
    handles += [Line2D([], [], color=colour) for colour in (_POSITIVE, _NEGATIVE)]
    signs = [f"r ≥ {threshold:g}", f"r ≤ \N{MINUS SIGN}{threshold:g}"]
    legend(ax, handles, [*(label(view, 14) for view in views), *signs], ncols=5)
    return ax


def _curve(ends: Array, correlation: float, strength: float) -> PathPatch:
    """Return a line between two points of the circle, bent towards its centre."""
    path = Path(
        [ends[0], ends.mean(axis=0) * 0.3, ends[1]], [Path.MOVETO, Path.CURVE3, Path.CURVE3]
    )
    colour = _POSITIVE if correlation > 0 else _NEGATIVE
    return PathPatch(
        path,
        fill=False,
        ec=colour,
        lw=0.5 + 1.5 * strength,
        alpha=0.3 + 0.5 * strength,
        in_layout=False,
    )
