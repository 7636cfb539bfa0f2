"""Run each contender in a process of its own, in turns, and keep its time and peak memory."""

import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


@dataclass(frozen=True)
class Measured:
    seconds: float
    fastest: float
    slowest: float
    peak_mb: float
    answer: Any


def report(
    work: Callable[[], Any],
    judge: Callable[[Any], Any] = lambda item: item,
    clock: Callable[[], float] = time.perf_counter,
) -> None:
    """In the contender's process: time the work, after its imports and set-up.

    `judge` makes the answer of its result, and is not timed.
    """
    start = clock()
    answer = work()
    seconds = clock() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(json.dumps({"seconds": seconds, "peak_mb": peak / 1e6, "answer": judge(answer)}))


@contextmanager
def pinned_workers(count: int) -> Iterator[Any]:
    """A client of so many workers, each with one thread on one core and mvdist imported."""
    import mvdist

    def pin(core: int) -> None:
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), {core})

    cores = sorted(os.sched_getaffinity(0))
    with mvdist.connect(workers=max(count, len(cores))) as client:
        client.cluster.scale(count)
        while len(client.cluster.workers) > count or len(client.nthreads()) > count:
            time.sleep(0.1)
        for worker, core in zip(client.nthreads(), cycle(cores)):
            client.run(pin, core, workers=[worker])
        client.run(lambda: bool(mvdist.CCA))
        yield client


def run(command: Sequence[object]) -> Any:
    output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def side_by_side(commands: Mapping[str, Sequence[object]], rounds: int) -> dict[str, Measured]:
    """Median times. Taking turns spreads a noisy neighbour over all contenders."""
    runs: dict[str, list[Any]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(run(command))
    results = {}
    for name, records in runs.items():
        times = [record["seconds"] for record in records]
        peak = max(record["peak_mb"] for record in records)
        median = statistics.median(times)
        results[name] = Measured(median, min(times), max(times), peak, records[-1]["answer"])
    return results


def print_machine() -> None:
    """The cores, and the kernels that each BLAS has picked for them."""
    import numpy as np
    from threadpoolctl import threadpool_info

    kernels = {
        f"{blas['internal_api']} {blas['version']} with {blas.get('architecture', 'its')} kernels"
        for blas in threadpool_info()
        if blas["user_api"] == "blas"
    }
    forced = [name for name in BLAS_OVERRIDES if name in os.environ]
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"NumPy {np.__version__}, {'; '.join(sorted(kernels))}"
        + (f", FORCED by {' and '.join(forced)}" if forced else ", as the processor asks")
        + "\n"
    )


def use_own_blas_kernels() -> None:
    """Start this script again without the settings that pin OpenBLAS to another processor."""
    if [os.environ.pop(name) for name in BLAS_OVERRIDES if name in os.environ]:
        os.execv(sys.executable, sys.orig_argv)


def print_table(results: Mapping[str, Measured], reference: str, memory: bool = True) -> None:
    print_machine()
    print(f"| Contender | Seconds (range) | Times {reference} |" + " Peak MB |" * memory)
    print("|---" * (3 + memory) + "|")
    for name, result in results.items():
        digits = 2 if result.seconds > 0.2 else 3
        extremes = f"{result.fastest:.{digits}f} to {result.slowest:.{digits}f}"
        spread = f"{result.seconds:.{digits}f} ({extremes})"
        ratio = result.seconds / results[reference].seconds
        print(f"| {name} | {spread} | {ratio:.2f} |" + f" {result.peak_mb:,.0f} |" * memory)
