"""mvdist run and serve: the commands that run a job file."""

import logging
import re
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zlib import crc32

import click

import mvdist
from mvdist.cli.describe import model_facts, model_lines
from mvdist.cli.imports import slow_imports
from mvdist.cli.output import json_option, notice, show

_NEEDS_ATTENTION = 3


@click.command()
@click.argument("job")
@click.option(
    "--flow",
    type=click.Choice(["retrain", "train", "ingest", "transform"]),
    default="retrain",
    show_default=True,
    help="train is retrain with new landmarks.",
)
@json_option
def run(job: str, flow: str, as_json: bool) -> int:
    """Run the job in the YAML file JOB once.

    If Prefect's settings name a server, this is a flow run on it. The exit status is 3 if a
    segment is held back, the candidate is rejected, or the gate could not check.
    """
    with slow_imports():
        registry = _check(job, fits=flow in ("retrain", "train"))
        from mvdist_flows.direct import run_directly, server_is_named

    if server_is_named():
        with slow_imports():
            from mvdist_flows.launch import launch

        result = launch(flow, job)
    else:
        result = run_directly(flow, job, _notice_log())
    if isinstance(result, dict):
        line = ", ".join(f"{name.removeprefix('n_')} {count:,}" for name, count in result.items())
        show(result, [f"{'Rows' if flow == 'ingest' else 'Scores written'}: {line}"], as_json)
        return 0
    show(*run_outcome(result, registry), as_json)
    return _NEEDS_ATTENTION if result.needs_attention else 0


@click.command()
@click.argument("job")
@click.option("--cron", required=True, metavar="SCHEDULE", help='When to run, as in "0 2 * * *".')
@click.option("--timezone", default="UTC", show_default=True, help="Of the schedule.")
@click.option("--name", help="Of the Prefect deployment.  [default: from JOB's name and path]")
def serve(job: str, cron: str, timezone: str, name: str | None) -> None:
    """Retrain JOB on a schedule, on this machine, until stopped.

    It needs a running Prefect server, which PREFECT_API_URL names.
    """
    _check(job)
    from mvdist_flows import launch

    schedule = launch.checked_schedule(cron, timezone)
    # Two jobs with the same file name must not take over each other's deployment.
    path = Path(job).absolute()
    name = name or f"{re.sub(r'[^A-Za-z0-9]+', '-', path.stem)}-{crc32(bytes(path)):08x}"
    deployment = shlex.quote(f"retrain/{name}")
    notice(
        f"Serving the deployment {deployment} at '{cron}' ({timezone}). Runs start only while this "
        f"command is running. For one now: prefect deployment run {deployment}"
    )
    launch.serve(job, schedule, name)


def _check(job_file: str, fits: bool = True) -> str:
    """Check a job before Prefect's slow start, and return the path of its registry."""
    from mvdist_flows.job import read_job

    job = read_job(job_file)
    if fits and job.corpus and not job.sources:
        mvdist.make_estimator(job.method, job.params).check(mvdist.open_corpus(job.corpus))
    mvdist.check_registry(job.registry)
    return job.registry


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(("Note: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def _notice_log() -> logging.Logger:
    """A log whose lines go to standard error, as every command's notices do."""
    log = logging.Logger("mvdist run")
    log.addHandler(_Notices())
    return log


def run_outcome(report: "mvdist.Retrained", registry: str) -> tuple[dict[str, Any], list[str]]:
    """The report, after the current model if this run made it."""
    facts = {"version": report.current} | asdict(report)
    lines = [report.headline, *report.details()]
    for advice, commands in report.remedies():
        lines += ["", advice, *(f"  {command}" for command in commands)]
    if report.outcome == "promoted":
        model = mvdist.load_model(registry, report.current)
        described = model_facts(model, report.registry, report.current)
        return described | facts, [*model_lines(described), "", *lines]
    return facts, lines
