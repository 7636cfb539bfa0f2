"""Wait for a pass for as long as the cluster can work on it, and no longer."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

from dask.utils import format_bytes

from mvdist.engine.scheduler import timeout_seconds
from mvdist.engine.workers import Worker
from mvdist.errors import ClusterError

_POLL_SECONDS = 2


def watched_result(client: Any, future: Any, list_workers: Callable[[], list[Worker]]) -> Any:
    """Return the future's result. A pass has no deadline, but absent or paused workers have one.

    `list_workers` is called every few seconds, and may end the wait by raising.
    """
    timeout = timeout_seconds("worker-timeout")
    # The result comes through the scheduler too, so the watch goes on while it is fetched.
    fetching = asyncio.run_coroutine_threadsafe(
        client.gather(future, asynchronous=True), client.loop.asyncio_loop
    )
    last_working = time.monotonic()
    try:
        while not wait([fetching], min(timeout, _POLL_SECONDS)).done:
            blocked = _why_blocked(list_workers(), timeout)
            if not blocked:
                last_working = time.monotonic()
            elif time.monotonic() - last_working > timeout:
                raise ClusterError(f"{blocked}, or raise the Dask setting mvdist.worker-timeout")
        return fetching.result()
    finally:
        fetching.cancel()


def _why_blocked(workers: list[Worker], seconds: float) -> str | None:
    """Return the cause and its remedy if the pass cannot end as things stand, and else None."""
    if not workers:
        return f"the cluster has had no workers for {seconds:g} s; start some"
    # A paused worker finishes its running tasks, which may free the memory.
    stalled = [worker for worker in workers if worker.is_paused and not worker.is_executing]
    for worker in stalled:
        # Dask does not always move a paused worker's tasks to the others.
        if worker.has_waiting_tasks or len(stalled) == len(workers):
            return (
                f"the Dask worker {worker.address} has been paused for {seconds:g} s, as it uses "
                f"{format_bytes(worker.memory_in_use)} of its {format_bytes(worker.memory_limit)}; "
                "restart it, give it more memory"
            )
    return None
