"""Run numbered resamples of rows that are already at hand, a batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from operator import add, call
from typing import Any, TypeVar

from mvdist.engine.executors import choose_executor
from mvdist.engine.graph import merged, opaque, task
from mvdist.engine.progress import Tick

Result = TypeVar("Result")

_TASKS_PER_SLOT = 4


def map_resamples(
    work: Callable[[range], Result], count: int, batch_size: int, task_bytes: int, title: str
) -> list[Result]:
    """`work(numbers)` for each batch, in order. The batches do not depend on the workers.

    `work` travels once to each worker, with the arrays that it holds.
    """
    batches = [range(count)[start : start + batch_size] for start in range(0, count, batch_size)]
    executor = choose_executor(task_bytes, len(batches))
    length = ceil(len(batches) / (executor.slots * _TASKS_PER_SLOT))
    with executor.progress(title, count) as tick:
        run = opaque(_Batches(work, batches, tick))
        tasks = [
            task(call, run, start, start + length, name="resample")
            for start in range(0, len(batches), length)
        ]
        return executor.compute(merged(tasks, opaque(add)))


@dataclass(frozen=True)
class _Batches:
    work: Callable[[range], Any]
    batches: list[range]
    tick: Tick

    def __call__(self, start: int, stop: int) -> list[Any]:
        results = []
        for batch in self.batches[start:stop]:
            results.append(self.work(batch))
            self.tick(len(batch))
        return results
