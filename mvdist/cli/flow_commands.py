"""mvdist demo, run and serve: the commands that start a Prefect flow."""

import os
import re
import shlex
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zlib import crc32

import click

import mvdist
from mvdist.cli.describe import model_facts, model_lines
from mvdist.cli.output import json_option, notice, show

_NEEDS_ATTENTION = 3
_DEMO_JOB = """\
corpus: corpus.zarr
method: RidgeCCA
params: {n_components: 5}
registry: models
report: report.html
cluster: {workers: 2}
"""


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
    """Run a flow on the YAML file JOB.

    The exit status is 3 if a segment is held back, the candidate is rejected, or the gate could
    not check.
    """
    result, registry = _launch(flow, job)
    if isinstance(result, dict):
        line = ", ".join(f"{name.removeprefix('n_')} {count:,}" for name, count in result.items())
        show(result, [f"{'Rows' if flow == 'ingest' else 'Scores written'}: {line}"], as_json)
        return 0
    show(*_outcome(result, registry), as_json)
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


@click.command()
@click.option(
    "--out", default="mvdist-demo", show_default=True, metavar="FOLDER", help="Where to work."
)
@json_option
def demo(out: str, as_json: bool) -> None:
    """Learn what the two halves of handwritten digits share, end to end."""
    import pandas as pd
    from sklearn.datasets import load_digits

    from mvdist.storage.location import Location
    from mvdist.storage.ownership import claim

    location = Location.of(out)
    if not location.is_local:
        raise click.UsageError("--out must be a folder on this machine.")
    claim(location, "demo")
    folder = Path(location.url)
    digits = load_digits(as_frame=True)
    pixels = pd.DataFrame(digits.data).rename_axis("image")
    on_the_left = pixels.columns.str[-1] < "4"
    halves = {"left": pixels.loc[:, on_the_left], "right": pixels.loc[:, ~on_the_left]}
    notice(f"Writing the left and right halves of {len(pixels):,} handwritten digits to a corpus")
    mvdist.ingest(folder / "corpus.zarr", halves, digits.target.to_numpy(), block_rows=256)
    job = folder / "job.yaml"
    if not job.exists():
        job.write_text(_DEMO_JOB)
    # A Prefect of its own: the demo must not reach or alter the user's server and settings.
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ["PREFECT_HOME"] = str(folder / ".prefect")
    # Prefect also reads .env and prefect.toml in the working folder.
    with chdir(folder):
        facts, lines = _outcome(*_launch("retrain", str(job)))

    corpus, models, kernel, scores, job_file = (
        shlex.quote(os.path.join(out, name))
        for name in ("corpus.zarr", "models", "kernel-model", "scores.parquet", "job.yaml")
    )
    next_steps = [
        "",
        "Try next:",
        f"  mvdist info {corpus}",
        f"  mvdist fit {corpus} --method KernelCCA -k 5 --out {kernel}",
        f"  mvdist transform {models} {corpus} --out {scores}",
        f"  mvdist models list {models}",
        f"  mvdist run {job_file}",
    ]
    show(facts, [*lines, *next_steps], as_json)


def _check(job_file: str, fits: bool = True) -> str:
    """Check a job before Prefect's slow start, and return the path of its registry."""
    from mvdist_flows.job import read_job

    job = read_job(job_file)
    if fits and job.corpus and not job.sources:
        mvdist.make_estimator(job.method, job.params).check(mvdist.open_corpus(job.corpus))
    mvdist.check_registry(job.registry)
    return job.registry


def _launch(flow: str, job_file: str) -> tuple[Any, str]:
    registry = _check(job_file, fits=flow in ("retrain", "train"))
    notice(f"Starting Prefect and the {flow} flow, which can take half a minute")
    from mvdist_flows.launch import launch

    return launch(flow, job_file), registry


def _outcome(report: "mvdist.Retrained", registry: str) -> tuple[dict[str, Any], list[str]]:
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
