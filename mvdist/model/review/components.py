"""Find the components that rest on a few rows or runs, codes, two columns, or row totals."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mvdist.arrays import Array, Mask, Matrix, dense
from mvdist.compute.products import centred_products
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.engine.runner import PassRunner
from mvdist.features.filling import mean_filled
from mvdist.linalg.structure import column_correlations
from mvdist.model.embedding import Embedding
from mvdist.model.review.cautions import Caution
from mvdist.model.review.coded_cells import rests_on_codes
from mvdist.model.review.heavy_rows import ScorePair, rests_on_rows
from mvdist.model.review.pairs import Pair, training_by_pair
from mvdist.model.review.run_means import rests_on_runs

# A narrow cause gives a high correlation, so it is among the leading components.
_EXAMINED_COMPONENTS = 20
# Below this correlation there is no finding to explain.
_WEAKEST = 0.2
_FEWEST_ROWS = 20
_NEARLY_ONE, _HIGH = 0.98, 0.9
# The sum of fewer columns is more often a size or a test's result than a nuisance.
_FEWEST_SUMMED = 10


def find_cautions(
    fitted: Embedding, pairs: Sequence[Pair], sample: RowsInMemory, passes: PassRunner
) -> tuple[Caution, ...]:
    """Examine each leading component, in the pair of views in which it correlates most.

    Parameters
    ----------
    fitted : Embedding
        The model.
    pairs : list of (str, str)
        The pairs of views that it links.
    sample : RowsInMemory
        All of the training rows, or a uniform sample of them.
    passes : PassRunner
        Reads the training rows once more, but only if the sample lacks rows that carry a component.

    Returns
    -------
    tuple of Caution
        At most one for each component, in their order.
    """
    scored, examined = _examined_scores(fitted, pairs, sample)
    if not examined:
        return ()
    cautions = rests_on_rows(fitted, examined, scored, sample.n_sampled_from is None, passes)
    cautions = rests_on_codes(fitted, examined, sample, scored) | cautions
    columns, totals = _ColumnCheck(fitted, sample), _TotalCheck(sample)
    for scores in examined:
        if scores.component not in cautions:
            rows, values = scores.has_both(scored), scores.of(scored)
            if caution := columns(scores, rows, values) or totals(scores, rows, values):
                cautions[scores.component] = caution
    # A refit's rows have lost the user's order, and a growing fit reads no old rows again.
    is_refit = isinstance(passes.corpus, RowsInMemory) and passes.corpus.for_scores
    if not (is_refit or passes.grows):
        of_runs = rests_on_runs(examined, sample, scored, passes.corpus, fitted.confounds)
        cautions = of_runs | cautions
    return tuple(cautions[component] for component in sorted(cautions))


def find_run_cautions(
    fitted: Embedding, pairs: Sequence[Pair], shuffled: RowsInMemory, corpus: Corpus
) -> list[Caution]:
    """Return the cautions of the kind "runs" for a fit to the `shuffled` rows of a `corpus`."""
    scored, examined = _examined_scores(fitted, pairs, shuffled)
    return list(rests_on_runs(examined, shuffled, scored, corpus, fitted.confounds).values())


def _examined_scores(
    fitted: Embedding, pairs: Sequence[Pair], sample: RowsInMemory
) -> tuple[Block, list[ScorePair]]:
    """Return the sample's scores, and the components to examine, each in its strongest pair."""
    # The checks take all rows alike, so they would misjudge the components of a cluster.
    if fitted.is_by_cluster or not (fitted.n_components and len(sample) and pairs):
        return sample.block, []
    scored, strongest = fitted.scorer(sample).scored(sample.block), _strongest_pairs(fitted, pairs)
    return scored, [pair for pair in strongest if pair.has_both(scored).sum() >= _FEWEST_ROWS]


def _strongest_pairs(fitted: Embedding, pairs: Sequence[Pair]) -> list[ScorePair]:
    training, found = training_by_pair(fitted), []
    sizes = np.nan_to_num(np.abs([training[pair] for pair in pairs]))
    for component in range(min(fitted.n_components, _EXAMINED_COMPONENTS)):
        # Some methods know each pair's correlation only from a sample, but the mean from all rows.
        mean = 0 if fitted.is_joint else abs(fitted.correlations[component])
        correlation = max(sizes[:, component].max(), mean)
        if correlation >= _WEAKEST:
            found.append(
                ScorePair(component, pairs[int(sizes[:, component].argmax())], correlation)
            )
    return found


