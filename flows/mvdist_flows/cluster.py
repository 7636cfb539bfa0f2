"""The Dask cluster that a job names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from distributed import Security

import mvdist
from mvdist_flows.schema import Cluster, Tls


@contextmanager
def running_on(cluster: Cluster | None) -> Iterator[str]:
    """Send the passes inside this block to the cluster. Yields where they run, for the log."""
    if cluster is None:
        yield "local threads"
        return
    timeouts = {"worker": cluster.worker_timeout, "scheduler": cluster.scheduler_timeout}
    settings = {
        f"mvdist.{name}-timeout": timeout
        for name, timeout in timeouts.items()
        if timeout is not None
    }
    with (
        dask.config.set(settings),
        mvdist.connect(
            cluster.scheduler,
            cluster.workers,
            cluster_class=cluster.class_name,
            options=cluster.options,
            security=_security(cluster.tls) if cluster.tls else None,
        ) as client,
    ):
        if cluster.scheduler or cluster.class_name:
            yield f"the Dask cluster at {client.scheduler.address}"
        else:
            yield f"{len(client.cluster.workers)} Dask workers"


def _security(tls: Tls) -> Security:
    for key, file in tls.model_dump().items():
        if not os.access(file, os.R_OK):
            raise mvdist.InputError(f"cannot read {file}, which cluster.tls.{key} names")
    return Security(
        require_encryption=True,
        tls_ca_file=tls.ca_file,
        tls_client_cert=tls.cert,
        tls_client_key=tls.key,
    )
