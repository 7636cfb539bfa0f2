"""Real servers on loopback, each in a process group that is ended on leaving."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

_QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(log, module, *arguments, env=None):
    with open(log, "w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=log.parent,
            env=env,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        # pytest shows this if the test has failed.
        print(f"--- {log.name}\n{log.read_text()[-4000:]}")


@contextmanager
def dask_cluster(folder, n_workers, env=None):
    """Yields the scheduler's address, its process and the workers'."""
    file = folder / "scheduler.json"
    shared = [*_QUIET, "--scheduler-file", file]

    def address():
        with suppress(FileNotFoundError, ValueError):
            return json.loads(file.read_text())["address"]

    with ExitStack() as stack:

        def start(name, *arguments):
            log = folder / f"{name}.log"
            return stack.enter_context(running(log, "dask", *arguments, *shared, env=env))

        scheduler = start("scheduler", "scheduler", "--port", 0)
        options = ["--nthreads", 1, "--no-nanny", "--local-directory", folder]
        workers = [start(f"worker{number}", "worker", *options) for number in range(n_workers)]
        yield wait_until(address, "the Dask scheduler"), scheduler, workers


def run_mvdist(*arguments, **options):
    command = [sys.executable, "-m", "mvdist", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