class _ColumnCheck:
    """Whether the columns that lead the two views' scores are near copies, and no factor."""

    def __init__(self, fitted: Embedding, sample: RowsInMemory) -> None:
        steps, self._specs = fitted.preprocessing_for(sample), fitted.views
        self._structure = fitted.structure or {}
        self._columns = cache(lambda view: mean_filled(steps.values(view, sample.block)))

    def __call__(self, pair: ScorePair, rows: Mask, scores: Array) -> Caution | None:
        if pair.correlation < _HIGH or all(self._specs[view].width == 1 for view in pair.views):
            return None
        views = [self._columns(view) for view in pair.views]
        leading = [self._leading(pair, side, rows, scores[:, side]) for side in (0, 1)]
        first, second = (
            dense(views[side][:, [leading[side]]])[:, 0].astype(np.float64) for side in (0, 1)
        )
        if (strength := _size_of_correlation(first[rows], second[rows])) < _NEARLY_ONE:
            return None
        # If several columns of each view agree so well, the views share a strong factor. In one
        # view alone they are only like the shared column, as a radius is like an area.
        if all(
            np.sum(_sizes_of_correlations(columns, partner, rows) >= _NEARLY_ONE) > 1
            for columns, partner in zip(views, (second, first), strict=True)
        ):
            return None
        specs = [self._specs[view] for view in pair.views]
        names = tuple(
            spec.columns[column] if spec.columns else column
            for spec, column in zip(specs, leading, strict=True)
        )
        return Caution(pair.component + 1, "columns", pair.views, names, strength)

    def _leading(self, pair: ScorePair, side: int, rows: Mask, score: Array) -> int:
        """Return the position of the column with the largest loading in one of the two views."""
        view = pair.views[side]
        if view in self._structure:
            return int(
                np.nan_to_num(np.abs(self._structure[view][view][:, pair.component])).argmax()
            )
        return int(_sizes_of_correlations(self._columns(view), score, rows).argmax())


class _TotalCheck:
    """Whether both views hold amounts, such as counts, and both scores follow the rows' sums."""

    def __init__(self, sample: RowsInMemory) -> None:
        block = sample.block
        self._totals = cache(lambda view: _row_totals(block.values[view], block.present[view]))

    def __call__(self, pair: ScorePair, rows: Mask, scores: Array) -> Caution | None:
        strength = 1.0
        for view, score in zip(pair.views, scores.T, strict=True):
            if (totals := self._totals(view)) is None:
                return None
            both = np.column_stack([totals[rows], score[rows]])
            # Ranks see through a logarithm or a kernel.
            ranks = both.argsort(axis=0, kind="stable").argsort(axis=0)
            size = max(_size_of_correlation(*both.T), _size_of_correlation(*ranks.T))
            if (strength := min(strength, size)) < _HIGH:
                return None
        return Caution(pair.component + 1, "totals", pair.views, (), strength)


def _row_totals(values: Matrix, present: Mask) -> Array | None:
    """Return the sum of each row, or None if the view has few columns or any negative value."""
    had = mean_filled(values if present.all() else values[present])
    if values.shape[1] < _FEWEST_SUMMED or had.min() < 0:
        return None
    totals = np.zeros(len(present))
    totals[present] = had.sum(axis=1, dtype=np.float64)
    return totals


def _size_of_correlation(first: Array, second: Array) -> float:
    """Return the absolute correlation of two vectors, or 0 if either is constant."""
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(abs(np.corrcoef(first, second)[0, 1])))


def _sizes_of_correlations(columns: Matrix, score: Array, rows: Mask) -> Array:
    """Return each column's absolute correlation with the score on these rows, or 0 if constant."""
    moments = centred_products([columns, score[:, None]], np.flatnonzero(rows), pairs=[(0, 1)])
    covariances = moments.blocks[0, 1] / (moments.n_rows - 1)
    correlations = column_correlations(covariances, moments.deviations(0), moments.deviations(1))
    return np.nan_to_num(np.abs(correlations[:, 0]))
