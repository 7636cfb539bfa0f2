"""A cluster's workers, checked for mvdist's version and for the memory that a pass needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import dask
from dask.utils import format_bytes
from distributed import Client

from mvdist.engine.memory import require_memory
from mvdist.engine.scheduler import ask_scheduler, call_with_deadline
from mvdist.engine.versions import installed_version, require_version

# Python, Dask and the libraries that tasks import. A worker's present size would not do, as it
# includes buffers of the last pass that the next one uses again.
IDLE_WORKER_BYTES = 256 * 2**20
_ANSWER_SECONDS = 10
_memory_settings = partial(dask.config.get, "distributed.worker.memory")

# For each client whose scheduler has been checked: the workers that have been too, by address,
# with the share of its memory limit at which each one stops.
_checked: WeakKeyDictionary[Client, dict[str, float]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Worker:
    """What the scheduler last heard of a worker. `memory_limit` is 0 if there is none."""

    address: str
    n_threads: int
    memory_limit: int
    usable_share: float
    memory_in_use: int
    is_paused: bool
    is_executing: bool
    has_waiting_tasks: bool

    def require_memory(self, task_bytes: int, n_tasks: int) -> None:
        """Raise MemoryBudgetError if as many tasks as it runs at once would make it pause."""
        if self.memory_limit:
            require_memory(
                IDLE_WORKER_BYTES + task_bytes * min(self.n_threads, n_tasks),
                int(self.usable_share * self.memory_limit),
                f"on worker {self.address}",
                f"workers with more memory for each thread. The need includes "
                f"{format_bytes(IDLE_WORKER_BYTES)} for the idle worker, and Dask stops a worker "
                f"at {self.usable_share:.0%} of its limit of {format_bytes(self.memory_limit)}",
            )


def checked_workers(client: Client) -> list[Worker]:
    """Return the present workers, or raise ClusterError if one, or the scheduler, has another
    version of mvdist or none. Each process is asked once."""
    if client not in _checked:
        _check_scheduler(client)
    known = _checked.get(client, {})
    infos = ask_scheduler(client, "identity", n_workers=-1)["workers"]
    shares = known | _check_new_workers(client, [new for new in infos if new not in known])
    _checked[client] = {address: shares[address] for address in infos}
    return [_worker(address, info, shares[address]) for address, info in infos.items()]


def _check_scheduler(client: Client) -> None:
    try:
        found = call_with_deadline(client, partial(client.run_on_scheduler, installed_version))
    except ImportError as error:
        found = error
    require_version(found, installed_version(), "the Dask scheduler")


def _check_new_workers(client: Client, addresses: list[str]) -> dict[str, float]:
    """Return the share of its memory limit that each worker may use."""
    for address, found in _ask_workers(client, addresses, installed_version).items():
        require_version(found, installed_version(), f"the Dask worker {address}")
    answers, shares = _ask_workers(client, addresses, _memory_settings), {}
    for address in addresses:
        settings = answers.get(address) or _memory_settings()
        # Either threshold can be switched off with `false`.
        shares[address] = min(settings["pause"] or 1, settings["terminate"] or 1)
    return shares


def _ask_workers(client: Client, addresses: list[str], question: Callable[[], Any]) -> Any:
    """Return the answers by address, without those of workers that are busy or have just left.

    Such a worker is no reason to give up: each task checks the version too.
    """
    if not addresses:
        return {}
    try:
        answers = client.run(
            question, workers=addresses, on_error="return", callback_timeout=_ANSWER_SECONDS
        )
    except OSError:
        return {}
    return {key: answer for key, answer in answers.items() if not isinstance(answer, OSError)}


def _worker(address: str, info: dict[str, Any], usable_share: float) -> Worker:
    metrics = info["metrics"]
    n_tasks = metrics.get("task_counts", {})
    return Worker(
        address,
        n_threads=info["nthreads"],
        memory_limit=info["memory_limit"] or 0,
        usable_share=usable_share,
        memory_in_use=metrics.get("memory", 0),
        is_paused=info["status"] == "paused",
        is_executing=any(n_tasks.get(state) for state in ("executing", "long-running")),
        has_waiting_tasks=any(n_tasks.get(state) for state in ("ready", "waiting", "constrained")),
    )
