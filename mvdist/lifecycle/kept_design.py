"""The study design under which `retrain` holds rows out. It lasts from one version to the next."""

from dataclasses import replace

from mvdist.data.base import Corpus
from mvdist.data.store.stored import StoredCorpus
from mvdist.design.by_id import ById
from mvdist.design.study import MOST_COMPARED_ROWS, StudyDesign
from mvdist.engine.inspection import inspect_design, places_of, with_stretches
from mvdist.model.estimator import Estimator


def design_for_holdout(
    corpus: Corpus, estimator: Estimator | None, kept: StudyDesign | None, ordered: bool | None
) -> StudyDesign:
    """Return the design that decides which rows are held out.

    Parameters
    ----------
    corpus : Corpus
        All the rows, held out or not.
    estimator : estimator, optional
        The method that is to be fitted.
    kept : StudyDesign, optional
        The design of the current version. It stays unless `ordered` contradicts it, so that rows
        keep their sides and old rows need not be read.
    ordered : bool, optional
        Whether the rows are a series.
    """
    confounds = getattr(estimator, "confounds", None)
    if kept is None and keeps_its_held_out_rows(corpus):
        kept = StudyDesign()
    if kept is None or ordered not in (None, kept.series is not None):
        for_classes = estimator is not None and estimator.tags.needs_labels
        found = inspect_design(corpus, confounds, ordered)
        return with_stretches(found, corpus, confounds, for_classes=for_classes)
    # What is listed by id says nothing of new rows, unless those lie beyond the search for copies.
    is_search_open = kept.near_copies and kept.near_copies.n_searched < MOST_COMPARED_ROWS
    if is_search_open or kept.batches:
        found = inspect_design(corpus, confounds, ordered=False)
        kept = replace(kept, near_copies=found.near_copies, batches=found.batches)
    if kept.stretches and isinstance(kept.stretches.places, ById) and corpus.n_rows:
        places = places_of(kept, corpus, confounds)
        kept = replace(kept, stretches=replace(kept.stretches, places=places))
    return kept


def keeps_its_held_out_rows(corpus: Corpus) -> bool:
    """Return whether mvdist 0.2 made the corpus, and so promised that no row changes sides."""
    return isinstance(corpus, StoredCorpus) and corpus.manifest.first_format == 1
