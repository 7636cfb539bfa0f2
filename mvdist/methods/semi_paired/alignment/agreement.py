"""Align two views that have too few pairs to test the result on.

A wrong alignment looks as good as a right one from within. But two halves of the unpaired rows,
each with its own axes, clusters and random starts, end in the same map only if the views determine
it.
"""

from itertools import product

import numpy as np

from mvdist.arrays import Array
from mvdist.methods.semi_paired.alignment.coarse_search import COARSE_WIDTH
from mvdist.methods.semi_paired.alignment.link_sample import LinkSample, ViewSample
from mvdist.methods.semi_paired.alignment.maps import Alignment
from mvdist.methods.semi_paired.alignment.self_learning import (
    FEWEST_UNPAIRED,
    WHITENING,
    SelfLearner,
)
from mvdist.methods.semi_paired.alignment.soft_matching import directions

# On sentence embeddings, right alignments reach 0.7 to 0.9, and wrong ones at most 0.45.
LEAST_AGREEMENT = 0.65
FEWEST_ROWS = 2 * FEWEST_UNPAIRED
# Unrelated sets can have the same shape in a few directions, so many must agree.
LEAST_RANK = COARSE_WIDTH
_ATTEMPTS, _COMPARED_WIDTH = 2, 128


def can_compare_starts(sample: LinkSample) -> bool:
    """Return whether both views have the rows and the rank that `agreed_alignment` needs."""
    if sample.n_unpaired < FEWEST_ROWS:
        return False
    return min(sample.source.axes.rank, sample.target.axes.rank) >= LEAST_RANK


def agreed_alignment(sample: LinkSample, seed: int) -> tuple[Alignment | None, float]:
    """Return the alignment on which independent starts agree, or None, and their agreement."""
    halves = _half(sample, 0), _half(sample, 1)
    # Nothing has shown the pairs to be right, so they only guide the coarse search.
    every_pair = set(sample.folds.tolist())
    found: tuple[list[Alignment], list[Alignment]] = [], []
    for attempt in range(_ATTEMPTS):
        for number, half in enumerate(halves):
            learner = SelfLearner(half, 2 * (seed * _ATTEMPTS + attempt) + number)
            found[number].append(learner.refined(learner.coarse(), every_pair, _COMPARED_WIDTH))
        agreements = [(_agreement(sample, *both), both) for both in product(*found)]
        agreement, both = max(agreements, key=lambda entry: entry[0])
        if agreement >= LEAST_AGREEMENT:
            start = np.mean([_in_leading_axes(sample, alignment) for alignment in both], axis=0)
            return SelfLearner(sample, seed).refined(start, every_pair), agreement
    return None, agreement


def _half(sample: LinkSample, number: int) -> LinkSample:
    source, target = (
        ViewSample(view.paired, view.unpaired[number::2]) for view in (sample.source, sample.target)
    )
    return LinkSample(source, target, sample.folds)


def _agreement(sample: LinkSample, first: Alignment, second: Alignment) -> float:
    """Return the correlation of the two maps' results, averaged over the target's leading axes."""
    rows, columns = sample.source.unpaired, []
    for alignment in (first, second):
        mapped = alignment.rotated(WHITENING, restore=True)(rows)
        leading = mapped @ sample.target.axes.axes[:, :COARSE_WIDTH]
        columns.append(directions((leading - leading.mean(axis=0)).T))
    return float(np.vecdot(*columns).mean())


def _in_leading_axes(sample: LinkSample, alignment: Alignment) -> Array:
    """Return a half's cross-product in the leading axes of the whole sample."""
    source = sample.source.axes.axes[:, :COARSE_WIDTH].T @ alignment.source.axes
    target = sample.target.axes.axes[:, :COARSE_WIDTH].T @ alignment.target.axes
    return source @ alignment.cross @ target.T
