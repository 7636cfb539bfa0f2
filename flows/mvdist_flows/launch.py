"""Run a flow from a terminal."""

import logging
from collections.abc import Callable
from typing import Any

from prefect.client.orchestration import get_client
from prefect.settings import get_current_settings

import mvdist


def launch(flow: Callable[..., Any], *arguments: Any) -> Any:
    """Run on the configured Prefect server, or on an embedded one that stops with the process."""
    if get_current_settings().api.url:
        _check_server()
    # A failure is raised to the caller, so the console need not repeat it. The server's log has it.
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_not_a_failed_run)
    return flow(*arguments)


def _check_server() -> None:
    with get_client(sync_client=True) as client:
        error = client.api_healthcheck()
    if error is not None:
        raise mvdist.MvdistError(
            f"the Prefect server that PREFECT_API_URL names does not answer ({error}); start it, "
            "or unset that setting to use an embedded one"
        )


def _is_not_a_failed_run(record: logging.LogRecord) -> bool:
    of_a_run = record.name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine")
    return not (of_a_run and record.levelno >= logging.ERROR)
