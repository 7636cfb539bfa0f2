"""The Dask cluster that a job names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import dask
from distributed import Client, Security

import mvdist
from mvdist_flows.schema import Cluster, Tls

# The cluster that `started_early` keeps running, and where that is.
_early: ContextVar[tuple[Cluster | None, str]] = ContextVar("early", default=(None, ""))


@contextmanager
def running_on(cluster: Cluster | None) -> Iterator[str]:
    """Send the passes inside this block to the cluster. Yields where they run, for the log."""
    if cluster is None:
        yield "local threads"
        return
    if cluster == _early.get()[0]:
        yield _early.get()[1]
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


@contextmanager
def started_early(cluster: Cluster | None) -> Iterator[None]:
    """Start the cluster now, for the steps inside this block that name it.

    Its workers also import mvdist, so a caller with something else to wait for saves that time.
    """
    with running_on(cluster) as where:
        if cluster is not None:
            Client.current().run(_import_mvdist)
        token = _early.set((cluster, where))
        try:
            yield
        finally:
            _early.reset(token)


def _import_mvdist() -> None:
    _ = mvdist.RidgeCCA, mvdist.retrain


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
