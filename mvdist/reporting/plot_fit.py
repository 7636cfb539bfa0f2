"""Plots of how well a model holds, and of what its tuning tried."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from mvdist.data.inputs import Views
from mvdist.errors import InputError
from mvdist.inference.finding import Finding, find
from mvdist.model.review.private import private_components
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting.plot_parts import (
    COLOURS,
    FAINT,
    MAIN,
    MUTED,
    label,
    labelled_axes,
    legend,
)
from mvdist.retrieval.similarity import require_components


def correlations(
    model: SharedSpace,
    views: Views | Finding | None = None,
    y: Any = None,
    *,
    groups: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each component's training correlation against its held-out one, with a 95% interval.

    Parameters
    ----------
    model : shared-space estimator
        A fitted model.
    views : list, dict, Corpus or Finding, optional
        Rows to judge as `mvdist.report` does, which refits if the model may have been trained on
        them; or the finding that it returned. By default the model's `held_out_` stands in.
    y, groups : array (rows,) or Series, optional
        The rows' labels, and the groups of related rows.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_components(model)
    found = views if views is None or isinstance(views, Finding) else find(model, views, y, groups)
    table = None if found is None else found.components
    if found is not None and table is None:
        raise InputError(f"there are no held-out correlations to plot. {found.basis}")
    ax = labelled_axes(ax, "Component", "Correlation")
    numbers, size = np.arange(model.n_components_) + 1, 6 if model.n_components_ < 25 else 3
    training = model.correlations_ if table is None else table["training"]
    # A private component has no correlation to draw.
    is_private = np.isin(numbers, list(private_components(model.fitted_)))
    training = np.where(is_private, np.nan, training)
    lines: dict[str, Any] = {
        "training": ax.plot(numbers, training, "o--", color=MUTED, ms=size - 1, lw=1)[0]
    }
    if table is not None:
        table = table[~is_private]
        ax.vlines(table.index, table["low"], table["high"], MAIN, alpha=0.3, lw=size / 1.5)
        for name, rows, fill in (
            ("held out, holds", table["holds"], MAIN),
            ("held out, unproven", ~table["holds"], "white"),
        ):
            if rows.any():
                points = table.index[rows], table["held_out"][rows]
                (lines[name],) = ax.plot(*points, "o", color=MAIN, mfc=fill, ms=size)
    elif (held_out := model.held_out_.correlations) is not None:
        held_out = np.where(is_private, np.nan, held_out)
        (lines["held out"],) = ax.plot(numbers, held_out, "o-", color=MAIN, ms=size)
    else:
        lines = {"training, with no held-out rows to check it": lines["training"]}
    for number in numbers[is_private]:
        lines["private"] = ax.axvspan(number - 0.4, number + 0.4, color=FAINT, alpha=0.4, lw=0)
    ax.axhline(0, color=FAINT, lw=1, zorder=0)
    ax.set(xlim=(0.5, len(numbers) + 0.5), ylim=(min(-0.03, ax.get_ylim()[0]), 1.03))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(ax, list(lines.values()), list(lines))
    return ax


def shrinkage_path(model: SharedSpace, *, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated correlation as the tuning moved all the views' ridges together.

    A ring marks each view's choice, which lies off its line if the views were then tuned singly.

    Parameters
    ----------
    model : shared-space estimator
        A model that was fitted with shrinkage="auto", and so has `shrinkage_path_`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_components(model)
    if not hasattr(model, "shrinkage_path_"):
        raise InputError(
            f"this {type(model).__name__} has no shrinkage path; a fit of RidgeCCA, GCCA, RGCCA, "
            "KernelCCA or ClusterCCA with shrinkage='auto' keeps one"
        )
    ax = labelled_axes(ax, "Ridge c / (1 - c), for a shrinkage c", "Mean correlation in tuning")
    lines = []
    for index, path in enumerate(model.shrinkage_path_.values()):
        colour, style = COLOURS[index % len(COLOURS)], ("o-", "s--", "^:")[index % 3]
        points = np.array([path["ridge"], path["correlation"]])
        lines += ax.plot(*points[:, ~path["chosen"]], style, color=colour, ms=4, lw=1.3)
        ax.plot(*points[:, path["chosen"]], "o", color=colour, mfc="none", ms=11 + 4 * (index % 2))
    ax.set_xscale("log")
    ax.margins(0.08)
    # The usual labels of a log axis are mathtext, whose parser cannot be shared by threads.
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, place: f"{value:g}"))
    ax.xaxis.set_major_locator(LogLocator(numticks=7))
    ax.xaxis.set_minor_locator(NullLocator())
    legend(ax, lines, [label(view, 18) for view in model.shrinkage_path_])
    return ax
