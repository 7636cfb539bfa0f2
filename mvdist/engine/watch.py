"""Wait on a cluster for as long as it shows signs of life, and no longer."""

import asyncio
import time
from concurrent.futures import wait
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client

from mvdist.errors import ClusterError

_POLL_SECONDS = 2
_RETRY_SECONDS = 0.1


def ask_scheduler(client: Client, question: str, **arguments: Any) -> Any:
    """Dask's own calls would wait for ever on a scheduler that is frozen or cut off."""
    patience, scheduler = _patience("scheduler-timeout"), client.scheduler
    deadline = time.monotonic() + patience
    while client.status == "running" and scheduler is not None:
        left = deadline - time.monotonic()
        if left <= 0:
            raise ClusterError(
                f"the Dask scheduler at {scheduler.address} has not answered for {patience:g} s; "
                "restart it, or raise the Dask setting mvdist.scheduler-timeout"
            )
        try:
            return client.sync(getattr(scheduler, question), callback_timeout=left, **arguments)
        except (OSError, RuntimeError, asyncio.CancelledError):
            # A busy scheduler can miss the shorter deadline of a new connection.
            time.sleep(_RETRY_SECONDS)
    raise lost_scheduler()


def lost_scheduler() -> ClusterError:
    return ClusterError(
        "the connection to the Dask scheduler was lost; check that it is running, and its log"
    )


def watched_result(client: Any, future: Any) -> Any:
    """The pass itself has no deadline: only silence and a lack of workers have one."""
    patience = _patience("worker-timeout")
    # The result comes through the scheduler too, so the watch goes on while it is fetched.
    fetching = asyncio.run_coroutine_threadsafe(
        client.gather(future, asynchronous=True), client.loop.asyncio_loop
    )
    staffed_at = time.monotonic()
    try:
        while not wait([fetching], min(patience, _POLL_SECONDS)).done:
            if ask_scheduler(client, "ncores"):
                staffed_at = time.monotonic()
            elif time.monotonic() - staffed_at > patience:
                raise ClusterError(
                    f"the cluster has had no workers for {patience:g} s; start some, or raise "
                    "the Dask setting mvdist.worker-timeout"
                )
        return fetching.result()
    finally:
        fetching.cancel()


def _patience(setting: str) -> float:
    return float(parse_timedelta(dask.config.get(f"mvdist.{setting}", "2 minutes")))
