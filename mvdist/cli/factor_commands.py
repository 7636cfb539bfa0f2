"""The commands that apply a GroupFactorAnalysis to all of a row's views: factors and impute."""

from typing import TYPE_CHECKING, Any

import click

import mvdist
from mvdist.cli.file_options import EPILOG, corpus_or_files, file_options
from mvdist.cli.options import data_argument, overwrite_option, scheduler_option
from mvdist.cli.output import json_option
from mvdist.cli.table_output import out_option, write_table
from mvdist.errors import InputError

if TYPE_CHECKING:
    from mvdist.methods.factor_analysis.embedding import FactorEmbedding


@click.command(epilog=EPILOG)
@click.argument("model")
@data_argument
@out_option
@overwrite_option
@scheduler_option
@file_options
@json_option
def factors(
    model: str,
    data: tuple[str, ...],
    out: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write one set of MODEL's factors for each row, from all of the cells that it has."""
    fitted, views = _model_and_rows(model, data, options)
    write_table(fitted.factor_table(views), "the factors", out, overwrite, scheduler, as_json)


@click.command(epilog=EPILOG)
@click.argument("model")
@data_argument
@click.option("--target", required=True, metavar="VIEW", help="The view to fill.")
@out_option
@overwrite_option
@scheduler_option
@file_options
@json_option
def impute(
    model: str,
    data: tuple[str, ...],
    target: str,
    out: str | None,
    overwrite: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write a view with MODEL's estimates in its missing cells, and in the rows that lack it."""
    fitted, views = _model_and_rows(model, data, options)
    table = fitted.filled_table(views, target)
    write_table(table, f"the filled view {target!r}", out, overwrite, scheduler, as_json)


def _model_and_rows(
    model: str, data: tuple[str, ...], options: dict[str, Any]
) -> tuple["FactorEmbedding", "mvdist.Corpus"]:
    estimator = mvdist.load_model(model)
    if not isinstance(estimator, mvdist.GroupFactorAnalysis):
        raise InputError(
            f"this takes a GroupFactorAnalysis, but the model is a {type(estimator).__name__}; use "
            "'mvdist transform' for its scores, or 'mvdist predict'"
        )
    fitted = estimator.fitted_
    return fitted, fitted.as_corpus(corpus_or_files(data, options, estimator))
