"""The moments of every pair of rows, one from each view, that share a class. No pair is formed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce as fold

import numpy as np

from mvdist.compute.products import centred_products
from mvdist.data.base import Corpus
from mvdist.engine.memory import require_local_memory
from mvdist.engine.passes import reduce
from mvdist.errors import InputError
from mvdist.fitting.objective import Objective
from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.moments import Moments, spans_of
from mvdist.reductions.classes import ClassCounts, ClassMoments
from mvdist.reductions.combined import OnViews, Together
from mvdist.reductions.folds import ByFold, Folds
from mvdist.selection.folds import choose_folds
from mvdist.selection.validation import Validation


def class_moments(corpus: Corpus, widths: Mapping[str, int]) -> tuple[ClassMoments, int]:
    """Count the classes. Returns the second pass, and how many rows it will use."""
    counts = reduce(corpus, list(widths), ClassCounts(list(widths)), "Counting classes")
    shared = {label: own for label, own in counts.items() if own[:2].all()}
    if len(shared) < 2:
        raise InputError(
            f"ClusterCCA needs two or more classes that have rows in both views, but found "
            f"{len(shared)}; check that the views name their classes alike"
        )
    sizes = np.array(list(shared.values())).T
    # A row is paired with every row of its class in the other view.
    return ClassMoments(widths, list(shared), sizes[1::-1]), int(sizes[2].sum())


def by_fold(corpus: Corpus, moments: ClassMoments, seed: int, n_folds: int) -> Folds:
    """Each view has folds of its own.

    In shared folds a row would always meet its own partner, among a fifth as many others, and their
    correlation would pass for that of the class.
    """
    parts = {}
    for index, (view, width) in enumerate(moments.widths.items()):
        alone = ClassMoments({view: width}, moments.classes, moments.weights[index : index + 1])
        parts[view] = OnViews(ByFold(alone, seed + index, n_folds), (view,))
    require_local_memory(3 * Together(parts).summary_bytes)
    first, second = reduce(corpus, list(parts), Together(parts), "Covariances").values()
    both = tuple(x + y for x, y in zip(first.parts, second.parts, strict=True))
    fewer = min(first, second, key=lambda folds: (len(folds.keys), sum(folds.sizes)))
    return replace(fewer, parts=both)


def of_pairs(by_class: Sequence[Moments], moments: ClassMoments) -> tuple[Array, Covariance]:
    """The pairs' mean and covariance. Its `n_rows` counts the rows of the view with fewer."""
    counts = np.array([view.weight for view in by_class]) / moments.weights
    pairs, widths = counts[0] * counts[1], list(moments.widths.values())
    if not pairs.any():
        return np.zeros(sum(widths)), Moments().covariance(widths)
    means = [view.mean for view in by_class]
    between = centred_products(means, np.flatnonzero(pairs), weights=pairs)
    for span, within in zip(spans_of(widths), by_class, strict=True):
        # The factor is 1 for all rows. A fold keeps the classes' overall proportions here.
        between.scatter[span, span] += within.scatter * (pairs.sum() / within.weight.sum())
    covariance = replace(between, n_rows=int(pairs.sum())).covariance(widths)
    return between.mean, replace(covariance, n_rows=int(min(counts @ (pairs > 0))))


def validation(
    folds: Folds, moments: ClassMoments, n_folds: int, objective: Objective
) -> Validation:
    def without(left_out: Collection[int]) -> Covariance:
        others = [part for index, part in enumerate(folds.parts) if index not in left_out]
        return of_pairs(fold(moments.merge, others), moments)[1]

    held_out = [of_pairs(part, moments)[1] for part in folds.parts]
    usable = [
        float(held_out[index].block(0, 1).any() and without([index]).n_rows > 2)
        for index in range(n_folds)
    ]
    n_independent = min(folds.n_independent, int(moments.weights.sum(axis=1).min()))
    scored = choose_folds([part.n_rows for part in held_out], usable, n_independent)
    return Validation(
        scored, dict(enumerate(held_out)), without, objective.criterion, objective.n_components
    )
