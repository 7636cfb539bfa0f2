"""From folds of held-out rows to a table of components, or of a classifier's hits."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvdist.features.maps import dense
from mvdist.inference.held_out_folds import Fold, is_labelled, units_of
from mvdist.inference.held_out_tests import (
    LEVEL,
    Couples,
    component_pvalues,
    correlation_estimate,
    gain_pvalue,
    share_interval,
)
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.metrics.accuracy import accuracy_table, confusion_table
from mvdist.metrics.held_out_pairs import FEWEST_ROWS, pairs_among
from mvdist.metrics.wild_rows import tamed

Pair = tuple[str, str]


class Figures(NamedTuple):
    n_rows: int
    n_independent: int
    components: pd.DataFrame | None = None
    accuracy: pd.Series | None = None
    confusion: pd.DataFrame | None = None


def component_figures(model: Any, folds: list[Fold]) -> Figures | None:
    """None if too few rows pair two views."""
    links: dict[Pair, list[Couples]] = {}
    used = []
    for fold, units in zip(folds, units_of(folds), strict=True):
        judged = np.zeros(len(units), bool)
        for pair, rows, couples in _couples(fold, units, model.n_components_):
            links.setdefault(pair, []).append(couples)
            judged[rows] = True
        used.append(units[judged])
    if (n_independent := len(np.unique(np.concatenate(used)))) < FEWEST_ROWS:
        return None
    estimate = correlation_estimate(list(links.values()))
    pvalues = component_pvalues(list(links.values()))
    training = [np.abs(_training_correlations(model, pair)) for pair in links]
    columns = {
        "training": np.mean(training, axis=0) if _has_pairs(model) else model.correlations_,
        "held_out": estimate.value,
        "low": estimate.low,
        "high": estimate.high,
        "pvalue": pvalues,
        "holds": pvalues <= LEVEL,
    }
    table = pd.DataFrame(columns, pd.RangeIndex(1, len(pvalues) + 1, name="component"))
    return Figures(sum(map(len, used)), n_independent, components=table)


def _couples(fold: Fold, units: Any, count: int) -> list[tuple[Pair, Any, Couples]]:
    model, block = fold.model, fold.rows.block
    scorer = model._scorer(fold.rows)
    scored, found = scorer.scored(block), []
    confounds = np.zeros((len(block), 0))
    if scorer.confounding:
        confounds = dense(block.values[scorer.confounding.confounds]).astype(np.float64)
    labels = block.labels if hasattr(model, "classes_") else None
    for (a, b), (in_a, in_b) in pairs_among(scored.present, labels).items():
        # Some criteria leave the sign between two views open, so the training rows set it.
        signs = np.where(_training_correlations(model, (a, b)) < 0, -1, 1)
        sides = scored.values[a][in_a], scored.values[b][in_b] * signs
        first, second = (_with_components(tamed(own), count) for own in sides)
        couples = Couples.of(first, second, units[in_a], confounds[in_a])
        if couples.is_enough:
            found.append(((a, b), in_a, couples))
    return found


def _with_components(scores: Array, count: int) -> Array:
    """A refit may find fewer or more. One that it lacks counts as uncorrelated."""
    return np.pad(scores[:, :count], ((0, 0), (0, max(0, count - scores.shape[1]))))


def _has_pairs(model: Any) -> bool:
    return hasattr(model, "score_covariance_")


def _training_correlations(model: Any, pair: Pair) -> Array:
    if not _has_pairs(model):
        return np.ones(model.n_components_)
    places = np.arange(len(model.score_covariance_)).reshape(len(model.maps_), -1)
    first, second = (places[list(model.maps_).index(view)] for view in pair)
    inverse = reciprocal(np.sqrt(np.diag(model.score_covariance_).clip(min=0)))
    return model.score_covariance_[first, second] * inverse[first] * inverse[second]


def classifier_figures(model: Any, folds: list[Fold]) -> Figures | None:
    """None if too few rows are labelled. Chance is always answering their commonest label."""
    answers: list[tuple[Any, Any]] = []
    units: list[int] = []
    for fold, own in zip(folds, units_of(folds), strict=True):
        if (labelled := is_labelled(model, fold.rows)).any():
            rows: Any = fold.rows.block.take(labelled)
            answers += zip(rows.labels, fold.model._decider(fold.rows).labels(rows), strict=True)
            units += list(own[labelled])
    names, unit_of_row = np.unique(units, return_inverse=True)
    if len(names) < FEWEST_ROWS:
        return None
    counts = Counter(answers)
    model._require_known_labels(counts)
    ((commonest, _),) = Counter(label for label, _ in answers).most_common(1)
    hits = np.array([label == guess for label, guess in answers])
    gains = hits - np.array([label == commonest for label, _ in answers]).astype(np.float64)
    low, high = share_interval(hits, unit_of_row, len(folds))
    measures, pvalue = accuracy_table(counts), gain_pvalue(gains, unit_of_row, len(folds))
    accuracy = {
        "accuracy": hits.mean(),
        "low": low,
        "high": high,
        "chance": measures.at["accuracy", "chance"],
        "balanced": measures.at["balanced accuracy", "value"],
        "balanced_chance": measures.at["balanced accuracy", "chance"],
        "pvalue": pvalue,
    }
    guessed = {guess for _, guess in answers} - {None, *model.classes_.tolist()}
    confusion = confusion_table(counts, [*model.classes_.tolist(), *sorted(guessed, key=str)])
    return Figures(len(answers), len(names), None, pd.Series(accuracy, dtype=float), confusion)
