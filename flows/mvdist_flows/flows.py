"""The train flow. Prefect sees a few coarse tasks; Dask sees the blocks."""

from contextlib import nullcontext
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

import mvdist
from mvdist_flows.job import Job, read_job


@flow(name="train")
def train(job_file: str) -> dict[str, Any]:
    """Fit the job's method to the newest version of its corpus, and publish the model."""
    job = read_job(job_file)
    mvdist.check_registry(job.registry)
    model = fit(job)
    version = publish(model, job.registry)
    return {"version": version, "correlations": model.correlations_.tolist()}


# Prefect's default policy would hash the arguments, and could answer for a corpus that has grown.
@task(cache_policy=NO_CACHE, persist_result=False)
def fit(job: Job) -> Any:
    log = get_run_logger()
    corpus = mvdist.open_corpus(job.corpus)
    model = mvdist.make_estimator(job.method, job.params)
    cluster = job.cluster and mvdist.connect(job.cluster.scheduler, job.cluster.workers)
    with cluster or nullcontext() as client:
        where = f"{len(client.nthreads())} Dask workers" if client else "local threads"
        log.info("Fitting %r to %s rows on %s", model, f"{len(corpus):,}", where)
        return model.fit(corpus)


@task(cache_policy=NO_CACHE, persist_result=False)
def publish(model: Any, registry: str) -> int:
    columns = {"component": range(1, model.n_components_ + 1)}
    for heading, name in (("training", "correlations_"), ("held-out", "cv_correlations_")):
        if hasattr(model, name):
            columns[heading] = getattr(model, name).round(4).tolist()
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    create_table_artifact(rows, key="correlations", description=f"{type(model).__name__}")
    version = mvdist.publish_model(model, registry)
    get_run_logger().info("Published version %d", version)
    return version
