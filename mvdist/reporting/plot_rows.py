"""Plots of the rows: where they lie in the shared space, and which views they have."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mvdist.data.base import Corpus
from mvdist.data.block import Block, Mask
from mvdist.data.inputs import Views, as_corpus
from mvdist.errors import InputError
from mvdist.linalg.covariance import Array
from mvdist.metrics.row_sample import Overlaps, count_overlaps, sample_rows
from mvdist.model.parameters import positive_integer
from mvdist.reporting.plot_axes import COLOURS, MAIN, MUTED, label, legend, name_rows, prepared
from mvdist.reporting.plot_inputs import both, chosen_view, given_rows, require_components

_MOST_BARS = 12


def scores(
    model: Any,
    views: Views,
    y: Any = None,
    *,
    view: str | tuple[str, str] | None = None,
    components: int | tuple[int, int] | None = None,
    max_rows: int = 3000,
    ax: Axes | None = None,
) -> Axes:
    """A sample of the rows by two of their scores, coloured by label.

    `view` and `components` are one value, or one for each axis. By default the axes are the first
    view's first two components or, if there is only one component, the first two views.
    """
    require_components(model)
    corpus = given_rows(model, views, y)
    scorer = model._scorer(corpus)
    if components is None:
        components = (0, 1) if model.n_components_ > 1 and len(set(both("view", view))) < 2 else 0
    numbers = both("components", components)
    require_components(model, *numbers)
    if view is None and numbers[0] == numbers[1] and len(scorer.maps) > 1:
        view = both("view", list(scorer.maps)[:2])
    names = [chosen_view(own, scorer.maps) for own in both("view", view)]
    scorer = scorer.only(names)
    size = positive_integer("max_rows", max_rows)
    rows = sample_rows(corpus, scorer.views, size, partial(_has_all, scorer.views))
    if not rows.n_rows:
        raise InputError(f"no row has the views {' and '.join(map(repr, scorer.views))}")
    axes = list(zip(names, numbers, strict=True))
    across, up = (scorer.scores(name, rows.block)[:, number] for name, number in axes)
    ax = prepared(ax, *(f"{label(name)}, component {number + 1}" for name, number in axes))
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
    shown = sorted(counts.index[: len(COLOURS)], key=lambda own: (isinstance(own, str), own))
    colours = dict(zip(shown, COLOURS, strict=False))
    # One collection in the sample's order, so that no class is drawn over all the others.
    ax.scatter(x, y, c=[colours.get(own, MUTED if shown else MAIN) for own in labels], **style)
    entries = [(label(own, 18), colour) for own, colour in colours.items()]
    if shown and not labels.isin(shown).all():
        entries.append(("(other)" if len(counts) > len(shown) else "(no label)", MUTED))
    if entries:
        handles = [Line2D([], [], ls="", marker="o", color=colour) for _, colour in entries]
        legend(ax, handles, [name for name, _ in entries], beside=True)


def overlap(views: Views, *, ax: Axes | None = None) -> Axes:
    """How many rows have each combination of views. A stored corpus is not read."""
    corpus = as_corpus(views)
    return overlap_bars(corpus, *count_overlaps(corpus), ax)


def overlap_bars(corpus: Corpus, counts: Overlaps, n_counted: int, ax: Axes | None) -> Axes:
    if not counts:
        raise InputError("the views have no rows")
    ordered = sorted(counts.items(), key=lambda own: (-own[1], own[0]))
    bars = [(_combination(own, list(corpus.views)), count, len(own) > 1) for own, count in ordered]
    if len(bars) > _MOST_BARS:
        rest = sum(count for _, count, _ in bars[_MOST_BARS - 1 :])
        bars[_MOST_BARS - 1 :] = [("other combinations", rest, False)]
    names, heights, paired = zip(*bars, strict=True)
    sampled = f", of {n_counted:,} read" if n_counted < corpus.n_rows else ""
    ax = prepared(ax, f"Rows{sampled}", "")
    drawn = ax.barh(range(len(bars)), heights, 0.65, color=[MAIN if p else MUTED for p in paired])
    ax.bar_label(drawn, [f"{own:,}" for own in heights], padding=3, fontsize="small")
    ax.set(xlim=(0, 1.25 * max(heights)), xticks=[])
    ax.spines["bottom"].set_visible(False)
    name_rows(ax, names)
    return ax


def _combination(own: tuple[str, ...], views: list[str]) -> str:
    lacking = [view for view in views if view not in own]
    if len(own) == 1:
        return f"{label(own[0], 24)} only"
    if len(own) > 2 and len(lacking) < 2:
        return f"all but {label(lacking[0], 24)}" if lacking else "all views"
    return " + ".join(label(view, max(6, 32 // len(own))) for view in own)
