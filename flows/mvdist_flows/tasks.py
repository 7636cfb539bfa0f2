"""The Prefect tasks: ingest, update the registry, write scores. Dask runs the blocks in each."""

import errno
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE

import mvdist
from mvdist_flows.cluster import running_on
from mvdist_flows.progress import shown_progress
from mvdist_flows.schema import Job

_LASTING = (errno.EROFS, errno.ENAMETOOLONG)


def may_pass(error: object) -> bool:
    """Whether the same call could succeed later without anybody changing the job or its data."""
    if isinstance(error, PermissionError | NotADirectoryError | IsADirectoryError):
        return False
    if isinstance(error, OSError):
        return error.errno not in _LASTING
    return isinstance(error, mvdist.ClusterError | mvdist.ConcurrentWriteError)


def with_retries(step: Task[Any, Any], job: Job) -> Task[Any, Any]:
    return step.with_options(
        task_run_name=step.name,
        retries=job.retries.count,
        retry_delay_seconds=job.retries.delay,
        retry_condition_fn=lambda task, task_run, state: may_pass(state.data),
    )


# Prefect's default policy would hash the arguments, and could answer for a corpus that has grown.
@task(name="ingest new files", cache_policy=NO_CACHE, persist_result=False)
def ingest_sources(job: Job) -> dict[str, int]:
    with shown_progress("Ingest"), _logged_warnings():
        result = mvdist.ingest_new_files(
            job.corpus or "", job.sources, overwrite=job.ingest.replace, **job.file_options
        )
    counts = result.counts
    outcome = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    get_run_logger().info("Rows: %s", outcome or "no new file has arrived")
    return counts


@task(name="check, fit and publish", cache_policy=NO_CACHE, persist_result=False)
def update_registry(job: Job, refresh: bool) -> mvdist.Retrained:
    estimator = _estimator(job)
    with _logged_warnings():
        rows = job.rows()
        # Mistakes are found before a cluster is waited for.
        estimator.check(_opened(rows))
        mvdist.check_registry(job.registry)
        with running_on(job.cluster) as where, shown_progress("Retraining"):
            get_run_logger().info("Retraining %s on %s", job.method, where)
            options: dict[str, Any] = job.gate.model_dump() | {"ordered": job.ordered}
            run = mvdist.retrain(estimator, rows, job.registry, refresh=refresh, **options)
            return replace(run, notes=[*run.notes, *_report(job, rows, run)])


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


def _report(job: Job, rows: Any, run: mvdist.Retrained) -> list[str]:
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
        get_run_logger().warning("No report was written: %s", error)
        return [f"No report was written: {error}"]
    return [finding.headline, f"Report: {finding.path}"]


@task(name="write scores", cache_policy=NO_CACHE, persist_result=False)
def write_scores(job: Job) -> dict[str, int]:
    version = mvdist.current_version(job.registry)
    model = mvdist.load_model(job.registry, version)
    with _logged_warnings():
        corpus = _opened(job.rows())
        with running_on(job.cluster) as where, shown_progress("Scores"):
            get_run_logger().info("Scoring with version %d on %s", version, where)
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
def _logged_warnings() -> Iterator[None]:
    """Send warnings to the run's log, since nobody reads a worker's standard error."""
    log = get_run_logger()
    with warnings.catch_warnings():
        warnings.simplefilter("always", mvdist.MvdistWarning)
        warnings.showwarning = lambda message, *where, **more: log.warning("%s", message)
        yield
