"""Plots of the rows: where they lie in the shared space, and which views they have."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mvdist.arrays import Array, Mask
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views, as_corpus
from mvdist.errors import InputError
from mvdist.metrics.inputs import model_corpus
from mvdist.metrics.row_sample import sample_rows
from mvdist.model.parameters import positive_integer
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting.plot_parts import (
    COLOURS,
    MAIN,
    MUTED,
    check_components,
    chosen_view,
    for_both_axes,
    label,
    labelled_axes,
    legend,
    name_rows,
)
from mvdist.reporting.view_overlaps import Overlaps, count_overlaps

_MOST_BARS = 12


def scores(
    model: SharedSpace,
    views: Views,
    y: Any = None,
    *,
    view: str | tuple[str, str] | None = None,
    components: int | tuple[int, int] | None = None,
    max_rows: int = 3000,
    ax: Axes | None = None,
) -> Axes:
    """Plot a sample of the rows by two of their scores, coloured by label.

    Parameters
    ----------
    model : shared-space estimator
        A fitted model.
    views : list, dict or Corpus
        The rows, in any form that `fit` takes.
    y : array (rows,) or Series, optional
        Labels, or numbers to colour by. A corpus has its own.
    view, components : one value, or one for each axis, optional
        By default the axes are the first view's first two components or, if there is only one
        component, the first two views. Components count from 0.
    max_rows : int, default 3000
        The size of the sample.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_components(model)
    corpus = model_corpus(model, views, y)
    scorer = model.fitted_.scorer(corpus)
    if components is None:
        components = (
            (0, 1) if model.n_components_ > 1 and len(set(for_both_axes("view", view))) < 2 else 0
        )
    numbers = for_both_axes("components", components)
    check_components(model, *numbers)
    if view is None and numbers[0] == numbers[1] and len(scorer.maps) > 1:
        view = for_both_axes("view", list(scorer.maps)[:2])
    names = [chosen_view(name, scorer.maps) for name in for_both_axes("view", view)]
    scorer = scorer.only(names)
    size = positive_integer("max_rows", max_rows)
    rows = sample_rows(corpus, scorer.views, size, partial(_has_all, scorer.views))
    if not rows.n_rows:
        raise InputError(f"no row has the views {' and '.join(map(repr, scorer.views))}")
    axes = list(zip(names, numbers, strict=True))
    across, up = (scorer.scores(name, rows.block)[:, number] for name, number in axes)
    ax = labelled_axes(ax, *(f"{label(name)}, component {number + 1}" for name, number in axes))
    _scatter(ax, across, up, pd.Series(rows.block.labels, range(rows.n_rows), object))
    return ax


def _has_all(views: list[str], block: Block) -> Mask:
    return np.logical_and.reduce([block.present[view] for view in views])


def _scatter(ax: Axes, x: Array, y: Array, labels: pd.Series) -> None:
    size = float(np.clip(6000 / len(labels), 5, 32))
    style: dict[str, Any] = {"s": size, "linewidths": 0, "alpha": 0.8}
    counts, values = labels.value_counts(), labels.dropna().infer_objects()
    if len(counts) > len(COLOURS) and values.dtype.kind == "f":
        known = labels.notna().to_numpy()
        ax.scatter(x[~known], y[~known], color=MUTED, **style)
        drawn = ax.scatter(x[known], y[known], c=values, cmap="viridis", **style)
        ax.figure.colorbar(drawn, ax=ax, label="Label")
        return
    shown = sorted(counts.index[: len(COLOURS)], key=lambda name: (isinstance(name, str), name))
    colours = dict(zip(shown, COLOURS, strict=False))
    # One collection in the sample's order, so that no class is drawn over all the others.
    ax.scatter(x, y, c=[colours.get(name, MUTED if shown else MAIN) for name in labels], **style)
    entries = [(label(name, 18), colour) for name, colour in colours.items()]
    if shown and not labels.isin(shown).all():
        entries.append(("(other)" if len(counts) > len(shown) else "(no label)", MUTED))
    if entries:
        handles = [Line2D([], [], ls="", marker="o", color=colour) for _, colour in entries]
        legend(ax, handles, [name for name, _ in entries], beside=True)


def overlap(views: Views, *, ax: Axes | None = None) -> Axes:
    """Plot how many rows have each combination of views.

    Parameters
    ----------
    views : list, dict or Corpus
        The rows, in any form that `fit` takes. A stored corpus is not read.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    corpus = as_corpus(views)
    return overlap_bars(corpus, *count_overlaps(corpus), ax)


def overlap_bars(corpus: Corpus, counts: Overlaps, n_counted: int, ax: Axes | None) -> Axes:
    if not counts:
        raise InputError("the views have no rows")
    ordered = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))
    bars = [(_combination(had, list(corpus.views)), count, len(had) > 1) for had, count in ordered]
    if len(bars) > _MOST_BARS:
        rest = sum(count for _, count, _ in bars[_MOST_BARS - 1 :])
        bars[_MOST_BARS - 1 :] = [("other combinations", rest, False)]
    names, heights, paired = zip(*bars, strict=True)
    sampled = f", of {n_counted:,} read" if n_counted < corpus.n_rows else ""
    ax = labelled_axes(ax, f"Rows{sampled}", "")
    drawn = ax.barh(range(len(bars)), heights, 0.65, color=[MAIN if p else MUTED for p in paired])
    ax.bar_label(drawn, [f"{height:,}" for height in heights], padding=3, fontsize="small")
    ax.set(xlim=(0, 1.25 * max(heights)), xticks=[])
    ax.spines["bottom"].set_visible(False)
    name_rows(ax, names)
    return ax


def _combination(had: tuple[str, ...], views: list[str]) -> str:
    lacking = [view for view in views if view not in had]
    if len(had) == 1:
        return f"{label(had[0], 24)} only"
    if len(had) > 2 and len(lacking) < 2:
        return f"all but {label(lacking[0], 24)}" if lacking else "all views"
    return " + ".join(label(view, max(6, 32 // len(had))) for view in had)
