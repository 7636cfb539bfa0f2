"""Join a Dask cluster, or start a private one."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from distributed import Client, LocalCluster

from mvdist.errors import ClusterError, InputError

_CONNECT_SECONDS = 15


@contextmanager
def connect(scheduler: str | None = None, workers: int | None = None) -> Iterator[Client]:
    """Run the passes inside this block on a cluster.

    Parameters
    ----------
    scheduler : the address of a running Dask scheduler. Without one, a cluster of processes is
        started on this machine, listening on loopback only, and stopped on leaving.
    workers : how many processes to start; by default Dask chooses from the cores
    """
    if scheduler is not None and workers is not None:
        raise InputError("give a scheduler's address or a number of workers, not both")
    with ExitStack() as stack:
        target = scheduler or stack.enter_context(_local_cluster(workers))
        try:
            client = Client(target, set_as_default=False, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(
                f"no Dask scheduler answers at {scheduler} ({error}); check the address, which "
                "looks like tcp://host:8786"
            ) from error
        stack.callback(client.close)
        with client.as_current():
            yield client


@contextmanager
def _local_cluster(workers: int | None) -> Iterator[LocalCluster]:
    # Dask leaves its workers' one-thread BLAS settings in the parent's environment.
    before = dict(os.environ)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="mvdist-cluster-") as scratch,
            LocalCluster(
                n_workers=workers,
                processes=True,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                local_directory=scratch,
                silence_logs=logging.ERROR,
            ) as cluster,
        ):
            yield cluster
    finally:
        for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.pop(name, None)
            if name in before:
                os.environ[name] = before[name]
