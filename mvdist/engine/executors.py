"""Where a task graph runs: on the current Dask client if there is one, else on threads."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import dask
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, get_worker

from mvdist.engine.memory import local_memory, require_local_memory
from mvdist.engine.progress import Tick, progress
from mvdist.engine.scheduler import lost_scheduler
from mvdist.engine.watch import watched_result
from mvdist.engine.workers import Worker, checked_workers
from mvdist.errors import ClusterError
from mvdist.linalg.blas import blas_threads

# What to plan for on a cluster that starts its workers only once it has tasks.
_ASSUMED_SLOTS = 8


def current_client() -> Client | None:
    # A fit inside a task must not wait for the slots of the cluster that it occupies.
    with suppress(ValueError):
        get_worker()
        return None
    # A client that was asked for and has closed is an error, and no reason to use threads.
    with suppress(ValueError):
        return Client.current(allow_global=False)
    with suppress(ValueError):
        client = Client.current(allow_global=True)
        return client if client.status != "closed" else None
    return None


def choose_executor(task_bytes: int, n_blocks: int, local: bool = False) -> "Threads | Cluster":
    client = None if local else current_client()
    if client is None:
        return Threads(task_bytes, n_blocks)
    return Cluster(client, task_bytes, n_blocks)


class Threads:
    """As many threads as cores, blocks and memory allow, sharing the cores' BLAS threads."""

    def __init__(self, task_bytes: int, n_blocks: int) -> None:
        require_local_memory(task_bytes)
        cores = dask.config.get("num_workers", None) or CPU_COUNT
        self.slots = max(1, min(cores, n_blocks, local_memory() // max(1, task_bytes)))
        self._stopped = False

    @contextmanager
    def progress(self, title: str, n_rows: int) -> Iterator[Tick]:
        with progress(title, n_rows, None) as advance:

            def tick(rows: int) -> None:
                if self._stopped:
                    raise CancelledError
                advance(rows)

            yield tick

    def compute(self, graph: Delayed) -> Any:
        if self.slots == 1:
            return graph.compute(scheduler="synchronous")
        # Leaving the pool waits for its tasks, so nothing is still writing after an error.
        with blas_threads(max(1, CPU_COUNT // self.slots)), ThreadPoolExecutor(self.slots) as pool:
            try:
                return graph.compute(scheduler="threads", pool=pool)
            finally:
                self._stopped = True


class Cluster:
    def __init__(self, client: Client, task_bytes: int, n_blocks: int) -> None:
        self.client, self._task_bytes, self._n_blocks = client, task_bytes, n_blocks
        self.slots = sum(worker.n_threads for worker in self._workers()) or _ASSUMED_SLOTS

    def _workers(self) -> list[Worker]:
        """Return the present workers, or raise if one of them cannot take part in this pass."""
        workers = checked_workers(self.client)
        for worker in workers:
            worker.require_memory(self._task_bytes, self._n_blocks)
        return workers

    def progress(self, title: str, n_rows: int) -> Any:
        return progress(title, n_rows, self.client)

    def compute(self, graph: Delayed) -> Any:
        # Arrays and landmarks travel in the graph on purpose: scattered data would not survive
        # the loss of a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            future = self.client.compute(graph)
        try:
            return watched_result(self.client, future, self._workers)
        except KilledWorker as error:
            raise ClusterError(
                "workers died repeatedly on one task; their logs will say why. The usual causes "
                "are too little memory, and a new worker that lacks this version of mvdist"
            ) from error
        except CancelledError as error:
            if self.client.status != "running":
                raise lost_scheduler() from error
            raise ClusterError(f"the cluster dropped the pass: {error}") from error
        finally:
            future.release()
