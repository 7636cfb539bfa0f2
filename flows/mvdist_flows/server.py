"""The Prefect server that a flow runs on: the one in the settings, or else an embedded one.

Prefect's own embedded server has no password, and outlives a parent that is killed.
"""

from functools import cache
from threading import Lock
from typing import Any

import httpx
from prefect import Flow
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

import mvdist
from mvdist_flows.server_process import ServerProcess, start_server

_starting = Lock()


class FlowWithServer(Flow[..., Any]):
    """A flow that, if the settings name no server, runs on this process's embedded one."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:  # type: ignore[override]
        settings = get_current_settings()
        if settings.api.url or not settings.server.ephemeral.enabled:
            return super().__call__(*arguments, **keywords)
        with _starting:
            server = _shared_server()
        with temporary_settings(
            {PREFECT_API_URL: server.url, PREFECT_API_AUTH_STRING: server.password}
        ):
            return super().__call__(*arguments, **keywords)


@cache
def _shared_server() -> ServerProcess:
    """Start a server for the rest of this process's life, as each start takes seconds."""
    server = start_server(get_current_settings().to_environment_variables(exclude_unset=True))
    wait_until_ready(server)
    return server


def wait_until_ready(server: ServerProcess) -> None:
    """Return once the server answers, or raise MvdistError if it does not start."""
    settings = get_current_settings()
    seconds = settings.server.ephemeral.startup_timeout_seconds
    try:
        httpx.get(f"{server.url}/health", timeout=seconds, trust_env=False).raise_for_status()
    except httpx.TimeoutException:
        server.process.kill()
        raise mvdist.MvdistError(
            f"the embedded Prefect server did not start in {seconds} s; if the machine is busy, "
            "raise PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"
        ) from None
    except httpx.HTTPError:
        raise mvdist.MvdistError(
            f"the embedded Prefect server did not start ({server.last_error()}); it keeps its "
            f"database in {settings.home}, and PREFECT_HOME can name a new folder"
        ) from None
