"""Fit a shared space without the lone rows that would take a component and a cluster."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.utils.extmath import row_norms

from mvdist.arrays import Array, Codes, Mask, reciprocal
from mvdist.data.block import Block, concatenate
from mvdist.engine.runner import PassRunner
from mvdist.errors import listing, quietly, warn
from mvdist.features.principal_columns import BULK, WILD, distances_from
from mvdist.model.embedding import Embedding
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import After, Together
from mvdist.reductions.group_by import masked
from mvdist.reductions.samples import TopRows
from mvdist.reductions.usable_rows import EveryUsableRow, UsableRows

_SAMPLE_ROWS = 200_000
_FARTHEST_ROWS = 1000
# The worst outliers hide the next.
_MOST_REFITS = 3
# So many far rows together, and this share of all, are a small cluster.
_FEWEST_IN_CLUSTER, _LEAST_SHARE = 5, 0.001
# Among few rows it takes fewer: this part of a cluster's even share.
_PART_OF_EVEN_SHARE = 0.25


def fit_without_outliers(
    fit: Callable[[PassRunner], Embedding],
    passes: PassRunner,
    usable: UsableRows,
    n_clusters: int,
    seed: int,
) -> tuple[Embedding, Block]:
    """Return the fit, with the ids that it left out as the detail `outliers`, and sampled scores.

    The scores are those of up to 200,000 `usable` rows, in a seeded order. They take one pass,
    which also looks for outliers among all the rows. If it finds any, everything is done again.
    """
    space, outliers = fit(passes), []
    sample, found = _sample_and_outliers(space, passes, usable, n_clusters, seed)
    for _ in range(_MOST_REFITS):
        if not found:
            break
        outliers += found
        others = passes.uncached().changed(partial(_without, tuple(outliers)), passes.all_views)
        with quietly():
            space = fit(others)
        sample, found = _sample_and_outliers(space, others, usable, n_clusters, seed)
    if outliers:
        warn(
            f"left out {len(outliers):,} of {passes.n_rows:,} rows, which lie far from all others "
            f"and could take clusters of their own: {listing(outliers)}"
        )
    scores = {view: measures[:, :-1] for view, measures in sample.values.items()}
    return space.with_details(outliers=outliers), replace(sample, values=scores)


def _without(ids: tuple[Any, ...], block: Block) -> Block:
    return masked(block, ~pd.Index(block.ids).isin(ids))


def _sample_and_outliers(
    space: Embedding, passes: PassRunner, usable: UsableRows, n_clusters: int, seed: int
) -> tuple[Block, list[Any]]:
    assert passes.notes
    row_bytes = 8 * len(space.maps) * (space.n_components + 1)
    parts: dict[str | None, Any] = {
        view: TopRows(partial(_by_size, usable, view), _whole, (_FARTHEST_ROWS,), seed, row_bytes)
        for view in space.maps
    }
    parts[None] = EveryUsableRow(usable, min(_SAMPLE_ROWS, passes.n_rows), seed, row_bytes)
    measure = partial(_measured, Scorer(space.maps, space.confounding), passes.notes.column_means)
    found = passes.uncached().run(After(Together(parts), measure), "Sampling")
    sample = found[None].rows
    rows = concatenate([sample, *(found[view].rows for view in space.maps)])
    rows = rows.take(~pd.Index(rows.ids).duplicated())
    return sample, sorted(rows.ids[_is_outlier(rows, len(sample), n_clusters)].tolist())


def _measured(scorer: Scorer, means: Mapping[str, Array], block: Block) -> Block:
    """Return each view's scores and, in a last column, the row's distance from the view's mean.

    One wild cell shows only in that distance, because the fit gives up its column.
    """
    scored, values = scorer.scored(block), {}
    for view, scores in scored.values.items():
        present, distances = scored.present[view], np.full(len(block), np.nan)
        distances[present] = distances_from(means[view], block.values[view][present])
        values[view] = np.column_stack([scores, distances])
    return replace(scored, values=values)


def _by_size(usable: UsableRows, view: str, measured: Block) -> tuple[Codes, Array]:
    # A product, which needs no common unit for the two.
    sizes = row_norms(measured.values[view][:, :-1]) * measured.values[view][:, -1]
    return np.where(usable.mask(measured) & measured.present[view], 0, -1), -sizes


def _whole(rows: Block) -> Block:
    return rows.with_digests()


def _is_outlier(measured: Block, n_sampled: int, n_clusters: int) -> Mask:
    """Return which rows are far from the first `n_sampled`, and in no small cluster either."""
    fewest = min(_FEWEST_IN_CLUSTER, _PART_OF_EVEN_SHARE * n_sampled / n_clusters)
    smallest_cluster = ceil(max(2, fewest, _LEAST_SHARE * n_sampled))
    # Rows that are too few for a cluster must not set the unit by which they are measured.
    bulk = min(BULK, 1 - (smallest_cluster - 1) / n_sampled)
    offsets = np.hstack([_offsets(values, n_sampled, bulk) for values in measured.values.values()])
    sizes = np.abs(offsets).max(axis=1)
    is_outlier = sizes > WILD
    if is_outlier.any():
        diameter = 2 * np.quantile(row_norms(offsets[:n_sampled]), bulk, method="lower")
        far_rows = KDTree(offsets[sizes > WILD / 2])
        n_near = far_rows.query_ball_point(offsets[is_outlier], diameter, return_length=True)
        is_outlier[is_outlier] = n_near < smallest_cluster
    return is_outlier


def _offsets(measures: Array, n_sampled: int, bulk: float) -> Array:
    """Return a view's centred measures, or 0 if absent. The `bulk` of the sample is within 1."""
    centre = np.append(np.nanmedian(measures[:n_sampled, :-1], axis=0), 0)
    offsets = measures - centre
    units = np.nanquantile(np.abs(offsets[:n_sampled]), bulk, axis=0, method="lower")
    return np.nan_to_num(offsets * reciprocal(units))
