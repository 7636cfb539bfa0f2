"""From folds of held-out rows to a table of components, or of a classifier's hits."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvdist.arrays import dense
from mvdist.inference import estimates
from mvdist.inference.estimates import FEWEST_DEGREES, LEVEL, PairedScores
from mvdist.inference.held_out_folds import Fold, fold_units, is_labelled, with_n_columns
from mvdist.inference.printed import component_index
from mvdist.metrics.accuracy import accuracy_table, confusion_table
from mvdist.metrics.held_out_pairs import FEWEST_ROWS, pairs_among
from mvdist.metrics.independent_rows import Units
from mvdist.metrics.wild_rows import tamed
from mvdist.model.classifier import Classifier
from mvdist.model.shared_space import SharedSpace
from mvdist.retrieval.similarity import pair_correlations


class Figures(NamedTuple):
    """The fields of a `Finding` that the held-out rows give."""

    n_rows: int
    n_independent: int
    components: pd.DataFrame | None = None
    accuracy: pd.Series | None = None
    confusion: pd.DataFrame | None = None


def component_figures(model: SharedSpace, folds: list[Fold[SharedSpace]]) -> Figures | None:
    """Return each component's figures, or None if too few rows pair two views."""
    by_pair: dict[tuple[str, str], list[PairedScores]] = {}
    judged_units = []
    for fold, units in zip(folds, fold_units(folds), strict=True):
        is_judged = np.zeros(len(units), bool)
        for pair, rows, scores in _paired_scores(fold, units, model.n_components_):
            by_pair.setdefault(pair, []).append(scores)
            is_judged[rows] = True
        judged_units.append(units[is_judged])
    if (n_independent := len(np.unique(np.concatenate(judged_units)))) < FEWEST_ROWS:
        return None
    training, trained = model.correlations_, pair_correlations(model.fitted_)
    # Other methods know each pair's correlations only from a sample of the training rows.
    if trained and model.tags.column_moments:
        training = np.mean([np.abs(trained[pair]) for pair in by_pair], axis=0)
    value, low, high = estimates.correlation_estimate(list(by_pair.values()))
    pvalues = estimates.component_pvalues(list(by_pair.values()))
    columns = {"training": training, "held_out": value, "low": low, "high": high}
    table = pd.DataFrame(columns, component_index(len(pvalues)))
    table = table.assign(pvalue=pvalues, holds=pvalues <= LEVEL)
    return Figures(sum(map(len, judged_units)), n_independent, components=table)


def _paired_scores(
    fold: Fold[SharedSpace], units: Units, count: int
) -> Iterator[tuple[tuple[str, str], Units, PairedScores]]:
    """Yield each pair of views, the positions of its rows, and their scores."""
    fitted, block = fold.model.fitted_, fold.rows.block
    scored, trained = fitted.scorer(fold.rows).scored(block), pair_correlations(fitted)
    confounds = np.zeros((len(block), 0))
    if fitted.confounds:
        confounds = dense(block.values[fitted.confounds]).astype(np.float64)
    labels = block.labels if fold.model.tags.needs_labels else None
    for (a, b), (in_a, in_b) in pairs_among(scored.present, labels).items():
        # Some criteria leave the sign between two views open, so the training rows set it.
        signs = np.where(trained[a, b] < 0, -1, 1) if trained else 1
        sides = scored.values[a][in_a], scored.values[b][in_b] * signs
        first, second = (with_n_columns(tamed(side), count) for side in sides)
        # Rows that are matched by class have confounds of their own on either side.
        of_both = np.hstack([confounds[in_a], confounds[in_b]])
        scores = PairedScores.of(first, second, units[in_a], of_both)
        if scores.degrees >= FEWEST_DEGREES:
            yield (a, b), in_a, scores


def classifier_figures(model: Classifier, folds: list[Fold[Classifier]]) -> Figures | None:
    """Return the accuracy against always answering the commonest label; None for too few labels."""
    answers: list[tuple[Any, Any]] = []
    judged_units: list[int] = []
    for fold, units in zip(folds, fold_units(folds), strict=True):
        if (labelled := is_labelled(model, fold.rows)).any():
            rows: Any = fold.rows.block.take(labelled)
            guesses = fold.model.fitted_.decider(fold.rows).labels(rows)
            answers += zip(rows.labels, guesses, strict=True)
            judged_units += list(units[labelled])
    names, unit_of_row = np.unique(judged_units, return_inverse=True)
    if len(names) < FEWEST_ROWS:
        return None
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
