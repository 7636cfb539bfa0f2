"""The pass of a method that also learns from rows with only some of the views."""

from dataclasses import replace

from mvdist.data.base import Corpus
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.passes import reduce
from mvdist.errors import InputError
from mvdist.fitting.connections import unlinked
from mvdist.fitting.fold_moments import Gathered, require_room
from mvdist.linalg.overlaps import overlap_counts
from mvdist.reductions.presence import ByPresence, FilledMoments, PartialRowsByFold


def gather_partial_rows(corpus: Corpus, fold_seed: int | None) -> Gathered:
    """Moments of the rows with two or more views, by fold if there is a seed for the folds."""
    widths = {view: spec.width for view, spec in corpus.views.items()}
    n_folds = require_room(sum(widths.values()), corpus.n_rows, fold_seed is not None)
    by_fold = PartialRowsByFold(
        ByPresence(widths, 2, summary_budget()), fold_seed or 0, n_folds, fewest=2
    )
    require_local_memory(4 * by_fold.summary_bytes)
    folds = reduce(corpus, list(widths), by_fold, "Covariances")
    counts = sum(overlap_counts(part, len(widths)) for part in folds.parts)
    if apart := unlinked(counts >= 2, widths):
        raise InputError(f"the rows leave {apart}; check that the views share their ids")
    parts = tuple(FilledMoments.of(part, list(widths.values())) for part in folds.parts)
    return Gathered(replace(folds, parts=parts), n_folds, list(widths.values()))
