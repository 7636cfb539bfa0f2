"""A job's steps as Prefect tasks, with retries and a progress artifact."""

from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from mvdist_flows.progress import shown_progress
from mvdist_flows.schema import Job
from mvdist_flows.steps import Step, may_pass, steps_of


def run_as_tasks(flow: str, job_file: str) -> Any:
    """Run the steps of the named flow within a flow run, and return the last one's result."""
    job, steps = steps_of(flow, job_file)
    return [_run_as_task(step, job) for step in steps][-1]


def _run_as_task(step: Step, job: Job) -> Any:
    @task(
        name=step.name,
        task_run_name=step.name,
        # The default policy could answer from a cache for a corpus that has grown since.
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=job.retries.count,
        retry_delay_seconds=job.retries.delay,
        retry_condition_fn=lambda task, task_run, state: may_pass(state.data),
    )
    def run() -> Any:
        with shown_progress(step.activity):
            return step.run(job, get_run_logger())

    return run()
