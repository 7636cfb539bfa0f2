"""mvdist demo: a corpus, a flow on two workers and a report, from data that scikit-learn ships."""

import os
import shlex
from contextlib import chdir
from pathlib import Path

import click

import mvdist
from mvdist.cli.flow_commands import run_outcome
from mvdist.cli.imports import slow_imports
from mvdist.cli.output import json_option, notice, show

_JOB = """\
corpus: corpus.zarr
method: RidgeCCA
params: {n_components: 5}
registry: models
report: report.html
cluster: {workers: 2}
"""


@click.command()
@click.option(
    "--out", default="mvdist-demo", show_default=True, metavar="FOLDER", help="Where to work."
)
@json_option
def demo(out: str, as_json: bool) -> None:
    """Learn what the two halves of handwritten digits share, end to end."""
    from mvdist.storage.location import Location
    from mvdist.storage.ownership import claim

    location = Location.of(out)
    if not location.is_local:
        raise click.UsageError("--out must be a folder on this machine.")
    claim(location, "demo")
    folder = Path(location.url)
    notice("Writing the left and right halves of handwritten digits to a corpus")
    facts, lines = run_outcome(_retrain_in(folder), str(folder / "models"))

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


def _retrain_in(folder: Path) -> "mvdist.Retrained":
    """Write the corpus and start the workers while a Prefect server starts, and run the flow."""
    # A Prefect of its own: the demo must not reach or alter the user's server and settings.
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ["PREFECT_HOME"] = str(folder / ".prefect")
    from mvdist_flows.server_process import start_server

    job = folder / "job.yaml"
    # Prefect also reads .env and prefect.toml in the working folder.
    with chdir(folder):
        server = start_server({"PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false"})
        os.environ.update(PREFECT_API_URL=server.url, PREFECT_API_AUTH_STRING=server.password)
        with slow_imports():
            _write_digits(folder / "corpus.zarr")
            # What the flow will need is imported now, since the server takes longer.
            _ = mvdist.RidgeCCA, mvdist.retrain, mvdist.plots.heat_map, mvdist.report_version
            from mvdist_flows.cluster import started_early
            from mvdist_flows.job import read_job
            from mvdist_flows.launch import launch
            from mvdist_flows.server import wait_until_ready

        if not job.exists():
            job.write_text(_JOB)
        notice("Starting a Dask cluster and a Prefect server")
        with started_early(read_job(str(job)).cluster):
            wait_until_ready(server)
            notice("Starting the retrain flow")
            return launch("retrain", str(job))


def _write_digits(corpus: Path) -> None:
    import pandas as pd
    from sklearn.datasets import load_digits

    digits = load_digits(as_frame=True)
    pixels = pd.DataFrame(digits.data).rename_axis("image")
    on_the_left = pixels.columns.str[-1] < "4"
    halves = {"left": pixels.loc[:, on_the_left], "right": pixels.loc[:, ~on_the_left]}
    mvdist.ingest(corpus, halves, digits.target.to_numpy(), block_rows=256)
