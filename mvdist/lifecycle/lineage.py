"""What a version records of the job and the rows behind it, and whether a later job is the same."""

import hashlib
import json
from inspect import signature
from typing import Any

from mvdist.lifecycle.holdout import Holdout
from mvdist.lifecycle.run_rows import RunRows
from mvdist.model.catalogue import method_class
from mvdist.model.estimator import Estimator
from mvdist.storage.documents import Document, plain


def lineage_of(
    estimator: Estimator, holdout: Holdout, tolerance: float, rows: RunRows, rows_digest: int
) -> Document:
    """Return the job, the corpus's version and segments, and a fingerprint of the job and rows.

    The fingerprint follows the rows and not their segments, so a compaction does not change it.
    """
    job = {
        "method": type(estimator).__name__,
        "params": plain(estimator.get_params(deep=False)),
        "holdout": holdout.share,
        "tolerance": tolerance,
    }
    if holdout.period:
        job["holdout_period"] = holdout.period
    corpus = rows.corpus
    identity = json.dumps([job, list(corpus.views), corpus.n_rows, rows_digest])
    return {
        **job,
        **holdout.as_record(),
        "corpus": corpus.origin(),
        "segments": rows.states(),
        "fingerprint": hashlib.sha256(identity.encode()).hexdigest()[:32],
    }


def is_same_job(first: Document, second: Document) -> bool:
    """Return whether two records have the same method, parameters and held-out rows."""
    same = all(first.get(key) == second.get(key) for key in ("method", "holdout", "holdout_period"))
    return same and _params(first) == _params(second)


def is_damaged(record: Document, current: Document) -> bool:
    """Return whether a version was rejected because of its rows, and not of a changed job."""
    by_rows = bool(record.get("n_wild_rows")) or is_same_job(record, current)
    return record["outcome"] == "rejected" and by_rows


def why_read_again(current: Document, lineage: Document, cache_is_gone: bool) -> str:
    """Return a clause on why a fit that could have been cached read earlier rows again."""
    if not is_same_job(current, lineage):
        return "the job has changed"
    return (
        "their summaries are gone" if cache_is_gone else "what is gathered depends on all the rows"
    )


def _params(record: Document) -> dict[str, Any]:
    """Return a record's parameters, with the defaults of any that its release did not have yet."""
    declared = signature(method_class(record["method"])).parameters
    return plain({name: declared[name].default for name in declared}) | record["params"]
