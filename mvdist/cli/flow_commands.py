"""mvdist demo and mvdist run: the commands that start a Prefect flow."""

import os
import shlex
from contextlib import chdir
from pathlib import Path
from typing import Any

import click

import mvdist
from mvdist.cli.describe import model_facts, model_lines
from mvdist.cli.output import json_option, notice, show

_DEMO_JOB = """\
corpus: corpus.zarr
method: RidgeCCA
params: {n_components: 5}
registry: models
cluster: {workers: 2}
"""


@click.command()
@click.argument("job")
@json_option
def run(job: str, as_json: bool) -> None:
    """Run the training flow that the YAML file JOB describes."""
    facts = _train(job)
    show(facts, model_lines(facts), as_json)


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
        facts = _train(str(job))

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
        f"  mvdist run {job_file}",
    ]
    show(facts, [*model_lines(facts), *next_steps], as_json)


def _train(job_file: str) -> dict[str, Any]:
    from mvdist.storage.location import Location
    from mvdist_flows.job import read_job

    # The flow checks these too, but only after Prefect's slow start.
    job = read_job(job_file)
    mvdist.make_estimator(job.method, job.params).check(mvdist.open_corpus(job.corpus))
    mvdist.check_registry(job.registry)
    notice("Starting Prefect and the train flow, which can take half a minute")
    from mvdist_flows.launch import launch
    from mvdist_flows.training import train

    version = launch(train, os.path.abspath(job_file))["version"]
    model = mvdist.load_model(job.registry, version)
    return model_facts(model, str(Location.of(job.registry)), version)
