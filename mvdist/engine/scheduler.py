"""Calls to a Dask scheduler, each with a deadline."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client

from mvdist.errors import ClusterError, InputError

_RETRY_SECONDS = 0.1


def ask_scheduler(client: Client, question: str, **arguments: Any) -> Any:
    """Return the answer of the scheduler's handler of this name, such as "identity"."""
    if client.scheduler is None:
        raise lost_scheduler()
    handler = getattr(client.scheduler, question)
    return call_with_deadline(client, partial(client.sync, handler, **arguments))


def call_with_deadline(client: Client, call: Callable[..., Any]) -> Any:
    """Return `call(callback_timeout=seconds)`, a method of the client, or raise ClusterError.

    Left to itself, Dask would wait for ever on a scheduler that is frozen or cut off.
    """
    timeout, scheduler = timeout_seconds("scheduler-timeout"), client.scheduler
    deadline = time.monotonic() + timeout
    while client.status == "running" and scheduler is not None:
        left = deadline - time.monotonic()
        if left <= 0:
            raise ClusterError(
                f"the Dask scheduler at {scheduler.address} has not answered for {timeout:g} s; "
                "restart it, or raise the Dask setting mvdist.scheduler-timeout"
            )
        try:
            return call(callback_timeout=left)
        except (OSError, RuntimeError, asyncio.CancelledError):
            # A busy scheduler can miss the shorter deadline of a new connection.
            time.sleep(_RETRY_SECONDS)
    raise lost_scheduler()


def lost_scheduler() -> ClusterError:
    return ClusterError(
        "the connection to the Dask scheduler was lost; check that it is running, and its log"
    )


def timeout_seconds(setting: str, default: str = "2 minutes") -> float:
    """Return the Dask setting `mvdist.<setting>` in seconds, or raise InputError."""
    duration = dask.config.get(f"mvdist.{setting}", default)
    try:
        return float(parse_timedelta(duration))
    except (KeyError, ValueError, IndexError, TypeError):
        raise InputError(
            f"the Dask setting mvdist.{setting} must be a duration such as 30s, 10m or 2h, got "
            f"{duration!r}"
        ) from None
