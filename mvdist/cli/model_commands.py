"""mvdist fit and mvdist transform"""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

import mvdist
from mvdist.cli.describe import model_facts, model_lines
from mvdist.cli.file_options import EPILOG, corpus_or_files, file_options
from mvdist.cli.output import json_option, show
from mvdist.methods import METHODS

data_argument = click.argument("data", nargs=-1, required=True, metavar="CORPUS|NAME=FILE...")
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead of local threads."
)


@click.command(epilog=EPILOG)
@data_argument
@click.option("--out", required=True, metavar="MODEL", help="The folder to save the model in.")
@click.option(
    "--method",
    help=f"One of {', '.join(METHODS)}.  [default: RidgeCCA, or GCCA for more than two views]",
)
@click.option("-k", "--n-components", type=int, help="How many components.  [default: 2]")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A parameter of the method, such as shrinkage=0.1 or 'scale=[true, false]'. Repeatable.",
)
@scheduler_option
@file_options
@json_option
def fit(
    data: tuple[str, ...],
    out: str,
    method: str | None,
    n_components: int | None,
    settings: tuple[str, ...],
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a model to CORPUS, or to files, and save it."""
    from mvdist.storage.location import Location
    from mvdist.storage.ownership import check_writable

    params = dict(map(_setting, settings))
    if n_components is not None and params.setdefault("n_components", n_components) != n_components:
        raise click.UsageError("-k and --set n_components disagree.")
    target = Location.of(out)
    check_writable(target, "model")
    views = corpus_or_files(data, options)
    model = mvdist.make_estimator(
        method or ("GCCA" if len(views.views) - bool(params.get("confounds")) > 2 else "RidgeCCA"),
        params,
    )
    with cluster(scheduler):
        model.fit(views)
    model.save(out)
    facts = model_facts(model, str(target))
    show(facts, model_lines(facts), as_json)


@click.command(epilog=EPILOG)
@click.argument("model")
@data_argument
@click.option(
    "--out",
    metavar="PATH",
    help="A path that ends in .parquet, .zarr or .csv.  [default: CSV on standard output]",
)
@click.option("--overwrite", is_flag=True, help="Replace the CSV file at PATH.")
@scheduler_option
@file_options
@json_option
def transform(
    model: str,
    data: tuple[str, ...],
    out: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write MODEL's scores for the rows of CORPUS or of files, with their ids."""
    from mvdist.models.score_files import score_table
    from mvdist.storage.location import Location

    if out is None and (as_json or scheduler):
        raise click.UsageError("--json and --scheduler need --out.")
    fitted, views = mvdist.load_model(model), corpus_or_files(data, options)
    scorer = fitted._scorer(views)
    if out is None:
        score_table(views, scorer).stream_csv(sys.stdout.buffer)
        return
    with cluster(scheduler):
        fitted.write_scores(views, out, overwrite=overwrite)
    path, names = str(Location.of(out)), list(scorer.maps)
    facts = {
        "path": path,
        "n_rows": len(views),
        "views": names,
        "n_components": scorer.n_components,
    }
    show(
        facts, [f"Wrote the scores of {len(views):,} rows ({', '.join(names)}) to {path}"], as_json
    )


def cluster(scheduler: str | None) -> AbstractContextManager[Any]:
    return mvdist.connect(scheduler) if scheduler else nullcontext()


def _setting(text: str) -> tuple[str, Any]:
    from ruamel.yaml import YAML, YAMLError

    name, equals, value = text.partition("=")
    if not equals:
        raise click.UsageError(f"--set takes NAME=VALUE, got {text!r}.")
    try:
        # YAML 1.2, in which 1e-3 is a number.
        return name.strip(), YAML(typ="safe").load(value)
    except (YAMLError, ValueError):
        raise click.UsageError(f"--set cannot read the value in {text!r}.") from None
