"""Where a task graph runs: on the current Dask client if there is one, else on threads."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import dask
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, get_worker

from mvdist.engine.memory import local_memory, require_local_memory, require_memory
from mvdist.engine.progress import Tick, progress
from mvdist.engine.watch import ask_scheduler, lost_scheduler, watched_result
from mvdist.errors import ClusterError
from mvdist.solvers.blas import blas_threads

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
        self.client = client
        workers = ask_scheduler(client, "identity", n_workers=-1)["workers"]
        for address, worker in workers.items():
            if worker["memory_limit"]:
                needed = task_bytes * min(worker["nthreads"], n_blocks)
                remedy = "workers with more memory for each thread"
                require_memory(needed, worker["memory_limit"], f"on worker {address}", remedy)
        self.slots = sum(worker["nthreads"] for worker in workers.values()) or _ASSUMED_SLOTS

    def progress(self, title: str, n_rows: int) -> Any:
        return progress(title, n_rows, self.client)

    def compute(self, graph: Delayed) -> Any:
        # Arrays and landmarks travel in the graph on purpose: scattered data would not survive
        # the loss of a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            future = self.client.compute(graph)
        try:
            return watched_result(self.client, future)
        except KilledWorker as error:
            raise ClusterError(
                "workers died repeatedly on one task; their logs will say why, and too little "
                "memory is the usual cause"
            ) from error
        except CancelledError as error:
            if self.client.status != "running":
                raise lost_scheduler() from error
            raise ClusterError(f"the cluster dropped the pass: {error}") from error
        finally:
            future.release()
