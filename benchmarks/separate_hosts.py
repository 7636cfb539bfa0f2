"""A fit whose client, scheduler, workers and S3 server each have a network namespace of their own.

    sudo python benchmarks/separate_hosts.py [--rows 131072] [--megabits 1500]

It needs Linux, iproute2 and the `test` extra. It reports the bytes that reach each host, a fit in
which a worker's link is cut, and how far reads overlap with products when the store's link is slow.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from stored_views import COMPONENTS, KINDS, write

HOSTS = {
    name: f"10.99.0.{number}"
    for number, name in enumerate(("store", "scheduler", "one", "two", "client"), 1)
}
ADDRESS, URL = f"tcp://{HOSTS['scheduler']}:8786", "s3://bucket/corpus"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": f"http://{HOSTS['store']}:5000",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "15s",
    "OPENBLAS_NUM_THREADS": "1",
    "no_proxy": "*",
}


def ip(*words: object) -> str:
    return subprocess.check_output(["ip", *map(str, words)], text=True)


@contextmanager
def network(prefix: str) -> Iterator[None]:
    """The switch has a namespace too, so the machine's own network is left alone."""
    switch = f"{prefix}switch"
    with ExitStack() as stack:
        for name in ("switch", *HOSTS):
            ip("netns", "add", prefix + name)
            stack.callback(ip, "netns", "delete", prefix + name)
        ip("-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        for name, address in HOSTS.items():
            ip(
                "-n",
                switch,
                "link",
                "add",
                "name",
                name,
                "type",
                "veth",
                "peer",
                "eth0",
                "netns",
                prefix + name,
            )
            ip("-n", switch, "link", "set", "dev", name, "master", "bridge0", "up")
            ip("-n", prefix + name, "address", "add", f"{address}/24", "dev", "eth0")
            for device in ("eth0", "lo"):
                ip("-n", prefix + name, "link", "set", device, "up")
        yield


def on(host: str, *arguments: object) -> list[str]:
    return ["ip", "netns", "exec", host, sys.executable, *map(str, arguments)]


def serve(prefix: str, scratch: str, arguments: list[str]) -> None:
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [
        "dask",
        "worker",
        ADDRESS,
        "--nthreads",
        1,
        "--no-nanny",
        "--local-directory",
        scratch,
    ]
    services = {
        "store": ["moto.server", "--port", 5000],
        "scheduler": ["dask", "scheduler", *quiet],
        "one": worker + quiet,
        "two": worker + quiet,
    }
    options = {"env": os.environ | ENVIRONMENT}
    with network(prefix), ExitStack() as stack:
        for name, words in services.items():
            log = stack.enter_context(open(Path(scratch, f"{name}.log"), "w"))
            command = on(prefix + name, "-m", *words, "--host", HOSTS[name])
            process = stack.enter_context(
                subprocess.Popen(command, stdout=log, stderr=log, **options)
            )
            stack.callback(process.kill)
        client = on(prefix + "client", __file__, *arguments, "--client", prefix, scratch)
        subprocess.run(client, check=True, **options)


def received(prefix: str) -> np.ndarray:
    links = (
        json.loads(ip("-n", prefix + name, "-s", "-j", "link", "show", "eth0")) for name in HOSTS
    )
    return np.array([link[0]["stats64"]["rx"]["bytes"] for link in links]) / 1e6


def timed(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def as_client(prefix: str, scratch: str, n_rows: int, megabits: int) -> None:
    import dask
    import s3fs

    import mvdist
    from mvdist.engine.passes import map_parts

    write(path := Path(scratch, "corpus"), KINDS["gaussian"], n_rows, 4096)
    s3fs.S3FileSystem().mkdir("bucket")
    s3fs.S3FileSystem().put(str(path), URL, recursive=True)
    local, remote = mvdist.open_corpus(path), mvdist.open_corpus(URL)
    expected = mvdist.CCA(COMPONENTS).fit(local)

    def fit(corpus: mvdist.Corpus) -> float:
        model = mvdist.CCA(COMPONENTS).fit(corpus)
        return max(
            np.abs(weights - expected.weights_[view]).max()
            for view, weights in model.weights_.items()
        )

    def cut(title: str, done: int, total: int) -> None:
        if done >= total / 4 and once.acquire(blocking=False):
            ip("-n", f"{prefix}switch", "link", "set", "dev", "two", "down")
            print(f"Cut a worker off after {done:,} of {total:,} rows.")

    once = threading.Lock()
    with dask.config.set({"mvdist.connect-timeout": "60s"}), mvdist.connect(ADDRESS) as client:
        client.wait_for_workers(2, 120)
        before, gap = received(prefix), fit(remote)
        sizes = ", ".join(map("{} {:,.0f}".format, HOSTS, received(prefix) - before))
        print(f"The rows take {n_rows * 4096 / 1e6:,.0f} MB. MB received: {sizes}.")
        print(f"Weights differ from a local fit's by {gap:.1e}.")
        with mvdist.watch_progress(cut):
            gap = fit(remote)
        print(f"Weights differ by {gap:.1e}. Workers left: {len(client.nthreads())}.")

        shaping = f"qdisc add dev eth0 root tbf rate {megabits}mbit burst 1mb latency 100ms"
        subprocess.run(["tc", "-n", f"{prefix}store", *shaping.split()], check=True)
        views = list(remote.views)
        works = {
            "reads alone": lambda: map_parts(
                remote, views, lambda _, blocks: sum(map(len, blocks)), ""
            ),
            "a fit from the page cache": lambda: fit(local),
            "a fit from the store": lambda: fit(remote),
        }
        seconds = np.median([list(map(timed, works.values())) for _ in range(3)], axis=0)
        times = ", ".join(map("{} {:.2f} s".format, works, seconds))
        print(f"One worker, {megabits:,} Mbit/s: {times}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=131_072)
    parser.add_argument("--megabits", type=int, default=1500)
    parser.add_argument("--client", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.client:
        as_client(*options.client, options.rows, options.megabits)
        return
    with tempfile.TemporaryDirectory() as scratch:
        serve(f"mvdist{os.getpid()}-", scratch, sys.argv[1:])


if __name__ == "__main__":
    main()
