"""From folds of held-out rows to a table of components, or of a classifier's hits."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Array, dense
from mvdist.data.block import Block, concatenate
from mvdist.design.series import Series
from mvdist.design.study import StudyDesign
from mvdist.design.units import Units
from mvdist.inference import estimates
from mvdist.inference.estimates import FEWEST_DEGREES, LEVEL, PairedScores, ScoresByPair
from mvdist.inference.held_out_folds import Fold, dealt, fold_units, is_labelled
from mvdist.inference.printed import component_index
from mvdist.inference.row_scales import RowScale, describe_scales, find_row_scales, without_scale
from mvdist.metrics.accuracy import accuracy_table, confusion_table
from mvdist.metrics.held_out_pairs import FEWEST_ROWS, pairs_among
from mvdist.metrics.wild_rows import tamed
from mvdist.model.agreement import compared_scores
from mvdist.model.classifier import Classifier
from mvdist.model.embedding import Embedding
from mvdist.model.shared_space import SharedSpace
from mvdist.reductions.classes import labels_as_classes


class Figures(NamedTuple):
    """The fields of a `Finding` that the held-out rows give, and `notes` for its basis."""

    n_rows: int
    n_independent: int
    components: pd.DataFrame | None = None
    accuracy: pd.Series | None = None
    confusion: pd.DataFrame | None = None
    pairs: pd.DataFrame | None = None
    notes: Sequence[str] = ()


def component_figures(
    model: SharedSpace, folds: list[Fold[SharedSpace]], design: StudyDesign
) -> Figures | None:
    """Return each component's figures, or None if too few rows pair two linked views."""
    by_pair: dict[tuple[str, str], list[_FoldScores]] = {}
    judged_units, scales_by_fold = [], _scales_by_fold(model.fitted_, folds, design)
    for fold, units, scales in zip(folds, fold_units(folds), scales_by_fold, strict=True):
        is_judged = np.zeros(len(units), bool)
        for pair, rows, scores in _paired_scores(fold, units, scales, model.fitted_, design):
            by_pair.setdefault(pair, []).append(scores)
            is_judged[rows] = True
        judged_units.append(units[is_judged])
    if (n_independent := len(np.unique(np.concatenate(judged_units)))) < FEWEST_ROWS:
        return None
    tested = [list(zip(*(each.tested for each in pair), strict=True)) for pair in by_pair.values()]
    pvalues = np.max(list(map(estimates.component_pvalues, zip(*tested, strict=True))), axis=0)
    measured = [[each.measured for each in pair] for pair in by_pair.values()]
    trained, training = model.fitted_.compared_correlations(), model.correlations_
    # Other methods know each pair's correlations only from a sample of the training rows.
    if trained and model.tags.column_moments:
        training = np.mean([np.abs(trained[pair]) for pair in by_pair], axis=0)
    table, notes = (
        _table(training, measured, pvalues.min(axis=0)),
        describe_scales(scales_by_fold[0]),
    )
    figures = Figures(sum(map(len, judged_units)), n_independent, table, notes=notes)
    if len(model.maps_) == 2:
        return figures
    tables = {
        pair: _table(np.abs(trained[pair]) if trained else np.nan, [scores], of_pair)
        for pair, scores, of_pair in zip(by_pair, measured, pvalues, strict=True)
    }
    return figures._replace(pairs=pd.concat(tables, names=["first", "second"]))


def _table(training: Array | float, scores: ScoresByPair, pvalues: Array) -> pd.DataFrame:
    value, low, high = estimates.correlation_estimate(scores)
    columns = {"training": training, "held_out": value, "low": low, "high": high}
    table = pd.DataFrame(columns, component_index(len(pvalues)))
    return table.assign(pvalue=pvalues, holds=pvalues <= LEVEL)


class _FoldScores(NamedTuple):
    """One fold's scores of two views: as their correlation is `measured`, and as it is `tested`."""

    measured: PairedScores
    tested: list[PairedScores]


def _paired_scores(
    fold: Fold[SharedSpace],
    units: Units,
    scales: Mapping[str, RowScale],
    original: Embedding,
    design: StudyDesign,
) -> Iterator[tuple[tuple[str, str], Units, _FoldScores]]:
    """Yield each linked pair of views, the positions of its rows, and their scores.

    The scores are in the order of the `original`'s components, with zeros for any that they lack.
    """
    fitted, block = fold.model.fitted_, fold.rows.block
    scored, trained = fitted.scorer(fold.rows).scored(block), fitted.compared_correlations()
    removed = confounds = _confounds(block, fitted.confounds, design)
    if design.series:
        removed = np.column_stack([confounds, pd.factorize(units)[0]])
    counterparts = fitted.counterparts(original)
    labels = block.labels if fold.model.tags.needs_labels else None
    links = set(map(frozenset, fold.model.linked_pairs_))
    for (a, b), (in_a, in_b) in pairs_among(scored.present, labels).items():
        if {a, b} not in links:
            continue
        # Some criteria leave the sign between two views open, so the training rows set it.
        signs = np.where(trained[a, b] < 0, -1, 1) if trained else 1
        sides = compared_scores(scored.values, (a, b), (in_a, in_b), fitted.is_joint)
        first, second = sides[0] @ counterparts[a], (sides[1] * signs) @ counterparts[b]
        # Rows that are matched by class have confounds of their own on either side.
        of_both = np.hstack([removed[in_a], removed[in_b]])
        scores = PairedScores.of(tamed(first), tamed(second), units[in_a], of_both)
        if scores.degrees < FEWEST_DEGREES:
            continue
        if not design.series:
            yield (a, b), in_a, _FoldScores(scores, [scores])
            continue
        unscaled = PairedScores.of(
            tamed(without_scale(scales.get(a), first, confounds, in_a)),
            tamed(without_scale(scales.get(b), second, confounds, in_b)),
            units[in_a],
            of_both,
        )
        measured = _as_the_fit_measures(scores, block.ids[in_a], of_both, design)
        yield (a, b), in_a, _FoldScores(measured, unscaled.as_series(of_both))


