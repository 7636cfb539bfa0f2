"""The Prefect server that a flow runs on: the one in the settings, or else an embedded one.

Prefect's own embedded server has no password, and outlives a parent that is killed.
"""

import atexit
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import IO, Any

import httpx
from prefect import Flow
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

import mvdist

_STOP_SECONDS = 5
_starting = Lock()


class FlowWithServer(Flow[..., Any]):
    """A flow that, if the settings name no server, runs on this process's embedded one."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:  # type: ignore[override]
        settings = get_current_settings()
        if settings.api.url or not settings.server.ephemeral.enabled:
            return super().__call__(*arguments, **keywords)
        with _starting:
            url, password = _shared_server()
        with temporary_settings({PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: password}):
            return super().__call__(*arguments, **keywords)


@cache
def _shared_server() -> tuple[str, str]:
    """Start a server for the rest of this process's life, as each start takes seconds."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(_embedded_server())


@contextmanager
def _embedded_server() -> Iterator[tuple[str, str]]:
    """Yield the API's URL and password, or raise MvdistError if the server does not start."""
    password = f"mvdist:{secrets.token_hex(16)}"
    settings = get_current_settings().to_environment_variables(exclude_unset=True)
    environment = os.environ | settings | {"PREFECT_SERVER_API_AUTH_STRING": password}
    # -P keeps the working folder's files from being imported.
    command = [sys.executable, "-P", str(Path(__file__).with_name("embedded_server.py"))]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, env=environment, start_new_session=True
        ) as process,
    ):
        try:
            yield _api_url_when_ready(process, log), password
        finally:
            assert process.stdin is not None
            process.stdin.close()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def _api_url_when_ready(process: subprocess.Popen[bytes], log: IO[bytes]) -> str:
    assert process.stdout is not None
    seconds = get_current_settings().server.ephemeral.startup_timeout_seconds
    try:
        url = f"http://127.0.0.1:{int(process.stdout.readline())}/api"
        # The request waits in the port's queue until the server is ready, or has ended.
        httpx.get(f"{url}/health", timeout=seconds, trust_env=False).raise_for_status()
    except httpx.TimeoutException:
        process.kill()
        raise mvdist.MvdistError(
            f"the embedded Prefect server did not start in {seconds} s; if the machine is busy, "
            "raise PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"
        ) from None
    except (ValueError, httpx.HTTPError):
        raise mvdist.MvdistError(
            f"the embedded Prefect server did not start ({_last_error(process, log)}); it keeps "
            f"its database in {get_current_settings().home}, and PREFECT_HOME can name a new folder"
        ) from None
    return url


def _last_error(process: subprocess.Popen[bytes], log: IO[bytes]) -> str:
    """Return the line that names the exception in the log of a server that has failed."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_SECONDS)
    log.seek(0)
    lines = log.read().decode(errors="replace").splitlines()
    errors = [line for line in lines if line.partition(":")[0].endswith(("Error", "Exception"))]
    return errors[-1] if errors else f"its exit status is {process.poll()}"
