"""Run a job's steps in this process alone, when there is no Prefect server to record them."""

import time
from typing import Any

from prefect.settings import get_current_settings

from mvdist_flows.schema import Job
from mvdist_flows.steps import Log, Step, may_pass, steps_of


def server_is_named() -> bool:
    """Whether Prefect's settings, from the environment, a profile or a file, name a server."""
    return bool(get_current_settings().api.url)


def run_directly(flow: str, job_file: str, log: Log) -> Any:
    """Run the steps of the named flow, with the job's retries, and return the last one's result."""
    job, steps = steps_of(flow, job_file)
    return [_run_with_retries(step, job, log) for step in steps][-1]


def _run_with_retries(step: Step, job: Job, log: Log) -> Any:
    for _ in range(job.retries.count):
        try:
            return step.run(job, log)
        except Exception as error:
            if not may_pass(error):
                raise
            log.warning("%s failed, and is tried again: %s", step.activity, error)
            time.sleep(job.retries.delay)
    return step.run(job, log)
