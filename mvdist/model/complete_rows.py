"""Methods that need every view of a row say how many rows they could not use."""

from mvdist.data.base import Corpus
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, warn


def require_complete_rows(n_complete: int, rows: Corpus | PassRunner) -> None:
    """Raise if `n_complete` of these rows are too few for a correlation."""
    if n_complete < 2:
        pairing_error = rows.pairing_error if isinstance(rows, Corpus) else None
        raise InputError(
            f"only {n_complete} of the {rows.n_rows:,} rows have every view, and a correlation "
            f"needs at least 2; {pairing_error or 'check that the views share their ids'}"
        )


def report_complete_rows(n_complete: int, rows: Corpus | PassRunner) -> None:
    """Raise if `n_complete` of these rows are too few, and warn if they are not all."""
    require_complete_rows(n_complete, rows)
    report_left_out(n_complete, rows)


def report_left_out(n_used: int, rows: Corpus | PassRunner, reason: str = "lack a view") -> None:
    """Warn if only `n_used` of these rows were used. `reason` says what the others have or lack."""
    if n_used < rows.n_rows:
        warn(f"left out {rows.n_rows - n_used:,} of {rows.n_rows:,} rows, which {reason}")
