"""The one pass that correlates columns with the scores of any fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mvdist.arrays import Array, dense
from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.errors import InputError
from mvdist.features.filling import Fill
from mvdist.linalg.confounds import EXPLAINED, Regression
from mvdist.linalg.moments import BlockMoments
from mvdist.linalg.structure import Structure, added_correlations, column_correlations
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import After, OnViews, Together
from mvdist.reductions.cross_moments import CrossMoments
from mvdist.reductions.preprocessed import after_preprocessing
from mvdist.reductions.training_notes import ColumnSums, column_means


def measure_structure(
    corpus: Corpus,
    scorer: Scorer,
    fitted: Mapping[str, ViewSpec],
    pairs: Sequence[tuple[str, str]],
    added: bool = False,
) -> Structure:
    """Correlate, for each of the `pairs`, the first view's columns with the second view's scores.

    A pair is measured on the rows that have both, with any confounds regressed out on those rows.
    It is left out if there are fewer than two. If `added`, each score is first regressed on its
    view's earlier ones.
    """
    count = scorer.n_components
    widths = {view: spec.width for view, spec in {**corpus.views, **fitted}.items()}
    beside = _moments_beside_scores(scorer, widths, pairs, _fills(corpus, scorer))
    reduction = after_preprocessing(beside, scorer.preprocessing)
    require_local_memory(3 * reduction.summary_bytes)
    structure: Structure = {}
    for (view, scored), moments in reduce(corpus, scorer.views, reduction, "Loadings").items():
        if moments.n_rows > 1:
            order = fitted[view].order_of(corpus.views[view], view)
            found = _correlations(moments, count, added)
            structure.setdefault(view, {})[scored] = found if order is None else found[order]
    if not structure:
        raise InputError(
            f"fewer than 2 of the {corpus.n_rows:,} rows have the views that these correlations "
            f"need; {corpus.pairing_error or 'check that the views share their ids'}"
        )
    return structure


def structure_of_rows(rows: Block, scorer: Scorer, pairs: Sequence[tuple[str, str]]) -> Structure:
    """Return what `measure_structure` would for rows in memory, which need no preprocessing."""
    widths = {view: values.shape[1] for view, values in rows.values.items()}
    by_pair = _moments_beside_scores(scorer, widths, pairs, {}).summarise(rows)
    structure: Structure = {}
    for (view, scored), moments in by_pair.items():
        if moments.n_rows > 1:
            found = _correlations(moments, scorer.n_components, added=False)
            structure.setdefault(view, {})[scored] = found
    return structure


def _moments_beside_scores(
    scorer: Scorer,
    widths: Mapping[str, int],
    pairs: Sequence[tuple[str, str]],
    fills: Mapping[str, Fill],
) -> After:
    """Return the reduction that gives, by pair, the moments of columns, scores and confounds."""
    n_confounds = widths[scorer.confounding.confounds] if scorer.confounding else 0
    n_beside, parts = scorer.n_components + n_confounds, {}
    for view, scored in pairs:
        sides = {f"columns {view}": widths[view], f"scores {scored}": n_beside}
        parts[view, scored] = OnViews(CrossMoments(sides, ((0, 1), (1, 1))), tuple(sides))
    return After(Together(parts), partial(_beside_scores, scorer.without_preprocessing(), fills))


def _fills(corpus: Corpus, scorer: Scorer) -> dict[str, Fill]:
    """Find, in a pass, the column means of any views whose missing cells no step fills."""
    widths = {
        view: corpus.views[view].width
        for view in scorer.maps
        if corpus.views[view].missing_cells and view not in scorer.preprocessing.fills
    }
    if not widths:
        return {}
    summing = after_preprocessing(ColumnSums(widths), scorer.preprocessing)
    means = column_means(reduce(corpus, scorer.views, summing, "Summing columns"))
    return {view: Fill.with_means(means[view]) for view in means}


def _beside_scores(scorer: Scorer, fills: Mapping[str, Fill], block: Block) -> Block:
    scored, values, present = scorer.scored(block), {}, {}
    confounds = [dense(block.values[view]) for view in scorer.views if view not in scorer.maps]
    for view in scorer.maps:
        columns = block.values[view]
        values[f"columns {view}"] = fills[view](columns) if view in fills else columns
        values[f"scores {view}"] = np.hstack([scored.values[view], *confounds])
        present[f"columns {view}"] = present[f"scores {view}"] = scored.present[view]
    return replace(block, values=values, present=present, digests={})


def _correlations(moments: BlockMoments, count: int, added: bool) -> Array:
    """Return (columns, count), from moments of columns and of `count` scores and any confounds."""
    varies = [moments.deviations(side) > 0 for side in (0, 1)]
    between, within = moments.blocks[0, 1], moments.blocks[1, 1] * np.outer(varies[1], varies[1])
    products, squares = between[:, :count], [moments.squares[0], np.diag(within)[:count]]
    left, of_scores = squares, within[:count, :count]
    if len(within) > count:
        shared = [between[:, count:].T, within[count:, :count]]
        slopes = [Regression.of(within[count:, count:], part).slopes for part in shared]
        products = products - shared[0].T @ slopes[1]
        of_scores = of_scores - shared[1].T @ slopes[1]
        left = [squares[side] - np.sum(slopes[side] * shared[side], axis=0) for side in (0, 1)]
    kept = [rest > EXPLAINED * whole for rest, whole in zip(left, squares, strict=True)]
    columns, scores = left[0] * (kept[0] & varies[0]), left[1] * kept[1]
    plain = column_correlations(products, np.sqrt(columns), np.sqrt(scores))
    return added_correlations(plain, of_scores * np.outer(kept[1], kept[1])) if added else plain
