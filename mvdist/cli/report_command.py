"""The command that writes a model's HTML report."""

from typing import Any

import click

import mvdist
from mvdist.cli.file_options import EPILOG, corpus_or_files, file_options
from mvdist.cli.options import cluster, data_argument, ordered_option, scheduler_option
from mvdist.cli.output import json_option, show


@click.command(epilog=EPILOG)
@click.argument("model")
@data_argument
@click.option(
    "--out", default="report.html", show_default=True, metavar="FILE.html", help="Where to write."
)
@click.option("--version", type=int, help="Of a registry.  [default: the current one]")
@click.option(
    "--held-out", is_flag=True, help="Vouch that the rows are new, where the model cannot tell."
)
@ordered_option
@click.option("--title", help="Of the page.")
@click.option("--overwrite", is_flag=True, help="Replace a file that is not an earlier report.")
@scheduler_option
@file_options
@json_option
def report(
    model: str,
    data: tuple[str, ...],
    out: str,
    version: int | None,
    held_out: bool,
    ordered: bool | None,
    title: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write a page on what holds of MODEL on held-out rows, with plots and tables.

    A registry's version is judged on the rows of CORPUS that retraining held out. If the model may
    have seen the rows, its method is fitted again on folds of them.
    """
    from mvdist.storage.location import Location
    from mvdist.storage.ownership import require

    is_registry = require(Location.of(model), "model", "registry") == "registry"
    fitted = None if is_registry else mvdist.load_model(model, version)
    views = corpus_or_files(data, options, fitted)
    wishes: dict[str, Any] = {"held_out": held_out, "title": title, "overwrite": overwrite}
    wishes["ordered"] = ordered
    with cluster(scheduler):
        if fitted is None:
            finding = mvdist.report_version(model, views, out, version=version, **wishes)
        else:
            finding = mvdist.report(fitted, views, out, **wishes)
    lines = [finding.headline, finding.basis, "", f"Report: {finding.path}"]
    show(finding.to_dict(), lines, as_json)
