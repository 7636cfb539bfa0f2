"""The commands that fit a model and write its scores or vectors: fit, transform and embed."""

import sys
from typing import Any

import click

import mvdist
from mvdist.cli.describe import model_facts, model_lines
from mvdist.cli.file_options import EPILOG, corpus_or_files, file_options
from mvdist.cli.options import (
    cluster,
    data_argument,
    default_method,
    estimator_options,
    given_params,
    ordered_option,
    overwrite_option,
    scheduler_option,
)
from mvdist.cli.output import json_option, show
from mvdist.errors import InputError
from mvdist.methods import METHODS


@click.command(epilog=EPILOG)
@data_argument
@click.option("--out", required=True, metavar="MODEL", help="The folder to save the model in.")
@estimator_options(METHODS, "auto, if the method has it")
@ordered_option
@scheduler_option
@file_options
@json_option
def fit(
    data: tuple[str, ...],
    out: str,
    method: str | None,
    n_components: int | str | None,
    settings: tuple[str, ...],
    ordered: bool | None,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a model to CORPUS, or to files, and save it."""
    from mvdist.storage.location import Location
    from mvdist.storage.ownership import check_writable

    params = given_params(settings, n_components)
    target = Location.of(out)
    check_writable(target, "model")
    views = corpus_or_files(data, options, confounds=params.get("confounds"))
    model = mvdist.make_estimator(method or default_method(views, params.get("confounds")), params)
    if model.tags.finds_components and "n_components" not in params:
        model.set_params(n_components="auto")
    with cluster(scheduler):
        model.fit(views, ordered=ordered)
        _hold_out_on_more_rows(model, views)
    model.save(out)
    facts = model_facts(model, str(target))
    show(facts, model_lines(facts), as_json)


def _hold_out_on_more_rows(model: Any, views: "mvdist.Corpus") -> None:
    """A fit keeps few of many wide rows. The command still has them all, and can afford more."""
    from mvdist.design.study import StudyDesign
    from mvdist.engine.inspection import inspect_design, sample_under
    from mvdist.metrics.row_sample import sample_rows
    from mvdist.model.review.reviewing import with_refits
    from mvdist.model.shared_space import SharedSpace

    if (
        isinstance(model, SharedSpace)
        and model.held_out_.needs_more_rows
        and not views.pairing_error
    ):
        fitted, sample = model.fitted_, sample_rows(views, list(views.views))
        design = fitted.design or StudyDesign()
        if design.batches:
            # A model does not keep the rows' batches.
            design = inspect_design(views, fitted.confounds, design.series is not None)
        sample = sample_under(design, sample, views, fitted.confounds)
        model.fitted_ = with_refits(model, fitted, sample)


@click.command(epilog=EPILOG)
@click.argument("model")
@data_argument
@click.option(
    "--out",
    metavar="PATH",
    help="A path that ends in .parquet, .zarr or .csv.  [default: CSV on standard output]",
)
@overwrite_option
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
    from mvdist.model.score_files import score_table
    from mvdist.model.shared_space import SharedSpace
    from mvdist.storage.location import Location

    if out is None and (as_json or scheduler):
        raise click.UsageError("--json and --scheduler need --out.")
    estimator = mvdist.load_model(model)
    views = estimator.fitted_.as_corpus(corpus_or_files(data, options, estimator))
    if not hasattr(estimator, "write_scores"):
        raise InputError(f"{type(estimator).__name__} is a classifier; use 'mvdist predict'")
    estimator = getattr(estimator, "space_", estimator)
    scorer = estimator.fitted_.scorer(views) if isinstance(estimator, SharedSpace) else None
    if out is None:
        if scorer is None:
            raise click.UsageError("A network's features are written as a corpus, so give --out.")
        score_table(views, scorer).stream_csv(sys.stdout.buffer)
        return
    with cluster(scheduler):
        estimator.write_scores(views, out, overwrite=overwrite)
    path, names = str(Location.of(out)), list(scorer.maps if scorer else estimator.views_)
    facts = {"path": path, "n_rows": len(views), "views": names}
    facts |= {"n_components": scorer.n_components} if scorer else {}
    what = f"{'scores' if scorer else 'features'} of {len(views):,} rows ({', '.join(names)})"
    show(facts, [f"Wrote the {what} to {path}"], as_json)


@click.command(epilog=EPILOG)
@click.argument("model")
@data_argument
@click.option("--out", required=True, metavar="PATH", help="A path that ends in .parquet.")
@click.option("--version", type=int, help="Of a registry.  [default: the current one]")
@scheduler_option
@file_options
@json_option
def embed(
    model: str,
    data: tuple[str, ...],
    out: str,
    version: int | None,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write the vectors that match searches, for an index such as FAISS or pgvector."""
    from mvdist.retrieval.similarity import require_components
    from mvdist.storage.location import Location

    require_components(estimator := mvdist.load_model(model, version))
    views = estimator.fitted_.as_corpus(corpus_or_files(data, options, estimator))
    with cluster(scheduler):
        metadata = estimator.write_vectors(views, out)
    names = [view for view in estimator.maps_ if view in views.views]
    facts = {"path": str(Location.of(out)), "n_rows": len(views), "views": names, **metadata}
    facts["width"] = estimator.fitted_.search_space.width
    lines = [
        f"Wrote the vectors of {len(views):,} rows ({', '.join(names)}) to {facts['path']}",
        "Metric: {metric}. Width: {width}. Model version: {model_version}.".format(**facts),
    ]
    show(facts, lines, as_json)
