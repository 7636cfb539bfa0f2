"""The flows. Each takes the path of a job file, and reads it afresh in every run."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

import mvdist
from mvdist_flows.artifacts import record_run
from mvdist_flows.server import FlowWithServer
from mvdist_flows.tasks import run_as_tasks


class NeedsAttention(mvdist.MvdistError):
    """The run finished, but quarantined a segment, rejected the candidate or could not check it."""

    def __init__(self, report: mvdist.Retrained) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return self.report.headline


def _run_name() -> str:
    return f"{Path(flow_run.parameters['job_file']).stem} {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"


def _flow(function: Callable[[str], Any]) -> FlowWithServer:
    return FlowWithServer(function, flow_run_name=_run_name, persist_result=False)


@_flow
def ingest(job_file: str) -> dict[str, int]:
    """Add the job's new source files to its corpus."""
    return run_as_tasks("ingest", job_file)


@_flow
def retrain(job_file: str) -> Any:
    """Ingest new files, check them, update the model, and promote it if it passes the gate."""
    return _update("retrain", job_file)


@_flow
def train(job_file: str) -> Any:
    """Ingest, check, fit and promote as retrain does, with new landmarks for a kernel model."""
    return _update("train", job_file)


@_flow
def transform(job_file: str) -> dict[str, int]:
    """Write the current model's scores, its vectors or both, for every row of the corpus."""
    return run_as_tasks("transform", job_file)


def _update(flow: str, job_file: str) -> Any:
    report, log = run_as_tasks(flow, job_file), get_run_logger()
    record_run(report, Path(job_file).stem)
    for line in (report.headline, *report.details()):
        log.info("%s", line)
    for advice, commands in report.remedies():
        log.warning("%s\n%s", advice, "\n".join(commands))
    # A failed state is what alerts look for. Its name says that no code failed.
    if report.needs_attention:
        name = (
            "Held" if report.held else "Rejected" if report.outcome == "rejected" else "Unchecked"
        )
        return Failed(name=name, message=report.headline, data=NeedsAttention(report))
    return Completed(name=report.outcome.title(), message=report.headline, data=report)
