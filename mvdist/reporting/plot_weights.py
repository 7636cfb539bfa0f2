"""Plots of how much of each view a component explains, and of the weights that make it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mvdist.data.inputs import Views
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError
from mvdist.metrics.inputs import Model
from mvdist.model.parameters import positive_integer
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting.label_colours import LabelColours
from mvdist.reporting.plot_parts import (
    MAIN,
    MUTED,
    SECOND,
    check_components,
    chosen_view,
    label,
    labelled_axes,
    name_rows,
    sampled,
    space_of,
)
from mvdist.reporting.selected_columns import column_values, column_weights

_MOST_COMPONENTS = 25
# So many columns of a sparse view are made dense at a time.
_DENSE_COLUMNS = 2000


def variance_explained(model: Model, views: Views | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the share of each view's variance that each of the first 25 components explains.

    Parameters
    ----------
    model : estimator
        A fitted shared space, or a `DIABLO`.
    views : list, dict or Corpus, optional
        Rows on a sample of which to measure the shares. By default, the fit's own are used.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = space_of(model)
    rows = None if views is None else sampled(model, views)
    return share_grid(model.variance_explained(rows), ax)


def share_grid(shares: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw (views, components) as shaded cells, with each view's total over all components."""
    percentages = 100 * shares.to_numpy(np.float64).T
    shown, totals = percentages[:_MOST_COMPONENTS], np.nansum(percentages, axis=0)
    size = (1.6 + 1.1 * len(shares), 1.5 + 0.3 * len(shown))
    ax = labelled_axes(ax, "Variance explained, %", "Component", size)
    darkest = np.nanmax(shown, initial=1e-9)
    ax.pcolormesh(shown, cmap="Blues", vmin=0, vmax=darkest, edgecolors="white", lw=1.5)
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small"}
    for (row, column), share in np.ndenumerate(shown):
        colour = "white" if share > 0.6 * darkest else "black"
        text = "-" if np.isnan(share) else f"{share:z.1f}"
        ax.text(column + 0.5, row + 0.5, text, color=colour, **style)
    for column, total in enumerate(totals):
        ax.text(column + 0.5, len(shown) + 0.5, f"{total:.1f}", fontweight="bold", **style)
    rows = [*map(str, range(1, len(shown) + 1)), "all"]
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows)
    names = [label(view, max(8, 48 // len(shares))) for view in shares.index]
    ax.set_xticks(np.arange(len(names)) + 0.5, names, parse_math=False, usetex=False)
    ax.set_ylim(len(rows), 0)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    return ax


def selected_weights(
    model: Model,
    views: Views | None = None,
    y: Any = None,
    *,
    view: str | None = None,
    component: int = 0,
    n: int = 25,
    ax: Axes | None = None,
) -> Axes:
    """Plot the largest weights of one view, leaving out the columns that the model dropped.

    Parameters
    ----------
    model : estimator
        A fitted linear shared space, or a `DIABLO`.
    views : list, dict or Corpus, optional
        Rows that give the columns' deviations. The weights are then those of standardised columns,
        with a length of 1. By default they are `weights_`, in the columns' own units.
    y : array (rows,) or Series, optional
        Classes. Each bar takes the colour of the class in which its column has the highest mean.
        A corpus has its own.
    view : str, optional
        The view's name. By default, the first.
    component : int, default 0
        The component, counted from 0.
    n : int, default 25
        The most columns to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = space_of(model)
    check_components(model, component)
    rows = None if views is None else sampled(model, views, y)
    view = chosen_view(view, model.fitted_.scorer(rows).maps if rows else model.maps_)
    table = weight_table(model, rows, view, component)
    return weight_bars(table, view, component, positive_integer("n", n), rows, ax)


def weight_table(
    model: SharedSpace, rows: RowsInMemory | None, view: str, component: int
) -> pd.DataFrame:
    """Return each selected column's `weight`, largest first, and the class it is `highest` in."""
    if (weights := column_weights(model, view)) is None:
        raise InputError(
            f"this {type(model).__name__} has no weight for each column, as it is not linear; "
            "plot top_loadings instead"
        )
    positions = np.flatnonzero(weights[:, component])
    names = np.array(model.views_[view].columns or range(len(weights)), object)[positions]
    table = pd.DataFrame({"weight": weights[positions, component], "highest": None}, names)
    if rows is not None:
        colours, deviations, highest = LabelColours.of(rows), [], []
        for start in range(0, len(positions), _DENSE_COLUMNS):
            values = column_values(model, rows, view, positions[start : start + _DENSE_COLUMNS])
            deviations += list(values.std().fillna(0))
            if colours.classes:
                means = values.groupby(colours.labels.to_numpy(), sort=False).mean()
                highest += list(means.fillna(-np.inf).idxmax())
        scaled = table["weight"] * np.array(deviations)
        table = table.assign(weight=scaled / (np.linalg.norm(scaled) or 1), highest=highest or None)
    return table.sort_values("weight", key=lambda weight: -weight.abs(), kind="stable")


def weight_bars(
    table: pd.DataFrame,
    view: str,
    component: int,
    n: int,
    rows: RowsInMemory | None,
    ax: Axes | None,
) -> Axes:
    """Draw the first `n` rows of a `weight_table`."""
    top = table.head(n)
    kind = "Weight" if rows is None else "Standardised weight"
    part = f"\nthe {n} largest of {len(table):,}" if len(table) > n else ""
    title = f"{kind} in {label(view, 18)}, component {component + 1}{part}"
    ax = labelled_axes(ax, title, "", (5.2, 1.3 + 0.21 * len(top)))
    colours = [SECOND if weight < 0 else MAIN for weight in top["weight"]]
    if rows is not None and (by_label := LabelColours.of(rows)).classes:
        colours = [by_label.classes.get(name, MUTED) for name in top["highest"]]
        by_label.legend(ax, "Highest in")
    ax.barh(range(len(top)), top["weight"], 0.7, color=colours)
    ax.axvline(0, color=MUTED, lw=0.8)
    ax.use_sticky_edges = False
    name_rows(ax, [label(name, 24) for name in top.index])
    return ax
