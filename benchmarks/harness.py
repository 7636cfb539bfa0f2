"""Run each contender in a process of its own, in turns, and keep its time and peak memory."""

import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measured:
    seconds: float
    fastest: float
    slowest: float
    peak_mb: float
    answer: Any


def report(work: Callable[[], Any]) -> None:
    """In the contender's process: time the work, after its imports and set-up."""
    start = time.perf_counter()
    answer = work()
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(json.dumps({"seconds": seconds, "peak_mb": peak / 1e6, "answer": answer}))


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
    for name, own in runs.items():
        times = [one["seconds"] for one in own]
        peak = max(one["peak_mb"] for one in own)
        median = statistics.median(times)
        results[name] = Measured(median, min(times), max(times), peak, own[-1]["answer"])
    return results


def print_table(results: Mapping[str, Measured], reference: str) -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(f"| Contender | Seconds (range) | Times {reference} | Peak MB |\n|---|---|---|---|")
    for name, own in results.items():
        spread = f"{own.seconds:.2f} ({own.fastest:.2f} to {own.slowest:.2f})"
        ratio = own.seconds / results[reference].seconds
        print(f"| {name} | {spread} | {ratio:.2f} | {own.peak_mb:,.0f} |")
