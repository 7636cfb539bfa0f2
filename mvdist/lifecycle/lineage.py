"""What a version records of the job and the rows behind it, and how two records differ."""

import hashlib
import json
from typing import Any

from mvdist.lifecycle.holdout import Holdout
from mvdist.lifecycle.segments import Segments, Unversioned
from mvdist.model.estimator import Estimator
from mvdist.storage.documents import plain


def lineage_of(
    estimator: Estimator,
    holdout: Holdout,
    tolerance: float,
    source: Segments | Unversioned,
    rows_digest: int,
) -> dict[str, Any]:
    """The job, the corpus's version and segments, and a fingerprint of the job and the rows.

    The fingerprint follows the rows and not their segments, so a compaction does not change it.
    """
    job = {
        "method": type(estimator).__name__,
        "params": plain(estimator.get_params(deep=False)),
        "holdout": holdout.share,
        "tolerance": tolerance,
    }
    corpus = source.corpus
    identity = json.dumps([job, list(corpus.views), corpus.n_rows, rows_digest])
    return {
        **job,
        **holdout.as_record(),
        "corpus": corpus.origin(),
        "segments": source.states(),
        "fingerprint": hashlib.sha256(identity.encode()).hexdigest()[:32],
    }


def is_damaged(record: dict[str, Any], current: dict[str, Any]) -> bool:
    """Whether a rejected version owes that to its rows, and not to a change of the job."""
    by_rows = bool(record.get("n_wild_rows")) or _same_job(record, current)
    return record["outcome"] == "rejected" and by_rows


def _same_job(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return all(first.get(key) == second.get(key) for key in ("method", "params", "holdout"))


def why_read_again(before: dict[str, Any], lineage: dict[str, Any], cache_is_gone: bool) -> str:
    if not _same_job(before, lineage):
        return "the job has changed"
    return (
        "their summaries are gone" if cache_is_gone else "what is gathered depends on all the rows"
    )
