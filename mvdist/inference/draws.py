"""The bootstrap's fits to rows drawn with replacement, each lined up with the fit to all rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from mvdist.arrays import Array, Mask, Positions
from mvdist.engine.progress import progress
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError, quietly
from mvdist.inference.columns import (
    centred,
    correlations_between,
)
from mvdist.inference.held_out_folds import with_n_columns
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.model.shared_space import SharedSpace


class Draw(NamedTuple):
    """Correlations on the rows drawn and on the others, and loadings (all columns, components)."""

    correlations: Array
    held_out: Array
    loadings: Array


def bootstrap_counts(units: Positions, seed: int, draw: int) -> Positions:
    """Return how often each row is in this draw, which picks whole units with replacement."""
    n_units = int(units.max()) + 1
    picks = np.random.default_rng([seed, draw]).integers(n_units, size=n_units)
    return np.bincount(picks, minlength=n_units)[units]


def refitted_draws(rows: ResampledRows, units: Positions, n_draws: int, seed: int) -> list[Draw]:
    """Fit the estimator to each draw of these `units` in turn, tuning and all."""
    reference, draws = centred_scores(rows.model, rows), []
    with quietly(), progress("Resamples", n_draws, None) as advance:
        for number in range(n_draws):
            draws.append(_refitted(rows, bootstrap_counts(units, seed, number), reference))
            advance(1)
    return draws


def _refitted(rows: ResampledRows, counts: Positions, reference: Sequence[Array]) -> Draw:
    drawn = rows.subset(np.repeat(np.arange(len(counts)), counts))
    try:
        model = rows.fit(drawn)
    except InputError as error:
        # To leave such draws out would narrow the intervals.
        raise InputError(
            f"the estimator cannot be fitted to a draw of the rows: {error}"
        ) from error
    # A component that this fit lacks counts as uncorrelated with everything.
    found = model.n_components_
    count = max(found, reference[0].shape[1])
    widths = [rows.tested.widths[view] for view in rows.tested.views]
    draw = Draw(np.zeros(count), np.zeros(count), np.zeros((sum(widths), count), np.float32))
    scores = [np.zeros((len(counts), count)) for _ in widths]
    if found:
        scores = [with_n_columns(values, count) for values in centred_scores(model, rows)]
        draw.correlations[:found] = model.correlations_
        draw.held_out[:found] = _held_out_correlations(model, rows, counts == 0)
        draw.loadings[:, :found] = np.nan_to_num(stacked_loadings(model, drawn, rows))
    order, signs = alignment(scores, reference)
    loadings = draw.loadings[:, order] * signs.astype(np.float32)
    return Draw(draw.correlations[order], draw.held_out[order], loadings)


def _held_out_correlations(model: SharedSpace, rows: ResampledRows, is_left_out: Mask) -> Array:
    """Average over the linked pairs, since no row need have every view. NaN if none has rows."""
    left_out, by_pair = rows.subset(np.flatnonzero(is_left_out)), []
    for pair in rows.linked_pairs(model, is_left_out):
        needed = model.maps_ if model.fitted_.is_joint else pair
        specs = {view: left_out.views[view] for view in (*needed, rows.tested.confounds) if view}
        by_pair.append(model.correlations(RowsInMemory(left_out.block, specs)))
    return np.mean(by_pair, axis=0) if by_pair else np.full(model.n_components_, np.nan)


def centred_scores(model: SharedSpace, rows: ResampledRows) -> list[Array]:
    """Return each view's scores less their mean, with zeros where a row lacks the view."""
    scored = model.fitted_.scorer(rows.corpus).scored(rows.block)
    scores = [np.zeros((len(scored), model.n_components_)) for _ in rows.tested.views]
    for values, view in zip(scores, rows.tested.views, strict=True):
        values[scored.present[view]] = centred(scored.values[view][scored.present[view]])
    return scores


def stacked_loadings(model: SharedSpace, corpus: RowsInMemory, rows: ResampledRows) -> Array:
    """Return the loadings (all columns, components) on this corpus, one view after another."""
    tables = model.loadings(corpus)
    unknown = {v: np.full((w, model.n_components_), np.nan) for v, w in rows.tested.widths.items()}
    return np.vstack([tables.get(view, unknown[view]) for view in rows.tested.views])


def alignment(scores: Sequence[Array], reference: Sequence[Array]) -> tuple[Positions, Array]:
    """Return which of these components matches each of the reference's, and with which sign."""
    agreement = np.sum(list(map(correlations_between, reference, scores)), axis=0)
    components, order = linear_sum_assignment(np.abs(agreement), maximize=True)
    return order, np.where(agreement[components, order] < 0, -1.0, 1.0)
