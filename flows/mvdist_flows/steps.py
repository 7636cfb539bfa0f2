"""The steps of a job: ingest, update the registry, write scores. Dask runs the blocks in each.

They know nothing of Prefect, so a flow can run them as its tasks and a command can run them alone.
"""

import errno
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from logging import Logger, LoggerAdapter
from typing import Any, NamedTuple

import mvdist
from mvdist_flows.cluster import running_on
from mvdist_flows.job import read_job
from mvdist_flows.schema import Job

Log = Logger | LoggerAdapter[Any]
_LASTING = (errno.EROFS, errno.ENAMETOOLONG)


class Step(NamedTuple):
    """A part of a run that can be tried again. `activity` heads the reports of its progress."""

    name: str
    activity: str
    work: Callable[[Job, Log], Any]

    def run(self, job: Job, log: Log) -> Any:
        with _logged_warnings(log):
            return self.work(job, log)


def steps_of(flow: str, job_file: str) -> tuple[Job, list[Step]]:
    """Read a job file, and list the steps of the named flow. The last one's result is the run's."""
    job = read_job(job_file)
    can_ingest = bool(job.sources and job.corpus)
    ingest = Step("ingest new files", "Ingest", _ingest_sources)
    if flow == "ingest":
        if not can_ingest:
            raise mvdist.InputError(
                f"job file {job_file}: ingest needs the keys sources and corpus"
            )
        return job, [ingest]
    if flow == "transform":
        if not (job.scores or job.vectors):
            raise mvdist.InputError(
                f"job file {job_file}: transform needs the key scores or vectors"
            )
        return job, [Step("write scores", "Scores", _write_scores)]
    update = Step(
        "check, fit and publish", "Retraining", partial(_update_registry, refresh=flow == "train")
    )
    return job, [ingest, update] if can_ingest else [update]


def may_pass(error: object) -> bool:
    """Whether the same call could succeed later without anybody changing the job or its data."""
    if isinstance(error, PermissionError | NotADirectoryError | IsADirectoryError):
        return False
    if isinstance(error, OSError):
        return error.errno not in _LASTING
    return isinstance(error, mvdist.ClusterError | mvdist.ConcurrentWriteError)


def _ingest_sources(job: Job, log: Log) -> dict[str, int]:
    counts = mvdist.ingest_new_files(
        job.corpus or "", job.sources, overwrite=job.ingest.replace, **job.file_options
    ).counts
    outcome = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    log.info("Rows: %s", outcome or "no new file has arrived")
    return counts


def _update_registry(job: Job, log: Log, refresh: bool) -> mvdist.Retrained:
    estimator, rows = _estimator(job), job.rows()
    # Mistakes are found before a cluster is waited for.
    estimator.check(_opened(rows))
    mvdist.check_registry(job.registry)
    with running_on(job.cluster) as where:
        log.info("Retraining %s on %s", job.method, where)
        options: dict[str, Any] = job.gate.model_dump() | {"ordered": job.ordered}
        run = mvdist.retrain(estimator, rows, job.registry, refresh=refresh, **options)
        return replace(run, notes=[*run.notes, *_report(job, log, rows, run)])


def _estimator(job: Job) -> Any:
    """Without a number of components, a registry that began under "auto" or is new gets "auto".

    Any other keeps the method's own default, since its users' indexes have that width.
    """
    estimator = mvdist.make_estimator(job.method, job.params)
    if "n_components" in job.params or not estimator.tags.finds_components:
        return estimator
    try:
        versions = mvdist.list_models(job.registry)
    except mvdist.InputError:
        versions = []
    in_use = [version for version in versions if version["status"] in ("current", "pinned")]
    if all(version.get("params", {}).get("n_components") == "auto" for version in in_use):
        estimator.set_params(n_components="auto")
    return estimator


def _report(job: Job, log: Log, rows: Any, run: mvdist.Retrained) -> list[str]:
    """Write the page on a newly promoted version, or a named page that is missing.

    It shares the fit's cluster, which may have taken long to start.
    """
    path = job.report if isinstance(job.report, str) else None
    is_missing = path is not None and "://" not in path and not os.path.exists(path)
    if not (job.report and run.current and (run.outcome == "promoted" or is_missing)):
        return []
    try:
        finding = mvdist.report_version(job.registry, rows, path, version=run.current)
    except Exception as error:
        # The version is published, so the run must not fail or be tried again.
        log.warning("No report was written: %s", error)
        return [f"No report was written: {error}"]
    return [finding.headline, f"Report: {finding.path}"]


def _write_scores(job: Job, log: Log) -> dict[str, int]:
    version = mvdist.current_version(job.registry)
    model = mvdist.load_model(job.registry, version)
    corpus = _opened(job.rows())
    with running_on(job.cluster) as where:
        log.info("Scoring with version %d on %s", version, where)
        classifies = hasattr(model, "write_predictions") and len(model.classes_)
        predicts = classifies or hasattr(model, "space_")
        if job.scores:
            (model.write_predictions if predicts else model.write_scores)(corpus, job.scores)
        if job.vectors:
            model.write_vectors(corpus, job.vectors)
    return {"version": version, "n_rows": len(corpus)}


def _opened(rows: Any) -> mvdist.Corpus:
    return mvdist.open_corpus(rows) if isinstance(rows, str) else rows


@contextmanager
def _logged_warnings(log: Log) -> Iterator[None]:
    """Send warnings to the run's log, since nobody reads a worker's standard error."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", mvdist.MvdistWarning)
        warnings.showwarning = lambda message, *where, **more: log.warning("%s", message)
        yield
