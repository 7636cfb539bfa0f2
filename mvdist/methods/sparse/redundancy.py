"""Correlations of components whose scores need not be uncorrelated with each other."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.covariance import pair_correlations
from mvdist.linalg.structure import residual_mixtures
from mvdist.selection.folds import ScoredFolds
from mvdist.selection.tuning import Validated


class Correlations(NamedTuple):
    """(problems, components), averaged over pairs of views.

    `plain` are of the scores, and `added` of what each adds to its view's earlier scores.
    `by_pair` (problems, pairs, components) has the plain ones of each pair.
    """

    plain: Array
    added: Array
    by_pair: Array


def score_correlations(scatters: Array) -> Correlations:
    """From the scatter between all scores, (problems, views, components, views, components)."""
    residuals = residual_mixtures(np.einsum("mukul->mukl", scatters))
    halfway = np.einsum("muka,muavb->mukvb", residuals, scatters)
    of_residuals = np.einsum("mukvb,mvlb->mukvl", halfway, residuals)
    by_pair = _by_pair(scatters)
    return Correlations(by_pair.mean(axis=1), _by_pair(of_residuals).mean(axis=1), by_pair)


def validated(folds: ScoredFolds, by_fold: Mapping[int, Correlations]) -> Validated:
    """Combine the correlations that each fold has under one fit without it."""
    return Validated(
        folds.combine({fold: found.plain for fold, found in by_fold.items()}),
        folds.combine_pairs({fold: found.by_pair for fold, found in by_fold.items()}),
    )


def _by_pair(scatters: Array) -> Array:
    alike = np.einsum("mukvk->mkuv", scatters)
    correlations = pair_correlations(alike.reshape(-1, *alike.shape[2:]))
    return correlations.reshape(-1, *alike.shape[:2]).swapaxes(0, 1)
