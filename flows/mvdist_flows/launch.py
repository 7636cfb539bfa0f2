"""Run or serve a flow from a terminal."""

import logging
import os
import time
from typing import Any
from zoneinfo import ZoneInfo

from httpx import HTTPError, HTTPStatusError
from prefect.client.orchestration import get_client
from prefect.logging import get_logger
from prefect.schedules import Cron, Schedule
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from prefect.utilities.services import ServiceErrorThresholdExceeded

import mvdist
from mvdist_flows import flows
from mvdist_flows.direct import server_is_named

_NEEDS_A_SERVER = (
    "a schedule needs a running Prefect server, and PREFECT_API_URL names none. Start one with "
    "'PREFECT_SERVER_ANALYTICS_ENABLED=false prefect server start', leave it running, and set "
    "PREFECT_API_URL=http://127.0.0.1:4200/api here. Without a server, have cron call 'mvdist run'"
)


def launch(flow: str, job_file: str) -> Any:
    """Run on the configured Prefect server, or on an embedded one that stops with the process."""
    if server_is_named():
        _check_server("start it, or unset that setting to run without one")
    # The caller shows the result or the failure. The server's log has them too.
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_news)
    try:
        return getattr(flows, flow)(os.path.abspath(job_file))
    except flows.NeedsAttention as stopped:
        return stopped.report
    except HTTPError as error:
        raise mvdist.MvdistError(
            f"the Prefect server failed during the run ({type(error).__name__}). What the run had "
            "published stays; run it again when the server is back"
        ) from None


def checked_schedule(cron: str, timezone: str) -> Schedule:
    """The schedule, if it is valid and there is a server to keep it."""
    try:
        ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        raise mvdist.InputError(
            f"there is no time zone {timezone!r}; give one such as UTC or Europe/Oslo"
        ) from None
    try:
        schedule = Cron(cron, timezone=timezone)
    except ValueError:
        raise mvdist.InputError(
            f"{cron!r} is not a cron schedule; give minute, hour, day, month and weekday in "
            "quotes, as in '0 2 * * *'"
        ) from None
    if not server_is_named():
        raise mvdist.InputError(_NEEDS_A_SERVER)
    _check_server("start it with 'prefect server start', or correct that setting")
    return schedule


def serve(job_file: str, schedule: Schedule, name: str) -> None:
    """Run the retrain flow on a schedule, a process for each run, until this one is stopped."""
    while True:
        try:
            flows.retrain.serve(
                name=name,
                schedule=schedule,
                parameters={"job_file": os.path.abspath(job_file)},
                # Runs take turns here. A limit kept by the server can lose its slot for good if
                # the server restarts during a run.
                limit=1,
                entrypoint_type=EntrypointType.MODULE_PATH,
                print_starting_message=False,
            )
            break
        except* (HTTPError, ServiceErrorThresholdExceeded) as errors:
            # Prefect gives up on a server that has been away for a few minutes.
            if errors.subgroup(_is_refusal):
                raise
            get_logger().warning("The Prefect server does not answer; waiting for it")
            time.sleep(get_current_settings().runner.poll_frequency)


def _check_server(remedy: str) -> None:
    try:
        # Not the health check, which a server answers whatever the password.
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)
    except HTTPError as error:
        if isinstance(error, HTTPStatusError) and error.response.status_code in (401, 403):
            raise mvdist.MvdistError(
                "the Prefect server refuses this client; set PREFECT_API_AUTH_STRING, or "
                "PREFECT_API_KEY for Prefect Cloud"
            ) from None
        raise mvdist.MvdistError(
            f"the Prefect server that PREFECT_API_URL names does not answer "
            f"({type(error).__name__}); {remedy}"
        ) from None


def _is_refusal(error: BaseException) -> bool:
    return isinstance(error, HTTPStatusError) and error.response.is_client_error


def _is_news(record: logging.LogRecord) -> bool:
    if record.name == "prefect.flow_runs":
        return False
    of_a_run = record.name in ("prefect.task_runs", "prefect.engine")
    return not (of_a_run and record.levelno >= logging.ERROR)