def _confounds(rows: Block, view: str | None, design: StudyDesign) -> Array:
    """Return the columns of this view of confounds, and of any batches that were regressed out."""
    batches = design.batches.columns(rows.ids) if design.batches else np.zeros((len(rows), 0))
    return np.hstack([dense(rows.values[view]), batches]) if view else batches


def _scales_by_fold(
    fitted: Embedding, folds: list[Fold[SharedSpace]], design: StudyDesign
) -> list[dict[str, RowScale]]:
    """Return each fold's part of the views' row scales, which take all of a series to find."""
    if not design.series:
        return [{} for _ in folds]
    rows = concatenate([fold.rows.block for fold in folds])
    columns = fitted.preprocessing_for(folds[0].rows).applied(rows).values
    views = {view: columns[view] for view in fitted.maps if view in columns}
    has_confounds = rows.present[fitted.confounds] if fitted.confounds else True
    present = {view: rows.present[view] & has_confounds for view in views}
    scales = find_row_scales(views, present, _confounds(rows, fitted.confounds, design))
    edges = np.cumsum([0, *(len(fold.rows) for fold in folds)])
    return [
        {view: scale.take(np.arange(start, stop)) for view, scale in scales.items()}
        for start, stop in pairwise(edges)
    ]


def _as_the_fit_measures(
    scores: PairedScores, ids: NDArray[Any], confounds: Array, design: StudyDesign
) -> PairedScores:
    """Return a series' scores in about independent blocks, without any stretch's border."""
    assert design.series
    if stretches := design.short_stretches:
        inner = ~stretches.is_border(ids)
        if len(np.unique(scores.units[inner])) > FEWEST_DEGREES:
            sides = scores.first[inner], scores.second[inner]
            scores = PairedScores.of(*sides, scores.units[inner], confounds[inner])
    return scores.in_blocks(_blocks(scores.units, design.series))


def _blocks(units: Units, series: Series) -> Units:
    """Join a fold's units into about independent blocks, each numbered as its first unit is."""
    places, names = pd.factorize(units)
    n_blocks = max(FEWEST_DEGREES + 1, len(units) // series.dependence_length)
    blocks = dealt(len(names), n_blocks, consecutive=True)
    return names[np.searchsorted(blocks, blocks)][places]


def classifier_figures(
    model: Classifier, folds: list[Fold[Classifier]], design: StudyDesign
) -> Figures | None:
    """Return the accuracy against always answering the commonest label; None for too few labels."""
    answers: list[tuple[Any, Any]] = []
    judged_units: list[int] = []
    counted_as: list[int] = []
    for fold, units in zip(folds, fold_units(folds), strict=True):
        if (labelled := is_labelled(model, fold.rows)).any():
            rows: Any = fold.rows.block.take(labelled)
            decider = fold.model.fitted_.decider(fold.rows)
            labels = labels_as_classes(decider.classes, rows)
            answers += zip(labels, decider.labels(rows), strict=True)
            units = units[labelled]
            judged_units += list(units)
            counted_as += list(_blocks(units, design.series) if design.series else units)
    if len(set(judged_units)) < FEWEST_ROWS:
        return None
    names, unit_of_row = np.unique(counted_as, return_inverse=True)
    counts, classes = Counter(answers), model.classes_.tolist()
    model.fitted_.require_known_labels(counts)
    ((commonest, _),) = Counter(label for label, _ in answers).most_common(1)
    hits = np.array([label == guess for label, guess in answers])
    gains = hits - np.array([label == commonest for label, _ in answers]).astype(np.float64)
    low, high = estimates.share_interval(hits, unit_of_row, len(folds))
    measures = accuracy_table(counts)
    accuracy = {
        "accuracy": hits.mean(),
        "low": low,
        "high": high,
        "chance": measures.at["accuracy", "chance"],
        "balanced": measures.at["balanced accuracy", "value"],
        "balanced_chance": measures.at["balanced accuracy", "chance"],
        "pvalue": estimates.gain_pvalue(gains, unit_of_row, len(folds)),
    }
    other_guesses = {guess for _, guess in answers} - {None, *classes}
    confusion = confusion_table(counts, [*classes, *sorted(other_guesses, key=str)])
    return Figures(len(answers), len(names), None, pd.Series(accuracy, dtype=float), confusion)
