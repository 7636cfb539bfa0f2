"""Keep up the size of a cluster whose workers are jobs in a queue, which end at a time limit.

Dask's `scale` submits each job once, and its `adapt` misses the end of a job of several workers.
"""

import asyncio
import logging
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import dask
from dask.utils import parse_timedelta
from distributed.deploy import SpecCluster

_POLL_SECONDS = 1
_log = logging.getLogger(__name__)


@contextmanager
def replacing_ended_jobs(cluster: SpecCluster, n_workers: int | None) -> Iterator[None]:
    """Scale the cluster, and within this block replace each job whose workers have come and gone.

    Entering raises the queue's error if it refuses the first jobs.
    """
    cluster.sync(_submit, cluster, n_workers)
    # The same wait as Dask's own, in which a nanny may restart its worker.
    grace_seconds = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    loop = cluster.sync(_running_loop)
    replacing = asyncio.run_coroutine_threadsafe(_keep_replacing(cluster, grace_seconds), loop)
    try:
        yield
    finally:
        replacing.cancel()


async def _running_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_running_loop()


async def _submit(cluster: SpecCluster, n_workers: int | None = None) -> None:
    if n_workers is not None:
        cluster.scale(n_workers)
    # This starts the jobs in `worker_spec` and stops all others. `scale` alone only logs a failure.
    await cluster


async def _keep_replacing(cluster: SpecCluster, grace_seconds: float) -> None:
    # A job that is still in the queue has no entry, and is left to wait.
    last_seen: dict[Hashable, float] = {}
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        now, connected = time.monotonic(), cluster.observed
        running = [job for job in cluster.worker_spec if _worker_names(cluster, job) & connected]
        last_seen |= dict.fromkeys(running, now)
        for job in [job for job, seen in last_seen.items() if now - seen > grace_seconds]:
            del last_seen[job]
            if job in cluster.worker_spec:
                await _replace(cluster, job)


async def _replace(cluster: SpecCluster, job: Hashable) -> None:
    # The new job is named first, so that it does not take the old one's name.
    cluster.worker_spec.update(cluster.new_worker_spec())
    del cluster.worker_spec[job]
    try:
        await _submit(cluster)
    except Exception as error:
        # The other workers may finish the pass, and a cluster without any is noticed there.
        _log.warning("The job %s has ended and could not be replaced: %s", job, error)


def _worker_names(cluster: SpecCluster, job: Hashable) -> set[Hashable]:
    suffixes = cluster.worker_spec[job].get("group")
    return {f"{job}{suffix}" for suffix in suffixes} if suffixes else {job}
