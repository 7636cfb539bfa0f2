"""The commands that apply a saved model to rows: match, predict, evaluate and export."""

import json
import sys
import warnings
from typing import Any

import click

import mvdist
from mvdist.cli.file_options import EPILOG, corpora_or_files, corpus_or_files, file_options
from mvdist.cli.options import (
    cluster,
    data_argument,
    ordered_option,
    overwrite_option,
    scheduler_option,
)
from mvdist.cli.output import json_option, show
from mvdist.cli.table_output import out_option, write_table
from mvdist.errors import MvdistWarning

_similarity_option = click.option(
    "--similarity",
    default="auto",
    help="weighted, distance or cosine.  [default: by how many components count]",
)
_hubs_option = click.option(
    "--hubs", is_flag=True, help="Mark down rows that many queries are near."
)


@click.command(epilog=EPILOG)
@click.argument("model")
@data_argument
@click.option("--source", metavar="VIEW", help="The queries' view.  [default: the first of two]")
@click.option("--target", metavar="VIEW", help="The view to search.")
@click.option("-k", default=10, show_default=True, help="How many matches a row gets.")
@click.option(
    "--gallery",
    multiple=True,
    metavar="CORPUS|NAME=FILE",
    help="Search these rows instead. Files that are given apart may differ in length.",
)
@click.option(
    "--unpaired",
    is_flag=True,
    help="Propose partners: match the rows that lack the target with those that lack the source.",
)
@click.option("--unpaired-queries", is_flag=True, help="Match the former with every row.")
@_similarity_option
@_hubs_option
@out_option
@overwrite_option
@scheduler_option
@file_options
@json_option
def match(
    model: str,
    data: tuple[str, ...],
    source: str | None,
    target: str | None,
    k: int,
    gallery: tuple[str, ...],
    unpaired: bool,
    unpaired_queries: bool,
    similarity: str,
    hubs: bool,
    out: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """For each row of one view, write the most similar rows of another."""
    from mvdist.model.tables import stream_frames, write_frames
    from mvdist.retrieval.matching import Matching
    from mvdist.storage.location import Location

    if out is None and as_json:
        raise click.UsageError("--json needs --out.")
    estimator = mvdist.load_model(model)
    views, searched = corpora_or_files([data, gallery], options, estimator)
    with cluster(scheduler):
        matching = Matching.of(
            estimator,
            views,
            searched,
            source,
            target,
            k=k,
            similarity=similarity,
            hubs=hubs,
            unpaired="queries" if unpaired_queries else unpaired,
        )
        if out is None:
            stream_frames(matching.tables(), sys.stdout.buffer)
            return
        write_frames(matching.tables(), Location.of(out), "matches", overwrite)
    facts = {
        "path": str(Location.of(out)),
        "source": matching.source.view,
        "target": matching.target.view,
        "k": k,
        "similarity": matching.similarity.kind,
    }
    line = "Wrote each {source} row's best {k} of {target}, by {similarity} similarity, to {path}"
    show(facts, [line.format(**facts)], as_json)


@click.command(epilog=EPILOG)
@click.argument("model")
@data_argument
@click.option("--target", help="The view to predict.  [default: the one that is not given]")
@out_option
@overwrite_option
@scheduler_option
@file_options
@json_option
def predict(
    model: str,
    data: tuple[str, ...],
    target: str | None,
    out: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write MODEL's classes, clusters, flags or predicted view for CORPUS or files, by id."""
    from mvdist.model.prediction import predicted_view_table

    estimator = mvdist.load_model(model)
    views = estimator.fitted_.as_corpus(corpus_or_files(data, options, estimator))
    if estimator.tags.predicts_views:
        table = predicted_view_table(estimator.fitted_, views, target)
    elif target is None:
        table = estimator.fitted_.predictions(views)
    else:
        raise click.UsageError(f"{type(estimator).__name__} predicts no view; leave out --target.")
    write_table(table, "the predictions", out, overwrite, scheduler, as_json)


@click.command(epilog=EPILOG)
@click.argument("model")
@data_argument
@click.option(
    "-k",
    multiple=True,
    default=(1, 5, 10),
    help="A rank for recall. Repeatable.  [default: 1 5 10]",
)
@_similarity_option
@_hubs_option
@click.option("--queries", default=10_000, show_default=True, help="The most queries to sample.")
@ordered_option
@click.option("--out", metavar="PATH", help="Also write the result to a .json file.")
@overwrite_option
@scheduler_option
@file_options
@json_option
def evaluate(
    model: str,
    data: tuple[str, ...],
    k: tuple[int, ...],
    similarity: str,
    hubs: bool,
    queries: int,
    ordered: bool | None,
    out: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure MODEL on the rows of CORPUS or of files, beside chance."""
    from mvdist.model.tables import check_target, write_whole
    from mvdist.storage.location import Location

    if out is not None:
        check_target(Location.of(out), "scores", ["json"], overwrite)
    estimator = mvdist.load_model(model)
    views = corpus_or_files(data, options, estimator)
    with cluster(scheduler), warnings.catch_warnings():
        # The result opens with the same words.
        warnings.filterwarnings("ignore", ".*in the training set", MvdistWarning)
        result = mvdist.evaluate(
            estimator,
            views,
            ordered=ordered,
            k=k,
            similarity=similarity,
            hubs=hubs,
            n_queries=queries,
        )
    facts = result.to_dict()
    if out is not None:
        text = json.dumps(facts, indent=2).encode()
        write_whole(Location.of(out), "scores", {"json": lambda file: file.write(text)}, overwrite)
    show(facts, repr(result).split("\n"), as_json)


@click.command()
@click.argument("model")
@click.option("--out", required=True, metavar="PATH", help="A path that ends in .npz.")
@click.option("--scores", is_flag=True, help="Give transform's scores, without match's weights.")
@click.option("--target", help="Give the prediction of this view from the others.")
@click.option("--version", type=int, help="Of a registry.  [default: the current one]")
@overwrite_option
@json_option
def export(
    model: str,
    out: str,
    scores: bool,
    target: str | None,
    version: int | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Write a linear MODEL as a mean and a matrix for each view."""
    estimator = mvdist.load_model(model, version)
    arrays = mvdist.export_linear(
        estimator, out, weighted=not scores, target=target, overwrite=overwrite
    )
    show({"path": out, "arrays": list(arrays)}, [f"Wrote {', '.join(arrays)} to {out}"], as_json)
