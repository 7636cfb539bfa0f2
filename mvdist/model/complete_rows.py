"""Methods that need every view of a row say how many rows they could not use."""

from mvdist.data.base import Corpus
from mvdist.errors import InputError, warn


def require_complete_rows(n_complete: int, corpus: Corpus) -> None:
    if n_complete < 2:
        raise InputError(
            f"only {n_complete} of the {corpus.n_rows:,} rows have every view, and a correlation "
            f"needs at least 2; {corpus.pairing_error or 'check that the views share their ids'}"
        )


def report_complete_rows(n_complete: int, corpus: Corpus) -> None:
    require_complete_rows(n_complete, corpus)
    if n_complete < corpus.n_rows:
        warn(
            f"left out {corpus.n_rows - n_complete:,} of {corpus.n_rows:,} rows, which lack a view"
        )
