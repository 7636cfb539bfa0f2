"""Run numbered resamples of rows that are already at hand, a batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from operator import add, call
from typing import Any, TypeVar

from dask.utils import format_bytes

from mvdist.engine.executors import choose_executor
from mvdist.engine.graph import merged, opaque, task
from mvdist.engine.memory import local_memory
from mvdist.engine.progress import Tick
from mvdist.errors import InputError, MemoryBudgetError

Result = TypeVar("Result")

_TASKS_PER_SLOT = 4
MAX_RESAMPLES = 10**7


def require_room_for_resamples(name: str, count: int, bytes_each: int = 0) -> None:
    """Refuse a `count` of resamples that is past the limit, or whose results would not fit here.

    `name` is the user's parameter, and `bytes_each` the memory that the client needs for one.
    """
    if count > MAX_RESAMPLES:
        raise InputError(f"{name} can be at most {MAX_RESAMPLES:,}, got {count:,}")
    if count * bytes_each > local_memory():
        raise MemoryBudgetError(
            f"{name}={count:,} needs about {format_bytes(count * bytes_each)} on this machine, "
            f"which has {format_bytes(local_memory())}; at most "
            f"{local_memory() // bytes_each:,} would fit"
        )


def map_resamples(
    work: Callable[[range], Result], count: int, batch_size: int, task_bytes: int, title: str
) -> list[Result]:
    """`work(numbers)` for each batch, in order. The batches do not depend on the workers.

    `work` travels once to each worker, with the arrays that it holds.
    """
    n_batches = ceil(count / batch_size)
    executor = choose_executor(task_bytes, n_batches)
    per_task = batch_size * ceil(n_batches / (executor.slots * _TASKS_PER_SLOT))
    with executor.progress(title, count) as tick:
        run = opaque(_Batches(work, batch_size, tick))
        tasks = [
            task(call, run, start, min(count, start + per_task), name="resample")
            for start in range(0, count, per_task)
        ]
        return executor.compute(merged(tasks, opaque(add)))


@dataclass(frozen=True)
class _Batches:
    work: Callable[[range], Any]
    batch_size: int
    tick: Tick

    def __call__(self, start: int, stop: int) -> list[Any]:
        results = []
        for first in range(start, stop, self.batch_size):
            batch = range(first, min(stop, first + self.batch_size))
            results.append(self.work(batch))
            self.tick(len(batch))
        return results
