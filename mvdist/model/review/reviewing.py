"""Add to a model that has just been fitted its cautions, and a way to its held-out correlations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.engine.runner import PassRunner
from mvdist.model.embedding import Embedding
from mvdist.model.review.cautions import Caution
from mvdist.model.review.components import find_cautions
from mvdist.model.review.held_out import HeldOut
from mvdist.model.review.pairs import Pair
from mvdist.model.review.refits import Refits
from mvdist.model.tags import Tags
from mvdist.reductions.review_sample import ReviewSample
from mvdist.reductions.training_notes import sample_size

if TYPE_CHECKING:
    from mvdist.model.shared_space import SharedSpace

# A refit to a small part of the rows is like the model only if it has so many for each column.
_ROWS_PER_COLUMN = 10
# Enough to examine the components, if not to fit them again.
_EXAMINED_ROWS = 1000
# `retrain` caches a sample for each segment.
_CACHED_BYTES = 2**20


def with_review_sample(passes: PassRunner, tags: Tags) -> PassRunner:
    """Return a runner whose first pass also draws the rows on which the model is examined."""
    assert passes.take_notes
    return replace(passes, take_notes=replace(passes.take_notes, review=_sampler(passes, tags)))


def _sampler(passes: PassRunner, tags: Tags) -> ReviewSample:
    views, n_rows = tuple(passes.views), passes.n_rows
    if passes.grows:
        return ReviewSample(views, *sample_size(passes.corpus.views, _CACHED_BYTES))
    size, row_bytes = sample_size(passes.corpus.views)
    if size < _rows_for_a_refit(passes):
        size = min(size, _EXAMINED_ROWS)
    # Other methods may learn from the few rows that pair views, and are too slow to notice.
    share = size / n_rows if tags.column_moments and n_rows > 2 * size else 1.0
    return ReviewSample(views, min(size, n_rows), row_bytes, share)


def _rows_for_a_refit(passes: PassRunner) -> float:
    return min(passes.n_rows / 2, _ROWS_PER_COLUMN * sum(passes.widths.values()))


def reviewed(model: "SharedSpace", passes: PassRunner) -> Embedding:
    """Return the model's embedding with what a sample of the rows that `passes` read can add."""
    fitted, sample = model.fitted_, passes.sample_for_review()
    fitted = fitted.with_details(cautions=cautions_of(fitted, model.linked_pairs_, sample, passes))
    if sample is None:
        return fitted
    if not fitted.n_components or "held_out" in fitted.details or _is_cross_validated(fitted):
        return fitted
    if len(sample) >= _rows_for_a_refit(passes):
        return with_refits(model, fitted, sample)
    reason = (
        f"the fit held out no rows, and its sample of {len(sample):,} is too small to fit "
        "so many columns again. Give new rows to summary(), or any rows to report()"
    )
    return fitted.with_details(held_out=replace(HeldOut.lacking(reason), needs_more_rows=True))


def cautions_of(
    fitted: Embedding, pairs: Sequence[Pair], sample: RowsInMemory | None, passes: PassRunner
) -> tuple[Caution, ...]:
    """Examine the components in these pairs of views, on the `sample` that `passes` drew."""
    if sample is None or not pairs:
        return ()
    if sample.n_sampled_from:
        first_rows = sample.block.take(slice(_EXAMINED_ROWS))
        sample = RowsInMemory(first_rows, sample.views, sample.n_sampled_from)
    return find_cautions(fitted, pairs, sample, passes)


def with_refits(model: "SharedSpace", fitted: Embedding, rows: RowsInMemory) -> Embedding:
    """Return the embedding with held-out correlations to come from refits on these rows."""
    return fitted.with_details(held_out=Refits(model, rows))


def with_refits_done(fitted: Embedding) -> Embedding:
    """Return the embedding with the result of any refits in place of their rows."""
    found = fitted.details.get("held_out")
    return fitted.with_details(held_out=found.result()) if isinstance(found, Refits) else fitted


def held_out_of(fitted: Embedding) -> HeldOut:
    """Return the best held-out correlations that the model has, which may start its refits."""
    found, validated = with_refits_done(fitted).details.get("held_out"), fitted.cv_correlations
    if found and (found.correlations is not None or validated is None):
        return found
    if validated is not None:
        basis = "The held-out correlations are those of the fit's cross-validation."
        return HeldOut(basis, validated, fitted.details.get("cv_pair_correlations"))
    if not fitted.n_components:
        return HeldOut("The model has no components.")
    return HeldOut.lacking("the model kept none. Fit it again, or give new rows to summary()")


def _is_cross_validated(fitted: Embedding) -> bool:
    has_pairs = len(fitted.maps) < 3 or "cv_pair_correlations" in fitted.details
    return fitted.cv_correlations is not None and has_pairs
