"""Plots of the rows: where they lie in the shared space, and which views they have."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mvdist.arrays import Array, Mask
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views, as_corpus
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError, listing
from mvdist.metrics.inputs import Model, model_corpus
from mvdist.metrics.row_sample import sample_rows
from mvdist.model.parameters import positive_integer
from mvdist.model.shared_space import SharedSpace
from mvdist.reporting.label_colours import LabelColours
from mvdist.reporting.plot_parts import (
    MAIN,
    MUTED,
    check_components,
    chosen_view,
    for_both_axes,
    label,
    labelled_axes,
    name_rows,
    sampled,
    space_of,
)
from mvdist.reporting.view_overlaps import Overlaps, count_overlaps

MOST_POINTS = 3000
_MOST_BARS = 12


def scores(
    model: Model,
    views: Views,
    y: Any = None,
    *,
    view: str | tuple[str, str] | None = None,
    components: int | tuple[int, int] | None = None,
    max_rows: int = MOST_POINTS,
    ax: Axes | None = None,
) -> Axes:
    """Plot a sample of the rows by two of their scores, coloured by label.

    Parameters
    ----------
    model : estimator
        A fitted shared space, or a `DIABLO`.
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
    model = space_of(model)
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
    x_label, y_label = (f"{label(name)}, component {number + 1}" for name, number in axes)
    ax = labelled_axes(ax, x_label, y_label)
    by_label = LabelColours.of(rows)
    _scatter(ax, across, up, by_label.of_rows())
    by_label.legend(ax)
    return ax


def _has_all(views: list[str], block: Block) -> Mask:
    return np.logical_and.reduce([block.present[view] for view in views])


def _scatter(ax: Axes, x: Array, y: Array, colours: Array, n_panels: int = 1) -> None:
    size = float(np.clip(6000 / max(1, len(x)), 5, 32)) / n_panels
    # One collection in the sample's order, so that no class is drawn over all the others.
    ax.scatter(x, y, size, colours, linewidths=0, alpha=0.8)


def pair_scores(
    model: Model,
    views: Views,
    y: Any = None,
    *,
    component: int = 0,
    max_rows: int = MOST_POINTS,
    ax: Axes | None = None,
) -> Axes:
    """Plot one component's scores for every pair of views, with their correlation on these rows.

    Beside that stands the held-out correlation from `pair_correlations_`.

    Parameters
    ----------
    model : estimator
        A fitted shared space, or a `DIABLO`.
    views : list, dict or Corpus
        Rows of two or more views. Each panel has the rows with both of its views.
    y : array (rows,) or Series, optional
        Labels, or numbers to colour by. A corpus has its own.
    component : int, default 0
        The component, counted from 0.
    max_rows : int, default 3000
        The size of the sample.
    ax : matplotlib.axes.Axes, optional
        The space to fill with the panels, which become its `child_axes`. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = space_of(model)
    check_components(model, component)
    rows = sampled(model, views, y, positive_integer("max_rows", max_rows))
    held_out = model.pair_correlations_["held_out"].xs(component + 1, level="component")
    return score_panels(model, rows, component, held_out.dropna().to_dict(), ax)


def score_panels(
    model: SharedSpace,
    rows: RowsInMemory,
    component: int,
    held_out: Mapping[Any, float],
    ax: Axes | None,
) -> Axes:
    """Draw a panel for each pair of views, and name its `held_out` correlation if it has one."""
    table = scores_by_view(model, rows, component)
    if (n_panels := table.shape[1] - 1) < 1:
        raise InputError(f"pairs of scores need two or more views, but got only {listing(table)}")
    ax = labelled_axes(ax, "", "", panels_size(table.shape[1]))
    ax.set_axis_off()
    by_label, correlations = LabelColours.of(rows), table.corr(min_periods=3).to_numpy()
    colours, step = by_label.of_rows(), 1 / n_panels
    for first, second in combinations(range(n_panels + 1), 2):
        panel = ax.inset_axes((first * step, 1 - second * step, 0.93 * step, 0.88 * step))
        pair = table.iloc[:, [first, second]].dropna()
        names = [label(view, 18) for view in pair]
        labelled_axes(panel, names[0] * (second == n_panels), names[1] * (first == 0))
        across, up = pair.to_numpy().T
        _scatter(panel, across, up, colours[pair.index], n_panels)
        found = correlations[first, second]
        text = "too few rows" if np.isnan(found) else f"r = {found:z.2f}"
        if (views := tuple(pair.columns)) in held_out:
            text += f", held out {held_out[views]:z.2f}"
        panel.set_title(
            text.replace("-", "\N{MINUS SIGN}"),
            fontsize="small" if n_panels < 4 else "x-small",
            loc="left",
            pad=2,
        )
        panel.tick_params(labelsize="small", labelbottom=second == n_panels, labelleft=first == 0)
        panel.set(xlim=_limits(table.iloc[:, first]), ylim=_limits(table.iloc[:, second]))
    title = f"Scores on component {component + 1}" + ", with r on these rows" * (not held_out)
    ax.set_title(title, fontsize="medium", loc="left")
    by_label.legend(ax)
    return ax


def scores_by_view(model: SharedSpace, rows: RowsInMemory, component: int) -> pd.DataFrame:
    """Return one component's scores (rows, views), with NaN where a row lacks the view."""
    scored = model.fitted_.scorer(rows).scored(rows.block)
    return pd.DataFrame({view: values[:, component] for view, values in scored.values.items()})


def panels_size(n_views: int) -> tuple[float, float]:
    """Return the inches that suit `pair_scores` of this many views."""
    side = float(np.clip(2.2 * (n_views - 1) + 0.8, 4, 9))
    return side + 1, side


def _limits(scores: pd.Series) -> tuple[float, float]:
    """Return the range of an axis, which is the same in all of a view's panels."""
    lowest, highest = np.nan_to_num([scores.min(), scores.max()])
    margin = 0.06 * (highest - lowest) or 1
    return lowest - margin, highest + margin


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
