"""Join a Dask cluster, or start a private one."""

import logging
import os
import pkgutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol, Self, runtime_checkable

import dask
from distributed import Client, LocalCluster, Security
from distributed.deploy import SpecCluster

from mvdist.engine.scheduler import timeout_seconds
from mvdist.engine.worker_jobs import replacing_ended_jobs
from mvdist.errors import ClusterError, InputError

_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"
# By Dask's default a worker hands every array back to the system, and faults the next one in anew.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**28}
# A private cluster has no dashboard, and sampling for one takes a few per cent of every core.
_UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


@runtime_checkable
class Cluster(Protocol):
    """What Dask's cluster classes share. Not all of them have one base: Dask Gateway's has none."""

    def scale(self, n: int, /) -> Any: ...

    def get_client(self) -> Client: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *details: Any) -> Any: ...


class _ImpatientClient(Client):
    """Dask's own timeout does not cover the handshake, which a frozen scheduler never answers."""

    def start(self, **options: Any) -> None:
        try:
            super().start(callback_timeout=options["timeout"] + 1, **options)
        except Exception:
            # Left half open, it would hold up the interpreter's exit.
            _close(self)
            raise


@contextmanager
def connect(
    scheduler: str | None = None,
    workers: int | None = None,
    *,
    cluster_class: str | None = None,
    options: Mapping[str, Any] | None = None,
    security: Security | None = None,
) -> Iterator[Client]:
    """Run the passes inside a `with` block on a Dask cluster.

    Parameters
    ----------
    scheduler : str, optional
        The address of a running scheduler, such as "tcp://host:8786". Without one, a cluster is
        started, and stopped on leaving: by default of processes on this machine, on loopback only.
    workers : int, optional
        How many workers to start. By default the cluster chooses.
    cluster_class : str, optional
        The dotted name of the cluster to start, such as "dask_jobqueue.SLURMCluster".
    options : dict, optional
        The arguments of `cluster_class`.
    security : distributed.Security, optional
        The TLS files for a `tls://` address. By default those of Dask's settings.

    Yields
    ------
    distributed.Client
        The connection, which is closed on leaving.

    Raises
    ------
    ClusterError
        If no scheduler answers.
    InputError
        If the arguments name both a running scheduler and a cluster to start.

    Examples
    --------
    >>> with mvdist.connect(workers=2):  # doctest: +SKIP
    ...     model = mvdist.RidgeCCA().fit(mvdist.open_corpus("corpus"))
    """
    if scheduler is not None and (workers is not None or cluster_class is not None):
        raise InputError("give a scheduler's address or a cluster to start, not both")
    if (options and not cluster_class) or (security and not scheduler):
        raise InputError("options go with cluster_class, and security with a scheduler's address")
    patience = timeout_seconds("connect-timeout", "15 seconds")
    with ExitStack() as stack:
        target: str | Cluster
        if cluster_class:
            target = stack.enter_context(_named_cluster(cluster_class, options or {}, workers))
        else:
            target = scheduler or stack.enter_context(_local_cluster(workers))
        try:
            client = _ImpatientClient(
                target, set_as_default=False, timeout=patience, security=security
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(
                f"no Dask scheduler answers at {scheduler or cluster_class} "
                f"({str(error) or 'timed out'}); check the address, which looks like "
                "tcp://host:8786, and for tls:// the certificates"
            ) from error
        stack.callback(_close, client)
        with client.as_current():
            yield client


def find_cluster_class(name: str) -> type[Cluster]:
    """Import a Dask cluster class by its dotted name.

    Parameters
    ----------
    name : str
        Such as "dask_jobqueue.SLURMCluster".

    Returns
    -------
    type
        A subclass of `distributed.deploy.Cluster`.

    Raises
    ------
    InputError
        If the name cannot be imported, or is not that of a cluster class.

    Examples
    --------
    >>> find_cluster_class("distributed.LocalCluster").__name__
    'LocalCluster'
    """
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"cannot import the cluster class {name!r} ({error}); check its name, and install its "
            "package"
        ) from None
    if not (isinstance(found, type) and issubclass(found, Cluster)):
        raise InputError(f"{name!r} is not a Dask cluster class, as dask_jobqueue.SLURMCluster is")
    return found


def _close(client: Client) -> None:
    # A scheduler that does not take its leave must not hide the result, or the first error.
    with suppress(OSError):
        client.close()


@contextmanager
def _named_cluster(name: str, options: Mapping[str, Any], workers: int | None) -> Iterator[Cluster]:
    cluster_class = find_cluster_class(name)
    try:
        cluster = cluster_class(**options)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} does not take these options: {error}") from error
    # Each package has exceptions of its own.
    except Exception as error:
        raise ClusterError(f"{name} did not start: {error}") from error
    with cluster, ExitStack() as stack:
        try:
            if isinstance(cluster, SpecCluster):
                stack.enter_context(replacing_ended_jobs(cluster, workers))
            elif workers is not None:
                # Kubernetes and Dask Gateway look after their own workers.
                cluster.scale(workers)
        except Exception as error:
            raise ClusterError(f"{name} could not start its workers: {error}") from error
        yield cluster


@contextmanager
def _local_cluster(workers: int | None) -> Iterator[LocalCluster]:
    # Dask leaves its workers' settings for BLAS and malloc in the parent's environment.
    before = dict(os.environ)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="mvdist-cluster-") as scratch,
            dask.config.set({f"{_ENVIRONMENT}.{name}": size for name, size in _MALLOC.items()}),
            dask.config.set(_UNWATCHED),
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
        for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", *_MALLOC):
            os.environ.pop(name, None)
            if name in before:
                os.environ[name] = before[name]
