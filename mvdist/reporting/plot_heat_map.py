"""The clustered heat map of the selected columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from scipy.cluster.hierarchy import dendrogram, linkage

from mvdist.arrays import Array
from mvdist.data.inputs import Views
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError
from mvdist.metrics.inputs import Model
from mvdist.model.parameters import positive_integer
from mvdist.reporting.label_colours import LabelColours
from mvdist.reporting.plot_parts import (
    FAINT,
    PLAIN,
    colour_key,
    label,
    labelled_axes,
    sampled,
    space_of,
    view_colours,
)
from mvdist.reporting.selected_columns import chosen_components, selected_columns

MOST_ROWS = 500
# The colours end at so many deviations.
_REACH = 2.5
# Shares of the axes: the map's left edge, width and height, and a strip's thickness.
_LEFT, _WIDTH, _HEIGHT, _STRIP = 0.1, 0.73, 0.78, 0.018
_BOTTOM = 0.11


def heat_map(
    model: Model,
    views: Views,
    y: Any = None,
    *,
    components: int | Sequence[int] | None = None,
    n: int = 15,
    max_rows: int = MOST_ROWS,
    ax: Axes | None = None,
) -> Axes:
    """Plot the selected columns' standardised values, with rows and columns clustered by Ward.

    Of the columns that have a weight, those with the largest loadings are shown, after any
    preprocessing and less any confounds. A value that a row lacks is grey.

    Parameters
    ----------
    model : estimator
        A fitted shared space, or a `DIABLO`.
    views : list, dict or Corpus
        The rows, in any form that `fit` takes.
    y : array (rows,) or Series, optional
        Labels, or numbers, for a strip of colours above the rows. A corpus has its own.
    components : int or list of int, optional
        Whose columns to show, counted from 0. By default, the first two.
    n : int, default 15
        The most columns of each view.
    max_rows : int, default 500
        The size of the sample of rows.
    ax : matplotlib.axes.Axes, optional
        The space to fill with the map, its trees and its keys. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = space_of(model)
    numbers = chosen_components(model, components)
    rows = sampled(model, views, y, positive_integer("max_rows", max_rows))
    return clustered_map(selected_columns(model, rows, numbers, positive_integer("n", n)), rows, ax)


def map_size(table: pd.DataFrame) -> tuple[float, float]:
    """Return the inches in which the names of these `selected_columns` do not touch."""
    return 8.5, max(4.5, 0.15 * table.shape[1] / _HEIGHT)


def clustered_map(table: pd.DataFrame, rows: RowsInMemory, ax: Axes | None) -> Axes:
    """Draw a table of `selected_columns`, with its rows running across."""
    if min(table.shape) < 2:
        raise InputError("a heat map needs two or more rows, and two or more selected columns")
    ax = labelled_axes(ax, "", "", map_size(table))
    ax.set_axis_off()
    values, top = table.to_numpy().T.clip(-_REACH, _REACH), _BOTTOM + _HEIGHT
    filled, by_label = np.nan_to_num(values), LabelColours.of(rows)
    gap = 1.3 * _STRIP
    above = top + gap * by_label.has_labels
    down = _tree(ax.inset_axes((0, _BOTTOM, _LEFT - gap, _HEIGHT)), filled, upright=False)
    across = _tree(ax.inset_axes((_LEFT, above, _WIDTH, 1 - above)), filled.T, upright=True)

    cells = ax.inset_axes((_LEFT, _BOTTOM, _WIDTH, _HEIGHT))
    colours = colormaps["RdBu_r"].with_extremes(bad=FAINT)
    style: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
    image = cells.imshow(values[down][:, across], colours, vmin=-_REACH, vmax=_REACH, **style)
    views, names = zip(*table.columns[down], strict=True)
    cells.set_yticks(range(len(names)), [label(name, 22) for name in names], **PLAIN)
    cells.tick_params(length=0, labelleft=False, labelright=True, labelsize="x-small")
    cells.set_xticks([])
    cells.spines[:].set_visible(False)

    of_view = view_colours(table.columns.unique(0))
    strip = ax.inset_axes((_LEFT - gap, _BOTTOM, _STRIP, _HEIGHT))
    strip.imshow(to_rgba_array([of_view[view] for view in views])[:, None], **style)
    strip.set_axis_off()
    colour_key(cells, of_view, "View", loc="upper right", bbox_to_anchor=(1, 0), ncols=3)
    bar = ax.figure.colorbar(image, ax.inset_axes((_LEFT, 0.07, 0.2, _STRIP)), location="bottom")
    bar.set_label(f"Standardised value, in {len(table):,} rows", fontsize="small")
    bar.ax.tick_params(labelsize="small")
    if by_label.has_labels:
        strip = ax.inset_axes((_LEFT, above - _STRIP, _WIDTH, _STRIP))
        strip.imshow(by_label.of_rows()[None, across], **style)
        strip.set_axis_off()
        by_label.legend(ax, "Label")
    return ax


def _tree(ax: Axes, points: Array, upright: bool) -> list[int]:
    """Cluster the rows of `points`, draw their tree, and return their order in it."""
    tree = dendrogram(linkage(points, "ward", optimal_ordering=True), no_plot=True)
    # SciPy puts the leaves at 5, 15, 25 and so on.
    places, heights, end = np.array(tree["icoord"]), np.array(tree["dcoord"]), 10 * len(points)
    highest = 1.02 * heights.max() or 1
    if upright:
        ax.set(xlim=(0, end), ylim=(0, highest))
    else:
        ax.set(xlim=(highest, 0), ylim=(end, 0))
    lines = np.stack([places, heights] if upright else [heights, places], axis=2)
    ax.add_collection(LineCollection(list(lines), colors="#444444", linewidths=0.6))
    ax.set_axis_off()
    return tree["leaves"]
